//! A systemd user unit.

use std::path::{Path, PathBuf};

use drover_domain::Failure;

use super::manager::{Manager, Tool};
use super::spec::{MARK, Spec};

pub const PROGRAM: &str = "systemctl";

pub struct Systemd {
    tool: Tool,
    unit: String,
    file: PathBuf,
}

impl Systemd {
    pub fn new(tool: Tool, settings: &Path, suffix: &str) -> Self {
        let unit = format!("drover-gateway{suffix}.service");
        Self { tool, file: settings.join("systemd/user").join(&unit), unit }
    }

    fn order(&self, words: &[&str]) -> Result<String, Failure> {
        self.tool.run(&[&["--user"], words, &[&self.unit]].concat())
    }
}

impl Manager for Systemd {
    fn file(&self) -> &Path {
        &self.file
    }

    fn describe(
        &self,
        Spec { program, args, env, stop_seconds, .. }: &Spec,
    ) -> Result<String, Failure> {
        // systemd takes these in an argument, and not in a program's path.
        let needs_shell = program.contains(['"', '\'', '\\']);
        let shell = if needs_shell { &["/bin/sh", "-c", r#"exec "$0" "$@""#][..] } else { &[] };
        let words =
            shell.iter().copied().chain([program].into_iter().chain(args).map(String::as_str));
        let command = words.map(quoted).collect::<Vec<_>>().join(" ");
        let setting = |(name, value)| format!("Environment={}", quoted(&format!("{name}={value}")));
        let env = env.iter().map(setting).collect::<Vec<_>>().join("\n");
        Ok(format!(
            "# {MARK}
# Put settings of your own in a drop-in: systemctl --user edit {unit}

[Unit]
Description=Drover gateway

[Service]
Type=exec
# After a colon, $ is only a character.
ExecStart=:{command}
{env}
Restart=on-failure
RestartSec=5
# Only the gateway is stopped. Its agents go on in their hosts, and end by themselves if none returns.
KillMode=process
TimeoutStopSec={stop_seconds}
# An agent's command that runs out of memory does not take the gateway along.
OOMPolicy=continue

[Install]
WantedBy=default.target
",
            unit = self.unit
        ))
    }

    fn lifetime(&self) -> &'static str {
        "It runs while you are logged in. `loginctl enable-linger` has it run from boot."
    }

    fn pid(&self) -> Result<Option<u32>, Failure> {
        let said = self.order(&["show", "--property=MainPID", "--value"])?;
        Ok(said.trim().parse().ok().filter(|pid| *pid != 0))
    }

    fn reload(&self) -> Result<(), Failure> {
        self.tool.run(&["--user", "daemon-reload"]).map(drop)
    }

    fn enable(&self) -> Result<(), Failure> {
        self.order(&["enable"]).map(drop)
    }

    fn disable(&self) -> Result<(), Failure> {
        self.order(&["disable", "--now"]).map(drop)
    }

    fn start(&self) -> Result<(), Failure> {
        self.order(&["start"]).map(drop)
    }

    fn stop(&self) -> Result<(), Failure> {
        self.order(&["stop"]).map(drop)
    }

    fn restart(&self) -> Result<(), Failure> {
        self.order(&["restart"]).map(drop)
    }
}

fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}
