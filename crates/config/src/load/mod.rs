//! From the config's files to a [`Config`].
//!
//! `source` reads the files into one tree that remembers where each key stood. `validate` has its
//! references resolved and turns it into settings, with help from `accounts`, `plugins` and
//! `openclaw`. Each fault on the way becomes a `diagnostic`.

pub mod accounts;
pub mod diagnostic;
pub mod openclaw;
pub mod plugins;
pub mod source;
pub mod validate;

use std::collections::BTreeSet;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::keys::schema::KEYS;
use crate::load::source::{Drafts, Node, Reader, folder_of};
use crate::load::validate::{Report, validate};
use crate::secrets::references;
use crate::{CliBackend, Config, Diagnostic, Invalid, KeyPath, Runner};

/// The main config file, which need not exist yet.
#[derive(Debug, Clone)]
pub struct ConfigFile {
    path: PathBuf,
    if_missing: IfMissing,
    /// The folder of the installed plugins.
    plugins: Option<PathBuf>,
    runner: Option<Runner>,
    pub(crate) drafts: Drafts,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfMissing {
    UseDefaults,
    Warn,
    Fail,
}

#[derive(Debug)]
pub struct Loaded {
    pub config: Config,
    pub warnings: Vec<Diagnostic>,
}

impl ConfigFile {
    pub fn new(path: &Path, if_missing: IfMissing) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self { path, if_missing, plugins: None, runner: None, drafts: Drafts::new() }
    }

    pub fn with_plugins(self, folder: PathBuf) -> Self {
        Self { plugins: Some(folder), ..self }
    }

    /// Without one, a secret that a command gives is loaded as [`SecretRef::MARKER`](crate::SecretRef::MARKER).
    pub fn with_runner(self, runner: Option<Runner>) -> Self {
        Self { runner, ..self }
    }

    /// The config as it would be if `file` held `text`.
    pub(crate) fn drafted(&self, file: &Path, text: String) -> Self {
        let mut this = self.clone();
        this.drafts.insert(file.to_owned(), text);
        this
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn load(&self) -> Result<Loaded, Invalid> {
        let (source, included) = self.read();
        let source = source?;
        let Report { mut config, errors, mut warnings, .. } =
            self.validate(&source, self.runner.clone());
        let named = config
            .installed
            .iter()
            .map(|it| it.folder.clone())
            .chain(config.secrets.paths())
            .chain(config.agents.defaults.cli_backends.values().flat_map(CliBackend::paths))
            .chain(config.tools.media.paths())
            .chain(config.agents.entries.values().flat_map(|it| it.tools.media.paths()))
            .chain(config.codex().path())
            .chain(config.copilot().paths());
        config.trusted = [self.path.clone()].into_iter().chain(included).chain(named).collect();
        config.file = Some(self.clone());
        if self.is_missing() {
            let missing = |message| source.diagnose(KeyPath::default(), message);
            match self.if_missing {
                IfMissing::UseDefaults => {}
                IfMissing::Warn => warnings.push(missing("no such file, so defaults apply")),
                IfMissing::Fail => return Err(missing("no such file").into()),
            }
        }
        if errors.is_empty() { Ok(Loaded { config, warnings }) } else { Err(Invalid(errors)) }
    }

    /// The files whose change would change the config.
    pub fn files(&self) -> Vec<PathBuf> {
        [vec![self.path.clone()], self.read().1].concat()
    }

    /// The value as written, with `${NAME}` unexpanded; else its default, if it has one.
    pub fn get(&self, path: &KeyPath) -> Result<Option<Value>, Invalid> {
        let source = self.source()?;
        let written = source.find(path).or_else(|| source.find(&openclaw::second_home(path)?));
        Ok(written.map(Node::to_value).or_else(|| KEYS.default_of(path)))
    }

    /// The variables that it refers to.
    pub fn variables(&self) -> Result<BTreeSet<String>, Invalid> {
        Ok(references::variables_in(self.source()?.to_value()))
    }

    /// A dangling link is not missing: it is a config that cannot be read.
    pub(crate) fn is_missing(&self) -> bool {
        let error = self.path.symlink_metadata().err();
        error.is_some_and(|error| matches!(error.kind(), NotFound | NotADirectory))
            && !self.drafts.contains_key(&self.path)
    }

    pub(crate) fn source(&self) -> Result<Node, Diagnostic> {
        self.read().0
    }

    /// Also returns the files that it includes.
    fn read(&self) -> (Result<Node, Diagnostic>, Vec<PathBuf>) {
        if self.is_missing() {
            (Ok(Node::empty(&self.path)), Vec::new())
        } else {
            Reader::read(&self.path, &self.drafts)
        }
    }

    pub(crate) fn check(&self, source: &Node) -> Report {
        self.validate(source, None)
    }

    fn validate(&self, source: &Node, runner: Option<Runner>) -> Report {
        validate(source, folder_of(&self.path), self.plugins.as_deref(), runner)
    }
}
