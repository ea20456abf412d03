//! From a policy and an agent's footprint to its sandbox.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use drover_config::{AuthMode, create_private};
use drover_domain::{Endpoint, Failure, FailureKind, McpEndpoint, Network, SandboxPolicy};
use drover_process::sandbox::{Absent, Entry, Error, Layout, Sandbox};
use drover_process::{Command, Spawner};

use crate::footprint::{Folder, Footprint};
use crate::launch::AcpHarness;

/// The user's caches hold programs, so each harness's sandboxes have one of their own.
const CACHES: [(&str, &str); 2] = [("XDG_CACHE_HOME", "cache"), ("npm_config_cache", "npm")];

impl AcpHarness {
    /// The spawner that starts `command` in its sandbox.
    pub fn confine(
        &self,
        policy: &SandboxPolicy,
        command: &mut Command,
        bridges: &[McpEndpoint],
    ) -> Result<Spawner, Failure> {
        let footprint = self.check_sandbox(policy)?;
        let host = &self.host;
        if host
            .env
            .get("HOME")
            .and_then(|it| fs::canonicalize(it).ok())
            .is_some_and(|it| it.starts_with(&command.cwd))
        {
            let why = format!(
                "{} holds your home folder, whose files run at each login. Work in a project's folder",
                command.cwd.display()
            );
            return Err(refused(policy, &why));
        }
        let only = match &policy.network {
            Network::Open => None,
            Network::Only(hosts) => {
                let bridges = bridges.iter().filter_map(|it| it.url.parse().ok());
                Some(
                    models(footprint, command)
                        .into_iter()
                        .chain(bridges)
                        .chain(hosts.clone())
                        .collect(),
                )
            }
        };
        let sandbox = self
            .layout(policy, footprint, command)
            .and_then(|layout| Sandbox::new(layout, only, &host.spawner, &host.env));
        Ok(host.spawner.confined(sandbox.map_err(|error| refused(policy, &error))?))
    }

    /// All that can be refused without a workspace.
    pub fn check_sandbox(&self, policy: &SandboxPolicy) -> Result<&'static Footprint, Failure> {
        Sandbox::find_bubblewrap(&self.host.env).map_err(|error| refused(policy, &error))?;
        if policy.network == Network::Open
            && self.host.config.gateway.auth.mode == Some(AuthMode::None)
        {
            let why = "gateway.auth.mode is none, so the agent could have the gateway act for it. \
                       Give the gateway a token, or set acp.sandbox.network to false";
            return Err(refused(policy, &why));
        }
        self.row.footprint.ok_or_else(|| {
            let why = format!(
                "{} works in a gateway, where none of ours reaches. Confine it there",
                self.id
            );
            refused(policy, &why)
        })
    }

    fn layout(
        &self,
        policy: &SandboxPolicy,
        footprint: &Footprint,
        command: &mut Command,
    ) -> Result<Layout, Error> {
        let (Command { cwd, env, program, args, .. }, host) = (command, &self.host);
        let variable = |name| env.get(name).map(PathBuf::from).filter(|it| it.is_absolute());
        let (home, mut layout) =
            (variable("HOME"), Layout::new(variable("XDG_RUNTIME_DIR").as_deref()));

        layout.write(cwd)?;
        let mut writable: Vec<PathBuf> =
            policy.writable.iter().map(|it| cwd.join(it).components().collect()).collect();
        writable.sort();
        writable.iter().try_for_each(|it| layout.exempt(it))?;

        let (programs, secrets): (Vec<_>, Vec<_>) =
            host.config.trusted.iter().partition(|it| is_program(it));
        let hidden = policy.hidden.iter().map(|it| cwd.join(it));
        for path in
            hidden.chain(secrets.iter().copied().cloned()).chain([host.paths.state().to_owned()])
        {
            layout.hide(&path)?;
        }
        policy.shown.iter().for_each(|it| layout.reveal(it));
        if !layout.is_writable(cwd) {
            let source = std::io::Error::other("it is hidden there, so it cannot be the workspace");
            return Err(Error::Path { path: cwd.clone(), source });
        }

        let search_path = |env: &drover_process::Environment| -> Vec<_> {
            std::env::split_paths(env.get("PATH").unwrap_or_default())
                .filter(|it| it.is_absolute())
                .collect()
        };
        let named = args.iter().map(PathBuf::from).filter(|it| it.is_absolute());
        let mut needed: Vec<_> =
            search_path(env).into_iter().chain(named).chain(home.clone()).collect();
        needed.extend([program.clone(), installation(program)]);
        let prefixes = needed.iter().filter(|it| it.ends_with("bin")).filter_map(|it| it.parent());
        needed.extend(prefixes.map(Path::to_owned).collect::<Vec<_>>());
        needed.sort();
        needed.iter().filter(|it| !it.starts_with("/proc")).for_each(|it| layout.keep_visible(it));

        for folder in footprint.folders {
            folder.path(env).map_or(Ok(()), |path| lend(&mut layout, folder, &path))?;
        }
        let own = host.paths.sandboxes().join(format!("harness-{}", self.id));
        for (variable, name) in CACHES {
            layout.write(&made(own.join(name))?)?;
            env.set(variable, own.join(name));
        }
        env.set("TMPDIR", "/tmp");

        layout.admit_repository(cwd, home.as_deref())?;
        footprint
            .project
            .iter()
            .try_for_each(|(name, absent)| layout.guard(&cwd.join(name), *absent))?;
        let scratch = footprint.project_scratch.map(|name| cwd.join(name));
        if let Some(folder) = scratch.filter(|it| layout.is_writable(it)) {
            layout.guard(&folder, Absent::Folder)?;
            layout.shadow(&folder, |_| Entry::ReadOnly)?;
        }
        let of_folders =
            footprint.folders.iter().filter_map(|it| Some((it.path(env)?, it.settings)));
        let settings =
            of_folders.flat_map(|(path, names)| names.iter().map(move |name| path.join(name)));
        let run_outside =
            search_path(&host.env).into_iter().chain(programs.into_iter().cloned()).chain(settings);
        run_outside.chain([program.clone()]).try_for_each(|path| layout.guard_target(&path))?;
        // A config that is yet to be written would be obeyed all the same.
        secrets.into_iter().try_for_each(|path| layout.guard(path, Absent::File("{}\n")))?;
        Ok(layout)
    }
}

