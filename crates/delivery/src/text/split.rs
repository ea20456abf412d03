//! Cuts a document into messages. A style that a cut falls into is closed, and opened again.

use drover_domain::chat::{Dialect, Post};
use unicode_segmentation::UnicodeSegmentation;

use super::{Document, Mark, Word};

impl Document {
    /// Each is at most `limit` UTF-16 units long, markup included. Only the white space at a cut
    /// is lost.
    pub fn pieces(&self, dialect: &Dialect, limit: usize) -> Vec<Post> {
        let mut posts = Vec::new();
        let mut words = Vec::new();
        for word in &self.words {
            let mut parts = chop(word.clone(), dialect, limit).into_iter();
            words.extend(parts.next());
            // Each part was escaped by itself, so two must never meet again.
            for part in parts {
                pack(&std::mem::replace(&mut words, vec![part]), dialect, limit, &mut posts);
            }
        }
        pack(&words, dialect, limit, &mut posts);
        posts
    }
}

/// Halves a word until each part fits a message.
fn chop(mut word: Word, dialect: &Dialect, limit: usize) -> Vec<Word> {
    let mut alone = Writer::new(dialect);
    alone.write(&word);
    if alone.length() <= limit {
        return vec![word];
    }
    let is_middle = |at: &usize| *at >= (word.text.len() / 2).max(1);
    let between_graphemes = word.text.grapheme_indices(true).map(|(at, _)| at).find(is_middle);
    let Some(middle) =
        between_graphemes.or_else(|| word.text.char_indices().map(|(at, _)| at).find(is_middle))
    else {
        // Its markup alone is too long.
        return vec![Word { marks: Vec::new(), ..word }];
    };
    let tail =
        Word { gap: String::new(), text: word.text.split_off(middle), marks: word.marks.clone() };
    [word, tail]
        .into_iter()
        .filter(|half| !half.text.trim().is_empty())
        .flat_map(|half| chop(half, dialect, limit))
        .collect()
}

fn pack(mut words: &[Word], dialect: &Dialect, limit: usize, posts: &mut Vec<Post>) {
    while let Some((piece, rest)) = words.split_at_checked(best_cut(words, dialect, limit)) {
        let mut writer = Writer::new(dialect);
        for word in piece {
            writer.write(word);
        }
        posts.push(writer.finish());
        words = rest;
    }
}

/// How many words go into the next message: at least one. A cut falls between paragraphs, else
/// between lines, if that leaves the message half full.
fn best_cut(words: &[Word], dialect: &Dialect, limit: usize) -> usize {
    let mut writer = Writer::new(dialect);
    let mut best = (0, 1);
    for (index, word) in words.iter().enumerate() {
        let breaks =
            if writer.units >= limit / 2 { word.gap.matches('\n').count().min(2) } else { 0 };
        best = best.max((breaks, index));
        writer.write(word);
        if writer.length() > limit {
            return best.1;
        }
    }
    words.len().max(1)
}

struct Writer<'a> {
    dialect: &'a Dialect,
    post: Post,
    units: usize,
    open: &'a [Mark],
}

impl<'a> Writer<'a> {
    fn new(dialect: &'a Dialect) -> Self {
        Self { dialect, post: Post::default(), units: 0, open: &[] }
    }

    /// White space goes outside the styles that end or begin at it; in Markdown it would undo them.
    fn write(&mut self, word: &'a Word) {
        let kept = self.open.iter().zip(&word.marks).take_while(|(old, new)| old == new).count();
        let is_first = self.post.plain.is_empty();
        let gap = if is_first { "" } else { &word.gap };
        let mut markup = self.closers(kept) + gap;
        markup.extend(word.marks.iter().skip(kept).map(|mark| (self.dialect.marks)(&mark.style).0));
        markup += &if word.marks.iter().any(Mark::is_code) {
            (self.dialect.code)(&word.text)
        } else {
            (self.dialect.word)(&word.text, is_first || gap.contains('\n'))
        };
        self.units += units(&markup);
        self.post.markup.push_str(&markup);
        self.post.plain.extend([gap, &word.text]);
        self.open = &word.marks;
    }

    fn closers(&self, kept: usize) -> String {
        self.open.iter().skip(kept).rev().map(|mark| (self.dialect.marks)(&mark.style).1).collect()
    }

    fn length(&self) -> usize {
        self.units + units(&self.closers(0))
    }

    fn finish(mut self) -> Post {
        self.post.markup += &self.closers(0);
        self.post
    }
}

fn units(text: &str) -> usize {
    text.chars().map(char::len_utf16).sum()
}
