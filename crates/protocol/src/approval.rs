use std::collections::BTreeMap;

use drover_domain::text::excerpt;
use drover_domain::{Approval, ApprovalId, Decision, RunId, SessionKey, ToolCall, escape};
use serde::{Deserialize, Serialize};

/// An open request, in `plugin.approval.list` and in `plugin.approval.requested`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRow {
    pub id: ApprovalId,
    pub request: ApprovalRequest,
    created_at_ms: i64,
    expires_at_ms: i64,
    approval_kind: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRequest {
    pub title: String,
    pub description: String,
    pub session_key: Option<SessionKey>,
    /// `None` for a request that a client made.
    pub run_id: Option<RunId>,
    /// Who wrote the message of the turn that asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_by: Option<String>,
    pub allowed_decisions: Vec<Decision>,
    tool_call_id: String,
    /// The whole call, with its command and diffs.
    pub tool: ToolCall,
    pub outside: Vec<String>,
    pub always: String,
    #[serde(flatten)]
    labels: BTreeMap<String, String>,
}

impl From<&Approval> for ApprovalRow {
    fn from(approval: &Approval) -> Self {
        let Approval {
            requested_by,
            id,
            run_id,
            session_key,
            description,
            choices,
            tool,
            outside,
            always,
            labels,
            ..
        } = approval.clone();
        let title = if tool.title.is_empty() { tool.label() } else { &tool.title };
        Self {
            id,
            request: ApprovalRequest {
                title: excerpt(&escape::code(title), 80).into_owned(),
                description: escape::code(&description).into_owned(),
                requested_by,
                session_key,
                run_id,
                allowed_decisions: choices,
                tool_call_id: tool.id.clone(),
                tool,
                outside,
                always,
                labels,
            },
            created_at_ms: approval.created_at.as_millisecond(),
            expires_at_ms: approval.expires_at.as_millisecond(),
            approval_kind: "plugin".to_owned(),
        }
    }
}
