//! A snapshot as a turn begins, and one after it. A checkpoint gets its snapshots only while the folder's
//! snapshot repo is held, so neither an undo nor pruning can come between the two.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use drover_domain::{Failure, FailureKind, FileChanges, Session};
use drover_store::TurnRow;
use drover_workspace::{Error, Moment, Snapshot, SnapshotRepo, WorkStart, Workspace};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{Folders, workspace_of};
use crate::effects::Effects;

const PULSE: Duration = Duration::from_secs(1);

/// A turn whose first snapshot is being taken, has been, or has failed.
pub struct Begun {
    turn: TurnRow,
    pub workspace: Workspace,
    /// It gives `false` if the repository wants no checkpoints.
    first: Shared<BoxFuture<'static, Result<bool, Failure>>>,
    pub start: WorkStart,
    /// Whether an agent that may write without asking should wait for it.
    pub is_worth_awaiting: bool,
    /// When the turn ended, if that was while no gateway ran.
    pub ended_at: Option<Timestamp>,
}

impl Begun {
    pub fn is_ready(&self) -> bool {
        self.first.clone().now_or_never().is_some()
    }

    pub async fn ready(&self) {
        let _ = self.first.clone().await;
    }
}

impl Folders {
    pub(crate) fn is_in_git(&self, session: &Session) -> bool {
        self.workspaces.find(&session.cwd).is_some()
    }

    /// `None` outside git. The snapshot goes on until `cutoff` whatever becomes of the turn, since the next
    /// one can use its work.
    pub(crate) async fn begin(
        &self,
        turn: TurnRow,
        session: &Session,
        hidden: &[PathBuf],
        start: WorkStart,
        cutoff: CancellationToken,
    ) -> Option<Begun> {
        let workspace = self.workspaces.find(&session.cwd)?.hiding(hidden);
        let is_worth_awaiting = self.workspaces.is_next_snapshot_worth_awaiting(&workspace);
        // The row comes first, so that after a crash no undo passes over this turn.
        let stored = self
            .store
            .begin_checkpoint(turn, &workspace.root, &workspace.folder, &workspace.hidden)
            .await;
        let (this, own, moment) = (self.clone(), workspace.clone(), Moment::Before(start.clone()));
        let task = tokio::spawn(cutoff.run_until_cancelled_owned(async move {
            stored?;
            Box::pin(this.record_first(turn, &own, &moment)).await
        }));
        let stopped = || {
            Err(FailureKind::Interrupted.because("Drover stopped before the files were recorded."))
        };
        let first = task.map(move |it| it.ok().flatten().unwrap_or_else(stopped)).boxed().shared();
        Some(Begun { turn, workspace, first, start, is_worth_awaiting, ended_at: None })
    }

    async fn record_first(
        &self,
        turn: TurnRow,
        workspace: &Workspace,
        moment: &Moment,
    ) -> Result<bool, Failure> {
        self.workspaces.keep_hidden(workspace)?;
        let repo = self.workspaces.snapshot_repo(workspace).await?;
        let refs = repo.refs().await.map(|it| serde_json::json!(it).to_string());
        let before = match repo.record(moment).await {
            Err(Error::Unwanted(_)) => {
                return Ok(self.store.drop_checkpoint(turn).await.map(|()| false)?);
            }
            before => before?,
        };
        self.close_cut_off(&repo, workspace, Some(&before)).await?;
        self.store.set_first_snapshot(turn, before.0, refs).await?;
        Ok(true)
    }

    /// Ends the checkpoints whose turns were cut off, with the snapshot of `now` or else a new one.
    pub(super) async fn close_cut_off(
        &self,
        repo: &SnapshotRepo,
        workspace: &Workspace,
        now: Option<&Snapshot>,
    ) -> Result<(), Failure> {
        for cut in self.store.cut_checkpoints(&workspace.root).await? {
            if workspace_of(&cut) != *workspace {
            } else if cut.session.is_none() {
                self.store.drop_checkpoint(cut.turn).await?;
            } else {
                let now = match now {
                    Some(now) => now.clone(),
                    None => repo.record(&Moment::After).await?,
                };
                self.close(repo, &cut, &now, &Effects::unknown(), Some(cut.alive_at)).await?;
            }
        }
        Ok(())
    }

    /// The checkpoint of a turn under an earlier gateway, if that has taken its first snapshot.
    pub(crate) async fn reopen(&self, turn: TurnRow) -> Option<Begun> {
        let own = self.store.checkpoint(turn).await.ok()?.filter(|it| it.before.is_some())?;
        Some(Begun {
            turn,
            workspace: workspace_of(&own),
            first: std::future::ready(Ok(true)).boxed().shared(),
            start: WorkStart::new(None),
            is_worth_awaiting: false,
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

    /// Returns the snapshot repo, if the turn needs its second snapshot. While that is held, nobody takes the
    /// turn for one that was cut off. A turn with no `effects` needs no checkpoint, and waits for nothing.
    pub(crate) async fn hold_for_end(
        &self,
        begun: &Begun,
        effects: &Effects,
    ) -> Result<Option<SnapshotRepo>, Failure> {
        if !effects.are_none() {
            self.store
                .mark_alive(begun.turn, begun.ended_at.unwrap_or_else(Timestamp::now))
                .await?;
            match begun.first.clone().await {
                Ok(true) => {
                    return Ok(Some(self.workspaces.snapshot_repo(&begun.workspace).await?));
                }
                Err(failure) if effects.are_likely() => return Err(failure),
                Ok(false) | Err(_) => {}
            }
        }
        Ok(self.store.drop_checkpoint(begun.turn).await.map(|()| None)?)
    }

    pub(crate) async fn end(
        &self,
        begun: &Begun,
        effects: &Effects,
        held: Result<Option<SnapshotRepo>, Failure>,
    ) -> Option<FileChanges> {
        let counted = async {
            let Some(repo) = held? else { return Ok(None) };
            let work = match self.store.checkpoint(begun.turn).await? {
                None => return Ok(None),
                Some(closed) if closed.after.is_some() => self.work_of(&repo, &closed).await?,
                Some(open) => {
                    let after = repo.record(&Moment::After).await?;
                    self.close(&repo, &open, &after, effects, begun.ended_at).await?
                }
            };
            Ok::<_, Failure>(work.count())
        };
        counted.await.unwrap_or_else(|Failure { message, .. }| {
            tracing::warn!(folder = %begun.workspace.folder.display(), "a checkpoint failed: {message}");
            Some(FileChanges::Unknown { error: message })
        })
    }
}
