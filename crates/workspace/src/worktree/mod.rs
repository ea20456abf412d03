//! Worktrees in the state folder, each with a branch of its own and a record beside it.

mod kept;
mod merge;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::kept::Kept;
pub use self::merge::Merged;
use crate::error::At;
use crate::git::{Git, path_of, pathspec};
use crate::repository::Repository;
use crate::status::Status;
use crate::{Error, Workspace, Workspaces, blocking, create_private, digest, replace_file};

const FOLDER: &str = "worktrees";
const MAX_HINT_CHARS: usize = 32;

/// Its record is out of an agent's reach, and so is believed over anything in the repository.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    pub name: String,
    pub path: PathBuf,
    pub branch: String,
    /// The checkout that it was made from, and is merged into.
    pub home: PathBuf,
    /// The branch that `home` was on. `None` if it was on none.
    pub base: Option<String>,
    /// Whatever its maker is known by.
    pub owner: String,
    start: String,
    git_dir: PathBuf,
    /// What is neither checked out there nor merged.
    hidden: BTreeSet<PathBuf>,
}

/// What a worktree has that its base has not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub commits: usize,
    /// A submodule that has been checked out counts as one, since it may hold anything.
    pub uncommitted_files: usize,
}

impl Standing {
    pub fn is_merged(self) -> bool {
        self == Self::default()
    }
}

impl Worktree {
    pub fn base_name(&self) -> &str {
        self.base.as_deref().unwrap_or("a detached HEAD")
    }

    fn checkout(&self, root: &Path) -> Result<Repository, Error> {
        let repository = Repository::at(root)?;
        if repository.common == self.git_dir {
            Ok(repository)
        } else {
            Err(Error::Redirected(root.join(".git")))
        }
    }

    fn record(&self) -> PathBuf {
        self.path.with_extension("json")
    }

    fn save(&self) -> Result<(), Error> {
        self.save_as(&self.record())
    }

    fn save_as(&self, record: &Path) -> Result<(), Error> {
        replace_file(record, serde_json::to_vec(self).at(&self.home)?)?;
        // Nothing else knows where the worktree came from.
        std::fs::File::open(record).and_then(|it| it.sync_all()).at(record)
    }
}

impl Workspaces {
    pub fn worktrees(&self) -> Vec<Worktree> {
        let files = self.state.join(FOLDER).read_dir().into_iter().flatten().flatten();
        let records =
            files.map(|it| it.path()).filter(|it| it.extension() == Some("json".as_ref()));
        let mut all: Vec<_> = records.filter_map(|it| read(&it)).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// The one that `folder` is in.
    pub fn worktree_at(&self, folder: &Path) -> Option<Worktree> {
        let all = self.state().join(FOLDER);
        read(&all.join(folder.strip_prefix(&all).ok()?.iter().next()?).with_extension("json"))
    }

    /// If the workspace is in a worktree, what it hides is never merged from there.
    pub fn keep_hidden(&self, workspace: &Workspace) -> Result<(), Error> {
        let Some(mut worktree) = self.worktree_at(&workspace.root) else { return Ok(()) };
        let known = worktree.hidden.len();
        worktree.hidden.extend(workspace.hidden.iter().cloned());
        if worktree.hidden.len() > known { worktree.save() } else { Ok(()) }
    }

    /// Makes one from the last commit of the checkout that `folder` is in. Returns it with the place
    /// that `folder` has there. `hint` goes into its name.
    pub async fn add_worktree(
        &self,
        folder: &Path,
        hidden: &[PathBuf],
        hint: &str,
        owner: String,
    ) -> Result<(Worktree, PathBuf), Error> {
        let workspace = self.find(folder).ok_or_else(|| Error::OutsideGit(folder.to_owned()))?;
        let workspace = workspace.hiding(hidden);
        let home = Repository::at(&workspace.root)?;
        let plain = self.git_for(&home.common).await?;
        let (git, _) = home.writer(&plain).await?;
        let start =
            commit_of(&git, "HEAD").await?.ok_or_else(|| Error::NoCommit(home.root.clone()))?;
        let name = new_name(hint);
        let all = self.state().join(FOLDER);
        let worktree = Worktree {
            path: all.join(&name),
            branch: format!("drover/{name}"),
            name,
            home: home.root,
            base: branch_of(&git).await?,
            owner,
            start,
            git_dir: home.common,
            hidden: workspace.hidden.iter().cloned().collect(),
        };
        // Recorded first, so that whatever a crash leaves can be pruned.
        create_private(&all)?;
        worktree.save()?;
        let inside: PathBuf = worktree.path.iter().chain(workspace.prefix()).collect();
        let made = async {
            let Worktree { branch, path, start, .. } = &worktree;
            let path = path.to_string_lossy();
            git.run(&[
                "worktree",
                "add",
                "-q",
                "--no-checkout",
                "--no-track",
                "-b",
                branch,
                &path,
                start,
            ])
            .await?;
            let (own, _) = worktree.checkout(&worktree.path)?.writer(&plain).await?;
            check_out(&own, &workspace.hidden).await?;
            let is_there = inside.canonicalize().is_ok_and(|it| it == inside && it.is_dir());
            is_there.then_some(()).ok_or_else(|| Error::Uncommitted(folder.to_owned()))
        };
        match made.await {
            Ok(()) => Ok((worktree, inside)),
            Err(error) => {
                let folder = worktree.path.clone();
                blocking(move || kept::remove(&folder)).await?;
                forget(&worktree, &git).await.and(Err(error))
            }
        }
    }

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
                let (own, _) = worktree.checkout(&worktree.path)?.writer(&plain).await?;
                worktree.clear(&own).await?;
            }
            forget(worktree, &git).await?;
        }
        Ok(standing)
    }

    /// One holder for each repository at a time.
    async fn git_for(&self, git_dir: &Path) -> Result<Git, Error> {
        let name = format!("repository-{}", digest(&git_dir.to_string_lossy()));
        Git::new(&self.helpers, self.lock(&name).await?)
    }
}

