//! Tool calls arrive as a series of partial updates. This keeps each one whole.

use std::collections::{HashMap, HashSet};

use agent_client_protocol_schema::v1 as acp;
use drover_domain::text::excerpt;
use drover_domain::{FileDiff, ToolCall, ToolKind, ToolStatus, json};
use serde::Deserialize;
use serde_json::Value;

const MAX_OUTPUT_CHARS: usize = 16 * 1024;
/// An agent that opens more calls than this in a turn gets the earlier ones forgotten.
const MAX_TRACKED: usize = 4096;
const UNREAD: [&str; 2] = ["rawOutput", "_meta"];
/// ACP has no field for a command's exit code, so each agent puts it somewhere else.
const EXIT_CODES: [&str; 3] =
    ["/_meta/terminal_exit/exit_code", "/rawOutput/exit_code", "/rawOutput/metadata/exit"];

/// Codex's adapter sends a command's output only here, piece by piece.
const OUTPUT_PIECES: [&str; 2] =
    ["/_meta/terminal_output_delta/data", "/_meta/terminal_output/data"];

/// What one message says of a call.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Update {
    id: String,
    fields: acp::ToolCallUpdateFields,
    exit_code: Option<i64>,
    more_output: String,
    /// The published type takes a field that was pruned for one that is absent.
    is_pruned: bool,
}

impl TryFrom<Value> for Update {
    type Error = serde_json::Error;

    fn try_from(mut update: Value) -> Result<Self, Self::Error> {
        let exit_code = EXIT_CODES.iter().find_map(|place| update.pointer(place)?.as_i64());
        let piece = OUTPUT_PIECES.iter().find_map(|place| update.pointer(place)?.as_str());
        let more_output = tail(piece.unwrap_or_default()).to_owned();
        if let Some(fields) = update.as_object_mut() {
            fields.retain(|name, _| !UNREAD.contains(&name.as_str()));
        }
        let is_pruned = json::is_pruned(&update);
        let acp::ToolCallUpdate { tool_call_id, fields, .. } = serde_json::from_value(update)?;
        Ok(Self {
            id: ToolCall::bounded_id(&tool_call_id.0),
            fields,
            exit_code,
            more_output,
            is_pruned,
        })
    }
}

#[derive(Default)]
pub struct Tools {
    open: HashMap<String, ToolCall>,
    finished: HashSet<String>,
}

impl Tools {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.finished.is_empty()
    }

    pub fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn open_ids(&self) -> impl Iterator<Item = &str> {
        self.open.keys().map(String::as_str)
    }

    pub fn is_finished(&self, update: &Update) -> bool {
        self.finished.contains(&update.id)
    }

    /// The call as it stands after an update.
    pub fn apply(&mut self, update: Update) -> ToolCall {
        let Update { id, fields, exit_code, more_output, is_pruned } = update;
        if self.open.len() + self.finished.len() > MAX_TRACKED {
            *self = Self::default();
        }
        let known = self.open.remove(&id);
        let mut call = known.unwrap_or_else(|| ToolCall { id: id.clone(), ..ToolCall::default() });
        merge(&mut call, fields);
        if !more_output.is_empty() {
            let output = std::mem::take(&mut call.output) + &more_output;
            call.output.push_str(tail(&output));
        }
        call.exit_code = exit_code.or(call.exit_code).or_else(|| exit_code_in_words(&call));
        call.is_incomplete |= is_pruned;
        call.bound();
        if call.status.is_open() {
            self.finished.remove(&id);
            self.open.insert(id, call.clone());
        } else {
            self.finished.insert(id);
        }
        call
    }
}

/// The end of a command's output is what says how it went.
fn tail(text: &str) -> &str {
    let start = text.char_indices().nth_back(MAX_OUTPUT_CHARS - 1).map_or(0, |(index, _)| index);
    text.get(start..).unwrap_or(text)
}

