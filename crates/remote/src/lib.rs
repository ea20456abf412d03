//! A command on another machine, reached through a launcher such as `ssh` or `srun`.
//!
//! The launcher is a child like any other, and has only to run [`SHELL`] over there with its three
//! streams piped back. That shell is then sent `remote.sh`, which does the supervisor's job on its side.
//! Its own lines begin with a random mark: on stdout until the command starts, and on stderr after.

mod heartbeat;
mod lease;
mod link;
mod script;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use drover_domain::Shutdown;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::time::timeout;

pub use self::heartbeat::Heartbeat;
pub use self::lease::RemoteLease;
use self::link::RemoteStatus;
pub use self::link::{RemoteExit, RemoteLink};
use drover_process::{Child, Command, Environment, Exit, Pipes, SpawnError, Spawner};

/// What a launcher has to run.
pub const SHELL: &str = "/bin/sh";
/// Our options for `ssh`. They follow the user's, since of two values `ssh` takes the first.
/// A shared connection of our making would end with its child, and cut off the others that use it.
#[rustfmt::skip]
pub const SSH_OPTIONS: [&str; 10] = [
    "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "-o", "ControlMaster=no",
    "-o", "RemoteCommand=none", "--",
];

const MAX_LINE_BYTES: u64 = 8 << 10;

/// What the remote shell is to run.
pub struct RemoteCommand {
    /// The program and its first arguments. A leading `~/` stands for the home over there.
    pub command: Vec<String>,
    /// Further arguments, which are taken as they are.
    pub args: Vec<String>,
    pub folder: PathBuf,
    /// Added to what the shell over there has.
    pub env: Environment,
    pub heartbeat: Heartbeat,
    pub lease: Option<RemoteLease>,
}

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("it ended ({0})")]
    Ended(Exit),
    #[error("it fell silent")]
    Silent,
    #[error("it mixes stderr into stdout, as a terminal does")]
    Mixed,
    #[error("the folder is missing there, or may not be entered")]
    NoFolder,
    #[error("the program is missing there")]
    NoProgram,
    #[error("the machine has no `{0}`")]
    NoTool(String),
    #[error("a shell cannot set a variable named {0:?}")]
    VariableName(String),
    #[error("an argument or a variable holds a NUL")]
    Nul,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The machine that a launcher has reached.
#[derive(Debug, Clone, Default)]
pub struct Machine {
    /// Its host name, or empty if it gave none.
    pub name: String,
    /// The folder that the shell began in.
    pub folder: PathBuf,
}

/// A launcher that has not started its command yet. Dropping this ends it.
pub struct PendingLaunch {
    child: Child,
    stdin: pipe::Sender,
    stdout: BufReader<pipe::Receiver>,
    mark: String,
    status: Arc<RemoteStatus>,
}

impl PendingLaunch {
    /// Starts `launcher`, whose arguments have it run [`SHELL`].
    pub fn spawn(spawner: &Spawner, launcher: Command) -> Result<Self, SpawnError> {
        let mark = format!("drover-{}", uuid::Uuid::new_v4().simple());
        let status = Arc::<RemoteStatus>::default();
        let follow = |tail, stderr| Arc::clone(&status).follow(mark.clone(), stderr, tail);
        let (child, Pipes { stdin, stdout }) = spawner.spawn_reading_stderr(launcher, follow)?;
        Ok(Self { child, stdin, stdout: BufReader::new(stdout), mark, status })
    }

    /// Waits for the shell to answer, for as long as a queue may take. Nothing secret is sent yet.
    pub async fn connect(&mut self) -> Result<Machine, RemoteError> {
        // A launcher that has ended tells why when it is read.
        let _ = self.stdin.write_all(script::greeting(&self.mark).as_bytes()).await;
        let mut machine = Machine::default();
        loop {
            let (word, value) = self.answer().await?;
            match &*word {
                "in" => machine.folder = value.into(),
                "on" => return Ok(Machine { name: value, ..machine }),
                _ => return Err(RemoteError::Mixed),
            }
        }
    }

    /// Has the shell start the command. Call [`connect`](Self::connect) first.
    pub async fn start(&mut self, remote: &RemoteCommand) -> Result<(), RemoteError> {
        let program = script::program(&self.mark, remote)?;
        let exchange = async {
            let _ = self.stdin.write_all(&program).await;
            self.answer().await
        };
        let answer = timeout(remote.heartbeat.silence(), exchange).await;
        let (word, value) = answer.map_err(|_| RemoteError::Silent)??;
        match &*word {
            "started" => {
                self.status.hold(remote.lease.clone());
                Ok(self.status.renew(remote.heartbeat)?)
            }
            "no-folder" => Err(RemoteError::NoFolder),
            "no-program" => Err(RemoteError::NoProgram),
            "no-tool" => Err(RemoteError::NoTool(value)),
            _ => Err(RemoteError::Mixed),
        }
    }

    /// Returns the launcher, the pipes of the [started](Self::start) command, and the link that keeps
    /// that command alive.
    pub fn attach(self, heartbeat: Heartbeat) -> io::Result<(Child, Pipes, RemoteLink)> {
        let (link, pipes) = RemoteLink::new(self.stdin, self.stdout, self.status, heartbeat)?;
        Ok((self.child, pipes, link))
    }

    /// Gives the launcher the time to clear up after itself. Returns the end of its stderr.
    pub async fn abandon(self) -> String {
        let Self { mut child, stdin, .. } = self;
        drop(stdin);
        child.stop(Shutdown::Graceful);
        child.ended().await;
        child.stderr_tail()
    }

    /// The remote end's next line. Others, such as a login's banner, are skipped.
    async fn answer(&mut self) -> Result<(String, String), RemoteError> {
        let mut line = Vec::new();
        while (&mut self.stdout).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? > 0 {
            if let Some((_, word, value)) =
                split_at_mark(&String::from_utf8_lossy(&line), &self.mark)
            {
                return Ok((word.to_owned(), value.to_owned()));
            }
            line.clear();
        }
        self.child.stop(Shutdown::Graceful);
        Err(RemoteError::Ended(self.child.ended().await))
    }
}

/// What stands before `mark`, the word after it, and the rest of the line.
fn split_at_mark<'a>(line: &'a str, mark: &str) -> Option<(&'a str, &'a str, &'a str)> {
    let (before, said) = line.split_once(mark)?;
    let said = said.strip_prefix(' ')?.trim_end_matches(['\r', '\n']);
    let (word, value) = said.split_once(' ').unwrap_or((said, ""));
    Some((before, word, value))
}
