//! The lock files that say which process owns a session, and which processes are alive.

use std::path::PathBuf;

use drover_domain::{Failure, FailureKind, SessionKey};
use drover_process::Lease;

pub struct Locks(pub PathBuf);

impl Locks {
    /// Ends what a crashed holder left running before it hands the session over.
    pub async fn session(&self, key: &SessionKey) -> Result<Option<Lease>, Failure> {
        let lease = self.take(&format!("session-{}", key.digest()))?;
        if let Some(lease) = lease.as_ref().filter(|lease| lease.was_abandoned()) {
            lease.end_leftovers().await;
        }
        Ok(lease)
    }

    /// Each engine holds its own for life, so one that can be taken belongs to a dead process.
    pub fn owner(&self, name: &str) -> Result<Option<Lease>, Failure> {
        self.take(&format!("owner-{name}"))
    }

    fn take(&self, name: &str) -> Result<Option<Lease>, Failure> {
        Lease::try_take(&self.0.join(name)).map_err(|error| {
            FailureKind::Storage.because(format!(
                "Cannot take a lock in {}: {error}. Check its permissions and the free disk space.",
                self.0.display()
            ))
        })
    }
}
