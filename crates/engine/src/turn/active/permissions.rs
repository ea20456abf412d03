//! A permission request within a turn: settled by the policy, by a person, or for want of one.

use std::sync::Arc;

use drover_config::NonInteractive;
use drover_domain::text::excerpt;
use drover_domain::{
    Approval, ApprovalId, Decider, Decision, Demand, Entry, FailureKind, Notice, PermissionProfile,
    Status, Ticket, ToolCall, TurnEvent, Verdict,
};
use futures_util::FutureExt;

use crate::approval::{approval, demanded};
use crate::policy::{Grant, judge};

use super::ActiveTurn;

impl ActiveTurn<'_> {
    pub(super) async fn requested(&mut self, ticket: Ticket, call: Box<ToolCall>) {
        let profile = self.dispatched.permissions;
        let workspace = &self.dispatched.session.cwd;
        if self.stopping.is_some() {
            return self.settle(ticket, &call, Verdict::deny(Decider::Cancellation)).await;
        }
        if let Some(verdict) = judge(profile, &self.live.grants, &call, workspace) {
            if verdict.decision == Decision::Deny {
                let text = format!(
                    "Denied, because permissionMode is {profile}: {}",
                    excerpt(call.label(), 200)
                );
                self.notice(Notice::warning(text)).await;
            }
            return self.settle(ticket, &call, verdict).await;
        }
        if !self.services.decisions.can_ask(&self.job.request) {
            return self.unattended(ticket, &call).await;
        }
        let grant = Grant::covering(&call, workspace);
        let approval =
            Box::pin(approval(&self.services.folders, self.job, &self.dispatched.session, &call))
                .await;
        self.ask(ticket, call, approval, Some(grant)).await;
    }

    pub(super) async fn demanded(&mut self, ticket: Ticket, call: Box<ToolCall>, demand: Demand) {
        if self.stopping.is_some() || self.dispatched.permissions == PermissionProfile::DenyAll {
            return self.requested(ticket, call).await;
        }
        let grant =
            demand.choices.contains(&Decision::AllowAlways).then(|| Grant::meeting(&demand, &call));
        if !call.is_incomplete && grant.as_ref().is_some_and(|it| self.live.grants.contains(it)) {
            self.settle(
                ticket,
                &call,
                Verdict { decision: Decision::AllowOnce, by: Decider::Grant },
            )
            .await;
        } else if self.services.decisions.can_ask(&self.job.request) {
            let usual = Box::pin(approval(
                &self.services.folders,
                self.job,
                &self.dispatched.session,
                &call,
            ))
            .await;
            self.ask(ticket, call, demanded(usual, demand), grant).await;
        } else {
            let text = format!(
                "Denied, as only a person may allow it and nobody can be asked: {}\n{}",
                excerpt(call.label(), 200),
                demand.reason
            );
            self.notice(Notice::warning(text)).await;
            self.settle(ticket, &call, Verdict::deny(Decider::NobodyToAsk)).await;
        }
    }

    async fn ask(
        &mut self,
        ticket: Ticket,
        call: Box<ToolCall>,
        approval: Approval,
        grant: Option<Grant>,
    ) {
        let id = approval.id.clone();
        let pause = self.run.clock.pause();
        let answer = self.services.decisions.ask_for(approval.clone()).inspect(|_| drop(pause));
        self.answers.push(answer.map(move |verdict| (ticket, verdict)).boxed());
        self.asked.insert(ticket, (id, call, grant));
        self.sink.send(TurnEvent::ApprovalRequested(Box::new(approval))).await;
    }

    async fn unattended(&mut self, ticket: Ticket, call: &ToolCall) {
        let what = excerpt(call.label(), 200);
        match self.job.snapshot.config.acp.non_interactive_permissions {
            NonInteractive::Deny => {
                let text = format!("Denied, as nobody can be asked and acp.nonInteractivePermissions is deny: {what}");
                self.notice(Notice::warning(text)).await;
            }
            NonInteractive::Fail => self.stop(Status::Failed(FailureKind::PermissionUnavailable.because(format!(
                "Permission prompt unavailable in non-interactive mode. The agent asked for: {what}\n\
                 To be asked, run at a terminal, keep `drover approvals watch` open on the gateway, \
                 or for a chat, name an owner in commands.ownerAllowFrom. \
                 Or allow everything with --permissions approve-all (acp.permissionMode), \
                 or set acp.nonInteractivePermissions to deny to refuse and carry on."
            )))),
        }
        self.settle(ticket, call, Verdict::deny(Decider::NobodyToAsk)).await;
    }

    pub(super) fn withdraw(&self, wanted: impl Fn(Ticket) -> bool) {
        self.settle_open(wanted, &Verdict::deny(Decider::Cancellation));
    }

    pub(super) fn settle_open(&self, wanted: impl Fn(Ticket) -> bool, verdict: &Verdict) {
        for (_, (id, ..)) in self.asked.iter().filter(|(ticket, _)| wanted(**ticket)) {
            let _ = self.services.decisions.approvals.settle(id, verdict.clone());
        }
    }

    /// The clock stands still until the question is settled, which its tool sees to.
    pub(super) fn question_asked(&mut self, id: ApprovalId) {
        let questions = Arc::clone(&self.services.decisions.questions);
        let pause = self.run.clock.pause();
        self.questions.push(Box::pin(async move {
            questions.answer(&id).await;
            drop(pause);
        }));
    }

    pub(super) async fn answered(&mut self, ticket: Ticket, verdict: Verdict) {
        let Some((id, call, grant)) = self.asked.remove(&ticket) else { return };
        self.live.grants.extend(grant.filter(|_| verdict.decision == Decision::AllowAlways));
        self.settle(ticket, &call, verdict.clone()).await;
        self.sink.send(TurnEvent::ApprovalSettled { id, verdict }).await;
    }

    async fn settle(&mut self, ticket: Ticket, call: &ToolCall, verdict: Verdict) {
        let decision = verdict.decision;
        let by_person = matches!(verdict.by, Decider::Person { .. });
        self.denied |= decision == Decision::Deny;
        self.recorder.entry(Entry::Decision { tool: call.label().to_owned(), verdict });
        if by_person {
            // On record before it has an effect. A failure here cancels the request.
            self.save().await;
        }
        self.live.worker.answer(ticket, decision);
    }
}
