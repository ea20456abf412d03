//! What sessions do to their folders: `checkpoints` around each turn and their `upkeep`, which changes are
//! a turn's `work`, showing and taking those back (`diff`, `undo`, `redo`), `worktrees`,
//! their `trust` and `grants`, and which of their files are `private`. It needs no running engine.

mod checkpoints;
mod diff;
mod grants;
mod kept;
mod private;
mod redo;
mod trust;
mod undo;
mod undone;
mod upkeep;
mod work;
mod worktrees;

use std::path::Path;

use drover_config::StatePaths;
use drover_domain::{AgentId, Failure, FailureKind, Session, StoredSession};
use drover_store::{Checkpoint, Store};
use drover_workspace::{SnapshotRepo, Workspace, Workspaces, Worktree};

pub use self::checkpoints::Begun;
pub use self::diff::{Diff, FileCount, Span};
pub use self::kept::KeptReport;
pub use self::undo::{Turns, UndoRequest};
pub use self::undone::Undone;
pub use self::worktrees::WorktreeReport;
use crate::recovery::recover;

#[derive(Clone)]
pub struct Folders {
    store: Store,
    paths: StatePaths,
    workspaces: Workspaces,
}

impl Folders {
    pub fn new(store: Store, paths: StatePaths, workspaces: Workspaces) -> Self {
        Self { store, paths, workspaces }
    }

    /// The open session that last worked in this folder, or in a worktree made from it.
    pub async fn latest_session(
        &self,
        folder: &Path,
        agent: Option<&AgentId>,
    ) -> Result<Option<StoredSession>, Failure> {
        let twin = |it: Worktree| {
            Some(it.path.iter().chain(folder.strip_prefix(&it.home).ok()?).collect())
        };
        let twins = self.workspaces.worktrees().into_iter().filter_map(twin);
        let mut sessions = Vec::new();
        for place in twins.chain([folder.to_owned()]) {
            let under = self.store.sessions_under(&place).await?;
            sessions.extend(under.into_iter().filter(|it| it.session.cwd == place));
        }
        sessions.retain(|it| agent.is_none_or(|id| *id == it.session.agent));
        Ok(sessions.into_iter().max_by_key(|it| it.updated_at))
    }

    /// The session's checkpoints, the oldest first. If there are none and can be none, it says why.
    async fn history(&self, session: &Session) -> Result<Vec<Checkpoint>, Failure> {
        // Another process may have died since this one started.
        recover(&self.store, &self.paths).await?;
        for cut in self.store.checkpoints_of(&session.key).await? {
            if cut.before.is_some() && cut.after.is_none() && !cut.is_running && cut.folder.exists()
            {
                let workspace = workspace_of(&cut);
                // If this fails, so does a command that needs this very turn.
                let _ = self
                    .close_cut_off(&self.snapshot_repo(&workspace).await?, &workspace, None)
                    .await;
            }
        }
        let mut all = self.store.checkpoints_of(&session.key).await?;
        all.retain(|it| it.session.is_some());
        if all.is_empty() {
            let workspace = self.workspaces.find(&session.cwd).ok_or_else(|| {
                refusal(format!(
                    "Checkpoints are unavailable, because {} is not in a git repository. After \
                     `git init` there, each turn gets one.",
                    session.cwd.display()
                ))
            })?;
            self.workspaces.snapshot_repo(&workspace).await?.check_wanted()?;
        }
        Ok(all)
    }

    /// The turns that an undo can still take back, the latest first.
    pub async fn standing(&self, session: &Session) -> Result<Vec<Checkpoint>, Failure> {
        Ok(self.history(session).await?.into_iter().rev().filter(|it| !it.is_undone).collect())
    }

    async fn snapshot_repo(&self, workspace: &Workspace) -> Result<SnapshotRepo, Failure> {
        if !workspace.folder.exists() {
            let folder = workspace.folder.display();
            return Err(refusal(format!("{folder} is gone, and its checkpoints with it.")));
        }
        Ok(self.workspaces.snapshot_repo(workspace).await?)
    }

    /// A turn there would take what is written meanwhile for its own work, or work against it.
    async fn refuse_while_running(&self, workspace: &Workspace, wish: &str) -> Result<(), Failure> {
        let checkpoints = self.store.checkpoints_in(&workspace.root).await?;
        let sessions = self.store.sessions_under(&workspace.root).await?;
        let is_here = |folder: &Path| {
            overlap(folder, &workspace.folder)
                && self.workspaces.find(folder).is_none_or(|it| it.root == workspace.root)
        };
        let starting =
            checkpoints.iter().filter(|it| it.is_running).map(|it| (&it.key, &it.folder));
        let running = sessions.iter().filter(|it| it.status == StoredSession::RUNNING);
        let mut busy = starting.chain(running.map(|it| (&it.session.key, &it.session.cwd)));
        busy.find(|(_, folder)| is_here(folder)).map_or(Ok(()), |(key, folder)| {
            Err(FailureKind::Busy.because(format!(
                "A turn of {key} is running in {}. Wait for it or cancel it, then {wish}.",
                folder.display()
            )))
        })
    }
}

fn workspace_of(checkpoint: &Checkpoint) -> Workspace {
    let Checkpoint { root, folder, hidden, .. } = checkpoint;
    Workspace { root: root.clone(), folder: folder.clone(), hidden: hidden.clone() }
}

fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

fn refusal(message: impl Into<String>) -> Failure {
    FailureKind::Input.because(message)
}
