//! Permission requests at a terminal, asked one at a time.

use std::collections::VecDeque;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use drover_domain::{Approval, ApprovalId, Decision, FileDiff, ToolCall, Verdict};

use super::{Keyboard, Progress, paint};

const PREVIEW_LINES: usize = 60;
const DIFF_EFFORT: Duration = Duration::from_secs(1);
const PLAIN: Style = Style::new();

pub struct Questions {
    keyboard: Keyboard,
    /// The first is the one on the screen.
    waiting: VecDeque<Approval>,
}

impl Questions {
    pub fn new(keyboard: Keyboard) -> Self {
        Self { keyboard, waiting: VecDeque::new() }
    }

    pub fn is_asking(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn push(&mut self, approval: Approval, screen: &mut Progress) {
        self.waiting.push_back(approval);
        if self.waiting.len() == 1 {
            self.show(screen, PREVIEW_LINES);
        }
    }

    /// Takes away a request that was settled without an answer from here.
    pub fn settled(&mut self, id: &ApprovalId, verdict: &Verdict, screen: &mut Progress) {
        let shown = self.waiting.front().is_some_and(|first| first.id == *id);
        self.waiting.retain(|approval| approval.id != *id);
        if shown {
            screen.line(&paint(PLAIN.dimmed(), &format!("({verdict})")));
            self.show(screen, PREVIEW_LINES);
        }
    }

    /// Waits for the next line that is typed. Cancel-safe.
    pub async fn line(&mut self) -> Option<String> {
        self.keyboard.line().await
    }

    /// Reads `line` as the answer to the question on the screen. The end of input means no.
    pub fn answer(
        &mut self,
        line: Option<&str>,
        screen: &mut Progress,
    ) -> Option<(ApprovalId, Decision)> {
        if line.is_some() {
            screen.entered();
        }
        let decision = match line.unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => Decision::AllowOnce,
            "a" | "always" => Decision::AllowAlways,
            "" | "n" | "no" => Decision::Deny,
            other => {
                self.show(screen, if other == "s" { usize::MAX } else { 0 });
                return None;
            }
        };
        let answered = self.waiting.pop_front()?;
        self.show(screen, PREVIEW_LINES);
        Some((answered.id, decision))
    }

    fn show(&mut self, screen: &mut Progress, limit: usize) {
        let Some(Approval { tool, always, .. }) = self.waiting.front() else { return };
        if limit > 0 {
            screen.line(&paint(PLAIN.bold(), &format!("The agent asks: {}", tool.title)));
            let lines = details(tool);
            // A command is never cut: its end matters as much as its start.
            let limit = if tool.command.is_some() { usize::MAX } else { limit };
            for (style, line) in lines.iter().take(limit) {
                screen.line(&format!("  {}", paint(*style, line)));
            }
            if lines.len() > limit {
                screen.line(&format!("  … {} more lines; s shows all", lines.len() - limit));
            }
        }
        self.keyboard.forget_typeahead();
        screen.prompt(&paint(
            PLAIN.bold(),
            &format!("Allow? [y]es, [N]o, [a]lways allow {always}: "),
        ));
    }
}

fn details(tool: &ToolCall) -> Vec<(Style, String)> {
    let mut text: Vec<String> = tool.command.iter().map(|command| format!("$ {command}")).collect();
    let undiffed = |path: &&String| tool.diffs.iter().all(|diff| diff.path != **path);
    text.extend(tool.paths.iter().filter(undiffed).cloned());
    if tool.command.is_none() && tool.diffs.is_empty() && !tool.input.is_null() {
        text.push(format!("{:#}", tool.input));
    }
    let plain = text.iter().flat_map(|text| text.lines()).map(|line| (PLAIN, line.to_owned()));
    plain.chain(tool.diffs.iter().flat_map(diff_lines)).collect()
}

fn diff_lines(diff: &FileDiff) -> Vec<(Style, String)> {
    let old = diff.old.as_deref().unwrap_or_default();
    let changes =
        similar::TextDiff::configure().timeout(DIFF_EFFORT).diff_lines(old, diff.new.as_str());
    let styled = |line: &str| {
        let style = match line.chars().next() {
            Some('+') => AnsiColor::Green.on_default(),
            Some('-') => AnsiColor::Red.on_default(),
            Some('@') => PLAIN.dimmed(),
            _ => PLAIN,
        };
        (style, line.to_owned())
    };
    let hunks = changes.unified_diff().missing_newline_hint(false).to_string();
    [(PLAIN.underline(), diff.path.clone())].into_iter().chain(hunks.lines().map(styled)).collect()
}
