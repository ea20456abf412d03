//! A restore holds a lock. A gateway that sees it drains and starts again, and no command begins
//! until it is free.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_config::{StatePaths, create_private};
use drover_domain::{Failure, FailureKind};
use drover_process::Lease;
use drover_store::{Inspection, Store};
use flate2::read::GzDecoder;

use crate::{DATABASE, LEFT_OUT, unusable, workroom};

const POLL: Duration = Duration::from_millis(20);

pub struct Restored {
    /// What it replaced.
    pub earlier: PathBuf,
    /// How many people it lets in by a pairing.
    pub pairings: usize,
}

fn lock(paths: &StatePaths) -> PathBuf {
    paths.locks().join("restore")
}

pub fn is_restoring(paths: &StatePaths) -> bool {
    Lease::signature(&lock(paths)).is_some()
}

pub fn await_restore(paths: &StatePaths) {
    while is_restoring(paths) {
        std::thread::sleep(POLL);
    }
}

/// Nothing is touched until the archive has proved sound, and all else has let go within `wait`.
pub async fn restore(paths: &StatePaths, from: &Path, wait: Duration) -> Result<Restored, Failure> {
    let room = workroom(paths)?;
    let file = File::open(from).map_err(unusable(from))?;
    let unsound = |problem: String| {
        FailureKind::Input.because(format!(
            "{} is no whole backup of Drover's: {problem}. Nothing was changed.",
            from.display()
        ))
    };
    unpack(file, room.path()).map_err(|error| unsound(error.to_string()))?;
    let database = room.path().join(DATABASE);
    if !database.symlink_metadata().is_ok_and(|it| it.is_file()) {
        return Err(unsound("it holds no database".to_owned()));
    } else if let Inspection::Damaged(fault) = Store::inspect(&database).await? {
        return Err(unsound(fault));
    }

    let _alone = tokio::time::timeout(wait, exclude_others(paths)).await.map_err(|_| {
        FailureKind::Busy
            .because("Another Drover command is still running. Let it end, and restore again.")
    })??;
    // The restored database knows nothing of the turns that went on without a gateway.
    drover_host::dismiss_all(&paths.hosts()).await;
    for folder in [paths.hosts(), paths.journals()] {
        let _ = fs::remove_dir_all(folder);
    }
    let store = Store::open(&database)?;
    store.settle_restored().await?;
    let pairings = store.pairings().await?.iter().filter(|it| it.code.is_none()).count();
    drop(store);
    let earlier =
        paths.backups().join(format!("before-restore-{}", jiff::Timestamp::now().as_millisecond()));
    swap(room.path(), paths.state(), &earlier).map_err(unusable(&earlier))?;
    Ok(Restored { earlier, pairings })
}

fn unpack(file: File, into: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(GzDecoder::new(file));
    archive.unpack(into)?;
    // The checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}

async fn exclude_others(paths: &StatePaths) -> Result<Lease, Failure> {
    let path = lock(paths);
    let mut lease = None;
    paths.create().map_err(unusable(&path))?;
    loop {
        match lease {
            Some(lease)
                if !drover_engine::is_in_use(paths)
                    && Lease::signature(&paths.gateway_lock()).is_none() =>
            {
                return Ok(lease);
            }
            Some(_) => tokio::time::sleep(POLL).await,
            None => {
                lease = Lease::try_take(&path).map_err(unusable(&path))?;
                tokio::time::sleep(POLL).await;
            }
        }
    }
}

/// A failure on the way takes back what was done, so that there is always one whole state.
fn swap(from: &Path, state: &Path, earlier: &Path) -> io::Result<()> {
    create_private(earlier)?;
    let set_aside = |name: &Path| {
        state.join(name).symlink_metadata().is_ok().then(|| (state.join(name), earlier.join(name)))
    };
    // The old log must never meet the new database.
    let logs = ["drover.db-wal", "drover.db-shm"];
    let mut moves: Vec<_> = logs.iter().filter_map(|name| set_aside(name.as_ref())).collect();
    for entry in from.read_dir()? {
        let name = PathBuf::from(entry?.file_name());
        // A token that was withdrawn since must not come back.
        let is_kept = name == *"gateway" && state.join(&name).exists();
        if !is_kept && LEFT_OUT.iter().all(|it| name != **it) {
            moves.extend(set_aside(&name));
            moves.push((from.join(&name), state.join(&name)));
        }
    }
    rename_all(&moves)?;
    File::open(state)?.sync_all()
}

fn rename_all(moves: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    moves.iter().enumerate().try_for_each(|(done, (from, to))| {
        fs::rename(from, to).inspect_err(|_| {
            for (from, to) in moves.iter().take(done).rev() {
                let _ = fs::rename(to, from);
            }
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rename_that_fails_takes_the_earlier_ones_back() {
        let folder = tempfile::tempdir().unwrap();
        let [old, aside, new, missing] =
            ["old", "aside", "new", "missing"].map(|it| folder.path().join(it));
        fs::write(&old, "old").and_then(|()| fs::write(&new, "new")).unwrap();
        let moves = [(old.clone(), aside.clone()), (new, old.clone()), (missing, aside)];
        assert!(rename_all(&moves).is_err());
        assert_eq!(fs::read_to_string(old).unwrap(), "old");
    }
}
