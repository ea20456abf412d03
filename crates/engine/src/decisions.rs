//! The one service for all that waits for a person: approvals and questions. No answer means no.

use std::sync::Arc;

use drover_domain::{Answers, Approval, Decider, Questions, Verdict};

use crate::pending::PendingRequests;
use crate::request::TurnRequest;

pub struct Decisions {
    pub approvals: Arc<PendingRequests<Approval, Verdict>>,
    pub questions: Arc<PendingRequests<Questions, Answers>>,
    reviewers: Arc<()>,
}

/// While one exists, somebody can be asked on behalf of any turn.
pub struct Reviewer {
    _counted: Arc<()>,
}

impl Decisions {
    pub(crate) fn new() -> Self {
        Self {
            approvals: PendingRequests::new(),
            questions: PendingRequests::new(),
            reviewers: Arc::default(),
        }
    }

    pub fn reviewer(&self) -> Reviewer {
        Reviewer { _counted: Arc::clone(&self.reviewers) }
    }

    pub fn reviewers(&self) -> usize {
        Arc::strong_count(&self.reviewers) - 1
    }

    /// Opens a turn's request, which is denied if it expires.
    pub(crate) fn ask_for(&self, approval: Approval) -> impl Future<Output = Verdict> + use<> {
        let id = approval.id.clone();
        let timeout = approval.timeout();
        self.approvals.open(id, approval, timeout, Verdict::deny(Decider::Silence))
    }

    /// Whether anyone would see what this turn asks.
    pub fn can_ask(&self, request: &TurnRequest) -> bool {
        request.attended
            || request.audience().is_some_and(|(_, asker)| asker.has_owner)
            || self.reviewers() > 0
    }
}