fn lend(layout: &mut Layout, folder: &Folder, path: &Path) -> Result<(), Error> {
    made(path.to_owned())?;
    for name in folder.kept.iter().filter(|it| it.ends_with('/')) {
        made(path.join(name))?;
    }
    if folder.kept != ["*"] {
        return layout.shadow(path, |name| folder.choose(name));
    }
    layout.write(path)?;
    let path = path.canonicalize().unwrap_or_default();
    folder.fresh.iter().try_for_each(|name| layout.make_private(&path.join(name)))
}

fn made(path: PathBuf) -> Result<PathBuf, Error> {
    match create_private(&path) {
        Ok(()) => Ok(path),
        Err(source) => Err(Error::Path { path, source }),
    }
}

/// A plugin's folder counts too. Drover runs these, and the rest it reads.
fn is_program(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|it| it.permissions().mode() & 0o111 != 0 && (it.is_dir() || !is_config(path)))
}

/// On some file systems every file can be run.
fn is_config(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "json" || it == "json5")
}

/// The folder that holds all of a program.
fn installation(program: &Path) -> PathBuf {
    let real = program.canonicalize().unwrap_or_default();
    let packages = real.ancestors().filter(|it| it.ends_with("node_modules")).last();
    packages.or(real.parent()).map(Path::to_owned).unwrap_or_default()
}

/// The vendor's hosts, and each base URL in the agent's variables and in the user's settings for it.
fn models(footprint: &Footprint, Command { env, .. }: &Command) -> Vec<Endpoint> {
    let files = footprint.folders.iter().filter_map(|it| Some((it.path(env)?, it.settings)));
    let files = files.flat_map(|(path, names)| names.iter().map(move |name| path.join(name)));
    let texts = files.filter_map(|it| fs::read_to_string(it).ok());
    let variables =
        env.iter().map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let named = texts.chain(variables).flat_map(|text| base_urls(&text));
    footprint.hosts.iter().filter_map(|it| it.parse().ok()).chain(named).collect()
}

/// In JSON, TOML and files of variables alike, the value is the word after its key.
fn base_urls(text: &str) -> Vec<Endpoint> {
    let lines =
        text.lines().map(str::trim).filter(|it| !it.starts_with('#') && !it.starts_with("//"));
    let words = lines.flat_map(|it| it.split(['"', '\'', '=', ' ', '\t']));
    let words: Vec<_> = words.filter(|it| !matches!(*it, "" | ":")).collect();
    let is_key = |word: &str| word.to_lowercase().replace('_', "").ends_with("baseurl");
    let pairs = words.iter().zip(words.iter().skip(1));
    let values = pairs.filter(|(key, value)| is_key(key) && value.contains("://"));
    values.filter_map(|(_, value)| value.parse().ok()).collect()
}

fn refused(policy: &SandboxPolicy, why: &dyn std::fmt::Display) -> Failure {
    FailureKind::Policy.because(format!(
        "{} asks for a sandbox, and {why}, or turn it off. Nothing was run.",
        policy.setting
    ))
}

/// Tells a sandbox that could not be made from an agent that failed in it.
pub fn explain(policy: &SandboxPolicy, failure: Failure) -> Failure {
    let cause = |program| failure.message.lines().find_map(|it| it.trim().strip_prefix(program));
    match (failure.kind, cause("bwrap: "), cause("sandbox: ")) {
        (FailureKind::AgentExited, Some(cause), _) => refused(
            policy,
            &format!("bwrap cannot make one here ({cause}). Do as `drover doctor` says"),
        ),
        (FailureKind::AgentExited, _, Some(cause)) => {
            refused(policy, &format!("{cause}. Fix that"))
        }
        _ => failure,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_is_found_in_each_kind_of_settings() {
        let text = "\u{feff}{ \"$schema\": \"https://no.test\", \"baseURL\" : \"https://a.test/v1\" }\r\n\
                    base_url='http://b.test:8080'\n# base_url = 'https://no.test'\nX_BASE_URL=https://c.test";
        let found: Vec<_> = base_urls(text).iter().map(ToString::to_string).collect();
        assert_eq!(found, ["a.test", "b.test:8080", "c.test"]);
    }
}
