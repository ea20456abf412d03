//! The record that keeps a session from starting a second agent while its first may still run.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::Heartbeat;

/// Until when a remote process may be alive, kept as the time of a file so that it outlasts a crash.
/// The file goes when the remote end reports that nothing is left.
#[derive(Debug, Clone)]
pub struct RemoteLease(pub PathBuf);

impl RemoteLease {
    /// How long a successor has to wait, lest two work at once. Clears away all that have run out.
    pub fn remaining(&self, heartbeat: Heartbeat) -> Option<Duration> {
        let folder = self.0.parent()?.read_dir().ok()?;
        let mut own = None;
        for other in folder.flatten().map(|entry| Self(entry.path())) {
            let until = fs::metadata(&other.0).and_then(|it| it.modified());
            match until.ok().and_then(|until| until.duration_since(SystemTime::now()).ok()) {
                // More is left than a process can survive only after the clock was set back.
                Some(left) if other.0 == self.0 => own = Some(left.min(heartbeat.max_survival())),
                Some(_) => {}
                None => other.end(),
            }
        }
        own
    }

    pub(crate) fn renew(&self, heartbeat: Heartbeat) -> io::Result<()> {
        self.0.parent().map(fs::create_dir_all).transpose()?;
        let file = File::options().create(true).append(true).open(&self.0)?;
        file.set_modified(SystemTime::now() + heartbeat.max_survival())
    }

    pub(crate) fn end(&self) {
        let _ = fs::remove_file(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_covers_the_remote_ends_timeout_and_is_cleared_once_over() {
        let folder = tempfile::tempdir().unwrap();
        let [held, over] = ["held", "over"].map(|name| RemoteLease(folder.path().join(name)));
        File::create(&over.0).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        for silence_seconds in [5, 30, 31, u16::MAX] {
            let heartbeat = Heartbeat { silence_seconds };
            held.renew(heartbeat).unwrap();
            assert!(held.remaining(heartbeat).unwrap() > heartbeat.silence());
        }
        // As after the clock was set back.
        let heartbeat = Heartbeat { silence_seconds: 5 };
        assert_eq!(held.remaining(heartbeat), Some(heartbeat.max_survival()));
        assert!(!over.0.exists());
        assert_eq!(over.remaining(heartbeat), None);
    }
}
