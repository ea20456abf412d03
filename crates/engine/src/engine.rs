use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_config::StatePaths;
use drover_domain::{
    Failure, FailureKind, Notice, Outcome, Returned, RunId, SessionKey, Status, StopReason,
};
use drover_process::Lease;
use drover_store::{Admission, NewTurn, Store, TurnState};
use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::actor::{Actor, Mail};
use crate::control::{Action, Control};
use crate::locks::Locks;
use crate::pool::Pool;
use crate::routing::route;
use crate::run::{Job, Queued, Receipt, Run};
use crate::tasks::Tasks;
use crate::{Change, Decisions, Folders, Route, Selector, Setup, TurnRequest};

const ASIDE_BACKLOG: usize = 256;
/// A run of another process can only be watched through the store.
const STORE_POLL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Serves one command. Its turns die with it.
    OneShot,
    /// Keeps sessions, so others must not wait for them. Its waiting turns outlive it.
    Gateway,
}

/// What an agent said outside any turn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Aside {
    pub key: SessionKey,
    pub text: String,
}

pub enum Submission {
    Accepted(Run),
    /// A run with this id has not finished yet.
    InFlight(Route),
    /// A run with this id has finished; nothing ran again.
    Finished(Arc<Outcome>),
}

impl From<TurnState> for Submission {
    fn from(state: TurnState) -> Self {
        match state {
            TurnState::InFlight { key, agent } => Self::InFlight(Route { key, agent }),
            TurnState::Finished(outcome) => Self::Finished(outcome.into()),
        }
    }
}

#[derive(Clone)]
pub struct Engine {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub role: Role,
    pub store: Store,
    pub paths: StatePaths,
    pub locks: Locks,
    pub folders: Folders,
    pub pool: Pool,
    pub decisions: Decisions,
    pub asides: broadcast::Sender<Aside>,
    pub actors: Mutex<HashMap<SessionKey, mpsc::UnboundedSender<Mail>>>,
    /// Those that have no outcome yet.
    pub runs: Mutex<HashMap<RunId, Arc<Receipt>>>,
    pub tasks: Tasks,
    /// What a shutdown waits for.
    pub work: TaskTracker,
    /// No further turn starts.
    pub draining: CancellationToken,
    /// Running turns are stopped.
    pub cutoff: CancellationToken,
    setup: watch::Sender<Arc<Setup>>,
    pub owner: String,
    _alive: Lease,
}

impl Shared {
    pub fn setup(&self) -> Arc<Setup> {
        Arc::clone(&self.setup.borrow())
    }

    pub fn mail(self: &Arc<Self>, key: &SessionKey, mail: Mail) {
        let mut actors = self.actors.lock();
        let _ =
            actors.entry(key.clone()).or_insert_with(|| Actor::spawn(self, key.clone())).send(mail);
    }
}

impl Engine {
    pub fn new(store: Store, setup: Setup, role: Role) -> Result<Self, Failure> {
        let locks = Locks(setup.paths.locks());
        let (alive, owner) = locks.new_owner()?;
        let shared = Shared {
            _alive: alive,
            role,
            folders: Folders::new(store.clone(), setup.paths.clone(), setup.workspaces.clone()),
            store,
            paths: setup.paths.clone(),
            locks,
            pool: Pool::new(&setup.config),
            decisions: Decisions::new(),
            asides: broadcast::Sender::new(ASIDE_BACKLOG),
            actors: Mutex::default(),
            runs: Mutex::default(),
            tasks: Tasks::new(),
            work: TaskTracker::new(),
            draining: CancellationToken::new(),
            cutoff: CancellationToken::new(),
            setup: watch::Sender::new(Arc::new(setup)),
            owner,
        };
        Ok(Self { shared: Arc::new(shared) })
    }

    pub fn store(&self) -> &Store {
        &self.shared.store
    }

    pub fn folders(&self) -> &Folders {
        &self.shared.folders
    }

    pub fn decisions(&self) -> &Decisions {
        &self.shared.decisions
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.shared.setup()
    }

    /// Turns that were accepted before keep the config that they were accepted with.
    pub fn reconfigure(&self, setup: Setup) {
        self.shared.setup.send_replace(Arc::new(setup));
    }

    pub fn setups(&self) -> watch::Receiver<Arc<Setup>> {
        self.shared.setup.subscribe()
    }

    pub fn is_draining(&self) -> bool {
        self.shared.draining.is_cancelled()
    }

    pub fn asides(&self) -> broadcast::Receiver<Aside> {
        self.shared.asides.subscribe()
    }

    pub fn live_workers(&self) -> usize {
        self.shared.pool.live()
    }

