//! The two ends of an accepted turn: the caller's [`Run`] and the actor's [`Queued`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use drover_domain::text::is_slash_command;
use drover_domain::{
    AgentId, FailureKind, Outcome, QueueMode, Returned, RunId, Session, SessionId, SessionKey,
    Status, TurnEvent,
};
use drover_hooks::Hook;
use drover_store::{FinalWrite, Store, TurnRow};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use tokio_util::sync::CancellationToken;

use crate::clock::{Clock, TimeLimit};
use crate::engine::Shared;
use crate::profile::ProfileSwitch;
use crate::{Arrival, Change, QueuePolicy, Role, Route, Setup, TurnRequest};

const STORE_RETRY: Duration = Duration::from_secs(2);

/// A caller that reads more slowly than this allows slows its own turn, and no other.
const EVENT_BACKLOG: usize = 64;

/// Dropping it does not stop the turn.
pub struct Run {
    receipt: Arc<Receipt>,
    events: mpsc::Receiver<TurnEvent>,
    verbose: bool,
    timeout: Option<Duration>,
    observer: Option<Observer>,
}

type Observer = Box<dyn Fn(&TurnEvent) + Send + Sync>;

/// What to do in a session: send the request's message, or try a change.
pub struct Job {
    pub request: TurnRequest,
    pub route: Route,
    pub change: Option<Change>,
    /// The config as it was when the job was accepted.
    pub setup: Arc<Setup>,
    pub limit: Option<TimeLimit>,
}

pub struct Receipt {
    pub run_id: RunId,
    pub route: Route,
    /// As it was accepted.
    pub request: TurnRequest,
    pub row: TurnRow,
    pub cancel: CancellationToken,
    /// Set once the message waits for, or has, a turn of its own.
    pub in_line: CancellationToken,
    /// Set once that turn has begun.
    pub started: CancellationToken,
    pub clock: Clock,
    pub profile: ProfileSwitch,
    /// Whether another message has joined its turn.
    pub was_joined: AtomicBool,
    outcome: watch::Sender<Option<Arc<Outcome>>>,
}

pub struct Queued {
    pub job: Job,
    pub receipt: Arc<Receipt>,
    pub events: mpsc::Sender<TurnEvent>,
    /// `None` for a call, which is never merged or dropped.
    pub policy: Option<QueuePolicy>,
}

impl Job {
    pub fn new(
        request: TurnRequest,
        route: Route,
        setup: Arc<Setup>,
        session: Option<&Session>,
    ) -> Self {
        let limit = TimeLimit::of(&request, session.map(|it| &it.settings), &setup.config);
        Self { request, route, change: None, setup, limit }
    }

    /// A hook's event, with the context of this job.
    pub fn event(&self, own: Value) -> Value {
        drover_hooks::event(&self.route.agent, &self.route.key, Some(&self.request.context()), own)
    }

    pub fn observe_end_of(&self, session: &SessionId, is_reset: bool) {
        for hook in is_reset.then_some(Hook::BeforeReset).into_iter().chain([Hook::SessionEnd]) {
            self.observe(hook, || json!({ "sessionId": session, "reason": if is_reset { "reset" } else { "closed" } }));
        }
    }

    pub fn observe(&self, hook: Hook, own: impl Fn() -> Value) {
        self.setup.hooks.observe(hook, || self.event(own()));
    }
}

