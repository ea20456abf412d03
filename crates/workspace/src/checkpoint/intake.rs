//! Putting the files that have changed into the snapshot repo, while others may be writing them.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::stamp::{Sighting, stamp_of};
use super::unseen::Unseen;
use crate::git::Git;
use crate::status::{self, look};
use crate::{Error, blocking};

pub const MAX_FILE_BYTES: u64 = 128 << 20;
pub const MAX_NEW_BYTES: u64 = 2 << 30;
const MAX_NEW_FILES: usize = 500_000;
/// From this many files on, one pack is much cheaper than an object file for each.
const MANY_FILES: usize = 100;
/// Git's time for one pack grows with the square of its files. A batch is also all that a stop can lose.
const BATCH_FILES: usize = 5000;
const BATCH_BYTES: u64 = 128 << 20;
/// A file that changes during each of this many readings is not recorded.
const READINGS: u8 = 3;

/// What to do about the files that differ from the index.
#[derive(Default)]
pub struct Intake {
    batches: Vec<Vec<PathBuf>>,
    removed: Vec<PathBuf>,
    unrecorded: Vec<PathBuf>,
    pub bytes: u64,
    /// A file has become a folder, which git does not look into while the index has the file.
    pub hides_more: bool,
}

impl Intake {
    pub fn of(root: &Path, touched: Vec<PathBuf>) -> Result<Self, Error> {
        if touched.len() > MAX_NEW_FILES {
            return Err(Error::TooMuch("half a million"));
        }
        let mut this = Self::default();
        let mut batch_ends_at = 0;
        let is_readable = |path| rustix::fs::access(path, Access::READ_OK).is_ok();
        for path in touched {
            match look(root, &path) {
                Some(it)
                    if it.is_file()
                        && (it.len() > MAX_FILE_BYTES || !is_readable(root.join(&path))) =>
                {
                    this.unrecorded.push(path);
                }
                Some(it) if it.is_file() || it.is_symlink() => {
                    let has_room =
                        |it: &&mut Vec<_>| it.len() < BATCH_FILES && this.bytes < batch_ends_at;
                    if let Some(batch) = this.batches.last_mut().filter(has_room) {
                        batch.push(path);
                    } else {
                        this.batches.push(vec![path]);
                        batch_ends_at = this.bytes + BATCH_BYTES;
                    }
                    this.bytes += it.len();
                }
                other => {
                    this.hides_more |= other.is_some_and(|it| it.is_dir());
                    this.removed.push(path);
                }
            }
        }
        if this.bytes > MAX_NEW_BYTES { Err(Error::TooMuch("2 GiB")) } else { Ok(this) }
    }

    /// Adds to `unseen` what cannot be recorded.
    pub async fn apply(mut self, git: &Git, unseen: &mut Unseen) -> Result<(), Error> {
        status::remove(git, &self.removed).await?;
        let mut waiting: VecDeque<_> = self.batches.into_iter().map(|it| (it, 1)).collect();
        while let Some((batch, readings)) = waiting.pop_front() {
            let (result, moving, still) = add(git, batch).await;
            match result {
                Err(error) if moving.is_empty() => return Err(error),
                Err(_) if !still.is_empty() => waiting.push_back((still, readings)),
                _ => {}
            }
            if readings == READINGS {
                unseen.restless.extend(moving.iter().map(|it| it.to_string_lossy().into_owned()));
                self.unrecorded.extend(moving);
            } else if !moving.is_empty() {
                waiting.push_back((moving, readings + 1));
            }
        }
        let entry = |it: &PathBuf| {
            (it.to_string_lossy().into_owned(), stamp_of([git.work_tree().join(it)]))
        };
        unseen.unrecorded.extend(self.unrecorded.iter().map(entry));
        status::remove(git, &self.unrecorded).await
    }
}

/// Returns with git's result the files that have changed meanwhile, and the others.
async fn add(git: &Git, batch: Vec<PathBuf>) -> (Result<(), Error>, Vec<PathBuf>, Vec<PathBuf>) {
    let sight = |batch: Vec<PathBuf>| {
        let root = git.work_tree().to_owned();
        blocking(move || {
            (batch.iter().map(|it| Sighting::at(&root.join(it))).collect::<Vec<_>>(), batch)
        })
    };
    let (before, batch) = sight(batch).await;
    let result = if batch.len() < MANY_FILES {
        status::add(git, &batch).await
    } else {
        status::add(&git.clone().setting("core.bigFileThreshold", "1"), &batch).await
    };
    let (after, batch) = sight(batch).await;
    let mut has_moved = before.into_iter().zip(after).map(|(before, after)| before != after);
    let (moving, still) = batch.into_iter().partition(|_| has_moved.next().unwrap_or_default());
    (result, moving, still)
}
