//! `plugin.approval.*`: the harnesses' permission requests, and those that clients make.

use std::time::Duration;

use drover_domain::{Approval, ApprovalId, Decider, Decision, ToolCall, Verdict};
use drover_engine::NotOpen;
use drover_protocol::methods::ApprovalRequest;
use drover_protocol::{
    AcceptanceStatus, ApprovalOutcome, ApprovalRequestParams, ApprovalRequestResponse,
    ApprovalResolveParams, ApprovalRow, ApprovalStage, ApprovalWaitParams, ErrorCode, ErrorShape,
    NoParams, OkResponse,
};
use jiff::Timestamp;

use super::sessions::key_of;
use super::{Call, Handled, Reply, invalid, stored};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(2);
const MAX_TIMEOUT: Duration = Duration::from_mins(10);
const MAX_OPEN: usize = 1024;
pub const RESTARTING: &str =
    "The gateway is stopping, and the request stays open. Answer it when the gateway is back.";

/// How long a client's request stays open. Fails if `open` are too many.
pub fn request_timeout(timeout_ms: Option<u64>, open: usize) -> Result<Duration, ErrorShape> {
    if open >= MAX_OPEN {
        return Err(
            ErrorCode::Unavailable.because("Too many requests are open. Answer some first.")
        );
    }
    Some(timeout_ms.map_or(DEFAULT_TIMEOUT, Duration::from_millis))
        .filter(|timeout| *timeout <= MAX_TIMEOUT)
        .ok_or_else(|| invalid(format!("timeoutMs is at most {}", MAX_TIMEOUT.as_millis())))
}

pub async fn request(
    call: Call,
    params: ApprovalRequestParams,
) -> Handled<ApprovalRequestResponse> {
    let engine = call.state.engine.clone();
    let decisions = engine.decisions();
    let is_two_phase = params.two_phase == Some(true);
    let timeout = request_timeout(params.timeout_ms, decisions.approvals.pending().len())?;
    let approval = approval(&call, params, timeout)?;
    let has_chat = match &approval.session_key {
        Some(key) => engine.store().chat_of(key).await.map_err(stored)?.is_some(),
        None => false,
    };
    let id = approval.id.clone();
    let created_at_ms = approval.created_at.as_millisecond();
    let expires_at_ms = approval.expires_at.as_millisecond();
    let response = move |stage| ApprovalRequestResponse { stage, created_at_ms, expires_at_ms };
    let unanswered = Verdict::deny(Decider::Silence);
    let verdict = decisions.approvals.open(id.clone(), approval.clone(), timeout, unanswered);
    if !has_chat && decisions.reviewers() <= usize::from(call.client.is_reviewer()) {
        let _ = decisions.approvals.settle(&id, Verdict::deny(Decider::NobodyToAsk));
    } else if is_two_phase {
        let stage = ApprovalStage::Accepted { status: AcceptanceStatus::Accepted, id: id.clone() };
        call.acknowledge::<ApprovalRequest>(&response(stage));
    }
    Ok(Reply::spawned(async move {
        let verdict = verdict.await;
        let outcome = ApprovalOutcome::new(id.clone(), &verdict);
        engine.store().record_decision(id, approval, verdict).await.map_err(stored)?;
        Ok(response(ApprovalStage::Settled(outcome)))
    }))
}

fn approval(
    call: &Call,
    params: ApprovalRequestParams,
    timeout: Duration,
) -> Result<Approval, ErrorShape> {
    let labels = [
        ("pluginId", params.plugin_id),
        ("severity", params.severity),
        ("toolName", params.tool_name),
        ("agentId", params.agent_id),
    ];
    let short = labels.iter().filter_map(|(name, value)| Some((*name, value.as_ref()?, 256)));
    let texts = [("title", &params.title, 80), ("description", &params.description, 512)];
    let id = params.tool_call_id.iter().map(|id| ("toolCallId", id, 256));
    for (name, text, max) in texts.into_iter().chain(short).chain(id) {
        if !(1..=max).contains(&text.chars().count()) {
            return Err(invalid(format!("{name} must have 1 to {max} characters")));
        }
    }
    let allowed = |it: &Decision| {
        *it == Decision::Deny
            || params.allowed_decisions.as_ref().is_none_or(|own| own.contains(it))
    };
    let now = Timestamp::now();
    Ok(Approval {
        id: ApprovalId::random(),
        run_id: None,
        session_key: params.session_key.map(|key| key_of(&call.state, &key, None)).transpose()?,
        requested_by: None,
        extendable: false,
        offers_sandbox: false,
        folder: None,
        description: params.description,
        choices: Decision::ALL.into_iter().filter(allowed).collect(),
        tool: ToolCall {
            id: params.tool_call_id.unwrap_or_default(),
            title: drover_domain::escape::line(&params.title).into_owned(),
            ..ToolCall::default()
        },
        outside: Vec::new(),
        always: "its like".to_owned(),
        labels: labels.into_iter().filter_map(|(name, it)| Some((name.to_owned(), it?))).collect(),
        created_at: now,
        expires_at: now + timeout,
    })
}

pub async fn wait(
    call: Call,
    ApprovalWaitParams { id }: ApprovalWaitParams,
) -> Handled<ApprovalOutcome> {
    Ok(Reply::later(async move {
        let verdict = call.state.engine.decisions().approvals.answer(&id).await;
        Ok(ApprovalOutcome::new(id, &verdict.ok_or_else(|| not_open(&NotOpen::Unknown))?))
    }))
}

pub async fn list(call: Call, _: NoParams) -> Handled<Vec<ApprovalRow>> {
    let open = call.state.engine.decisions().approvals.pending();
    Ok(Reply::Now(open.iter().map(|approval| ApprovalRow::from(&**approval)).collect()))
}

pub async fn resolve(
    call: Call,
    ApprovalResolveParams { id, decision, extent, reason }: ApprovalResolveParams,
) -> Handled<OkResponse> {
    let approvals = &call.state.engine.decisions().approvals;
    let approval = approvals.request(&id).map_err(|it| not_open(&it))?;
    let choice = drover_domain::Choice { decision, extent, reason };
    if !approval.choices.contains(&decision) {
        let choices = serde_json::to_string(&approval.choices).unwrap_or_default();
        return Err(invalid(format!("This request takes only {choices}.")));
    } else if !approval.takes(&choice) {
        return Err(invalid(
            "A reason goes with deny. If the request is extendable, the extent turn goes with allow-once, \
             and project with allow-always.",
        ));
    }
    approvals.settle(&id, choice.by(call.client.name())).map_err(|it| not_open(&it))?;
    Ok(Reply::Now(OkResponse { ok: true }))
}

fn not_open(why: &NotOpen) -> ErrorShape {
    match why {
        NotOpen::Settled => invalid("That request is already resolved; the first answer stands.")
            .with("reason", "APPROVAL_ALREADY_RESOLVED"),
        NotOpen::Closed => ErrorCode::Unavailable.because(RESTARTING),
        NotOpen::Unknown => ErrorCode::ApprovalNotFound
            .because("unknown or expired approval id. `drover approvals list` shows the open ones.")
            .with("reason", "APPROVAL_NOT_FOUND"),
    }
}
