//! What happens to the user's `HEAD` and stash during some work, and taking its commits back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::seed::split_entry;
use super::stamp::stamp_of;
use super::{Changes, SnapshotRepo};
use crate::git::Git;
use crate::repository::Repository;
use crate::{Error, replace_file};

const CACHE: &str = "refs.json";
const LOG: [&str; 5] =
    ["log", "--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gd %gs"];
const UNFINISHED: [&str; 3] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];
const MAX_MOVES: &str = "--max-count=500";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refs {
    /// `None` before the first commit.
    pub(super) head: Option<String>,
    branch: Option<String>,
    /// The newest line of `HEAD`'s log.
    last_move: String,
    stashes: BTreeSet<String>,
    /// What a merge or the like that has stopped at a conflict is bringing in, from which commit to which.
    #[serde(default)]
    unfinished: BTreeSet<(String, String)>,
}

/// What git has done between two moments.
#[derive(Default)]
pub struct Moves {
    /// The files that a checkout, a merge, a stash or the like may have written.
    pub files: BTreeSet<PathBuf>,
    pub has_moved_head: bool,
    /// `None` unless commits on one branch are all that has moved `HEAD`.
    pub commits: Option<Commits>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commits {
    branch: String,
    from: String,
    to: String,
    pub count: usize,
}

impl Refs {
    fn checked_out(&self) -> &str {
        self.branch.as_deref().unwrap_or("HEAD")
    }
}

impl Commits {
    pub fn last(&self) -> &str {
        &self.to
    }

    /// For moving the branch back.
    #[must_use]
    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }

    /// `None` unless the `next` begin where these end.
    pub fn followed_by(&self, next: &Self) -> Option<Self> {
        (self.branch == next.branch && self.to == next.from).then(|| Self {
            from: self.from.clone(),
            count: self.count + next.count,
            ..next.clone()
        })
    }
}

impl SnapshotRepo {
    /// `None` if the repository cannot be read. It starts git only if something has changed.
    pub async fn refs(&self) -> Option<Refs> {
        let repository = Repository::at(&self.workspace.root).ok()?;
        let cached = std::fs::read(self.path.join(CACHE)).unwrap_or_default();
        let (stamp, known): (String, Refs) = serde_json::from_slice(&cached).unwrap_or_default();
        let now = sources(&repository, known.branch.as_deref());
        if now == stamp {
            return Some(known);
        }
        let git = repository.reader(&self.plain);
        let answer =
            async |args: &[&str]| git.run(args).await.map(|it| it.line()).unwrap_or_default();
        let (newest, stashes) = (
            [&LOG[..], &["-1", "HEAD", "--"]].concat(),
            [&LOG[..], &["refs/stash", "--"]].concat(),
        );
        let (head, branch, last_move, stashes) = tokio::join!(
            git.ask(&["rev-parse", "-q", "--verify", "HEAD"]),
            answer(&["symbolic-ref", "-q", "HEAD"]),
            answer(&newest),
            answer(&stashes),
        );
        let (has_head, head) = head.ok()?;
        let mut unfinished = BTreeSet::new();
        for name in UNFINISHED.into_iter().filter(|it| repository.git_dir.join(it).exists()) {
            let commit = answer(&["rev-parse", "-q", "--verify", name]).await;
            unfinished.insert((
                if name == "MERGE_HEAD" { head.line() } else { format!("{commit}^") },
                commit,
            ));
        }
        let refs = Refs {
            unfinished,
            head: has_head.then(|| head.line()),
            branch: Some(branch).filter(|it| !it.is_empty()),
            last_move,
            stashes: stashes.lines().map(|it| commit_in(it).to_owned()).collect(),
        };
        let _ = replace_file(&self.path.join(CACHE), serde_json::json!([now, refs]).to_string());
        Some(refs)
    }

    /// An error means that something has moved, and what that did to the files is not known.
    pub async fn moves_since(&self, before: &Refs) -> Result<Moves, Error> {
        let Some(now) = self.refs().await.filter(|now| now != before) else {
            return Ok(Moves::default());
        };
        let git = Repository::at(&self.workspace.root)?.reader(&self.plain);
        let mut moves = Moves { has_moved_head: now.head != before.head, ..Moves::default() };
        for stash in now.stashes.symmetric_difference(&before.stashes) {
            moves.files.extend(differences(&git, Some(&format!("{stash}^1")), stash).await?);
            // Only a stash with untracked files has this parent.
            moves
                .files
                .extend(differences(&git, None, &format!("{stash}^3")).await.unwrap_or_default());
        }
        for (from, to) in now.unfinished.symmetric_difference(&before.unfinished) {
            moves.files.extend(differences(&git, Some(from), to).await?);
        }
        let Some(head) = &now.head else { return Ok(moves) };
        let log = git.run(&[&LOG[..], &[MAX_MOVES, "HEAD", "--"]].concat()).await?.line();
        let lines: Vec<_> = log.lines().take_while(|it| *it != before.last_move).collect();
        let is_whole = lines.first().is_some_and(|it| commit_in(it) == head)
            && (lines.len() < log.lines().count() || before.head.is_none());
        if !is_whole {
            moves.files.extend(differences(&git, before.head.as_deref(), head).await?);
            return Ok(moves);
        }
        let mut has_only_commits = true;
        let mut from = before.head.as_deref();
        for line in lines.iter().rev() {
            let to = commit_in(line);
            let is_commit = line.split(' ').nth(2).is_some_and(|it| it.starts_with("commit"));
            // A merge writes files before its commit.
            if from != Some(to) && (!is_commit || line.contains(" commit (merge): ")) {
                has_only_commits = false;
                moves.files.extend(differences(&git, from, to).await?);
            }
            from = Some(to);
        }
        if let Some(from) = &before.head
            && has_only_commits
            && moves.has_moved_head
            && now.branch == before.branch
        {
            let count = count(&git, &[head, "--not", from]).await?;
            moves.commits = Some(Commits {
                branch: now.checked_out().to_owned(),
                from: from.clone(),
                to: head.clone(),
                count,
            });
        }
        Ok(moves)
    }

