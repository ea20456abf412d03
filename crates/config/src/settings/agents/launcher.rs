//! `acp.agents.<id>.launcher`: how a harness is started on another machine.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use drover_domain::{Backend, Session};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Config, expand_home};

const DEFAULT_SILENCE_SECONDS: u16 = 30;
const MIN_SILENCE_SECONDS: u16 = 5;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Written", into = "Written")]
#[schemars(with = "Written")]
pub struct LauncherSettings {
    pub kind: LauncherKind,
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    folders: IndexMap<PathBuf, PathBuf>,
    pub silence_seconds: u16,
}

#[derive(Debug, Clone)]
pub enum LauncherKind {
    Ssh { destination: String },
    Template { program: String, words: Vec<String> },
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object with `ssh` or `command`")]
struct Written {
    /// The host to run the agent on, written as `ssh` takes it, such as `me@build`.
    ssh: Option<String>,
    /// A command line, such as `docker run -i my-image`, that runs on another machine whatever
    /// Drover adds to its end. No shell runs it.
    command: Option<String>,
    /// Options for `ssh`, or further arguments of `command`. `{cwd}` stands for the session's
    /// workspace, and `{name}` for a name that is new at each start.
    args: Vec<String>,
    /// Environment variables for the launcher itself, which runs on this machine.
    env: IndexMap<String, String>,
    /// Maps each folder on this machine to its path on the other. A folder that is not listed has
    /// the same path on both.
    folders: IndexMap<PathBuf, PathBuf>,
    /// How many seconds the link to the other machine may be silent before the agent is ended. The
    /// default is 30, and the least is 5.
    silence_seconds: Option<u16>,
}

impl TryFrom<Written> for LauncherSettings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let Written { ssh, command, args, env, folders, silence_seconds } = written;
        let kind = match (ssh, command) {
            (Some(destination), None) => LauncherKind::ssh(destination.trim())?,
            (None, Some(line)) => LauncherKind::template(&line)?,
            _ => return Err("give either `ssh`, with a host, or `command`".to_owned()),
        };
        let folders: IndexMap<_, _> =
            folders.into_iter().map(|(here, there)| (expand_home(&here), there)).collect();
        if folders.iter().any(|(here, there)| here.is_relative() || there.is_relative()) {
            return Err("`folders` takes absolute paths, and `~` only for this machine".to_owned());
        }
        let silence_seconds = silence_seconds.unwrap_or(DEFAULT_SILENCE_SECONDS);
        if silence_seconds < MIN_SILENCE_SECONDS {
            return Err(format!("`silenceSeconds` must be at least {MIN_SILENCE_SECONDS}"));
        }
        Ok(Self { kind, args, env, folders, silence_seconds })
    }
}

impl From<LauncherSettings> for Written {
    fn from(
        LauncherSettings { kind, args, env, folders, silence_seconds }: LauncherSettings,
    ) -> Self {
        let (ssh, command) = match kind {
            LauncherKind::Ssh { destination } => (Some(destination), None),
            LauncherKind::Template { program, words } => (
                None,
                shlex::try_join([&program].into_iter().chain(&words).map(String::as_str)).ok(),
            ),
        };
        Self { ssh, command, args, env, folders, silence_seconds: Some(silence_seconds) }
    }
}

impl LauncherKind {
    fn ssh(destination: &str) -> Result<Self, String> {
        if destination.is_empty()
            || destination.starts_with('-')
            || destination.contains(char::is_whitespace)
        {
            return Err("`ssh` takes one host, such as me@build; put options in `args`".to_owned());
        }
        Ok(Self::Ssh { destination: destination.to_owned() })
    }

    fn template(line: &str) -> Result<Self, String> {
        let mut words = shlex::split(line).ok_or("close the quote in `command`")?.into_iter();
        let program = words.next().ok_or("`command` is empty; name a program")?;
        Ok(Self::Template { program, words: words.collect() })
    }
}

impl Config {
    pub fn launcher_of(&self, session: &Session) -> Option<&LauncherSettings> {
        let harness = self.acp.agents.get(&session.harness);
        harness.filter(|_| session.backend == Backend::Acp)?.launcher.as_ref()
    }
}

/// Without its arguments, which may hold anything.
impl fmt::Display for LauncherSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            LauncherKind::Ssh { destination } => write!(f, "`ssh {destination}`"),
            LauncherKind::Template { program, .. } => write!(f, "`{program}`"),
        }
    }
}

impl LauncherSettings {
    pub fn program(&self) -> &str {
        match &self.kind {
            LauncherKind::Ssh { .. } => "ssh",
            LauncherKind::Template { program, .. } => program,
        }
    }

    /// The arguments that the config gives, for a session in `cwd`. A folder stays within its word.
    pub fn arguments(&self, cwd: &Path, name: &str) -> Vec<OsString> {
        let own =
            if let LauncherKind::Template { words, .. } = &self.kind { &**words } else { &[] };
        let fill = |word: &String| {
            let word = word.replace("{name}", name).replace("{cwd}", &cwd.to_string_lossy());
            expand_home(word.as_ref()).into_os_string()
        };
        own.iter().chain(&self.args).map(fill).collect()
    }

    /// The path over there of the canonical `folder`.
    pub fn remote_folder(&self, folder: &Path) -> PathBuf {
        translate(folder, self.pairs())
    }

    /// The path here of a `folder` over there.
    pub fn local_folder(&self, folder: &Path) -> PathBuf {
        translate(folder, self.pairs().map(|(here, there)| (there, here)))
    }

    fn pairs(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        self.folders
            .iter()
            .filter_map(|(here, there)| Some((here.canonicalize().ok()?, there.clone())))
    }
}

/// By the pair whose first is nearest to `folder`.
fn translate(folder: &Path, pairs: impl Iterator<Item = (PathBuf, PathBuf)>) -> PathBuf {
    let matches = pairs.filter_map(|(from, to)| Some((folder.strip_prefix(from).ok()?, to)));
    matches.min_by_key(|(rest, _)| rest.components().count()).map_or_else(
        || folder.to_owned(),
        |(rest, to)| to.components().chain(rest.components()).collect(),
    )
}
