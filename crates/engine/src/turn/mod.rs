//! One turn, from the session's lock to the recorded outcome.
//!
//! `prepare` gets it a worker, with `trust` for its folder and a `checkpoint` of the files. `active`
//! sends the prompt and follows the agent, and the `recorder` builds the transcript.

mod active;
mod checkpoint;
mod event_sink;
mod prepare;
mod recorder;
mod steering;
mod stop_signal;
mod trust;

use std::sync::Arc;

use drover_domain::{Backend, FailureKind, Outcome, Session, Shutdown, Status, TurnEvent};
use drover_hooks::Hook;
use drover_store::FinalWrite;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use self::active::{ActiveTurn, Dispatched, TurnResult};
use self::checkpoint::Checkpoint;
pub use self::event_sink::EventSink;
pub use self::prepare::{Preparation, Unprepared};
pub use self::steering::Steering;
pub use self::stop_signal::StopSignal;
use crate::job::Job;
use crate::lifecycle::Lifecycle;
use crate::live_session::LockedSession;
use crate::plan::{Lineage, Plan};
use crate::queued_run::{QueuedRun, unsent_outcome};
use crate::request::{Arrival, Lane};
use crate::run::{Run, RunState};
use crate::runs::Runs;
use crate::services::Services;
use crate::stops::StopScope;

pub struct Turn {
    services: Arc<Services>,
    lifecycle: Lifecycle,
    runs: Arc<Runs>,
    run: Arc<Run>,
    job: Job,
    sink: EventSink,
    started: Instant,
}

impl Turn {
    pub fn new(
        services: Arc<Services>,
        lifecycle: Lifecycle,
        runs: Arc<Runs>,
        QueuedRun { run, mut job, .. }: QueuedRun,
    ) -> Self {
        run.enter(RunState::Running);
        // The session's own profile is read afresh. That of the run gives way to a stricter one.
        let wanted = run.profile.wanted.send_replace(None);
        job.request.permissions = job.request.permissions.map(|own| wanted.unwrap_or(own));
        let stop = StopSignal::new(run.cancel.clone(), lifecycle.cutoff.clone(), run.clock.clone());
        let sink = EventSink::new(Arc::clone(&run.log), stop);
        Self { services, lifecycle, runs, run, job, sink, started: Instant::now() }
    }

    /// Returns the session if its worker can take another turn.
    pub async fn take(
        self,
        mut steering: Steering,
        locked: Option<LockedSession>,
    ) -> Option<LockedSession> {
        let locked = Box::pin(self.prepare_and_prompt(&mut steering, locked)).await;
        steering.finish().await;
        locked
    }

    async fn prepare_and_prompt(
        &self,
        steering: &mut Steering,
        locked: Option<LockedSession>,
    ) -> Option<LockedSession> {
        let _lane = match self.enter().await {
            Ok(lane) => lane,
            Err(status) => {
                self.end_unsent(status).await;
                return locked;
            }
        };
        match self.prepare(locked).await {
            Ok((locked, dispatched)) => Box::pin(self.prompt(steering, locked, dispatched)).await,
            Err(Unprepared { status, kept }) => {
                self.end_unsent(status).await;
                kept
            }
        }
    }

    /// Gets the turn its place in its lane, and past the hooks that may block it.
    async fn enter(&self) -> Result<Option<OwnedSemaphorePermit>, Status> {
        let Self { services, job, sink: EventSink { stop, .. }, .. } = self;
        // A task waits for its lane for as long as that takes.
        if job.request.arrival != Arrival::Task {
            stop.clock.start();
        }
        let lane = services.pool.enter(job.request.lane);
        let lane = stop.race("other background work was running", lane).await?;
        stop.clock.start();
        let event = || job.event(json!({ "prompt": job.request.message }));
        let guards = async {
            job.snapshot
                .hooks
                .before_agent_run(event)
                .await
                .map_err(|why| FailureKind::Policy.because(why))
        };
        stop.race("a hook was running", guards).await.map(|()| lane)
    }

    async fn prepare(
        &self,
        locked: Option<LockedSession>,
    ) -> Result<(LockedSession, Dispatched), Unprepared> {
        let Self { services, lifecycle, job, sink, .. } = self;
        let (preparation, lease) =
            Preparation::begin(services, lifecycle, job, sink, locked).await?;
        let (mut locked, plan) = preparation.worker(lease).await?;
        let has_only_our_tools = locked.live.worker.has_only_our_tools();
        match self.dispatch(plan, has_only_our_tools).await {
            Ok(dispatched) => {
                locked.live.row = Some(dispatched.row);
                Ok((locked, dispatched))
            }
            Err(status) => {
                locked.live.close(services, Shutdown::Fast).await;
                Err(status.into())
            }
        }
    }