    pub async fn route(&self, request: &TurnRequest) -> Result<Route, Failure> {
        route(&self.setup(), self.store(), request).await
    }

    /// Stores the request and queues it. An error means that nothing was stored.
    pub async fn submit(&self, request: TurnRequest, route: Route) -> Result<Submission, Failure> {
        let stored = (self.shared.role == Role::Gateway)
            .then(|| serde_json::to_string(&request).ok())
            .flatten();
        Ok(match self.admit(request, route, stored).await? {
            Ok((queued, run)) => {
                self.shared.mail(run.key(), Mail::Turn(Box::new(queued)));
                Submission::Accepted(run)
            }
            Err(duplicate) => duplicate.into(),
        })
    }

    /// Like [`submit`](Self::submit), for a message that `answer` answers in place of an agent.
    /// It is polled only if the run id is new.
    pub async fn answer(
        &self,
        request: TurnRequest,
        route: Route,
        answer: impl Future<Output = Result<String, Failure>> + Send + 'static,
    ) -> Result<Submission, Failure> {
        let (Queued { receipt, events, .. }, run) = match self.admit(request, route, None).await? {
            Ok(admitted) => admitted,
            Err(duplicate) => return Ok(duplicate.into()),
        };
        // A command is never in line, and so is not among the runs that a command can stop.
        self.shared.runs.lock().remove(&receipt.run_id);
        let shared = Arc::clone(&self.shared);
        self.shared.work.spawn(async move {
            let outcome = match answer.await {
                Ok(reply) => Outcome {
                    reply,
                    ..receipt.bare_outcome(Status::Completed { reason: StopReason::Stop })
                },
                Err(failure) => receipt.bare_outcome(Status::Failed(failure)),
            };
            receipt.conclude(&shared, outcome, None).await;
            drop(events);
        });
        Ok(Submission::Accepted(run))
    }

    /// Stores a message that was stopped on its way here, and hands it back without running it.
    pub async fn hand_back(
        &self,
        request: TurnRequest,
        route: Route,
    ) -> Result<Submission, Failure> {
        Ok(match self.admit(request, route, None).await? {
            Ok((Queued { receipt, job, .. }, run)) => {
                receipt.end_unsent(&self.shared, &job, Status::Cancelled).await;
                Submission::Accepted(run)
            }
            Err(duplicate) => duplicate.into(),
        })
    }

    async fn admit(
        &self,
        request: TurnRequest,
        route: Route,
        stored: Option<String>,
    ) -> Result<Result<(Queued, Run), TurnState>, Failure> {
        let turn = NewTurn {
            run_id: request.run_id.clone(),
            key: route.key.clone(),
            agent: route.agent.clone(),
            owner: self.shared.owner.clone(),
            message: Arc::clone(&request.message),
            request: stored,
            reply_to: request.reply_to.clone(),
        };
        let session = self.store().session(&route.key).await?.map(|stored| stored.session);
        Ok(match self.store().admit(turn).await? {
            Admission::Admitted(row) => {
                let job = Job::new(request, route, self.setup(), session.as_ref());
                Ok(self.track(Queued::new(job, row, session.as_ref())))
            }
            Admission::Duplicate(state) => Err(state),
        })
    }

    pub(crate) fn track(&self, (queued, run): (Queued, Run)) -> (Queued, Run) {
        self.shared.runs.lock().insert(run.id().clone(), Arc::clone(&queued.receipt));
        (queued, run)
    }

    /// Waits for a run's outcome, for ever if there is no such run.
    pub async fn outcome_of(&self, run: &RunId) -> Result<Arc<Outcome>, Failure> {
        loop {
            let ours = self.shared.runs.lock().get(run).cloned();
            if let Some(receipt) = ours {
                return Ok(receipt.outcome().await);
            }
            if let Some(TurnState::Finished(outcome)) = self.store().turn_state(run).await? {
                return Ok(outcome.into());
            }
            tokio::time::sleep(STORE_POLL).await;
        }
    }

    /// The running and waiting turns of a session, or of a conversation that is bound to one.
    pub fn runs_in(&self, key: Option<&SessionKey>) -> Vec<RunId> {
        let belongs = |it: &&Arc<Receipt>| {
            key.is_none_or(|key| it.route.key == *key || it.conversation() == key)
        };
        self.shared.runs.lock().values().filter(belongs).map(|it| it.run_id.clone()).collect()
    }

    /// That of a running or waiting turn.
    pub fn request_of(&self, run: &RunId) -> Option<TurnRequest> {
        Some(self.shared.runs.lock().get(run)?.request.clone())
    }

