//! A turn that has reached a budget waits before it begins: for an owner's leave, or until the budget
//! has room again. One that reaches it under way is ended, and its resumption then waits here.

use std::time::Duration;

use drover_domain::{
    Caller, Decider, Decision, Failure, FailureKind, Notice, RunId, Status, StopReason, ToolCall,
    ToolKind, Usd, Verdict,
};

use super::Turn;
use super::prior_request::{PriorRequest, Subject};
use crate::budget::ReachedBudget;
use crate::request::{Cause, TurnRequest};
use crate::resumption::resumption;

/// A day ends and a window resets by the wall clock, which goes on while the machine sleeps.
const RECHECK: Duration = Duration::from_secs(30);

impl Turn {
    /// Returns whether the turn may begin.
    pub(super) async fn await_budget(&self) -> Result<bool, Failure> {
        let Self { services, order, run, sink, .. } = self;
        for round in 0_u32.. {
            let Some(budget) = services.reached_budget(order, Usd::ZERO).await? else { break };
            if !self.can_ask_for_more() {
                return Err(used_up(&budget, "Nothing ran. Send this again"));
            }
            let request =
                PriorRequest::open(services, order, Some(run.row), sink, subject(&budget, round))
                    .await?;
            let verdict = tokio::select! {
                biased;
                verdict = request.verdict() => Some(verdict),
                lifted = self.await_change(&budget) => lifted.map(|()| None)?,
            };
            let is_denied = verdict.as_ref().is_some_and(|it| it.decision == Decision::Deny);
            if verdict.as_ref().is_some_and(|it| matches!(it.by, Decider::Person { .. }))
                && !is_denied
            {
                services.store.raise_budget(budget.name, budget.raised).await?;
            }
            request
                .close(verdict.unwrap_or(Verdict::new(Decision::AllowOnce, Decider::Grant)))
                .await?;
            if is_denied {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns once it is no longer this ceiling that holds the turn back.
    async fn await_change(&self, budget: &ReachedBudget) -> Result<(), Failure> {
        let Self { services, order, .. } = self;
        let mut snapshots = services.snapshots.subscribe();
        loop {
            let raised = services.store.budget_raised();
            let now = services.reached_budget(order, Usd::ZERO).await?;
            if now.is_none_or(|it| it.name != budget.name || it.ceiling != budget.ceiling) {
                return Ok(());
            }
            tokio::select! {
                () = raised => {}
                _ = snapshots.changed() => {}
                () = tokio::time::sleep(RECHECK) => {}
            }
        }
    }

    /// An editor's answer may be no person's.
    fn can_ask_for_more(&self) -> bool {
        let request = &self.order.request;
        request.caller != Caller::Editor && self.services.decisions.can_ask(request)
    }

    /// Makes a pause of a turn that a budget has ended, and returns the run that goes on with it.
    pub(super) fn follow_budget(&self, status: &mut Status) -> Option<TurnRequest> {
        let request = &self.order.request;
        status.failure().filter(|it| it.kind == FailureKind::Budget && self.can_ask_for_more())?;
        *status = Status::Completed { reason: StopReason::Stop };
        self.sink.progress()(Notice::info("The work has reached a budget, and pauses here."));
        let id = RunId::derived_from(&format!("budget:{}", request.run_id));
        let cause = request.cause.clone().filter(|it| *it == Cause::Fix).unwrap_or(Cause::Budget);
        Some(TurnRequest {
            variables: request.variables.clone(),
            timeout_seconds: request.timeout_seconds,
            attended: request.attended,
            ..request.continuation(id, self.run.key(), resumption(&request.message), cause)
        })
    }
}

fn subject(
    ReachedBudget { name, ceiling, words, offer, .. }: &ReachedBudget,
    round: u32,
) -> Subject {
    let title = "Go past the budget?".to_owned();
    Subject {
        identity: format!("{name}\n{}\n{round}", ceiling.micros),
        tool: ToolCall { title, kind: ToolKind::Budget, ..ToolCall::default() },
        description: format!("{words}\n{offer}"),
        yes: Decision::AllowOnce,
        always: "",
    }
}

/// `next` completes "... after you have raised the budget".
pub(super) fn used_up(ReachedBudget { words, setting, .. }: &ReachedBudget, next: &str) -> Failure {
    FailureKind::Budget.because(format!(
        "{words} {next} after you have raised {setting}, or from a terminal or a chat, where you are asked."
    ))
}
