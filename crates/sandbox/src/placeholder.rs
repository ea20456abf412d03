//! Only what exists can be mounted over, so a guarded path that is missing gets a stand-in.
//!
//! Sandboxes share one, and its removal would end their mounts. So each holds a shared lock on it,
//! and the last removes it. The sticky bit marks it as ours, also after a crash.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

const OURS: u32 = 0o1000;

/// What to put in the place of a guarded path that does not exist.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Absent {
    Ignore,
    /// An empty folder, which git does not see.
    Folder,
    File(&'static str),
}

#[derive(Debug)]
pub struct Placeholder {
    path: PathBuf,
    absent: Absent,
    lock: File,
    /// The `info/exclude` in which git is told to overlook it.
    excludes: Option<File>,
}

impl Placeholder {
    /// Makes a placeholder at `path`, or shares the one there. `None` if a real file is there.
    pub fn hold(path: &Path, absent: Absent) -> io::Result<Option<Self>> {
        loop {
            let made = match absent {
                Absent::Ignore => return Ok(None),
                Absent::Folder => DirBuilder::new().mode(OURS | 0o755).create(path),
                Absent::File(text) => create(path, text),
            };
            made.or_else(|error| {
                if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }
            })?;
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let lock = match rustix::fs::open(path, flags, 0.into()) {
                Err(rustix::io::Errno::NOENT) => continue,
                opened => File::from(opened?),
            };
            if lock.metadata()?.mode() & OURS == 0 {
                return Ok(None);
            }
            if !try_for_a_while(|| lock.try_lock_shared()) || lock.metadata()?.nlink() > 0 {
                return Ok(Some(Self { path: path.to_owned(), absent, lock, excludes: None }));
            }
        }
    }

    /// Keeps the placeholder out of commits, until it is removed.
    pub fn exclude(&mut self, excludes: &Path) -> io::Result<()> {
        if matches!(self.absent, Absent::File(_)) {
            let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
            let file = File::options().read(true).write(true).custom_flags(flags).open(excludes)?;
            self.excludes = Some(file);
            self.set_excluded(true)?;
        }
        Ok(())
    }

    /// Edits `info/exclude` in place, since a new file would end the mounts on the old one.
    fn set_excluded(&self, is_excluded: bool) -> io::Result<()> {
        let Some(mut file) = self.excludes.as_ref() else { return Ok(()) };
        let name = self.path.file_name().unwrap_or_default().display();
        let path = self.path.to_string_lossy();
        let entry =
            format!("\n# While a sandbox of Drover's guards {}\n{name}\n", path.escape_debug());
        try_for_a_while(|| file.try_lock());
        let mut old = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut old))?;
        match (memchr::memmem::find(&old, entry.as_bytes()), is_excluded) {
            (None, true) => file.write_all(entry.as_bytes())?,
            (Some(start), false) => {
                old.drain(start..start + entry.len());
                file.write_all_at(&old, 0).and_then(|()| file.set_len(old.len() as u64))?;
            }
            _ => {}
        }
        file.unlock()
    }

    fn remove(&self) -> io::Result<()> {
        let about = self.lock.metadata()?;
        if self.lock.try_lock().is_err() {
            return Ok(());
        }
        self.set_excluded(false)?;
        if about.nlink() == 0 {
            return Ok(());
        }
        let removed = match self.absent {
            Absent::File(text) if about.len() == text.len() as u64 => fs::remove_file(&self.path),
            _ => fs::remove_dir(&self.path),
        };
        // If someone has put the placeholder to use, it stays and loses our mark.
        removed.or_else(|_| self.lock.set_permissions(Permissions::from_mode(about.mode() & 0o777)))
    }
}

/// Returns whether the lock was taken. A sandbox can hold it too, and must not block us for ever.
fn try_for_a_while(lock: impl Fn() -> Result<(), TryLockError>) -> bool {
    (0..1000).any(|_| lock().inspect_err(|_| std::thread::yield_now()).is_ok())
}

/// Creates the file whole or not at all, since git stops at an empty `commondir`.
fn create(path: &Path, text: &str) -> io::Result<()> {
    if path.symlink_metadata().is_ok() {
        return Ok(());
    }
    let draft = path.with_extension(uuid::Uuid::new_v4().simple().to_string());
    let mut file = File::options().write(true).create_new(true).mode(OURS | 0o644).open(&draft)?;
    let made = file.write_all(text.as_bytes()).and_then(|()| fs::hard_link(&draft, path));
    fs::remove_file(&draft).and(made)
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            tracing::warn!(path = %self.path.display(), %error, "a sandbox's placeholder was left");
        }
    }
}