    pub fn is_held_elsewhere(&self, key: &SessionKey) -> bool {
        !self.shared.actors.lock().contains_key(key) && self.shared.locks.holder(key).is_some()
    }

    /// Stops those of `runs` that are waiting or under way. Their outcomes follow.
    pub fn cancel(&self, runs: &[RunId]) {
        let mut receipts: Vec<_> =
            runs.iter().filter_map(|run| self.shared.runs.lock().get(run).cloned()).collect();
        // The newest first, or one could start as the one before it stops.
        receipts.sort_by_key(|receipt| std::cmp::Reverse(receipt.row));
        for receipt in receipts {
            receipt.cancel.cancel();
            self.shared.mail(&receipt.route.key, Mail::Look);
        }
    }

    /// The messages that these runs hand back as they end. Call it before cancelling them.
    pub fn returned_by(&self, runs: &[RunId]) -> impl Future<Output = Vec<Returned>> + use<> {
        let mut receipts: Vec<_> =
            runs.iter().filter_map(|run| self.shared.runs.lock().get(run).cloned()).collect();
        receipts.retain(|it| it.may_return_messages());
        receipts.sort_by_key(|it| it.row);
        async move {
            let mut returned = Vec::new();
            for receipt in receipts {
                returned.extend_from_slice(&receipt.outcome().await.returned);
            }
            returned
        }
    }

    /// Stops all of a session's runs and tasks. Returns those runs, and how many tasks there were.
    pub async fn stop(&self, key: &SessionKey) -> Result<(Vec<RunId>, usize), Failure> {
        let runs = self.runs_in(Some(key));
        self.cancel(&runs);
        let _ = self.shared.tasks.stops.send(key.clone());
        Ok((runs, self.cancel_tasks_of(key, None).await?))
    }

    /// Changes a session, creating it if need be. Returns what the user should know.
    pub async fn change(
        &self,
        request: TurnRequest,
        change: Change,
    ) -> Result<Vec<Notice>, Failure> {
        let route = self.route(&request).await?;
        if !change.needs_agent() {
            match self.store().session(&route.key).await? {
                Some(stored) => return self.change_at_once(stored, change).await,
                // Its first turn may be starting, and goes before the change is stored.
                None => drop(self.pass_to_runs(&route.key, &change)),
            }
        }
        let mut notices = Vec::new();
        if change == Change::ResetOptions {
            notices = self.restore_usual_profile(&route.key).await?;
        }
        let job = Job { change: Some(change), ..Job::new(request, route, self.setup(), None) };
        notices.extend(self.control(job, Action::Change).await?);
        Ok(notices)
    }

    /// Stops the session's turns and its worker, and begins a new conversation under its key.
    pub async fn reset(&self, route: Route) -> Result<(), Failure> {
        self.end_session(route, Action::Reset).await.map(drop)
    }

    /// Stops the session's turns and its worker, and frees its key. Returns what became of its worktree.
    pub async fn close(&self, route: Route) -> Result<Vec<Notice>, Failure> {
        self.end_session(route, Action::Close).await
    }

    /// Ends the session's worker once its turns are done. The next turn starts another.
    pub async fn release(&self, route: Route) -> Result<(), Failure> {
        self.act_on(route, Action::Release).await.map(drop)
    }

    async fn end_session(&self, route: Route, action: Action) -> Result<Vec<Notice>, Failure> {
        self.stop(&route.key).await?;
        self.act_on(route, action).await
    }

    async fn act_on(&self, route: Route, action: Action) -> Result<Vec<Notice>, Failure> {
        let request = TurnRequest::new(Selector::of(&route.key), "");
        self.control(Job::new(request, route, self.setup(), None), action).await
    }

    async fn control(&self, job: Job, action: Action) -> Result<Vec<Notice>, Failure> {
        let (done, answer) = oneshot::channel();
        self.shared
            .mail(&job.route.key.clone(), Mail::Control(Box::new(Control { job, action, done })));
        answer.await.unwrap_or_else(|_| {
            Err(FailureKind::Interrupted.because("Drover is stopping. Send that again later."))
        })
    }

    /// Starts no further turn, lets running ones go on until `cutoff`, and ends every worker.
    pub async fn shutdown(&self, cutoff: impl Future<Output = ()>) {
        let shared = &self.shared;
        shared.draining.cancel();
        for actor in shared.actors.lock().values() {
            let _ = actor.send(Mail::Look);
        }
        shared.work.close();
        tokio::select! {
            () = shared.work.wait() => {}
            () = cutoff => shared.cutoff.cancel(),
        }
        shared.work.wait().await;
    }
}
