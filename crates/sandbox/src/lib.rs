//! Bubblewrap sandboxes, for coding agents and for the commands of Drover's own tools.
//!
//! A [`Policy`] says what each path is inside a sandbox, and what network the sandbox has. Every
//! path is the same inside as outside, so code that runs outside can hold itself to a policy too.
//! A policy begins in one of two ways:
//!
//! - [`Policy::whole_machine`] is for an agent, which needs the user's toolchains. Everything is
//!   readable until it is hidden. So the sandbox also needs `init`, the first program inside, which
//!   closes what mounts cannot, and a `monitor` outside, which watches the guarded files and
//!   serves the `proxy`.
//! - [`Policy::system_only`] is for a tool's command. Only the system's programs are there until
//!   more is mounted, and there is no network.

#![cfg_attr(not(target_os = "linux"), allow(unused, reason = "no sandbox is made there"))]

mod blocked;
mod gate;
mod git;
mod git_directory;
mod init;
#[cfg(target_os = "linux")]
mod monitor;
mod placeholder;
mod policy;
mod proxy;
mod read_only;
mod toolchains;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use drover_domain::{Failure, FailureKind, HarnessId, PermissionProfile, SandboxPolicy};
use drover_process::{
    Child, Command, Environment, HelperError, Helpers, Pipes, Program, SpawnError, Spawner,
};

pub use self::gate::HostGate;
pub use self::init::init_if_asked;
pub use self::placeholder::Absent;
use self::policy::{Base, Network};
pub use self::policy::{Entry, Mount, Policy};
pub use self::read_only::keep_from_writing;
pub use self::toolchains::registries;

const ISOLATION: [&str; 5] =
    ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"];
/// The variables that a command begins with in a [`Policy::system_only`] sandbox.
const SYSTEM_VARIABLES: [(&str, &str); 3] = [
    ("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
    ("HOME", "/tmp"),
    ("LANG", "C.UTF-8"),
];
const TRIAL_TIMEOUT: Duration = Duration::from_secs(20);

/// Why a sandbox cannot be made. Each message completes the sentence of [`refusal`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("only Linux has one")]
    Unsupported,
    #[error("bwrap is not on the PATH. Install the package bubblewrap")]
    NoBubblewrap,
    #[error("bwrap cannot make one here ({0}). Allow unprivileged user namespaces")]
    Bubblewrap(String),
    #[error(
        "{0} is a link, which the agent could replace. Put what it leads to in its place, or name \
         it in acp.sandbox.writable to go without that protection"
    )]
    Link(PathBuf),
    #[error("{path} cannot be prepared for it ({source}). Fix that")]
    Path { path: PathBuf, source: io::Error },
    #[error("it must read {file} to protect git's hooks, but git {problem}. Fix that")]
    GitConfig { file: PathBuf, problem: String },
}

/// Why a command did not start in a sandbox.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the sandbox's protected files could not be watched: {0}")]
    Monitor(io::Error),
    #[error(transparent)]
    Spawn(#[from] SpawnError),
}

impl Error {
    fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Path { path: path.to_owned(), source }
    }
}

/// Tells the user why the sandbox that the config key or flag `setting` asks for cannot be had.
pub fn refusal(setting: &str, why: &dyn fmt::Display) -> Failure {
    FailureKind::Policy.because(format!(
        "{setting} asks for a sandbox, and {why}, or turn it off. Nothing was run."
    ))
}

/// The same for a reason that no agent can cause. Only then may a profile go without its sandbox.
pub fn absence(setting: &str, why: &dyn fmt::Display) -> Failure {
    if setting == PermissionProfile::ApproveSandboxed.as_str() {
        return FailureKind::NoSandbox.because(format!("There is no sandbox, because {why}."));
    }
    refusal(setting, why)
}

/// Fails if `folder` holds the home folder.
pub fn check_folder(setting: &str, folder: &Path, env: &Environment) -> Result<(), Failure> {
    let home = env.get("HOME").and_then(|it| std::fs::canonicalize(it).ok());
    if home.is_none_or(|it| !it.starts_with(folder)) {
        return Ok(());
    }
    let folder = folder.display();
    let why = format!(
        "{folder} holds your home folder, whose files run at each login. Work in a project's folder"
    );
    Err(absence(setting, &why))
}

/// Confines other programs as an agent is confined.
#[async_trait]
pub trait Confiner: Send + Sync {
    /// The sandbox that this harness would have in the command's folder, but for its own files and
    /// its model. It sets the variables that the command needs in there.
    async fn confine(
        &self,
        harness: &HarnessId,
        settings: &SandboxPolicy,
        command: &mut Command,
    ) -> Result<Arc<Sandbox>, Failure>;
}

/// A finished policy, ready to run commands.
#[derive(Debug)]
pub struct Sandbox {
    bwrap: PathBuf,
    /// Drover's own executable, which is also the sandbox's init.
    init: PathBuf,
    spawner: Spawner,
    policy: Policy,
}

