//! The sandbox of a session's tools: the system's programs, one writable folder, and no network.
//!
//! Commands run inside it. The file tools run in Drover, and hold themselves to the same policy.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_config::{Confinement, SandboxScope, WorkspaceAccess, create_private};
use drover_domain::PermissionProfile;
use drover_domain::{Failure, WorkerSpec};
use drover_sandbox::{Error, Mount, Policy, Sandbox, absence, check_folder, refusal};

use crate::ToolContext;

pub struct ToolSandbox {
    pub sandbox: Arc<Sandbox>,
    /// The writable folder, in which commands begin.
    pub home: PathBuf,
    /// The config key or flag that asks for the sandbox.
    setting: String,
}

impl ToolSandbox {
    pub fn prepare(
        context: &ToolContext,
        spec: &WorkerSpec,
        Confinement { scope, access, setting }: Confinement,
    ) -> Result<Self, Failure> {
        let refused = |why: &dyn fmt::Display| refusal(&setting, why);
        Sandbox::find_bubblewrap(&context.helpers.env)
            .map_err(|error| absence(&setting, &error))?;
        if spec.permissions == PermissionProfile::ApproveSandboxed
            && access == WorkspaceAccess::Write
        {
            check_folder(&setting, &spec.cwd, &context.helpers.env)?;
        }
        let unusable = |error| refused(&format!("its folder cannot be made ({error})"));
        let state = context.paths.state().canonicalize().map_err(unusable)?;
        let workspace = &spec.cwd;
        let mut policy = Policy::system_only();
        match access {
            WorkspaceAccess::Hidden => {}
            WorkspaceAccess::Read => policy.mount(workspace, Mount::ReadOnly),
            WorkspaceAccess::Write => {
                let is_exposed = |path: &&PathBuf| {
                    [Ok((*path).clone()), path.canonicalize()]
                        .iter()
                        .flatten()
                        .any(|it| it.starts_with(workspace) && !it.starts_with(&state))
                };
                if let Some(path) = context.config.trusted.iter().find(is_exposed) {
                    return Err(refused(&format!(
                        "it could change {}, which Drover obeys or runs. Move that out of the workspace",
                        path.display()
                    )));
                }
                policy.mount(workspace, Mount::Writable);
                // Git would run what its settings name, later and outside.
                let git = workspace.join(".git");
                if is_canonical(&git) {
                    policy.mount(&git, Mount::ReadOnly);
                }
            }
        }
        if access != WorkspaceAccess::Hidden {
            hide_secrets(&mut policy, context, spec, &state);
        }
        let mut home = workspace.clone();
        if access != WorkspaceAccess::Write {
            let own = context.paths.sandboxes().join(match scope {
                SandboxScope::Session => format!("session-{}", spec.key.digest()),
                SandboxScope::Agent => format!("agent-{}", spec.agent),
                SandboxScope::Shared => "shared".to_owned(),
            });
            home = create_private(&own).and_then(|()| own.canonicalize()).map_err(unusable)?;
            policy.mount(&home, Mount::Writable);
        }
        let sandbox = Sandbox::new(policy, &context.helpers).map_err(|error| refused(&error))?;
        Ok(Self { sandbox, home, setting })
    }

    /// The failure for a bwrap that did not run a command.
    pub fn refused(&self, why: String) -> Failure {
        refusal(&self.setting, &Error::Bubblewrap(why))
    }
}

impl ToolContext {
    /// Fails if this machine cannot make a sandbox at all, whatever the session.
    pub async fn try_sandbox(&self, setting: &str) -> Result<(), Failure> {
        Sandbox::try_empty(&self.helpers).await.map_err(|error| absence(setting, &error))
    }
}

/// Covers Drover's own files and the paths of `sandbox.hide`, where they lie in the workspace.
fn hide_secrets(policy: &mut Policy, context: &ToolContext, spec: &WorkerSpec, state: &Path) {
    let workspace = &spec.cwd;
    let settings = spec.sandbox.clone().unwrap_or_else(|| context.config.tool_sandbox());
    let named = settings.hidden.iter().chain(&context.config.trusted);
    let real = named.filter_map(|path| workspace.join(path).canonicalize().ok());
    let mut hidden: BTreeSet<_> = real.filter(|it| it != workspace).collect();
    hidden.insert(state.to_owned());
    hidden.retain(|it| it.starts_with(workspace));
    for path in &hidden {
        policy.cover(path);
    }
    let is_covered = |path: &Path| hidden.iter().any(|it| path.starts_with(it));
    let stays_hidden = |path: &Path| path.starts_with(state) || hidden.contains(path);
    for path in settings.shown.iter().filter(|it| is_covered(it) && !stays_hidden(it)) {
        policy.reveal(path);
    }
}

/// Whether the path exists and passes no link. bwrap would follow one out of the workspace.
fn is_canonical(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}
