use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use drover_domain::{Failure, FailureKind};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// Longer than any orderly stop of a turn.
const LAST_RESORT: Duration = Duration::from_secs(15);
pub const TERMINATED: u8 = 143;

/// The SIGINTs and SIGTERMs so far, as the exit status that each calls for.
#[derive(Clone)]
pub struct Signals(watch::Receiver<Vec<u8>>);

/// For a process that is to replace itself, which would forget a signal that it has only just caught.
#[derive(Default)]
pub struct Replacement {
    was_signalled: Arc<AtomicBool>,
    has_begun: Arc<AtomicBool>,
}

impl Replacement {
    pub fn watch() -> Result<Self, Failure> {
        let this = Self::default();
        for signal in [SIGINT, SIGTERM] {
            flag::register(signal, Arc::clone(&this.was_signalled))
                .and_then(|_| {
                    flag::register_conditional_default(signal, Arc::clone(&this.has_begun))
                })
                .map_err(|error| FailureKind::Internal.because(error.to_string()))?;
        }
        Ok(this)
    }

    /// Returns `false` if a signal has come. One that comes later ends the process.
    pub fn begin(&self) -> bool {
        self.has_begun.store(true, Ordering::SeqCst);
        !self.was_signalled.load(Ordering::SeqCst)
    }
}

impl Signals {
    pub fn listen() -> Result<Self, Failure> {
        let listen =
            |kind| signal(kind).map_err(|error| FailureKind::Internal.because(error.to_string()));
        let mut interrupt = listen(SignalKind::interrupt())?;
        let mut terminate = listen(SignalKind::terminate())?;
        let (sender, receiver) = watch::channel(Vec::new());
        tokio::spawn(async move {
            loop {
                let status = tokio::select! {
                    _ = interrupt.recv() => 130,
                    _ = terminate.recv() => TERMINATED,
                    () = sender.closed() => break,
                };
                sender.send_modify(|seen| seen.push(status));
            }
        });
        Ok(Self(receiver))
    }

    /// Has a signal end the process even if it is stuck writing to a stalled reader.
    pub fn with_last_resort(self) -> Self {
        let this = self.clone();
        tokio::spawn(async move {
            this.first().await;
            tokio::time::sleep(LAST_RESORT).await;
            std::process::exit(this.exit_status().unwrap_or(1).into());
        });
        self
    }

    pub async fn first(&self) {
        self.count(1).await;
    }

    pub async fn count(&self, count: usize) {
        let _ = self.0.clone().wait_for(|seen| seen.len() >= count).await;
    }

    /// For a command that lives on after a SIGINT.
    pub async fn terminated(&self) {
        let _ = self.0.clone().wait_for(|seen| seen.contains(&TERMINATED)).await;
    }

    /// Gives the status of each signal to `take`, as it comes.
    pub async fn for_each(&self, mut take: impl FnMut(u8)) {
        let mut signals = self.0.clone();
        let mut taken = 0;
        while let Ok(seen) = signals.wait_for(|seen| seen.len() > taken).await {
            seen.iter().skip(taken).copied().for_each(&mut take);
            taken = seen.len();
        }
    }

    pub fn exit_status(&self) -> Option<u8> {
        self.0.borrow().first().copied()
    }
}