impl Queued {
    pub fn new(job: Job, row: TurnRow, session: Option<&Session>) -> (Self, Run) {
        let (request, (sender, events)) = (&job.request, mpsc::channel(EVENT_BACKLOG));
        let receipt = Arc::new(Receipt {
            run_id: request.run_id.clone(),
            route: job.route.clone(),
            request: request.clone(),
            row,
            cancel: CancellationToken::new(),
            in_line: CancellationToken::new(),
            started: CancellationToken::new(),
            clock: Clock::new(job.limit),
            profile: ProfileSwitch::default(),
            was_joined: AtomicBool::new(false),
            outcome: watch::Sender::new(None),
        });
        let policy = match &request.arrival {
            Arrival::Call | Arrival::Task => None,
            Arrival::Chat { channel, mode } => {
                let policy = QueuePolicy::of(&job.setup.config, channel, session);
                let mode = match mode.unwrap_or(policy.mode) {
                    // Only text can join a turn or another message, and an agent's command is no text.
                    QueueMode::Steer | QueueMode::Collect
                        if !request.attachments.is_empty()
                            || is_slash_command(&request.message) =>
                    {
                        QueueMode::Followup
                    }
                    mode => mode,
                };
                Some(QueuePolicy { mode, ..policy })
            }
        };
        let verbose =
            request.verbose.unwrap_or(session.is_some_and(|session| session.options.verbose));
        let run = Run {
            receipt: Arc::clone(&receipt),
            events,
            verbose,
            timeout: job.limit.map(|it| it.duration),
            observer: None,
        };
        // A call's time runs while it waits, since its caller is waiting too.
        if request.arrival == Arrival::Call {
            receipt.clock.start();
        }
        (Self { job, receipt, events: sender, policy }, run)
    }
}

impl Receipt {
    /// Whether one answer would reach the senders of both.
    fn shares_chat_with(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|it| it.request.reply_to.as_ref().map(|it| &it.address));
        ours == theirs
    }

    /// Whether its words may become part of `other`'s turn, and so have that turn's rights and answer.
    pub fn may_join(&self, other: &Self) -> bool {
        self.shares_chat_with(other)
            && (self.request.sender.is_owner || !other.request.sender.is_owner)
    }

    pub fn may_merge_with(&self, other: &Self) -> bool {
        let is_text = |it: &Self| !is_slash_command(&it.request.message);
        self.may_join(other) && other.may_join(self) && is_text(self) && is_text(other)
    }

    pub fn may_return_messages(&self) -> bool {
        self.profile.in_force.borrow().is_none() || self.was_joined.load(Ordering::Relaxed)
    }

    pub fn conversation(&self) -> &SessionKey {
        self.request.conversation.as_ref().unwrap_or(&self.route.key)
    }

    pub fn bare_outcome(&self, status: Status) -> Outcome {
        Outcome::bare(self.run_id.clone(), self.route.key.clone(), self.route.agent.clone(), status)
    }

    /// Concludes a turn of which there is nothing more to say.
    pub async fn end(&self, shared: &Shared, status: Status) {
        self.conclude(shared, self.bare_outcome(status), None).await;
    }

    /// The outcome of a message that never reached an agent. One that was stopped goes back to its sender.
    pub fn unsent_outcome(&self, job: &Job, status: Status) -> Outcome {
        let is_returned = status == Status::Cancelled && job.request.author().is_some();
        let own =
            || Returned { run_id: self.run_id.clone(), text: Arc::clone(&job.request.message) };
        Outcome {
            returned: is_returned.then(own).into_iter().collect(),
            ..self.bare_outcome(status)
        }
    }

    pub async fn end_unsent(&self, shared: &Shared, job: &Job, status: Status) {
        self.conclude(shared, self.unsent_outcome(job, status), None).await;
    }

    /// Stores the outcome, then announces it. Only the first call counts.
    ///
    /// If it cannot be stored, that is what is announced. A gateway then keeps trying, since a chat is
    /// told only through the store.
    pub async fn conclude(&self, shared: &Shared, outcome: Outcome, last: Option<FinalWrite>) {
        if self.outcome.borrow().is_some() {
            return;
        }
        let (store, row, outcome) = (shared.store.clone(), self.row, Arc::new(outcome));
        let Err(error) = record_end(&store, row, &outcome, last.as_ref()).await else {
            return self.announce(shared, outcome);
        };
        let message = format!("The turn ended, but that could not be recorded. {error}");
        tracing::error!(run = %self.run_id, "{message}");
        let status = Status::Failed(FailureKind::Storage.because(message));
        self.announce(shared, Arc::new(Outcome { status, ..Outcome::clone(&outcome) }));
        let holds_session = last.is_some();
        let persist = shared.cutoff.clone().run_until_cancelled_owned(async move {
            while record_end(&store, row, &outcome, last.as_ref()).await.is_err() {
                tokio::time::sleep(STORE_RETRY).await;
            }
        });
        match shared.role {
            Role::OneShot => {}
            // The session's next turn must not be recorded before this one.
            Role::Gateway if holds_session => drop(persist.await),
            Role::Gateway => drop(shared.work.spawn(persist)),
        }
    }

    /// For an outcome that is stored already.
    pub fn announce(&self, shared: &Shared, outcome: Arc<Outcome>) {
        shared.runs.lock().remove(&self.run_id);
        self.outcome.send_replace(Some(outcome));
        shared.tasks.progress.send_replace(());
    }

    pub async fn outcome(&self) -> Arc<Outcome> {
        let mut changes = self.outcome.subscribe();
        loop {
            if let Some(outcome) = &*changes.borrow_and_update() {
                return Arc::clone(outcome);
            }
            // This cannot fail: we hold the sender.
            let _ = changes.changed().await;
        }
    }
}

