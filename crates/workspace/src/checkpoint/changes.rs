//! What differs between two snapshots, as a list and as a patch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tokio::io::AsyncReadExt;

use super::{Snapshot, SnapshotRepo};
use crate::Error;
use crate::git::{Git, path_of, records};

const MAX_PATCH_BYTES: usize = 32 << 20;

/// A file's content and kind, as git names them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Version {
    pub mode: String,
    pub blob: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub(super) old: Option<Version>,
    pub(super) new: Option<Version>,
    /// In lines; none in a binary file.
    pub insertions: u64,
    pub deletions: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Changes {
    pub files: BTreeMap<PathBuf, Change>,
    /// These changed too, but were too large, unreadable or always changing on one side.
    pub unrecorded: Vec<PathBuf>,
    /// These were always changing even before, so they do not count as changes.
    pub restless: Vec<PathBuf>,
    /// These may have changed before the first snapshot had them. A folder ends with a slash.
    pub early: Vec<PathBuf>,
}

/// Which of the unchanged lines a patch has.
#[derive(Clone, Copy)]
pub enum Lines {
    NearChanges,
    All,
}

pub struct Patch {
    /// With the lines counted as the patch has them.
    pub changes: Changes,
    pub text: Vec<u8>,
    /// Whether the text ends early, at its limit.
    pub is_cut: bool,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.paths().next().is_none()
    }

    /// Each path that counts as changed.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys().chain(&self.unrecorded).chain(&self.early)
    }

    pub fn retain(&mut self, stays: impl Fn(&Path) -> bool) {
        self.files.retain(|it, _| stays(it));
        for paths in [&mut self.unrecorded, &mut self.restless, &mut self.early] {
            paths.retain(|it| stays(it));
        }
    }

    /// For restoring. The lines stay counted as they were.
    pub fn reversed(mut self) -> Self {
        self.files.values_mut().for_each(|it| std::mem::swap(&mut it.old, &mut it.new));
        self
    }

    /// Each file from before its first change to after its last.
    pub fn followed_by(mut self, later: Self) -> Self {
        for (path, change) in later.files {
            let new = change.new.clone();
            self.files.entry(path).or_insert(change).new = new;
        }
        for (own, later) in [
            (&mut self.unrecorded, later.unrecorded),
            (&mut self.restless, later.restless),
            (&mut self.early, later.early),
        ] {
            own.extend(later);
            own.sort();
            own.dedup();
        }
        self
    }
}

impl SnapshotRepo {
    /// A file that only came into view, or went out of it, is not among them.
    pub async fn changes(&self, from: &Snapshot, to: &Snapshot) -> Result<Changes, Error> {
        if from == to {
            return Ok(Changes::default());
        }
        let (files, before, after) =
            tokio::join!(compare(&self.git, &from.0, &to.0), self.unseen(from), self.unseen(to));
        let mut files = files?;
        let before = before?;
        let after = after?;
        let mut unrecorded: Vec<PathBuf> =
            (before.unrecorded.keys().chain(after.unrecorded.keys()))
                .filter(|name| before.unrecorded.get(*name) != after.unrecorded.get(*name))
                .map(PathBuf::from)
                .collect();
        unrecorded.sort();
        unrecorded.dedup();
        files.retain(|path, change| match (&change.old, &change.new) {
            _ if before.early.contains(&*path.to_string_lossy()) => false,
            (None, _) => !before.covers(path),
            (_, None) => !after.names(path),
            _ => true,
        });
        let early = before.early.iter().map(PathBuf::from).filter(|it| !unrecorded.contains(it));
        let early = early.collect();
        let was_restless = |it: &PathBuf| before.restless.contains(&*it.to_string_lossy());
        let (restless, unrecorded) = unrecorded.into_iter().partition(was_restless);
        Ok(Changes { files, unrecorded, restless, early })
    }

    pub async fn patch(&self, changes: Changes, lines: Lines) -> Result<Patch, Error> {
        let old = self.tree_of(&changes, |it| &it.old).await?;
        let new = self.tree_of(&changes, |it| &it.new).await?;
        let context = match lines {
            Lines::NearChanges => "-U3",
            Lines::All => "-U99999999",
        };
        let args = ["diff-tree", "-r", context, "-M", "--no-ext-diff", "--no-textconv", &old, &new];
        let read = |mut stdout: tokio::net::unix::pipe::Receiver| async move {
            let mut text = Vec::new();
            (&mut stdout).take(MAX_PATCH_BYTES as u64).read_to_end(&mut text).await?;
            Ok((text, tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await? > 0))
        };
        let (text, is_cut) = self.git.without_index().stream(&args, &[], read).await?;
        let files = compare(&self.git, &old, &new).await?;
        Ok(Patch { changes: Changes { files, ..changes }, text, is_cut })
    }

    /// A tree of one side of the changed files alone.
    async fn tree_of(
        &self,
        changes: &Changes,
        side: fn(&Change) -> &Option<Version>,
    ) -> Result<String, Error> {
        let index = self.path.join("scratch-index");
        for leftover in [&index, &index.with_extension("lock")] {
            let _ = std::fs::remove_file(leftover);
        }
        let lead = |Version { mode, blob }: &Version| format!("{mode} {blob}\t");
        let entries: Vec<_> = (changes.files.iter())
            .filter_map(|(path, change)| Some((lead(side(change).as_ref()?), path)))
            .collect();
        let input = records(entries.iter().map(|(lead, path)| (lead.as_str(), path.as_path())));
        let git = self.git.clone().variable("GIT_INDEX_FILE", index);
        git.feed(&["update-index", "-z", "--index-info"], &input).await?;
        Ok(git.run(&["write-tree"]).await?.line())
    }
}

async fn compare(git: &Git, from: &str, to: &str) -> Result<BTreeMap<PathBuf, Change>, Error> {
    let args = ["diff-tree", "-r", "-z", "--raw", "--numstat", "--no-renames", from, to];
    let output = git.without_index().run(&args).await?;
    let mut files = BTreeMap::new();
    let mut records = output.records();
    while let Some(record) = records.next() {
        if let Some(raw) = record.strip_prefix(b":") {
            let raw = String::from_utf8_lossy(raw);
            let fields: Vec<_> = raw.split(' ').collect();
            let (&[old_mode, new_mode, old, new, _], Some(path)) = (&*fields, records.next())
            else {
                continue;
            };
            let version = |mode: &str, blob: &str| {
                (mode != "000000").then(|| Version { mode: mode.into(), blob: blob.into() })
            };
            let old = version(old_mode, old);
            let new = version(new_mode, new);
            files.insert(path_of(path), Change { old, new, insertions: 0, deletions: 0 });
        } else if let [added, removed, path] =
            *record.splitn(3, |it| *it == b'\t').collect::<Vec<_>>()
            && let Some(change) = files.get_mut(&path_of(path))
        {
            let count = |digits| String::from_utf8_lossy(digits).parse().unwrap_or(0);
            change.insertions = count(added);
            change.deletions = count(removed);
        }
    }
    Ok(files)
}
