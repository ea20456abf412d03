//! What agents say in words of their own: work between turns, retries and usage limits. Each
//! vendor's methods have a prefix, so none is mistaken for another's.

use drover_domain::limit::{claude_reset_time, claude_windows};
use drover_domain::text::excerpt;
use drover_domain::{Notice, Signal};
use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::RawValue;

use super::AcpState;
use crate::link::Connection;

const MAX_TASKS: usize = 20;
const MAX_TASK_CHARS: usize = 200;

/// What an agent has said of a usage limit, apart from the error of its turn.
#[derive(Clone, Copy, Default)]
pub struct ReportedLimit {
    /// It is kept from turn to turn, since an agent reports it only when it changes.
    pub resets_at: Option<Timestamp>,
    pub has_failed_turn: bool,
}

impl AcpState {
    pub(super) fn extension(&mut self, connection: &Connection, method: &str, params: &RawValue) {
        let params: Value = serde_json::from_str(params.get()).unwrap_or_default();
        if !params.get("sessionId").and_then(Value::as_str).is_some_and(|it| self.is_ours(it)) {
            return tracing::debug!(%method, "ignored a message");
        }
        match method {
            "_claude/sdkMessage" => {
                self.sdk_message(connection, params.get("message").unwrap_or(&Value::Null));
            }
            "_qwencode/start_turn" => self.announce_work(),
            "_qwencode/end_turn" => self.rest(connection),
            "github.com/copilot/sessionEvent" => {
                match (text(&params, "/type"), text(&params, "/data/errorType")) {
                    ("assistant.turn_retry", _) => self.retrying(None),
                    ("session.error", "rate_limit" | "quota") => {
                        self.reported_limit.has_failed_turn = true;
                    }
                    _ => {}
                }
            }
            _ => tracing::debug!(%method, "ignored a message"),
        }
    }

    fn sdk_message(&mut self, connection: &Connection, message: &Value) {
        match (text(message, "/subtype"), text(message, "/state")) {
            ("session_state_changed", "running") => self.announce_work(),
            ("session_state_changed", "idle") => self.rest(connection),
            ("background_tasks_changed", _) => {
                let tasks = message.get("tasks").and_then(Value::as_array).into_iter().flatten();
                let own = tasks
                    .filter(|it| it.get("ambient") != Some(&Value::Bool(true)))
                    .take(MAX_TASKS);
                let name = |task| excerpt(text(task, "/description"), MAX_TASK_CHARS).into_owned();
                self.background_tasks = Some(own.map(name).collect());
            }
            ("api_retry", _) => {
                let count = |name| message.get(name).and_then(Value::as_u64);
                let tries = count("attempt").zip(count("max_retries"));
                self.retrying(
                    tries.map(|(attempt, most)| format!("{attempt} of {most}")).as_deref(),
                );
            }
            _ => {
                if let Some(limit) = message.get("rate_limit_info") {
                    self.push(Signal::Windows(claude_windows(limit)));
                    self.reported_limit.resets_at = claude_reset_time(limit);
                    // Paid extra usage lets the work go on past the limit.
                    let goes_on = text(limit, "/overageStatus").starts_with("allowed");
                    self.limit_background(self.reported_limit.resets_at.filter(|_| !goes_on));
                }
            }
        }
    }

    /// Codex names a retry in an update of the session's details.
    pub(super) fn see_retry_in(&mut self, update: &Value) {
        if update.pointer("/_meta/codex/error/willRetry") == Some(&Value::Bool(true)) {
            let tries = text(update, "/_meta/codex/error/message").strip_prefix("Reconnecting... ");
            self.retrying(tries.map(|it| it.replace('/', " of ")).as_deref());
        }
    }

    /// Gemini names one in a thought.
    pub(super) fn see_retry_in_thought(&mut self, thought: &str) {
        if let Some((tries, _)) = thought.strip_prefix("[Retry ").and_then(|it| it.split_once(']'))
        {
            self.retrying(Some(&tries.replace('/', " of ")));
        }
    }

    fn retrying(&mut self, tries: Option<&str>) {
        let tries = tries.map(|it| format!(" ({})", excerpt(it, 20))).unwrap_or_default();
        if self.phase.is_turn() {
            self.notice(Notice::info(format!(
                "A request to the model failed, and the agent is trying again{tries}."
            )));
        }
    }
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
