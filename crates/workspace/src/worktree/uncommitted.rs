//! A worktree's files as they are, as a tree, and what must never get into a commit of ours.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Worktree;
use crate::error::At;
use crate::git::{Git, path_of, records};
use crate::repository::Config;
use crate::status::{self, Status, look};
use crate::{Error, blocking, is_within};

/// The id of a file with no content, in both of git's hashes. Any project may have such a file.
const EMPTY_BLOBS: [&str; 2] = ["e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", "473a0f4c3be8a936"];

/// How a worktree's files differ from its last commit. Hidden and copied files are left out.
pub struct Uncommitted {
    pub present: Vec<PathBuf>,
    gone: Vec<PathBuf>,
    pub nested: Vec<PathBuf>,
    /// The hidden and copied files that differ.
    pub left_out: Vec<PathBuf>,
}

impl Uncommitted {
    pub async fn of(worktree: &Worktree, own: &Git) -> Result<Self, Error> {
        let Status { mut touched, mut staged, mut dropped, mut nested, .. } =
            Status::of(own, &[]).await?;
        let mut left_out = Vec::new();
        for files in [&mut touched, &mut staged, &mut dropped, &mut nested] {
            let is_left_out = |it: &mut PathBuf| {
                is_within(it, &worktree.hidden) || worktree.copied.contains_key(it)
            };
            left_out.extend(files.extract_if(.., is_left_out));
        }
        left_out.retain(|it| look(&worktree.path, it).is_some());
        let was_dropped: HashSet<_> = dropped.iter().collect();
        staged.retain(|it| !was_dropped.contains(it));
        // Git leaves a submodule where it is when a merge moves it, and that is no wish to move it back.
        if touched.iter().any(|it| worktree.submodules.contains_key(it)) {
            let worktree = worktree.clone();
            let is_work = move |path: &PathBuf| !worktree.has_untouched_submodule(path);
            (touched, staged) = blocking(move || {
                [touched, staged].map(|it| it.into_iter().filter(&is_work).collect()).into()
            })
            .await;
        }
        let is_there = |path: &PathBuf| {
            let is_submodule = || worktree.path.join(path).join(".git").exists();
            look(&worktree.path, path).is_some_and(|it| !it.is_dir() || is_submodule())
        };
        let (present, gone): (_, Vec<_>) = touched.into_iter().chain(staged).partition(is_there);
        Ok(Self { present, gone: [gone, dropped].concat(), nested, left_out })
    }

    pub fn is_empty(&self) -> bool {
        self.present.is_empty() && self.gone.is_empty()
    }

    /// Fails for work that a commit would leave behind, or would hold in the wrong form.
    pub async fn check(&self, own: &Git, config: &Config) -> Result<(), Error> {
        if !self.nested.is_empty() {
            return Err(Error::Nested(self.nested.clone()));
        }
        refuse_filtered(own, config, &self.present).await
    }

    /// The tree of `head` with these changes and without the copied files. The index is left alone.
    pub async fn tree(&self, worktree: &Worktree, own: &Git, head: &str) -> Result<String, Error> {
        let scratch = worktree.scratch()?;
        let git = own.clone().variable("GIT_INDEX_FILE", scratch.path().join("index"));
        git.run(&["read-tree", head]).await?;
        let gone: Vec<_> = self.gone.iter().chain(worktree.copied.keys()).cloned().collect();
        status::remove(&git, &gone).await?;
        status::add(&git, &self.present).await?;
        // A partial clone lacks the files outside its sparse checkout.
        Ok(git.run(&["write-tree", "--missing-ok"]).await?.line())
    }
}

impl Worktree {
    /// A folder that no agent reaches.
    pub(super) fn scratch(&self) -> Result<TempDir, Error> {
        let all = self.path.with_file_name("");
        TempDir::with_prefix_in(".scratch-", &all).at(&all)
    }

    /// The files that differ between two trees, unless one of them must not change by our hand.
    pub(super) async fn allowed_changes(
        &self,
        git: &Git,
        from: &str,
        to: &str,
    ) -> Result<Vec<PathBuf>, Error> {
        let output = git.run(&["diff-tree", "-r", "-z", "--no-renames", from, to]).await?;
        let fields: Vec<_> = output.records().collect();
        let is_copy = |about: &[u8], path: &PathBuf| {
            let about = String::from_utf8_lossy(about);
            let id = about.split(' ').nth(3).unwrap_or_default();
            let has_content = !EMPTY_BLOBS.iter().any(|it| id.starts_with(it));
            self.copied.contains_key(path)
                || (has_content && self.copied.values().any(|it| it == id))
        };
        let changes = fields.as_chunks().0.iter().map(|[about, path]| (*about, path_of(path)));
        let copies = changes.clone().filter(|(about, path)| is_copy(about, path));
        let copies: Vec<_> = copies.map(|(_, path)| path).collect();
        let files: Vec<_> = changes.map(|(_, path)| path).collect();
        // An agent that cannot reach a file can still commit something in its place.
        let hidden: Vec<_> =
            files.iter().filter(|it| is_within(it, &self.hidden)).cloned().collect();
        if !hidden.is_empty() {
            Err(Error::Hidden(hidden))
        } else if !copies.is_empty() {
            Err(Error::Copied(copies))
        } else if files.iter().any(|it| it == Path::new(".lfsconfig")) {
            Err(Error::LfsConfig)
        } else {
            Ok(files)
        }
    }
}

/// Without its filter, a file would be committed in the clear, or checked out as a pointer.
pub async fn refuse_filtered(git: &Git, config: &Config, paths: &[PathBuf]) -> Result<(), Error> {
    let input = records(paths.iter().map(|it| ("", it.as_path())));
    let output = git.feed(&["check-attr", "-z", "--stdin", "filter"], &input).await?;
    let fields: Vec<_> = output.0.split(|byte| *byte == 0).collect();
    let filtered = fields.as_chunks().0.iter().filter(|[_, _, filter]| config.has_filter(filter));
    let filtered: Vec<_> = filtered.map(|[path, ..]| path_of(path)).collect();
    if filtered.is_empty() { Ok(()) } else { Err(Error::Filtered(filtered)) }
}