impl Sandbox {
    pub fn new(mut policy: Policy, helpers: &Helpers) -> Result<Arc<Self>, Error> {
        let bwrap = Self::find_bubblewrap(&helpers.env)?;
        let init = on_disk(helpers.spawner.executable());
        if policy.base == Base::WholeMachine {
            policy.guard_target(&bwrap)?;
            policy.guard_target(&init)?;
            policy.leave_out_hidden_files();
            #[cfg(target_os = "linux")]
            policy.hide_sockets();
        }
        Ok(Arc::new(Self { bwrap, init, spawner: helpers.spawner.clone(), policy }))
    }

    pub fn find_bubblewrap(env: &Environment) -> Result<PathBuf, Error> {
        if !cfg!(target_os = "linux") {
            return Err(Error::Unsupported);
        }
        env.find_program("bwrap", Path::new("/")).ok_or(Error::NoBubblewrap)
    }

    /// As [`try_empty`](Self::try_empty), but a bwrap that has worked once is not tried again.
    pub async fn check_machine(helpers: &Helpers) -> Result<(), Error> {
        static WORKING: OnceLock<PathBuf> = OnceLock::new();
        let bwrap = Self::find_bubblewrap(&helpers.env)?;
        if WORKING.get() != Some(&bwrap) {
            Self::try_empty(helpers).await?;
            WORKING.get_or_init(|| bwrap);
        }
        Ok(())
    }

    /// Runs `true` in an empty sandbox, to learn whether this machine can make one at all.
    pub async fn try_empty(helpers: &Helpers) -> Result<(), Error> {
        let sandbox = Self::new(Policy::system_only(), helpers)?;
        let root = PathBuf::from("/");
        let mut args = sandbox.arguments(&root, &Environment::default());
        args.push("true".into());
        let trial = Program {
            command: sandbox.bwrap.to_string_lossy().into_owned(),
            args: args.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            cwd: root,
            passed: Vec::new(),
            env: Vec::new(),
        };
        helpers.run(&trial, "", TRIAL_TIMEOUT).await.map(drop).map_err(|error| {
            Error::Bubblewrap(match error {
                HelperError::Failed { exit, stderr } => format!("{exit}: {stderr}"),
                error => format!("it {error}"),
            })
        })
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// `None` unless somebody decides on the hosts that it does not know.
    pub fn gate(&self) -> Option<&HostGate> {
        self.policy.proxy()?.gate()
    }

    /// Starts `command` inside the sandbox.
    pub fn spawn(self: &Arc<Self>, command: Command) -> Result<(Child, Pipes), StartError> {
        match self.policy.base {
            #[cfg(target_os = "linux")]
            Base::WholeMachine => {
                let monitor = monitor::SandboxMonitor::new(self).map_err(StartError::Monitor)?;
                Ok(self.spawner.spawn_wrapped(command, Box::new(monitor))?)
            }
            #[cfg(not(target_os = "linux"))]
            Base::WholeMachine => Err(StartError::Monitor(io::ErrorKind::Unsupported.into())),
            Base::SystemOnly => {
                let mut args = self.arguments(&command.cwd, &command.env);
                args.push(command.program.into());
                args.extend(command.args);
                Ok(self.spawner.spawn(Command {
                    program: self.bwrap.clone(),
                    args,
                    cwd: "/".into(),
                    // The command's variables, such as `LD_PRELOAD`, must not reach bwrap itself,
                    // and bwrap's own could be read from inside.
                    env: Environment::default(),
                    owner: command.owner,
                })?)
            }
        }
    }

    /// The arguments of bwrap, up to the program that it is to run. bwrap sets `env` inside.
    fn arguments(&self, cwd: &Path, env: &Environment) -> Vec<OsString> {
        let mut words = ISOLATION.map(OsString::from).to_vec();
        if matches!(self.policy.network, Network::Shared) {
            words.push("--share-net".into());
        }
        words.extend(self.policy.mount_arguments());
        match self.policy.base {
            Base::WholeMachine => {
                words.extend(["--ro-bind".into(), self.init.clone().into(), init::PATH.into()]);
            }
            Base::SystemOnly => {
                words.push("--clearenv".into());
                for (name, value) in SYSTEM_VARIABLES {
                    words.extend(["--setenv", name, value].map(OsString::from));
                }
            }
        }
        for (name, value) in env.iter() {
            words.extend(["--setenv".into(), name.clone(), value.clone()]);
        }
        words.extend(["--chdir".into(), cwd.into(), "--".into()]);
        words
    }
}

/// The file of the running program. After an upgrade the kernel marks its name as deleted, and
/// then the program that replaced it will do.
fn on_disk(executable: &Path) -> PathBuf {
    let path = executable.read_link().ok().filter(|it| it.is_absolute());
    let path = path.unwrap_or_else(|| executable.to_owned());
    path.to_str().and_then(|it| it.strip_suffix(" (deleted)")).map_or(path.clone(), PathBuf::from)
}
