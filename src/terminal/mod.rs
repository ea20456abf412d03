//! Showing a turn to a person, and asking them.

mod code;
mod details;
mod keyboard;
mod markdown;
mod progress;
mod question;
mod view;

use anstyle::Style;
pub use code::qr_code;
use drover_domain::{ToolCall, ToolStatus, escape};
pub use keyboard::{Keyboard, Typeahead};
pub use progress::Progress;
pub use question::{Questions, Reply};
pub use view::View;

pub fn tool_line(call: &ToolCall) -> String {
    let mark = match call.status {
        ToolStatus::Completed => "✓",
        ToolStatus::Failed | ToolStatus::Abandoned => "✗",
        ToolStatus::Pending | ToolStatus::Running => "…",
    };
    format!("{mark} {}", escape::line(call.label()))
}

/// Whether stderr can take cursor movements.
fn is_live() -> bool {
    use std::io::IsTerminal;
    std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

fn has_styles() -> bool {
    is_live() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn paint(style: Style, text: &str) -> String {
    let style = if has_styles() { style } else { Style::new() };
    format!("{style}{}{style:#}", escape::prose(text))
}
