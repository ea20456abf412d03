//! A backend's running program: text goes in by stdin, and lines come out.

use std::ffi::OsString;
use std::time::Duration;

use drover_domain::{Failure, FailureKind, Shutdown, Trust};
use drover_process::{Child, Command, Environment, Exit, Pipes};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{CliBackend, Site};

pub const MAX_OUTPUT_BYTES: usize = 32 << 20;

/// Dropping it ends the program in a hurry.
pub struct Process {
    backend: CliBackend,
    child: Child,
    /// It holds no more than one turn sends. `None` once stdin is closed.
    input: Option<mpsc::UnboundedSender<String>>,
    /// A task, since a program may write before it has read all.
    _writer: AbortOnDropHandle<()>,
    stdout: BufReader<pipe::Receiver>,
    line: Vec<u8>,
}

impl Process {
    pub fn start(
        backend: &CliBackend,
        site: &Site,
        args: Vec<OsString>,
        env: Environment,
    ) -> Result<Self, Failure> {
        // At each start, since a fallback is not asked about and files may come at any time.
        if site.trust == Trust::Untrusted {
            backend.scan(&site.cwd).check_avoidable(backend.id.as_str(), &site.cwd)?;
        }
        let cwd = site.cwd.clone();
        let owner = site.owner.clone();
        let command = Command { program: backend.program()?, args, cwd, env, owner };
        let (child, Pipes { mut stdin, stdout }) =
            backend.tool_context.helpers.spawner.spawn(command).map_err(|error| {
                FailureKind::Launch.because(format!(
                    "{} {error}. Check {}.",
                    backend.id,
                    backend.key("command")
                ))
            })?;
        let (input, mut texts) = mpsc::unbounded_channel::<String>();
        let writer = tokio::spawn(async move {
            while let Some(text) = texts.recv().await
                && stdin.write_all(text.as_bytes()).await.is_ok()
            {}
        });
        Ok(Self {
            backend: backend.clone(),
            child,
            input: Some(input),
            _writer: AbortOnDropHandle::new(writer),
            stdout: BufReader::new(stdout),
            line: Vec::new(),
        })
    }

    /// A program that no longer listens is found out by its end.
    pub fn send(&self, text: String) {
        self.input.iter().zip([text]).for_each(|(input, text)| drop(input.send(text)));
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// With its line break. `None` at the end of the output. Cancel-safe.
    pub async fn line(&mut self) -> Result<Option<String>, Failure> {
        let room = (MAX_OUTPUT_BYTES + 1).saturating_sub(self.line.len());
        // An error of the pipe ends the output like any other end.
        let _ = (&mut self.stdout).take(room as u64).read_until(b'\n', &mut self.line).await;
        if self.line.len() > MAX_OUTPUT_BYTES {
            return Err(self.too_much());
        }
        let line = std::mem::take(&mut self.line);
        Ok((!line.is_empty()).then(|| String::from_utf8_lossy(&line).into_owned()))
    }

    pub fn too_much(&self) -> Failure {
        FailureKind::Agent.because(format!(
            "{} wrote more than {} MiB, so it was stopped. Ask for less.",
            self.backend.id,
            MAX_OUTPUT_BYTES >> 20
        ))
    }

    pub fn silent(&self, silence: Duration, provider: &str) -> Failure {
        FailureKind::AgentUnresponsive.because(format!(
            "{} said nothing for {} s, so it was stopped. Try again, or allow more in models.providers.{provider}.timeoutSeconds.",
            self.backend.id,
            silence.as_secs()
        ))
    }

    /// Cancel-safe.
    pub async fn ended(&mut self) -> Exit {
        self.child.ended().await
    }

    pub async fn stop(&mut self, shutdown: Shutdown) -> Exit {
        self.close_input();
        self.child.stop(shutdown);
        self.ended().await
    }

    pub fn stderr(&self) -> String {
        self.child.stderr_tail()
    }

    /// For a program that has ended without an answer, and said `words` of that.
    pub fn failure(&self, exit: Exit, words: &str) -> Failure {
        let backend = &self.backend;
        let id = &self.backend.id;
        if let Exit::NotStarted(_) = exit {
            return FailureKind::Launch.because(format!(
                "{id} could not be started: {exit}. Check {}.",
                backend.key("command")
            ));
        }
        let words = Some(backend.quote(words)).filter(|it| !it.is_empty());
        FailureKind::AgentExited.because(format!(
            "{id} ended without an answer ({exit}){}. Check that it runs by itself.",
            words.map(|it| format!(": {it}")).unwrap_or_default()
        ))
    }
}
