//! A session's commands. Each is a supervised tree with a bounded log.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use drover_domain::{Failure, ProcessOwner, Shutdown};
use drover_process::{Child, Command, Environment, Exit, Helpers, Pipes, Spawner};
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::ToolError;
use crate::sandbox::ToolSandbox;

const MAX_RUNNING: usize = 16;
const MAX_REMEMBERED: usize = 32;
const LOG_BYTES: usize = 512 << 10;
/// Runs `$1` in the best shell that there is, with stderr in its place among stdout.
const PLAIN: &str = r#"exec "$(command -v bash || echo sh)" -c "$1" 2>&1"#;
const IN_A_TERMINAL: &str =
    r#"SHELL="$(command -v bash || echo /bin/sh)" exec script -qefc "$1" /dev/null 2>&1"#;

pub struct Shell {
    spawner: Spawner,
    env: Environment,
    owner: ProcessOwner,
    sandbox: Option<ToolSandbox>,
    processes: Mutex<IndexMap<String, Arc<Process>>>,
}

pub struct CommandRequest {
    pub command: String,
    pub cwd: PathBuf,
    pub env: Vec<(String, String)>,
    pub has_terminal: bool,
    pub limit: Duration,
}

pub struct Process {
    pub id: String,
    pub command: String,
    pub started: Instant,
    pub stdin: tokio::sync::Mutex<Option<pipe::Sender>>,
    in_background: AtomicBool,
    log: watch::Receiver<Log>,
    /// How many bytes of its output have been handed out.
    seen: AtomicUsize,
    kill: CancellationToken,
}

#[derive(Default)]
struct Log {
    /// How many came before these.
    dropped: usize,
    bytes: Vec<u8>,
    ending: Option<CommandEnd>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommandEnd {
    Exited(Exit),
    Killed,
    OutOfTime(Duration),
}

impl Shell {
    pub fn new(helpers: &Helpers, owner: ProcessOwner, sandbox: Option<ToolSandbox>) -> Self {
        Self {
            spawner: helpers.spawner.clone(),
            env: helpers.env.allowlisted(&[]),
            owner,
            sandbox,
            processes: Mutex::default(),
        }
    }

    /// Tries the sandbox, if there is to be one.
    pub async fn check(&self) -> Result<(), Failure> {
        let Some(sandbox) = &self.sandbox else { return Ok(()) };
        let request = CommandRequest {
            command: "true".to_owned(),
            cwd: sandbox.home.clone(),
            env: Vec::new(),
            has_terminal: false,
            limit: Duration::MAX,
        };
        let (mut child, _pipes) =
            self.spawn(&request).map_err(|ToolError(why)| sandbox.refused(why))?;
        match child.ended().await {
            Exit::Ended(status) if status.success() => Ok(()),
            exit => Err(sandbox.refused(format!("{exit}: {}", child.stderr_tail()))),
        }
    }

    fn spawn(&self, request: &CommandRequest) -> Result<(Child, Pipes), ToolError> {
        let script = if request.has_terminal { IN_A_TERMINAL } else { PLAIN };
        // A sandboxed command inherits none of Drover's variables.
        let mut env =
            if self.sandbox.is_some() { Environment::default() } else { self.env.clone() };
        request.env.iter().for_each(|(name, value)| env.set(name, value));
        let command = Command {
            program: "/bin/sh".into(),
            args: ["-c", script, "sh", &request.command].map(OsString::from).into(),
            cwd: request.cwd.clone(),
            env,
            owner: self.owner.clone(),
        };
        Ok(match &self.sandbox {
            Some(ToolSandbox { sandbox, .. }) => {
                sandbox.spawn(command).map_err(|error| format!("{error}."))?
            }
            None => self.spawner.spawn(command).map_err(|error| format!("{error}."))?,
        })
    }

