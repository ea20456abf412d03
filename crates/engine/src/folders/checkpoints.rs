//! A snapshot before each turn and one after it. Rows and snapshots change only while the folder's
//! snapshot repo is held, so neither an undo nor pruning can come between the two.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::clock::steady_now;
use drover_domain::text::is_slash_command;
use drover_domain::{Failure, FileChanges, Session, SessionKey};
use drover_store::{Checkpoint, TurnRow};
use drover_workspace::{Changes, Error, Moment, Snapshot, SnapshotRepo, Workspace};
use jiff::Timestamp;
use tokio_util::task::TaskTracker;

use super::{Folders, refusal, workspace_of};

const KEPT_FOR: Duration = Duration::from_hours(14 * 24);
const KEPT_PER_SESSION: u32 = 100;
const PULSE: Duration = Duration::from_secs(1);
/// How long after the last pulse the agent of a crashed Drover may still have been writing.
const AFTERLIFE: Duration = Duration::from_secs(3);

/// A turn's first snapshot has been taken, or has failed.
pub struct Begun {
    turn: TurnRow,
    key: SessionKey,
    workspace: Workspace,
    before: Result<Snapshot, Failure>,
    /// Of undos that the agent has not been told of.
    notes: Vec<String>,
    /// When the turn ended, if that was while no gateway ran.
    pub ended_at: Option<Timestamp>,
}

/// What a finished turn changed.
pub struct Work {
    pub before: Snapshot,
    pub after: Snapshot,
    pub changes: Changes,
    /// Not among the changes: written after the turn was cut off, and so by someone else.
    pub later: Vec<PathBuf>,
}

impl Begun {
    /// The message after the notes, if there are any. An agent's own command must stand first, so
    /// they wait for the message after that.
    pub fn preface(&self, message: &str) -> Option<Arc<str>> {
        (!self.notes.is_empty() && !is_slash_command(message))
            .then(|| format!("{}\n\n{message}", self.notes.join("\n")).into())
    }
}

impl Folders {
    pub(crate) fn is_in_git(&self, session: &Session) -> bool {
        self.workspaces.find(&session.cwd).is_some()
    }

    /// Whether its agent may have an undo to be told of.
    pub(crate) async fn has_notes(&self, key: &SessionKey) -> bool {
        self.store
            .checkpoints_of(key)
            .await
            .map_or(true, |all| all.iter().any(|it| it.note.is_some()))
    }

    /// `None` outside git, and where no checkpoints are wanted.
    pub(crate) fn begin(
        &self,
        turn: TurnRow,
        session: &Session,
        hidden: &[PathBuf],
    ) -> impl Future<Output = Option<Begun>> + use<> {
        let workspace = self.workspaces.find(&session.cwd).map(|it| it.hiding(hidden));
        let key = session.key.clone();
        let this = self.clone();
        async move {
            let workspace = workspace?;
            let recorded = async {
                this.workspaces.keep_hidden(&workspace)?;
                let repo = this.workspaces.snapshot_repo(&workspace).await?;
                Ok((repo.record(Moment::Before).await?, repo))
            };
            let (before, _repo) = match recorded.await {
                Ok((before, repo)) => (Ok(before), Some(repo)),
                Err(Error::Unwanted(_)) => return None,
                Err(error) => (Err(error.into()), None),
            };
            let Workspace { root, folder, hidden } = &workspace;
            let id = before.clone().ok().map(|it| it.0);
            let stored = async {
                this.store.begin_checkpoint(turn, root, folder, hidden, id).await?;
                if let Ok(now) = &before {
                    this.close_late(&this.cut_off(&workspace).await?, now).await?;
                }
                Ok::<_, Failure>(this.store.checkpoints_of(&key).await?)
            };
            let (before, notes) = match stored.await {
                Ok(all) => (before, all.into_iter().rev().filter_map(|it| it.note).collect()),
                Err(failure) => (before.and(Err(failure)), Vec::new()),
            };
            Some(Begun { turn, key, workspace, before, notes, ended_at: None })
        }
    }

    /// The checkpoint that a turn has begun under an earlier gateway.
    pub(crate) async fn reopen(&self, turn: TurnRow, key: &SessionKey) -> Option<Begun> {
        let all = self.store.checkpoints_of(key).await.ok()?;
        let own = all.iter().find(|it| it.turn == turn)?;
        let before = own
            .before
            .clone()
            .map(Snapshot)
            .ok_or_else(|| refusal("The files could not be recorded before it."));
        let notes = all.iter().rev().filter_map(|it| it.note.clone()).collect();
        Some(Begun {
            turn,
            key: key.clone(),
            workspace: workspace_of(own),
            before,
            notes,
            ended_at: None,
        })
    }

