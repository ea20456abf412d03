//! Builds a turn's reply, and the transcript entries that have not been saved yet.

use std::collections::HashMap;

use drover_domain::{Entry, ToolCall, ToolStatus};

/// Past this, a tool call's diffs or arguments are left out of the transcript.
const MAX_DETAIL_BYTES: usize = 256 * 1024;

#[derive(Default)]
pub struct Recorder {
    reply: String,
    unsaved: Vec<Entry>,
    /// Every call of the turn; the open ones in full, to be marked if they never end.
    tools: HashMap<String, Option<Box<ToolCall>>>,
    needs_break: bool,
}

impl Recorder {
    /// Returns `text` as it entered the reply: after a paragraph break, if a tool call came between.
    pub fn text(&mut self, mut text: String) -> String {
        if text.is_empty() {
            return text;
        }
        match self.unsaved.last_mut() {
            Some(Entry::Assistant { text: before }) => before.push_str(&text),
            _ => self.unsaved.push(Entry::Assistant { text: text.clone() }),
        }
        if std::mem::take(&mut self.needs_break) && !self.reply.is_empty() {
            let before = self.reply.chars().rev().take_while(|c| *c == '\n').count();
            let after = text.chars().take_while(|c| *c == '\n').count();
            text.insert_str(0, &"\n".repeat(2usize.saturating_sub(before + after)));
        }
        self.reply.push_str(&text);
        text
    }

    pub fn tool(&mut self, call: &ToolCall) {
        let mut call = Box::new(call.clone());
        call.diffs.retain(|diff| {
            diff.new.len() + diff.old.as_ref().map_or(0, String::len) <= MAX_DETAIL_BYTES
        });
        if call.input.to_string().len() > MAX_DETAIL_BYTES {
            call.input = serde_json::Value::Null;
        }
        let open = call.status.is_open().then(|| call.clone());
        self.needs_break |= self.tools.insert(call.id.clone(), open).is_none();
        // Updates mostly come in a run, and only the last of them is worth writing.
        self.unsaved.pop_if(|last| matches!(last, Entry::Tool(earlier) if earlier.id == call.id));
        self.unsaved.push(Entry::Tool(call));
    }

    /// A message that joined the turn. What the agent says next answers it.
    pub fn interjection(&mut self, text: String, by: Option<String>) {
        self.unsaved.push(Entry::User { text, by });
        self.needs_break = true;
    }

    pub fn entry(&mut self, entry: Entry) {
        self.unsaved.push(entry);
    }

    pub fn reply_bytes(&self) -> usize {
        self.reply.len()
    }

    pub fn spoke(&self) -> bool {
        !self.reply.is_empty()
    }

    pub fn used_tools(&self) -> bool {
        !self.tools.is_empty()
    }

    pub fn knows_tool(&self, id: &str) -> bool {
        self.tools.contains_key(id)
    }

    pub fn has_open_tool(&self) -> bool {
        self.tools.values().any(Option::is_some)
    }

    pub fn unsaved(&self) -> &[Entry] {
        &self.unsaved
    }

    pub fn mark_saved(&mut self) {
        self.unsaved.clear();
    }

    pub fn finish(mut self) -> (String, Vec<Entry>) {
        for mut call in self.tools.into_values().flatten() {
            call.status = ToolStatus::Abandoned;
            self.unsaved.push(Entry::Tool(call));
        }
        (self.reply, self.unsaved)
    }
}
