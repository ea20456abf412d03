//! Finds an agent's files in and above a folder. Whatever cannot be checked counts as found.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use drover_process::Environment;

use crate::agents::{Agent, Format, LeavingOut, Reach, Source};
use crate::document::{self, Effects};
use crate::{Finding, Kind, Scan, files, front_matter, repository, up_to_repository};

/// For one source. They also end a walk through links that form a loop.
const MAX_ENTRIES: usize = 5000;
const MAX_BYTES: usize = 8 << 20;
const MAX_FINDINGS: usize = 1000;

impl Agent {
    /// The home folder's own files are the user's settings, and are passed over.
    pub fn scan(&self, folder: &Path, env: &Environment) -> Scan {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        let home = env.get("HOME").and_then(|it| fs::canonicalize(it).ok());
        let top = repository(&folder);
        let mut findings = Vec::new();
        let near: Vec<_> = up_to_repository(&folder).collect();
        let checkout = top.and_then(main_checkout);
        for source in self.sources {
            let places: Vec<&Path> = match source.reach {
                Reach::Repository => near.clone(),
                Reach::Checkout => near.iter().copied().chain(checkout.as_deref()).collect(),
                Reach::Root => folder.ancestors().collect(),
            };
            for place in places.into_iter().filter(|it| Some(*it) != home.as_deref()) {
                let boundary = top.filter(|top| place.starts_with(top)).unwrap_or(place);
                let mut walk = Walk { source, boundary, entries: 0, bytes: 0, found: Vec::new() };
                walk.run(place);
                findings.append(&mut walk.found);
            }
        }
        findings.dedup();
        Scan(findings)
    }
}

fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let pointer = files::text(&worktree.join(".git")).ok()?;
    let own = worktree.join(pointer.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    own.parent().filter(|it| it.ends_with("worktrees"))?.ancestors().nth(2).map(Path::to_owned)
}

struct Walk<'a> {
    source: &'a Source,
    boundary: &'a Path,
    entries: usize,
    bytes: usize,
    found: Vec<Finding>,
}

impl Walk<'_> {
    fn run(&mut self, place: &Path) {
        let mut start = place.to_owned();
        for part in Path::new(self.source.path) {
            start.push(part);
            if !self.is_present(&start) {
                return;
            }
        }
        let Some(ending) = self.source.ending else {
            // A folder of that name, such as a Python environment in `.env`, sets nothing.
            if !start.is_dir() {
                self.judge(&start);
            }
            return;
        };
        let mut pending = Vec::from_iter(start.is_dir().then(|| start.clone()));
        while let Some(folder) = pending.pop() {
            let listed = match fs::read_dir(&folder) {
                Ok(listed) => listed.flatten().take(MAX_ENTRIES + 1),
                Err(error) => {
                    self.unchecked(&folder, &error);
                    continue;
                }
            };
            let mut paths: Vec<_> = listed.map(|it| it.path()).collect();
            paths.sort();
            for path in paths {
                self.entries += 1;
                if self.entries > MAX_ENTRIES || self.bytes > MAX_BYTES {
                    return self.unchecked(&start, &"it holds too much");
                }
                if !self.is_present(&path) || path.ends_with(".gitkeep") {
                    continue;
                }
                if path.is_dir() {
                    pending.push(path);
                } else if path.to_string_lossy().to_lowercase().ends_with(ending) {
                    self.judge(&path);
                }
            }
        }
    }

    /// A link may lead elsewhere for the agent than for us, as one through `/proc/self` does.
    fn is_present(&mut self, path: &Path) -> bool {
        match path.symlink_metadata() {
            Ok(it) if !it.is_symlink() => return true,
            Ok(_) if path.canonicalize().is_ok_and(|it| it.starts_with(self.boundary)) => {
                return true;
            }
            Ok(_) => self.unchecked(path, &"it is a link to no file of the folder"),
            Err(error)
                if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => {}
            Err(error) => self.unchecked(path, &error),
        }
        false
    }

    fn judge(&mut self, file: &Path) {
        match self.effects(file) {
            Ok(effects) => self.note(file, effects),
            Err(why) => self.unchecked(file, &why),
        }
    }

    fn effects(&mut self, file: &Path) -> Result<Effects, String> {
        let text = match self.source.format {
            Format::Program => return Ok(vec![(Kind::Plugin, "can run code".to_owned())]),
            _ => files::text(file).map_err(|error| error.to_string())?,
        };
        self.bytes += text.len();
        let json = || files::parse_json(&text).ok_or("it is not valid JSON");
        Ok(match self.source.format {
            _ if text.trim().is_empty() => Vec::new(),
            Format::Json(keys) => document::judge(&json()?, keys),
            Format::JsonWithIncludes(keys) => {
                let mut effects = document::judge(&json()?, keys);
                if text.contains("{env:") || text.contains("{file:") {
                    effects.push((Kind::Setting, "includes variables or files".to_owned()));
                }
                effects
            }
            Format::Toml(keys) => {
                document::judge(&files::parse_toml(&text).ok_or("it is not valid TOML")?, keys)
            }
            Format::Variables => document::judge_variables(&text),
            Format::Markdown(dialect) => front_matter::judge(&text, dialect),
            Format::Rules | Format::Program => {
                vec![(Kind::AllowRule, "can allow commands unasked".to_owned())]
            }
        })
    }

    fn unchecked(&mut self, file: &Path, why: &dyn std::fmt::Display) {
        self.note(file, vec![(Kind::Unknown, format!("could not be checked, as {why}"))]);
    }

    fn note(&mut self, file: &Path, effects: Effects) {
        for (kind, effect) in effects {
            let is_unavoidable = match self.source.leaving_out {
                LeavingOut::Possible => false,
                LeavingOut::ExceptPlugins => matches!(kind, Kind::Plugin | Kind::Unknown),
                LeavingOut::Impossible => true,
            };
            if self.found.len() < MAX_FINDINGS || !self.found.iter().any(|it| it.kind == kind) {
                self.found.push(Finding { file: file.to_owned(), kind, effect, is_unavoidable });
            }
        }
    }
}
