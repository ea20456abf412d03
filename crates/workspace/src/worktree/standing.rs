//! What a worktree has that its base has not, and removing one that has nothing.

use std::path::PathBuf;

use serde::Serialize;

use super::{Worktree, commit_of, forget, merge, remote_bases, tree_of};
use crate::git::{Git, path_of};
use crate::status::Status;
use crate::{Error, Workspaces, blocking};

const MAX_COMPARED: usize = 200;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub commits: usize,
    /// A submodule that has been touched counts as one, since it may hold anything.
    pub uncommitted_files: usize,
}

impl Standing {
    pub fn is_merged(self) -> bool {
        self == Self::default()
    }
}

impl Workspaces {
    pub async fn standing(&self, worktree: &Worktree) -> Result<Standing, Error> {
        Ok(assess(worktree, &self.git_for(&worktree.git_dir).await?).await?.0)
    }

    /// Deletes it and its branch, if its standing is that all is merged. Ignored files may be
    /// [kept](Worktree::kept).
    pub async fn remove_if_merged(&self, worktree: &Worktree) -> Result<Standing, Error> {
        let plain = self.git_for(&worktree.git_dir).await?;
        let (standing, git) = assess(worktree, &plain).await?;
        if standing.is_merged() {
            if worktree.is_checked_out() {
                let (own, _) = worktree.checkout(&worktree.path)?.lfs_writer(&plain).await?;
                worktree.clear(&own, Vec::new()).await?;
            }
            forget(worktree, &git).await?;
        }
        Ok(standing)
    }
}

/// Also returns git at the worktree's home.
async fn assess(worktree: &Worktree, plain: &Git) -> Result<(Standing, Git), Error> {
    let (home, _) = worktree.checkout(&worktree.home)?.writer(plain).await?;
    let mut tips =
        Vec::from_iter(commit_of(&home, &format!("refs/heads/{}", worktree.branch)).await?);
    let mut uncommitted_files = 0;
    if worktree.is_checked_out() {
        let (own, _) = worktree.checkout(&worktree.path)?.lfs_writer(plain).await?;
        tips.extend(commit_of(&own, "HEAD").await?);
        let status = Status::of(&own, &[]).await?;
        let mut files = [status.touched, status.staged, status.nested].concat();
        files.extend(unwatched(worktree, &own).await?);
        files.sort();
        files.dedup();
        uncommitted_files = files.len();
    }
    tips.dedup();
    let base = worktree.base.as_ref().map_or("HEAD".to_owned(), |it| format!("refs/heads/{it}"));
    let mut bases = Vec::from_iter(commit_of(&home, &base).await?);
    bases.extend(remote_bases(worktree, &home).await?);
    bases.dedup();
    let merged = bases.iter().chain([&worktree.start]).chain(&worktree.landed);
    let mut args = vec!["rev-list".to_owned(), "--ignore-missing".to_owned()];
    args.extend(merged.map(|it| format!("^{it}")).chain(tips.iter().cloned()));
    let mut commits = home.run(&args).await?.line().lines().count();
    if let ([tip], 1..) = (&tips[..], commits) {
        for base in &bases {
            if is_squashed(&home, tip, base).await? {
                commits = 0;
            }
        }
    }
    Ok((Standing { commits, uncommitted_files }, home))
}

/// Whether the commits up to `tip` change something, and one commit of `base` has brought just that.
/// It is not enough that the base has those changes: `tip` may have taken back something that it has too.
async fn is_squashed(git: &Git, tip: &str, base: &str) -> Result<bool, Error> {
    let (is_related, fork) = git.ask(&["merge-base", base, tip]).await?;
    let fork = fork.line();
    if !is_related || fork == base || tree_of(git, &fork).await? == tree_of(git, tip).await? {
        return Ok(false);
    }
    let merged_into =
        async |commit: &str| Ok::<_, Error>(merge::combine(git, commit, tip).await?.ok());
    if merged_into(base).await? != Some(tree_of(git, base).await?) {
        return Ok(false);
    }
    let later =
        git.run(&["rev-list", "--reverse", "--first-parent", base, "--not", &fork]).await?.line();
    for commit in later.lines().take(MAX_COMPARED) {
        if merged_into(&format!("{commit}^")).await? == Some(tree_of(git, commit).await?) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What is there, and may have changed without a status showing it: submodules, and files that git
/// was told to take for unchanged.
pub(super) async fn unwatched(worktree: &Worktree, git: &Git) -> Result<Vec<PathBuf>, Error> {
    let listing = git.run(&["ls-files", "-z", "-v", "--stage"]).await?;
    let worktree = worktree.clone();
    let hides_work = move |record: &[u8]| {
        let path = path_of(record.splitn(2, |it| *it == b'\t').nth(1)?);
        let is_there = if record.starts_with(b"H 160000") {
            worktree.path.join(&path).read_dir().ok()?.next().is_some()
                && !worktree.has_untouched_submodule(&path)
        } else {
            !record.starts_with(b"H") && worktree.path.join(&path).exists()
        };
        is_there.then_some(path)
    };
    Ok(blocking(move || listing.records().filter_map(hides_work).collect()).await)
}
