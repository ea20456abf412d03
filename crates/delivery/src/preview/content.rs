//! What a preview says.

use std::collections::HashSet;

use drover_config::Stream;
use drover_domain::chat::{ChatKind, Style};
use drover_domain::text::excerpt;
use drover_domain::{
    PlanStep, Severity, StepStatus, ToolCall, ToolKind, ToolStatus, TurnEvent, escape,
};
use tokio::time::Instant;

use crate::Document;

/// Only the end of a text fits a message, so its start is let go past this.
const MAX_TEXT_BYTES: usize = 32 << 10;
const MAX_THOUGHT_BYTES: usize = 400;
const MAX_LINE_CHARS: usize = 100;
const MAX_TOOLS: usize = 3;
const MAX_STEPS: usize = 8;
const MAX_WARNINGS: usize = 10;

#[derive(Default)]
pub struct PreviewContent {
    settings: Stream,
    /// A command may print a secret, which a group must not see.
    shows_output: bool,
    /// The last line of the command that is running, with its call's id.
    output: Option<(String, String)>,
    began: Option<Instant>,
    text: String,
    thought: String,
    plan: Vec<PlanStep>,
    /// The newest last: id, label and status.
    tools: Vec<(String, String, ToolStatus)>,
    seen_tools: HashSet<String>,
    usage: Option<(u64, u64)>,
    notice: Option<String>,
    warnings: Vec<String>,
    open_requests: usize,
}

impl PreviewContent {
    pub fn new(settings: Stream, chat: ChatKind) -> Self {
        Self {
            settings,
            shows_output: chat == ChatKind::Direct,
            began: Some(Instant::now()),
            ..Self::default()
        }
    }

    /// Returns whether the event is to be shown.
    pub fn see(&mut self, event: &TurnEvent) -> bool {
        let shows = |tag| self.settings.shows(tag);
        match event {
            TurnEvent::Text { text } if shows("agent_message_chunk") => {
                append(&mut self.text, text, MAX_TEXT_BYTES);
            }
            TurnEvent::Thought { text } if shows("agent_thought_chunk") => {
                append(&mut self.thought, text, MAX_THOUGHT_BYTES);
            }
            TurnEvent::Plan { steps } if shows("plan") => self.plan.clone_from(steps),
            TurnEvent::Usage { used, size } if shows("usage_update") => {
                self.usage = Some((*used, *size));
            }
            TurnEvent::Tool(call) if shows("tool_call") => return self.tool(call),
            TurnEvent::Notice(notice) if notice.severity == Severity::Info => {
                self.notice = Some(one_line(&notice.text));
            }
            TurnEvent::Notice(notice)
                if notice.severity == Severity::Warning && !notice.offers_stop =>
            {
                let is_repeat =
                    self.settings.suppresses_repeats() && self.warnings.contains(&notice.text);
                if is_repeat || self.warnings.len() >= MAX_WARNINGS {
                    return false;
                }
                self.warnings.push(notice.text.clone());
            }
            TurnEvent::ApprovalRequested(_) => self.open_requests += 1,
            TurnEvent::ApprovalSettled { .. } => {
                self.open_requests = self.open_requests.saturating_sub(1);
            }
            _ => return false,
        }
        true
    }

    fn tool(&mut self, call: &ToolCall) -> bool {
        self.output.take_if(|(id, _)| *id == call.id);
        if self.shows_output
            && call.kind == ToolKind::Execute
            && call.status.is_open()
            && let Some(last) = call.output.lines().rfind(|it| it.contains(char::is_alphanumeric))
        {
            self.output = Some((call.id.clone(), one_line(last)));
        }
        let line = (call.id.clone(), one_line(call.label()), call.status);
        if self.seen_tools.insert(call.id.clone()) {
            self.tools.pop_if(|last| self.settings.suppresses_repeats() && last.1 == line.1);
            self.tools.push(line);
            self.tools.drain(..self.tools.len().saturating_sub(MAX_TOOLS));
            return true;
        }
        let shown = self
            .tools
            .iter_mut()
            .find(|it| it.0 == call.id && self.settings.shows("tool_call_update"));
        shown.map(|shown| *shown = line).is_some()
    }

    pub fn document(&self) -> Document {
        let mut document = Document::markdown(&self.text);
        if !self.thought.trim().is_empty() {
            document.paragraph().styled(Style::Italic, &self.thought.replace('\n', " "));
        }
        document.paragraph();
        for step in self.plan.iter().take(MAX_STEPS) {
            let mark = if step.status == StepStatus::Completed { "☑ " } else { "☐ " };
            document.text(mark).text(&one_line(&step.text)).line();
        }
        for (id, label, status) in &self.tools {
            let mark = match status {
                ToolStatus::Pending | ToolStatus::Running => "▸ ",
                ToolStatus::Completed => "✓ ",
                ToolStatus::Failed | ToolStatus::Abandoned => "✗ ",
            };
            document.text(mark).styled(Style::Code, label).line();
            if let Some((_, last)) = self.output.as_ref().filter(|(own, _)| own == id) {
                document.text("   ").styled(Style::Italic, last).line();
            }
        }
        if let Some(notice) = &self.notice {
            document.text(notice).line();
        }
        document.text(if self.open_requests > 0 {
            "⏳ Waiting for an answer"
        } else {
            "⏳ Working"
        });
        match self.began.filter(|_| self.open_requests == 0).map_or(0, |it| it.elapsed().as_secs())
        {
            ..10 => &mut document,
            seconds @ 10..60 => document.text(&format!(" for {} s", seconds / 10 * 10)),
            seconds => document.text(&format!(" for {} min", seconds / 60)),
        };
        if let Some((used, size)) = self.usage {
            document.text(&format!(" ({used} of {size} tokens)"));
        }
        document
    }
}

fn one_line(text: &str) -> String {
    escape::line(&excerpt(text.trim(), MAX_LINE_CHARS)).into_owned()
}

/// Cuts by half at a time, so that a long stream of chunks costs no copy each.
fn append(text: &mut String, more: &str, limit: usize) {
    text.push_str(more);
    if text.len() > limit {
        text.drain(..text.ceil_char_boundary(text.len() - limit / 2));
    }
}
