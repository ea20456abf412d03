use drover_domain::{
    AgentId, Failure, FailureKind, HarnessId, Outcome, RunId, SessionId, SessionKey, Status,
    StopReason, Usage,
};
use serde::Serialize;

/// What a turn produced.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunResult<'a> {
    run_id: &'a RunId,
    status: &'static str,
    payloads: Vec<Payload<'a>>,
    meta: Meta<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_status: Option<DeliveryStatus>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Payload<'a> {
    text: &'a str,
    media_url: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_error: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Meta<'a> {
    duration_ms: u64,
    aborted: bool,
    stop_reason: &'static str,
    final_assistant_visible_text: &'a str,
    transport: &'static str,
    #[serde(rename = "agentMeta")]
    agent: AgentMeta<'a>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct AgentMeta<'a> {
    session_id: Option<&'a SessionId>,
    session_key: &'a SessionKey,
    agent_id: &'a AgentId,
    provider: Option<&'a HarnessId>,
    model: Option<&'a str>,
    agent_harness_id: Option<&'a HarnessId>,
    usage: Usage,
}

impl<'a> RunResult<'a> {
    /// `asides` is what the agent still said after the turn; each becomes a payload of its own.
    pub fn new(outcome: &'a Outcome, asides: &'a [String]) -> Self {
        let payload = |text, is_error| Payload { text, media_url: None, is_error };
        let said = std::iter::once(&outcome.reply).chain(asides).filter(|text| !text.is_empty());
        let problem = outcome.status.problem().map(|text| payload(text, true));
        Self {
            run_id: &outcome.run_id,
            status: outcome.status.name(),
            payloads: said.map(|text| payload(text, false)).chain(problem).collect(),
            meta: Meta {
                duration_ms: outcome.duration_ms,
                aborted: matches!(outcome.status, Status::Cancelled | Status::TimedOut { .. }),
                stop_reason: stop_reason(&outcome.status),
                final_assistant_visible_text: &outcome.reply,
                transport: "embedded",
                agent: AgentMeta {
                    session_id: outcome.session_id.as_ref(),
                    session_key: &outcome.session_key,
                    agent_id: &outcome.agent_id,
                    provider: outcome.harness.as_ref(),
                    model: outcome.model.as_deref(),
                    agent_harness_id: outcome.harness.as_ref(),
                    usage: outcome.usage,
                },
            },
            delivery_status: None,
        }
    }
}

fn stop_reason(status: &Status) -> &'static str {
    match status {
        Status::Completed { reason: StopReason::Stop } => "stop",
        Status::Completed { reason: StopReason::Length } => "length",
        Status::Completed { reason: StopReason::Refusal } => "refusal",
        Status::Completed { reason: StopReason::Denied } => "denied",
        other => other.name(),
    }
}

/// A failure. Where a turn had been accepted, its [`RunResult`] stands beside these fields.
#[derive(Debug, Serialize)]
pub struct ErrorEnvelope<'a> {
    ok: bool,
    error: ErrorBody<'a>,
    #[serde(flatten)]
    pub result: Option<RunResult<'a>>,
}

#[derive(Debug, Serialize)]
struct ErrorBody<'a> {
    r#type: &'static str,
    code: FailureKind,
    message: &'a str,
}

impl<'a> ErrorEnvelope<'a> {
    pub fn new(failure: &'a Failure) -> Self {
        let error =
            ErrorBody { r#type: "cli_error", code: failure.kind, message: &failure.message };
        Self { ok: false, error, result: None }
    }
}

/// How a requested delivery went.
#[derive(Debug, Clone, Serialize)]
#[expect(clippy::struct_excessive_bools, reason = "the shape is OpenClaw's")]
pub struct DeliveryStatus {
    requested: bool,
    attempted: bool,
    status: &'static str,
    succeeded: bool,
    error: bool,
    pub reason: &'static str,
}

impl DeliveryStatus {
    pub fn failed_preflight(reason: &'static str) -> Self {
        Self {
            requested: true,
            attempted: false,
            status: "failed",
            succeeded: false,
            error: true,
            reason,
        }
    }
}
