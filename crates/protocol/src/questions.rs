//! `question.*`: an agent or a client asks, and a person answers.

use std::collections::BTreeMap;

use drover_domain::{Answers, ApprovalId, Decider, Question, Questions, RunId, SessionKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QuestionRequestParams {
    /// One to three, with distinct ids.
    pub questions: Vec<Question>,
    pub session_key: Option<String>,
    pub run_id: Option<RunId>,
    pub timeout_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuestionRequestResponse {
    pub id: ApprovalId,
    pub expires_at_ms: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QuestionWaitParams {
    pub id: ApprovalId,
    pub timeout_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QuestionResolveParams {
    pub id: ApprovalId,
    pub answers: QuestionAnswers,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QuestionAnswers {
    /// The answers to each question, by its id.
    pub answers: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuestionListResponse {
    pub questions: Vec<QuestionRow>,
}

/// An open request, in `question.list` and in `question.requested`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuestionRow {
    pub id: ApprovalId,
    pub questions: Vec<Question>,
    pub status: QuestionStatus,
    pub session_key: Option<SessionKey>,
    pub run_id: Option<RunId>,
    pub created_at_ms: i64,
    pub expires_at_ms: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum QuestionStatus {
    Pending,
    Answered,
    Expired,
}

impl From<&Questions> for QuestionRow {
    fn from(request: &Questions) -> Self {
        Self {
            id: request.id.clone(),
            questions: request.questions.clone(),
            status: QuestionStatus::Pending,
            session_key: request.session_key.clone(),
            run_id: request.run_id.clone(),
            created_at_ms: request.created_at.as_millisecond(),
            expires_at_ms: request.expires_at.as_millisecond(),
        }
    }
}

/// What has become of a request, in `question.resolved` and as the answer to a call.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuestionOutcome {
    pub id: ApprovalId,
    pub status: QuestionStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<QuestionAnswers>,
}

impl QuestionOutcome {
    pub fn settled(id: ApprovalId, answers: &Answers) -> Self {
        match answers.by {
            Decider::Person { .. } => Self {
                id,
                status: QuestionStatus::Answered,
                answers: Some(QuestionAnswers { answers: answers.chosen.clone() }),
            },
            _ => Self { id, status: QuestionStatus::Expired, answers: None },
        }
    }
}
