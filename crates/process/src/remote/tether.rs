//! A link once its command runs: the bytes each way, the beats, and how it ended.

use std::io;
use std::sync::Arc;

use drover_domain::Shutdown;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{MAX_LINE_BYTES, Pulse, Tenancy, script, split_at_mark};
use crate::Pipes;
use crate::child::Tail;

/// A shell reads byte by byte, and a piece counts as a beat only once it is read whole.
const PIECE_BYTES: usize = 16 << 10;
/// Above this, a shell's status stands for a signal.
const MAX_OWN_STATUS: u8 = 128;

/// Why a far command's output has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// By itself, with this status.
    Exited(u8),
    /// By a signal over there, as when a scheduler takes the machine back.
    Stopped,
    Dropped,
    Silent,
}

/// What the far end has said on stderr.
#[derive(Default)]
pub(super) struct Reports {
    state: Mutex<State>,
    heard: Notify,
}

#[derive(Default)]
struct State {
    status: Option<u8>,
    /// Set once nothing is left over there.
    end: Option<Fate>,
    is_silent: bool,
    tenancy: Option<Tenancy>,
}

impl Reports {
    /// Takes the far end's lines out of `stderr`, and leaves the rest to `tail`.
    pub async fn follow(self: Arc<Self>, mark: String, stderr: pipe::Receiver, tail: Tail) {
        let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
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
                state.end = Some(own.map_or(Fate::Stopped, Fate::Exited));
                state.tenancy.take().inspect(Tenancy::end);
            }
            _ => {}
        }
    }

    pub fn hold(&self, tenancy: Option<Tenancy>) {
        let mut state = self.state.lock();
        state.tenancy = tenancy.filter(|_| state.end.is_none());
    }

    pub fn renew(&self, pulse: Pulse) -> io::Result<()> {
        self.state.lock().tenancy.as_ref().map_or(Ok(()), |tenancy| tenancy.renew(pulse))
    }
}

/// Keeps a far command alive. Dropping this closes the link.
pub struct Tether {
    reports: Arc<Reports>,
    _pumps: [AbortOnDropHandle<io::Result<()>>; 2],
}

impl Tether {
    /// Returns pipes that behave like those of a child on this machine.
    pub(super) fn new(
        (far_in, far_out): (pipe::Sender, BufReader<pipe::Receiver>),
        reports: Arc<Reports>,
        pulse: Pulse,
    ) -> io::Result<(Self, Pipes)> {
        let ((stdin, input), (output, stdout)) = (pipe::pipe()?, pipe::pipe()?);
        let pumps = [
            tokio::spawn(send(input, far_in, Arc::clone(&reports), pulse)),
            tokio::spawn(receive(far_out, output, Arc::clone(&reports), pulse)),
        ];
        Ok((Self { reports, _pumps: pumps.map(AbortOnDropHandle::new) }, Pipes { stdin, stdout }))
    }

    /// The pace at which to stop the launcher. The far end needs it in order to report its end.
    pub fn shutdown(&self) -> Shutdown {
        if self.reports.state.lock().is_silent { Shutdown::Fast } else { Shutdown::Graceful }
    }

    /// Ask once the launcher has ended.
    pub fn fate(&self) -> Fate {
        let state = self.reports.state.lock();
        if state.is_silent { Fate::Silent } else { state.end.unwrap_or(Fate::Dropped) }
    }
}

async fn send(
    mut input: pipe::Receiver,
    mut far: pipe::Sender,
    reports: Arc<Reports>,
    pulse: Pulse,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(PIECE_BYTES);
    loop {
        if let Ok(Ok(0) | Err(_)) = timeout(pulse.interval(), input.read_buf(&mut buffer)).await {
            return Ok(());
        }
        // Each piece lets the far end live longer, so none goes that is not on record.
        reports.renew(pulse)?;
        far.write_all(&script::piece(&buffer)).await?;
        buffer.clear();
    }
}

/// Time counts as silence only while we listen: a slow reader here holds up the beats as well.
async fn receive(
    mut far: BufReader<pipe::Receiver>,
    mut output: pipe::Sender,
    reports: Arc<Reports>,
    pulse: Pulse,
) -> io::Result<()> {
    loop {
        let bytes = tokio::select! {
            biased;
            bytes = far.fill_buf() => bytes?,
            () = reports.heard.notified() => continue,
            () = sleep(pulse.silence()) => {
                reports.state.lock().is_silent = true;
                return Ok(());
            }
        };
        let count = bytes.len();
        if count == 0 {
            return Ok(());
        }
        output.write_all(bytes).await?;
        far.consume(count);
    }
}
