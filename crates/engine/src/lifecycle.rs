//! How an engine comes to its end: it drains, then cuts off what still runs.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub struct Lifecycle {
    /// The work that a shutdown waits for.
    pub work: TaskTracker,
    /// Once this is cancelled, no further turn starts.
    pub draining: CancellationToken,
    /// Once this is cancelled, running turns are stopped.
    pub cutoff: CancellationToken,
}
