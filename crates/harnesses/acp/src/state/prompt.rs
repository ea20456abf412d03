//! What is kept while a prompt is open, and how its result is read.

use drover_domain::text::excerpt;
use drover_domain::{Notice, PermissionProfile, StopReason, TurnEnd, Usage};
use drover_rpc::{CallId, ErrorObject};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::AcpState;
use super::background::Background;
use crate::catalogue::{Counting, HiddenFailure};
use crate::tools::Tools;

#[expect(clippy::struct_excessive_bools, reason = "each is one thing that has happened")]
pub struct OpenPrompt {
    /// A turn has either a prompt or a `background`.
    pub prompt: Option<CallId>,
    pub background: Option<Background>,
    pub cancelled: bool,
    pub tools: Tools,
    pub has_asked: bool,
    /// Whether it changed a file before it had asked for anything. A request need not bear the id of
    /// its call, so later changes cannot be judged.
    pub edited_unasked: bool,
    /// Reported along the way, by agents that put none in the result.
    pub usage: Usage,
    pub marked_failed: bool,
    /// The id of the message that the latest text was of, until a tool call comes between.
    pub message: Option<String>,
    /// Some agents put an error's words there.
    pub last_chunk: String,
}

impl OpenPrompt {
    pub fn new(prompt: Option<CallId>, tools: Tools) -> Self {
        Self {
            prompt,
            background: None,
            cancelled: false,
            tools,
            has_asked: false,
            edited_unasked: false,
            usage: Usage::default(),
            marked_failed: false,
            message: None,
            last_chunk: String::new(),
        }
    }
}

/// The published type rejects a stop reason that it does not know, and has no usage yet.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PromptResult {
    stop_reason: String,
    usage: serde_json::Value,
}

pub fn usage(reported: &serde_json::Value) -> Option<Usage> {
    let count = |name| reported.get(name).and_then(serde_json::Value::as_u64);
    let input = count("inputTokens")?;
    let output = count("outputTokens")?;
    Some(Usage {
        input,
        output,
        cache_read: count("cachedReadTokens").unwrap_or(0),
        cache_write: count("cachedWriteTokens").unwrap_or(0),
        total: count("totalTokens").unwrap_or(input.saturating_add(output)),
    })
}

impl AcpState {
    pub(super) fn conclude(
        &mut self,
        turn: OpenPrompt,
        result: &RawValue,
    ) -> Result<TurnEnd, ErrorObject> {
        if turn.edited_unasked {
            self.report_unasked_edit();
        }
        let result: PromptResult = serde_json::from_str(result.get()).unwrap_or_default();
        let mut usage = usage(&result.usage).unwrap_or(turn.usage);
        match self.row.counting {
            Counting::SinceItsStart if usage.total > 0 => {
                usage = usage.since(std::mem::replace(&mut self.usage_so_far, usage));
            }
            Counting::AsGoogle => {
                let thoughts = result
                    .usage
                    .get("thoughtTokens")
                    .and_then(serde_json::Value::as_u64)
                    .unwrap_or(0);
                usage.input = usage.input.saturating_sub(usage.cache_read);
                usage += Usage { output: thoughts, total: thoughts, ..Usage::default() };
            }
            Counting::Usual | Counting::SinceItsStart => {}
        }
        let reason = match result.stop_reason.as_str() {
            "cancelled" => return Ok(TurnEnd { reason: None, usage }),
            "end_turn" => StopReason::Stop,
            "max_tokens" | "max_turn_requests" => StopReason::Length,
            "refusal" => StopReason::Refusal,
            reason @ ("error" | "failed") => {
                let message = format!("it ended the turn with the stop reason {reason:?}.");
                return Err(ErrorObject { message, ..ErrorObject::default() });
            }
            other => {
                self.notice(Notice::warning(format!(
                    "The agent gave the unknown stop reason {other:?}."
                )));
                StopReason::Stop
            }
        };
        let failed = match self.row.hidden_failure {
            Some(HiddenFailure::Marker { .. }) => turn.marked_failed,
            Some(HiddenFailure::LastChunk(start)) => turn.last_chunk.starts_with(start),
            None => false,
        };
        if failed {
            return Err(ErrorObject { message: turn.last_chunk, ..ErrorObject::default() });
        }
        Ok(TurnEnd { reason: Some(reason), usage })
    }

    pub(super) fn report_unasked_edit(&mut self) {
        let profile @ (PermissionProfile::Strict | PermissionProfile::DenyAll) = self.profile
        else {
            return;
        };
        let agent = excerpt(self.name_and_version.as_deref().unwrap_or("The agent"), 100);
        tracing::warn!(%agent, %profile, "an agent changed a file without asking");
        self.notice(Notice::warning(format!(
            "{agent} changed a file without asking, though the profile is {profile}. A profile \
             only answers requests: check the agent's own allow rules."
        )));
    }
}
