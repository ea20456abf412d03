//! How an engine comes to its end: it drains, then cuts off what still runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// What a shutdown does with the turns that are running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ShutdownMode {
    /// Those that outlast the drain are ended.
    EndTurns,
    /// Those that outlast the drain are left to the next gateway.
    KeepTurns,
    /// The same, but one whose agent is in a host is left at once.
    Restart,
}

#[derive(Clone, Default)]
pub struct Lifecycle {
    /// The work that a shutdown waits for.
    pub work: TaskTracker,
    /// Once this is cancelled, no further turn starts.
    pub draining: CancellationToken,
    /// Once this is cancelled, turns in hosts are left.
    pub restarting: CancellationToken,
    /// Once this is cancelled, running turns are stopped or left.
    pub cutoff: CancellationToken,
    keeps_turns: Arc<AtomicBool>,
}

impl Lifecycle {
    pub fn set_mode(&self, mode: ShutdownMode) {
        self.keeps_turns.store(mode != ShutdownMode::EndTurns, Ordering::SeqCst);
        if mode == ShutdownMode::Restart {
            self.restarting.cancel();
        }
    }

    pub fn keeps_turns(&self) -> bool {
        self.keeps_turns.load(Ordering::SeqCst)
    }
}
