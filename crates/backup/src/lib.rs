//! The state folder as one file, and back. Both work beside a running gateway.

mod create;
mod restore;

use std::io;
use std::path::Path;

use drover_domain::{Failure, FailureKind};

pub use create::create;
pub use restore::{Restored, await_restore, is_restoring, restore};

const DATABASE: &str = "drover.db";
/// Of one machine and one moment, or made again when needed. A chat's login is among them, since
/// its keys move on with every message.
#[rustfmt::skip]
const LEFT_OUT: [&str; 16] = [
    "backups", "checkpoints", "credentials", "drover.db-shm", "drover.db-wal", "gateway/lock", "hosts", "imessage",
    "journals", "links",
    "locks", "logs", "npm-runtime", "probe", "sandboxes", "worktrees",
];

fn unusable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| {
        FailureKind::Storage.because(format!(
            "Cannot use {}: {error}. Check the path, its permissions and the free disk space.",
            path.display()
        ))
    }
}

/// On the state folder's file system, so that what is in it can be renamed into place.
fn workroom(paths: &drover_config::StatePaths) -> Result<tempfile::TempDir, Failure> {
    let backups = paths.backups();
    drover_config::create_private(&backups)
        .and_then(|()| tempfile::tempdir_in(&backups))
        .map_err(unusable(&backups))
}
