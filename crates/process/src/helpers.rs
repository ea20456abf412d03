//! Children that belong to no session: hooks, MCP servers and secret resolvers.

use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Child, Command, Environment, Exit, Lease, Pipes, SpawnError, Spawner};

const MAX_OUTPUT_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub struct Program {
    /// A name on the `PATH`, or a path that counts from `cwd`.
    pub command: String,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// Variables of ours that it gets besides the allowlist.
    pub passed: Vec<String>,
    pub env: Vec<(String, String)>,
}

/// Each completes a sentence whose subject is the program.
#[derive(Debug, thiserror::Error)]
pub enum HelperError {
    #[error("was not found, or is not executable")]
    Missing,
    #[error("{0}")]
    Spawn(#[from] SpawnError),
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
    #[error("ended with {exit}")]
    Failed { exit: Exit, stderr: String },
    #[error("gave no answer within {} s", .0.as_secs_f32())]
    TimedOut(Duration),
    #[error("wrote more than {} MiB", MAX_OUTPUT_BYTES >> 20)]
    TooMuch,
}

#[derive(Clone)]
pub struct Helpers {
    pub spawner: Spawner,
    /// Drover's own.
    pub env: Environment,
    /// Work that [`stop`](Self::stop) waits for.
    pub background: TaskTracker,
    /// Tells that work to end, if it would not by itself.
    pub stopping: CancellationToken,
    locks: PathBuf,
}

impl Helpers {
    pub fn new(spawner: Spawner, env: Environment, locks: PathBuf) -> Self {
        Self {
            spawner,
            env,
            background: TaskTracker::new(),
            stopping: CancellationToken::new(),
            locks,
        }
    }

    /// Keep the lease for as long as the child.
    pub fn start(&self, program: &Program) -> Result<(Child, Pipes, Lease), HelperError> {
        let mut env =
            self.env.allowlisted(&program.passed.iter().map(String::as_str).collect::<Vec<_>>());
        program.env.iter().for_each(|(name, value)| env.set(name, value));
        let path = env.find_program(&program.command, &program.cwd).ok_or(HelperError::Missing)?;
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.locks)?;
        let (lease, _) = Lease::unique(&self.locks, "helper-")?;
        let args = program.args.iter().map(Into::into).collect();
        let (child, pipes) = self.spawner.spawn(Command {
            program: path,
            args,
            cwd: program.cwd.clone(),
            env,
            owner: lease.owner(),
        })?;
        Ok((child, pipes, lease))
    }

    /// Gives it `input`, and returns all that it wrote.
    pub async fn run(
        &self,
        program: &Program,
        input: &str,
        deadline: Duration,
    ) -> Result<Vec<u8>, HelperError> {
        let (mut child, Pipes { mut stdin, stdout }, _lease) = self.start(program)?;
        let mut output = Vec::new();
        let mut stdout = stdout.take(MAX_OUTPUT_BYTES + 1);
        let converse = async {
            // It need not read its input.
            let write = async move { Ok(stdin.write_all(input.as_bytes()).await.ok()) };
            let read = async {
                let count = stdout.read_to_end(&mut output).await?;
                if count as u64 > MAX_OUTPUT_BYTES { Err(HelperError::TooMuch) } else { Ok(()) }
            };
            tokio::try_join!(write, read)?;
            match child.ended().await {
                Exit::Ended(status) if status.success() => Ok(()),
                exit => Err(HelperError::Failed { exit, stderr: child.stderr_tail() }),
            }
        };
        tokio::time::timeout(deadline, converse)
            .await
            .map_err(|_| HelperError::TimedOut(deadline))??;
        Ok(output)
    }

    /// As [`run`](Self::run), for code that cannot await.
    pub fn run_blocking(
        &self,
        program: &Program,
        input: &str,
        deadline: Duration,
    ) -> Result<Vec<u8>, HelperError> {
        // A spawner of its own, since the child is watched from a runtime that ends with this call.
        let this =
            Self { spawner: Spawner::new(self.spawner.executable().to_owned()), ..self.clone() };
        let run = || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let output = this.run(program, input, deadline).await;
                this.spawner.all_ended().await;
                output
            })
        };
        std::thread::scope(|scope| scope.spawn(run).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Returns once every child of the spawner has ended.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.background.close();
        self.background.wait().await;
        self.spawner.all_ended().await;
    }
}
