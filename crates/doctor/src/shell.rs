//! The commands that fix things. A path or a key stays one word in them, whatever it holds.

use std::path::Path;

use drover_config::Config;

pub fn word(text: &str) -> String {
    // Only a NUL cannot be quoted, and no path or argument has one.
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

pub fn path(path: &Path) -> String {
    word(&path.to_string_lossy())
}

pub fn edit(file: &Path, line: Option<usize>) -> String {
    let line = line.map(|line| format!("+{line} ")).unwrap_or_default();
    format!("${{EDITOR:-vi}} {line}{}", path(file))
}

/// For a fault where only the user can say what was meant.
pub fn edit_config(config: &Config) -> String {
    config.file.as_ref().map_or_else(|| "drover config file".to_owned(), |it| edit(it.path(), None))
}

pub fn set(key: &str, value: &str) -> String {
    format!("drover config set {} {}", word(key), word(value))
}

/// The command that a failure's message gives in backticks.
pub fn named_in(message: &str) -> Option<String> {
    message.split('`').skip(1).step_by(2).find(|it| it.starts_with("drover ")).map(str::to_owned)
}
