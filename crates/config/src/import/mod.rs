//! From OpenClaw's config to ours. It works on the tree as written, so no reference is resolved into
//! the result, and it asks the ordinary loader which keys count, so the two cannot drift apart.

mod acpx;
mod models;
mod paths;
mod people;
mod restrictions;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use drover_domain::PersonId;
use drover_domain::chat::Account;
use serde_json::Value;

pub use self::models::current_model_name;
use crate::edit::failed_on;
use crate::files::disk::make_private;
use crate::keys::path::Step;
use crate::load::source::{Node, folder_of, read_text};
use crate::load::validate::Report;
use crate::secrets::{references, variables};
use crate::settings::CHANNELS;
use crate::{
    ConfigFile, Diagnostic, EditError, IfMissing, Invalid, KeyPath, Manifest, SecretRef,
    expand_home, lock_folder,
};

/// The newest OpenClaw whose keys are known.
pub const KNOWN_OPENCLAW: &str = "2026.9.6";
const HEADER: &str = "// Made by `drover import openclaw`. `drover config validate` checks it.";
/// They describe the file, and are no settings.
const BOOKKEEPING: [&str; 3] = ["$schema", "meta", "wizard"];

pub struct Import {
    /// The config to be, as a draft.
    draft: ConfigFile,
    /// The files that it was read from.
    pub sources: Vec<PathBuf>,
    pub findings: Vec<Finding>,
    /// The people whom OpenClaw has paired, and who belong in the database.
    pub paired: Vec<(Account, PersonId)>,
    /// The version that wrote it, if that is after [`KNOWN_OPENCLAW`].
    pub newer: Option<String>,
    /// What keeps it from being saved.
    pub obstacles: Vec<Diagnostic>,
}

