//! What happens in a session, as `session/update` notifications.

use std::collections::HashMap;

use drover_domain::text::without_folder_note;
use drover_domain::{
    Entry, FileDiff, Note, Notice, PlanStep, RunId, SessionKey, Severity, ToolCall, ToolStatus,
    escape,
};
use serde_json::{Map, Value, json};

use super::editor::Editor;

pub struct View {
    pub editor: Editor,
    pub key: SessionKey,
    /// How the editor last saw each call, by the id that it knows.
    tools: HashMap<String, ToolStatus>,
}

impl View {
    pub fn new(editor: Editor, key: SessionKey) -> Self {
        Self { editor, key, tools: HashMap::new() }
    }

    pub async fn update(&self, update: Value) {
        self.editor.update(&self.key, update).await;
    }

    pub async fn say(&self, text: &str) {
        self.chunk("agent_message_chunk", text).await;
    }

    pub async fn think(&self, text: &str) {
        self.chunk("agent_thought_chunk", text).await;
    }

    async fn chunk(&self, kind: &str, text: &str) {
        if !text.is_empty() {
            self.update(json!({ "sessionUpdate": kind, "content": text_block(text) })).await;
        }
    }

    /// Where the editor has no place for a notice, it goes among the thoughts, and never into the reply.
    pub async fn notice(&self, Notice { severity, text, .. }: Notice) {
        if severity == Severity::Detail {
            return;
        }
        if self.editor.info.shows_notices {
            self.update(json!({ "sessionUpdate": "notice", "severity": severity, "title": text }))
                .await;
        } else {
            self.think(&format!("[Drover] {text}\n")).await;
        }
    }

    pub async fn plan(&self, steps: &[PlanStep]) {
        let entry = |step: &PlanStep| json!({ "content": step.text, "status": step.status, "priority": "medium" });
        let entries: Value = steps.iter().map(entry).collect();
        self.update(json!({ "sessionUpdate": "plan", "entries": entries })).await;
    }

    pub async fn tool(&mut self, run: Option<&RunId>, call: &ToolCall) {
        let is_new = self.tools.insert(tool_id(run, call), call.status).is_none();
        let mut update = tool_fields(run, call);
        let kind = if is_new { "tool_call" } else { "tool_call_update" };
        update.insert("sessionUpdate".to_owned(), kind.into());
        self.update(update.into()).await;
    }

    /// Shows a call only if the editor has not seen it in this state.
    pub async fn missed_tool(&mut self, run: Option<&RunId>, call: &ToolCall) {
        if self.tools.get(&tool_id(run, call)) != Some(&call.status) {
            self.tool(run, call).await;
        }
    }

    /// Shows every open tool call as failed, since none may go on spinning after its turn.
    pub async fn abandon_tools(&self) {
        for (id, _) in self.tools.iter().filter(|(_, status)| status.is_open()) {
            self.update(json!({ "sessionUpdate": "tool_call_update", "toolCallId": id, "status": "failed" })).await;
        }
    }

    pub async fn replay(&mut self, run: Option<RunId>, entry: Entry) {
        match entry {
            Entry::User { text, .. } => {
                self.chunk("user_message_chunk", without_folder_note(&text)).await;
            }
            Entry::Assistant { text } | Entry::IdleOutput { text } => self.say(&text).await,
            Entry::Plan { steps } => self.plan(&steps).await,
            Entry::Tool(call) => self.tool(run.as_ref(), &call).await,
            Entry::Problem { text } => self.say(&format!("\n\n[{text}]")).await,
            Entry::Note(Note::Command { text, answer, .. }) => {
                self.chunk("user_message_chunk", without_folder_note(&text)).await;
                self.say(&answer.to_string()).await;
            }
            Entry::Note(Note::Notice { text }) => self.notice(Notice::info(text)).await,
            Entry::Decision { .. } => {}
        }
    }
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// An agent may use an id again in a later turn, which an editor would take for the same call.
fn tool_id(run: Option<&RunId>, call: &ToolCall) -> String {
    format!("{}/{}", run.map_or("", RunId::as_str), call.id)
}

pub fn tool_fields(run: Option<&RunId>, call: &ToolCall) -> Map<String, Value> {
    let status = match call.status {
        ToolStatus::Pending => "pending",
        ToolStatus::Running => "in_progress",
        ToolStatus::Completed => "completed",
        ToolStatus::Failed | ToolStatus::Abandoned => "failed",
    };
    let diff = |FileDiff { path, old, new }: &FileDiff| json!({ "type": "diff", "path": path, "oldText": old, "newText": new });
    let output = (!call.output.is_empty())
        .then(|| json!({ "type": "content", "content": text_block(&call.output) }));
    let input = match (&call.input, &call.command) {
        (Value::Null, Some(command)) => json!({ "command": command }),
        (input, _) => input.clone(),
    };
    let fields = [
        ("toolCallId", tool_id(run, call).into()),
        (
            "title",
            escape::code(if call.title.is_empty() { call.label() } else { &call.title }).into(),
        ),
        ("kind", json!(call.kind)),
        ("status", status.into()),
        ("locations", call.files().into_iter().map(|path| json!({ "path": path })).collect()),
        ("content", call.diffs.iter().map(diff).chain(output).collect()),
        ("rawInput", input),
    ];
    fields
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}
