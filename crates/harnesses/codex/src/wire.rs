//! What the app-server sends, as far as Drover reads it.

use std::path::PathBuf;

use drover_domain::limit::codex_windows;
use drover_domain::{NativeSessionId, Usage, UsageWindow};
use drover_rpc::{CallId, Message, PeerId};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, from_str};

use crate::items::Item;

/// Nobody reads between turns, so what can come at length then must not be sent at all.
pub const UNWANTED: [&str; 4] = [
    "item/commandExecution/outputDelta",
    "item/fileChange/outputDelta",
    "thread/status/changed",
    "turn/diff/updated",
];

pub enum Incoming {
    /// A refusal is in Codex's own words, which may quote a secret.
    Response(CallId, Result<Value, String>),
    /// With the turn that it is of, if it is of one.
    Event(Option<String>, Event),
    Request(PeerId, Option<String>, Request),
}

pub enum Event {
    Started(TurnInfo),
    Completed(TurnInfo),
    Text(Delta),
    Thought(Delta),
    ItemStarted(Item),
    ItemCompleted(Item),
    Plan(Vec<Step>),
    Tokens(Tokens),
    Windows(Vec<UsageWindow>),
    Retry(TurnError),
    Warning(String),
    Rerouted(String),
    Hook(HookRun),
    /// A request of its own no longer needs an answer.
    Resolved(PeerId),
}

pub enum Request {
    Tool(ToolRequest),
    Command(CommandRequest),
    Patch(PatchRequest),
    Permissions(PermissionsRequest),
    Questions(Vec<Question>),
    /// From the MCP server of this name.
    Elicitation(String),
    Unknown,
}

#[derive(Deserialize)]
pub struct TurnInfo {
    pub id: String,
    pub status: TurnStatus,
    pub error: Option<TurnError>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TurnStatus {
    Completed,
    Interrupted,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TurnError {
    pub message: String,
    pub additional_details: Option<String>,
    /// A name, or an object whose one key is that.
    pub codex_error_info: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delta {
    pub item_id: String,
    pub delta: String,
}

#[derive(Deserialize)]
pub struct Step {
    pub step: String,
    pub status: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    pub total: Count,
    pub last: Count,
    pub model_context_window: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Count {
    #[serde(rename = "totalTokens")]
    pub total: u64,
    /// With the cached ones.
    #[serde(rename = "inputTokens")]
    input: u64,
    #[serde(rename = "cachedInputTokens")]
    cache_read: u64,
    #[serde(rename = "cacheWriteInputTokens")]
    cache_write: u64,
    #[serde(rename = "outputTokens")]
    output: u64,
}

impl From<Count> for Usage {
    fn from(Count { total, input, cache_read, cache_write, output }: Count) -> Self {
        let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
        Self { input, output, cache_read, cache_write, total }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookRun {
    pub event_name: String,
    pub source: String,
    pub status: String,
    pub entries: Vec<HookEntry>,
}

#[derive(Deserialize)]
pub struct HookEntry {
    pub text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolRequest {
    pub call_id: String,
    pub tool: String,
    pub arguments: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandRequest {
    pub item_id: String,
    pub kind: Option<String>,
    pub command: Option<String>,
    pub cwd: Option<String>,
    pub reason: Option<String>,
    pub network_approval_context: Option<Value>,
    pub additional_permissions: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PatchRequest {
    pub item_id: String,
    pub grant_root: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionsRequest {
    pub item_id: String,
    pub reason: Option<String>,
    pub permissions: serde_json::Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub id: String,
    pub header: String,
    #[serde(rename = "question")]
    pub text: String,
    #[serde(default)]
    pub is_secret: bool,
    pub options: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    pub id: NativeSessionId,
    pub cwd: PathBuf,
    pub name: Option<String>,
    pub preview: String,
    pub model: Option<String>,
    pub model_provider: String,
    pub updated_at: i64,
}

/// The result of each call that is about one thread.
#[derive(Deserialize)]
pub struct About {
    pub thread: Thread,
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub data: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Scope {
    turn_id: Option<String>,
}

/// One field of an object.
macro_rules! field {
    ($text:expr, $name:literal: $kind:ty) => {{
        #[derive(Deserialize)]
        struct Holder {
            #[serde(rename = $name)]
            field: $kind,
        }
        from_str::<Holder>($text)?.field
    }};
}

impl Incoming {
    /// `None` for a notification that means nothing to Drover.
    pub fn read(message: Message<'_>) -> serde_json::Result<Option<Self>> {
        let turn = |params: &RawValue| from_str::<Scope>(params.get()).ok()?.turn_id;
        Ok(match message {
            Message::Response { id, result: Ok(result) } => {
                Some(Self::Response(id, Ok(from_str(result.get())?)))
            }
            Message::Response { id, result: Err(error) } => {
                Some(Self::Response(id, Err(error.to_string())))
            }
            Message::Notification { method, params } => {
                Event::read(&method, params.get())?.map(|event| Self::Event(turn(params), event))
            }
            Message::Request { id, method, params } => {
                Some(Self::Request(id, turn(params), Request::read(&method, params.get())?))
            }
        })
    }
}

impl Event {
    fn read(method: &str, params: &str) -> serde_json::Result<Option<Self>> {
        Ok(Some(match method {
            "turn/started" => Self::Started(field!(params, "turn": TurnInfo)),
            "turn/completed" => Self::Completed(field!(params, "turn": TurnInfo)),
            "item/agentMessage/delta" => Self::Text(from_str(params)?),
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => {
                Self::Thought(from_str(params)?)
            }
            "item/started" => Self::ItemStarted(field!(params, "item": Item)),
            "item/completed" => Self::ItemCompleted(field!(params, "item": Item)),
            "turn/plan/updated" => Self::Plan(field!(params, "plan": Vec<Step>)),
            "thread/tokenUsage/updated" => Self::Tokens(field!(params, "tokenUsage": Tokens)),
            "account/rateLimits/updated" => {
                Self::Windows(codex_windows(&field!(params, "rateLimits": Value)))
            }
            // Any other comes again with the turn's end.
            "error" if field!(params, "willRetry": bool) => {
                Self::Retry(field!(params, "error": TurnError))
            }
            "warning" => Self::Warning(field!(params, "message": String)),
            "model/rerouted" => Self::Rerouted(field!(params, "toModel": String)),
            "hook/completed" => Self::Hook(field!(params, "run": HookRun)),
            "serverRequest/resolved" => Self::Resolved(field!(params, "requestId": PeerId)),
            _ => return Ok(None),
        }))
    }
}

impl Request {
    fn read(method: &str, params: &str) -> serde_json::Result<Self> {
        Ok(match method {
            "item/tool/call" => Self::Tool(from_str(params)?),
            "item/commandExecution/requestApproval" => Self::Command(from_str(params)?),
            "item/fileChange/requestApproval" => Self::Patch(from_str(params)?),
            "item/permissions/requestApproval" => Self::Permissions(from_str(params)?),
            "item/tool/requestUserInput" => {
                Self::Questions(field!(params, "questions": Vec<Question>))
            }
            "mcpServer/elicitation/request" => {
                Self::Elicitation(field!(params, "serverName": String))
            }
            _ => Self::Unknown,
        })
    }
}
