use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use drover_domain::ProcessOwner;
use parking_lot::Mutex;

use crate::tree;

/// For this long, another process can take a lease whose file somebody has removed.
const RENEWAL: Duration = Duration::from_millis(250);

/// The leases of this process.
static HELD: Mutex<BTreeMap<PathBuf, Weak<Mutex<Holding>>>> = Mutex::new(BTreeMap::new());

/// Sole ownership of something across processes, by a lock that the OS frees when its holder dies.
///
/// The file exists only while it is held, so finding one unlocked means that its holder crashed.
/// If it is removed meanwhile, it is made again.
#[derive(Debug)]
pub struct Lease {
    holding: Arc<Mutex<Holding>>,
    path: PathBuf,
    abandoned: bool,
}

#[derive(Debug)]
struct Holding {
    file: Arc<File>,
    note: String,
    /// It was dropped or left, or another has taken it.
    is_over: bool,
}

impl Lease {
    /// `None` while another holds it.
    pub fn try_take(path: &Path) -> io::Result<Option<Self>> {
        renew_own(path);
        let abandoned = path.try_exists()?;
        Ok(lock(path)?.map(|file| Self::holding(path, file, abandoned)))
    }

    /// Takes over one that was [left](Self::leave) to another process, from which `file` has come back.
    pub fn take_back(path: &Path, file: File) -> Self {
        Self::holding(path, file, false)
    }

    fn holding(path: &Path, file: File, abandoned: bool) -> Self {
        let holding = Holding { file: Arc::new(file), note: String::new(), is_over: false };
        let holding = Arc::new(Mutex::new(holding));
        HELD.lock().insert(path.to_owned(), Arc::downgrade(&holding));
        keep_renewing();
        Self { holding, path: path.to_owned(), abandoned }
    }

    /// Leaves it to the other processes that have its [`owner`](Self::owner)'s lock.
    pub fn leave(self) {
        self.holding.lock().is_over = true;
    }

    /// Gives it up before it is dropped.
    pub fn release(&self) {
        let mut holding = self.holding.lock();
        if !std::mem::replace(&mut holding.is_over, true) && is_at(&holding.file, &self.path) {
            let _ = fs::remove_file(&self.path);
        }
    }

    /// Makes its file again now, if that has been removed or replaced.
    pub fn renew(&self) -> io::Result<()> {
        self.holding.lock().renew(&self.path)
    }

    /// Whether another has taken it while its file was gone.
    pub fn is_lost(&self) -> bool {
        let _ = self.renew();
        self.holding.lock().is_over
    }

    /// Takes one under a name that was never used before, and returns what it put after `prefix`.
    pub fn unique(folder: &Path, prefix: &str) -> io::Result<(Self, String)> {
        loop {
            let id = uuid::Uuid::new_v4().to_string();
            let path = folder.join(format!("{prefix}{id}"));
            match Self::try_take(&path)? {
                Some(lease) => return Ok((lease, id)),
                // Somebody looked at the new file before it was locked.
                None => drop(fs::remove_file(&path)),
            }
        }
    }

    /// Whether the holder of a [`unique`](Self::unique) lease is gone. It removes what a crash left.
    ///
    /// Taking the lease would tell too, but make its holder seem alive to all who ask meanwhile.
    pub fn reap(path: &Path) -> io::Result<bool> {
        renew_own(path);
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
            file => file?,
        };
        match file.try_lock_shared() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(false),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        if file.metadata()?.nlink() > 0 {
            let _ = fs::remove_file(path);
        }
        Ok(true)
    }

    /// Leaves a word for those who find the lease taken.
    pub fn sign(&self, note: &str) -> io::Result<()> {
        let mut holding = self.holding.lock();
        note.clone_into(&mut holding.note);
        write(&holding.file, note)
    }

    /// What the holder [`sign`](Self::sign)ed. `None` if nobody holds it.
    pub fn signature(path: &Path) -> Option<String> {
        renew_own(path);
        io::read_to_string(open_if_held(path)?).ok()
    }

    /// Whether the last holder died with it.
    pub fn was_abandoned(&self) -> bool {
        self.abandoned
    }

    /// Kills any process that was started under an earlier holder's [`owner`](Self::owner).
    pub async fn end_leftovers(&self) {
        tree::end_marked(&self.path).await;
    }

    pub fn owner(&self) -> ProcessOwner {
        ProcessOwner { lock: Arc::clone(&self.holding.lock().file), mark: self.path.clone() }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        HELD.lock().retain(|_, held| !std::ptr::eq(held.as_ptr(), Arc::as_ptr(&self.holding)));
        self.release();
    }
}

