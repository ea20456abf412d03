//! Arguments as people type them, also on a phone that turns `--` into a dash and curls quotes.

const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
const DASHES: [&str; 3] = ["--", "—", "–"];

/// The first word or quoted phrase, and what follows it.
pub fn first(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let quoted = QUOTES.iter().find_map(|(open, close)| {
        let (phrase, rest) = text.strip_prefix(*open)?.split_once(*close)?;
        rest.chars().next().is_none_or(char::is_whitespace).then_some((phrase, rest))
    });
    let (word, rest) = quoted.or(text.split_once(char::is_whitespace)).unwrap_or((text, ""));
    (!text.is_empty()).then(|| (word, rest.trim_start()))
}

/// All of `text`, less any quotes around it.
pub fn phrase(text: &str) -> &str {
    match first(text) {
        Some((whole, "")) => whole,
        _ => text.trim(),
    }
}

/// The name of the flag that `text` begins with, and what follows it.
pub fn flag(text: &str) -> Option<(&str, &str)> {
    let text = DASHES.iter().find_map(|dashes| text.trim_start().strip_prefix(dashes))?;
    let (name, rest) =
        text.split_once(|c: char| c == '=' || c.is_whitespace()).unwrap_or((text, ""));
    name.starts_with(char::is_alphabetic).then(|| (name, rest.trim_start()))
}

/// The phrase before the next flag, and the text from that flag on.
pub fn until_flag(text: &str) -> (&str, &str) {
    let mut rest = text;
    while let Some((_, after)) = first(rest).filter(|_| flag(rest).is_none()) {
        rest = after;
    }
    (phrase(text.strip_suffix(rest).unwrap_or(text)), rest)
}

/// The text before `-m` or `--message`, and all that follows that.
pub fn until_message(text: &str) -> (&str, Option<&str>) {
    let mut rest = text.trim_start();
    while let Some((word, after)) = first(rest) {
        let message =
            flag(rest).filter(|(name, _)| ["m", "message"].contains(name)).map(|(_, it)| it);
        if let Some(message) = message.or((word == "-m").then_some(after)) {
            return (text.strip_suffix(rest).unwrap_or(text), Some(phrase(message)));
        }
        rest = after;
    }
    (text, None)
}

/// A shell command as it was typed, before a phone made it pretty.
pub fn as_typed(text: &str) -> String {
    let text = text.trim();
    let bare =
        text.strip_prefix('`').and_then(|it| it.strip_suffix('`')).filter(|it| !it.contains('`'));
    bare.unwrap_or(text)
        .replace(['“', '”'], "\"")
        .replace(['‘', '’'], "'")
        .replace(['—', '–'], "--")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_runs_to_the_next_flag() {
        for (text, expected) in [
            ("support inbox --bind here", ("support inbox", "--bind here")),
            ("“a --b” —cwd=/x", ("a --b", "—cwd=/x")),
            ("Ann's – and Bo's", ("Ann's – and Bo's", "")),
            ("--bind here", ("", "--bind here")),
            ("", ("", "")),
        ] {
            assert_eq!(until_flag(text), expected);
        }
        assert_eq!(flag("—cwd=/x y"), Some(("cwd", "/x y")));
        assert_eq!(
            until_message("a —draft -m Fix --it\nnow"),
            ("a —draft ", Some("Fix --it\nnow"))
        );
        assert_eq!(until_message("a-m --more"), ("a-m --more", None));
    }
}
