//! Forgetting old checkpoints, and keeping them all within `checkpoints.maxMegabytes`. No turn waits for this.

use std::collections::BTreeSet;

use std::time::Duration;

use drover_domain::Failure;
use drover_domain::clock::steady_now;
use drover_workspace::{Snapshot, Upkeep, UpkeepLock, Workspace};

use super::{Folders, workspace_of};

const KEPT_FOR: Duration = Duration::from_hours(14 * 24);
const KEPT_PER_SESSION: u32 = 100;

impl Folders {
    /// Does what is due after a turn in this workspace. `limit` is in bytes.
    pub(crate) async fn keep_up(&self, workspace: &Workspace, limit: u64) {
        if self.workspaces.upkeep_due(workspace, limit).is_some()
            && let Err(failure) = Box::pin(self.look_after(workspace, limit)).await
        {
            tracing::warn!("old checkpoints were not pruned: {failure}");
        }
    }

    async fn look_after(&self, workspace: &Workspace, limit: u64) -> Result<(), Failure> {
        let lock = self.workspaces.begin_upkeep().await?;
        match self.workspaces.upkeep_due(workspace, limit) {
            None => return Ok(()),
            Some(Upkeep::Weigh) => self.workspaces.snapshot_repo(workspace).await?.weigh().await,
            Some(Upkeep::Prune) => {
                self.store.forget_checkpoints(steady_now() - KEPT_FOR, KEPT_PER_SESSION).await?;
                self.prune(workspace, &lock).await?;
                self.drop_kept_files().await;
                self.drop_snapshot_repos().await?;
            }
        }
        while self.workspaces.checkpoint_bytes().await > limit
            && self.drop_oldest(workspace, &lock).await?
        {}
        Ok(())
    }

    /// Returns whether anything could go. The newest checkpoint stays, and so do those of running turns.
    async fn drop_oldest(&self, current: &Workspace, lock: &UpkeepLock) -> Result<bool, Failure> {
        let mut all = self.store.all_checkpoints().await?;
        let needed: Vec<_> = all.iter().map(workspace_of).chain([current.clone()]).collect();
        if self.workspaces.drop_oldest_snapshot_repo(&needed).await? {
            return Ok(true);
        }
        all.retain(|it| !it.is_running);
        all.sort_by_key(|it| (it.alive_at, it.turn));
        all.pop();
        // Each pruning copies what stays, so several go at once.
        all.truncate(all.len().div_ceil(8));
        let mut pruned = Vec::new();
        for checkpoint in &all {
            self.store.drop_checkpoint(checkpoint.turn).await?;
            pruned.extend(Some(workspace_of(checkpoint)).filter(|it| !pruned.contains(it)));
        }
        for workspace in pruned.iter().filter(|it| it.folder.exists()) {
            self.prune(workspace, lock).await?;
        }
        Ok(!all.is_empty())
    }

    /// Turns go on meanwhile. Only if they have come between twice, the last try holds them back.
    async fn prune(&self, workspace: &Workspace, lock: &UpkeepLock) -> Result<(), Failure> {
        for holds_turns in [false, false, true] {
            let repo = self.workspaces.snapshot_repo(workspace).await?;
            let repacking = repo.plan_pruning(self.needed_in(workspace).await?, lock)?;
            let held = Some(repo).filter(|_| holds_turns);
            repacking.copy().await?;
            let repo = match held {
                Some(repo) => repo,
                None => self.workspaces.snapshot_repo(workspace).await?,
            };
            if repo.finish_pruning(repacking, &self.needed_in(workspace).await?).await? {
                break;
            }
        }
        Ok(())
    }

    async fn needed_in(&self, workspace: &Workspace) -> Result<BTreeSet<Snapshot>, Failure> {
        let all = self.store.checkpoints_in(&workspace.root).await?.into_iter();
        let own = all.filter(|it| workspace_of(it) == *workspace);
        Ok(own.flat_map(|it| [it.before, it.after]).flatten().map(Snapshot).collect())
    }

    pub(super) async fn drop_snapshot_repos(&self) -> Result<(), Failure> {
        Ok(self.workspaces.drop_snapshot_repos(KEPT_FOR).await?)
    }
}
