//! What goes to stderr while a turn runs: finished steps, and one live line for the current one.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::time::Instant;

use anstyle::{AnsiColor, Style};
use drover_domain::{Notice, PlanStep, Severity, StepStatus, ToolCall, escape};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{is_live, paint, tool_line};

const DIM: Style = Style::new().dimmed();
const ERASE_LINE: &str = "\r\x1b[K";
const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cursor {
    LineStart,
    /// After part of a line of the reply, of a thought or of a question, which must not be erased.
    InReply,
    InRemark,
    OnLiveLine,
}

pub struct Progress {
    verbose: bool,
    /// Whether anyone wants to see steps.
    watched: bool,
    live: bool,
    cursor: Cursor,
    live_width: usize,
    started: Instant,
    /// The id and label of each open tool call, the newest last.
    open: Vec<(String, String)>,
    announced: HashSet<String>,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            verbose: false,
            watched: io::stderr().is_terminal(),
            live: is_live(),
            cursor: Cursor::LineStart,
            live_width: 0,
            started: Instant::now(),
            open: Vec::new(),
            announced: HashSet::new(),
        }
    }

    pub fn be_verbose(&mut self) {
        self.verbose = true;
        self.watched = true;
    }

    pub fn is_live(&self) -> bool {
        self.live
    }

    /// Call before `text` goes to stdout, which may well be the same screen.
    pub fn make_way_for(&mut self, text: &str) {
        if self.cursor != Cursor::InReply {
            self.fresh_line();
        }
        if io::stderr().is_terminal() && !text.is_empty() {
            self.cursor = if text.ends_with('\n') { Cursor::LineStart } else { Cursor::InReply };
        }
    }

    pub fn fresh_line(&mut self) {
        match std::mem::replace(&mut self.cursor, Cursor::LineStart) {
            Cursor::LineStart => {}
            Cursor::InReply | Cursor::InRemark => emit("\n"),
            Cursor::OnLiveLine => emit(ERASE_LINE),
        }
    }

    /// `text` must be escaped already.
    pub(super) fn line(&mut self, text: &str) {
        self.fresh_line();
        emit(&format!("{text}\n"));
    }

    pub(super) fn prompt(&mut self, text: &str) {
        self.fresh_line();
        emit(text);
        self.cursor = Cursor::InRemark;
    }

    /// The terminal has echoed the person's Enter.
    pub(super) fn entered(&mut self) {
        self.cursor = Cursor::LineStart;
    }

    pub fn notice(&mut self, notice: &Notice) {
        match notice.severity {
            Severity::Detail if !self.verbose => {}
            Severity::Detail | Severity::Info => self.line(&paint(DIM, &notice.text)),
            Severity::Warning => {
                self.line(&paint(
                    AnsiColor::Yellow.on_default(),
                    &format!("warning: {}", notice.text),
                ));
            }
        }
    }

    pub fn thought(&mut self, text: &str) {
        if self.verbose {
            if self.cursor != Cursor::InRemark {
                self.fresh_line();
            }
            emit(&paint(DIM.italic(), text));
            self.cursor = Cursor::InRemark;
        }
    }

    pub fn plan(&mut self, steps: &[PlanStep]) {
        for step in if self.watched { steps } else { &[] } {
            let mark = match step.status {
                StepStatus::Pending => "[ ]",
                StepStatus::InProgress => "[>]",
                StepStatus::Completed => "[x]",
            };
            self.line(&paint(DIM, &format!("{mark} {}", step.text)));
        }
    }

    pub fn tool(&mut self, call: &ToolCall) {
        if !self.watched {
            return;
        }
        self.open.retain(|(id, _)| *id != call.id);
        if call.status.is_open() {
            self.open.push((call.id.clone(), call.label().to_owned()));
            if self.live || !self.announced.insert(call.id.clone()) {
                return;
            }
        }
        self.line(&paint(DIM, &fit(&tool_line(call))));
    }

    /// Draws the live line, unless that would break into a line of the reply.
    pub fn tick(&mut self) {
        let interrupts = matches!(self.cursor, Cursor::InReply | Cursor::InRemark);
        if !self.live || (interrupts && self.open.is_empty()) {
            return;
        }
        let seconds = self.started.elapsed().as_secs();
        let doing = self.open.last().map_or("working", |(_, label)| label);
        self.status(&format!("{}:{:02} {doing}", seconds / 60, seconds % 60));
    }

    /// Puts this on the live line, where there is one.
    pub fn status(&mut self, text: &str) {
        if !self.live {
            return;
        }
        let text = fit(text);
        let width = std::mem::replace(&mut self.live_width, text.width());
        if self.cursor == Cursor::OnLiveLine && width == self.live_width {
            // Drawn in place, it leaves what a person is typing after it.
            emit(&format!("{SAVE_CURSOR}\r{}{RESTORE_CURSOR}", paint(DIM, &text)));
        } else {
            self.fresh_line();
            emit(&(paint(DIM, &text) + " "));
            self.cursor = Cursor::OnLiveLine;
        }
    }
}

fn emit(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// One line that does not wrap; a wrapped live line could not be erased.
fn fit(text: &str) -> String {
    let size = rustix::termios::tcgetwinsize(io::stderr()).ok();
    let columns = size.map(|size| usize::from(size.ws_col)).filter(|columns| *columns > 0);
    cut(&escape::line(text), columns.unwrap_or(120).saturating_sub(3))
}

fn cut(text: &str, columns: usize) -> String {
    let mut width = 0;
    let fits = |c: &char| {
        width += c.width().unwrap_or(0);
        width <= columns
    };
    let head: String = text.chars().take_while(fits).collect();
    if head.len() < text.len() { head + "…" } else { head }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_count_double_and_are_never_split() {
        assert_eq!(cut("日本語🦀", 5), "日本…");
        assert_eq!(cut("日本語🦀", 8), "日本語🦀");
    }
}
