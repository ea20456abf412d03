//! A link once its command runs: the bytes each way, the beats, and how it ended.

use std::io;
use std::sync::Arc;

use drover_domain::Shutdown;
use drover_process::{Pipes, StderrTail};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{Heartbeat, MAX_LINE_BYTES, RemoteLease, script, split_at_mark};

/// A shell reads byte by byte, and a piece counts as a beat only once it is read whole.
const PIECE_BYTES: usize = 16 << 10;
/// Above this, a shell's status stands for a signal.
const MAX_OWN_STATUS: u8 = 128;

/// Why a remote command's output has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RemoteExit {
    /// The command exited by itself, with this status.
    Exited(u8),
    /// A signal ended the command, as when a scheduler takes the machine back.
    Stopped,
    /// The launcher ended before the remote end had reported an exit.
    Dropped,
    /// The heartbeats stopped coming.
    Silent,
}

/// What the remote end has said on stderr.
#[derive(Default)]
pub(crate) struct RemoteStatus {
    state: Mutex<State>,
    heard: Notify,
}

#[derive(Default)]
struct State {
    status: Option<u8>,
    /// Set once nothing is left over there.
    end: Option<RemoteExit>,
    is_silent: bool,
    lease: Option<RemoteLease>,
}

impl RemoteStatus {
    /// Takes the remote end's lines out of `stderr`, and leaves the rest to `tail`.
    pub async fn follow(self: Arc<Self>, mark: String, stderr: pipe::Receiver, tail: StderrTail) {
        let mut stderr = BufReader::new(stderr);
        let mut line = Vec::new();
        while let Ok(1..) = (&mut stderr).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await {
            match split_at_mark(&String::from_utf8_lossy(&line), &mark) {
                Some((before, word, value)) => {
                    tail.push(before.as_bytes());
                    self.take(word, value);
                }
                None => tail.push(&line),
            }
            line.clear();
        }
    }

    fn take(&self, word: &str, value: &str) {
        self.heard.notify_one();
        let mut state = self.state.lock();
        match word {
            "exited" => state.status = value.parse().ok(),
            "done" | "cut" => {
                let own = state.status.filter(|it| word == "done" && *it <= MAX_OWN_STATUS);
                state.end = Some(own.map_or(RemoteExit::Stopped, RemoteExit::Exited));
                state.lease.take().inspect(RemoteLease::end);
            }
            _ => {}
        }
    }

    pub fn hold(&self, lease: Option<RemoteLease>) {
        let mut state = self.state.lock();
        state.lease = lease.filter(|_| state.end.is_none());
    }

    pub fn renew(&self, heartbeat: Heartbeat) -> io::Result<()> {
        self.state.lock().lease.as_ref().map_or(Ok(()), |lease| lease.renew(heartbeat))
    }
}

/// Keeps a remote command alive. Dropping this closes the link.
pub struct RemoteLink {
    status: Arc<RemoteStatus>,
    _pumps: [AbortOnDropHandle<io::Result<()>>; 2],
}

impl RemoteLink {
    /// Returns pipes that behave like those of a child on this machine.
    pub(crate) fn new(
        remote_in: pipe::Sender,
        remote_out: BufReader<pipe::Receiver>,
        status: Arc<RemoteStatus>,
        heartbeat: Heartbeat,
    ) -> io::Result<(Self, Pipes)> {
        let (stdin, input) = pipe::pipe()?;
        let (output, stdout) = pipe::pipe()?;
        let pumps = [
            tokio::spawn(send(input, remote_in, Arc::clone(&status), heartbeat)),
            tokio::spawn(receive(remote_out, output, Arc::clone(&status), heartbeat)),
        ];
        Ok((Self { status, _pumps: pumps.map(AbortOnDropHandle::new) }, Pipes { stdin, stdout }))
    }

    /// How fast to stop the launcher. A remote end that still answers needs time to report its exit.
    pub fn shutdown(&self) -> Shutdown {
        if self.status.state.lock().is_silent { Shutdown::Fast } else { Shutdown::Graceful }
    }

    /// Why the remote command's output ended. Ask only once the launcher has ended.
    pub fn exit(&self) -> RemoteExit {
        let state = self.status.state.lock();
        if state.is_silent { RemoteExit::Silent } else { state.end.unwrap_or(RemoteExit::Dropped) }
    }
}

async fn send(
    mut input: pipe::Receiver,
    mut remote: pipe::Sender,
    status: Arc<RemoteStatus>,
    heartbeat: Heartbeat,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(PIECE_BYTES);
    loop {
        if let Ok(Ok(0) | Err(_)) = timeout(heartbeat.interval(), input.read_buf(&mut buffer)).await
        {
            return Ok(());
        }
        // Each piece lets the remote end live longer, so none goes that is not on record.
        status.renew(heartbeat)?;
        remote.write_all(&script::piece(&buffer)).await?;
        buffer.clear();
    }
}

/// Time counts as silence only while we listen: a slow reader here holds up the beats as well.
async fn receive(
    mut remote: BufReader<pipe::Receiver>,
    mut output: pipe::Sender,
    status: Arc<RemoteStatus>,
    heartbeat: Heartbeat,
) -> io::Result<()> {
    loop {
        let bytes = tokio::select! {
            biased;
            bytes = remote.fill_buf() => bytes?,
            () = status.heard.notified() => continue,
            () = sleep(heartbeat.silence()) => {
                status.state.lock().is_silent = true;
                return Ok(());
            }
        };
        let count = bytes.len();
        if count == 0 {
            return Ok(());
        }
        output.write_all(bytes).await?;
        remote.consume(count);
    }
}
