//! Logging an agent in by a link, through the agent's own program.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind, LinkLogin, Probe, ProcessOwner};
use drover_process::{Child, Command, Exit, Pipes};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::launch::AcpHarness;

/// The program may have to be downloaded first.
const LINK_DEADLINE: Duration = Duration::from_mins(2);
/// Once the link is there, the instructions are whole after a pause of this length.
const PAUSE: Duration = Duration::from_millis(300);
const MAX_OUTPUT_BYTES: usize = 16 << 10;
const CODE_PROMPT: &str = "Paste code";
/// These lines are for someone who sits at the machine.
const LEFT_OUT: [&str; 3] = [CODE_PROMPT, "Opening browser", "Waiting for"];

struct RunningLogin {
    child: Child,
    pipes: Pipes,
    instructions: String,
    takes_code: bool,
    /// What to do instead, should this fail.
    advice: String,
}

impl AcpHarness {
    pub fn offers_link_login(&self) -> bool {
        self.row.link_login.is_some() && self.remote().is_none()
    }

    pub async fn start_login(
        &self,
        cwd: &Path,
        owner: ProcessOwner,
    ) -> Result<Box<dyn LinkLogin>, Failure> {
        let id = &self.id;
        let advice = match self.login_command().filter(|_| self.remote().is_some()) {
            Some(command) => format!("To log in, run `{command}` on Drover's machine."),
            None => format!(
                "To log in on Drover's machine, {}.",
                self.row.login.replace("<id>", id.as_str())
            ),
        };
        let Some(words) = self.row.link_login.filter(|_| self.offers_link_login()) else {
            return Err(FailureKind::UnsupportedOption
                .because(format!("{id} offers no login by a link. {advice}")));
        };
        let (_, program, mut args) = self.command_line(cwd)?;
        args.retain(|arg| self.row.args.iter().all(|it| arg != it));
        args.extend(words.iter().map(Into::into));
        let mut names = self.login_variables();
        names.extend(self.row.login_file.map(|it| it.variable));
        let env = self.with_own_variables(self.context.helpers.env.allowlisted(&names));
        let (child, pipes) = (self.context.helpers.spawner)
            .spawn(Command { program, args, cwd: cwd.to_owned(), env, owner })
            .map_err(|error| {
                FailureKind::Launch
                    .because(format!("The login of {id} did not start: {error}. {advice}"))
            })?;
        let mut login =
            RunningLogin { child, pipes, instructions: String::new(), takes_code: false, advice };
        let shows_link = async {
            if login.read_instructions().await {
                Ok(true)
            } else {
                login.ended().await.map(|()| false)
            }
        };
        if timeout(LINK_DEADLINE, shows_link).await.unwrap_or(Ok(false))? {
            Ok(Box::new(login))
        } else {
            Err(login.failure("it showed no link"))
        }
    }
}

impl RunningLogin {
    /// Returns whether they hold a link.
    async fn read_instructions(&mut self) -> bool {
        let mut output = Vec::new();
        let mut text = String::new();
        while output.len() < MAX_OUTPUT_BYTES {
            let pause = if text.contains("://") { PAUSE } else { LINK_DEADLINE };
            if !matches!(timeout(pause, self.pipes.stdout.read_buf(&mut output)).await, Ok(Ok(1..)))
            {
                break;
            }
            text = anstream::adapter::strip_str(&String::from_utf8_lossy(&output)).to_string();
        }
        let lines = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !LEFT_OUT.iter().any(|it| line.starts_with(it)));
        self.instructions = lines.collect::<Vec<_>>().join("\n");
        self.takes_code = text.contains(CODE_PROMPT);
        text.contains("://")
    }

    fn failure(&self, cause: &str) -> Failure {
        let said = anstream::adapter::strip_str(&self.child.stderr_tail()).to_string();
        let cause = if said.is_empty() { cause } else { &said };
        FailureKind::Auth.because(format!(
            "The login failed: {}\n{}",
            excerpt(cause, 500),
            self.advice
        ))
    }
}

#[async_trait]
impl LinkLogin for RunningLogin {
    fn instructions(&self) -> &str {
        &self.instructions
    }

    fn takes_code(&self) -> bool {
        self.takes_code
    }

    async fn enter(&mut self, code: &str) {
        // A program that has gone says so by its end.
        let _ = self.pipes.stdin.write_all(format!("{code}\n").as_bytes()).await;
    }

    async fn ended(&mut self) -> Result<(), Failure> {
        let _ = tokio::io::copy(&mut self.pipes.stdout, &mut tokio::io::sink()).await;
        match self.child.ended().await {
            Exit::Ended(status) if status.success() => Ok(()),
            exit => Err(self.failure(&exit.to_string())),
        }
    }
}