    /// Whether no other branch, tag or remote has any of them.
    pub async fn are_unshared(&self, Commits { branch, from, to, count: all }: &Commits) -> bool {
        let Ok(repository) = Repository::at(&self.workspace.root) else { return false };
        let (git, name) =
            (repository.reader(&self.plain), branch.trim_start_matches("refs/heads/"));
        // A clone of one branch keeps no record of what another has pushed.
        let has_upstream =
            git.ask(&["config", &format!("branch.{name}.merge")]).await.is_ok_and(|it| it.0);
        if has_upstream
            && git.run(&["rev-parse", "--verify", &format!("{name}@{{upstream}}")]).await.is_err()
        {
            return false;
        }
        let range =
            [to, "--not", from, &format!("--exclude={name}"), "--branches", "--remotes", "--tags"];
        count(&git, &range).await.is_ok_and(|it| it == *all)
    }

    /// Fails while another git would keep the branch from being moved.
    pub fn check_unlocked(&self) -> Result<(), Error> {
        let git_dir = Repository::at(&self.workspace.root)?.git_dir;
        let mut locks = ["index.lock", "HEAD.lock"].into_iter().map(|it| git_dir.join(it));
        locks.find(|it| it.exists()).map_or(Ok(()), |it| Err(Error::GitAtWork(it)))
    }

    /// Whether their branch is checked out, and stands where they begin.
    pub async fn is_at_start_of(&self, commits: &Commits) -> bool {
        let is_idle = Repository::at(&self.workspace.root).is_ok_and(|it| !it.is_mid_merge());
        let is_there = |it: Refs| {
            it.head.as_ref() == Some(&commits.from) && it.checked_out() == commits.branch
        };
        is_idle && self.refs().await.is_some_and(is_there)
    }

    /// Takes these commits, which are reversed, off their branch. `undone` are the files of their work.
    pub async fn take_off(&self, commits: &Commits, undone: &[Changes]) -> Result<(), Error> {
        let (git, _) = Repository::at(&self.workspace.root)?.writer(&self.plain).await?;
        // A version that the user had staged, and has edited since, exists nowhere else. So it stays staged.
        let mut others: BTreeSet<_> =
            differences(&git, Some(&commits.from), &commits.to).await?.into_iter().collect();
        others.retain(|file| undone.iter().all(|it| !it.files.contains_key(file)));
        let edited = git.run(&["diff-files", "-z", "--name-only", "--ignore-submodules"]).await?;
        let edited: BTreeSet<_> = edited.paths().filter(|it| others.contains(it)).collect();
        let entries = git.run(&["ls-files", "-z", "--stage"]).await?;
        let staged = entries
            .records()
            .filter(|it| split_entry(it).is_some_and(|(_, file)| edited.contains(&file)));
        let staged: Vec<u8> = staged.flat_map(|it| [it, b"\0"].concat()).collect();
        move_branch(&git, commits, "drover: undo").await?;
        if !staged.is_empty() {
            git.feed(&["update-index", "-z", "--index-info"], &staged).await?;
        }
        Ok(())
    }

    pub async fn put_back(&self, commits: &Commits) -> Result<(), Error> {
        let (git, _) = Repository::at(&self.workspace.root)?.writer(&self.plain).await?;
        move_branch(&git, commits, "drover: redo").await
    }
}

/// Moves the index too, and keeps whatever else is staged. It writes no file of the checkout.
async fn move_branch(
    git: &Git,
    Commits { branch, from, to, .. }: &Commits,
    why: &str,
) -> Result<(), Error> {
    git.run(&["read-tree", "-m", "-i", from, to]).await?;
    let moved = git.run(&["update-ref", "-m", why, branch, to, from]).await;
    if moved.is_err() {
        git.run(&["read-tree", "-m", "-i", to, from]).await?;
    }
    moved.map(drop)
}

/// A stamp of the files in which git keeps what [`Refs`] has.
fn sources(Repository { git_dir, common, .. }: &Repository, branch: Option<&str>) -> String {
    let own = ["HEAD", "logs/HEAD", "reftable/tables.list"]
        .into_iter()
        .chain(UNFINISHED)
        .map(|it| git_dir.join(it));
    let shared =
        ["packed-refs", "logs/refs/stash", "reftable/tables.list"].into_iter().chain(branch);
    stamp_of(own.chain(shared.map(|it| common.join(Path::new(it)))))
}

fn commit_in(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}

/// With no commit to start `from`, all the files of the other.
async fn differences(git: &Git, from: Option<&str>, to: &str) -> Result<Vec<PathBuf>, Error> {
    let listed = match from {
        Some(from) => {
            git.run(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to]).await?
        }
        None => git.run(&["ls-tree", "-r", "-z", "--name-only", to]).await?,
    };
    Ok(listed.paths().collect())
}

async fn count(git: &Git, range: &[&str]) -> Result<usize, Error> {
    let args = [&["rev-list", "--count"], range, &["--"]].concat();
    Ok(git.run(&args).await?.line().parse().unwrap_or_default())
}
