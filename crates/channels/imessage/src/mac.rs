//! Starting programs where Messages is.

use std::time::Duration;

use drover_domain::chat::{ChannelError, Fault};
use drover_domain::text::excerpt;
use drover_process::{Child, Exit, HelperError, Helpers, Lease, Pipes, Program};
use drover_remote::{SHELL, SSH_OPTIONS};
use tokio::time::timeout;

use crate::Settings;

/// A login with no terminal does not have Homebrew on its `PATH`.
const RUN_IMSG: &str = r#"PATH=$PATH:/opt/homebrew/bin:/usr/local/bin; exec imsg "$@""#;
/// So that a Mac which falls asleep ends the link.
const KEEP_ALIVE: [&str; 2] = ["-o", "ServerAliveInterval=15"];
/// A shell's exit status for a program that it cannot find.
const NOT_FOUND: i32 = 127;
const LAST_WORDS: Duration = Duration::from_secs(2);

pub struct Mac {
    pub settings: Settings,
    pub helpers: Helpers,
}

/// Dropping this ends it.
pub struct Running {
    name: String,
    child: Child,
    _lease: Lease,
}

impl Mac {
    pub fn name(&self) -> String {
        format!("Messages on {}", self.settings.host.as_deref().unwrap_or("the Mac"))
    }

    pub fn imsg(&self) -> Result<(Running, Pipes), ChannelError> {
        let Settings { program, host, database, .. } = &self.settings;
        let mut args = vec!["rpc"];
        args.extend(database.iter().flat_map(|path| ["--db", path]));
        match (program, host) {
            (None, Some(_)) => self.script(RUN_IMSG, &args),
            _ => self.start(program.as_deref().unwrap_or("imsg"), &args),
        }
    }

    /// The script is one line. Nothing that came from a chat or an agent may be among `args`.
    pub fn script(
        &self,
        script: &'static str,
        args: &[&str],
    ) -> Result<(Running, Pipes), ChannelError> {
        let args = [&["-c", script, "sh"], args].concat();
        let Some(host) = &self.settings.host else { return self.start(SHELL, &args) };
        let line = shlex::try_join(["exec", SHELL].into_iter().chain(args)).map_err(|error| {
            Fault::Fatal.because(format!("{}: {error}.", self.settings.key("dbPath")))
        })?;
        self.start("ssh", &[&KEEP_ALIVE[..], &SSH_OPTIONS, &[host, &line]].concat())
    }

    fn start(&self, command: &str, args: &[&str]) -> Result<(Running, Pipes), ChannelError> {
        let program = Program {
            command: command.to_owned(),
            args: args.iter().map(|&it| it.to_owned()).collect(),
            cwd: "/".into(),
            passed: vec!["SSH_AUTH_SOCK".to_owned(), "KRB5CCNAME".to_owned()],
            env: Vec::new(),
        };
        match self.helpers.start(&program) {
            Ok((child, pipes, lease)) => {
                Ok((Running { name: command.to_owned(), child, _lease: lease }, pipes))
            }
            Err(error @ HelperError::Missing) => Err(Fault::Fatal.because(format!(
                "`{command}` {error}. Set {} to the Mac that has imsg, which needs `ssh` here, or {} \
                 to the full path of a program that runs imsg.",
                self.settings.key("remoteHost"),
                self.settings.key("cliPath"),
            ))),
            Err(error) => Err(Fault::PASSING.because(format!("`{command}` {error}."))),
        }
    }
}

impl Running {
    /// Waits a moment for its end, and returns its exit status.
    pub async fn status(&mut self) -> Option<i32> {
        match timeout(LAST_WORDS, self.child.ended()).await {
            Ok(Exit::Ended(status)) => status.code(),
            _ => None,
        }
    }

    /// Why it has closed its output.
    pub async fn cause(&mut self) -> ChannelError {
        let status = self.status().await;
        let said = self.child.stderr_tail();
        let (fault, advice) = if status == Some(NOT_FOUND) {
            (Fault::Fatal, " Install imsg on the Mac: brew install steipete/tap/imsg")
        } else if said.contains("Host key verification") || said.contains("Permission denied (") {
            (Fault::PASSING, " Log in to the Mac with `ssh` once, until that needs no answer.")
        } else {
            (Fault::PASSING, "")
        };
        let how = status.map(|code| format!(" with status {code}")).unwrap_or_default();
        let said = excerpt(said.lines().last().unwrap_or("it gave no reason"), 300);
        fault.because(format!(
            "`{}` ended{how}: {}.{advice}",
            self.name,
            said.trim_end_matches('.')
        ))
    }
}
