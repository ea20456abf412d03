//! Bringing a worktree's work home. The result is built from objects alone, so that a conflict has
//! changed nothing; the user's checkout only ever fast-forwards to it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Worktree, branch_of, commit_of};
use crate::git::{Git, path_of, records};
use crate::repository::Config;
use crate::status::{self, Status, look};
use crate::{Error, Workspaces, is_within};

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
    pub async fn merge(&self, worktree: &Worktree) -> Result<Merged, Error> {
        let plain = self.git_for(&worktree.git_dir).await?;
        let checkouts = [worktree.checkout(&worktree.home)?, worktree.checkout(&worktree.path)?];
        if let Some(busy) = checkouts.iter().find(|it| it.is_mid_merge()) {
            return Err(Error::MidMerge(busy.root.clone()));
        }
        let [home, own] = checkouts;
        let (home, config) = home.writer(&plain).await?;
        let (own, _) = own.writer(&plain).await?;
        let base = worktree.base_name();
        if branch_of(&home).await? != worktree.base {
            return Err(Error::OtherBranch { home: worktree.home.clone(), wanted: base.into() });
        }
        let ours = commit_of(&home, "HEAD").await?.ok_or(Error::NoCommit(worktree.home.clone()))?;
        let head = commit_of(&own, "HEAD").await?.ok_or(Error::NoCommit(worktree.path.clone()))?;
        let theirs = commit_the_rest(worktree, &own, &config, &head).await?;
        if is_ancestor(&home, &theirs, &ours).await? {
            return Ok(Merged::Nothing);
        }

        let result = combine(worktree, &home, &ours, &theirs).await?;
        let changed = home.run(&["diff-tree", "-r", "-z", "--name-only", &ours, &result]).await?;
        let changed: Vec<_> = changed.paths().collect();
        refuse_hidden(worktree, &changed)?;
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
        Ok(Merged::Work { files: changed.len(), was_committed: theirs != head })
    }
}

/// A commit of the worktree's files as they are, on no branch yet. `head`, if that has them all.
async fn commit_the_rest(
    worktree: &Worktree,
    own: &Git,
    config: &Config,
    head: &str,
) -> Result<String, Error> {
    let Status { mut touched, mut staged, mut dropped, mut nested, .. } =
        Status::of(own, &[]).await?;
    for files in [&mut touched, &mut staged, &mut dropped, &mut nested] {
        files.retain(|it| !is_within(it, &worktree.hidden));
    }
    if !nested.is_empty() {
        return Err(Error::Nested(nested));
    } else if touched.is_empty() && staged.is_empty() {
        return Ok(head.to_owned());
    }
    let was_dropped: HashSet<_> = dropped.iter().collect();
    staged.retain(|it| !was_dropped.contains(it));
    let is_there = |path: &PathBuf| {
        let is_submodule = || worktree.path.join(path).join(".git").exists();
        look(&worktree.path, path).is_some_and(|it| !it.is_dir() || is_submodule())
    };
    let (present, gone): (Vec<_>, Vec<_>) = touched.into_iter().chain(staged).partition(is_there);
    refuse_filtered(own, config, &present).await?;

    let index = worktree.path.with_extension("index");
    let git = own.clone().variable("GIT_INDEX_FILE", &index);
    let tree = async {
        git.run(&["read-tree", head]).await?;
        status::remove(&git, &[gone, dropped].concat()).await?;
        status::add(&git, &present).await?;
        // A partial clone lacks the files outside its sparse checkout.
        git.run(&["write-tree", "--missing-ok"]).await
    };
    let tree = tree.await;
    let _ = std::fs::remove_file(index);
    let message = format!("Commit the work left in {}", worktree.branch);
    Ok(own.run(&["commit-tree", &tree?.line(), "-p", head, "-m", &message]).await?.line())
}

async fn combine(
    worktree: &Worktree,
    git: &Git,
    ours: &str,
    theirs: &str,
) -> Result<String, Error> {
    if is_ancestor(git, ours, theirs).await? {
        return Ok(theirs.to_owned());
    }
    let args = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs];
    let (is_clean, output) = git.ask(&args).await?;
    let mut records = output.records();
    let tree = String::from_utf8_lossy(records.next().unwrap_or_default());
    if !is_clean {
        let files = records.map(path_of).collect();
        return Err(Error::Conflict { base: worktree.base_name().into(), files });
    }
    let message = format!("Merge branch '{}'", worktree.branch);
    Ok(git.run(&["commit-tree", &tree, "-p", ours, "-p", theirs, "-m", &message]).await?.line())
}

async fn is_ancestor(git: &Git, earlier: &str, later: &str) -> Result<bool, Error> {
    Ok(git.ask(&["merge-base", "--is-ancestor", earlier, later]).await?.0)
}

/// An agent that cannot reach a file can still commit something in its place.
fn refuse_hidden(worktree: &Worktree, changed: &[PathBuf]) -> Result<(), Error> {
    let files: Vec<_> =
        changed.iter().filter(|it| is_within(it, &worktree.hidden)).cloned().collect();
    if files.is_empty() { Ok(()) } else { Err(Error::Hidden(files)) }
}

/// Without its filter, a file would be committed in the clear, or checked out as a pointer.
async fn refuse_filtered(git: &Git, config: &Config, paths: &[PathBuf]) -> Result<(), Error> {
    let input = records(paths.iter().map(|it| ("", it.as_path())));
    let output = git.feed(&["check-attr", "-z", "--stdin", "filter"], &input).await?;
    let fields: Vec<_> = output.0.split(|byte| *byte == 0).collect();
    let filtered = fields.as_chunks().0.iter().filter(|[_, _, filter]| config.has_filter(filter));
    let filtered: Vec<_> = filtered.map(|[path, ..]| path_of(path)).collect();
    if filtered.is_empty() { Ok(()) } else { Err(Error::Filtered(filtered)) }
}

/// Git would refuse too, but in words for a terminal.
async fn refuse_overwriting(git: &Git, home: &Path, changed: &[PathBuf]) -> Result<(), Error> {
    let Status { touched, staged, .. } = Status::of(git, &[]).await?;
    let dirty: HashSet<_> = touched.iter().chain(&staged).collect();
    let files: Vec<_> = changed.iter().filter(|it| dirty.contains(it)).cloned().collect();
    if files.is_empty() { Ok(()) } else { Err(Error::InTheWay { home: home.to_owned(), files }) }
}
