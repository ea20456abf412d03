//! What a gateway does with the turns that an earlier one left waiting.

use std::sync::Arc;

use drover_domain::{Failure, FailureKind, Outcome, Status};
use drover_store::UnfinishedTurn;

use crate::actor::Mail;
use crate::run::{Job, Queued};
use crate::{Engine, Route, Run, TurnRequest, recover};

impl Engine {
    /// Ends what crashed processes left running, and queues the turns that never reached a harness.
    pub async fn take_over(&self) -> Result<Vec<Run>, Failure> {
        let (shared, mut runs) = (&self.shared, Vec::new());
        shared.locks.sweep().await;
        for turn in recover(&shared.store, &shared.paths).await? {
            let (message, stored) = shared.store.adopt(turn.row, shared.owner.clone()).await?;
            match serde_json::from_str(&stored) {
                Ok(request) => runs.push(
                    self.queue_again(turn, TurnRequest { message: message.into(), ..request })
                        .await,
                ),
                Err(error) => self.fail_damaged(turn, &error).await?,
            }
        }
        Ok(runs)
    }

    async fn queue_again(&self, turn: UnfinishedTurn, request: TurnRequest) -> Run {
        // A session that cannot be read fails its turn, which reads it again.
        let session = self.store().session(&turn.key).await.ok().flatten().map(|it| it.session);
        let job = Job::new(
            request,
            Route { key: turn.key, agent: turn.agent },
            self.setup(),
            session.as_ref(),
        );
        let (mut queued, run) = self.track(Queued::new(job, turn.row, session.as_ref()));
        // The turn that it meant to join or to stop is over.
        queued.policy = None;
        self.shared.mail(run.key(), Mail::Turn(Box::new(queued)));
        run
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
