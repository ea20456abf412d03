//! Makes a coding agent's sandbox from the user's settings and from what the agent needs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_config::{AuthMode, create_private};
use drover_domain::{Endpoint, Failure, FailureKind, McpEndpoint, Network, SandboxPolicy};
use drover_process::Command;
use drover_sandbox::{
    Absent, Entry, Error, Policy, Sandbox, absence, check_folder, refusal, registries,
};

use crate::clouds::Setup;
use crate::launch::AcpHarness;
use crate::model_hosts::model_hosts;
use crate::registry::AcpContext;
use crate::sandbox_needs::{Folder, SandboxNeeds};

impl AcpHarness {
    /// Makes the sandbox for `command`, and sets the variables that the agent needs in there.
    pub async fn make_sandbox(
        &self,
        settings: &SandboxPolicy,
        command: &mut Command,
        is_read_only: bool,
        bridges: &[McpEndpoint],
    ) -> Result<Arc<Sandbox>, Failure> {
        let needs = self.check_sandbox(settings)?;
        let mut hosts = model_hosts(needs, &command.env);
        hosts.extend(Setup::read(self.row, &command.env).hosts());
        hosts.extend(bridges.iter().filter_map(|it| it.url.parse().ok()));
        if matches!(settings.network, Network::Asking(_)) {
            let own = self.settings().into_iter().flat_map(|it| it.mcp_servers.values());
            let servers = self.context.config.acp.mcp_servers.values().chain(own);
            hosts.extend(servers.filter_map(|it| it.url.as_ref()?.parse().ok()));
        }
        let mut policy = self.policy(settings, needs, hosts, command).await?;
        if is_read_only {
            policy.freeze(&command.cwd);
        }
        Sandbox::new(policy, &self.context.helpers).map_err(|it| refusal(&settings.setting, &it))
    }

    /// The same for a program that is not the agent, and so gets neither its login nor its model.
    pub async fn make_script_sandbox(
        &self,
        settings: &SandboxPolicy,
        command: &mut Command,
    ) -> Result<Arc<Sandbox>, Failure> {
        let needs = SandboxNeeds { folders: &[], ..*self.check_sandbox(settings)? };
        let policy = self.policy(settings, &needs, Vec::new(), command).await?;
        Sandbox::new(policy, &self.context.helpers).map_err(|it| refusal(&settings.setting, &it))
    }

    /// For `deny-all` with no sandbox, in case the agent writes without asking. It must still be able
    /// to write its own files, so a folder that holds those is left as it is.
    pub async fn keep_from_writing(&self, command: &mut Command) {
        let AcpContext { paths, helpers, .. } = &*self.context;
        let own = helpers.env.get("HOME").map(Path::new).into_iter().chain([paths.state()]);
        if !own.filter_map(|it| it.canonicalize().ok()).any(|it| it.starts_with(&command.cwd)) {
            drover_sandbox::keep_from_writing(command, helpers).await;
        }
    }

    /// `hosts` are reached whatever the settings say.
    async fn policy(
        &self,
        settings: &SandboxPolicy,
        needs: &SandboxNeeds,
        mut hosts: Vec<Endpoint>,
        command: &mut Command,
    ) -> Result<Policy, Failure> {
        let context = &self.context;
        check_folder(&settings.setting, &command.cwd, &context.helpers.env)?;
        // A later failure of bwrap may be an agent's doing, and must not look like this one.
        if settings.is_optional() {
            let works = Sandbox::check_machine(&context.helpers).await;
            works.map_err(|error| absence(&settings.setting, &error))?;
        }
        let mut policy = self
            .file_policy(settings, needs, command)
            .await
            .map_err(|error| refusal(&settings.setting, &error))?;
        match &settings.network {
            Network::Open => policy.allow_any(hosts, &context.helpers.env),
            Network::Only(named) => {
                hosts.extend_from_slice(named);
                policy.allow_only(hosts, &context.helpers.env);
            }
            Network::Asking(named) => {
                hosts.extend(named.iter().cloned().chain(registries()));
                policy.ask_beyond(hosts, &context.helpers.env);
            }
        }
        Ok(policy)
    }

