//! What a person sees of a call before allowing it.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use drover_domain::{FileDiff, ToolCall};
use drover_protocol::ApprovalRequest;

const DIFF_EFFORT: Duration = Duration::from_secs(1);
const PLAIN: Style = Style::new();

type Lines = Vec<(Style, String)>;

fn plain(text: &str) -> impl Iterator<Item = (Style, String)> {
    text.lines().map(|line| (PLAIN, line.to_owned()))
}

/// What is never cut: a command's end matters as much as its start, and the last file as the first.
pub fn essentials(request: &ApprovalRequest) -> Lines {
    let (tool, mut lines) = (&request.tool, Lines::new());
    if let Some(command) = &tool.command {
        lines.extend(plain(&format!("$ {command}")));
        for (name, value) in tool.other_arguments() {
            lines.push((PLAIN.dimmed(), format!("{name}: {value}")));
        }
    }
    for path in tool.files() {
        if request.outside.iter().any(|other| other == path) {
            lines.push((AnsiColor::Yellow.on_default(), format!("{path} (outside the workspace)")));
        } else if !matches!(&*tool.diffs, [only] if only.path == path) {
            lines.extend(plain(path));
        }
    }
    if request.run_id.is_none() {
        lines.extend(plain(&request.description));
    }
    lines
}

pub fn content(tool: &ToolCall) -> Lines {
    let has_no_better = tool.command.is_none() && tool.diffs.is_empty() && !tool.input.is_null();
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
        (style, line.to_owned())
    };
    let hunks = changes.unified_diff().missing_newline_hint(false).to_string();
    [(PLAIN.underline(), diff.path.clone())].into_iter().chain(hunks.lines().map(styled)).collect()
}
