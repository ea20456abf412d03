//! One turn, from the session's lock to the recorded outcome.

mod checkpoint;
mod conversation;
mod feed;
mod prepare;
mod recorder;
mod steering;
mod trust;

use std::sync::Arc;

use drover_domain::{
    Backend, FailureKind, Outcome, PermissionProfile, RunId, Session, SessionRow, Shutdown, Status,
};
use drover_hooks::Hook;
use drover_store::FinalWrite;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use self::checkpoint::Checkpoint;
use self::conversation::{Conversation, Ending};
pub use self::feed::{Feed, Halt};
pub use self::prepare::{Preparation, Unprepared};
pub use self::steering::Steering;
use crate::engine::Shared;
use crate::live::Held;
use crate::plan::{Lineage, Plan};
use crate::run::{Job, Queued, Receipt};
use crate::{Arrival, Engine, Lane};

/// The dispatch is committed, and the prompt is the next thing to happen.
pub struct Ready {
    session: Session,
    row: SessionRow,
    lineage: Lineage,
    permissions: PermissionProfile,
    checkpoint: Checkpoint,
}

struct Turn<'a> {
    shared: &'a Arc<Shared>,
    job: Job,
    receipt: Arc<Receipt>,
    feed: Feed,
    started: Instant,
}

/// Returns the session if its worker can take another turn.
pub async fn run(
    shared: Arc<Shared>,
    queued: Queued,
    mut steering: Steering,
    held: Option<Held>,
) -> Option<Held> {
    let Queued { mut job, receipt, events, .. } = queued;
    receipt.started.cancel();
    // The session's own profile is read afresh. That of the run gives way to a stricter one.
    let wanted = receipt.profile.wanted.send_replace(None);
    job.request.permissions = job.request.permissions.map(|own| wanted.unwrap_or(own));
    let halt = Halt::new(receipt.cancel.clone(), shared.cutoff.clone(), receipt.clock.clone());
    let started = Instant::now();
    let turn = Turn { shared: &shared, job, receipt, feed: Feed::new(events, halt), started };
    let held = Box::pin(turn.run(&mut steering, held)).await;
    steering.finish(&shared).await;
    held
}

