//! A reply's Markdown in the terminal's styles, as it streams.
//!
//! Plain words are shown at once. From the first character that may be markup, the rest of a line waits
//! for its end, and a table waits for its last row.

use anstyle::{AnsiColor, Style as Ansi};
use drover_delivery::Document;
use drover_domain::chat::{Dialect, Style};
use drover_domain::escape;

const CODE: Ansi = AnsiColor::Cyan.on_default();
const INLINE_MARKS: [char; 9] = ['*', '_', '`', '~', '[', '!', '\\', '&', '<'];
const BLOCK_MARKS: [char; 7] = ['#', '>', '-', '+', '|', '=', '`'];
/// A longer line or table is shown as it is, so that nothing waits without a bound.
const MAX_HELD_BYTES: usize = 16 << 10;

const DIALECT: Dialect = Dialect {
    word: |word, _| word.to_owned(),
    code: str::to_owned,
    marks: |style| {
        let (on, off) = match style {
            Style::Bold => ("1", "22"),
            Style::Italic => ("3", "23"),
            Style::Strike => ("9", "29"),
            Style::Code | Style::Block(_) => ("36", "39"),
            Style::Link(url) => return ("\x1b[4m".to_owned(), format!("\x1b[24m ({url})")),
        };
        (format!("\x1b[{on}m"), format!("\x1b[{off}m"))
    },
};

/// What it returns is escaped for a terminal.
#[derive(Default)]
pub struct Markdown {
    /// The start of the current line, which has been shown, and the rest of it.
    shown: String,
    held: String,
    table: String,
    /// The marks that opened the code block that the line is in.
    fence: Option<String>,
}

impl Markdown {
    pub fn push(&mut self, text: &str) -> String {
        let mut styled = String::new();
        for piece in text.split_inclusive('\n') {
            self.held.push_str(piece);
            if piece.ends_with('\n') || self.held.len() > MAX_HELD_BYTES {
                styled += &self.end_line();
            }
        }
        styled + &self.plain_start()
    }

    /// Returns all that waits.
    pub fn flush(&mut self) -> String {
        let line = if self.held.is_empty() { String::new() } else { self.end_line() };
        line + &self.end_table()
    }

    fn plain_start(&mut self) -> String {
        let may_be_block = |line: &str| {
            line.trim_start()
                .chars()
                .next()
                .is_none_or(|c| BLOCK_MARKS.contains(&c) || c.is_ascii_digit())
        };
        if self.fence.is_some() || (self.shown.is_empty() && may_be_block(&self.held)) {
            return String::new();
        }
        let rest = self.held.split_off(self.held.find(INLINE_MARKS).unwrap_or(self.held.len()));
        let plain = std::mem::replace(&mut self.held, rest);
        if plain.trim().is_empty() && self.shown.is_empty() {
            self.held.insert_str(0, &plain);
            return String::new();
        }
        if self.shown.len() < MAX_HELD_BYTES {
            self.shown.push_str(&plain);
        }
        self.end_table() + &escape::prose(&plain)
    }

    fn end_line(&mut self) -> String {
        let (shown, held) = (std::mem::take(&mut self.shown), std::mem::take(&mut self.held));
        let line = format!("{shown}{held}");
        let (words, ending) = (line.trim(), if line.ends_with('\n') { "\n" } else { "" });
        let marks: String = words.chars().take_while(|c| ['`', '~'].contains(c)).collect();
        let styled = match &self.fence {
            Some(fence) if marks == words && marks.starts_with(fence.as_str()) => {
                self.fence = None;
                String::new()
            }
            Some(_) => format!(
                "{CODE}{}{CODE:#}{ending}",
                escape::code(line.trim_end_matches(['\r', '\n']))
            ),
            None if marks.len() >= 3 && !words.trim_start_matches(&marks).contains('`') => {
                self.fence = Some(marks);
                String::new()
            }
            None if words.starts_with('|') && self.table.len() < MAX_HELD_BYTES => {
                self.table.push_str(&line);
                return String::new();
            }
            None => {
                let indent = line.strip_suffix(line.trim_start()).filter(|_| !words.is_empty());
                let whole = format!("{}{}{ending}", indent.unwrap_or_default(), render(words));
                let rest = whole.strip_prefix(&*escape::prose(&shown));
                rest.map_or_else(|| escape::prose(&held).into_owned(), str::to_owned)
            }
        };
        self.end_table() + &styled
    }

    fn end_table(&mut self) -> String {
        let table = std::mem::take(&mut self.table);
        if table.is_empty() { table } else { render(&table) + "\n" }
    }
}

/// What Markdown would show nothing of, such as a link's definition, is shown as it was written.
fn render(text: &str) -> String {
    let pieces = Document::markdown(text).pieces(&DIALECT, usize::MAX);
    let styled: String = pieces.into_iter().map(|it| it.markup).collect();
    if styled.is_empty() { escape::prose(text).into_owned() } else { styled }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str, chunk: usize) -> String {
        let (mut markdown, chars) = (Markdown::default(), text.chars().collect::<Vec<_>>());
        let styled: String =
            chars.chunks(chunk).map(|it| markdown.push(&String::from_iter(it))).collect();
        (styled + &markdown.flush()).replace('\x1b', "^")
    }

    #[test]
    fn the_result_does_not_depend_on_how_the_text_arrives() {
        let text = "# Plan\n\nSay **é** and `a_b`, 2*3*4, [it](https://a.example/).\n  - one\n\
            ```rs\n# *x* \x1b[2J\n```\n[a]: b\nend";
        let expected = "^[1mPlan^[22m\n\nSay ^[1mé^[22m and ^[36ma_b^[39m, 2*3*4, ^[4mit^[24m (https://a.example/).\n  \
            • one\n^[36m# *x* \\u{1b}[2J^[0m\n[a]: b\nend";
        for chunk in [1, 2, 7, 1000] {
            assert_eq!(shown(text, chunk), expected, "{chunk}");
        }
    }

    #[test]
    fn plain_words_do_not_wait_and_a_table_is_aligned() {
        assert_eq!(Markdown::default().push("so far *so"), "so far ");
        let table = shown("|a|b|\n|-|-|\n|long|x|\nafter", 3);
        assert!(table.contains("a    ") && table.ends_with("\nafter"), "{table}");
    }
}
