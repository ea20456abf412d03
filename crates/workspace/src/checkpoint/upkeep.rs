//! Keeping the snapshot repos small: when to prune one, pruning it, and what they all weigh.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use drover_process::Lease;
use serde::{Deserialize, Serialize};

use super::seed::{is_seed, link_pack};
use super::stamp::stamp_of;
use super::{FOLDER, Snapshot, SnapshotRepo, lock_name};
use crate::error::At;
use crate::git::{Git, alternate};
use crate::{Error, Workspace, Workspaces, blocking, create_private, replace_file};

const PRUNE_INTERVAL: Duration = Duration::from_hours(24);
/// Pruning copies what stays, so it waits until a repo has grown by this, and by a quarter.
const LEAST_GROWTH: u64 = 8 << 20;
const GROWTH: &str = "growth.json";
pub const PRUNED: &str = "pruned";
/// The objects that stay, until they replace the others.
const REPACKED: &str = "repacked";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Upkeep {
    /// The repo is new, and may have taken the store past its limit.
    Weigh,
    Prune,
}

/// In bytes. What is `added` is counted before compression.
#[derive(Default, Serialize, Deserialize)]
struct Growth {
    weighed: Option<u64>,
    added: u64,
}

/// Its holder is the only one who prunes.
pub struct UpkeepLock(Arc<Lease>);

/// A copy of the objects that stay. It is made while others use the snapshot repo.
pub struct Repacking {
    git: Git,
    path: PathBuf,
    kept: BTreeSet<Snapshot>,
    state: String,
}

impl Growth {
    fn of(repo: &Path) -> Self {
        serde_json::from_slice(&fs::read(repo.join(GROWTH)).unwrap_or_default()).unwrap_or_default()
    }

    /// If that fails, the daily pruning still comes.
    fn save(&self, repo: &Path) {
        let _ = replace_file(&repo.join(GROWTH), serde_json::json!(self).to_string());
    }
}

impl Workspaces {
    /// `limit` is that of all snapshot repos together.
    pub fn upkeep_due(&self, workspace: &Workspace, limit: u64) -> Option<Upkeep> {
        let repo = self.snapshot_repo_path(workspace);
        let Growth { weighed, added } = Growth::of(&repo);
        let allowed = (weighed.unwrap_or_default() / 4).max(LEAST_GROWTH).min(limit / 16);
        match weighed {
            _ if !repo.exists() => None,
            _ if is_older(&repo.join(PRUNED), PRUNE_INTERVAL) => Some(Upkeep::Prune),
            Some(_) => (added > allowed).then_some(Upkeep::Prune),
            None => Some(Upkeep::Weigh),
        }
    }

    /// Waits until no other process looks after the snapshot repos.
    pub async fn begin_upkeep(&self) -> Result<UpkeepLock, Error> {
        Ok(UpkeepLock(Arc::new(self.lock("checkpoint-upkeep").await?)))
    }

    /// On the disk, with each shared pack counted once.
    pub async fn checkpoint_bytes(&self) -> u64 {
        let folder = self.state.join(FOLDER);
        blocking(move || bytes_in(&folder)).await
    }

    /// Deletes the snapshot repos whose folder is gone, or that have recorded nothing for so long.
    pub async fn drop_snapshot_repos(&self, unused: Duration) -> Result<(), Error> {
        let this = self.clone();
        blocking(move || {
            let is_spent =
                |it: &PathBuf| !it.join("folder").exists() || is_older(&it.join("HEAD"), unused);
            paths_in(&this.state().join(FOLDER))
                .try_for_each(|it| this.drop_if(&it, is_spent).map(drop))
        })
        .await
    }

    /// Deletes the snapshot repo that was used longest ago, unless it is `needed`. Returns whether there was one.
    pub async fn drop_oldest_snapshot_repo(&self, needed: &[Workspace]) -> Result<bool, Error> {
        let needed: HashSet<_> = needed.iter().map(|it| self.snapshot_repo_path(it)).collect();
        let this = self.clone();
        blocking(move || {
            let mut spare: Vec<_> =
                paths_in(&this.state().join(FOLDER)).filter(|it| !needed.contains(it)).collect();
            spare.sort_by_cached_key(|it| written_at(&it.join("HEAD")));
            let mut dropped = spare.iter().map(|it| this.drop_if(it, |_| true));
            dropped.find(|it| !matches!(it, Ok(false))).unwrap_or(Ok(false))
        })
        .await
    }

    fn drop_if(&self, repo: &PathBuf, is_spent: impl Fn(&PathBuf) -> bool) -> Result<bool, Error> {
        match self.try_lock(&lock_name(repo))? {
            Some(_lease) if is_spent(repo) => fs::remove_dir_all(repo).at(repo).map(|()| true),
            _ => Ok(false),
        }
    }
}

