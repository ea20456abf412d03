//! Starts an agent with a folder's settings or without them, and under `strict` and `deny-all`
//! without any allow rules. Each agent needs its own means for that, in a file of its name.

mod claude;
mod codex;
mod copilot;
mod gemini;
mod instructions;
mod opencode;
mod own_files;
mod qwen;
mod remote;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use drover_domain::{Failure, FailureKind, Notice, Trust};
use drover_folder_settings::{Agent, Scan, agents};
use drover_process::Environment;
use serde_json::Value;

pub use self::remote::guard;
use crate::catalogue::ROWS;
use crate::launch::{AcpHarness, Purpose, StartRequest};

#[derive(Debug)]
pub struct Handling {
    agent: &'static Agent,
    prepare: fn(&Start<'_>, &mut Environment, &mut Adjustments) -> io::Result<()>,
    remote: remote::RemoteHandling,
}

pub static CLAUDE: Handling = Handling {
    agent: &agents::CLAUDE,
    prepare: claude::prepare,
    remote: remote::RemoteHandling::AlwaysWithout,
};
pub static CODEX: Handling = Handling {
    agent: &agents::CODEX,
    prepare: codex::prepare,
    remote: remote::RemoteHandling::AlwaysWithout,
};
pub static GEMINI: Handling = Handling {
    agent: &agents::GEMINI,
    prepare: gemini::prepare,
    remote: remote::RemoteHandling::Tell(gemini::TRUST),
};
pub static OPENCODE: Handling =
    Handling { prepare: opencode::prepare, ..as_it_is(&agents::OPENCODE) };
pub static QWEN: Handling = Handling { prepare: qwen::prepare, ..as_it_is(&agents::QWEN) };
pub static COPILOT: Handling = Handling {
    agent: &agents::COPILOT,
    prepare: copilot::prepare,
    remote: remote::RemoteHandling::RefuseUnavoidable,
};
pub static CURSOR: Handling = as_it_is(&agents::CURSOR);
pub static DROID: Handling = as_it_is(&agents::DROID);
pub static IFLOW: Handling = as_it_is(&agents::IFLOW);
pub static KILO: Handling = as_it_is(&agents::KILO);
pub static KIMI: Handling = as_it_is(&agents::KIMI);
pub static KIRO: Handling = as_it_is(&agents::KIRO);

const fn as_it_is(agent: &'static Agent) -> Handling {
    Handling { agent, prepare: |_, _, _| Ok(()), remote: remote::RemoteHandling::RefuseAny }
}

/// What becomes of the folder's settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SettingsUse {
    Trusted,
    /// It is not trusted, and has only harmless ones, which the agent may take as they are now.
    Harmless,
    LeftOut,
}

/// One start, as far as it bears on settings.
struct Start<'a> {
    request: &'a StartRequest,
    settings_use: SettingsUse,
    scan: Scan,
    allow_rules_count: bool,
    /// Behind a launcher, where no file of ours or of the user's home is in reach.
    is_far: bool,
    /// The agent's folder, as its own machine calls it.
    cwd: &'a Path,
    /// Drover's variables and the config's, which say where the user's settings are.
    users: Environment,
    /// Where the files go that we make for the agent.
    own: PathBuf,
}

/// What a start needs besides variables.
#[derive(Default)]
pub struct Adjustments {
    pub args: Vec<OsString>,
    /// Folders of ours that a sandbox must show.
    pub shown: Vec<PathBuf>,
    /// For the `_meta` of the session.
    pub meta: Value,
    /// Another spelling of the session's folder.
    pub cwd: Option<PathBuf>,
    /// The folder's instructions, for an agent that now reads none.
    pub instructions: Option<String>,
    pub servers: Servers,
    pub notices: Vec<Notice>,
    pub watch: Option<Watch>,
}

/// What the agent does with the MCP servers that it is given.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Servers {
    #[default]
    Started,
    StartedInAnotherFolder,
    Ignored,
}

