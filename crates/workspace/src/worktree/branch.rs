//! A worktree's work as the commits that are pushed for it.

use std::path::PathBuf;

use drover_domain::FileChanges;
use drover_domain::text::excerpt;

use super::uncommitted::Uncommitted;
use super::{Worktree, commit_of, is_ancestor, merge, remote_bases, tree_of};

use crate::git::{Git, alternate};
use crate::repository::Config;
use crate::{Error, Workspaces};

const MAX_MESSAGES: &str = "--max-count=50";

/// Open it anew after anything of the agent's has run, since opening checks the repository.
pub struct Branch {
    pub(super) worktree: Worktree,
    /// In the worktree, with nothing that could run a program.
    pub(super) own: Git,
    /// In the user's checkout, with their logins.
    pub(super) user: Git,
    pub(super) config: Config,
    pub(super) has_lfs: bool,
}

/// A worktree's files as they are now, committed or not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Survey {
    /// The same content always has the same tree.
    pub tree: String,
    /// Against the base. `None` if there are none.
    pub changes: Option<FileChanges>,
}

impl Workspaces {
    pub async fn branch(&self, worktree: &Worktree) -> Result<Branch, Error> {
        let plain = self.unlocked_git()?;
        let (own, config) = worktree.checkout(&worktree.path)?.lfs_writer(&plain).await?;
        let user = worktree.checkout(&worktree.home)?.reader(&plain.as_user(&self.helpers)?);
        let has_objects = worktree.git_dir.join("lfs/objects").exists();
        let has_lfs = has_objects && !config.has_filter(b"lfs") && own.has_lfs();
        Ok(Branch { worktree: worktree.clone(), own, user, config, has_lfs })
    }
}

impl Branch {
    pub async fn head(&self) -> Result<String, Error> {
        commit_of(&self.own, "HEAD")
            .await?
            .ok_or_else(|| Error::NoCommit(self.worktree.path.clone()))
    }

    /// It writes nothing in the user's repository.
    pub async fn survey(&self) -> Result<Survey, Error> {
        let Self { worktree, own, .. } = self;
        let (head, rest, mut bases) = tokio::try_join!(
            self.head(),
            Uncommitted::of(worktree, own),
            remote_bases(worktree, own)
        )?;
        if let Some(base) = worktree.base.as_ref().filter(|_| bases.is_empty()) {
            bases.extend(commit_of(own, &format!("refs/heads/{base}")).await?);
        }
        let objects = worktree.scratch()?;
        let git = own.clone().variable("GIT_OBJECT_DIRECTORY", objects.path());
        let git = alternate(git, &worktree.git_dir.join("objects"));
        let (tree, fork) =
            tokio::try_join!(rest.tree(worktree, &git, &head), self.fork(&head, &bases))?;
        let args = ["diff-tree", "-r", "-z", "--numstat", "--no-renames", &fork, &tree];
        let counts = git.without_index().run(&args).await?;
        let (mut files, mut insertions, mut deletions) = (0, 0, 0);
        for record in counts.records().map(String::from_utf8_lossy) {
            // A binary file has dashes.
            let mut numbers = record.split('\t').map(|it| it.parse().unwrap_or(0));
            files += 1;
            insertions += numbers.next().unwrap_or(0);
            deletions += numbers.next().unwrap_or(0);
        }
        let changes = (files > 0).then_some(FileChanges::Counted { files, insertions, deletions });
        Ok(Survey { tree, changes })
    }

    /// The last commit that `head` shares with any of these, or with the worktree's beginning.
    pub async fn fork(&self, head: &str, bases: &[String]) -> Result<String, Error> {
        let start = &self.worktree.start;
        let mut args = vec!["merge-base", head, start];
        args.extend(bases.iter().map(String::as_str));
        let (is_related, fork) = self.own.ask(&args).await?;
        Ok(if is_related { fork.line() } else { start.clone() })
    }

