//! What Tab completes: the session's commands, and after `@`, the files in its folder.

use std::path::PathBuf;

use rustyline::completion::Completer;

/// A folder with more entries is not read to its end.
const MAX_ENTRIES: usize = 10_000;

#[derive(Default)]
pub struct Completion {
    pub commands: Vec<String>,
    pub folder: PathBuf,
}

impl Completion {
    /// Hidden files are offered only once their dot has been typed.
    fn files(&self, typed: &str) -> Vec<String> {
        let start = typed.rsplit('/').next().unwrap_or(typed);
        let above = typed.strip_suffix(start).unwrap_or_default();
        let entries = self.folder.join(above).read_dir().into_iter().flatten().flatten();
        let path = |entry: std::fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let is_offered = name.starts_with(start)
                && (start.starts_with('.') || !name.starts_with('.'))
                && !name.contains(char::is_control);
            is_offered
                .then(|| format!("@{above}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
        };
        let mut paths: Vec<_> = entries.take(MAX_ENTRIES).filter_map(path).collect();
        paths.sort();
        paths
    }
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = line.get(..cursor).unwrap_or_default();
        let word = typed.rsplit(char::is_whitespace).next().unwrap_or(typed);
        if let Some(path) = word.strip_prefix('@') {
            return Ok((typed.len() - word.len(), self.files(path)));
        }
        let names = self.commands.iter().map(String::as_str).chain(super::LEAVE);
        let fitting = names.filter(|name| typed.starts_with('/') && name.starts_with(typed));
        Ok((0, fitting.map(str::to_owned).collect()))
    }
}

impl rustyline::Helper for Completion {}
impl rustyline::highlight::Highlighter for Completion {}
impl rustyline::validate::Validator for Completion {}
impl rustyline::hint::Hinter for Completion {
    type Hint = String;
}