    /// Makes the checks that need no workspace, and returns what the sandbox must leave the agent.
    pub fn check_sandbox(
        &self,
        settings: &SandboxPolicy,
    ) -> Result<&'static SandboxNeeds, Failure> {
        Sandbox::find_bubblewrap(&self.context.helpers.env)
            .map_err(|error| absence(&settings.setting, &error))?;
        if settings.network == Network::Open
            && self.context.config.gateway.auth.mode == Some(AuthMode::None)
        {
            let why = "gateway.auth.mode is none, so the agent could have the gateway act for it. \
                       Give the gateway a token, or set acp.sandbox.network to false";
            return Err(absence(&settings.setting, &why));
        }
        self.row.sandbox_needs.ok_or_else(|| {
            let why = format!(
                "{} works in a gateway, where none of ours reaches. Confine it there",
                self.id
            );
            absence(&settings.setting, &why)
        })
    }

    async fn file_policy(
        &self,
        settings: &SandboxPolicy,
        needs: &SandboxNeeds,
        command: &mut Command,
    ) -> Result<Policy, Error> {
        let Command { cwd, env, program, args, .. } = command;
        let context = &self.context;
        let variable = |name| env.get(name).map(PathBuf::from).filter(|it| it.is_absolute());
        let home = variable("HOME");
        let mut policy = Policy::whole_machine(variable("XDG_RUNTIME_DIR").as_deref());

        policy.write(cwd)?;
        let mut writable: Vec<PathBuf> =
            settings.writable.iter().map(|it| cwd.join(it).components().collect()).collect();
        writable.sort();
        writable.iter().try_for_each(|it| policy.exempt(it))?;

        let (programs, secrets): (Vec<_>, Vec<_>) =
            context.config.trusted.iter().partition(|it| is_program(it));
        let is_own = |path: &&PathBuf| {
            home.as_ref().is_some_and(|home| needs.folders.iter().any(|it| it.is_at(home, path)))
        };
        let hidden = settings.hidden.iter().filter(|it| !is_own(it)).map(|it| cwd.join(it));
        for path in
            hidden.chain(secrets.iter().copied().cloned()).chain([context.paths.state().to_owned()])
        {
            policy.hide(&path)?;
        }
        settings.shown.iter().for_each(|it| policy.reveal(it));
        Setup::read(self.row, env).files().iter().for_each(|it| policy.reveal(it));
        if !policy.is_writable(cwd) {
            let source = std::io::Error::other("it is hidden there, so it cannot be the workspace");
            return Err(Error::Path { path: cwd.clone(), source });
        }

        let search_path = |env: &drover_process::Environment| -> Vec<_> {
            std::env::split_paths(env.get("PATH").unwrap_or_default())
                .filter(|it| it.is_absolute())
                .collect()
        };
        let named = args.iter().map(PathBuf::from).filter(|it| it.is_absolute());
        let mut needed: Vec<_> = search_path(env).into_iter().chain(named).chain(home).collect();
        needed.extend([program.clone(), installation(program)]);
        let prefixes = needed.iter().filter(|it| it.ends_with("bin")).filter_map(|it| it.parent());
        needed.extend(prefixes.map(Path::to_owned).collect::<Vec<_>>());
        needed.sort();
        needed.iter().filter(|it| !it.starts_with("/proc")).for_each(|it| policy.keep_visible(it));

        for folder in needs.folders {
            folder.path(env).map_or(Ok(()), |path| mount_own_folder(&mut policy, folder, &path))?;
        }
        let own = context.paths.sandboxes().join(format!("harness-{}", self.id));
        policy.give_caches(&own, env)?;
        env.set("TMPDIR", "/tmp");

        policy.admit_repository(cwd, &own, env, &context.helpers).await?;
        // A worktree elsewhere is the user's own, and is on one of their branches.
        if context.paths.state().canonicalize().is_ok_and(|it| cwd.starts_with(it)) {
            policy.guard_users_branches()?;
        }
        needs
            .project
            .iter()
            .try_for_each(|(name, absent)| policy.guard(&cwd.join(name), *absent))?;
        let scratch = needs.project_scratch.map(|name| cwd.join(name));
        if let Some(folder) = scratch.filter(|it| policy.is_writable(it)) {
            policy.guard(&folder, Absent::Folder)?;
            policy.shadow(&folder, |_| Entry::ReadOnly)?;
        }
        let settings_files = needs.settings_files(env);
        let run_outside = search_path(&context.helpers.env)
            .into_iter()
            .chain(programs.into_iter().cloned())
            .chain(settings_files);
        run_outside.chain([program.clone()]).try_for_each(|path| policy.guard_target(&path))?;
        // A config that is yet to be written would be obeyed all the same.
        secrets.into_iter().try_for_each(|path| policy.guard(path, Absent::File("{}\n")))?;
        Ok(policy)
    }
}

/// Shows one of the agent's own folders, and lets it write there only what it must keep.
fn mount_own_folder(policy: &mut Policy, folder: &Folder, path: &Path) -> Result<(), Error> {
    made(path.to_owned())?;
    for name in folder.kept.iter().filter(|it| it.ends_with('/')) {
        made(path.join(name))?;
    }
    if folder.kept != ["*"] {
        return policy.shadow(path, |name| folder.choose(name));
    }
    policy.write(path)?;
    let path = path.canonicalize().unwrap_or_default();
    folder.fresh.iter().try_for_each(|name| policy.make_private(&path.join(name)))
}

fn made(path: PathBuf) -> Result<PathBuf, Error> {
    match create_private(&path) {
        Ok(()) => Ok(path),
        Err(source) => Err(Error::Path { path, source }),
    }
}

/// Whether Drover runs this trusted path, as opposed to reading it. A plugin's folder counts as run.
fn is_program(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|it| it.permissions().mode() & 0o111 != 0 && (it.is_dir() || !is_config(path)))
}

/// Tells a config by its name, since on some file systems every file is executable.
fn is_config(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "json" || it == "json5")
}

/// The folder that holds all of a program.
fn installation(program: &Path) -> PathBuf {
    let real = program.canonicalize().unwrap_or_default();
    let packages = real.ancestors().filter(|it| it.ends_with("node_modules")).last();
    packages.or(real.parent()).map(Path::to_owned).unwrap_or_default()
}

/// Tells a sandbox that could not be made from an agent that failed in it.
pub fn explain(settings: &SandboxPolicy, failure: Failure) -> Failure {
    let cause = |program| failure.message.lines().find_map(|it| it.trim().strip_prefix(program));
    match (failure.kind, cause("bwrap: "), cause("sandbox: ")) {
        (FailureKind::AgentExited, Some(cause), _) => refusal(
            &settings.setting,
            &format!("bwrap cannot make one here ({cause}). Do as `drover doctor` says"),
        ),
        (FailureKind::AgentExited, _, Some(cause)) => {
            refusal(&settings.setting, &format!("{cause}. Fix that"))
        }
        _ => failure,
    }
}
