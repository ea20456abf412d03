//! How a message becomes a run. Its id is honoured only once.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use drover_domain::{CommandAnswer, Failure, FailureKind, Outcome, Status, StopReason};
use drover_store::{Admission, NewTurn, TurnState};
use futures_util::FutureExt;

use super::Engine;
use crate::actor::Message;
use crate::job::Job;
use crate::locks::Role;
use crate::queued_run::{QueuedRun, unsent_outcome};
use crate::request::TurnRequest;
use crate::routing::{Route, route};
use crate::run::Subscription;

pub enum Submission {
    /// The caller's subscription has every event of the new run.
    Accepted(Subscription),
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

impl Engine {
    pub async fn route(&self, request: &TurnRequest) -> Result<Route, Failure> {
        route(&self.snapshot(), self.store(), request).await
    }

    /// Stores the request and queues it. An error means that nothing was stored.
    pub async fn submit(&self, request: TurnRequest, route: Route) -> Result<Submission, Failure> {
        let is_resumable = self.owner().role == Role::Gateway;
        let stored = is_resumable.then(|| serde_json::to_string(&request).ok()).flatten();
        Ok(match self.admit(request, route, stored).await? {
            Ok(queued) => Submission::Accepted(self.enqueue(queued)),
            Err(duplicate) => duplicate.into(),
        })
    }

    /// Like [`submit`](Self::submit), for a message that `answer` answers in place of an agent.
    /// The future is polled only if the run id is new.
    pub async fn answer(
        &self,
        request: TurnRequest,
        route: Route,
        answer: impl Future<Output = Result<CommandAnswer, Failure>> + Send + 'static,
    ) -> Result<Submission, Failure> {
        let run = match self.admit(request, route, None).await? {
            Ok(queued) => queued.run,
            Err(duplicate) => return Ok(duplicate.into()),
        };
        let subscription = self.runs.publish(&run);
        let runs = Arc::clone(&self.runs);
        self.lifecycle.work.spawn(async move {
            let bug = |_| Err(FailureKind::Internal.because("A bug in Drover ended the command."));
            let outcome = match AssertUnwindSafe(answer).catch_unwind().await.unwrap_or_else(bug) {
                Ok(answer) => Outcome {
                    reply: answer.to_string(),
                    answer: Some(answer),
                    ..run.bare_outcome(Status::Completed { reason: StopReason::Stop })
                },
                Err(failure) => run.bare_outcome(Status::Failed(failure)),
            };
            runs.conclude(&run, outcome, None).await;
        });
        Ok(Submission::Accepted(subscription))
    }

    /// Stores a message that was stopped on its way here, and hands it back without running it.
    pub async fn hand_back(
        &self,
        request: TurnRequest,
        route: Route,
    ) -> Result<Submission, Failure> {
        Ok(match self.admit(request, route, None).await? {
            Ok(QueuedRun { run, job, .. }) => {
                let subscription = self.runs.publish(&run);
                self.runs.conclude(&run, unsent_outcome(&run, &job, Status::Cancelled), None).await;
                Submission::Accepted(subscription)
            }
            Err(duplicate) => duplicate.into(),
        })
    }

    /// The inner error is the state of an earlier run with the same id.
    async fn admit(
        &self,
        request: TurnRequest,
        route: Route,
        stored: Option<String>,
    ) -> Result<Result<QueuedRun, TurnState>, Failure> {
        let turn = NewTurn {
            run_id: request.run_id.clone(),
            key: route.key.clone(),
            agent: route.agent.clone(),
            owner: self.owner().name.clone(),
            message: Arc::clone(&request.message),
            request: stored,
            reply_to: request.reply_to.clone(),
        };
        let session = self.store().session(&route.key).await?.map(|stored| stored.session);
        Ok(match self.store().admit(turn).await? {
            Admission::Admitted(row) => {
                let job = Job::new(request, route, self.snapshot(), session.as_ref());
                Ok(QueuedRun::new(job, row, session.as_ref()))
            }
            Admission::Duplicate(state) => Err(state),
        })
    }

    pub(super) fn enqueue(&self, queued: QueuedRun) -> Subscription {
        self.runs.list(&queued.run);
        let subscription = self.runs.publish(&queued.run);
        self.sessions.send(subscription.run().key(), Message::Run(Box::new(queued)));
        subscription
    }
}
