//! One message of a transcript, in OpenClaw's shape.

use std::borrow::Cow;

use drover_domain::text::excerpt;
use drover_domain::{
    CommandAnswer, Decider, Decision, Entry, FileChanges, FileDiff, MessageContent, PlanStep,
    Position, RunId, ToolCall, ToolKind, ToolStatus, TranscriptMessage,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a truncated message keeps of each of its texts.
const TRUNCATED_CHARS: usize = 64 << 10;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryMessage {
    #[serde(flatten)]
    pub body: MessageBody,
    pub timestamp: i64,
    /// Null for a notice, and for what an agent said between turns.
    pub run_id: Option<RunId>,
    pub position: Position,
    /// The message is too large for a frame, and only its start is here. `chat.message` has all of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "role", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum MessageBody {
    User {
        content: String,
        /// Who wrote the prompt, unless an agent did.
        #[serde(skip_serializing_if = "Option::is_none")]
        sender_label: Option<String>,
    },
    /// One block: a stretch of the reply, or a tool call.
    Assistant { content: Vec<ContentBlock> },
    /// It follows its call directly, once that has ended.
    ToolResult {
        tool_call_id: String,
        tool_name: String,
        content: Vec<ContentBlock>,
        is_error: bool,
    },
    /// What OpenClaw has no role for.
    System {
        content: String,
        #[serde(flatten)]
        kind: SystemKind,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum SystemKind {
    Plan {
        steps: Vec<PlanStep>,
    },
    /// How a permission request was settled.
    Decision {
        decision: Decision,
        by: Decider,
    },
    /// Why a turn did not complete.
    Problem,
    /// What a turn did to the files of its workspace.
    Changes {
        changes: FileChanges,
    },
    /// A command such as `/status`. The message's `content` is the answer.
    Command {
        command: String,
        sender_label: Option<String>,
        /// The answer in blocks, with its actions. It is absent from a message that was cut short.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        answer: Option<CommandAnswer>,
    },
    /// A line from Drover itself, such as the record of an undo.
    Notice,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ContentBlock {
    Text {
        text: String,
    },
    ToolCall {
        id: String,
        name: String,
        arguments: Value,
        kind: ToolKind,
        status: ToolStatus,
        diffs: Vec<FileDiff>,
        command: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        exit_code: Option<i64>,
    },
}

impl ContentBlock {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text { text } = self { Some(text) } else { None }
    }
}

impl HistoryMessage {
    /// Whether it is a command or a notice. Those are for people, and no model is shown them.
    pub fn is_note(&self) -> bool {
        matches!(
            self.body,
            MessageBody::System { kind: SystemKind::Command { .. } | SystemKind::Notice, .. }
        )
    }

    /// Cuts the message's text to `max` characters.
    pub(super) fn shorten(&mut self, max: usize) {
        match &mut self.body {
            MessageBody::System { content, kind: SystemKind::Command { command, answer, .. } } => {
                answer.take_if(|_| content.chars().count() > max);
                cut(content, max);
                cut(command, max);
            }
            MessageBody::User { content, .. } | MessageBody::System { content, .. } => {
                cut(content, max);
            }
            MessageBody::Assistant { content } | MessageBody::ToolResult { content, .. } => {
                for block in content {
                    if let ContentBlock::Text { text } = block {
                        cut(text, max);
                    }
                }
            }
        }
    }

    /// Cuts or drops every part that has no bound of its own.
    pub(super) fn truncate(&mut self) {
        self.truncated = true;
        self.shorten(TRUNCATED_CHARS);
        match &mut self.body {
            MessageBody::Assistant { content } => {
                for block in content {
                    if let ContentBlock::ToolCall { name, arguments, diffs, command, .. } = block {
                        *arguments = Value::Null;
                        diffs.clear();
                        command.iter_mut().chain([name]).for_each(|it| cut(it, TRUNCATED_CHARS));
                    }
                }
            }
            MessageBody::ToolResult { tool_name, .. } => cut(tool_name, TRUNCATED_CHARS),
            MessageBody::System { kind: SystemKind::Plan { steps }, .. } => steps.clear(),
            MessageBody::User { .. } | MessageBody::System { .. } => {}
        }
    }
}

fn cut(text: &mut String, max: usize) {
    if let Cow::Owned(start) = excerpt(text, max) {
        *text = start;
    }
}

impl From<TranscriptMessage> for HistoryMessage {
    fn from(TranscriptMessage { position, run_id, at, content }: TranscriptMessage) -> Self {
        let body = match content {
            MessageContent::Entry(entry) => entry.into(),
            MessageContent::ToolResult(call) => MessageBody::ToolResult {
                tool_call_id: call.id,
                tool_name: call.title,
                content: vec![ContentBlock::text(call.output)],
                is_error: call.status != ToolStatus::Completed,
            },
            MessageContent::Changes(changes) => MessageBody::System {
                content: changes.to_string(),
                kind: SystemKind::Changes { changes },
            },
        };
        Self { body, timestamp: at.as_millisecond(), run_id, position, truncated: false }
    }
}

impl From<Entry> for MessageBody {
    fn from(entry: Entry) -> Self {
        let system = |content, kind| Self::System { content, kind };
        match entry {
            Entry::User { text, by } => Self::User { content: text, sender_label: by },
            Entry::Assistant { text } | Entry::IdleOutput { text } => {
                Self::Assistant { content: vec![ContentBlock::text(text)] }
            }
            Entry::Tool(call) => {
                let ToolCall {
                    id,
                    title: name,
                    input: arguments,
                    kind,
                    status,
                    diffs,
                    command,
                    exit_code,
                    ..
                } = *call;
                let block = ContentBlock::ToolCall {
                    id,
                    name,
                    arguments,
                    kind,
                    status,
                    diffs,
                    command,
                    exit_code,
                };
                Self::Assistant { content: vec![block] }
            }
            Entry::Plan { steps } => {
                let lines: Vec<_> = steps.iter().map(|step| step.text.as_str()).collect();
                system(lines.join("\n"), SystemKind::Plan { steps })
            }
            Entry::Decision { tool, verdict } => system(
                format!("{tool}: {verdict}"),
                SystemKind::Decision { decision: verdict.decision, by: verdict.by },
            ),
            Entry::Problem { text } => system(text, SystemKind::Problem),
            Entry::Note(drover_domain::Note::Command { by, text, answer }) => system(
                answer.to_string(),
                SystemKind::Command { command: text, sender_label: by, answer: Some(answer) },
            ),
            Entry::Note(drover_domain::Note::Notice { text }) => system(text, SystemKind::Notice),
        }
    }
}
