//! Formatting, and what the platforms' ways of spelling it share.

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Style {
    Bold,
    Italic,
    Strike,
    Code,
    /// With its language, which is a plain word or empty.
    Block(String),
    /// An `http` or `https` URL with no quote, bracket, bar or space in it.
    Link(String),
}

/// How a platform spells formatting.
#[derive(Debug)]
pub struct Dialect {
    /// Makes one word show as it is, and ping nobody. It is told whether the word begins a line.
    pub word: fn(&str, bool) -> String,
    /// The same, for one line of code.
    pub code: fn(&str) -> String,
    /// What opens a style, and what closes it.
    pub marks: fn(&Style) -> (String, String),
}

/// For a dialect that has no escape for `*`, `_`, `~` and the backtick. Such a mark counts only at
/// the edge of a word, so a soft hyphen, which does not show, is put on either side of one there.
pub fn disarm(word: &str) -> String {
    if (word.starts_with("https://") || word.starts_with("http://")) && !word.contains(['`', '*']) {
        return word.to_owned();
    } else if word.starts_with("~/") && !word.contains('`') {
        // A path gets copied, and must have nothing hidden in it.
        return format!("`{word}`");
    }
    let mut disarmed = String::new();
    let mut at_edge = true;
    for c in word.chars() {
        if c == '`' || (at_edge && "*_~".contains(c)) {
            disarmed.extend(['\u{ad}', c, '\u{ad}']);
        } else {
            disarmed.push(c);
        }
        at_edge = !c.is_alphanumeric();
    }
    disarmed
}

/// Markdown can escape nothing in code, so a fence within it is broken up by invisible spaces.
pub fn break_fences(line: &str) -> String {
    line.replace("```", "`\u{200b}`\u{200b}`\u{200b}")
}
