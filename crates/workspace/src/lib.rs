//! Checkpoints of a folder's files, and git worktrees. Sessions are not known here.
//!
//! All of this runs outside any sandbox, on files that an agent may have written. So `git` starts git
//! with nothing that could run a program, `checkpoint` keeps its objects where no agent reaches and
//! writes files without following a link, and `repository` checks a `.git` before git writes in it.

mod checkout;
mod checkpoint;
mod error;
mod git;
mod repository;
mod status;
mod worktree;

use std::collections::BTreeSet;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use drover_process::{Helpers, Lease};

pub use checkout::Listing;
pub use checkpoint::{
    Change, Changes, Commits, Lines, Moment, Moves, Patch, Refs, Restoration, Restored, Snapshot,
    SnapshotRepo, Upkeep, UpkeepLock, WorkStart,
};
pub use error::Error;
pub use worktree::{
    Base, Branch, Discarded, Hooks, Kept, Made, MergeOrder, Merged, NewWorktree, Remote, Remotes,
    Standing, Survey, Token, Worktree,
};

use self::error::At;

/// A file lock cannot be awaited and cancelled, so it is tried again at this pace.
const LOCK_RETRY: Duration = Duration::from_millis(3);
const LOCK_TIMEOUT: Duration = Duration::from_mins(5);

/// A folder in a git checkout. Both paths are canonical.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Workspace {
    /// The top of the checkout. Files are named from here, as git names them.
    pub root: PathBuf,
    pub folder: PathBuf,
    /// What is never read or written here, named from the `root`.
    pub hidden: Vec<PathBuf>,
}

impl Workspace {
    /// A relative path counts from the folder. A link hides what it leads to as well.
    #[must_use]
    pub fn hiding(mut self, paths: &[PathBuf]) -> Self {
        let named = paths.iter().map(|it| self.folder.join(it).components().collect::<PathBuf>());
        let all = named.flat_map(|it| [it.canonicalize().ok(), Some(it)]).flatten();
        let is_plain = |path: &PathBuf| path.components().all(|it| it != Component::ParentDir);
        // In a sandbox too, a workspace within a hidden folder is in view.
        let beside = all.filter(|it| is_plain(it) && !self.folder.starts_with(it));
        let inside = beside.filter_map(|it| Some(it.strip_prefix(&self.root).ok()?.to_owned()));
        self.hidden = inside.collect::<BTreeSet<_>>().into_iter().collect();
        self
    }

    /// Empty at the top of the checkout.
    fn prefix(&self) -> &Path {
        self.folder.strip_prefix(&self.root).unwrap_or(Path::new(""))
    }
}

/// The checkpoints and worktrees of one state folder.
#[derive(Clone)]
pub struct Workspaces {
    helpers: Helpers,
    state: PathBuf,
    locks: PathBuf,
}

impl Workspaces {
    pub fn new(helpers: Helpers, state: PathBuf, locks: PathBuf) -> Self {
        Self { helpers, state, locks }
    }

    /// `None` outside git. It starts no process.
    pub fn find(&self, folder: &Path) -> Option<Workspace> {
        let is_top = |folder: &&Path| {
            let git = folder.join(".git");
            git.metadata().is_ok_and(|it| it.is_file() || git.join("HEAD").exists())
        };
        let root = folder.ancestors().find(is_top)?;
        // A repository of dotfiles may hold the state folder, but not the folders that we made there.
        let state = self.state();
        (!folder.starts_with(&state) || root.starts_with(&state)).then(|| Workspace {
            root: root.to_owned(),
            folder: folder.to_owned(),
            hidden: Vec::new(),
        })
    }

    fn state(&self) -> PathBuf {
        self.state.canonicalize().unwrap_or_else(|_| self.state.clone())
    }

    /// For work that needs nobody kept out.
    fn unlocked_git(&self) -> Result<git::Git, Error> {
        create_private(&self.locks)?;
        let (lease, _) = Lease::unique(&self.locks, "git-").at(&self.locks)?;
        git::Git::new(&self.helpers, lease)
    }

    fn try_lock(&self, name: &str) -> Result<Option<Lease>, Error> {
        create_private(&self.locks)?;
        Lease::try_take(&self.locks.join(name)).at(&self.locks)
    }

    async fn lock(&self, name: &str) -> Result<Lease, Error> {
        let take = async {
            loop {
                if let Some(lease) = self.try_lock(name)? {
                    return Ok(lease);
                }
                tokio::time::sleep(LOCK_RETRY).await;
            }
        };
        tokio::time::timeout(LOCK_TIMEOUT, take).await.map_err(|_| Error::Locked)?
    }
}

fn create_private(folder: &Path) -> Result<(), Error> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).at(folder)
}

/// So that a crash or a full disk leaves the old content or the new.
fn replace_file(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Error> {
    let draft = path.with_added_extension("new");
    std::fs::write(&draft, content).and_then(|()| std::fs::rename(&draft, path)).at(path)
}

fn is_within<'a>(path: &Path, places: impl IntoIterator<Item = &'a PathBuf>) -> bool {
    places.into_iter().any(|it| path.starts_with(it))
}

fn digest(text: &str) -> String {
    uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, text.as_bytes()).simple().to_string()
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is stopping, and drops this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Does `work` on parts of the items side by side, if that is worth it for so many `files`.
fn in_parts<T: Send, R: Send>(
    items: &mut [T],
    files: usize,
    work: impl Fn(&mut [T]) -> R + Sync,
) -> Vec<R> {
    const FILES_FOR_A_THREAD: usize = 2000;
    const MAX_THREADS: usize = 8;
    let wanted = (files / FILES_FOR_A_THREAD).min(MAX_THREADS);
    if wanted < 2 || items.is_empty() {
        return vec![work(items)];
    }
    let threads = wanted.min(std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| {
        let parts = items.chunks_mut(items.len().div_ceil(threads));
        let running: Vec<_> = parts.map(|part| scope.spawn(|| work(part))).collect();
        let results = running.into_iter().map(std::thread::ScopedJoinHandle::join);
        results.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

/// The first few of some files, on one line whatever their names hold.
pub fn name_files<P: AsRef<Path>>(files: &[P]) -> String {
    const NAMED: usize = 10;
    let name = |file: &P| match file.as_ref().to_string_lossy() {
        name if name.contains(|it: char| it.is_control() || it == ',') => format!("{name:?}"),
        name => drover_domain::escape::line(&name).into_owned(),
    };
    let named = files.iter().take(NAMED).map(name).collect::<Vec<_>>().join(", ");
    match files.len().saturating_sub(NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
