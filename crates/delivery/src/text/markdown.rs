//! An agent's Markdown, in the few styles that every chat has.

use std::ops::Range;
use std::path::PathBuf;

use drover_domain::chat::Style;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::table::Table;
use super::{Document, Mark};

const OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
/// A longer one would leave a message no room for text, and is shown instead.
const MAX_URL_BYTES: usize = 400;
/// Deeper lists and quotes are not indented further.
const MAX_DEPTH: usize = 6;

impl Document {
    pub fn markdown(text: &str) -> Self {
        let mut reader = Reader::default();
        let mut events = Parser::new_ext(text, OPTIONS)
            .into_offset_iter()
            .map(|(event, range)| as_meant(event, range, text));
        while let Some(event) = events.next() {
            reader.event(event, &mut events);
        }
        reader.document
    }
}

/// In `2*3*4`, `x**2 + y**2`, `a/*.rs b/*.rs` and `__init__` Markdown sees emphasis, and would drop
/// the very characters that matter.
fn as_meant<'a>(event: Event<'a>, range: Range<usize>, text: &'a str) -> Event<'a> {
    let width = match event {
        Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => 1,
        Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => 2,
        _ => return event,
    };
    let [before, span, after] = [0..range.start, range.clone(), range.end..text.len()]
        .map(|part| text.get(part).unwrap_or_default());
    let is_code = before.ends_with(|c: char| c.is_ascii_alphanumeric() || "/.".contains(c))
        || (width == 1 && after.starts_with(|c: char| c.is_ascii_alphanumeric()))
        || (span.starts_with("__") && !span.contains(char::is_whitespace));
    span.get(..width).filter(|_| is_code).map_or(event, |marks| Event::Text(marks.into()))
}

#[derive(Default)]
struct Reader {
    document: Document,
    /// The next number of each open list, if it has numbers.
    lists: Vec<Option<u64>>,
    quotes: usize,
    /// A bullet has just been written, and what follows belongs on its line.
    after_bullet: bool,
}

impl Reader {
    fn event<'a>(&mut self, event: Event<'a>, rest: &mut impl Iterator<Item = Event<'a>>) {
        let after_bullet = std::mem::take(&mut self.after_bullet);
        match event {
            Event::Start(Tag::Paragraph | Tag::HtmlBlock) if !after_bullet => self.begin_line(2),
            Event::Start(Tag::Heading { .. }) => {
                self.begin_line(2);
                self.open(Style::Bold);
            }
            Event::Start(Tag::Strong) => self.open(Style::Bold),
            Event::Start(Tag::Emphasis) => self.open(Style::Italic),
            Event::Start(Tag::Strikethrough) => self.open(Style::Strike),
            Event::End(
                TagEnd::Heading(_) | TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough,
            ) => drop(self.document.open.pop()),
            Event::Start(Tag::BlockQuote(_)) => self.quotes += 1,
            Event::End(TagEnd::BlockQuote(_)) => self.quotes -= 1,
            Event::Start(Tag::List(first)) => {
                if self.lists.is_empty() {
                    self.document.paragraph();
                }
                self.lists.push(first);
            }
            Event::End(TagEnd::List(_)) => drop(self.lists.pop()),
            Event::Start(Tag::Item) => self.item(),
            Event::Start(Tag::CodeBlock(kind)) => {
                self.document.styled(Style::Block(language(&kind)), &text_of(rest));
            }
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                self.link(&dest_url, &text_of(rest));
            }
            Event::Start(Tag::Table(_)) => Table::read(rest).write(&mut self.document),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                _ = self.document.text(&text);
            }
            Event::Code(code) => _ = self.document.styled(Style::Code, &code),
            Event::SoftBreak | Event::HardBreak => self.begin_line(1),
            Event::Rule => _ = self.document.paragraph().text("———"),
            Event::TaskListMarker(done) => {
                _ = self.document.text(if done { "☑ " } else { "☐ " });
            }
            _ => {}
        }
    }

    fn open(&mut self, style: Style) {
        self.document.open.push(Mark { style, start: self.document.words.len() });
    }

    fn begin_line(&mut self, breaks: usize) {
        let had = self.document.gap.matches('\n').count().min(2);
        self.document.gap = "\n".repeat(breaks.max(had));
        self.document.text(&"│ ".repeat(self.quotes.min(MAX_DEPTH)));
        self.document.text(&"  ".repeat(self.lists.len().min(MAX_DEPTH)));
    }

    fn item(&mut self) {
        let number = self.lists.pop().flatten();
        self.begin_line(1);
        self.lists.push(number.map(|it| it + 1));
        self.document.text(&number.map_or("• ".to_owned(), |number| format!("{number}. ")));
        self.after_bullet = true;
    }

    /// Any other kind of target could mention someone, or is a path that means nothing to a phone.
    fn link(&mut self, target: &str, label: &str) {
        let url =
            url::Url::parse(target).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url
            .map(String::from)
            .filter(|it| it.len() <= MAX_URL_BYTES && !it.contains(['|', '`', '\\']));
        match url {
            _ if label.trim().is_empty() || label == target => self.document.text(target),
            Some(url) => self.document.styled(Style::Link(url), label),
            None => self.document.text(&format!("{label} ({target})")),
        };
    }
}

fn language(kind: &CodeBlockKind<'_>) -> String {
    let CodeBlockKind::Fenced(info) = kind else { return String::new() };
    info.chars().take_while(|c| c.is_ascii_alphanumeric() || "+#-".contains(*c)).take(20).collect()
}

/// The text up to the end of the element that has just begun, with the target of each link in it.
pub(super) fn text_of<'a>(events: &mut impl Iterator<Item = Event<'a>>) -> String {
    let mut text = String::new();
    let mut open = Vec::new();
    for event in events {
        match event {
            Event::Start(tag) => open.push(tag),
            Event::End(_) => match open.pop() {
                None => break,
                Some(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                    if !text.ends_with(&*dest_url) =>
                {
                    text.extend([" (", &dest_url, ")"]);
                }
                Some(_) => {}
            },
            Event::Text(part) | Event::Code(part) | Event::InlineHtml(part) => text.push_str(&part),
            _ => text.push(' '),
        }
    }
    text
}

/// Takes out the lines `MEDIA:<path>` that are not in code. Returns the rest, and the paths.
pub fn take_media(text: &str) -> (String, Vec<PathBuf>) {
    if !text.contains("MEDIA:") {
        return (text.to_owned(), Vec::new());
    }
    let blocks = Parser::new_ext(text, OPTIONS).into_offset_iter();
    let code: Vec<_> = blocks
        .filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(_))))
        .map(|(_, range)| range)
        .collect();
    let mut rest = String::new();
    let mut paths = Vec::new();
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        end += line.len();
        let path =
            line.trim().strip_prefix("MEDIA:").map(|path| path.trim().trim_matches(['`', '"']));
        match path.filter(|path| !path.is_empty() && !path.contains("://")) {
            Some(path) if !code.iter().any(|range| range.contains(&(end - 1))) => {
                paths.push(path.into());
            }
            _ => rest.push_str(line),
        }
    }
    (rest, paths)
}
