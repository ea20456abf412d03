//! Making changes again, or with them reversed, taking them back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use sha1::{Digest, Sha1};

use super::changes::Version;
use super::seed::split_entry;
use super::stamp::Sighting;
use super::swap::{Mark, Replacement, Stage};
use super::{Changes, Moment, SnapshotRepo};
use crate::{Error, blocking};

/// What restoring would do. No file has changed yet.
#[derive(Default)]
pub struct Restoration {
    replacements: Vec<Replacement>,
    /// For each step, the files that it changes.
    pub applied: Vec<BTreeSet<PathBuf>>,
    /// They are as wanted already.
    pub unchanged: Vec<PathBuf>,
    /// Changed again since, or with something else in their place.
    pub left_alone: Vec<PathBuf>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Restored {
    pub files: Vec<PathBuf>,
    /// Something else has taken their place.
    pub left_alone: Vec<PathBuf>,
}

impl Restoration {
    pub fn is_empty(&self) -> bool {
        self.replacements.is_empty()
    }
}

impl SnapshotRepo {
    /// Each of the `steps` in turn gives a file its new version, if the file has the old one by then.
    pub async fn plan_restoring(&self, steps: &[Changes]) -> Result<Restoration, Error> {
        // Taken first, so that whatever is written from here on is noticed.
        let root = self.workspace.root.clone();
        let paths: BTreeSet<_> = steps.iter().flat_map(|it| it.files.keys()).cloned().collect();
        let mark = move |path: PathBuf| (path.clone(), Mark::of(&root, &path));
        let marks: BTreeMap<_, _> = blocking(move || paths.into_iter().map(mark).collect()).await;
        let now = self.record(&Moment::After).await?;
        let listed = self.git.run(&["ls-tree", "-r", "-z", &now.0]).await?;
        let version = |(fields, path): (Vec<&str>, PathBuf)| {
            let [mode, _, blob] = fields[..] else { return None };
            marks
                .contains_key(&path)
                .then(|| (path, Version { mode: mode.into(), blob: blob.into() }))
        };
        let mut versions: HashMap<_, _> =
            listed.records().filter_map(split_entry).filter_map(version).collect();

        let mut plan =
            Restoration { applied: vec![BTreeSet::new(); steps.len()], ..<_>::default() };
        for (path, mark) in marks {
            let present = versions.remove(&path);
            let is_alias =
                mark.is_some() && present.is_none() && !is_spelt_so(&self.workspace.root, &path);
            let mark = mark.filter(|_| !is_alias);
            if present.is_some() != mark.is_some() {
                plan.left_alone.push(path);
                continue;
            }
            let (mut version, mut is_as_wanted) = (&present, false);
            for (step, applied) in steps.iter().zip(&mut plan.applied) {
                let Some(change) = step.files.get(&path) else { continue };
                if *version == change.old {
                    version = &change.new;
                    applied.insert(path.clone());
                }
                is_as_wanted = *version == change.new;
            }
            if !is_as_wanted {
                plan.left_alone.push(path.clone());
            } else if *version == present {
                plan.unchanged.push(path.clone());
            }
            if *version != present {
                plan.replacements.push(Replacement {
                    version: version.clone(),
                    path,
                    mark,
                    is_alias,
                });
            }
        }
        Ok(plan)
    }

    /// An error means that no file has changed, unless it says otherwise.
    pub async fn restore(&self, plan: &mut Restoration) -> Result<Restored, Error> {
        let replacements = std::mem::take(&mut plan.replacements);
        if replacements.is_empty() {
            return Ok(Restored::default());
        }
        let blobs = replacements.iter().filter_map(|it| it.version.as_ref());
        let input: String = blobs.flat_map(|it| [&it.blob, "\n"]).collect();
        let workspace = self.workspace.clone();
        let stage = blocking(move || Stage::new(workspace, replacements)).await?;
        let fill = |stdout: tokio::net::unix::pipe::Receiver| async {
            let mut blobs = BufReader::new(File::from(stdout.into_blocking_fd()?));
            blocking(move || {
                for (place, replacement) in stage.incoming() {
                    let mut blob = Blob::next(&mut blobs)?;
                    stage.put(place, replacement, &mut blob)?;
                    blob.check()?;
                }
                Ok(stage)
            })
            .await
        };
        let stage = self.git.stream(&["cat-file", "--batch"], input.as_bytes(), fill).await?;
        let mut restored = blocking(move || stage.swap()).await?;
        restored.files.sort();
        Ok(restored)
    }

    /// Those of the changed files that may have been written or deleted after `time`, and whether each is there.
    pub fn written_after(&self, changes: &Changes, time: Timestamp) -> Vec<(PathBuf, bool)> {
        let if_later = |path: &PathBuf| {
            let whole = self.workspace.root.join(path);
            (Sighting::at_or_above(&whole)?.changed_at > time)
                .then(|| (path.clone(), Sighting::at(&whole).is_some()))
        };
        changes.files.keys().filter_map(if_later).collect()
    }
}

/// On a disk that ignores case, a path also leads to a file that has another name.
fn is_spelt_so(root: &Path, path: &Path) -> bool {
    path.ancestors().filter_map(|it| it.parent().zip(it.file_name())).all(|(folder, name)| {
        root.join(folder)
            .read_dir()
            .map_or(true, |mut all| all.any(|it| it.is_ok_and(|it| it.file_name() == name)))
    })
}

/// One answer of `git cat-file --batch`, which does not compare a content with its id.
struct Blob<'a, R> {
    id: String,
    content: io::Take<&'a mut R>,
    hash: Sha1,
}

impl<'a, R: BufRead> Blob<'a, R> {
    fn next(blobs: &'a mut R) -> io::Result<Self> {
        let mut header = String::new();
        blobs.read_line(&mut header)?;
        let fields = header.trim_end().split_once(" blob ");
        let (id, size) = fields
            .and_then(|(id, size)| Some((id, size.parse().ok()?)))
            .ok_or_else(|| damaged(&header))?;
        let hash = Sha1::new_with_prefix(format!("blob {size}\0"));
        Ok(Self { id: id.to_owned(), content: blobs.take(size), hash })
    }

    /// Call it once all has been read.
    fn check(self) -> io::Result<()> {
        self.content.into_inner().read_exact(&mut [0])?;
        if hex::encode(self.hash.finalize()) == self.id { Ok(()) } else { Err(damaged(&self.id)) }
    }
}

impl<R: Read> Read for Blob<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer)?;
        self.hash.update(buffer.get(..count).unwrap_or_default());
        Ok(count)
    }
}

fn damaged(object: &str) -> io::Error {
    io::Error::other(format!("the checkpoint is damaged: {}", object.trim()))
}
