//! The one service for all that waits for a person: approvals and questions. No answer means no.

use std::collections::HashMap;
use std::sync::Arc;

use drover_domain::{
    Answers, Approval, ApprovalId, Decider, GrantId, Questions, SessionKey, Verdict,
};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::locks::Role;
use crate::pending::{NotOpen, PendingRequests};
use crate::request::TurnRequest;
use crate::routing::Route;
use crate::stored_request::StoredRequest;
use crate::subscribers::Subscribers;

pub struct Decisions {
    pub approvals: Arc<PendingRequests<Approval, Verdict>>,
    pub questions: Arc<PendingRequests<Questions, Answers>>,
    role: Role,
    reviewers: Arc<()>,
    late: Mutex<HashMap<ApprovalId, Arc<LateRequest>>>,
    late_followers: Subscribers<Arc<LateRequest>>,
    closed: CancellationToken,
}

/// A request that is still open, although the call that asked has gone. Its answer begins a new turn.
pub struct LateRequest {
    pub request: StoredRequest,
    /// The turn that asked.
    pub turn: TurnRequest,
    pub route: Route,
}

/// While one exists, somebody can be asked on behalf of any turn.
pub struct Reviewer {
    _counted: Arc<()>,
}

impl Decisions {
    pub(crate) fn new(role: Role) -> Self {
        Self {
            role,
            approvals: PendingRequests::new(),
            questions: PendingRequests::new(),
            reviewers: Arc::default(),
            late: Mutex::default(),
            late_followers: Subscribers::new(),
            closed: CancellationToken::new(),
        }
    }

    pub fn reviewer(&self) -> Reviewer {
        Reviewer { _counted: Arc::clone(&self.reviewers) }
    }

    pub fn reviewers(&self) -> usize {
        Arc::strong_count(&self.reviewers) - 1
    }

    /// Whether anyone would see what this turn asks, now or later.
    pub fn can_ask(&self, request: &TurnRequest) -> bool {
        // A terminal that has its own engine follows no run between its turns.
        if self.role == Role::OneShot && request.is_background() {
            return false;
        }
        request.attended
            || request.waits_for_answers
            || request.audience().is_some_and(|(_, asker)| asker.has_owner)
            || self.reviewers() > 0
    }

    /// Whether this request is open, or has been lately.
    pub fn knows(&self, id: &ApprovalId) -> bool {
        let unknown = Some(NotOpen::Unknown);
        self.approvals.request(id).err() != unknown || self.questions.request(id).err() != unknown
    }

    /// The message of the turn that asked, if this request has outlasted its call.
    pub fn asked_by(&self, id: &ApprovalId) -> Option<TurnRequest> {
        self.late.lock().get(id).map(|it| it.turn.clone())
    }

    /// Whether an answer may yet begin a turn in this session.
    pub fn awaits_late_answer(&self, key: &SessionKey) -> bool {
        self.late.lock().values().any(|it| it.route.key == *key)
    }

    /// Returns once the open requests are left to the next gateway.
    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Opens a turn's request, which is denied if it expires.
    pub(crate) fn open(&self, request: StoredRequest) {
        let left =
            |end: Timestamp| end.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        let id = request.id().clone();
        let approval = match request {
            StoredRequest::Approval(open) => open.approval,
            StoredRequest::Prior(approval) => *approval,
            StoredRequest::Questions(questions) => {
                let timeout = left(questions.expires_at);
                return drop(self.questions.open(
                    id,
                    *questions,
                    timeout,
                    Answers::none(Decider::Silence),
                ));
            }
        };
        let timeout = left(approval.expires_at);
        drop(self.approvals.open(id, approval, timeout, Verdict::deny(Decider::Silence)));
    }

    pub(crate) fn verdict(&self, id: ApprovalId) -> impl Future<Output = Verdict> + use<> {
        let approvals = Arc::clone(&self.approvals);
        async move { approvals.answer(&id).await.unwrap_or(Verdict::deny(Decider::Cancellation)) }
    }

    pub(crate) fn cancel(&self, id: &ApprovalId) {
        let _ = self.approvals.settle(id, Verdict::deny(Decider::Cancellation));
        let _ = self.questions.settle(id, Answers::none(Decider::Cancellation));
    }

    pub(crate) fn add_late(&self, late: LateRequest) {
        let late = Arc::new(late);
        self.late.lock().insert(late.request.id().clone(), Arc::clone(&late));
        self.late_followers.send(|| Arc::clone(&late));
    }

    /// For one that is not open yet. Those who show it must already find whose it is.
    pub(crate) fn open_late(&self, late: LateRequest) {
        let late = Arc::new(late);
        self.late.lock().insert(late.request.id().clone(), Arc::clone(&late));
        self.open(late.request.clone());
        self.late_followers.send(|| Arc::clone(&late));
    }

    pub(crate) fn follow_late(&self) -> mpsc::UnboundedReceiver<Arc<LateRequest>> {
        self.late_followers.add()
    }

    pub(crate) fn remove_late(&self, id: &ApprovalId) {
        self.late.lock().remove(id);
    }

    /// Cancels a session's late requests: all of them, or those for the call that is asked for `again`.
    pub(crate) fn cancel_late(&self, key: &SessionKey, again: Option<&GrantId>) {
        let is_meant = |late: &LateRequest| match (&late.request, again) {
            (_, None) => true,
            (StoredRequest::Approval(open), again) => open.once.as_ref() == again,
            _ => false,
        };
        for (id, _) in
            self.late.lock().iter().filter(|(_, it)| it.route.key == *key && is_meant(it))
        {
            self.cancel(id);
        }
    }

    pub(crate) fn close(&self) {
        self.approvals.close();
        self.questions.close();
        self.closed.cancel();
    }
}
