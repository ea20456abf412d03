//! Bringing a worktree's work home. The result is built from objects alone, so that a conflict has
//! changed nothing; the user's checkout only ever fast-forwards to it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::uncommitted::{Uncommitted, refuse_filtered};
use super::{Worktree, branch_of, commit_of, is_ancestor, tree_of};
use crate::git::{Git, path_of};
use crate::status::Status;
use crate::{Error, Workspaces};

#[derive(Debug, Clone, Default)]
pub struct MergeOrder {
    /// For each commit that the merge makes.
    pub message: Option<String>,
    /// Whether the base gets all the work as one commit.
    pub squashes: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Merged {
    /// The base has it all already.
    Nothing,
    Work {
        files: usize,
        /// Whether some of it was uncommitted, and has been given a commit.
        was_committed: bool,
    },
}

impl Workspaces {
    /// `subject` says what the work is, for an order with no message.
    pub async fn merge(
        &self,
        worktree: &Worktree,
        order: &MergeOrder,
        subject: &str,
    ) -> Result<Merged, Error> {
        let plain = self.git_for(&worktree.git_dir).await?;
        let checkouts = [worktree.checkout(&worktree.home)?, worktree.checkout(&worktree.path)?];
        if let Some(busy) = checkouts.iter().find(|it| it.is_mid_merge()) {
            return Err(Error::MidMerge(busy.root.clone()));
        }
        let [home, own] = checkouts;
        let (home, config) = home.lfs_writer(&plain).await?;
        let (own, _) = own.lfs_writer(&plain).await?;
        let base = worktree.base_name();
        if branch_of(&home).await? != worktree.base {
            return Err(Error::OtherBranch { home: worktree.home.clone(), wanted: base.into() });
        }
        let ours = commit_of(&home, "HEAD").await?.ok_or(Error::NoCommit(worktree.home.clone()))?;
        let head = commit_of(&own, "HEAD").await?.ok_or(Error::NoCommit(worktree.path.clone()))?;
        let message = order.message.as_deref().unwrap_or(subject);
        let rest = Uncommitted::of(worktree, &own).await?;
        rest.check(&own, &config).await?;
        let theirs = if rest.is_empty() {
            head.clone()
        } else {
            commit(&own, &rest.tree(worktree, &own, &head).await?, &[&head], message).await?
        };
        if is_ancestor(&home, &theirs, &ours).await? {
            return Ok(Merged::Nothing);
        }

        let result = if !order.squashes && is_ancestor(&home, &ours, &theirs).await? {
            theirs.clone()
        } else {
            let tree = combine(&home, &with_landed(worktree, &home, &ours).await?, &theirs).await?;
            let tree = tree.map_err(|files| Error::Conflict { base: base.into(), files })?;
            let usual = format!("Merge branch '{}'", worktree.branch);
            if !order.squashes {
                let message = order.message.as_ref().unwrap_or(&usual);
                commit(&home, &tree, &[&ours, &theirs], message).await?
            } else if tree == tree_of(&home, &ours).await? {
                return Ok(Merged::Nothing);
            } else {
                commit(&home, &tree, &[&ours], message).await?
            }
        };
        let changed = worktree.allowed_changes(&home, &ours, &result).await?;
        worktree.refuse_unknown_commits(&home, &result, &changed).await?;
        if !order.squashes && !worktree.copied.is_empty() {
            let commits = home
                .run(&["rev-list", "--no-merges", "--min-parents=1", &theirs, "--not", &ours])
                .await?;
            for commit in commits.line().lines() {
                worktree.allowed_changes(&home, &format!("{commit}^"), commit).await?;
            }
        }
        refuse_filtered(&home, &config, &changed).await?;
        refuse_filtered(&own, &config, &changed).await?;
        refuse_overwriting(&home, &worktree.home, &changed).await?;
        let forward = home.variable("GIT_REFLOG_ACTION", format!("merge {}", worktree.branch));
        let quietly = ["-q", "--no-stat", "--no-autostash", "--no-verify-signatures"];
        forward
            .run(
                &[&["merge", "--ff-only", "--no-overwrite-ignore"], &quietly[..], &[&result]]
                    .concat(),
            )
            .await?;
        if theirs != head {
            own.run(&["update-ref", "-m", "commit: uncommitted work", "HEAD", &theirs, &head])
                .await?;
            own.run(&["read-tree", "--reset", "HEAD"]).await?;
        }
        if order.squashes {
            self.mark_landed(worktree, &theirs)?;
        }
        Ok(Merged::Work { files: changed.len(), was_committed: theirs != head && !order.squashes })
    }
}

/// A stand-in for `base` that has the worktree's landed work as an ancestor. Git cannot tell that a
/// squashed commit is that work, and would merge it a second time.
pub async fn with_landed(worktree: &Worktree, git: &Git, base: &str) -> Result<String, Error> {
    match &worktree.landed {
        Some(landed) if !is_ancestor(git, landed, base).await? => {
            commit(git, &tree_of(git, base).await?, &[base, landed], "Landed work").await
        }
        _ => Ok(base.to_owned()),
    }
}

/// A commit that is on no branch yet.
pub async fn commit(
    git: &Git,
    tree: &str,
    parents: &[&str],
    message: &str,
) -> Result<String, Error> {
    let parents = parents.iter().flat_map(|it| ["-p", it]);
    let args: Vec<_> = ["commit-tree", tree].into_iter().chain(parents).collect();
    Ok(git.feed(&args, format!("{}\n", message.trim()).as_bytes()).await?.line())
}

/// The tree that has the changes of both commits, or else the files in which they conflict.
pub async fn combine(
    git: &Git,
    ours: &str,
    theirs: &str,
) -> Result<Result<String, Vec<PathBuf>>, Error> {
    let args = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs];
    let (is_clean, output) = git.ask(&args).await?;
    let mut records = output.records();
    let tree = String::from_utf8_lossy(records.next().unwrap_or_default()).into_owned();
    Ok(if is_clean { Ok(tree) } else { Err(records.map(path_of).collect()) })
}

/// Git would refuse too, but in words for a terminal.
async fn refuse_overwriting(git: &Git, home: &Path, changed: &[PathBuf]) -> Result<(), Error> {
    let Status { touched, staged, .. } = Status::of(git, &[]).await?;
    let dirty: HashSet<_> = touched.iter().chain(&staged).collect();
    let files: Vec<_> = changed.iter().filter(|it| dirty.contains(it)).cloned().collect();
    if files.is_empty() { Ok(()) } else { Err(Error::InTheWay { home: home.to_owned(), files }) }
}
