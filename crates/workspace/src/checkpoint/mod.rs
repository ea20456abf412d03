//! Checkpoints, in a git directory of our own for each workspace: its snapshot repo.
//!
//! A snapshot repo borrows nothing from the user's repository. So it holds files byte for byte, whatever
//! filters apply there; it outlasts a `git gc` or the loss of `.git`; and no push can publish it.
//! The price is that the first checkpoint reads every file.

mod changes;
mod record;
mod restore;
mod rules;
mod swap;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

pub use self::changes::{Change, Changes, Patch};
pub use self::record::Moment;
pub use self::restore::Restored;
use crate::error::At;
use crate::git::Git;
use crate::{Error, Workspace, Workspaces, blocking, create_private, digest, replace_file};

const FOLDER: &str = "checkpoints";
const PRUNE_INTERVAL: Duration = Duration::from_hours(24);

/// It outranks every `.gitattributes`.
const ATTRIBUTES: &str = "* -text -eol -filter -ident -working-tree-encoding !diff\n";
const VARIABLES: [(&str, &str); 4] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    // With fixed dates, the same files make the same snapshot.
    ("GIT_AUTHOR_DATE", "@0 +0000"),
    ("GIT_COMMITTER_DATE", "@0 +0000"),
];
const SETTINGS: [(&str, &str); 10] = [
    ("user.name", "Drover"),
    ("user.email", "drover@localhost"),
    ("core.compression", "1"),
    // Larger files are streamed, and count as binary in a diff.
    ("core.bigFileThreshold", "8m"),
    ("core.logAllRefUpdates", "false"),
    ("core.protectNTFS", "false"),
    ("core.quotePath", "false"),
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
        let Workspace { root, folder, hidden } = workspace;
        if folder.canonicalize().at(folder)? != *folder {
            return Err(Error::Redirected(folder.clone()));
        }
        // So a snapshot repo never holds what its sessions may not see, whoever else works in the folder.
        let names = [root, folder].into_iter().chain(hidden).map(|it| it.to_string_lossy());
        let name = digest(&names.collect::<Vec<_>>().join("\0"));
        let plain = Git::new(&self.helpers, self.lock(&lock_name(&name)).await?)?;
        let state = self.state();
        let path = state.join(FOLDER).join(name);
        let git = VARIABLES
            .iter()
            .fold(plain.at(&path, root), |git, (name, value)| git.variable(name, value))
            .settings(&SETTINGS);
        let home = self.helpers.env.get("HOME").map(PathBuf::from);
        let repo = SnapshotRepo { workspace: workspace.clone(), path, state, home, plain, git };
        repo.prepare().map(|()| repo)
    }

    /// Deletes the snapshot repos whose folder is gone, or that have recorded nothing for so long.
    pub async fn drop_snapshot_repos(&self, unused: Duration) -> Result<(), Error> {
        let this = self.clone();
        blocking(move || {
            for repo in this.state.join(FOLDER).read_dir().into_iter().flatten().flatten() {
                let name = repo.file_name();
                let path = repo.path();
                let Some(_lease) = this.try_lock(&lock_name(&name.to_string_lossy()))? else {
                    continue;
                };
                let has_folder = path.join("folder").exists();
                if !has_folder || is_older(&path.join("HEAD"), unused) {
                    fs::remove_dir_all(&path).at(&path)?;
                }
            }
            Ok(())
        })
        .await
    }
}

impl SnapshotRepo {
    fn prepare(&self) -> Result<(), Error> {
        // A git that was killed leaves this, and none runs now.
        let _ = fs::remove_file(self.path.join("index.lock"));
        if self.path.join("HEAD").exists() {
            return Ok(());
        }
        for name in ["objects", "refs", "info"] {
            create_private(&self.path.join(name))?;
        }
        replace_file(&self.path.join("info/attributes"), ATTRIBUTES)?;
        replace_file(&self.path.join("pruned"), "")?;
        link(&self.workspace.folder, &self.path.join("folder"))?;
        self.start_afresh()
    }

    /// Forgets what the files were last like. Snapshots stay.
    fn start_afresh(&self) -> Result<(), Error> {
        for name in ["index", rules::FILE] {
            let _ = fs::remove_file(self.path.join(name));
        }
        replace_file(&self.path.join("HEAD"), "ref: refs/heads/none\n")
    }

    /// What git was writing when it failed may be all that fills the disk.
    fn drop_drafts(&self) {
        let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten();
        let objects = || entries(self.path.join("objects"));
        for file in objects().chain(objects().flat_map(|it| entries(it.path()))) {
            if file.file_name().as_encoded_bytes().starts_with(b"tmp_") {
                let _ = fs::remove_file(file.path());
            }
        }
    }

    pub fn is_due_for_pruning(&self) -> bool {
        is_older(&self.path.join("pruned"), PRUNE_INTERVAL)
    }

    /// Frees all that neither these snapshots nor the latest need.
    pub async fn prune(&self, kept: BTreeSet<Snapshot>) -> Result<(), Error> {
        replace_file(&self.path.join("pruned"), "")?;
        let mut refs = String::new();
        for Snapshot(id) in kept {
            let _ = writeln!(refs, "{id} refs/kept/{id}");
        }
        replace_file(&self.path.join("packed-refs"), refs)?;
        self.git.run(&["repack", "-a", "-d", "-q", "-n", "--window=0"]).await?;
        self.git.run(&["prune", "--expire=now"]).await.map(drop)
    }
}

fn lock_name(repo: &str) -> String {
    format!("checkpoints-{repo}")
}

fn is_older(file: &Path, age: Duration) -> bool {
    let written = file.metadata().and_then(|it| it.modified());
    written.map_or(true, |time| drover_domain::clock::is_older(time, age))
}

fn link(target: &Path, at: &Path) -> Result<(), Error> {
    match fs::remove_file(at) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).at(at),
        _ => std::os::unix::fs::symlink(target, at).at(at),
    }
}