    pub async fn contains(&self, commit: &str) -> Result<bool, Error> {
        is_ancestor(&self.own, commit, "HEAD").await
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String, Error> {
        tree_of(&self.own, commit).await
    }

    /// How many commits the worktree began with that `base` lacks.
    pub async fn commits_ahead_of(&self, base: &str) -> Result<usize, Error> {
        let commits = self.own.run(&["rev-list", &self.worktree.start, "--not", base]).await?;
        Ok(commits.line().lines().count())
    }

    /// Those of `commits` that no other of them contains, in their order.
    pub async fn independent(&self, mut commits: Vec<String>) -> Result<Vec<String>, Error> {
        commits.dedup();
        let mut args = vec!["merge-base", "--independent"];
        args.extend(commits.iter().map(String::as_str));
        let heads = self.own.run(&args).await?.line();
        commits.retain(|it| heads.lines().any(|head| head == it));
        Ok(commits)
    }

    /// The messages of the branch's commits after these, the oldest first.
    pub async fn messages_after(&self, commits: &[String]) -> Result<Vec<String>, Error> {
        let mut args = vec![
            "log",
            "-z",
            "--reverse",
            "--no-merges",
            "--no-show-signature",
            "--ignore-missing",
        ];
        args.extend([MAX_MESSAGES, "--format=%B", "HEAD", "--not"]);
        args.extend(commits.iter().map(String::as_str));
        let output = self.own.run(&args).await?;
        Ok(output.records().map(|it| String::from_utf8_lossy(it).trim().to_owned()).collect())
    }

    /// The files in which `commit` and `base` conflict.
    pub async fn conflicts(&self, commit: &str, base: &str) -> Result<Vec<PathBuf>, Error> {
        Ok(merge::combine(&self.own, base, commit).await?.err().unwrap_or_default())
    }

    /// The tree of all the work, unless it has changes against `fork` that must not be pushed.
    pub async fn tree_to_push(&self, fork: &str) -> Result<String, Error> {
        let Self { worktree, own, config, .. } = self;
        if worktree.checkout(&worktree.path)?.is_mid_merge() {
            return Err(Error::MidMerge(worktree.path.clone()));
        }
        let rest = Uncommitted::of(worktree, own).await?;
        rest.check(own, config).await?;
        let tree = rest.tree(worktree, own, &self.head().await?).await?;
        let changed = worktree.allowed_changes(own, fork, &tree).await?;
        worktree.refuse_unknown_commits(own, &tree, &changed).await.map(|()| tree)
    }

    /// After its work has been merged as another commit, moves what is left of it onto `base`.
    pub async fn follow_landing(&self, base: &str) -> Result<(), Error> {
        let Self { worktree, own, .. } = self;
        let Some(landed) = &worktree.landed else { return Ok(()) };
        if is_ancestor(own, landed, base).await?
            || !self.contains(landed).await?
            || self.contains(base).await?
        {
            return Ok(());
        }
        let tree = self.tree_to_push(landed).await?;
        let work = merge::commit(own, &tree, &[&self.head().await?], "Further work").await?;
        let moved =
            merge::combine(own, &merge::with_landed(worktree, own, base).await?, &work).await?;
        let moved =
            moved.map_err(|files| Error::Conflict { base: worktree.base_name().into(), files })?;
        own.run(&["read-tree", "--reset", &tree]).await?;
        own.run(&["read-tree", "--reset", "-u", &moved]).await?;
        own.run(&["update-ref", "-m", "reset: after its merge", "HEAD", base]).await.map(drop)
    }

    /// Puts `tree` in the index, where a hook looks for what is to be committed. With a `parent`, the
    /// branch goes back to that, so that the hook also sees what the agent has committed.
    pub async fn stage(&self, tree: &str, parent: Option<&str>) -> Result<(), Error> {
        self.own.run(&["read-tree", "--reset", tree]).await?;
        if let Some(parent) = parent {
            self.own.run(&["update-ref", "-m", "reset: to ship", "HEAD", parent]).await?;
        }
        Ok(())
    }

    /// Commits as the user, signed if their config asks for that, and moves the branch there.
    pub async fn commit(
        &self,
        tree: &str,
        parents: &[String],
        message: &str,
    ) -> Result<String, Error> {
        let mut args = vec!["commit-tree", tree];
        let (_, signs) = self.user.ask(&["config", "--type=bool", "commit.gpgSign"]).await?;
        args.extend((signs.line() == "true").then_some("-S"));
        args.extend(parents.iter().flat_map(|it| ["-p", it]));
        let commit =
            self.user.feed(&args, format!("{}\n", message.trim()).as_bytes()).await?.line();
        self.own.run(&["update-ref", "-m", "commit: to ship", "HEAD", &commit]).await?;
        self.own.run(&["read-tree", "--reset", "HEAD"]).await?;
        Ok(commit)
    }

    pub async fn check_name(&self, name: &str) -> Result<(), Error> {
        let is_valid = self.own.ask(&["check-ref-format", &format!("refs/heads/{name}")]).await?.0;
        if is_valid && !name.starts_with('-') && name != "HEAD" {
            return Ok(());
        }
        Err(Error::BranchName(excerpt(name, 100).into_owned()))
    }

    /// A folder that no agent reaches, and that is gone when it is dropped.
    pub fn scratch(&self) -> Result<tempfile::TempDir, Error> {
        self.worktree.scratch()
    }
}
