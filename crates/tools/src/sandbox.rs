//! A bubblewrap sandbox: the system's programs, one writable folder, and no network.
//!
//! Each path inside is the same as outside, so the file tools can hold themselves to `mounts`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_config::{Confinement, SandboxScope, WorkspaceAccess, create_private};
use drover_domain::{Failure, FailureKind, WorkerSpec};
use drover_process::{HelperError, Program};

use crate::ToolContext;

#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
    "/etc/alternatives", "/etc/group", "/etc/ld.so.cache", "/etc/localtime", "/etc/passwd",
];
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const TRIAL_DEADLINE: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mount {
    Writable,
    ReadOnly,
    Hidden,
}

pub struct Sandbox {
    pub program: PathBuf,
    /// Where its commands begin.
    pub home: PathBuf,
    /// A later one covers an earlier one.
    pub mounts: Vec<(PathBuf, Mount)>,
    setting: String,
}

impl Sandbox {
    pub fn prepare(
        tool_context: &ToolContext,
        spec: &WorkerSpec,
        Confinement { scope, access, setting }: Confinement,
    ) -> Result<Self, Failure> {
        let program = tool_context.bwrap(&setting)?;
        let unusable =
            |error| unavailable(&setting, &format!("its folder cannot be made ({error})"));
        let state = tool_context.paths.state().canonicalize().map_err(unusable)?;
        let (workspace, mut mounts) = (&spec.cwd, Vec::new());
        match access {
            WorkspaceAccess::Hidden => {}
            WorkspaceAccess::Read => mounts.push((workspace.clone(), Mount::ReadOnly)),
            WorkspaceAccess::Write => {
                let is_exposed = |path: &&PathBuf| {
                    [Ok((*path).clone()), path.canonicalize()]
                        .iter()
                        .flatten()
                        .any(|it| it.starts_with(workspace) && !it.starts_with(&state))
                };
                if let Some(path) = tool_context.config.trusted.iter().find(is_exposed) {
                    let why = format!(
                        "it could change {}, which Drover obeys or runs. Move that out of the workspace",
                        path.display()
                    );
                    return Err(unavailable(&setting, &why));
                }
                // Git would run what its settings name, later and outside.
                let git = Some(workspace.join(".git")).filter(|it| is_itself(it));
                mounts.extend(
                    [(workspace.clone(), Mount::Writable)]
                        .into_iter()
                        .chain(git.map(|it| (it, Mount::ReadOnly))),
                );
            }
        }
        if !mounts.is_empty() {
            let policy = spec.sandbox.clone().unwrap_or_else(|| tool_context.config.tool_sandbox());
            let named = policy.hidden.iter().chain(&tool_context.config.trusted);
            let real = named.filter_map(|path| workspace.join(path).canonicalize().ok());
            let mut hidden: BTreeSet<_> = real.filter(|it| it != workspace).collect();
            hidden.insert(state.clone());
            hidden.retain(|it| it.starts_with(workspace));
            hide(&mut mounts, &hidden);
            let is_covered = |path: &PathBuf| hidden.iter().any(|it| path.starts_with(it));
            let is_ours = |path: &PathBuf| path.starts_with(&state) || hidden.contains(path);
            let shown = policy.shown.into_iter().filter(|it| is_covered(it) && !is_ours(it));
            mounts.extend(shown.map(|it| (it, Mount::ReadOnly)));
            // What lies deeper decides, and of two at one path the later.
            mounts.sort_by(|a, b| a.0.cmp(&b.0));
        }
        let mut home = workspace.clone();
        if access != WorkspaceAccess::Write {
            let own = tool_context.paths.sandboxes().join(match scope {
                SandboxScope::Session => format!("session-{}", spec.key.digest()),
                SandboxScope::Agent => format!("agent-{}", spec.agent),
                SandboxScope::Shared => "shared".to_owned(),
            });
            home = create_private(&own).and_then(|()| own.canonicalize()).map_err(unusable)?;
            mounts.push((home.clone(), Mount::Writable));
        }
        Ok(Self { program, home, mounts, setting })
    }

