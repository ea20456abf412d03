//! What a service manager must do, and how its program is run.

use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_config::StatePaths;
use drover_domain::text::abridge;
use drover_domain::{Failure, FailureKind};
use drover_process::{HelperError, Helpers, Program};
use uuid::Uuid;

use super::launchd::{self, Launchd};
use super::spec::Spec;
use super::systemd::{self, Systemd};
use crate::cli::Context;

/// A stop lasts as long as the gateway drains.
pub const STOP_DEADLINE: Duration = Duration::from_mins(15);

/// Each step may be repeated.
pub trait Manager {
    fn file(&self) -> &Path;

    /// The text of that file.
    fn describe(&self, spec: &Spec) -> Result<String, Failure>;

    /// When the service runs, in words.
    fn lifetime(&self) -> &'static str;

    /// That of the service's process, while it has one.
    fn pid(&self) -> Result<Option<u32>, Failure>;

    /// Takes note that the file has changed.
    fn reload(&self) -> Result<(), Failure>;

    fn enable(&self) -> Result<(), Failure>;

    /// Also stops it.
    fn disable(&self) -> Result<(), Failure>;

    fn start(&self) -> Result<(), Failure>;

    /// Returns once the gateway has ended.
    fn stop(&self) -> Result<(), Failure>;

    fn restart(&self) -> Result<(), Failure>;
}

pub fn find(context: &Context) -> Result<Box<dyn Manager>, Failure> {
    let helpers = context.system().helpers;
    let home = std::env::home_dir().filter(|home| home.is_absolute()).ok_or_else(|| {
        FailureKind::Config.because("A service belongs to a user's home folder. Set HOME.")
    })?;
    let suffix = suffix(&context.paths, &home);
    let tool = |name| {
        let program = helpers.env.find_program(name, Path::new("/"));
        program.map(|_| Tool { name, helpers: helpers.clone() })
    };
    if let Some(tool) = tool(systemd::PROGRAM) {
        let named = helpers.env.get("XDG_CONFIG_HOME").map(PathBuf::from);
        let settings = named.filter(|it| it.is_absolute()).unwrap_or_else(|| home.join(".config"));
        Ok(Box::new(Systemd::new(tool, &settings, &suffix)))
    } else if let Some(tool) = tool(launchd::PROGRAM) {
        Ok(Box::new(Launchd::new(tool, &home, &suffix)))
    } else {
        Err(FailureKind::Launch.because(
            "Neither systemctl nor launchctl is on the PATH. Have your own supervisor run `drover gateway`.",
        ))
    }
}

/// Each state folder has a gateway, and so a service, of its own.
fn suffix(paths: &StatePaths, home: &Path) -> String {
    let state: PathBuf = paths.state().components().collect();
    if state == home.join(".drover") {
        return String::new();
    }
    let hash = Uuid::new_v5(&Uuid::NAMESPACE_URL, state.as_os_str().as_encoded_bytes());
    format!("-{:08x}", hash.as_fields().0)
}

pub struct Tool {
    name: &'static str,
    helpers: Helpers,
}

impl Tool {
    pub fn attempt(&self, args: &[&str]) -> Result<String, HelperError> {
        let program = Program {
            command: self.name.to_owned(),
            args: args.iter().map(|&arg| arg.to_owned()).collect(),
            cwd: "/".into(),
            passed: vec!["DBUS_SESSION_BUS_ADDRESS".to_owned()],
            env: Vec::new(),
        };
        let said = self.helpers.run_blocking(&program, "", STOP_DEADLINE)?;
        Ok(String::from_utf8_lossy(&said).into_owned())
    }

    pub fn run(&self, args: &[&str]) -> Result<String, Failure> {
        self.attempt(args).map_err(|error| self.failure(args, &error))
    }

    pub fn failure(&self, args: &[&str], error: &HelperError) -> Failure {
        let said = if let HelperError::Failed { stderr, .. } = error { stderr.trim() } else { "" };
        FailureKind::Launch.because(format!(
            "`{} {}` {error}. {}\nMend that and try again. It needs a login session, which su, sudo and most \
             containers lack; there, run `drover gateway` under a supervisor of your own.",
            self.name,
            args.join(" "),
            abridge(said, 1000)
        ))
    }
}
