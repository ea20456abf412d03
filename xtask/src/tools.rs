//! Building our programs, and installing other people's.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
pub use drover_testkit::cargo;

const NODE_MAJOR: u32 = 24;

pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}

/// This program runs from `<target>/debug`.
pub fn target() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).context("no target folder")?.to_owned())
}

pub struct Built {
    pub drover: PathBuf,
    pub scripted_agent: PathBuf,
}

impl Built {
    pub fn at(release: bool) -> Result<Self> {
        let folder = target()?.join(if release { "release" } else { "debug" });
        Ok(Self {
            drover: folder.join("drover"),
            scripted_agent: folder.join("examples/scripted-agent"),
        })
    }
}

/// One at a time: built together, the binary would get the features of test dependencies.
pub fn build_release() -> Result<()> {
    let programs = [
        ["-p", "drover-testkit", "--example", "scripted-agent"],
        ["-p", "drover", "--bin", "drover"],
    ];
    programs
        .iter()
        .try_for_each(|program| run(cargo().args(["build", "--locked", "--release"]).args(program)))
}

/// Pinned npm packages, and a Node.js new enough for them. Kept between runs.
pub struct Peers {
    folder: PathBuf,
    node: Node,
}

impl Peers {
    pub fn openclaw() -> Result<Self> {
        Self::install("openclaw", &["openclaw@2026.9.6"])
    }

    pub fn agents() -> Result<Self> {
        Self::install("agents", &crate::interop::AGENTS.map(|agent| agent.package))
    }

    /// Installs only what is not there yet.
    pub fn install(name: &str, packages: &[&str]) -> Result<Self> {
        let peers = Self { folder: peers_folder()?.join(name), node: Node::install()? };
        let (stamp, wanted) = (peers.folder.join("installed"), packages.join("\n"));
        if fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
            eprintln!("Installing {} in {}", packages.join(" "), peers.folder.display());
            fs::create_dir_all(&peers.folder)?;
            fs::write(peers.folder.join("package.json"), "{}")?;
            let install = ["install", "--no-audit", "--no-fund", "--loglevel=error"];
            run(peers.node.npm(&peers.folder).args(install).args(packages))?;
            fs::write(stamp, wanted)?;
        }
        Ok(peers)
    }

    /// The Copilot CLI itself, without the script that starts it.
    pub fn copilot(&self) -> Result<PathBuf> {
        let packages = self.folder.join("node_modules/@github").read_dir()?.flatten();
        packages
            .map(|it| it.path().join("copilot"))
            .find(|it| it.is_file())
            .context("no Copilot CLI for this machine")
    }

    /// The Claude CLI that its ACP adapter brings.
    pub fn claude(&self) -> Result<PathBuf> {
        let packages = self.folder.join("node_modules/@anthropic-ai").read_dir()?.flatten();
        let mut programs = packages.map(|it| it.path().join("claude"));
        programs.find(|it| it.is_file()).context("no Claude CLI for this machine")
    }

    /// Codex itself, without the script that starts it.
    pub fn codex(&self) -> Result<PathBuf> {
        let packages = self.folder.join("node_modules/@openai").read_dir()?.flatten();
        let machines = packages.filter_map(|it| it.path().join("vendor").read_dir().ok()).flatten();
        let mut programs = machines.flatten().map(|it| it.path().join("bin/codex"));
        programs.find(|it| it.is_file()).context("no Codex for this machine")
    }

    /// Where a script has to stand to import the packages.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A `PATH` that has the packages' programs, Node.js and the system's tools.
    pub fn path(&self) -> OsString {
        let folders = [
            self.folder.join("node_modules/.bin"),
            self.node.folder.clone(),
            "/usr/bin".into(),
            "/bin".into(),
        ];
        std::env::join_paths(folders).unwrap()
    }
}

pub fn peers_folder() -> Result<PathBuf> {
    std::env::var_os("DROVER_PEERS_DIR")
        .map_or_else(|| Ok(target()?.join("peers")), |it| Ok(it.into()))
}

/// A Node.js that is new enough: the one on the `PATH`, or one among the peers.
pub struct Node {
    folder: PathBuf,
}

impl Node {
    fn find() -> Result<Option<Self>> {
        let check =
            format!("process.exit(parseInt(process.versions.node) >= {NODE_MAJOR} ? 0 : 1)");
        let is_recent = |node: &PathBuf| {
            Command::new(node).args(["-e", &check]).status().is_ok_and(|status| status.success())
        };
        let own = peers_folder()?.join("node/bin/node");
        let found = which::which("node").into_iter().chain([own]).find(is_recent);
        Ok(found.map(|node| Self { folder: node.with_file_name("") }))
    }

    pub fn check_obtainable() -> Result<()> {
        ensure!(
            which::which("micromamba").is_ok() || Self::find()?.is_some(),
            "put Node.js {NODE_MAJOR} or later on the PATH, or micromamba to fetch it with"
        );
        Ok(())
    }

    /// Installs one only if there is none.
    pub fn install() -> Result<Self> {
        if let Some(node) = Self::find()? {
            return Ok(node);
        }
        Self::check_obtainable()?;
        let own = peers_folder()?.join("node");
        install_from_conda(&own, &[&format!("nodejs={NODE_MAJOR}")])?;
        Ok(Self { folder: own.join("bin") })
    }

    pub fn npm(&self, project: &Path) -> Command {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = [self.folder.clone()].into_iter().chain(std::env::split_paths(&path));
        let mut command = Command::new("npm");
        command.env("PATH", std::env::join_paths(folders).unwrap()).current_dir(project);
        command
    }
}

pub fn install_from_conda(folder: &Path, packages: &[&str]) -> Result<()> {
    eprintln!("Installing {} in {}", packages.join(" "), folder.display());
    run(Command::new("micromamba")
        .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
        .arg(folder)
        .args(packages)
        .stdout(Stdio::null()))
}
