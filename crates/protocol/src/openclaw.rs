//! The events that OpenClaw's clients read. They are OpenClaw's shapes and must stay exactly as
//! they are, down to which fields are null and which are absent.

use drover_domain::{
    AgentId, ApprovalId, Decision, Notice, Outcome, PlanStep, RunId, SessionKey, Status, Task,
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ApprovalDetails, ContentBlock, stop_reason};

/// `connect.challenge`, the first frame of every connection.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChallengeEvent {
    pub nonce: String,
    pub ts: i64,
}

/// `tick`, which shows that the gateway is alive.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TickEvent {
    pub ts: i64,
}

/// The fields that name the run in each of its events.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunHeader {
    pub run_id: RunId,
    pub session_key: SessionKey,
    pub agent_id: Option<AgentId>,
    /// Grows with each event of the run, including those that this client does not get.
    pub seq: u64,
}

/// `chat`: a run's reply as it grows, and then how the run ended.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChatEvent {
    #[serde(flatten)]
    pub run: RunHeader,
    #[serde(flatten)]
    pub state: ChatState,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum ChatState {
    /// `message` holds the whole reply so far.
    Delta { delta_text: String, message: AssistantMessage },
    Final {
        stop_reason: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<AssistantMessage>,
    },
    Aborted {
        stop_reason: String,
        /// The message never reached the agent.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        returned: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<AssistantMessage>,
    },
    Error {
        error_message: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<AssistantMessage>,
    },
}

impl ChatState {
    /// The last state of a run.
    pub fn ended(outcome: &Outcome) -> Self {
        let message = (!outcome.reply.is_empty()).then(|| AssistantMessage::new(&outcome.reply));
        match &outcome.status {
            status @ Status::Completed { .. } => {
                Self::Final { stop_reason: stop_reason(status).to_owned(), message }
            }
            Status::Cancelled => Self::Aborted {
                stop_reason: "rpc".to_owned(),
                returned: outcome.returned.iter().any(|it| it.run_id == outcome.run_id),
                message,
            },
            status => Self::Error {
                error_message: status.problem().unwrap_or_default().to_owned(),
                message,
            },
        }
    }

    /// The reply so far, if there is any.
    pub fn reply(&self) -> Option<&str> {
        let message = match self {
            Self::Delta { message, .. } => message,
            Self::Final { message, .. }
            | Self::Aborted { message, .. }
            | Self::Error { message, .. } => message.as_ref()?,
        };
        message.content.first()?.as_text()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AssistantMessage {
    pub role: AssistantRole,
    pub content: Vec<ContentBlock>,
    pub timestamp: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AssistantRole {
    Assistant,
}

impl AssistantMessage {
    pub fn new(text: &str) -> Self {
        Self {
            role: AssistantRole::Assistant,
            content: vec![ContentBlock::text(text)],
            timestamp: Timestamp::now().as_millisecond(),
        }
    }
}

/// `agent`: one step of a run, on one of several streams.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentEvent {
    #[serde(flatten)]
    pub run: RunHeader,
    pub ts: i64,
    #[serde(flatten)]
    pub stream: AgentStream,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "stream", content = "data", rename_all = "snake_case")]
pub enum AgentStream {
    Lifecycle(Lifecycle),
    /// `text` is the whole reply so far.
    Assistant {
        text: String,
        delta: String,
    },
    Thinking {
        delta: String,
    },
    Plan {
        steps: Vec<PlanStep>,
    },
    /// How full the model's context is, in tokens.
    Usage {
        used: u64,
        size: u64,
    },
    RunStatus(Notice),
    /// Only a client with the capability `tool-events` gets this stream.
    Tool(ToolProgress),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "phase", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Lifecycle {
    Start { started_at: i64 },
    End(LifecycleEnd),
    Error(LifecycleEnd),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LifecycleEnd {
    pub started_at: i64,
    pub ended_at: i64,
    pub aborted: bool,
    pub error: Option<String>,
}

impl Lifecycle {
    /// The last phase of a run that ends now. A cancel is no error.
    pub fn ended(status: &Status, started_at: i64) -> Self {
        let aborted = *status == Status::Cancelled;
        let error = status.problem().filter(|_| !aborted).map(str::to_owned);
        let phase = if error.is_some() { Self::Error } else { Self::End };
        phase(LifecycleEnd {
            started_at,
            ended_at: Timestamp::now().as_millisecond(),
            aborted,
            error,
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolProgress {
    pub name: String,
    pub tool_call_id: String,
    #[serde(flatten)]
    pub phase: ToolPhase,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "phase", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum ToolPhase {
    Start { args: Value },
    Update { args: Value, partial_result: ToolOutput },
    Result { result: ToolOutput, is_error: bool },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolOutput {
    pub content: Vec<ContentBlock>,
}

impl ToolOutput {
    pub fn new(text: &str) -> Self {
        Self { content: vec![ContentBlock::text(text)] }
    }
}

/// `chat.side_result`: the answer to `/btw`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SideResultEvent {
    #[serde(flatten)]
    pub run: RunHeader,
    pub kind: SideResultKind,
    pub question: String,
    pub text: String,
    pub is_error: bool,
    pub ts: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SideResultKind {
    Btw,
}

/// `task`: a task has been made, or has ended.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum TaskEvent {
    Upserted { task: Task },
}

/// `plugin.approval.resolved`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalResolvedEvent {
    pub id: ApprovalId,
    pub decision: Decision,
    /// A person's name, or `no-route`, `timeout`, `run-aborted` or `policy`.
    pub resolved_by: String,
    pub ts: i64,
    pub request: ApprovalDetails,
}
