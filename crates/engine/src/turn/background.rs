//! A turn that the agent has begun by itself. It has its worker, and is under way already.

use std::time::Duration;

use drover_domain::{Failure, FailureKind, Shutdown, Status, StoredSession};
use jiff::Timestamp;

use super::Turn;
use super::active::Dispatched;
use super::checkpoint::Checkpoint;
use super::steering::Steering;
use crate::live_session::{LiveSession, LockedSession};
use crate::plan::Lineage;

/// How long an agent may have been at work when we hear of it.
const WAKING: Duration = Duration::from_secs(1);

impl Turn {
    pub(super) async fn follow_background(
        &self,
        steering: &mut Steering,
        locked: Option<LockedSession>,
    ) -> Option<LockedSession> {
        let mut locked = locked?;
        self.run.clock.start();
        match self.dispatch_background(&mut locked.live).await {
            Ok(dispatched) => Box::pin(self.follow(steering, locked, dispatched)).await,
            // The next gateway is told again that the agent is at work.
            Err(_) if self.lifecycle.cutoff.is_cancelled() && self.lifecycle.keeps_turns() => {
                locked.detach();
                None
            }
            Err(status) => {
                locked.live.close(&self.services, Shutdown::Fast).await;
                self.runs.end(&self.run, status).await;
                None
            }
        }
    }

    async fn dispatch_background(&self, live: &mut LiveSession) -> Result<Dispatched, Status> {
        let Self { services, order, run, sink, .. } = self;
        let stored = services
            .store
            .session(run.key())
            .await
            .map_err(Failure::from)
            .map_err(Status::Failed)?;
        let gone = || {
            Status::Failed(
                FailureKind::Input.because("The session has been closed, so its agent was ended."),
            )
        };
        let StoredSession { row, session, updated_at, .. } =
            stored.filter(|it| Some(it.row) == live.row).ok_or_else(gone)?;
        let permissions = order.request.profile(&order.snapshot.config, &session);
        if !live.can_follow(permissions) {
            return Err(Status::Failed(FailureKind::Interrupted.because(format!(
                "The agent went back to work, and was ended: the profile is now {permissions}, and it \
                 was started so that it would not ask. Send a message to go on."
            ))));
        }
        let mut checkpoint = Checkpoint::due(services, order, &session, live.sandbox.clone()).await;
        let at_work_since = (Timestamp::now() - WAKING).max(updated_at);
        checkpoint.begin(services, run.row, &session, sink, Some(at_work_since)).await;
        let (row, history) =
            self.commit(&session, Lineage::Continues(row), permissions, live).await?;
        Ok(Dispatched { session, row, checkpoint, history })
    }
}
