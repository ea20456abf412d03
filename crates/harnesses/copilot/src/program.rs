//! Finding the Copilot CLI, and fetching it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_config::{Config, Copilot, StatePaths, create_private};
use drover_domain::text::abridge;
use drover_domain::{Failure, FailureKind};
use drover_process::{HelperError, Helpers, Program};

/// The release that this harness is tested with.
pub const PACKAGE: &str = "@github/copilot@1.0.102";
const NAME: &str = "copilot";
const INSTALL_DEADLINE: Duration = Duration::from_mins(15);

pub struct Cli<'a> {
    pub config: &'a Config,
    pub paths: &'a StatePaths,
    pub helpers: &'a Helpers,
}

impl Cli<'_> {
    pub fn find(&self) -> Result<PathBuf, Failure> {
        let find = |path: &Path| self.helpers.env.find_program(path, Path::new("/"));
        let set = &self.config.copilot().cli_path;
        let found = match set {
            Some(path) => find(path),
            None => find(Path::new(NAME))
                .or_else(|| find(&self.paths.npm_runtime().join(NAME).join(NAME))),
        };
        found.ok_or_else(|| {
            let cause = set.as_ref().map_or("The Copilot CLI is not installed.".to_owned(), |path| {
                format!("{}.cliPath names {}, which is no program. Correct it, or remove it.", Copilot::KEY, path.display())
            });
            FailureKind::Launch.because(format!("COPILOT_SDK_MISSING: {cause} To install it, run `drover plugins install @openclaw/copilot`."))
        })
    }

    /// Has npm fetch it. It appears whole or not at all, and needs no Node.js to run.
    pub fn install(&self) -> Result<PathBuf, Failure> {
        let parent = self.paths.npm_runtime();
        let target = self.paths.npm_runtime().join(NAME);
        let fetch = || {
            create_private(&parent)?;
            let scratch = tempfile::tempdir_in(&parent)?;
            let args = [
                "install",
                "--prefix",
                ".",
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--loglevel=error",
                PACKAGE,
            ];
            let npm = Program {
                command: "npm".to_owned(),
                args: args.map(str::to_owned).into(),
                cwd: scratch.path().to_owned(),
                passed: vec!["npm_config_*".to_owned(), "NPM_CONFIG_*".to_owned()],
                env: Vec::new(),
            };
            self.helpers.run_blocking(&npm, "", INSTALL_DEADLINE)?;
            let packages = scratch
                .path()
                .join("node_modules/@github")
                .read_dir()?
                .flatten()
                .map(|it| it.path());
            let native = packages.filter(|it| it.join(NAME).is_file()).min();
            let native = native
                .ok_or_else(|| std::io::Error::other("it fetched no program for this machine"))?;
            if target.exists() {
                std::fs::rename(&target, scratch.path().join("replaced"))?;
            }
            Ok(std::fs::rename(native, &target)?)
        };
        fetch().map(|()| target.join(NAME)).map_err(|error: HelperError| {
            let said = if let HelperError::Failed { stderr, .. } = &error { format!("\n{}", abridge(stderr, 1000)) } else { String::new() };
            FailureKind::Launch.because(format!(
                "The plugin copilot is built in, but its CLI was not installed: npm {error}. Mend that, or put GitHub's `copilot` on the PATH.{said}"
            ))
        })
    }
}