    /// Those for bwrap, up to the command. The variables reach only that, and not bwrap itself.
    pub fn arguments(&self, cwd: &Path, env: &[(String, String)]) -> Vec<OsString> {
        let words = "--unshare-all --die-with-parent --new-session --cap-drop ALL --clearenv --proc /proc --dev /dev --tmpfs /tmp";
        let mut args: Vec<OsString> = words.split(' ').map(Into::into).collect();
        args.extend(SYSTEM.iter().flat_map(|path| ["--ro-bind-try", path, path]).map(Into::into));
        for (path, mount) in &self.mounts {
            match mount {
                Mount::Writable => args.extend(["--bind".into(), path.into(), path.into()]),
                Mount::ReadOnly => args.extend(["--ro-bind".into(), path.into(), path.into()]),
                Mount::Hidden if path.is_file() => {
                    args.extend(["--ro-bind".into(), "/dev/null".into(), path.into()]);
                }
                Mount::Hidden => args.extend(["--tmpfs".into(), path.into()]),
            }
        }
        let usual = [("PATH", PATH), ("HOME", "/tmp"), ("LANG", "C.UTF-8")];
        let variables = usual
            .into_iter()
            .chain(env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        args.extend(variables.flat_map(|(name, value)| ["--setenv", name, value]).map(Into::into));
        args.extend(["--chdir".into(), cwd.into(), "--".into()]);
        args
    }

    pub fn refused(&self, why: &str) -> Failure {
        unavailable(
            &self.setting,
            &format!("bwrap cannot make one here ({why}). Allow unprivileged user namespaces"),
        )
    }
}

impl ToolContext {
    fn bwrap(&self, setting: &str) -> Result<PathBuf, Failure> {
        self.helpers.env.find_program("bwrap", Path::new("/")).ok_or_else(|| {
            unavailable(setting, "bwrap is not on the PATH. Install the package bubblewrap")
        })
    }

    /// Whether this machine can make a sandbox at all, whatever the session.
    pub async fn try_sandbox(&self, setting: &str) -> Result<(), Failure> {
        let (program, home) = (self.bwrap(setting)?, PathBuf::from("/"));
        let sandbox = Sandbox { program, home, mounts: Vec::new(), setting: setting.to_owned() };
        let args = sandbox.arguments(&sandbox.home, &[]).into_iter().chain(["true".into()]);
        let trial = Program {
            command: sandbox.program.to_string_lossy().into_owned(),
            args: args.map(|word| word.to_string_lossy().into_owned()).collect(),
            cwd: sandbox.home.clone(),
            passed: Vec::new(),
            env: Vec::new(),
        };
        self.helpers.run(&trial, "", TRIAL_DEADLINE).await.map(drop).map_err(|error| match error {
            HelperError::Failed { exit, stderr } => sandbox.refused(&format!("{exit}: {stderr}")),
            error => sandbox.refused(&format!("it {error}")),
        })
    }
}

/// The writable folders above a hidden path become mounts, which cannot be renamed. Otherwise the
/// next command would find the file uncovered under another name.
fn hide(mounts: &mut Vec<(PathBuf, Mount)>, hidden: &BTreeSet<PathBuf>) {
    for path in hidden {
        let above: Vec<_> = path.ancestors().skip(1).collect();
        for folder in above.into_iter().rev() {
            let holder = mounts.iter().rfind(|(it, _)| folder.starts_with(it));
            if holder.is_some_and(|(it, mount)| *mount == Mount::Writable && it != folder) {
                mounts.push((folder.to_owned(), Mount::Writable));
            }
        }
        mounts.push((path.clone(), Mount::Hidden));
    }
}

/// A link would be followed out of the workspace by whoever mounts it.
fn is_itself(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}

fn unavailable(setting: &str, why: &str) -> Failure {
    FailureKind::Policy.because(format!(
        "{setting} asks for a sandbox, and {why}, or turn it off. Nothing was run."
    ))
}