/// An agent that takes harmless settings could also take up others that appear while it runs.
pub struct Watch {
    agent: &'static Agent,
    folder: PathBuf,
    users: Environment,
}

impl Watch {
    pub fn finds_settings(&self) -> bool {
        !self.agent.scan(&self.folder, &self.users).is_empty()
    }
}

impl AcpHarness {
    /// A harness of the user's own that runs a known agent is handled as that one.
    pub fn handling(&self) -> Option<&'static Handling> {
        self.row.folder.or_else(|| {
            let settings = self.settings()?;
            let args = settings.args.iter().flatten().map(String::as_str);
            let words: Vec<_> = settings.command.as_deref().into_iter().chain(args).collect();
            let agent = Agent::named_in(&words.join(" "))?;
            ROWS.iter().filter_map(|row| row.folder).find(|it| std::ptr::eq(it.agent, agent))
        })
    }

    /// Behind a launcher this sees the folder here, which is often the same as the one there.
    pub fn scan(&self, folder: &Path) -> Scan {
        let Some(Handling { agent, remote, .. }) = self.handling() else { return Scan::default() };
        let scan = agent.scan(folder, &self.users_environment());
        let cannot_leave_out =
            self.remote().is_some() && *remote == remote::RemoteHandling::RefuseAny;
        if cannot_leave_out { scan.all_unavoidable() } else { scan }
    }

    /// The records on this machine say nothing of a folder on another.
    pub fn recorded_trust(&self, folder: &Path) -> Option<Trust> {
        let handling = self.handling().filter(|_| self.remote().is_none())?;
        handling.agent.recorded(folder, &self.users_environment())
    }

    /// Sets in `env` what the request's trust and profile call for, and returns the rest.
    pub fn adjust(
        &self,
        request: &StartRequest,
        cwd: &Path,
        env: &mut Environment,
    ) -> Result<Adjustments, Failure> {
        let mut adjustments = Adjustments::default();
        let is_far = self.remote().is_some();
        let Some(handling) = self.handling() else { return Ok(adjustments) };
        let is_session = request.purpose == Purpose::Session;
        let scan = if is_far && !is_session { Scan::default() } else { self.scan(&request.cwd) };
        let is_distrusted = || self.recorded_trust(&request.cwd) == Some(Trust::Untrusted);
        let settings_use = match request.trust {
            Trust::Trusted => SettingsUse::Trusted,
            Trust::Untrusted if scan.is_empty() && !is_far && !is_distrusted() => {
                SettingsUse::Harmless
            }
            Trust::Untrusted => {
                scan.check_avoidable(self.id.as_str(), &request.cwd)?;
                SettingsUse::LeftOut
            }
        };
        let start = Start {
            request,
            settings_use,
            scan,
            allow_rules_count: request.allow_rules_count(),
            is_far,
            cwd,
            users: self.users_environment(),
            own: self.context.paths.agent(&request.agent),
        };
        adjustments.watch = (settings_use == SettingsUse::Harmless).then(|| Watch {
            agent: handling.agent,
            folder: request.cwd.clone(),
            users: start.users.clone(),
        });
        (handling.prepare)(&start, env, &mut adjustments).map_err(|error| {
            FailureKind::Launch.because(format!(
                "The settings for {} could not be prepared in {}: {error}. Fix that, and run again.",
                self.id,
                start.own.display()
            ))
        })?;
        Ok(adjustments)
    }
}

/// Tables are merged, lists are joined, and any other value is replaced.
pub fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (_, Value::Null) => {}
        (Value::Object(table), Value::Object(more)) => {
            for (key, value) in more {
                merge(table.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(list), Value::Array(more)) => list.extend(more),
        (into, more) => *into = more,
    }
}

/// Adds to a variable that holds settings as JSON.
fn merge_into_variable(env: &mut Environment, name: &str, more: Value) {
    let given =
        env.get(name).and_then(|it| drover_folder_settings::files::parse_json(it.to_str()?));
    let mut all = given.unwrap_or_default();
    merge(&mut all, more);
    env.set(name, all.to_string());
}
