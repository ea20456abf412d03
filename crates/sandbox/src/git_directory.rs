//! A git directory of its own for a sandbox in a linked worktree.
//!
//! Git replaces its files by renaming, and a mount on a file ends when that happens outside. So the
//! sandbox gets a private folder in the place of the repository's, with the real folders in it and
//! copies of the two files that matter. Nothing that the user does with git can then lift a guard.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use drover_domain::WORKTREE_BRANCHES;
use tempfile::TempDir;

use crate::{Absent, Entry, Error, Mount, Policy};

/// The folders that a commit writes.
const SHARED: [&str; 6] = ["objects", "refs", "reftable", "logs", "lfs", "rr-cache"];
const PACKED_REFS: &str = "packed-refs";

#[derive(Debug)]
pub struct GitDirectory {
    /// The repository's list of packed refs.
    pub packed_refs: PathBuf,
    copies: TempDir,
}

impl GitDirectory {
    /// Brings the copy of the packed refs up to date. It is written in place, since it is mounted.
    pub fn refresh(&self) -> io::Result<()> {
        let refs = match fs::read(&self.packed_refs) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            refs => refs?,
        };
        let path = self.copies.path().join(PACKED_REFS);
        let copy = File::options().write(true).create(true).truncate(false).open(path)?;
        copy.write_all_at(&refs, 0).and_then(|()| copy.set_len(refs.len() as u64))
    }
}

impl Policy {
    /// The copies are kept in `scratch`.
    pub(crate) fn give_git_directory(
        &mut self,
        common: &Path,
        scratch: &Path,
    ) -> Result<(), Error> {
        // What is made in the private folder itself would be lost with it.
        for name in ["logs", "lfs", "info", "hooks"] {
            fs::create_dir_all(common.join(name)).map_err(Error::at(common))?;
        }
        let excludes = common.join("info/exclude");
        if excludes.symlink_metadata().is_err() {
            File::create_new(&excludes).map_err(Error::at(&excludes))?;
        }
        self.shadow(common, |name| match name {
            "config" | "commondir" | PACKED_REFS => Entry::Missing,
            _ if Path::new(name).extension().is_some_and(|it| it == "lock") => Entry::Missing,
            _ if SHARED.contains(&name) => Entry::Writable,
            _ => Entry::ReadOnly,
        })?;
        // A shallow fetch must fail, as its record would be lost and leave commits without parents.
        self.mount(&common.join("shallow.lock"), Mount::Private);

        let copies = TempDir::with_prefix_in("git-", scratch).map_err(Error::at(scratch))?;
        let (settings, refs) = (copies.path().join("settings"), copies.path().join(PACKED_REFS));
        let directory = GitDirectory { packed_refs: common.join(PACKED_REFS), copies };
        fs::create_dir(&settings)
            .and_then(|()| fs::copy(common.join("config"), settings.join("config")))
            .and_then(|_| directory.refresh())
            .map_err(Error::at(common))?;
        // Git follows the link, so `git config` works inside and changes only the copy.
        self.write(&settings)?;
        self.mount(&common.join("config"), Mount::Link(settings.join("config")));
        // If this could be replaced, packing would move the real refs into a file that is lost.
        self.mount(&directory.packed_refs, Mount::Copy(refs));
        self.git_directory = Some(directory);
        Ok(())
    }

    /// Leaves a linked worktree only Drover's branches to make, move or delete, and no tag.
    pub fn guard_users_branches(&mut self) -> Result<(), Error> {
        let Some(git) = &self.git_directory else { return Ok(()) };
        let refs = git.packed_refs.with_file_name("refs");
        let (branches, tags) = (refs.join("heads"), refs.join("tags"));
        // A reftable holds all refs in one file, so none can be guarded apart.
        if !branches.is_dir() {
            return Ok(());
        }
        self.guard(&branches, Absent::Folder)?;
        self.guard(&tags, Absent::Folder)?;
        let ours = branches.join(WORKTREE_BRANCHES);
        fs::create_dir_all(&ours).map_err(Error::at(&ours))?;
        self.write_within_guard(&ours)?;
        // When git packs its refs, it removes each folder that is left empty, and so would end the mount.
        self.guard(&ours.join(".sandbox"), Absent::Folder)
    }
}
