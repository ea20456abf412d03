//! Showing an agent's or a stranger's text so that a person reads what it really says.

use std::borrow::Cow;

/// Escapes what would move the cursor or reorder the text. For prose, in which the marks of
/// right-to-left scripts and emoji belong.
pub fn prose(text: &str) -> Cow<'_, str> {
    escape(text, is_active)
}

/// Also escapes what takes no room. For commands, diffs and arguments, which keep their lines.
pub fn code(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_active(c) || is_invisible(c))
}

/// Also escapes line breaks. For a title, a path or a name, which could otherwise add a line of its
/// own to a card or a list.
pub fn line(text: &str) -> Cow<'_, str> {
    escape(text, |c| c.is_control() || is_active(c) || is_invisible(c))
}

fn is_active(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The two joiners are not among these: emoji and Persian words need them.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{2028}' | '\u{2029}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
        || matches!(c, '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}')
        || matches!(c, '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

fn escape(text: &str, is_unsafe: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_unsafe) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_unsafe(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_level_escapes_more_than_the_one_before() {
        let text = "a\u{202e}b\u{1b}[2K\rc\r\nd\u{200b}e";
        assert_eq!(prose(text), "a\\u{202e}b\\u{1b}[2K\\rc\nd\u{200b}e");
        assert_eq!(code(text), "a\\u{202e}b\\u{1b}[2K\\rc\nd\\u{200b}e");
        assert_eq!(line(text), "a\\u{202e}b\\u{1b}[2K\\rc\\nd\\u{200b}e");
    }

    #[test]
    fn scripts_and_emoji_stay_as_they_are() {
        let text = "שלום می\u{200c}خواهم 👩\u{200d}💻 naïve";
        assert_eq!(line(text), text);
    }
}
