//! Discord's Markdown.

use drover_domain::chat::{Dialect, Style, break_fences};

pub const DIALECT: Dialect = Dialect { word, code: break_fences, marks };

fn word(word: &str, begins_line: bool) -> String {
    // A backslash would become part of the address.
    if (word.starts_with("https://") || word.starts_with("http://"))
        && !word.contains(['<', '`', '*', '|', '\\'])
    {
        return word.to_owned();
    }
    let is_block = word.starts_with('>') || ["-", "-#", "#", "##", "###"].contains(&word);
    let mut escaped = String::from(if begins_line && is_block { "\\" } else { "" });
    for (at, c) in word.char_indices() {
        let before = word.get(..at).unwrap_or_default();
        let after = word.get(at + 1..).unwrap_or_default();
        let is_inner = |c: char| c.is_ascii_alphanumeric();
        if match c {
            '\\' | '*' | '~' | '`' | '|' => true,
            '_' => !(before.ends_with(is_inner) && after.starts_with(is_inner)),
            '(' => before.ends_with(']'),
            '<' => after.starts_with(['@', '#', ':', '/']) || after.contains(':'),
            '@' => after.starts_with("everyone") || after.starts_with("here"),
            _ => false,
        } {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

fn marks(style: &Style) -> (String, String) {
    let both = |mark: &str| (mark.to_owned(), mark.to_owned());
    match style {
        Style::Bold => both("**"),
        Style::Italic => both("*"),
        Style::Strike => both("~~"),
        Style::Code => both("`"),
        Style::Block(language) => (format!("```{language}\n"), "\n```".to_owned()),
        Style::Link(url) => ("[".to_owned(), format!("](<{url}>)")),
    }
}
