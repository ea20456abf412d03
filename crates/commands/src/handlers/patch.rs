//! A patch as messages that can be read on a phone: one for each file, without git's headers.

use drover_domain::text::excerpt;
use drover_domain::{escape, fenced_diff};
use drover_store::OutgoingMessage;

/// Each fits one message on every platform.
const MAX_FILE_CHARS: usize = 1700;
const MAX_FILES: usize = 6;
const HEADER: &str = "diff --git ";
const LEFT_OUT: [&str; 4] = [HEADER, "index ", "--- ", "+++ "];

/// Also returns whether they hold all of it.
pub fn messages(patch: &str) -> (Vec<OutgoingMessage>, bool) {
    let lines: Vec<_> = patch.lines().collect();
    let mut files = lines.chunk_by(|_, next| !next.starts_with(HEADER));
    let mut is_whole = true;
    let message = |lines: &[&str]| {
        let header = lines.first().copied().unwrap_or_default();
        let name = same_name(header).unwrap_or(header.trim_start_matches(HEADER));
        let (head, hunks) =
            lines.split_at(lines.iter().position(|it| it.starts_with("@@")).unwrap_or(lines.len()));
        let head = head.iter().filter(|line| !LEFT_OUT.iter().any(|it| line.starts_with(it)));
        let text = head.chain(hunks).copied().collect::<Vec<_>>().join("\n");
        let shown = excerpt(&text, MAX_FILE_CHARS);
        is_whole &= shown == text;
        OutgoingMessage {
            is_markdown: true,
            heading: Some(escape::line(&excerpt(name, 150)).into_owned()),
            ..OutgoingMessage::plain(fenced_diff(&escape::code(&shown)))
        }
    };
    let messages = files.by_ref().take(MAX_FILES).map(message).collect();
    (messages, is_whole && files.next().is_none())
}

/// The name in `diff --git a/<name> b/<name>`, whatever that holds.
fn same_name(header: &str) -> Option<&str> {
    let both = header.strip_prefix(HEADER)?.strip_prefix("a/")?;
    let (name, rest) = both.split_at_checked(both.len().checked_sub(" b/".len())? / 2)?;
    (rest.strip_prefix(" b/") == Some(name)).then_some(name)
}
