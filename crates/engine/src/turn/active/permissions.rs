//! A request within a turn: settled by the policy, by a person, or for want of one.

use drover_config::NonInteractive;
use drover_domain::text::excerpt;
use drover_domain::{
    Approval, ApprovalId, Backend, Caller, Decider, Decision, Demand, Endpoint, Failure,
    FailureKind, GrantId, Notice, Opening, PermissionProfile, RunId, SessionSettings, Status,
    Ticket, ToolCall, ToolKind, TurnEvent, Verdict,
};
use futures_util::FutureExt;

use super::ActiveTurn;
use crate::admission::admit_turn;
use crate::approval::{approval, demanded, for_host};
use crate::decisions::LateRequest;
use crate::history::Record;
use crate::policy::{Grant, judge};
use crate::request::Cause;
use crate::resumption::denial_reason;
use crate::stored_request::{OpenApproval, StoredRequest};

impl ActiveTurn<'_> {
    pub(super) async fn requested(&mut self, ticket: Ticket, call: Box<ToolCall>) {
        self.dispatched.history.recorder.effects.see_request(ticket, &call);
        let profile = self.profile_for(ticket, &call);
        let workspace = &self.dispatched.session.cwd;
        if self.stop_deadline.is_some() {
            return self
                .settle(ticket, call.label(), Verdict::deny(Decider::Cancellation), None)
                .await;
        }
        let covering = self.grant_id(&Grant::covering(&call, workspace));
        let offered = self.grant_id(&Grant::offered(&call, workspace));
        if let Some(verdict) = judge(profile, &call, workspace) {
            let is_denied = verdict.decision == Decision::Deny;
            let event = self.decide(ticket, call.label(), verdict.clone(), None);
            if is_denied {
                let text = format!(
                    "Denied, because permissionMode is {profile}: {}",
                    excerpt(call.label(), 200)
                );
                self.notice(Notice::warning(text)).await;
            }
            return self.deliver(ticket, &verdict, event).await;
        }
        if let Some(host) = call.host() {
            return Box::pin(self.host_requested(ticket, &call, host)).await;
        }
        let once = (!call.is_incomplete).then(|| self.grant_id(&Grant::only(&call)));
        let always = Some((offered, self.dispatched.session.id.clone()));
        if once.is_some()
            && call.plan().is_none()
            && let Some(by) = self.allower(&covering).await
        {
            return self
                .settle(ticket, call.label(), Verdict::new(Decision::AllowOnce, by), None)
                .await;
        } else if self.use_allowance(ticket, &call, once.as_ref()).await {
            return;
        } else if !self.services.decisions.can_ask(&self.order.request) {
            return self.unattended(ticket, &call).await;
        }
        let mut approval = self.approval(&call).await;
        approval.offers_sandbox = approval.extendable && self.could_have_sandbox();
        self.ask(ticket, OpenApproval { approval, label: call.label().to_owned(), once, always })
            .await;
    }

    fn could_have_sandbox(&self) -> bool {
        let (session, config) = (&self.dispatched.session, &self.order.snapshot.config);
        cfg!(target_os = "linux")
            && self.order.request.profile(config, session) == PermissionProfile::ApproveReads
            && self.order.request.delegation.is_none()
            && config.launcher_of(session).is_none()
    }

    /// `approve-sandboxed` holds only for a call that runs inside the sandbox.
    fn profile_for(&self, ticket: Ticket, call: &ToolCall) -> PermissionProfile {
        use ToolKind::{Delete, Edit, Execute, Move, Read, Search};
        let is_inside = if ticket.is_of_our_tool() {
            matches!(call.kind, Read | Search | Edit | Delete | Move | Execute)
        } else {
            // A tool of no known kind may be a remote server's, which acts with the user's login.
            self.live.runtime.0 == Backend::Acp
                && (call.kind != ToolKind::Other || call.command.is_some())
        };
        let is_confined = self.live.permissions == PermissionProfile::ApproveSandboxed;
        match self.dispatched.history.permissions {
            PermissionProfile::ApproveSandboxed if !(is_confined && is_inside) => {
                PermissionProfile::ApproveReads
            }
            profile => profile,
        }
    }

    /// A refused host fails one connection, so the turn goes on even if nobody can be asked.
    async fn host_requested(&mut self, ticket: Ticket, call: &ToolCall, host: Endpoint) {
        let is_owner = self.order.request.sender.is_owner;
        let opening = Opening::Host(host.clone());
        let id = opening.id();
        let granted =
            self.services.folders.openings(&self.dispatched.session).await.unwrap_or_default();
        if is_owner && granted.iter().any(|it| matches!(it, Opening::Host(it) if it.covers(&host)))
        {
            let verdict = Verdict::new(Decision::AllowOnce, Decider::Grant);
            self.settle(ticket, call.label(), verdict, None).await;
        } else if self.use_allowance(ticket, call, Some(&id)).await {
            // A person has allowed it after its first connection had gone.
        } else if self.services.decisions.can_ask(&self.order.request) {
            let project = self.services.folders.trust_scope(&self.dispatched.session.cwd);
            let approval = for_host(self.approval(call).await, &host, is_owner.then_some(&project));
            let always = is_owner.then(|| (id.clone(), self.dispatched.session.id.clone()));
            let label = call.label().to_owned();
            self.ask(ticket, OpenApproval { approval, label, once: Some(id), always }).await;
        } else {
            self.notice(Notice::warning(opening.explain_refusal())).await;
            self.settle(ticket, call.label(), Verdict::deny(Decider::NobodyToAsk), None).await;
        }
    }

    pub(super) async fn demanded(&mut self, ticket: Ticket, call: Box<ToolCall>, demand: Demand) {
        if self.stop_deadline.is_some()
            || self.dispatched.history.permissions == PermissionProfile::DenyAll
        {
            return self.requested(ticket, call).await;
        }
        self.dispatched.history.recorder.effects.see_request(ticket, &call);
        let grant = Grant::meeting(&demand, &call);
        let may_last = demand.choices.contains(&Decision::AllowAlways);
        let once = (!call.is_incomplete).then(|| self.grant_id(&grant));
        if may_last && once.is_some() && self.is_granted(&self.grant_id(&grant)).await {
            let verdict = Verdict::new(Decision::AllowOnce, Decider::Grant);
            self.settle(ticket, call.label(), verdict, None).await;
        } else if self.use_allowance(ticket, &call, once.as_ref()).await {
            // A person has seen this very demand, before its call was made again.
        } else if self.services.decisions.can_ask(&self.order.request) {
            let approval = demanded(self.approval(&call).await, demand);
            let always =
                may_last.then(|| (self.grant_id(&grant), self.dispatched.session.id.clone()));
            self.ask(
                ticket,
                OpenApproval { approval, label: call.label().to_owned(), once, always },
            )
            .await;
        } else {
            let text = format!(
                "Denied, as only a person may allow it and nobody can be asked: {}\n{}",
                excerpt(call.label(), 200),
                demand.reason
            );
            self.notice(Notice::warning(text)).await;
            self.settle(ticket, call.label(), Verdict::deny(Decider::NobodyToAsk), None).await;
        }
    }

    async fn approval(&mut self, call: &ToolCall) -> Approval {
        Box::pin(approval(&self.services.folders, self.order, &self.dispatched.session, call)).await
    }

    fn grant_id(&self, grant: &Grant) -> GrantId {
        grant.id(
            &self.dispatched.session,
            self.dispatched.history.permissions,
            self.live.sandbox.is_some(),
            self.order.request.sender.is_owner,
        )
    }

    /// If the store cannot be read, a person is asked.
    async fn is_granted(&mut self, id: &GrantId) -> bool {
        let grants =
            self.services.folders.grants(&self.dispatched.session).await.unwrap_or_default();
        grants.iter().any(|it| it.id == *id)
    }

    /// What has allowed an ordinary call beforehand.
    async fn allower(&mut self, covering: &GrantId) -> Option<Decider> {
        match self.dispatched.history.rest_allowed_by.clone() {
            Some(name) => Some(Decider::Person { name }),
            None => self.is_granted(covering).await.then_some(Decider::Grant),
        }
    }

    /// Agents ask for several calls at once, and one answer may cover the others.
    async fn settle_covered(&mut self) {
        let open = self.dispatched.history.asked.values().filter(|it| it.approval.extendable);
        let open: Vec<_> =
            open.filter_map(|it| Some((it.approval.id.clone(), it.always.clone()?.0))).collect();
        for (id, covering) in open {
            if let Some(by) = self.allower(&covering).await {
                let _ = self
                    .services
                    .decisions
                    .approvals
                    .settle(&id, Verdict::new(Decision::AllowOnce, by));
            }
        }
    }

    /// A denial has no room for words in ACP, so its reason is the session's next message.
    async fn pass_on_reason(&mut self, approval: &Approval, reason: &str) -> Result<(), Failure> {
        let id = RunId::derived_from(&format!("reason:{}", approval.id));
        let message = denial_reason(approval, reason);
        let request =
            self.order.request.continuation(id, self.run.key(), message, Cause::LateAnswer(None));
        if let Ok(queued) = admit_turn(self.services, request, self.order.route.clone()).await? {
            self.runs.list(&queued.run);
            self.runs.publish(&queued.run);
            self.steering.hand_on(queued);
        }
        Ok(())
    }

    /// Allows a call that a person has allowed after it was first made. Returns whether it was one.
    async fn use_allowance(
        &mut self,
        ticket: Ticket,
        call: &ToolCall,
        once: Option<&GrantId>,
    ) -> bool {
        let Some(name) = once.and_then(|it| self.dispatched.history.allowed_once.get(it)).cloned()
        else {
            return false;
        };
        let verdict = Verdict::new(Decision::AllowOnce, Decider::Person { name });
        self.settle(ticket, call.label(), verdict, once.cloned()).await;
        true
    }

    async fn ask(&mut self, ticket: Ticket, open: OpenApproval) {
        let id = open.approval.id.clone();
        if let Some(again) = &open.once {
            self.services.decisions.cancel_late(self.run.key(), Some(again));
        }
        let request = StoredRequest::Approval(Box::new(open.clone()));
        self.store_request(&request).await;
        let event = self.dispatched.history.add(self.run, Record::Asked(ticket, Box::new(open)));
        self.services.decisions.open(request);
        self.await_answer(ticket, id);
        if let Some(event) = event {
            self.sink.send(event).await;
        }
    }

    pub(super) fn await_answer(&mut self, ticket: Ticket, id: ApprovalId) {
        self.pauses.push((ticket, self.run.clock.pause()));
        self.answers.push(
            self.services.decisions.verdict(id).map(move |verdict| (ticket, verdict)).boxed(),
        );
    }

    async fn unattended(&mut self, ticket: Ticket, call: &ToolCall) {
        let what = excerpt(call.label(), 200);
        let setting = self.order.snapshot.config.acp.non_interactive_permissions;
        if setting == NonInteractive::Deny {
            let text = format!(
                "Denied, as nobody can be asked and acp.nonInteractivePermissions is deny: {what}"
            );
            self.notice(Notice::warning(text)).await;
        } else {
            self.stop(Status::Failed(FailureKind::PermissionUnavailable.because(format!(
                "Permission prompt unavailable in non-interactive mode. The agent asked for: {what}\n\
                 To be asked, run at a terminal, or on a gateway with --wait-for-approval. \
                 Or allow all that stays in a sandbox with --permissions approve-sandboxed, or everything \
                 with --permissions approve-all (acp.permissionMode), \
                 or set acp.nonInteractivePermissions to deny to refuse and carry on."
            ))));
        }
        self.settle(ticket, call.label(), Verdict::deny(Decider::NobodyToAsk), None).await;
    }

    pub(super) async fn answered(&mut self, ticket: Ticket, verdict: Verdict) {
        self.pauses.retain(|(own, _)| *own != ticket);
        let Some(open) = self.dispatched.history.asked.get(&ticket).cloned() else { return };
        let stored = match &verdict.reason {
            Some(reason) => Box::pin(self.pass_on_reason(&open.approval, reason)).await,
            None => open.remember(&self.services.store, &verdict).await,
        };
        if let Err(failure) = stored {
            self.stop(Status::Failed(failure));
        }
        if open.approval.tool.plan().is_some() && verdict.decision != Decision::Deny {
            // An option that had the agent plan would otherwise be applied again before the next turn.
            let end =
                |settings: &mut SessionSettings| settings.others.retain(|_, value| value != "plan");
            let _ = self.services.store.edit_settings(self.dispatched.row, end).await;
        }
        let event = self.decide(ticket, &open.label, verdict.clone(), None);
        // A request that stayed stored could be allowed a second time.
        self.close_request(&open.approval.id).await;
        self.deliver(ticket, &verdict, event).await;
        if verdict.decision == Decision::AllowAlways || verdict.extent.is_some() {
            self.settle_covered().await;
        }
    }

    async fn settle(
        &mut self,
        ticket: Ticket,
        label: &str,
        verdict: Verdict,
        used: Option<GrantId>,
    ) {
        let event = self.decide(ticket, label, verdict.clone(), used);
        self.deliver(ticket, &verdict, event).await;
    }

    fn decide(
        &mut self,
        ticket: Ticket,
        label: &str,
        verdict: Verdict,
        used: Option<GrantId>,
    ) -> Option<TurnEvent> {
        self.dispatched.history.recorder.effects.see_decision(ticket, verdict.decision);
        self.dispatched
            .history
            .add(self.run, Record::Decided { ticket, label: label.to_owned(), verdict, used })
    }

    async fn deliver(&mut self, ticket: Ticket, verdict: &Verdict, event: Option<TurnEvent>) {
        if matches!(verdict.by, Decider::Person { .. }) {
            // On record before it has an effect. A failure here cancels the request.
            self.save().await;
        }
        // A leave waits for the first snapshot. After a shutdown, the next gateway gives it.
        if verdict.decision == Decision::Deny
            || self.dispatched.checkpoint.ready(self.sink).await.is_ok()
        {
            self.live.worker.answer(ticket, verdict.decision);
        } else if !self.sink.stop.cutoff.is_cancelled() {
            self.live.worker.answer(ticket, Decision::Deny);
        }
        if let Some(event) = event {
            self.sink.send(event).await;
        }
    }

    pub(super) async fn store_request(&mut self, request: &StoredRequest) {
        if self.dispatched.history.is_kept()
            && let Err(failure) = request.save(&self.services.store, self.run.row).await
        {
            tracing::error!(run = %self.run.id(), "a request would not outlast a restart: {failure}");
        }
    }

    pub(super) async fn close_request(&mut self, id: &ApprovalId) {
        if let Err(error) = self.services.store.close_request(id).await {
            self.stop(Status::Failed(error.into()));
        }
    }

    pub(super) fn settle_open(&self, verdict: &Verdict) {
        for open in self.dispatched.history.asked.values() {
            let _ = self.services.decisions.approvals.settle(&open.approval.id, verdict.clone());
        }
    }

    pub(super) fn cancel_requests(&self) {
        self.settle_open(&Verdict::deny(Decider::Cancellation));
    }

    /// The call with this ticket has gone without an answer.
    pub(super) async fn given_up(&mut self, ticket: Ticket) {
        if let Some(id) = self.dispatched.history.agents_questions.get(&ticket).cloned() {
            return self.leave_questions(|it| *it == id).await;
        }
        let Some(open) = self.dispatched.history.asked.get(&ticket).cloned() else { return };
        let id = open.approval.id.clone();
        if open.once.is_some() && self.keeps_requests_open() {
            self.pauses.retain(|(own, _)| *own != ticket);
            self.outlast(StoredRequest::Approval(Box::new(open))).await;
        } else {
            self.services.decisions.cancel(&id);
            let answer = self.services.decisions.verdict(id).now_or_never();
            self.answered(ticket, answer.unwrap_or(Verdict::deny(Decider::Cancellation))).await;
        }
    }

    /// After a denial, an agent drops its other calls on purpose. An editor shows only its own turns.
    pub(super) fn keeps_requests_open(&self) -> bool {
        let request = &self.order.request;
        let history = &self.dispatched.history;
        let was_just_denied = history.decisions.last().is_some_and(|(_, it)| *it == Decision::Deny);
        request.waits_for_answers
            && request.caller != Caller::Editor
            && history.stop.is_none()
            && !was_just_denied
    }

    pub(super) async fn outlast(&mut self, request: StoredRequest) {
        self.record(Record::Outlasted(request.id().clone())).await;
        let late = LateRequest {
            request,
            turn: self.run.request().clone(),
            route: self.order.route.clone(),
        };
        self.services.decisions.add_late(late);
    }

    /// At the turn's end, when no call waits any more.
    pub(super) async fn release_requests(&mut self) {
        let tickets: Vec<_> = self.dispatched.history.asked.keys().copied().collect();
        for ticket in tickets {
            self.given_up(ticket).await;
        }
        self.answers.clear();
        self.leave_questions(|_| true).await;
    }
}
