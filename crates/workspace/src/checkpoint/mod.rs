//! Checkpoints, in a git directory of our own for each workspace: its snapshot repo.
//!
//! A snapshot repo depends on nothing in the user's repository. So it holds files byte for byte, whatever
//! filters apply there; it outlasts a `git gc` or the loss of `.git`; and no push can publish it.
//!
//! It begins as a `seed` from the repository. To `record` a snapshot, the files are compared with a
//! `listing` of their `stamp`s, and the `intake` stores those that differ, by the repository's `rules`.
//! `changes` compares two snapshots, `refs` says what git did meanwhile, and `restore` has `swap` put
//! files back. `upkeep` frees what nothing needs.

mod changes;
mod intake;
mod listing;
mod record;
mod refs;
mod restore;
mod rules;
mod seed;
mod stamp;
mod swap;
mod unseen;
mod upkeep;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub use self::changes::{Change, Changes, Lines, Patch};
pub use self::record::{Moment, WorkStart};
pub use self::refs::{Commits, Moves, Refs};
pub use self::restore::{Restoration, Restored};
use self::upkeep::paths_in;
pub use self::upkeep::{Upkeep, UpkeepLock};
use crate::error::At;
use crate::git::Git;

use crate::{Error, Workspace, Workspaces, create_private, digest, replace_file};

const FOLDER: &str = "checkpoints";
const LISTING: &str = "listing";
/// That of about 2,000 files, which are compared with their listing in a few milliseconds.
const SMALL_INDEX_BYTES: u64 = 160 << 10;

/// It outranks every `.gitattributes`.
const ATTRIBUTES: &str = "* -text -eol -filter -ident -working-tree-encoding !diff\n";
const VARIABLES: [(&str, &str); 4] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    // With fixed dates, the same files make the same snapshot.
    ("GIT_AUTHOR_DATE", "@0 +0000"),
    ("GIT_COMMITTER_DATE", "@0 +0000"),
];
const SETTINGS: [(&str, &str); 11] = [
    ("user.name", "Drover"),
    ("user.email", "drover@localhost"),
    ("core.compression", "1"),
    // Larger files are streamed, and count as binary in a diff.
    ("core.bigFileThreshold", "8m"),
    ("core.logAllRefUpdates", "false"),
    ("core.protectNTFS", "false"),
    ("core.quotePath", "false"),
    ("core.untrackedCache", "false"),
    ("index.skipHash", "true"),
    ("index.version", "4"),
    // Git would otherwise mend what it takes for bad UTF-8 in a message.
    ("i18n.commitEncoding", "ISO-8859-1"),
];

/// A workspace's files at one moment.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Snapshot(pub String);

/// One holder at a time, across processes.
pub struct SnapshotRepo {
    workspace: Workspace,
    path: PathBuf,
    state: PathBuf,
    home: Option<PathBuf>,
    /// Not yet at any repository.
    plain: Git,
    git: Git,
}

impl Workspaces {
    /// Waits until nobody else has it.
    pub async fn snapshot_repo(&self, workspace: &Workspace) -> Result<SnapshotRepo, Error> {
        let Workspace { root, folder, .. } = workspace;
        if folder.canonicalize().at(folder)? != *folder {
            return Err(Error::Redirected(folder.clone()));
        }
        let path = self.snapshot_repo_path(workspace);
        let plain = Git::new(&self.helpers, self.lock(&lock_name(&path)).await?)?;
        let state = self.state();
        let git = VARIABLES
            .iter()
            .fold(plain.at(&path, root), |git, (name, value)| git.variable(name, value))
            .settings(&SETTINGS);
        let home = self.helpers.env.get("HOME").map(PathBuf::from);
        let repo = SnapshotRepo { workspace: workspace.clone(), path, state, home, plain, git };
        repo.prepare().map(|()| repo)
    }

    /// Whether the next snapshot is worth waiting for: it is of few files, or the very first.
    pub fn is_next_snapshot_worth_awaiting(&self, workspace: &Workspace) -> bool {
        let repo = self.snapshot_repo_path(workspace);
        let is_small =
            |index: PathBuf| !index.metadata().is_ok_and(|it| it.len() > SMALL_INDEX_BYTES);
        // The rules are saved with a finished snapshot, so nobody waits twice for a slow first one.
        !repo.join("objects/pack").exists() && !repo.join("index").exists()
            || repo.join(rules::FILE).exists() && is_small(repo.join("index"))
    }

    /// The name covers what is hidden, so that a repo never holds what its sessions may not see.
    fn snapshot_repo_path(&self, Workspace { root, folder, hidden }: &Workspace) -> PathBuf {
        let names = [root, folder].into_iter().chain(hidden).map(|it| it.to_string_lossy());
        self.state().join(FOLDER).join(digest(&names.collect::<Vec<_>>().join("\0")))
    }
}

impl SnapshotRepo {
    fn prepare(&self) -> Result<(), Error> {
        // A git that was killed leaves these, and none runs now.
        let _ = fs::remove_file(self.path.join("index.lock"));
        remove_drafts(&self.path.join("objects/pack"));
        if self.path.join("HEAD").exists() {
            return Ok(());
        }
        for name in ["objects", "refs", "info"] {
            create_private(&self.path.join(name))?;
        }
        replace_file(&self.path.join("info/attributes"), ATTRIBUTES)?;
        replace_file(&self.path.join(upkeep::PRUNED), "")?;
        link(&self.workspace.folder, &self.path.join("folder"))?;
        self.start_afresh()
    }

    /// Forgets what the files were last like. Snapshots stay.
    fn start_afresh(&self) -> Result<(), Error> {
        for name in ["index", LISTING, rules::FILE] {
            let _ = fs::remove_file(self.path.join(name));
        }
        replace_file(&self.path.join("HEAD"), "ref: refs/heads/none\n")
    }
}

/// Removes what git was writing, unless the work has gone well. That may be all that fills the disk.
struct Drafts<'a>(Option<&'a Path>);

impl Drafts<'_> {
    fn are_none(mut self) {
        self.0 = None;
    }
}

impl Drop for Drafts<'_> {
    fn drop(&mut self) {
        if let Some(objects) = self.0.map(|repo| repo.join("objects")) {
            paths_in(&objects).chain([objects]).for_each(|it| remove_drafts(&it));
        }
    }
}

fn remove_drafts(folder: &Path) {
    let is_draft =
        |it: &PathBuf| it.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"tmp_"));
    paths_in(folder).filter(is_draft).for_each(|it| drop(fs::remove_file(it)));
}

fn lock_name(repo: &Path) -> String {
    format!("checkpoints-{}", repo.file_name().unwrap_or_default().display())
}

fn link(target: &Path, at: &Path) -> Result<(), Error> {
    match fs::remove_file(at) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).at(at),
        _ => std::os::unix::fs::symlink(target, at).at(at),
    }
}
