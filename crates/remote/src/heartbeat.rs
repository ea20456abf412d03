//! How each end of a link learns that the other is gone, and for how long that can be in doubt.

use std::time::Duration;

const BEATS_PER_SILENCE: u64 = 6;
/// The time that the remote end takes to end its processes, once it has decided to.
const REMOTE_GRACE: Duration = Duration::from_secs(4);

/// Both ends send beats, and give the link up after this many seconds without one.
#[derive(Debug, Clone, Copy)]
pub struct Heartbeat {
    pub silence_seconds: u16,
}

impl Heartbeat {
    pub(crate) fn silence(self) -> Duration {
        Duration::from_secs(self.silence_seconds.into())
    }

    /// The time between beats, in whole seconds, which is all that a POSIX `sleep` takes.
    pub(crate) fn interval(self) -> Duration {
        Duration::from_secs((self.silence().as_secs() / BEATS_PER_SILENCE).max(1))
    }

    pub(crate) fn beats(self) -> u64 {
        self.silence().as_secs().div_ceil(self.interval().as_secs())
    }

    /// For how long after a beat of ours a remote process may live.
    pub(crate) fn max_survival(self) -> Duration {
        Duration::from_secs(self.beats() * self.interval().as_secs()) + REMOTE_GRACE
    }
}
