use std::collections::VecDeque;

use drover_domain::{
    AgentId, Entry, HarnessId, NativeSessionId, SessionId, SessionKey, StoredSession, ToolStatus,
    TranscriptItem,
};
use serde::Serialize;
use serde_json::{Value, json};

/// One session in a list. Times are milliseconds since the Unix epoch.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionInfo<'a> {
    key: &'a SessionKey,
    session_id: &'a SessionId,
    agent_id: &'a AgentId,
    kind: &'static str,
    label: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub derived_title: Option<String>,
    harness: &'a HarnessId,
    model_provider: &'a HarnessId,
    harness_session_id: Option<&'a NativeSessionId>,
    cwd: std::borrow::Cow<'a, str>,
    status: &'a str,
    has_active_run: bool,
    model: Option<&'a str>,
    mode: Option<&'a str>,
    available_models: &'a [String],
    available_modes: &'a [String],
    thinking_level: Option<&'a str>,
    total_tokens: u64,
    created_at: i64,
    updated_at: i64,
}

impl<'a> SessionInfo<'a> {
    pub fn new(stored: &'a StoredSession) -> Self {
        let session = &stored.session;
        Self {
            key: &session.key,
            session_id: &session.id,
            agent_id: &session.agent,
            kind: if session.key.agent().is_some() { "direct" } else { "global" },
            label: session.settings.label.as_deref(),
            derived_title: None,
            harness: &session.harness,
            model_provider: &session.harness,
            harness_session_id: session.native_id.as_ref(),
            cwd: session.cwd.to_string_lossy(),
            status: &stored.status,
            has_active_run: stored.status == StoredSession::RUNNING,
            model: session.model.as_deref(),
            mode: session.options.last_mode.as_deref(),
            available_models: &session.options.models,
            available_modes: &session.options.modes,
            thinking_level: session.options.thinking.as_deref(),
            total_tokens: stored.tokens,
            created_at: stored.created_at.as_millisecond(),
            updated_at: stored.updated_at.as_millisecond(),
        }
    }
}

/// A transcript as history messages. What OpenClaw has no role for is `system`, with a `kind`.
pub fn history(items: &[TranscriptItem]) -> Vec<Value> {
    let stamped = |item: &TranscriptItem| {
        let mut messages = messages(&item.entry);
        messages.extend(item.changes.iter().map(|changes| {
            json!({ "role": "system", "kind": "changes", "content": changes.to_string(), "changes": changes })
        }));
        for message in messages.iter_mut().filter_map(Value::as_object_mut) {
            message.insert("timestamp".into(), item.at.as_millisecond().into());
            message.insert("runId".into(), json!(item.run_id));
        }
        messages
    };
    items.iter().flat_map(stamped).collect()
}

/// One page of a transcript's [`history`]. It is given the whole, and keeps only what it may show.
pub struct HistoryPage {
    limit: usize,
    end: PageEnd,
    total: usize,
    /// Each with the number of messages before it.
    kept: VecDeque<(usize, TranscriptItem)>,
}

#[derive(Clone, Copy)]
pub enum PageEnd {
    /// After this many messages.
    At(usize),
    /// Before the last so many.
    Before(usize),
}

impl HistoryPage {
    pub fn new(limit: usize, end: PageEnd) -> Self {
        Self { limit, end, total: 0, kept: VecDeque::new() }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    /// The number of messages before the page, and those on it.
    pub fn finish(self) -> (usize, Vec<Value>) {
        let end = match self.end {
            PageEnd::At(count) => count.min(self.total),
            PageEnd::Before(count) => self.total.saturating_sub(count),
        };
        let start = end.saturating_sub(self.limit);
        let numbered =
            self.kept.into_iter().flat_map(|(first, item)| (first..).zip(history(&[item])));
        (start, numbered.filter(|(at, _)| (start..end).contains(at)).map(|(_, it)| it).collect())
    }
}

impl Extend<TranscriptItem> for HistoryPage {
    fn extend<Items: IntoIterator<Item = TranscriptItem>>(&mut self, items: Items) {
        let (end, room) = match self.end {
            PageEnd::At(count) => (count, self.limit),
            PageEnd::Before(count) => (usize::MAX, self.limit.saturating_add(count)),
        };
        for item in items {
            let has_result = matches!(&item.entry, Entry::Tool(call) if !call.status.is_open());
            let first = self.total;
            self.total += 1 + usize::from(has_result) + usize::from(item.changes.is_some());
            if first < end {
                self.kept.push_back((first, item));
                self.kept.drain(..self.kept.len().saturating_sub(room));
            }
        }
    }
}

fn messages(entry: &Entry) -> Vec<Value> {
    let blocks = |text: &str| json!([{ "type": "text", "text": text }]);
    match entry {
        Entry::User { text, by: None } => vec![json!({ "role": "user", "content": text })],
        Entry::User { text, by } => {
            vec![json!({ "role": "user", "content": text, "senderLabel": by })]
        }
        Entry::Assistant { text } | Entry::Aside { text } => {
            vec![json!({ "role": "assistant", "content": blocks(text) })]
        }
        Entry::Tool(call) => {
            let request = json!({ "role": "assistant", "content": [{
                "type": "toolCall", "id": call.id, "name": call.title, "arguments": call.input,
                "kind": call.kind, "status": call.status, "diffs": call.diffs, "command": call.command,
            }] });
            let result = (!call.status.is_open()).then(|| {
                json!({
                    "role": "toolResult", "toolCallId": call.id, "toolName": call.title,
                    "content": blocks(&call.output), "isError": call.status != ToolStatus::Completed,
                })
            });
            [request].into_iter().chain(result).collect()
        }
        Entry::Plan { steps } => {
            let text: Vec<_> = steps.iter().map(|step| step.text.as_str()).collect();
            vec![
                json!({ "role": "system", "kind": "plan", "content": text.join("\n"), "steps": steps }),
            ]
        }
        Entry::Decision { tool, verdict } => vec![json!({
            "role": "system", "kind": "decision", "content": format!("{tool}: {verdict}"),
            "decision": verdict.decision, "by": verdict.by,
        })],
        Entry::Problem { text } => {
            vec![json!({ "role": "system", "kind": "problem", "content": text })]
        }
    }
}
