//! `session/update` notifications.

use std::borrow::Cow;

use agent_client_protocol_schema::v1 as acp;
use drover_domain::text::excerpt;
use drover_domain::{Notice, PlanStep, Signal, StepStatus, ToolKind, ToolStatus, TurnEvent};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{AcpState, Item, Phase, prompt};
use crate::catalogue::HiddenFailure;
use crate::tools::{Update, text_of};

const EDITS: [ToolKind; 3] = [ToolKind::Edit, ToolKind::Delete, ToolKind::Move];
const MAX_COMMANDS: usize = 100;
/// Of a title, and of a command's name and summary.
const MAX_NAME_CHARS: usize = 80;
const MAX_EARLY_NOTICES: usize = 8;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Notification<'a, T> {
    #[serde(borrow)]
    session_id: Cow<'a, str>,
    update: T,
}

/// Nearly every update is a piece of text, so that shape is read without building a tree.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TextChunk<'a> {
    session_update: &'a str,
    #[serde(borrow)]
    content: Text<'a>,
    #[serde(borrow)]
    message_id: Option<Cow<'a, str>>,
    #[serde(rename = "_meta")]
    meta: Option<Value>,
}

#[derive(Deserialize)]
struct Text<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

impl AcpState {
    pub(super) fn update(&mut self, params: &RawValue) {
        if let Ok(chunk) = serde_json::from_str::<Notification<TextChunk>>(params.get()) {
            if self.is_ours(&chunk.session_id) {
                let TextChunk { session_update, content, message_id, meta } = chunk.update;
                self.chunk(session_update, message_id.as_deref(), &content.text);
                let usage = meta.and_then(|meta| prompt::usage(meta.get("usage")?));
                if let (Phase::Turn(turn), Some(usage)) = (&mut self.phase, usage) {
                    turn.usage += usage;
                }
            }
            return;
        }
        let understood = serde_json::from_str::<Notification<Value>>(params.get()).and_then(|it| {
            if self.is_ours(&it.session_id) { self.other_update(&it.update) } else { Ok(()) }
        });
        if let Err(error) = understood {
            tracing::debug!(%error, "ignored an update");
        }
    }

    /// An agent may report on its sub-agents under their own ids.
    pub(super) fn is_ours(&self, session: &str) -> bool {
        self.session == session
    }

    fn part_messages(&mut self, id: &str) {
        if let Phase::Turn(turn) = &mut self.phase
            && turn.message.as_deref() != Some(id)
            && turn.message.replace(id.to_owned()).is_some()
        {
            self.event(TurnEvent::Text { text: "\n\n".to_owned() });
        }
    }

    fn chunk(&mut self, tag: &str, message: Option<&str>, text: &str) {
        let is_chatter =
            self.row.mode_chatter.iter().chain(self.row.chatter).any(|it| text.starts_with(it));
        if !text.is_empty()
            && !is_chatter
            && matches!(tag, "agent_message_chunk" | "agent_thought_chunk")
        {
            self.stir(tag == "agent_message_chunk");
        }
        match (tag, &mut self.phase) {
            (_, Phase::Starting) => {}
            _ if text.is_empty() => {}
            ("agent_message_chunk", phase) => {
                let model_is_speaking =
                    matches!(phase, Phase::Turn(turn) if !turn.tools.any_open());
                if !model_is_speaking {
                    if let Some(mode) = self.row.mode_chatter.and_then(|it| text.strip_prefix(it)) {
                        return self.controls.mode_changed(mode);
                    } else if self.row.chatter.iter().any(|start| text.starts_with(start)) {
                        return self.notice(Notice::detail(text));
                    }
                }
                if let Phase::Turn(turn) = phase {
                    text.clone_into(&mut turn.last_chunk);
                }
                if let Some(id) = message {
                    self.part_messages(id);
                }
                match self.items.back_mut() {
                    Some(Item::Signal(Signal::Event(TurnEvent::Text { text: before }))) => {
                        before.push_str(text);
                    }
                    _ => self.event(TurnEvent::Text { text: text.to_owned() }),
                }
            }
            ("agent_thought_chunk", Phase::Turn(_)) => {
                self.see_retry_in_thought(text);
                self.event(TurnEvent::Thought { text: text.to_owned() });
            }
            _ => {}
        }
    }

