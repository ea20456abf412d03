//! `plugin.approval.*`: the harnesses' permission requests, and those that clients make.

use std::time::Duration;

use drover_domain::{Approval, ApprovalId, Decider, Decision, ToolCall, Verdict};
use drover_engine::NotOpen;
use drover_protocol::{ApprovalRow, ErrorCode, ErrorShape};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::sessions::key_of;
use super::{Call, Handled, NoParams, Reply, invalid, stored};
use crate::merged;

const DEFAULT_PATIENCE: Duration = Duration::from_mins(2);
const MAX_PATIENCE: Duration = Duration::from_mins(10);
const MAX_OPEN: usize = 1024;

/// How long a client's request stays open. Fails if `open` are too many.
pub fn patience(timeout_ms: Option<u64>, open: usize) -> Result<Duration, ErrorShape> {
    if open >= MAX_OPEN {
        return Err(
            ErrorCode::Unavailable.because("Too many requests are open. Answer some first.")
        );
    }
    Some(timeout_ms.map_or(DEFAULT_PATIENCE, Duration::from_millis))
        .filter(|patience| *patience <= MAX_PATIENCE)
        .ok_or_else(|| invalid(format!("timeoutMs is at most {}", MAX_PATIENCE.as_millis())))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RequestParams {
    title: String,
    description: String,
    plugin_id: Option<String>,
    severity: Option<String>,
    tool_name: Option<String>,
    tool_call_id: Option<String>,
    agent_id: Option<String>,
    session_key: Option<String>,
    allowed_decisions: Option<Vec<Decision>>,
    two_phase: Option<bool>,
    timeout_ms: Option<u64>,
}

impl RequestParams {
    fn into_approval(self, call: &Call, patience: Duration) -> Result<Approval, ErrorShape> {
        let labels = [
            ("pluginId", self.plugin_id),
            ("severity", self.severity),
            ("toolName", self.tool_name),
            ("agentId", self.agent_id),
        ];
        let short = labels.iter().filter_map(|(name, value)| Some((*name, value.as_ref()?, 256)));
        let texts = [("title", &self.title, 80), ("description", &self.description, 512)];
        let id = self.tool_call_id.iter().map(|id| ("toolCallId", id, 256));
        for (name, text, max) in texts.into_iter().chain(short).chain(id) {
            if !(1..=max).contains(&text.chars().count()) {
                return Err(invalid(format!("{name} must have 1 to {max} characters")));
            }
        }
        let allowed = |it: &Decision| {
            *it == Decision::Deny
                || self.allowed_decisions.as_ref().is_none_or(|own| own.contains(it))
        };
        let now = Timestamp::now();
        Ok(Approval {
            id: ApprovalId::random(),
            run_id: None,
            session_key: self.session_key.map(|key| key_of(&call.state, &key, None)).transpose()?,
            requested_by: None,
            description: self.description,
            choices: Decision::ALL.into_iter().filter(allowed).collect(),
            tool: ToolCall {
                id: self.tool_call_id.unwrap_or_default(),
                title: drover_domain::escape::line(&self.title).into_owned(),
                ..<_>::default()
            },
            outside: Vec::new(),
            always: "its like".to_owned(),
            labels: labels
                .into_iter()
                .filter_map(|(name, it)| Some((name.to_owned(), it?)))
                .collect(),
            created_at: now,
            expires_at: now + patience,
        })
    }
}

pub async fn request(call: Call, params: RequestParams) -> Handled {
    let engine = call.state.engine.clone();
    let (decisions, two_phase) = (engine.decisions(), params.two_phase == Some(true));
    let patience = patience(params.timeout_ms, decisions.approvals.pending().len())?;
    let approval = params.into_approval(&call, patience)?;
    let (id, record) = (approval.id.clone(), json!(approval));
    let has_chat = match &approval.session_key {
        Some(key) => engine.store().chat_of(key).await.map_err(stored)?.is_some(),
        None => false,
    };
    let times = json!({
        "createdAtMs": approval.created_at.as_millisecond(), "expiresAtMs": approval.expires_at.as_millisecond(),
    });
    let verdict =
        decisions.approvals.open(id.clone(), approval, patience, Verdict::deny(Decider::Silence));
    if !has_chat && decisions.reviewers() <= usize::from(call.peer.is_reviewer()) {
        let _ = decisions.approvals.settle(&id, Verdict::deny(Decider::NobodyToAsk));
    } else if two_phase {
        call.acknowledge(merged(json!({ "status": "accepted", "id": id }), times.clone()));
    }
    Ok(Reply::spawned(async move {
        let verdict = verdict.await;
        engine.store().record_decision(id.clone(), record, json!(verdict)).await.map_err(stored)?;
        Ok(merged(result(&id, &verdict), times))
    }))
}

/// `decision` is null unless a person made it, and clients take that for a denial.
fn result(id: &ApprovalId, verdict: &Verdict) -> Value {
    match &verdict.by {
        Decider::Person { .. } => {
            json!({ "id": id, "decision": verdict.decision, "terminalReason": "user" })
        }
        other => json!({ "id": id, "decision": null, "terminalReason": decider(other) }),
    }
}

pub fn decider(by: &Decider) -> &str {
    match by {
        Decider::Person { name } => name,
        Decider::NobodyToAsk => "no-route",
        Decider::Silence => "timeout",
        Decider::Cancellation => "run-aborted",
        Decider::Profile { .. } | Decider::Grant => "policy",
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WaitParams {
    id: ApprovalId,
}

pub async fn wait(call: Call, WaitParams { id }: WaitParams) -> Handled {
    Ok(Reply::later(async move {
        let verdict = call.state.engine.decisions().approvals.answer(&id).await;
        Ok(result(&id, &verdict.ok_or_else(|| not_open(&NotOpen::Unknown))?))
    }))
}

pub async fn list(call: Call, _: NoParams) -> Handled {
    let open = call.state.engine.decisions().approvals.pending();
    Ok(Reply::Now(open.iter().map(|approval| json!(ApprovalRow::from(&**approval))).collect()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResolveParams {
    id: ApprovalId,
    decision: Decision,
}

pub async fn resolve(call: Call, ResolveParams { id, decision }: ResolveParams) -> Handled {
    let board = &call.state.engine.decisions().approvals;
    let choices = &board.request(&id).map_err(|it| not_open(&it))?.choices;
    if !choices.contains(&decision) {
        return Err(invalid(format!("This request takes only {}.", json!(choices))));
    }
    let by = Decider::Person { name: call.peer.name() };
    board.settle(&id, Verdict { decision, by }).map_err(|it| not_open(&it))?;
    Ok(Reply::Now(json!({ "ok": true })))
}

fn not_open(why: &NotOpen) -> ErrorShape {
    match why {
        NotOpen::Settled => invalid("That request is already resolved; the first answer stands.")
            .with("reason", "APPROVAL_ALREADY_RESOLVED"),
        NotOpen::Unknown => ErrorCode::ApprovalNotFound
            .because("unknown or expired approval id. `drover approvals list` shows the open ones.")
            .with("reason", "APPROVAL_NOT_FOUND"),
    }
}
