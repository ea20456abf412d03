//! Formatted text, as words that each know their styles. Any run of them can be spelled by itself,
//! which is what makes every piece of a long text valid.

mod markdown;
mod split;
mod table;

use drover_domain::chat::Style;
use drover_domain::escape;

pub use markdown::take_media;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Document {
    words: Vec<Word>,
    /// The white space that goes before the next word.
    gap: String,
    /// The styles in force, the outermost first.
    open: Vec<Mark>,
}

/// In code it is a whole line, spaces included.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Word {
    gap: String,
    text: String,
    marks: Vec<Mark>,
}

/// One use of a style. It knows its first word, so that two code blocks in a row stay two.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Mark {
    style: Style,
    start: usize,
}

impl Mark {
    fn is_code(&self) -> bool {
        matches!(self.style, Style::Code | Style::Block(_))
    }
}

impl Document {
    /// Puts a line of plain text above all that it holds.
    pub fn with_heading(mut self, heading: &str) -> Self {
        let mut whole = Self::plain(heading);
        if let Some(first) = self.words.first_mut() {
            "\n".clone_into(&mut first.gap);
        }
        whole.words.append(&mut self.words);
        whole
    }

    /// Text in which nothing is markup.
    pub fn plain(text: &str) -> Self {
        let mut this = Self::default();
        this.text(text);
        this
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        for piece in text.split_inclusive(char::is_whitespace) {
            let word = piece.trim_end();
            self.push(word, self.marks());
            self.gap.push_str(piece.strip_prefix(word).unwrap_or_default());
        }
        self
    }

    pub fn styled(&mut self, style: Style, text: &str) -> &mut Self {
        let mark = Mark { style, start: self.words.len() };
        if let Style::Block(_) = mark.style {
            self.paragraph();
            for line in text.lines() {
                self.push(if line.trim().is_empty() { "" } else { line }, vec![mark.clone()]);
                self.gap.push('\n');
            }
            self.paragraph()
        } else if mark.is_code() && !text.contains(['`', '\n']) && !self.is_in_link() {
            // No dialect nests code in another style, and not all can have a backtick in it.
            self.push(text.trim(), vec![mark]);
            self
        } else if mark.is_code() {
            self.text(text)
        } else {
            self.open.push(mark);
            self.text(text).open.pop();
            self
        }
    }

    pub fn line(&mut self) -> &mut Self {
        "\n".clone_into(&mut self.gap);
        self
    }

    pub fn paragraph(&mut self) -> &mut Self {
        "\n\n".clone_into(&mut self.gap);
        self
    }

    fn is_in_link(&self) -> bool {
        self.open.iter().any(|mark| matches!(mark.style, Style::Link(_)))
    }

    /// A link's label has no other style, and no style is inside itself.
    fn marks(&self) -> Vec<Mark> {
        let mut marks: Vec<Mark> = Vec::new();
        for mark in &self.open {
            if let Style::Link(_) = mark.style {
                return vec![mark.clone()];
            } else if marks.iter().all(|outer| outer.style != mark.style) {
                marks.push(mark.clone());
            }
        }
        marks
    }

    fn push(&mut self, text: &str, marks: Vec<Mark>) {
        let text = &*if marks.iter().any(Mark::is_code) {
            escape::code(text)
        } else {
            escape::prose(text)
        };
        let styles =
            |marks: &[Mark]| marks.iter().map(|mark| mark.style.clone()).collect::<Vec<_>>();
        match self.words.last_mut() {
            _ if text.is_empty() => {}
            // A dialect must see a word whole in order to know what it would be taken for.
            Some(last) if self.gap.is_empty() && styles(&last.marks) == styles(&marks) => {
                last.text.push_str(text);
            }
            _ => self.words.push(Word {
                gap: std::mem::take(&mut self.gap),
                text: text.to_owned(),
                marks,
            }),
        }
    }
}
