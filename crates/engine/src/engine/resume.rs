//! What a gateway does with the runs that an earlier one left waiting.

use std::sync::Arc;

use drover_domain::{EventSeq, Failure, FailureKind, Outcome, Status};
use drover_store::UnfinishedTurn;
use jiff::Timestamp;

use super::Engine;
use crate::job::Job;
use crate::queued_run::QueuedRun;
use crate::recovery::recover;
use crate::request::TurnRequest;
use crate::routing::Route;

impl Engine {
    /// Ends what crashed processes left running, and queues the runs that never reached a harness.
    pub async fn resume_waiting_runs(&self) -> Result<(), Failure> {
        self.services.locks.sweep().await;
        for turn in recover(self.store(), &self.services.paths).await? {
            let (message, stored) = self.store().adopt(turn.row, self.owner().name.clone()).await?;
            match serde_json::from_str(&stored) {
                Ok(request) => {
                    self.resume(turn, TurnRequest { message: message.into(), ..request }).await;
                }
                Err(error) => self.fail_damaged(turn, &error).await?,
            }
        }
        Ok(())
    }

    async fn resume(&self, turn: UnfinishedTurn, request: TurnRequest) {
        tracing::info!(run = %turn.run_id, "resuming a run that was waiting");
        // A session that cannot be read fails its turn, which reads it again.
        let session = self.store().session(&turn.key).await.ok().flatten().map(|it| it.session);
        let route = Route { key: turn.key, agent: turn.agent };
        let job = Job::new(request, route, self.snapshot(), session.as_ref());
        // The run needs no policy: the turn that it meant to join or to stop is over.
        let queued = QueuedRun { policy: None, ..QueuedRun::new(job, turn.row, session.as_ref()) };
        // A reader may come back with a number from the earlier gateway, which is far below the time.
        queued.run.log.start_after(EventSeq(Timestamp::now().as_millisecond().unsigned_abs()));
        self.enqueue(queued);
    }

    async fn fail_damaged(
        &self,
        turn: UnfinishedTurn,
        error: &serde_json::Error,
    ) -> Result<(), Failure> {
        tracing::error!(run = %turn.run_id, %error, "a waiting turn's request is damaged");
        let failure = FailureKind::Interrupted
            .because("This message is damaged in Drover's database, and never reached the agent. Send it again.");
        let outcome = Outcome::bare(turn.run_id, turn.key, turn.agent, Status::Failed(failure));
        Ok(self.store().finish(turn.row, Arc::new(outcome), None).await?)
    }
}