    fn other_update(&mut self, update: &Value) -> serde_json::Result<()> {
        let tag = update.get("sessionUpdate").and_then(Value::as_str).unwrap_or_default();
        if matches!(tag, "tool_call" | "plan")
            || (tag == "tool_call_update" && self.phase.is_turn())
        {
            self.stir(false);
        }
        match (tag, &mut self.phase) {
            ("current_mode_update", _) => {
                let update = acp::CurrentModeUpdate::deserialize(update)?;
                self.controls.mode_changed(&update.current_mode_id.0);
            }
            ("config_option_update", _) => {
                self.controls
                    .replace_options(acp::ConfigOptionUpdate::deserialize(update)?.config_options);
            }
            ("agent_message_chunk" | "agent_thought_chunk", _) => {
                let message = update.get("messageId").and_then(Value::as_str);
                let block = acp::ContentChunk::deserialize(update)?.content;
                let is_reply =
                    tag == "agent_message_chunk" && !matches!(self.phase, Phase::Starting);
                let line = self.images.as_ref().filter(|_| is_reply).and_then(|it| it.keep(&block));
                self.chunk(tag, message, &line.unwrap_or_else(|| text_of(block)));
            }
            ("tool_call" | "tool_call_update", Phase::Turn(turn)) => {
                let update = Update::deserialize(update)?;
                if tag == "tool_call" || !turn.tools.is_finished(&update) {
                    let call = turn.tools.apply(update);
                    turn.message.take_if(|_| tag == "tool_call");
                    turn.edited_unasked |= !turn.has_asked
                        && call.status == ToolStatus::Completed
                        && EDITS.contains(&call.kind);
                    self.event(TurnEvent::Tool(Box::new(call)));
                }
            }
            ("tool_call_update", Phase::Idle(tools)) => {
                let update = Update::deserialize(update)?;
                if !tools.is_finished(&update) {
                    let call = tools.apply(update);
                    let has_effect = call.kind == ToolKind::Execute || EDITS.contains(&call.kind);
                    if has_effect && call.status == ToolStatus::Completed {
                        self.stir(true);
                        self.event(TurnEvent::Tool(Box::new(call)));
                    }
                }
            }
            ("plan", Phase::Turn(_)) => {
                let steps = acp::Plan::deserialize(update)?.entries.into_iter().map(step).collect();
                self.event(TurnEvent::Plan { steps });
            }
            ("usage_update", Phase::Turn(_)) => {
                let update = acp::UsageUpdate::deserialize(update)?;
                self.cost = update.cost.as_ref().and_then(cost).or(self.cost.take());
                self.event(TurnEvent::Usage { used: update.used, size: update.size });
            }
            ("notice", Phase::Turn(_)) => self.notice(notice(acp::Notice::deserialize(update)?)),
            ("notice", _) if self.early_notices.len() < MAX_EARLY_NOTICES => {
                self.early_notices.push(notice(acp::Notice::deserialize(update)?));
            }
            ("available_commands_update", _) => self.commands = commands(update),
            ("session_info_update", phase) => {
                if let Phase::Turn(turn) = phase
                    && let Some(HiddenFailure::Marker { pointer, value }) = self.row.hidden_failure
                {
                    turn.marked_failed |=
                        update.pointer(pointer).is_some_and(|found| found == value);
                }
                if let Some(title) = update.get("title").and_then(Value::as_str) {
                    self.title = Some(excerpt(title, MAX_NAME_CHARS).into_owned());
                }
                self.see_retry_in(update);
            }
            _ => {}
        }
        Ok(())
    }
}

fn cost(cost: &acp::Cost) -> Option<drover_domain::Cost> {
    Some(drover_domain::Cost {
        amount: serde_json::Number::from_f64(cost.amount)?,
        currency: excerpt(&cost.currency, MAX_NAME_CHARS).into_owned(),
    })
}

fn step(entry: acp::PlanEntry) -> PlanStep {
    let status = match entry.status {
        acp::PlanEntryStatus::InProgress => StepStatus::InProgress,
        acp::PlanEntryStatus::Completed => StepStatus::Completed,
        _ => StepStatus::Pending,
    };
    PlanStep { text: entry.content, status }
}

fn notice(notice: acp::Notice) -> Notice {
    let text = match notice.description {
        Some(description) => format!("{}: {description}", notice.title),
        None => notice.title,
    };
    let mut notice = match notice.severity {
        acp::NoticeSeverity::Warning | acp::NoticeSeverity::Error => Notice::warning(text),
        _ => Notice::detail(text),
    };
    notice.bound();
    notice
}

fn commands(update: &Value) -> Vec<drover_domain::AgentCommand> {
    let command = |command: &Value| {
        let text = |name| Some(excerpt(command.get(name)?.as_str()?, MAX_NAME_CHARS).into_owned());
        let summary = text("description").unwrap_or_default();
        Some(drover_domain::AgentCommand { name: text("name")?, summary })
    };
    let listed = update.get("availableCommands").and_then(Value::as_array).into_iter().flatten();
    listed.filter_map(command).take(MAX_COMMANDS).collect()
}
