//! Making changes again, or with them reversed, taking them back.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use jiff::Timestamp;

use super::changes::compare;
use super::swap::{Mark, Replacement, Stage};
use super::{Changes, Moment, Snapshot, SnapshotRepo};
use crate::repository::Repository;
use crate::status::look;
use crate::{Error, blocking};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Restored {
    /// Also those that were as wanted already.
    pub files: Vec<PathBuf>,
    /// Changed again since, or with something else in their place.
    pub left_alone: Vec<PathBuf>,
}

impl SnapshotRepo {
    /// Gives each file its new version, if it is still as it was in `from`. An error means that no
    /// file has changed, unless it says otherwise.
    pub async fn restore(&self, from: &Snapshot, changes: Changes) -> Result<Restored, Error> {
        // Taken first, so that whatever is written from here on is noticed.
        let root = self.workspace.root.clone();
        let paths = changes.files.keys().cloned().collect::<Vec<_>>();
        let marks: Vec<_> =
            blocking(move || paths.iter().map(|it| Mark::of(&root, it)).collect()).await;
        let now = self.record(Moment::After).await?;
        let since = compare(&self.git, &from.0, &now.0).await?;

        let mut restored = Restored::default();
        let mut replacements = Vec::new();
        for ((path, change), mark) in changes.files.into_iter().zip(marks) {
            let present = since.get(&path).map_or(&change.old, |it| &it.new);
            match (present.is_some() == mark.is_some(), present) {
                (true, present) if *present == change.new => restored.files.push(path),
                (true, present) if *present == change.old => {
                    replacements.push(Replacement { path, mark, version: change.new });
                }
                _ => restored.left_alone.push(path),
            }
        }
        if !replacements.is_empty() {
            let done = self.replace(replacements).await?;
            restored.files.extend(done.files);
            restored.left_alone.extend(done.left_alone);
        }
        restored.files.sort();
        restored.left_alone.sort();
        Ok(restored)
    }

    async fn replace(&self, replacements: Vec<Replacement>) -> Result<Restored, Error> {
        let blobs = replacements.iter().filter_map(|it| it.version.as_ref());
        let input: String = blobs.flat_map(|it| [&it.blob, "\n"]).collect();
        let workspace = self.workspace.clone();
        let stage = blocking(move || Stage::new(workspace, replacements)).await?;
        let fill = |stdout: tokio::net::unix::pipe::Receiver| async {
            let mut blobs = BufReader::new(File::from(stdout.into_blocking_fd()?));
            blocking(move || {
                for (place, replacement) in stage.incoming() {
                    let size = size_of_next(&mut blobs)?;
                    stage.put(place, replacement, &mut (&mut blobs).take(size))?;
                    // If the content was cut short, this fails.
                    blobs.read_exact(&mut [0])?;
                }
                Ok(stage)
            })
            .await
        };
        let stage = self.git.stream(&["cat-file", "--batch"], input.as_bytes(), fill).await?;
        blocking(move || stage.swap()).await
    }

    /// Those of the changed files that were last written after `time`.
    pub fn written_after(&self, changes: &Changes, time: Timestamp) -> Vec<PathBuf> {
        let is_later = |path: &&PathBuf| {
            // A rename or a copy may keep the one time, but not the other.
            look(&self.workspace.root, path)
                .is_some_and(|it| it.mtime().max(it.ctime()) > time.as_second())
        };
        changes.files.keys().filter(is_later).cloned().collect()
    }

    /// Whether there has been a commit or a checkout in the repository after `time`.
    pub fn has_head_moved_after(&self, time: Timestamp) -> bool {
        let log = Repository::at(&self.workspace.root).map(|it| it.git_dir.join("logs/HEAD"));
        let written = log.ok().and_then(|log| log.metadata().and_then(|it| it.modified()).ok());
        written.is_some_and(|it| Timestamp::try_from(it).is_ok_and(|it| it > time))
    }
}

fn size_of_next(blobs: &mut impl BufRead) -> io::Result<u64> {
    let mut header = String::new();
    blobs.read_line(&mut header)?;
    let size = header.split_once(" blob ").and_then(|(_, size)| size.trim_end().parse().ok());
    size.ok_or_else(|| io::Error::other(format!("the checkpoint is damaged: {}", header.trim())))
}
