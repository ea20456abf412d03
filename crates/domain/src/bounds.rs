//! The limits on what an agent reports of its work, which is copied to every client and stored.

use std::borrow::Cow;

use serde_json::Value;
use uuid::Uuid;

use crate::text::excerpt;
use crate::{FileDiff, Notice, Signal, ToolCall, TurnEvent, json};

const MAX_ID_BYTES: usize = 256;
/// Of a title or a notice.
const MAX_TEXT_CHARS: usize = 8192;
const MAX_PATH_CHARS: usize = 4096;
const MAX_ARGUMENT_VALUES: usize = 10_000;
/// Past this, a diff or a call's arguments are shown as they come, and not kept.
const MAX_DETAIL_BYTES: usize = 256 << 10;
const MAX_STEPS: usize = 200;
const MAX_STEP_CHARS: usize = 1000;
const INCOMPLETE: &str = "[too large to be shown in full] ";

impl Signal {
    pub fn bounded(mut self) -> Self {
        match &mut self {
            Self::Permission(_, call) | Self::Demand(_, call, _) => {
                call.bound();
                if call.is_incomplete {
                    call.title.insert_str(0, INCOMPLETE);
                }
            }
            Self::Event(TurnEvent::Tool(call)) => call.bound(),
            Self::Event(TurnEvent::Notice(notice)) => notice.bound(),
            Self::Event(TurnEvent::Plan { steps }) => {
                cut_list(steps, MAX_STEPS);
                for step in steps {
                    cut(&mut step.text, MAX_STEP_CHARS);
                }
            }
            _ => {}
        }
        self
    }
}

impl Notice {
    pub fn bound(&mut self) {
        cut(&mut self.text, MAX_TEXT_CHARS);
    }
}

impl ToolCall {
    /// Of its paths, and of its diffs.
    pub const MAX_FILES: usize = 1000;

    /// A long id is replaced by its hash, so that two calls stay two.
    pub fn bounded_id(id: &str) -> String {
        if id.len() <= MAX_ID_BYTES {
            return id.to_owned();
        }
        Uuid::new_v5(&Uuid::NAMESPACE_OID, id.as_bytes()).to_string()
    }

    pub fn has_large_details(&self) -> bool {
        self.diffs.iter().any(is_large) || json::size(&self.input) > MAX_DETAIL_BYTES
    }

    /// The call as it is kept for later readers.
    pub fn without_large_details(&self) -> Box<Self> {
        let mut call = Box::new(self.clone());
        call.diffs.retain(|diff| !is_large(diff));
        if json::size(&call.input) > MAX_DETAIL_BYTES {
            call.input = Value::Null;
        }
        call
    }

    /// Cuts it to the limits, and notes whether anything that says what it does is missing.
    pub fn bound(&mut self) {
        self.id = Self::bounded_id(&self.id);
        if values(&self.input) > MAX_ARGUMENT_VALUES {
            let text = self.input.to_string();
            self.input = json::prune_to(&text, MAX_ARGUMENT_VALUES).parse().unwrap_or_default();
            self.is_incomplete = true;
        }
        self.is_incomplete |= json::is_pruned(&self.input)
            | cut(&mut self.title, MAX_TEXT_CHARS)
            | cut_list(&mut self.paths, Self::MAX_FILES)
            | cut_list(&mut self.diffs, Self::MAX_FILES);
        for path in self.paths.iter_mut().chain(self.diffs.iter_mut().map(|diff| &mut diff.path)) {
            self.is_incomplete |= cut(path, MAX_PATH_CHARS);
        }
    }
}

fn is_large(diff: &FileDiff) -> bool {
    diff.new.len() + diff.old.as_ref().map_or(0, String::len) > MAX_DETAIL_BYTES
}

fn values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(values).sum(),
        Value::Object(fields) => fields.values().map(values).sum(),
        _ => 0,
    }
}

/// Returns whether it was too long.
fn cut(text: &mut String, limit: usize) -> bool {
    let Cow::Owned(start) = excerpt(text, limit) else { return false };
    *text = start;
    true
}

fn cut_list<T>(items: &mut Vec<T>, limit: usize) -> bool {
    let is_too_long = items.len() > limit;
    if is_too_long {
        items.truncate(limit);
        items.shrink_to_fit();
    }
    is_too_long
}