/// Claude, Qwen and Copilot say it only in a line of the output.
fn exit_code_in_words(call: &ToolCall) -> Option<i64> {
    let mut lines = call.output.lines();
    let number = match (call.kind, call.status) {
        (ToolKind::Execute, ToolStatus::Failed) => lines.find_map(|it| {
            it.strip_prefix("Exit code ").or_else(|| it.strip_prefix("Exit Code: "))
        }),
        (ToolKind::Execute, ToolStatus::Completed) => {
            let line = lines.next_back()?.strip_prefix("<shellId: ")?.strip_suffix('>')?;
            line.split_once("completed with exit code ").map(|(_, number)| number)
        }
        _ => None,
    };
    number?.parse().ok()
}

fn merge(call: &mut ToolCall, fields: acp::ToolCallUpdateFields) {
    call.kind = fields.kind.map_or(call.kind, kind);
    call.status = fields.status.map_or(call.status, status);
    if let Some(title) = fields.title {
        call.title = title;
    }
    if let Some(input) = fields.raw_input {
        call.command = command(&input).or(call.command.take());
        call.input = input;
    }
    // Paths only add up, so that a later update cannot hide one from the permission check.
    for location in fields.locations.into_iter().flatten() {
        let path = location.path.to_string_lossy().into_owned();
        if call.paths.len() <= ToolCall::MAX_FILES && !call.paths.contains(&path) {
            call.paths.push(path);
        }
    }
    let mut diffs = Vec::new();
    let mut output = Vec::new();
    for content in fields.content.into_iter().flatten() {
        match content {
            acp::ToolCallContent::Diff(diff) => diffs.push(FileDiff {
                path: diff.path.to_string_lossy().into_owned(),
                old: diff.old_text,
                new: diff.new_text,
            }),
            acp::ToolCallContent::Content(content) => output.push(text_of(content.content)),
            _ => {}
        }
    }
    if !diffs.is_empty() {
        call.diffs = diffs;
    }
    if !output.is_empty() {
        call.output = excerpt(&output.join("\n"), MAX_OUTPUT_CHARS).into_owned();
    }
}

fn command(input: &Value) -> Option<String> {
    match ToolCall::COMMAND_KEYS.iter().find_map(|key| input.get(key))? {
        Value::String(line) => Some(line.clone()),
        Value::Array(words) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok(),
        _ => None,
    }
}

/// What stands for a block in a reply that holds only text.
pub fn text_of(block: acp::ContentBlock) -> String {
    match block {
        acp::ContentBlock::Text(content) => content.text,
        acp::ContentBlock::ResourceLink(link) => format!("[{}]({})", link.name, link.uri),
        acp::ContentBlock::Resource(acp::EmbeddedResource {
            resource: acp::EmbeddedResourceResource::TextResourceContents(resource),
            ..
        }) => resource.text,
        acp::ContentBlock::Image(image) => format!("[{} not shown]", image.mime_type),
        _ => "[attachment not shown]".to_owned(),
    }
}

fn kind(kind: acp::ToolKind) -> ToolKind {
    match kind {
        acp::ToolKind::Read => ToolKind::Read,
        acp::ToolKind::Search => ToolKind::Search,
        acp::ToolKind::Edit => ToolKind::Edit,
        acp::ToolKind::Delete => ToolKind::Delete,
        acp::ToolKind::Move => ToolKind::Move,
        acp::ToolKind::Execute => ToolKind::Execute,
        acp::ToolKind::Fetch => ToolKind::Fetch,
        acp::ToolKind::Think => ToolKind::Think,
        acp::ToolKind::SwitchMode => ToolKind::SwitchMode,
        _ => ToolKind::Other,
    }
}

fn status(status: acp::ToolCallStatus) -> ToolStatus {
    match status {
        acp::ToolCallStatus::InProgress => ToolStatus::Running,
        acp::ToolCallStatus::Completed => ToolStatus::Completed,
        acp::ToolCallStatus::Failed => ToolStatus::Failed,
        _ => ToolStatus::Pending,
    }
}