/// It never holds a value, but for a path.
pub struct Finding {
    pub section: Section,
    pub key: KeyPath,
    pub note: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Carried,
    /// A relative path, now absolute.
    Anchored,
    /// A model with a name that OpenClaw has retired, now under its current one.
    Renamed,
    /// Not in OpenClaw's config, and needed here.
    Added,
    LeftOut,
    /// It may restrict something, and we do not have it. It is kept, so every load warns of it.
    Unenforced,
    /// Carried over, and not usable as things are.
    Pending,
}

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("OpenClaw's config cannot be read:{0}\nFix that, or name another file with --from.")]
    Unreadable(#[from] Invalid),
    #[error("--skip names {0}, which is no key of OpenClaw's config.")]
    NothingToSkip(KeyPath),
    #[error("{0} exists, and was left as it is. --force replaces it, and keeps a copy.")]
    Exists(PathBuf),
    #[error(transparent)]
    Unwritten(#[from] EditError),
}

impl Import {
    /// Reads `from`, less the keys in `skip`, for `target`. Nothing is written, and no command is run.
    pub fn plan(
        from: &Path,
        target: &ConfigFile,
        skip: &[KeyPath],
        paired: &[(Account, PersonId)],
    ) -> Result<Self, ImportError> {
        let theirs = ConfigFile::new(from, IfMissing::Fail);
        let source = theirs.source().map_err(Invalid::from)?;
        let mut value = source.to_value();
        if value.as_object().is_none_or(serde_json::Map::is_empty) {
            let error = source.diagnose(KeyPath::default(), "holds no settings");
            return Err(Invalid::from(error).into());
        }
        let mut this = Self {
            draft: target.clone(),
            sources: theirs.files(),
            findings: Vec::new(),
            paired: Vec::new(),
            newer: newer_version(&value),
            obstacles: Vec::new(),
        };
        for key in BOOKKEEPING {
            remove(&mut value, &KeyPath::of(&[key]));
        }
        this.adopt_acpx_agents(&mut value);
        for key in skip {
            remove(&mut value, key).ok_or_else(|| ImportError::NothingToSkip(key.clone()))?;
            this.note(Section::LeftOut, key.clone(), "as --skip says");
        }
        for (key, outcome) in paths::anchor(&mut value, folder_of(theirs.path())) {
            match outcome {
                Ok(note) => this.note(Section::Anchored, key, note),
                Err(problem) => this.obstacles.push(source.diagnose(key, problem)),
            }
        }
        this.rename_legacy_models(&mut value);
        this.leave_out_foreign_plugins(&mut value);
        this.sort_unclaimed(&mut value)?;
        this.check(&value, &source)?;
        this.list_carried(&value);
        let config = this.load(&value)?.config;
        this.adopt_people(&mut value, &config, paired);
        this.load(&value)?;
        Ok(this)
    }

    fn note(&mut self, section: Section, key: KeyPath, note: impl Into<String>) {
        self.findings.push(Finding { section, key, note: note.into() });
    }

    fn load(&mut self, value: &Value) -> Result<Report, Invalid> {
        self.draft = self.draft.drafted(self.draft.path(), format!("{HEADER}\n{value:#}\n"));
        Ok(self.draft.check(&self.draft.source()?))
    }

    fn leave_out_foreign_plugins(&mut self, value: &mut Value) {
        let key = KeyPath::of(&["plugins", "load", "paths"]);
        let Some(Value::Array(folders)) = key.find_mut(value) else { return };
        let is_foreign = |folder: &mut Value| {
            let folder = variables::expand(folder.as_str().unwrap_or_default(), variables::lookup);
            !expand_home(folder.as_ref()).join(Manifest::FILE).exists()
        };
        for folder in folders.extract_if(.., is_foreign) {
            let note = format!("{folder} is no plugin of Drover's, so what it guards is unguarded");
            self.note(Section::LeftOut, key.clone(), note);
        }
    }

    /// Takes out what has no effect here, unless it may restrict something.
    fn sort_unclaimed(&mut self, value: &mut Value) -> Result<(), Invalid> {
        let report = self.load(value)?;
        for (key, meant) in report.unclaimed {
            let written = key.find(value).unwrap_or(&Value::Null);
            let restricts = |key| restrictions::may_restrict(key, written);
            if is_channels_gate(&key) && written.get("enabled") == Some(&Value::Bool(false)) {
                continue;
            }
            if restricts(&key) || meant.as_ref().is_some_and(restricts) {
                self.note(Section::Unenforced, key, "");
            } else {
                let note = why_left_out(&key, written);
                remove(value, &key);
                self.note(Section::LeftOut, key, note);
            }
        }
        Ok(())
    }

    /// A fault in a reference lies with this shell or this machine, and the config may well be right.
    fn check(&mut self, value: &Value, source: &Node) -> Result<(), Invalid> {
        let report = self.load(value)?;
        let is_claimed = |path: &KeyPath| report.unclaimed.iter().all(|(key, _)| key != path);
        for Diagnostic { path, message, .. } in report.errors {
            if is_claimed(&path) && path.find(value).is_some_and(holds_reference) {
                self.note(Section::Pending, path, message);
            } else {
                self.obstacles.push(source.diagnose(path, message));
            }
        }
        for Diagnostic { path, message, .. } in report.warnings {
            if is_claimed(&path) {
                self.note(Section::Pending, path, message);
            }
        }
        for room in restrictions::rooms_by_name(value) {
            self.note(
                Section::Pending,
                room,
                "NOT ENFORCED: only ids count, so give the chat's id",
            );
        }
        for (account, settings) in &report.config.accounts {
            if let (Some(key), Ok(path)) = (&settings.unenforceable, account.config_path().parse())
            {
                self.note(Section::Pending, path, format!("does not start while {key} is set"));
            }
        }
        Ok(())
    }

    /// Two levels say enough, and a line holds them.
    fn list_carried(&mut self, value: &Value) {
        for (name, section) in value.as_object().into_iter().flatten() {
            let key = KeyPath::of(&[name]);
            let is_in_force = |key: &KeyPath| {
                !self.findings.iter().any(|it| it.section == Section::Unenforced && it.key == *key)
            };
            let parts: Vec<_> = key.keys_in(value).filter(|it| is_in_force(&key.key(it))).collect();
            if is_in_force(&key) && (!section.is_object() || !parts.is_empty()) {
                self.note(Section::Carried, key, parts.join(", "));
            }
        }
    }

    /// Whether saving it would replace another config.
    pub fn would_replace(&self) -> bool {
        let path = self.draft.path();
        path.symlink_metadata().is_ok()
            && read_text(path).ok().as_ref() != self.draft.drafts.get(path)
    }

    /// Returns where the config that it replaced now is.
    pub fn save(&self, may_replace: bool) -> Result<Option<PathBuf>, ImportError> {
        let path = self.draft.path();
        let _lock = lock_folder(folder_of(path)).map_err(failed_on(path))?;
        let copy = match self.would_replace() {
            true if !may_replace => return Err(ImportError::Exists(path.to_owned())),
            true => Some(back_up(path).map_err(failed_on(path))?),
            false => None,
        };
        make_private(path).map_err(failed_on(path))?;
        self.draft.save_drafts()?;
        Ok(copy)
    }
}

fn back_up(file: &Path) -> io::Result<PathBuf> {
    let name = format!("{}.", file.file_name().unwrap_or_default().display());
    let mut copy =
        tempfile::Builder::new().prefix(&name).suffix(".bak").tempfile_in(folder_of(file))?;
    copy.write_all(&std::fs::read(file)?)?;
    copy.as_file().sync_all()?;
    Ok(copy.keep()?.1)
}

fn remove(value: &mut Value, key: &KeyPath) -> Option<Value> {
    let (parent, Step::Key(name)) = key.split_last()? else { return None };
    parent.find_mut(value)?.as_object_mut()?.shift_remove(name)
}

/// In OpenClaw a channel is a plugin, and the loader heeds that one's switch.
fn is_channels_gate(key: &KeyPath) -> bool {
    matches!(key.names()[..], ["plugins", "entries", id] if CHANNELS.contains(&id))
}

fn why_left_out(key: &KeyPath, value: &Value) -> String {
    match key.names()[..] {
        _ if is_channels_gate(key) => "the channel is built in".to_owned(),
        ["channels", _] => {
            "Drover has no such channel; `drover onboard` connects another".to_owned()
        }
        ["plugins", "entries", _] => {
            "OpenClaw's plugins do not run here, nor do their hooks".to_owned()
        }
        ["env"] => {
            let env = KeyPath::default();
            let vars = KeyPath::of(&["vars"]);
            let names = env.keys_in(value).chain(vars.keys_in(value));
            let names: Vec<_> = names.filter(|name| variables::is_name(name)).collect();
            format!("set its variables in Drover's environment: {}", names.join(", "))
        }
        _ => String::new(),
    }
}

fn holds_reference(value: &Value) -> bool {
    SecretRef::of(value).is_some() || !references::variables_in(value.clone()).is_empty()
}

fn newer_version(value: &Value) -> Option<String> {
    let numbers = |version: &str| -> Vec<u32> {
        let parts = version.trim().trim_start_matches('v').split(['.', '-', '+']);
        parts.take(3).map_while(|part| part.parse().ok()).collect()
    };
    let version = value.pointer("/meta/lastTouchedVersion")?.as_str()?;
    (numbers(version) > numbers(KNOWN_OPENCLAW)).then(|| version.to_owned())
}
