//! The one service for all that waits for a person: approvals and questions. No answer means no.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_domain::{Approval, ApprovalId, Decider, Question, RunId, SessionKey, Verdict};
use jiff::Timestamp;
use serde::Serialize;

use crate::Board;

pub struct Decisions {
    pub approvals: Arc<Board<Approval, Verdict>>,
    pub questions: Arc<Board<Questions, Answers>>,
    reviewers: Arc<()>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Questions {
    pub id: ApprovalId,
    pub session_key: Option<SessionKey>,
    pub run_id: Option<RunId>,
    pub questions: Vec<Question>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

#[derive(Debug, Clone, Serialize)]
pub struct Answers {
    /// By question id. Empty unless a person answered.
    pub chosen: BTreeMap<String, Vec<String>>,
    pub by: Decider,
}

/// While one exists, somebody can be asked on behalf of any turn.
pub struct Reviewer {
    _counted: Arc<()>,
}

impl Decisions {
    pub(crate) fn new() -> Self {
        Self { approvals: Board::new(), questions: Board::new(), reviewers: Arc::default() }
    }

    pub fn reviewer(&self) -> Reviewer {
        Reviewer { _counted: Arc::clone(&self.reviewers) }
    }

    pub fn reviewers(&self) -> usize {
        Arc::strong_count(&self.reviewers) - 1
    }

    pub(crate) fn has_reviewer(&self) -> bool {
        self.reviewers() > 0
    }
}
