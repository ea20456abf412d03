//! Replacing files in a workspace: all or none, and never through a link.
//!
//! The new files are first written in full to a stage, a folder in the workspace. From then on there
//! are only renames, each of which is logged so that it can be reversed. Every place is reached from
//! an open folder, one name at a time, so a link that appears meanwhile leads nowhere.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawMode, Stat};
use rustix::io::Errno;

use super::Restored;
use super::changes::Version;
use crate::error::At;
use crate::status::STAND_IN;
use crate::{Error, Workspace};

const STAGE_PREFIX: &str = ".drover-undo-";
/// It needs no right to list the folder.
#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlags = OFlags::RDONLY;

/// Tells whether a file is still the one that was looked at.
pub struct Mark(Stat);

pub struct Replacement {
    pub path: PathBuf,
    /// Of the file that is there, if one is.
    pub mark: Option<Mark>,
    pub version: Option<Version>,
    /// Whether the path leads to a file with another spelling, as on a disk that ignores case.
    pub is_alias: bool,
}

pub struct Stage {
    workspace: Workspace,
    replacements: Vec<Replacement>,
    /// The folders that are to get a file.
    filled: HashSet<PathBuf>,
    root: OwnedFd,
    folder: OwnedFd,
    path: PathBuf,
    /// It has files that belong elsewhere, and so is not deleted.
    is_needed: bool,
}

