//! One call through the relay. To drop it unanswered blocks the tool that it is about.

use drover_domain::{ToolCall, ToolKind};
use drover_rpc::MAX_LINE_BYTES;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::offer::NAMESPACE;

pub struct Call(UnixStream);

/// A tool comes under the name and with the arguments of ours that does the same, so that one
/// plugin guards both.
pub enum HookEvent {
    BeforeTool(String, ToolCall),
    AfterTool(String, ToolCall),
    /// With the answer that would end the turn.
    Stop(String),
    /// It is about a tool of ours, whose wrapper tells the hooks.
    Known,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Report {
    hook_event_name: String,
    tool_name: String,
    tool_use_id: String,
    tool_input: Value,
    tool_response: Value,
    last_assistant_message: Option<String>,
}

impl Call {
    pub async fn read(mut stream: UnixStream) -> Option<(Self, HookEvent)> {
        let mut bytes = Vec::new();
        (&mut stream).take(MAX_LINE_BYTES as u64).read_to_end(&mut bytes).await.ok()?;
        Some((Self(stream), drover_domain::json::from_slice::<Report>(&bytes).ok()?.hook_event()?))
    }

    /// An objection blocks a tool, or has the model go on.
    pub async fn answer(mut self, objection: Option<String>) {
        let answer =
            objection.map_or(json!({}), |why| json!({ "decision": "block", "reason": why }));
        let _ = self.0.write_all(answer.to_string().as_bytes()).await;
    }
}

impl Report {
    fn hook_event(self) -> Option<HookEvent> {
        let hook_event = match self.hook_event_name.as_str() {
            "Stop" => {
                return Some(HookEvent::Stop(self.last_assistant_message.unwrap_or_default()));
            }
            _ if self.tool_name.starts_with(NAMESPACE) => return Some(HookEvent::Known),
            "PreToolUse" if !drover_domain::json::is_pruned(&self.tool_input) => {
                HookEvent::BeforeTool
            }
            "PostToolUse" => HookEvent::AfterTool,
            _ => return None,
        };
        let output = match self.tool_response {
            Value::String(text) => text,
            Value::Null => String::new(),
            other => other.to_string(),
        };
        let id = self.tool_use_id;
        let title = self.tool_name;
        let input = self.tool_input;
        let command = input.get("command").and_then(Value::as_str).map(str::to_owned);
        let call = ToolCall { id, title, input, output, ..ToolCall::default() };
        Some(match (call.title.as_str(), command) {
            ("Bash", command @ Some(_)) => {
                hook_event("exec".to_owned(), ToolCall { kind: ToolKind::Execute, command, ..call })
            }
            ("apply_patch", Some(patch)) => hook_event(
                call.title.clone(),
                ToolCall { input: json!({ "input": patch }), ..call },
            ),
            _ => hook_event(call.title.clone(), call),
        })
    }
}
