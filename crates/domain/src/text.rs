//! Small helpers for the text of messages.

use std::borrow::Cow;
use std::fmt::Display;

/// At most `limit` characters of `text`, with an ellipsis where it was cut.
pub fn excerpt(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit).and_then(|(end, _)| text.get(..end)) {
        Some(head) => format!("{head}…").into(),
        None => text.into(),
    }
}

/// `a, b, c`.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_never_breaks_a_character() {
        assert_eq!(excerpt("日本語🦀です", 4), "日本語🦀…");
        assert_eq!(excerpt("日本語", 3), "日本語");
    }
}
