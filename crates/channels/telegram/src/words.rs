//! A message's words, wherever Telegram keeps them.

use drover_web::Json;
use serde_json::Value;

/// The fields of a rich message's nodes that hold words, in the order in which they are read.
const WORDS: [&str; 7] =
    ["/label", "/summary", "/text", "/alternative_text", "/expression", "/url", "/caption"];

/// One with a list or a table in it has no `text`, but a tree of blocks.
pub fn written(message: &Value) -> Option<String> {
    let marked =
        |text, entities| Some(with_marks(message.at(text).as_str()?, message.list(entities)));
    let plain = marked("/text", "/entities").or_else(|| marked("/caption", "/caption_entities"));
    plain.or_else(|| Some(flat(message.get("rich_message")?).trim().to_owned()))
}

/// Clients take `__`, `**` and their like for formatting, and remove them. In code they matter, so they
/// are written back.
fn with_marks(text: &str, entities: &[Value]) -> String {
    let is_command = text.starts_with('/');
    // Each with its offset in UTF-16 units. An entity comes after those that hold it.
    let mut opening = Vec::new();
    let mut closing = Vec::new();
    for entity in entities {
        let (Some(start), Some(length)) =
            (entity.parsed::<usize>("/offset"), entity.parsed("/length"))
        else {
            continue;
        };
        let both = |mark: &'static str| (mark.to_owned(), mark);
        let (open, close) = match entity.text("/type") {
            // A command or a name that is copied from one of our messages keeps its formatting.
            kind if is_command && (start == 0 || kind == "code") => continue,
            "bold" => both("**"),
            "italic" => both("__"),
            "strikethrough" => both("~~"),
            "spoiler" => both("||"),
            "code" => both("`"),
            "pre" => (format!("```{}\n", entity.text("/language")), "\n```"),
            _ => continue,
        };
        opening.push((start, open));
        closing.push((start.saturating_add(length), close.to_owned()));
    }
    let mut marks: Vec<_> = closing.into_iter().rev().chain(opening).collect();
    marks.sort_by_key(|(offset, _)| *offset);

    let mut marks = marks.into_iter().peekable();
    let (mut typed, mut offset) = (String::new(), 0);
    for c in text.chars() {
        typed.extend(std::iter::from_fn(|| marks.next_if(|it| it.0 <= offset)).map(|it| it.1));
        typed.push(c);
        offset += c.len_utf16();
    }
    typed.extend(marks.map(|it| it.1));
    typed
}

/// The addresses behind linked words, a line each.
pub fn links(message: &Value) -> String {
    let marks = message.list("/entities").iter().chain(message.list("/caption_entities"));
    marks.filter_map(|it| it.at("/url").as_str()).flat_map(|url| ["\n[Link: ", url, "]"]).collect()
}

fn flat(node: &Value) -> String {
    let each = |nodes: &[Value], gap| nodes.iter().map(flat).collect::<Vec<_>>().join(gap);
    match node {
        Value::String(text) => text.clone(),
        Value::Array(pieces) => each(pieces, ""),
        Value::Object(_) => {
            let rows = node.list("/cells").iter().map(|row| each(row.list(""), " | "));
            let lines = ["/blocks", "/items"].iter().flat_map(|it| node.list(it)).map(flat);
            let below = lines.chain(rows).collect::<Vec<_>>().join("\n");
            let parts = WORDS.map(|field| flat(node.at(field))).into_iter().chain([below]);
            parts.filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" ")
        }
        _ => String::new(),
    }
}
