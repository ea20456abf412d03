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

/// What one message says of a call.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Update {
    id: String,
    fields: acp::ToolCallUpdateFields,
    /// The published type takes a field that was pruned for one that is absent.
    is_pruned: bool,
}

impl TryFrom<Value> for Update {
    type Error = serde_json::Error;

    fn try_from(mut update: Value) -> Result<Self, Self::Error> {
        if let Some(fields) = update.as_object_mut() {
            fields.retain(|name, _| !UNREAD.contains(&name.as_str()));
        }
        let is_pruned = json::is_pruned(&update);
        let acp::ToolCallUpdate { tool_call_id, fields, .. } = serde_json::from_value(update)?;
        Ok(Self { id: ToolCall::bounded_id(&tool_call_id.0), fields, is_pruned })
    }
}

#[derive(Default)]
pub struct Tools {
    open: HashMap<String, ToolCall>,
    finished: HashSet<String>,
}

impl Tools {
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
    pub fn apply(&mut self, Update { id, fields, is_pruned }: Update) -> ToolCall {
        if self.open.len() + self.finished.len() > MAX_TRACKED {
            *self = Self::default();
        }
        let known = self.open.remove(&id);
        let mut call = known.unwrap_or_else(|| ToolCall { id: id.clone(), ..ToolCall::default() });
        merge(&mut call, fields);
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