async fn check_out(git: &Git, hidden: &[PathBuf]) -> Result<(), Error> {
    if !hidden.is_empty() {
        git.run(&["read-tree", "HEAD"]).await?;
        let list = ["ls-files", "-z", "--"].map(OsString::from).into_iter();
        let list: Vec<_> = list.chain(hidden.iter().map(|it| pathspec("literal", it))).collect();
        let files = git.run(&list).await?.0;
        git.feed(&["update-index", "--skip-worktree", "-z", "--stdin"], &files).await?;
    }
    git.run(&["read-tree", "--reset", "-u", "HEAD"]).await.map(drop)
}

/// Also returns git at the worktree's home.
async fn assess(worktree: &Worktree, plain: &Git) -> Result<(Standing, Git), Error> {
    let (home, _) = worktree.checkout(&worktree.home)?.writer(plain).await?;
    let mut tips =
        Vec::from_iter(commit_of(&home, &format!("refs/heads/{}", worktree.branch)).await?);
    let mut uncommitted_files = 0;
    if worktree.is_checked_out() {
        let (own, _) = worktree.checkout(&worktree.path)?.writer(plain).await?;
        tips.extend(commit_of(&own, "HEAD").await?);
        let status = Status::of(&own, &[]).await?;
        let mut files = [status.touched, status.staged, status.nested].concat();
        files.extend(unwatched(&own, &worktree.path).await?);
        files.sort();
        files.dedup();
        uncommitted_files = files.len();
    }
    let base = worktree.base.as_ref().map_or("HEAD".to_owned(), |it| format!("refs/heads/{it}"));
    let base = match commit_of(&home, &base).await? {
        Some(base) => base,
        None => worktree.start.clone(),
    };
    let unmerged =
        [vec!["rev-list".to_owned(), format!("^{base}"), format!("^{}", worktree.start)], tips];
    let commits = home.run(&unmerged.concat()).await?.line().lines().count();
    Ok((Standing { commits, uncommitted_files }, home))
}

/// What is there, and may have changed without a status showing it: submodules, and files that git
/// was told to take for unchanged.
async fn unwatched(git: &Git, root: &Path) -> Result<Vec<PathBuf>, Error> {
    let hides_work = |record: &[u8]| {
        let path = path_of(record.splitn(2, |it| *it == b'\t').nth(1)?);
        let is_there = match record {
            _ if record.starts_with(b"H 160000") => {
                root.join(&path).read_dir().ok()?.next().is_some()
            }
            _ => !record.starts_with(b"H") && root.join(&path).exists(),
        };
        is_there.then_some(path)
    };
    Ok(git
        .run(&["ls-files", "-z", "-v", "--stage"])
        .await?
        .records()
        .filter_map(hides_work)
        .collect())
}

/// Deletes all of it but its folder. Not by `git worktree remove`, which would look into submodules.
async fn forget(worktree: &Worktree, home: &Git) -> Result<(), Error> {
    let folder = worktree.git_dir.join("worktrees").join(&worktree.name);
    blocking(move || kept::remove(&folder)).await?;
    let branch = format!("refs/heads/{}", worktree.branch);
    // The user may have checked it out somewhere else.
    let checkouts = home.run(&["worktree", "list", "--porcelain", "-z"]).await?;
    if !checkouts.records().any(|it| it.strip_prefix(b"branch ") == Some(branch.as_bytes())) {
        home.run(&["update-ref", "--no-deref", "-d", &branch]).await?;
    }
    fs::remove_file(worktree.record()).at(&worktree.record())
}

async fn commit_of(git: &Git, name: &str) -> Result<Option<String>, Error> {
    let (exists, id) =
        git.ask(&["rev-parse", "-q", "--verify", &format!("{name}^{{commit}}")]).await?;
    Ok(exists.then(|| id.line()))
}

async fn branch_of(git: &Git) -> Result<Option<String>, Error> {
    let (_, name) = git.ask(&["symbolic-ref", "-q", "HEAD"]).await?;
    Ok(name.line().strip_prefix("refs/heads/").map(str::to_owned))
}

fn read(record: &Path) -> Option<Worktree> {
    serde_json::from_slice(&fs::read(record).ok()?).ok()
}

/// Fit for a folder, a branch and a command line.
fn new_name(hint: &str) -> String {
    let hint: String = hint.to_lowercase().chars().take(MAX_HINT_CHARS).collect();
    let unique: String = uuid::Uuid::new_v4().to_string().chars().take(8).collect();
    let words = hint.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    words.chain([unique.as_str()]).collect::<Vec<_>>().join("-")
}