    /// Records the files, and commits that the prompt may have been sent.
    async fn dispatch(&self, plan: Plan, has_only_our_tools: bool) -> Result<Dispatched, Status> {
        let Self { services, job, run, sink, .. } = self;
        let Plan { session, lineage, replaced, options, sandbox, .. } = plan;
        let mut checkpoint = Checkpoint::due(&services.folders, job, &session, sandbox);
        // Word of an undo comes with the snapshot, and must go before the prompt.
        let can_wait = checkpoint.is_due()
            && has_only_our_tools
            && !services.folders.has_notes(&session.key).await;
        if !can_wait {
            checkpoint.begin(&services.folders, run.row, &session, sink).await?;
        }
        // The commit is not raced against a stop: the turn must know whether it happened.
        let committed =
            services.store.dispatch(run.row, lineage.row(), session.clone(), job.request.author());
        let row =
            committed.await.map_err(|it| Status::Failed(it.into()))?.ok_or(Status::Cancelled)?;
        if let Some(old) = replaced.filter(|_| job.request.fresh) {
            job.observe_end_of(&old, true);
            self.announce_stop(StopScope::EarlierTurns).await;
        }
        if lineage.row().is_none() {
            job.observe(Hook::SessionStart, || json!({ "sessionId": session.id }));
        }
        Ok(Dispatched { session, row, lineage, permissions: options.permissions, checkpoint })
    }

    async fn announce_stop(&self, scope: StopScope) {
        if let Err(failure) = self.services.stops.announce(self.run.key(), scope).await {
            tracing::error!("tasks were not cancelled: {failure}");
        }
    }

    /// A run that a shutdown cut off gets no outcome: it stays in the store for the next gateway.
    async fn end_unsent(&self, status: Status) {
        if !matches!(&status, Status::Failed(failure) if failure.kind == FailureKind::Interrupted) {
            let outcome = self.timed(unsent_outcome(&self.run, &self.job, status));
            self.runs.conclude(&self.run, outcome, None).await;
        }
    }

    fn timed(&self, outcome: Outcome) -> Outcome {
        let duration_ms = u64::try_from(self.started.elapsed().as_millis()).unwrap_or(u64::MAX);
        Outcome { duration_ms, ..outcome }
    }

    async fn prompt(
        &self,
        steering: &mut Steering,
        LockedSession { mut live, lease }: LockedSession,
        dispatched: Dispatched,
    ) -> Option<LockedSession> {
        let Self { services, job, run, sink, .. } = self;
        let lineage = dispatched.lineage;
        let is_in_git = !matches!(dispatched.checkpoint, Checkpoint::None);
        let active = ActiveTurn::run(services, job, run, steering, sink, &mut live, dispatched);
        let TurnResult { status, is_worker_usable, mut recorder, usage, mut session, checkpoint } = tokio::select! {
            result = active => result,
            never = services.folders.keep_alive(run.row), if is_in_git => match never {},
        };
        let stand_in = live.worker.state().stand_in;
        let live = if is_worker_usable {
            Some(live)
        } else {
            // The worker ends before the outcome is told, so that no file changes after it.
            let text = recorder.text(live.worker.close(Shutdown::Fast).await);
            if !text.is_empty() {
                run.log.append(TurnEvent::Text { text });
            }
            None
        };
        if let Some(scope) = self.stop_after(&status) {
            self.announce_stop(scope).await;
        }
        let was_heard = recorder.shows_prompt_was_heard(&status);
        session.answered |= was_heard;
        let changes = match checkpoint {
            Checkpoint::Begun(begun) => {
                let was_told = was_heard && begun.preface(&job.request.message).is_some();
                Box::pin(services.folders.end(begun, was_told, &self.lifecycle.work)).await
            }
            Checkpoint::None | Checkpoint::Due(_) => None,
        };
        let outcome = Outcome {
            harness: stand_in.or_else(|| Some(session.harness.clone())),
            usage,
            changes,
            returned: status.problem().map(|_| steering.take_unread()).unwrap_or_default(),
            ..self.outcome_in(&session, status)
        };
        job.observe(Hook::AgentEnd, || {
            let Outcome { status, reply, duration_ms, session_id, .. } = &outcome;
            json!({ "sessionId": session_id, "success": status.problem().is_none(), "error": status.problem(), "reply": reply, "durationMs": duration_ms })
        });
        let reinstate = match lineage {
            Lineage::Replaces(row) if !session.answered => Some(row),
            _ => None,
        };
        let is_oneshot = job.snapshot.is_oneshot(&session);
        let left = session.settings.oneshot.then(|| session.cwd.clone());
        let last = FinalWrite { session, entries: recorder.finish(), reinstate };
        self.runs.conclude(run, outcome, Some(last)).await;
        if !is_oneshot {
            return live.map(|live| LockedSession { live, lease });
        }
        if let Some(live) = live {
            live.close(services, Shutdown::Graceful).await;
        }
        if let Some(folder) = left {
            services.folders.leave(&folder).await;
        }
        None
    }

    /// The work elsewhere that nobody awaits once the turn has ended so.
    fn stop_after(&self, status: &Status) -> Option<StopScope> {
        let request = &self.job.request;
        let is_task = request.lane == Lane::Background && request.arrival == Arrival::Task;
        match status {
            Status::Cancelled => Some(StopScope::Run(self.run.id().clone())),
            Status::TimedOut { .. } if is_task => Some(StopScope::EarlierTurns),
            _ => None,
        }
    }

    fn outcome_in(&self, session: &Session, status: Status) -> Outcome {
        let full_name = session.model.as_ref().filter(|_| session.backend == Backend::Model);
        let (provider, model) = full_name.and_then(|it| it.split_once('/')).unzip();
        Outcome {
            reply: self.run.log.reply(),
            session_id: Some(session.id.clone()),
            provider: provider.map(str::to_owned),
            model: model.map(str::to_owned).or_else(|| session.model.clone()),
            ..self.timed(self.run.bare_outcome(status))
        }
    }
}
