//! Using a file that another process may be reading, editing or replacing.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::files::state_paths::create_private;
use crate::load::source::folder_of;

/// Opens a resolved path for reading, and fails if a link has since been put anywhere in its way.
/// It does not wait for a pipe's writer.
pub fn open_without_links(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mode = Mode::empty();
    #[cfg(target_os = "linux")]
    let opened = {
        use rustix::fs::{CWD, ResolveFlags, openat2};
        openat2(CWD, path, flags, mode, ResolveFlags::NO_SYMLINKS)
    };
    #[cfg(target_os = "macos")]
    let opened = rustix::fs::open(path, flags | OFlags::NOFOLLOW_ANY, mode);
    Ok(opened?.into())
}

/// Locks the folder, since each edit replaces the file.
pub fn lock_folder(folder: &Path) -> io::Result<File> {
    create_private(folder)?;
    let folder = File::open(folder)?;
    folder.lock()?;
    Ok(folder)
}

/// Replaces what `file` points to in one step, and keeps its permissions. A new file is private.
pub fn replace_file(file: &Path, text: &str) -> io::Result<()> {
    let target = fs::canonicalize(file).unwrap_or_else(|_| file.to_owned());
    let mut draft = tempfile::NamedTempFile::new_in(folder_of(&target))?;
    draft.write_all(text.as_bytes())?;
    if let Ok(metadata) = fs::metadata(&target) {
        draft.as_file().set_permissions(metadata.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(&target)?;
    File::open(folder_of(&target))?.sync_all()
}

/// For a file that is about to hold a secret.
pub(crate) fn make_private(file: &Path) -> io::Result<()> {
    match fs::set_permissions(file, fs::Permissions::from_mode(0o600)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
