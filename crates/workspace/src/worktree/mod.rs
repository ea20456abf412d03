//! Worktrees in the state folder, each with a branch of its own and a record beside it.

mod add;
mod branch;
mod discard;
mod fill;
mod hooks;
mod kept;
mod merge;
mod remote;
mod standing;
mod submodules;
mod uncommitted;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::add::{Base, Made, NewWorktree};
pub use self::branch::{Branch, Survey};
pub use self::discard::Discarded;
pub use self::hooks::Hooks;
pub use self::kept::Kept;
pub use self::merge::{MergeOrder, Merged};
pub use self::remote::{Remote, Remotes, Token};
pub use self::standing::Standing;
use crate::error::At;
use crate::git::Git;
use crate::repository::Repository;
use crate::{Error, Workspace, Workspaces, blocking, digest, replace_file};

const FOLDER: &str = "worktrees";

/// Its record is out of an agent's reach, and so is believed over anything in the repository.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    pub name: String,
    pub path: PathBuf,
    pub branch: String,
    /// The checkout that it was made from, and is merged into.
    pub home: PathBuf,
    /// The branch that it began from. `None` if `home` was on none.
    pub base: Option<String>,
    /// Whatever its maker is known by.
    pub owner: String,
    /// No other worktree has it, and it was free when this one was made.
    #[serde(default)]
    pub port: Option<u16>,
    /// The text of [`SCRIPTS`](Self::SCRIPTS) in its first commit.
    #[serde(default)]
    pub scripts: Option<String>,
    start: String,
    git_dir: PathBuf,
    /// What is neither checked out there nor merged.
    hidden: BTreeSet<PathBuf>,
    /// The ignored files that it was given, each with the id that its content would have in git.
    #[serde(default)]
    copied: BTreeMap<PathBuf, String>,
    /// The submodules that it was given, each with a digest of its files' times.
    #[serde(default)]
    submodules: BTreeMap<PathBuf, String>,
    /// The last commit whose work a forge has merged.
    #[serde(default)]
    landed: Option<String>,
}

impl Worktree {
    /// The file in which a repository names its scripts.
    pub const SCRIPTS: &str = ".drover.json5";

    /// What its agent and its scripts are told of it.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let port = self.port.map(|it| it.to_string());
        let text = |path: &Path| Some(path.to_string_lossy().into_owned());
        let all = [
            ("PORT", port.clone()),
            ("DROVER_WORKTREE_PORT", port),
            ("DROVER_WORKTREE_PATH", text(&self.path)),
            ("DROVER_WORKTREE_SOURCE", text(&self.home)),
            ("DROVER_WORKTREE_BRANCH", Some(self.branch.clone())),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }

    pub fn copied_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.copied.keys()
    }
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
        let mut all: Vec<Worktree> = self.records("json");
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    fn records<T: serde::de::DeserializeOwned>(&self, ending: &str) -> Vec<T> {
        let files = self.state.join(FOLDER).read_dir().into_iter().flatten().flatten();
        let records =
            files.map(|it| it.path()).filter(|it| it.extension() == Some(ending.as_ref()));
        records.filter_map(|it| read(&it)).collect()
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

    /// Records that a forge has merged all the work up to `commit`, in whatever way.
    pub fn mark_landed(&self, worktree: &Worktree, commit: &str) -> Result<Worktree, Error> {
        let worktree = Worktree { landed: Some(commit.to_owned()), ..worktree.clone() };
        worktree.save().map(|()| worktree)
    }

    /// One holder for each repository at a time.
    async fn git_for(&self, git_dir: &Path) -> Result<Git, Error> {
        let name = format!("repository-{}", digest(&git_dir.to_string_lossy()));
        Git::new(&self.helpers, self.lock(&name).await?)
    }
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

async fn is_ancestor(git: &Git, earlier: &str, later: &str) -> Result<bool, Error> {
    Ok(git.ask(&["merge-base", "--is-ancestor", earlier, later]).await?.0)
}

async fn tree_of(git: &Git, commit: &str) -> Result<String, Error> {
    Ok(git.run(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).await?.line())
}

/// Where the remotes had the worktree's base when they were last fetched.
async fn remote_bases(worktree: &Worktree, git: &Git) -> Result<Vec<String>, Error> {
    let Some(base) = &worktree.base else { return Ok(Vec::new()) };
    let pattern = format!("refs/remotes/*/{base}");
    let ids = git.run(&["for-each-ref", "--format=%(objectname)", &pattern]).await?;
    Ok(ids.line().lines().map(str::to_owned).collect())
}

fn read<T: serde::de::DeserializeOwned>(record: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(record).ok()?).ok()
}