impl Turn<'_> {
    async fn run(mut self, steering: &mut Steering, held: Option<Held>) -> Option<Held> {
        let (_lane, prepared) = match self.enter().await {
            Ok(lane) => (lane, self.prepare(held).await),
            Err(status) => {
                self.never_sent(status).await;
                return held;
            }
        };
        match prepared {
            Ok((held, ready)) => Box::pin(self.converse(steering, held, ready)).await,
            Err(Unprepared { status, kept }) => {
                self.never_sent(status).await;
                kept
            }
        }
    }

    /// Gets the turn its place in its lane, and past the hooks that may block it.
    async fn enter(&mut self) -> Result<Option<OwnedSemaphorePermit>, Status> {
        let Self { shared, job, feed: Feed { halt, .. }, .. } = self;
        // A task waits for its lane for as long as that takes.
        if job.request.arrival != Arrival::Task {
            halt.clock.start();
        }
        let lane = halt
            .race("other background work was running", shared.pool.enter(job.request.lane))
            .await?;
        halt.clock.start();
        let guards = job
            .setup
            .hooks
            .before_agent_run(|| job.event(json!({ "prompt": job.request.message })));
        halt.race("a hook was running", async {
            guards.await.map_err(|why| FailureKind::Policy.because(why))
        })
        .await
        .map(|()| lane)
    }

    async fn prepare(&mut self, held: Option<Held>) -> Result<(Held, Ready), Unprepared> {
        let (preparation, lease) =
            Preparation::begin(self.shared, &self.job, &mut self.feed, held).await?;
        let (mut held, Plan { session, lineage, replaced, options, sandbox, .. }) =
            preparation.worker(lease).await?;
        let mut checkpoint = Checkpoint::due(self.shared, &self.job, &session, sandbox);
        // Word of an undo comes with the snapshot, and must go before the prompt.
        let can_wait = checkpoint.is_due()
            && held.live.worker.has_only_our_tools()
            && !self.shared.folders.has_notes(&session.key).await;
        if !can_wait
            && let Err(status) =
                checkpoint.begin(self.shared, self.receipt.row, &session, &mut self.feed).await
        {
            held.live.close(self.shared, Shutdown::Fast).await;
            return Err(status.into());
        }
        // Not raced against a halt: the turn must know whether this was committed.
        let status = match self
            .shared
            .store
            .dispatch(self.receipt.row, lineage.row(), session.clone(), self.job.request.author())
            .await
        {
            Ok(Some(row)) => {
                held.live.row = Some(row);
                if let Some(old) = replaced.filter(|_| self.job.request.fresh) {
                    self.job.observe_end_of(&old, true);
                    self.drop_tasks(None).await;
                }
                if lineage.row().is_none() {
                    self.job.observe(Hook::SessionStart, || json!({ "sessionId": session.id }));
                }
                return Ok((
                    held,
                    Ready { session, row, lineage, permissions: options.permissions, checkpoint },
                ));
            }
            Ok(None) => Status::Cancelled,
            Err(error) => Status::Failed(error.into()),
        };
        held.live.close(self.shared, Shutdown::Fast).await;
        Err(status.into())
    }

    /// Their ends would wake a session that is no longer waiting for them.
    async fn drop_tasks(&self, run: Option<&RunId>) {
        if let Err(failure) = (Engine { shared: Arc::clone(self.shared) })
            .cancel_tasks_of(&self.job.route.key, run)
            .await
        {
            tracing::error!("tasks were not cancelled: {failure}");
        }
    }

    /// One that a shutdown cut off gets no outcome: it stays in the store for the next gateway.
    async fn never_sent(&self, status: Status) {
        if !matches!(&status, Status::Failed(failure) if failure.kind == FailureKind::Interrupted) {
            let outcome = self.receipt.unsent_outcome(&self.job, status);
            self.receipt.conclude(self.shared, self.timed(outcome), None).await;
        }
    }

    fn timed(&self, outcome: Outcome) -> Outcome {
        let duration_ms = u64::try_from(self.started.elapsed().as_millis()).unwrap_or(u64::MAX);
        Outcome { duration_ms, ..outcome }
    }

    async fn converse(mut self, steering: &mut Steering, held: Held, ready: Ready) -> Option<Held> {
        let (shared, lineage, Held { mut live, lease }) = (self.shared, ready.lineage, held);
        let is_in_git = !matches!(ready.checkpoint, Checkpoint::None);
        let conversation = Conversation::run(
            shared,
            &self.job,
            &self.receipt,
            steering,
            &mut self.feed,
            &mut live,
            ready,
        );
        let Ending { status, usable, mut recorder, usage, mut session, checkpoint } = tokio::select! {
            ending = conversation => ending,
            never = shared.folders.keep_alive(self.receipt.row), if is_in_git => match never {},
        };
        let stand_in = live.worker.state().stand_in;
        let live = if usable {
            Some(live)
        } else {
            // Ended before the outcome is told, so that no file changes after it.
            recorder.text(live.worker.close(Shutdown::Fast).await);
            None
        };

        match status {
            Status::Cancelled => self.drop_tasks(Some(&self.receipt.run_id)).await,
            Status::TimedOut { .. }
                if self.job.request.lane == Lane::Background
                    && self.job.request.arrival == Arrival::Task =>
            {
                self.drop_tasks(None).await;
            }
            _ => {}
        }

        // An error's own wording often arrives as text, and is no answer.
        let refused = matches!(&status, Status::Failed(it) if matches!(it.kind, FailureKind::Auth | FailureKind::Agent));
        let was_heard =
            status.problem().is_none() || recorder.used_tools() || (recorder.spoke() && !refused);
        session.answered |= was_heard;
        let changes = match checkpoint {
            Checkpoint::Begun(begun) => {
                let was_told = was_heard && begun.preface(&self.job.request.message).is_some();
                Box::pin(shared.folders.end(begun, was_told, &shared.work)).await
            }
            Checkpoint::None | Checkpoint::Due(_) => None,
        };
        let reinstate = match lineage {
            Lineage::Replaces(row) if !session.answered => Some(row),
            _ => None,
        };
        let oneshot = self.job.setup.is_oneshot(&session);
        let (reply, entries) = recorder.finish();
        let parts = session
            .model
            .as_ref()
            .filter(|_| session.backend == Backend::Model)
            .and_then(|it| it.split_once('/'));
        let outcome = Outcome {
            reply,
            session_id: Some(session.id.clone()),
            harness: stand_in.or_else(|| Some(session.harness.clone())),
            provider: parts.map(|(provider, _)| provider.to_owned()),
            model: parts.map(|(_, id)| id.to_owned()).or(session.model.clone()),
            usage,
            changes,
            returned: status.problem().map(|_| steering.take_unread()).unwrap_or_default(),
            ..self.timed(self.receipt.bare_outcome(status))
        };
        self.job.observe(Hook::AgentEnd, || {
            let Outcome { status, reply, duration_ms, session_id, .. } = &outcome;
            json!({ "sessionId": session_id, "success": status.problem().is_none(), "error": status.problem(), "reply": reply, "durationMs": duration_ms })
        });
        let left = session.settings.oneshot.then(|| session.cwd.clone());
        self.receipt
            .conclude(shared, outcome, Some(FinalWrite { session, entries, reinstate }))
            .await;
        drop(self);
        if oneshot {
            if let Some(live) = live {
                live.close(shared, Shutdown::Graceful).await;
            }
            if let Some(folder) = left {
                shared.folders.leave(&folder).await;
            }
            return None;
        }
        live.map(|live| Held { live, lease })
    }
}