enum Step<'a> {
    Moved { path: &'a Path, staged: String, inward: bool },
    Exchanged { path: &'a Path, staged: String },
    MadeFolder(&'a Path),
    RemovedFolder(PathBuf, Mode),
}

impl Mark {
    /// `None` unless it is a file or a link.
    pub fn of(root: &Path, path: &Path) -> Option<Self> {
        let (folder, name) = enter(&open_canonical(root).ok()?, path).ok()?;
        let stat = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        (FileType::from_raw_mode(stat.st_mode) != FileType::Directory).then_some(Self(stat))
    }

    fn fits(&self, other: &Stat) -> bool {
        let essence = |it: &Stat| (it.st_ino, it.st_size, it.st_mtime, it.st_mtime_nsec);
        essence(&self.0) == essence(other)
    }
}

impl Stage {
    pub fn new(workspace: Workspace, replacements: Vec<Replacement>) -> Result<Self, Error> {
        let home = &workspace.folder;
        let name = format!("{STAGE_PREFIX}{}", uuid::Uuid::new_v4().simple());
        let root = open_canonical(&workspace.root).at(home)?;
        let inside = open_canonical(home).at(home)?;
        fs::mkdirat(&inside, &name, Mode::RWXU).at(home)?;
        let folder = open_folder(&inside, name.as_ref()).at(home)?;
        let path = home.join(name);
        let incoming = replacements.iter().filter(|it| it.version.is_some());
        let filled =
            incoming.flat_map(|it| it.path.ancestors().skip(1)).map(Path::to_owned).collect();
        let this = Self { workspace, replacements, filled, root, folder, path, is_needed: false };
        // So that one which a crash leaves behind is never recorded or committed.
        this.create(".gitignore", 0o600).and_then(|mut it| it.write_all(b"*\n")).at(&this.path)?;
        Ok(this)
    }

    /// Those that bring a file, each with its place on the stage.
    pub fn incoming(&self) -> impl Iterator<Item = (usize, &Replacement)> {
        self.replacements.iter().enumerate().filter(|(_, it)| it.version.is_some())
    }

    pub fn put(
        &self,
        place: usize,
        replacement: &Replacement,
        content: &mut impl Read,
    ) -> io::Result<()> {
        let name = format!("new-{place}");
        let mode = replacement.version.as_ref().map(|it| &*it.mode);
        if mode == Some("120000") {
            let mut target = Vec::new();
            content.read_to_end(&mut target)?;
            return Ok(fs::symlinkat(target, &self.folder, name)?);
        }
        let is_program = mode == Some("100755");
        let mut file = self.create(&name, if is_program { 0o777 } else { 0o666 })?;
        // Git knows only whether a file can be run. A private one stays private.
        if let Some(Mark(old)) = &replacement.mark
            && FileType::from_raw_mode(old.st_mode) == FileType::RegularFile
        {
            let all = old.st_mode & 0o777;
            let plain = old.st_mode & 0o666;
            let bits = match (is_program, all & 0o100 != 0) {
                (true, false) => plain | (plain & 0o444) >> 2,
                (false, true) => plain,
                _ => all,
            };
            fs::fchmod(&file, Mode::from_raw_mode(bits))?;
        }
        io::copy(content, &mut file).map(drop)
    }

    fn create(&self, name: &str, mode: RawMode) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(fs::openat(&self.folder, name, flags, Mode::from_raw_mode(mode))?.into())
    }

    pub fn swap(mut self) -> Result<Restored, Error> {
        let mut log = Vec::new();
        let cause = match self.advance(&mut log) {
            Ok(restored) => return Ok(restored),
            Err(cause) => cause,
        };
        let failures = log.into_iter().rev().filter_map(|step| self.reverse(step).err()).count();
        if failures == 0 {
            return Err(cause);
        }
        self.is_needed = true;
        Err(Error::HalfRestored { cause: Box::new(cause), kept: self.path.clone() })
    }

    /// Removals come first, since a folder may stand where a file is to be, or the reverse.
    fn advance<'a>(&'a self, log: &mut Vec<Step<'a>>) -> Result<Restored, Error> {
        let mut restored = Restored::default();
        let removals = self.replacements.iter().enumerate().filter(|(_, it)| it.version.is_none());
        for (place, Replacement { path, mark, version, is_alias }) in
            removals.chain(self.incoming())
        {
            let whole = self.workspace.root.join(path);
            let staged = format!("new-{place}");
            // Where a file system can exchange two files, a crash never finds one missing.
            if let (Some(mark), Some(_)) = (mark, version)
                && self.exchange(path, &staged).is_ok()
            {
                let taken = fs::statat(&self.folder, &staged, AtFlags::SYMLINK_NOFOLLOW);
                log.push(Step::Exchanged { path, staged });
                if !mark.fits(&taken.at(&whole)?) {
                    return Err(Error::Moving(path.clone()));
                }
                restored.files.push(path.clone());
                continue;
            } else if let Some(mark) = mark {
                let staged = format!("old-{place}");
                self.shift(path, &staged, false).at(&whole)?;
                let taken = fs::statat(&self.folder, &staged, AtFlags::SYMLINK_NOFOLLOW);
                log.push(Step::Moved { path, staged, inward: false });
                if !mark.fits(&taken.at(&whole)?) {
                    return Err(Error::Moving(path.clone()));
                }
            }
            if version.is_none() {
                self.remove_emptied(path, log);
            } else if *is_alias && self.removes_other_spelling(path) {
                // Its only copy has just been taken away, though the system may still remember it here.
                self.make_way(path, log).at(&whole)?;
                let (folder, name) = enter(&self.root, path).at(&whole)?;
                fs::renameat(&self.folder, &staged, folder, name).at(&whole)?;
                log.push(Step::Moved { path, staged, inward: true });
            } else {
                match self.make_way(path, log).and_then(|()| self.shift(path, &staged, true)) {
                    Ok(()) => log.push(Step::Moved { path, staged, inward: true }),
                    Err(Errno::EXIST | Errno::NOTDIR | Errno::LOOP) if mark.is_none() => {
                        restored.left_alone.push(path.clone());
                        continue;
                    }
                    Err(error) => return Err(error).at(&whole),
                }
            }
            restored.files.push(path.clone());
        }
        Ok(restored)
    }

    fn removes_other_spelling(&self, path: &Path) -> bool {
        let folded = |it: &Path| it.to_string_lossy().to_lowercase();
        self.replacements.iter().any(|it| it.version.is_none() && folded(&it.path) == folded(path))
    }

    fn exchange(&self, path: &Path, staged: &str) -> Result<(), Errno> {
        let (folder, name) = enter(&self.root, path)?;
        fs::renameat_with(&self.folder, staged, folder, name, fs::RenameFlags::EXCHANGE)
    }

    /// Moves a file from the stage to `path`, where nothing may be, or the other way.
    fn shift(&self, path: &Path, staged: &str, inward: bool) -> Result<(), Errno> {
        let (folder, name) = enter(&self.root, path)?;
        if !inward {
            return fs::renameat(folder, name, &self.folder, staged);
        }
        // Not `RENAME_NOREPLACE`, which NFS lacks.
        match fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => fs::renameat(&self.folder, staged, folder, name),
            other => other.and(Err(Errno::EXIST)),
        }
    }

    /// Makes the folders above `path`, and removes an empty one in its place.
    fn make_way<'a>(&self, path: &'a Path, log: &mut Vec<Step<'a>>) -> Result<(), Errno> {
        let above: Vec<_> = self.folders_above(path).collect();
        for path in above.into_iter().rev() {
            let (folder, name) = enter(&self.root, path)?;
            match fs::mkdirat(folder, name, Mode::from_raw_mode(0o777)) {
                Ok(()) => log.push(Step::MadeFolder(path)),
                Err(Errno::EXIST) => {}
                Err(error) => return Err(error),
            }
        }
        log.extend(self.remove_folder(path).ok());
        Ok(())
    }

    fn remove_emptied(&self, path: &Path, log: &mut Vec<Step<'_>>) {
        let spare = self.folders_above(path).take_while(|it| !self.filled.contains(*it));
        log.extend(spare.map_while(|it| self.remove_folder(it).ok()));
    }

    /// The nearest first, and only those within the workspace.
    fn folders_above<'a>(&self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        path.ancestors().skip(1).take_while(|it| *it != self.workspace.prefix())
    }

    /// It fails unless the folder is empty, and no sandbox needs it.
    fn remove_folder(&self, path: &Path) -> Result<Step<'static>, Errno> {
        let (folder, name) = enter(&self.root, path)?;
        let mode =
            Mode::from_raw_mode(fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode);
        if mode.contains(STAND_IN) {
            return Err(Errno::BUSY);
        }
        fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?;
        Ok(Step::RemovedFolder(path.to_owned(), mode))
    }

    fn reverse(&self, step: Step<'_>) -> Result<(), Errno> {
        match step {
            Step::Moved { path, staged, inward } => self.shift(path, &staged, !inward),
            Step::Exchanged { path, staged } => self.exchange(path, &staged),
            Step::MadeFolder(path) => self.remove_folder(path).map(drop),
            Step::RemovedFolder(path, mode) => {
                enter(&self.root, &path).and_then(|(folder, name)| fs::mkdirat(folder, name, mode))
            }
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if !self.is_needed {
            // It follows no link.
            let _ = std::fs::remove_dir_all(&self.path);
        }
    }
}

fn open_folder(parent: &OwnedFd, name: &OsStr) -> Result<OwnedFd, Errno> {
    let flags = PASS_THROUGH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat(parent, name, flags, Mode::empty())
}

fn open_canonical(path: &Path) -> Result<OwnedFd, Errno> {
    let top = fs::open("/", PASS_THROUGH | OFlags::CLOEXEC, Mode::empty())?;
    descend(&top, path.strip_prefix("/").map_err(|_| Errno::INVAL)?)
}

fn descend(start: &OwnedFd, path: &Path) -> Result<OwnedFd, Errno> {
    path.components().try_fold(open_folder(start, ".".as_ref())?, |folder, part| match part {
        Component::Normal(name) => open_folder(&folder, name),
        _ => Err(Errno::INVAL),
    })
}

/// The folder that `path` is in, and its name there.
fn enter<'a>(root: &OwnedFd, path: &'a Path) -> Result<(OwnedFd, &'a OsStr), Errno> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((descend(root, folder)?, name))
}