impl SnapshotRepo {
    pub(super) fn note_growth(&self, bytes: u64) {
        if bytes > 0 {
            let growth = Growth::of(&self.path);
            Growth { added: growth.added + bytes, ..growth }.save(&self.path);
        }
    }

    /// Takes its present size as the one from which growth counts.
    pub async fn weigh(&self) {
        let objects = self.path.join("objects");
        Growth { weighed: Some(blocking(move || bytes_in(&objects)).await), added: 0 }
            .save(&self.path);
    }

    /// Begins to free all that neither these snapshots nor the latest need.
    pub fn plan_pruning(
        &self,
        kept: BTreeSet<Snapshot>,
        UpkeepLock(upkeep): &UpkeepLock,
    ) -> Result<Repacking, Error> {
        let path = self.path.join(REPACKED);
        let _ = fs::remove_dir_all(&path);
        let _ = fs::remove_file(self.path.join("packed-refs"));
        create_private(&path.join("pack"))?;
        // A seed that another checkout shares costs nothing to keep.
        let is_shared =
            |it: &PathBuf| it.with_extension("pack").metadata().is_ok_and(|it| it.nlink() > 1);
        for keep in
            paths_in(&self.path.join("objects/pack")).filter(|it| is_seed(it) && is_shared(it))
        {
            link_pack(&keep, &path.join("pack")).at(&keep)?;
        }
        let git = alternate(self.git.under(upkeep), &self.path.join("objects"));
        let git = git.variable("GIT_OBJECT_DIRECTORY", &path);
        Ok(Repacking { git, path, kept, state: self.index_and_head() })
    }

    /// Returns `false`, and frees nothing, if a snapshot has been taken since the plan was made.
    pub async fn finish_pruning(
        &self,
        repacking: Repacking,
        kept: &BTreeSet<Snapshot>,
    ) -> Result<bool, Error> {
        if repacking.state != self.index_and_head() || !kept.is_subset(&repacking.kept) {
            return Ok(false);
        }
        let objects = self.path.join("objects");
        blocking(move || repacking.replace(&objects)).await?;
        self.weigh().await;
        replace_file(&self.path.join(PRUNED), "").map(|()| true)
    }

    fn index_and_head(&self) -> String {
        stamp_of([self.path.join("index")])
            + &fs::read_to_string(self.path.join("HEAD")).unwrap_or_default()
    }
}

impl Repacking {
    pub async fn copy(&self) -> Result<(), Error> {
        let input: String = self.kept.iter().flat_map(|it| [&it.0, "\n"]).collect();
        let base = self.path.join("pack/pack");
        let what = ["pack-objects", "--revs", "--all", "--indexed-objects", "--missing=allow-any"];
        let how = ["-q", "--non-empty", "--honor-pack-keep", "--window=0", "--delta-base-offset"];
        let args: Vec<_> = what.iter().chain(&how).map(Path::new).chain([base.as_path()]).collect();
        self.git.feed(&args, input.as_bytes()).await.map(drop)
    }

    /// The new packs are in place before anything old goes.
    fn replace(self, objects: &Path) -> Result<(), Error> {
        let packs = objects.join("pack");
        create_private(&packs)?;
        let mut files: Vec<_> = paths_in(&self.path.join("pack")).collect();
        files.sort_by_key(|it| it.extension().is_some_and(|kind| kind == "idx"));
        let mut staying = HashSet::new();
        for file in files {
            let place = packs.join(file.file_name().unwrap_or_default());
            fs::rename(&file, &place).at(&place)?;
            staying.insert(place);
        }
        let mut old: Vec<_> = paths_in(&packs).filter(|it| !staying.contains(it)).collect();
        old.sort_by_key(|it| it.extension().is_none_or(|kind| kind != "idx"));
        old.iter().try_for_each(|it| fs::remove_file(it).at(it))?;
        paths_in(objects).filter(|it| *it != packs).try_for_each(|it| {
            if it.is_dir() { fs::remove_dir_all(&it) } else { fs::remove_file(&it) }.at(&it)
        })
    }
}

impl Drop for Repacking {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

pub fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|it| it.path())
}

fn bytes_in(folder: &Path) -> u64 {
    let (mut folders, mut seen, mut bytes) = (vec![folder.to_owned()], HashSet::new(), 0);
    while let Some(folder) = folders.pop() {
        for (about, path) in
            paths_in(&folder).filter_map(|it| Some((it.symlink_metadata().ok()?, it)))
        {
            if about.is_dir() {
                folders.push(path);
            } else if about.nlink() == 1 || seen.insert(about.ino()) {
                bytes += about.blocks() * 512;
            }
        }
    }
    bytes
}

fn written_at(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|it| it.modified()).ok()
}

fn is_older(file: &Path, age: Duration) -> bool {
    written_at(file).is_none_or(|time| drover_domain::clock::is_older(time, age))
}
