//! Finding our processes, and signalling them without hitting a stranger.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod os;

use std::path::Path;
use std::time::Duration;

pub use self::os::Tree;

/// The variable that every process of a tree inherits; see [`drover_domain::ProcessOwner`].
pub const MARK: &str = "DROVER_CUSTODY";

const SWEEP_ROUNDS: usize = 50;
const SWEEP_INTERVAL: Duration = Duration::from_millis(20);

/// Kills what is left of a tree whose supervisor died. The caller holds the lock that `mark` names.
pub fn sweep(mark: &Path) {
    for _ in 0..SWEEP_ROUNDS {
        if os::kill_marked(mark) == 0 {
            return;
        }
        std::thread::sleep(SWEEP_INTERVAL);
    }
}