    pub fn start(&self, request: CommandRequest) -> Result<Arc<Process>, ToolError> {
        let mut processes = self.processes.lock();
        if processes.values().filter(|it| it.ending().is_none()).count() >= MAX_RUNNING {
            return Err(format!(
                "{MAX_RUNNING} commands are running already. Kill one with the process tool."
            )
            .into());
        }
        if let Some(oldest) = processes
            .values()
            .position(|it| it.ending().is_some())
            .filter(|_| processes.len() >= MAX_REMEMBERED)
        {
            processes.shift_remove_index(oldest);
        }
        let (child, Pipes { stdin, stdout }) = self.spawn(&request)?;
        let (writer, log) = watch::channel(Log::default());
        let kill = CancellationToken::new();
        tokio::spawn(follow(child, stdout, writer, kill.clone(), request.limit));
        let process = Arc::new(Process {
            id: format!("p{:06x}", uuid::Uuid::new_v4().as_u64_pair().0 >> 40),
            command: request.command,
            started: Instant::now(),
            stdin: Some(stdin).into(),
            in_background: AtomicBool::new(false),
            log,
            seen: AtomicUsize::new(0),
            kill,
        });
        processes.insert(process.id.clone(), Arc::clone(&process));
        Ok(process)
    }

    pub fn in_background(&self) -> Vec<Arc<Process>> {
        self.processes.lock().values().filter(|it| it.is_in_background()).cloned().collect()
    }

    /// Ends and forgets some.
    pub async fn end(&self, wanted: impl Fn(&Process) -> bool) {
        let chosen: Vec<_> =
            self.processes.lock().values().filter(|it| wanted(it)).cloned().collect();
        futures_util::future::join_all(chosen.iter().map(|process| process.kill())).await;
        self.processes.lock().retain(|id, _| chosen.iter().all(|it| it.id != *id));
    }
}

async fn follow(
    mut child: Child,
    mut stdout: pipe::Receiver,
    log: watch::Sender<Log>,
    kill: CancellationToken,
    limit: Duration,
) {
    let read = async {
        let mut buffer = Vec::with_capacity(16 << 10);
        while stdout.read_buf(&mut buffer).await.is_ok_and(|count| count > 0) {
            log.send_if_modified(|log| {
                log.bytes.append(&mut buffer);
                if log.bytes.len() > 2 * LOG_BYTES {
                    log.dropped += log.bytes.drain(..log.bytes.len() - LOG_BYTES).len();
                }
                false
            });
        }
    };
    let watch = async {
        let ending = tokio::select! {
            exit = child.ended() => return CommandEnd::Exited(exit),
            () = kill.cancelled() => CommandEnd::Killed,
            () = log.closed() => CommandEnd::Killed,
            () = tokio::time::sleep(limit) => CommandEnd::OutOfTime(limit),
        };
        child.stop(Shutdown::Fast);
        child.ended().await;
        ending
    };
    let ((), ending) = tokio::join!(read, watch);
    log.send_modify(|log| {
        // Only what runs before the shell can have written there.
        log.bytes.extend(child.stderr_tail().bytes());
        log.ending = Some(ending);
    });
}

impl Process {
    pub fn is_in_background(&self) -> bool {
        self.in_background.load(Ordering::Relaxed)
    }

    pub fn leave_in_background(&self) {
        self.in_background.store(true, Ordering::Relaxed);
    }

    pub fn ending(&self) -> Option<CommandEnd> {
        self.log.borrow().ending
    }

    /// `None` if it is still running after `limit`.
    pub async fn wait(&self, limit: Duration) -> Option<CommandEnd> {
        let _ = tokio::time::timeout(limit, async {
            self.log.clone().wait_for(|log| log.ending.is_some()).await.is_ok()
        })
        .await;
        self.ending()
    }

    pub async fn kill(&self) {
        self.kill.cancel();
        self.wait(Duration::MAX).await;
    }

    /// What it has written since this was last asked.
    pub fn new_output(&self) -> String {
        let log = self.log.borrow();
        let seen = self.seen.swap(log.dropped + log.bytes.len(), Ordering::Relaxed);
        let text = String::from_utf8_lossy(
            log.bytes.get(seen.saturating_sub(log.dropped)..).unwrap_or_default(),
        );
        if seen < log.dropped {
            format!("[… {} bytes left out …]\n{text}", log.dropped - seen)
        } else {
            text.into_owned()
        }
    }

    /// All that is still kept.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&self.log.borrow().bytes).into_owned()
    }

    pub fn state(&self) -> String {
        match self.ending() {
            None => format!("running for {} s", self.started.elapsed().as_secs()),
            Some(CommandEnd::Exited(exit)) => exit.to_string(),
            Some(CommandEnd::Killed) => "killed".to_owned(),
            Some(CommandEnd::OutOfTime(limit)) => {
                format!("killed after its limit of {} s", limit.as_secs())
            }
        }
    }
}

impl CommandEnd {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Exited(Exit::Ended(status)) if status.success())
    }
}