impl Holding {
    fn renew(&mut self, path: &Path) -> io::Result<()> {
        if self.is_over || is_at(&self.file, path) {
            return Ok(());
        }
        if let Some(file) = lock(path)? {
            tracing::warn!(path = %path.display(), "a lock's file was removed, and is made again");
            self.file = Arc::new(file);
            return write(&self.file, &self.note);
        }
        // One who only looks at it is gone by the next time.
        self.is_over = open_if_held(path).is_some();
        Ok(())
    }
}

/// `None` while another has locked it.
fn lock(path: &Path) -> io::Result<Option<File>> {
    let open = || File::options().create(true).append(true).open(path);
    loop {
        let file = match (open(), path.parent()) {
            (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(folder)
                    .and_then(|()| open())?
            }
            (file, _) => file?,
        };
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        // The last holder may have removed the file between our open and our lock.
        if file.metadata()?.nlink() > 0 {
            return Ok(Some(file));
        }
    }
}

fn open_if_held(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn is_at(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), path.metadata()),
        (Ok(ours), Ok(there)) if (ours.dev(), ours.ino()) == (there.dev(), there.ino()))
}

fn write(mut file: &File, note: &str) -> io::Result<()> {
    file.set_len(0)?;
    file.write_all(note.as_bytes())
}

/// If this process holds the lease at `path`, it must never find that free.
fn renew_own(path: &Path) {
    let own = HELD.lock().get(path).and_then(Weak::upgrade);
    if let Some(holding) = own {
        let _ = holding.lock().renew(path);
    }
}

fn keep_renewing() {
    static STARTED: Once = Once::new();
    let renew_all = || {
        loop {
            std::thread::sleep(RENEWAL);
            let paths: Vec<_> = HELD.lock().keys().cloned().collect();
            for path in paths {
                renew_own(&path);
            }
        }
    };
    STARTED.call_once(|| {
        let thread = std::thread::Builder::new().name("leases".to_owned()).stack_size(256 << 10);
        if let Err(error) = thread.spawn(renew_all) {
            tracing::warn!(%error, "locks that are removed will be made again only when used");
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_holder_at_a_time_and_no_file_afterwards() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let first = Lease::try_take(&path).unwrap().unwrap();
        assert!(Lease::try_take(&path).unwrap().is_none());
        drop(first);
        assert!(!path.exists());
        assert!(!Lease::try_take(&path).unwrap().unwrap().was_abandoned());
    }

    #[test]
    fn only_a_holder_is_alive_however_many_look() {
        let folder = tempfile::tempdir().unwrap();
        let (_lease, id) = Lease::unique(folder.path(), "").unwrap();
        let held = folder.path().join(id);
        let left = folder.path().join("left");
        assert!(!Lease::reap(&held).unwrap() && held.exists());

        let onlooker = File::create(&left).unwrap();
        onlooker.lock_shared().unwrap();
        assert!(Lease::reap(&left).unwrap() && !left.exists());
        assert!(Lease::reap(&left).unwrap());
    }

    #[test]
    fn a_lease_whose_folder_is_removed_is_still_held_and_signed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("locks/lock");
        let lease = Lease::try_take(&path).unwrap().unwrap();
        lease.sign("mine").unwrap();
        fs::rename(folder.path().join("locks"), folder.path().join("moved")).unwrap();
        assert!(Lease::try_take(&path).unwrap().is_none());
        assert_eq!((Lease::signature(&path).as_deref(), lease.is_lost()), (Some("mine"), false));
    }

    #[test]
    fn a_lease_that_another_has_taken_is_lost_and_leaves_their_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let draft = folder.path().join("draft");
        let lease = Lease::try_take(&path).unwrap().unwrap();
        let theirs = File::create(&draft).unwrap();
        theirs.lock().unwrap();
        fs::rename(draft, &path).unwrap();
        assert!(lease.is_lost());
        drop(lease);
        assert!(is_at(&theirs, &path));
    }

    #[test]
    fn an_unlocked_file_means_a_crash() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        fs::write(&path, "").unwrap();
        assert!(Lease::try_take(&path).unwrap().unwrap().was_abandoned());
    }
}
