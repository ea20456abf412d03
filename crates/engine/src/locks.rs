//! The lock files that say which process owns a session, and which processes are alive.

use std::path::PathBuf;
use std::time::Duration;

use drover_config::StatePaths;
use drover_domain::{Failure, FailureKind, SessionKey};
use drover_process::Lease;
use tokio::time::Instant;

/// A file lock cannot be awaited and cancelled, so it is tried again at this pace.
pub const LOCK_RETRY: Duration = Duration::from_millis(25);
/// Longer than a supervisor takes to end its tree.
const HOLDER_ENDS_WITHIN: Duration = Duration::from_secs(10);
const GATEWAY: &str = "gateway";
const OWNER: &str = "owner-";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The process serves one command, and its runs end with it.
    OneShot,
    /// The process keeps sessions, so others must not wait for them. Its waiting runs outlive it.
    Gateway,
}

/// One engine as the store knows it. Its runs and tasks count as alive for as long as this exists.
pub struct Owner {
    pub name: String,
    pub role: Role,
    alive: Lease,
}

impl Owner {
    pub fn claim(paths: &StatePaths, role: Role) -> Result<Self, Failure> {
        let locks = Locks(paths.locks());
        let (alive, name) =
            Lease::unique(&locks.0, OWNER).map_err(|error| locks.failure(&error))?;
        Ok(Self { name, role, alive })
    }

    /// For the end of the process, at which a task that is never dropped may still hold the engine.
    pub fn release(&self) {
        self.alive.release();
    }
}

pub struct Locks(pub PathBuf);

impl Locks {
    /// Ends what a crashed holder left running before it hands the session over.
    pub async fn session(&self, key: &SessionKey) -> Result<Option<Lease>, Failure> {
        let lease = self.take(&session_name(key))?;
        if let Some(lease) = lease.as_ref().filter(|lease| lease.was_abandoned()) {
            lease.end_leftovers().await;
        }
        Ok(lease)
    }

    /// The same for a session whose last holder is ending. `None` if another process keeps it.
    pub async fn session_soon(&self, key: &SessionKey) -> Result<Option<Lease>, Failure> {
        let deadline = Instant::now() + HOLDER_ENDS_WITHIN;
        loop {
            let lease = self.session(key).await?;
            if lease.is_some() || Instant::now() >= deadline {
                return Ok(lease);
            }
            tokio::time::sleep(LOCK_RETRY).await;
        }
    }

    pub fn session_path(&self, key: &SessionKey) -> PathBuf {
        self.0.join(session_name(key))
    }

    /// Whether the owner's process has ended. If so, its lock file is removed.
    pub fn reap(&self, owner: &str) -> Result<bool, Failure> {
        Lease::reap(&self.0.join(owner_name(owner))).map_err(|error| self.failure(&error))
    }

    pub fn is_alive(&self, owner: &str) -> bool {
        Lease::signature(&self.0.join(owner_name(owner))).is_some()
    }

    pub fn has_live_owner(&self) -> bool {
        let mut files = self.0.read_dir().into_iter().flatten().flatten();
        files.any(|file| {
            file.file_name().to_string_lossy().starts_with(OWNER)
                && Lease::signature(&file.path()).is_some()
        })
    }

    /// How many files have lost their holder.
    pub fn abandoned(&self) -> usize {
        let files = self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|file| Lease::signature(file).is_none() && file.exists()).count()
    }

    pub fn sign(&self, lease: Lease, role: Role) -> Result<Lease, Failure> {
        lease
            .sign(if role == Role::Gateway { GATEWAY } else { "" })
            .map(|()| lease)
            .map_err(|error| self.failure(&error))
    }

    pub fn holder(&self, key: &SessionKey) -> Option<Role> {
        let signature = Lease::signature(&self.0.join(session_name(key)))?;
        Some(if signature == GATEWAY { Role::Gateway } else { Role::OneShot })
    }

    /// Ends the processes, and removes the files, that any crashed holder left behind.
    pub async fn sweep(&self) {
        let names =
            self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
        for name in names.collect::<Vec<_>>() {
            let name = name.to_string_lossy();
            if let Some(owner) = name.strip_prefix(OWNER) {
                let _ = self.reap(owner);
            } else if let Ok(Some(lease)) = self.take(&name) {
                lease.end_leftovers().await;
            }
        }
    }

    fn take(&self, name: &str) -> Result<Option<Lease>, Failure> {
        Lease::try_take(&self.0.join(name)).map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &std::io::Error) -> Failure {
        FailureKind::Storage.because(format!(
            "Cannot take a lock in {}: {error}. Check its permissions and the free disk space.",
            self.0.display()
        ))
    }
}

fn owner_name(name: &str) -> String {
    format!("{OWNER}{name}")
}

fn session_name(key: &SessionKey) -> String {
    format!("session-{}", key.digest())
}