async fn record_end(
    store: &Store,
    row: TurnRow,
    outcome: &Arc<Outcome>,
    last: Option<&FinalWrite>,
) -> Result<(), drover_store::Error> {
    match (store.finish(row, Arc::clone(outcome), last.cloned()).await, last) {
        // The outcome holds the reply, so it is worth having without the transcript.
        (Err(error), Some(last)) => {
            let bare = FinalWrite { entries: Vec::new(), ..last.clone() };
            store.finish(row, Arc::clone(outcome), Some(bare)).await?;
            tracing::error!(run = %outcome.run_id, %error, "the end of a turn is missing from its transcript");
            Ok(())
        }
        (result, _) => result,
    }
}

impl Run {
    pub fn id(&self) -> &RunId {
        &self.receipt.run_id
    }

    pub fn key(&self) -> &SessionKey {
        &self.receipt.route.key
    }

    /// Where the message came from: its session, or a conversation that is bound to that.
    pub fn conversation(&self) -> &SessionKey {
        self.receipt.conversation()
    }

    pub fn agent(&self) -> &AgentId {
        &self.receipt.route.agent
    }

    /// Whether the session wants progress shown.
    pub fn is_verbose(&self) -> bool {
        self.verbose
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Waits until the message has ended or has its place in line. Returns the outcome if it ended.
    pub async fn placed(&self) -> Option<Arc<Outcome>> {
        self.receipt.in_line.run_until_cancelled(self.receipt.outcome()).await
    }

    /// `None` when no more will come. The text in the events is the start of the outcome's reply,
    /// and all of it unless the turn was stopped while the caller lagged. Cancel-safe.
    pub async fn next_event(&mut self) -> Option<TurnEvent> {
        let event = self.events.recv().await;
        match (&event, &self.observer) {
            (Some(event), Some(observer)) => observer(event),
            _ => self.observer = None,
        }
        event
    }

    /// Has `observer` see each event as it is read. It is dropped after the last.
    pub fn observe(&mut self, observer: impl Fn(&TurnEvent) + Send + Sync + 'static) {
        self.observer = Some(Box::new(observer));
    }

    pub fn request(&self) -> &TurnRequest {
        &self.receipt.request
    }

    /// Returns when the message's own turn begins, which may be never.
    pub fn started(&self) -> impl Future<Output = ()> + use<> {
        self.receipt.started.clone().cancelled_owned()
    }

    /// Unless the events are being read, the turn may never get that far.
    pub fn ended(&self) -> impl Future<Output = Arc<Outcome>> + use<> {
        let receipt = Arc::clone(&self.receipt);
        async move { receipt.outcome().await }
    }

    pub async fn outcome(self) -> Arc<Outcome> {
        drop(self.events);
        self.receipt.outcome().await
    }
}
