//! A request stays open when its agent gives up or is gone. The answer then resumes the session.

use std::sync::Arc;

use drover_domain::{Decider, Failure, RunId};

use super::Engine;
use crate::decisions::LateRequest;
use crate::request::{Allowance, Cause};
use crate::resumption::{late_answers, late_decision};
use crate::stored_request::StoredRequest;

impl Engine {
    /// Follows the requests that outlast their calls from now on, until the engine begins to stop.
    /// Those that are still open then stay in the store.
    pub(super) fn follow_late_requests(&self) {
        let mut requests = self.decisions().follow_late();
        let this = self.clone();
        let cutoff = self.lifecycle.cutoff.clone();
        tokio::spawn(cutoff.clone().run_until_cancelled_owned(async move {
            while let Some(late) = requests.recv().await {
                tokio::spawn(
                    cutoff.clone().run_until_cancelled_owned(this.clone().await_late_answer(late)),
                );
            }
        }));
    }

    async fn await_late_answer(self, late: Arc<LateRequest>) {
        let decisions = self.decisions();
        let id = late.request.id();
        let is_person = |by: &Decider| matches!(by, Decider::Person { .. });
        let answer = match &late.request {
            StoredRequest::Approval(open) => {
                let verdict =
                    Some(decisions.verdict(id.clone()).await).filter(|it| is_person(&it.by));
                if let Some(verdict) = &verdict
                    && let Err(failure) = open.remember(self.store(), verdict).await
                {
                    tracing::error!(request = %id, "a grant was not stored: {failure}");
                }
                verdict.map(|it| {
                    let reason = it.reason.as_ref().map(|it| format!("\n\n[The user says:] {it}"));
                    (
                        late_decision(&open.approval, &it) + &reason.unwrap_or_default(),
                        Allowance::given(open, &it),
                    )
                })
            }
            StoredRequest::Questions(asked) => {
                let answers = decisions.questions.answer(id).await.filter(|it| is_person(&it.by));
                answers.map(|it| (late_answers(asked, &it), None))
            }
            StoredRequest::Prior(_) => None,
        };
        if let Err(failure) = self.resume_with(&late, answer).await {
            tracing::error!(request = %id, "an answer was not stored, and is asked for again after a restart: {failure}");
        }
        decisions.remove_late(id);
    }

    async fn resume_with(
        &self,
        late: &LateRequest,
        answer: Option<(String, Option<Allowance>)>,
    ) -> Result<(), Failure> {
        let id = late.request.id();
        if let Some((message, allowance)) = answer {
            let request = late.turn.continuation(
                run_of(id),
                &late.route.key,
                message,
                Cause::LateAnswer(allowance),
            );
            self.submit(request, late.route.clone()).await?;
        }
        Ok(self.store().close_request(id).await?)
    }
}

/// The run that a late answer begins. Being always the same, it can be admitted only once.
pub(super) fn run_of(request: &drover_domain::ApprovalId) -> RunId {
    RunId::derived_from(&format!("answer:{request}"))
}
