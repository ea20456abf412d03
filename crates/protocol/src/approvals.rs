//! `plugin.approval.*`: permission requests that wait for a person.

use std::collections::BTreeMap;

use drover_domain::text::excerpt;
use drover_domain::{
    Approval, ApprovalId, Decider, Decision, RunId, SessionKey, ToolCall, Verdict, escape,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An open request, in `plugin.approval.list` and in `plugin.approval.requested`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRow {
    pub id: ApprovalId,
    pub request: ApprovalDetails,
    created_at_ms: i64,
    expires_at_ms: i64,
    approval_kind: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalDetails {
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
    /// Whether its decision may have an `extent`.
    #[serde(default)]
    pub extendable: bool,
    /// Whether the profile `approve-sandboxed` would have spared this request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offers_sandbox: bool,
    /// What else a client said of its own request.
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
            extendable,
            offers_sandbox,
            labels,
            ..
        } = approval.clone();
        let title = if tool.title.is_empty() { tool.label() } else { &tool.title };
        Self {
            id,
            request: ApprovalDetails {
                title: excerpt(&escape::code(title), 80).into_owned(),
                description: escape::code(&description).into_owned(),
                requested_by,
                session_key,
                run_id,
                allowed_decisions: choices,
                tool_call_id: tool.id.clone(),
                offers_sandbox,
                tool,
                outside,
                always,
                extendable,
                labels,
            },
            created_at_ms: approval.created_at.as_millisecond(),
            expires_at_ms: approval.expires_at.as_millisecond(),
            approval_kind: "plugin".to_owned(),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApprovalRequestParams {
    pub title: String,
    pub description: String,
    pub plugin_id: Option<String>,
    pub severity: Option<String>,
    pub tool_name: Option<String>,
    pub tool_call_id: Option<String>,
    pub agent_id: Option<String>,
    pub session_key: Option<String>,
    /// `deny` is always allowed.
    pub allowed_decisions: Option<Vec<Decision>>,
    /// Asks for a first answer with the approval's id, before the decision.
    pub two_phase: Option<bool>,
    pub timeout_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRequestResponse {
    #[serde(flatten)]
    pub stage: ApprovalStage,
    pub created_at_ms: i64,
    pub expires_at_ms: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ApprovalStage {
    /// The first of two answers.
    Accepted {
        status: crate::AcceptanceStatus,
        id: ApprovalId,
    },
    Settled(ApprovalOutcome),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalOutcome {
    pub id: ApprovalId,
    /// Null unless a person decided, which clients take for a denial.
    pub decision: Option<Decision>,
    /// `user`, `no-route`, `timeout`, `run-aborted` or `policy`.
    pub terminal_reason: String,
}

impl ApprovalOutcome {
    pub fn new(id: ApprovalId, verdict: &Verdict) -> Self {
        let (decision, reason) = match &verdict.by {
            Decider::Person { .. } => (Some(verdict.decision), "user"),
            other => (None, decider_name(other)),
        };
        Self { id, decision, terminal_reason: reason.to_owned() }
    }
}

/// Who or what settled an approval, in OpenClaw's words.
pub fn decider_name(by: &Decider) -> &str {
    match by {
        Decider::Person { name } => name,
        Decider::NobodyToAsk => "no-route",
        Decider::Silence => "timeout",
        Decider::Cancellation => "run-aborted",
        Decider::Profile { .. } | Decider::Grant => "policy",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApprovalWaitParams {
    pub id: ApprovalId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApprovalResolveParams {
    pub id: ApprovalId,
    pub decision: Decision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extent: Option<drover_domain::Extent>,
    /// With `deny`: what the agent should know.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl ApprovalResolveParams {
    pub fn new(id: ApprovalId, choice: impl Into<drover_domain::Choice>) -> Self {
        let drover_domain::Choice { decision, extent, reason } = choice.into();
        Self { id, decision, extent, reason }
    }
}
