//! Reading a stranger's files, without waiting for one or filling the memory with it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use jsonc_parser::{CollectOptions, ParseOptions};
use rustix::fs::{Mode, OFlags};
use serde_json::Value;

pub const MAX_BYTES: u64 = 1 << 20;

pub fn text(path: &Path) -> io::Result<String> {
    text_up_to(path, MAX_BYTES)
}

/// Without its byte order mark.
pub fn text_up_to(path: &Path, limit: u64) -> io::Result<String> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    // It may have become a FIFO since.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is larger than {} KiB", limit >> 10)));
    }
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.strip_prefix('\u{feff}').unwrap_or(&text).to_owned())
}

/// Null for a file that is missing or wrong.
pub fn json(path: &Path) -> Value {
    text(path).ok().and_then(|it| parse_json(&it)).unwrap_or_default()
}

/// JSON, which may have comments and trailing commas.
pub fn parse_json(text: &str) -> Option<Value> {
    if let Ok(value) = serde_json::from_str(text) {
        return Some(value);
    }
    // Parsers differ on whether these end a comment.
    if text.replace("\r\n", "\n").contains(['\r', '\u{2028}', '\u{2029}']) {
        return None;
    }
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options).ok()?;
    parsed.value.map(Value::from)
}

pub fn parse_toml(text: &str) -> Option<Value> {
    serde_json::to_value(text.parse::<toml::Table>().ok()?).ok()
}

/// The texts in the list at `pointer`.
pub fn texts_at(settings: &Value, pointer: &str) -> Vec<String> {
    let list = settings.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
    list.filter_map(Value::as_str).map(str::to_owned).collect()
}
