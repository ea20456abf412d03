//! The three files of a database, and which ones are at their paths.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long to wait for missing files, which is longer than a gateway takes to notice them.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(3);
const RESTORE_POLL: Duration = Duration::from_millis(10);

/// A file's device and inode; `None` while it is missing.
pub type Identity = Option<(u64, u64)>;

pub struct Files {
    pub main: PathBuf,
    pub log: PathBuf,
    /// The log's index, by which processes also take turns.
    pub index: PathBuf,
}

impl Files {
    /// SQLite follows a link, and keeps the other two beside its target.
    pub fn of(path: &Path) -> Self {
        let target =
            path.canonicalize().or_else(|_| path.read_link().map(|it| folder(path).join(it)));
        let main = target.unwrap_or_else(|_| path.to_owned());
        Self { log: with_suffix(&main, "-wal"), index: with_suffix(&main, "-shm"), main }
    }

    /// A process may have the database open while some of its files are removed, and to open the
    /// rest would corrupt it. So that process gets the time to put them back.
    pub fn await_whole(&self) {
        let deadline = Instant::now() + RESTORE_TIMEOUT;
        let is_torn = || {
            let [main, log, index] = [&self.main, &self.log, &self.index].map(|it| it.exists());
            (index && !log) || (log && !main) || (!index && size(&self.log) > 0)
        };
        while is_torn() && Instant::now() < deadline {
            std::thread::sleep(RESTORE_POLL);
        }
    }

    /// A log must never meet another database than its own.
    pub fn remove_log(&self) -> io::Result<()> {
        remove(&self.log).and_then(|()| remove(&self.index))
    }
}

pub fn identity(path: &Path) -> io::Result<Identity> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        found => found.map(|it| Some((it.dev(), it.ino()))),
    }
}

/// 0 for a missing file.
pub fn size(path: &Path) -> u64 {
    path.metadata().map_or(0, |it| it.len())
}

pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

pub fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Takes the lock that is held by whoever opens the database, or changes which files it is.
pub fn lock_folder(path: &Path) -> io::Result<File> {
    let folder = File::open(folder(path))?;
    folder.lock().map(|()| folder)
}