    /// If Drover dies, this tells what the turn wrote from what the user wrote afterwards.
    pub(crate) async fn keep_alive(&self, turn: TurnRow) -> Infallible {
        loop {
            tokio::time::sleep(PULSE).await;
            if let Err(error) = self.store.mark_alive(turn, Timestamp::now()).await {
                tracing::debug!(%error, "a turn's pulse was not recorded");
            }
        }
    }

    pub(crate) async fn end(
        &self,
        begun: Begun,
        was_told: bool,
        work: &TaskTracker,
    ) -> Option<FileChanges> {
        let Begun { turn, key, workspace, before, ended_at, .. } = begun;
        let counted = async {
            if was_told {
                self.store.mark_told(&key).await?;
            }
            self.store.mark_alive(turn, ended_at.unwrap_or_else(Timestamp::now)).await?;
            let before = before?;
            let repo = self.workspaces.snapshot_repo(&workspace).await?;
            let after = repo.record(Moment::After).await?;
            let mut changes = repo.changes(&before, &after).await?;
            for path in
                ended_at.map(|it| repo.written_after(&changes, it + AFTERLIFE)).unwrap_or_default()
            {
                changes.files.remove(&path);
            }
            if changes.is_empty() {
                self.store.drop_checkpoint(turn).await?;
            } else {
                self.store.end_checkpoint(turn, after.0, ended_at.is_some()).await?;
            }
            if repo.is_due_for_pruning() {
                work.spawn(self.clone().prune(repo, workspace));
            }
            Ok::<_, Failure>((!changes.is_empty()).then(|| tally(&changes)))
        };
        counted.await.unwrap_or_else(|Failure { message, .. }| {
            tracing::warn!(session = %key, "a checkpoint failed: {message}");
            Some(FileChanges::Unknown { error: message })
        })
    }

    async fn prune(self, repo: SnapshotRepo, workspace: Workspace) {
        let pruned = async {
            self.store.forget_checkpoints(steady_now() - KEPT_FOR, KEPT_PER_SESSION).await?;
            let kept = self.store.checkpoints_in(&workspace.root).await?.into_iter();
            let kept = kept
                .filter(|it| workspace_of(it) == workspace)
                .flat_map(|it| [it.before, it.after]);
            repo.prune(kept.flatten().map(Snapshot).collect()).await?;
            self.drop_kept_files().await;
            self.drop_snapshot_repos().await
        };
        if let Err(failure) = pruned.await {
            tracing::warn!("old checkpoints were not pruned: {failure}");
        }
    }

    pub(super) async fn drop_snapshot_repos(&self) -> Result<(), Failure> {
        Ok(self.workspaces.drop_snapshot_repos(KEPT_FOR).await?)
    }

    async fn cut_off(&self, workspace: &Workspace) -> Result<Vec<Checkpoint>, Failure> {
        let mut cut = self.store.cut_checkpoints(&workspace.root).await?;
        cut.retain(|it| workspace_of(it) == *workspace);
        Ok(cut)
    }

    async fn close_late(&self, cut: &[Checkpoint], now: &Snapshot) -> Result<(), Failure> {
        for Checkpoint { turn, session, before, .. } in cut {
            if session.is_none() || before.as_ref() == Some(&now.0) {
                self.store.drop_checkpoint(*turn).await?;
            } else {
                self.store.end_checkpoint(*turn, now.0.clone(), true).await?;
            }
        }
        Ok(())
    }

    /// Takes the second snapshot if the turn was cut off before that, or is still running.
    pub(super) async fn work_of(
        &self,
        checkpoint: &Checkpoint,
    ) -> Result<(SnapshotRepo, Work), Failure> {
        let before = Snapshot(checkpoint.before.clone().ok_or_else(|| {
            refusal("That turn's checkpoint failed, so what it changed is not known.")
        })?);
        let workspace = workspace_of(checkpoint);
        if !workspace.folder.exists() {
            let folder = workspace.folder.display();
            return Err(refusal(format!("{folder} is gone, and its checkpoints with it.")));
        }
        let repo = self.workspaces.snapshot_repo(&workspace).await?;
        let (after, is_late) = if let Some(after) = &checkpoint.after {
            (Snapshot(after.clone()), checkpoint.is_late)
        } else {
            let now = repo.record(Moment::After).await?;
            self.close_late(&self.cut_off(&workspace).await?, &now).await?;
            (now, !checkpoint.is_running)
        };
        let mut changes = repo.changes(&before, &after).await?;
        let later = if is_late {
            repo.written_after(&changes, checkpoint.alive_at + AFTERLIFE)
        } else {
            Vec::new()
        };
        for path in &later {
            changes.files.remove(path);
        }
        Ok((repo, Work { before, after, changes, later }))
    }
}

pub fn tally(changes: &Changes) -> FileChanges {
    FileChanges::Counted {
        files: changes.files.len() + changes.unrecorded.len(),
        insertions: changes.files.values().map(|it| it.insertions).sum(),
        deletions: changes.files.values().map(|it| it.deletions).sum(),
    }
}
