//! What a person sees of a call before allowing it.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use drover_domain::{FileDiff, Sender, ToolCall, escape};
use drover_protocol::ApprovalDetails;

const DIFF_EFFORT: Duration = Duration::from_secs(1);
const PLAIN: Style = Style::new();

type Lines = Vec<(Style, String)>;

fn plain(text: &str) -> impl Iterator<Item = (Style, String)> {
    text.lines().map(|line| (PLAIN, escape::code(line).into_owned()))
}

/// What is never cut: a command's end matters as much as its start, and the last file as the first.
pub fn essentials(request: &ApprovalDetails) -> Lines {
    let tool = &request.tool;
    let mut lines = Lines::new();
    if let Some(person) = request.requested_by.as_ref().filter(|it| *it != Sender::OWNER) {
        lines.push((PLAIN.dimmed(), format!("For a message from {person}")));
    }
    lines.extend(plain(tool.plan().unwrap_or_default()));
    if let Some(command) = &tool.command {
        lines.extend(plain(&format!("$ {command}")));
        for (name, value) in tool.effective_arguments() {
            lines.push((PLAIN.dimmed(), escape::line(&format!("{name}: {value}")).into_owned()));
        }
    }
    for path in tool.files() {
        let shown = escape::line(path);
        if request.outside.iter().any(|other| other == path) {
            lines
                .push((AnsiColor::Yellow.on_default(), format!("{shown} (outside the workspace)")));
        } else if !matches!(&*tool.diffs, [only] if only.path == path) {
            lines.extend(plain(&shown));
        }
    }
    if request.run_id.is_none() || tool.kind.precedes_turn() {
        lines.extend(plain(&request.description));
    }
    lines
}

pub fn content(tool: &ToolCall) -> Lines {
    let has_no_better = tool.command.is_none()
        && tool.diffs.is_empty()
        && !tool.input.is_null()
        && tool.plan().is_none();
    let input = if has_no_better { format!("{:#}", tool.input) } else { String::new() };
    tool.diffs.iter().flat_map(diff_lines).chain(plain(&input)).chain(plain(&tool.output)).collect()
}

fn diff_lines(diff: &FileDiff) -> Lines {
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
        (style, escape::code(line).into_owned())
    };
    let hunks = changes.unified_diff().missing_newline_hint(false).to_string();
    [(PLAIN.underline(), escape::line(&diff.path).into_owned())]
        .into_iter()
        .chain(hunks.lines().map(styled))
        .collect()
}
