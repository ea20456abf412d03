//! Other people's programs run only where they can reach nothing: no network, no real home.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use drover_testkit::Served;
use procfs::process::{Process, all_processes};
use serde_json::json;
use tempfile::TempDir;

use crate::tools;

const INSIDE: &str = "DROVER_XTASK_ISOLATED";

pub fn is_inside() -> bool {
    std::env::var_os(INSIDE).is_some()
}

/// Runs this same command again in a network namespace that has only loopback.
pub fn rerun_inside() -> Result<()> {
    let unprivileged = !rustix::process::geteuid().is_root();
    tools::run(
        Command::new("unshare")
            .args(unprivileged.then_some("--map-root-user"))
            .arg("--net")
            .arg(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .env(INSIDE, "1"),
    )
}

/// Checks the isolation, and adopts orphans so that none can go unnoticed.
pub fn settle_in() -> Result<()> {
    let interfaces: Vec<_> = procfs::net::dev_status()?.into_keys().collect();
    ensure!(interfaces == ["lo"], "the namespace has more than loopback: {interfaces:?}");
    tools::run(Command::new("ip").args(["link", "set", "lo", "up"]))
        .context("iproute2 is needed")?;
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// The live processes below `root`.
pub fn descendants(root: i32) -> Vec<Process> {
    let mut others: Vec<_> =
        all_processes().unwrap().flatten().filter_map(|it| Some((it.stat().ok()?, it))).collect();
    let (mut found, mut parents) = (Vec::new(), vec![root]);
    while let Some(parent) = parents.pop() {
        for (stat, process) in others.extract_if(.., |(stat, _)| stat.ppid == parent) {
            parents.push(stat.pid);
            found.extend(drover_testkit::is_alive(stat.pid).then_some(process));
        }
    }
    found
}

pub fn await_all(processes: Vec<Process>) {
    for process in processes {
        drover_testkit::await_exit(process.pid);
    }
}

/// A scratch home with a git repository beside it.
pub struct Scratch {
    root: TempDir,
    path: std::ffi::OsString,
}

impl Scratch {
    pub fn new(peers: &tools::Peers) -> Result<Self> {
        Self::with_path(peers.path())
    }

    /// Beside the build rather than in `/tmp`, which may be memory and would flatter the figures.
    pub fn with_path(path: std::ffi::OsString) -> Result<Self> {
        let scratch = Self { root: TempDir::with_prefix_in("scratch-", tools::target()?)?, path };
        for folder in ["home", "tmp", "repo"] {
            std::fs::create_dir(scratch.root.path().join(folder))?;
        }
        tools::run(scratch.command("git").args(["init", "--quiet"]))?;
        Ok(scratch)
    }

    pub fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    pub fn repo(&self) -> PathBuf {
        self.root.path().join("repo")
    }

    /// The `PATH` of its commands.
    pub fn path(&self) -> &OsStr {
        &self.path
    }

    pub fn write(&self, in_home: &str, text: &str) {
        let file = self.home().join(in_home);
        std::fs::create_dir_all(file.parent().unwrap_or(Path::new("."))).unwrap();
        std::fs::write(file, text).unwrap();
    }

    pub fn serve(&self, drover: Command) -> Served {
        Served::start(drover, &self.home().join(".drover"))
    }

    /// Makes the scripted agent Drover's default.
    pub fn configure_scripted(&self, built: &tools::Built) {
        let agents = json!({ "scripted": { "command": built.scripted_agent } });
        let config = json!({ "acp": { "defaultAgent": "scripted", "agents": agents } });
        self.write(".drover/drover.json5", &config.to_string());
    }

    /// A command in the repository, with nothing of our own environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.repo()).env_clear().env("LANG", "C.UTF-8").env("PATH", &self.path);
        command.env("HOME", self.home()).env("TMPDIR", self.root.path().join("tmp"));
        command
    }
}
