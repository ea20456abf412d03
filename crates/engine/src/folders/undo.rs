//! Taking a turn's changes back, and making them again. Turns are undone from the last backwards.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use drover_domain::{Failure, FailureKind, RunId, Session};
use drover_store::Checkpoint;
use drover_workspace::{Restored, SnapshotRepo, name_files};
use serde::Serialize;

use super::checkpoints::Work;
use super::{Folders, count, overlap, refusal, workspace_of};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Only what is certainly the turn's own work.
    Certain,
    /// Also files that another session may have written, and past a turn that has no checkpoint.
    Forced,
}

/// What an undo or a redo did. It displays as a few sentences.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Undone {
    pub run_id: RunId,
    #[serde(skip)]
    is_redo: bool,
    restored: Vec<String>,
    changed_since: Vec<String>,
    /// Changed while another session was at work in the same folder.
    shared: Vec<String>,
    unrecorded: Vec<String>,
    #[serde(skip)]
    has_commits: bool,
}

impl Folders {
    /// With `only`, it takes back that turn or none.
    pub async fn undo(
        &self,
        session: &Session,
        reach: Reach,
        only: Option<&RunId>,
    ) -> Result<Undone, Failure> {
        let history = self.history(session).await?;
        match only.map(|run| history.iter().find(|it| it.run_id == *run)) {
            Some(None) => return Err(refusal("That turn's checkpoint is no longer kept.")),
            Some(Some(turn)) if turn.is_undone => {
                return Err(refusal("That turn has already been undone."));
            }
            _ => {}
        }
        for turn in history.iter().rev().filter(|it| !it.is_undone) {
            self.refuse_while_running(&workspace_of(turn), "undo").await?;
            match (&turn.before, reach) {
                (Some(_), _) => {}
                (None, Reach::Forced) => continue,
                (None, Reach::Certain) => {
                    return Err(refusal(
                        "The last turn's checkpoint failed, so it cannot be undone. \
                         With --force, the turn before it is.",
                    ));
                }
            }
            let others = if reach == Reach::Forced {
                BTreeSet::new()
            } else {
                self.others_work(turn).await?
            };
            let (repo, Work { after, mut changes, later, .. }) = self.work_of(turn).await?;
            if changes.is_empty() {
                continue;
            }
            if only.is_some_and(|run| *run != turn.run_id) {
                return Err(refusal(
                    "A later turn has changed files since. /undo takes back the latest first.",
                ));
            }
            self.confirm(turn, "undo").await?;
            let shared = changes.files.extract_if(.., |path, _| others.contains(path));
            let shared: Vec<_> = shared.map(|(path, _)| path).collect();
            if changes.files.is_empty() && !shared.is_empty() {
                return Err(refusal(format!(
                    "Nothing was undone. Another session was at work in the same folder, and may be \
                     the one that changed {}. With --force, that is taken back all the same.",
                    name_files(&shared)
                )));
            }
            let unrecorded = names(&changes.unrecorded);
            let mut restored =
                repo.restore(&after, changes.reversed()).await.map_err(|it| failed("undo", &it))?;
            restored.left_alone.extend(later);
            let undone =
                Undone { shared: names(&shared), unrecorded, ..Undone::of(turn, &repo, &restored) };
            return self.conclude(turn, undone).await;
        }
        Err(refusal(
            "There is nothing to undo: no turn has changed a file, or all that did have been undone.",
        ))
    }

    pub async fn redo(&self, session: &Session, only: Option<&RunId>) -> Result<Undone, Failure> {
        let history = self.history(session).await?;
        if let Some(last) = history.last() {
            self.refuse_while_running(&workspace_of(last), "redo").await?;
        }
        let turn = history
            .iter()
            .rev()
            .filter(|it| it.before.is_some())
            .take_while(|it| it.is_undone)
            .last();
        let turn = turn.ok_or_else(|| {
            refusal("There is nothing to redo: nothing has been undone since a turn last changed a file.")
        })?;
        let (repo, Work { before, changes, .. }) = self.work_of(turn).await?;
        if only.is_some_and(|run| *run != turn.run_id) {
            return Err(refusal(
                "That undo is not the one to reverse next. /redo reverses the latest.",
            ));
        }
        self.confirm(turn, "redo").await?;
        let restored = repo.restore(&before, changes).await.map_err(|it| failed("redo", &it))?;
        self.conclude(turn, Undone::of(turn, &repo, &restored)).await
    }

    /// With the snapshot repo held, nothing can start any more. This checks that nothing did before.
    async fn confirm(&self, turn: &Checkpoint, wish: &str) -> Result<(), Failure> {
        self.refuse_while_running(&workspace_of(turn), wish).await?;
        let now = self.store.checkpoints_of(&turn.key).await?;
        if now.iter().any(|it| it.turn == turn.turn && it.is_undone == turn.is_undone) {
            return Ok(());
        }
        Err(FailureKind::Busy.because("Another undo or redo has just dealt with that turn."))
    }

    async fn conclude(&self, turn: &Checkpoint, undone: Undone) -> Result<Undone, Failure> {
        let what = if undone.is_redo {
            "put back the file changes of a turn of yours that had been undone"
        } else {
            "undone the file changes of one of your turns, the last that still stood"
        };
        let files =
            if undone.restored.is_empty() { "none".into() } else { name_files(&undone.restored) };
        let note = format!(
            "[The user has {what}. Files affected: {files}. Read them again before you rely on them.]"
        );
        self.store.mark_undone(turn.turn, !undone.is_redo, note).await?;
        Ok(undone)
    }

    /// What turns of other sessions changed, if they ran in the same folder at the same time.
    async fn others_work(&self, own: &Checkpoint) -> Result<BTreeSet<PathBuf>, Failure> {
        let mut files = BTreeSet::new();
        for other in self.store.checkpoints_in(&own.root).await? {
            let is_simultaneous = other.began_at < own.alive_at && own.began_at < other.alive_at;
            let is_known = other.before.is_some() && other.folder.exists();
            if other.key != own.key
                && is_simultaneous
                && is_known
                && overlap(&other.folder, &own.folder)
            {
                files.extend(self.work_of(&other).await?.1.changes.files.into_keys());
            }
        }
        Ok(files)
    }
}

impl Undone {
    fn of(turn: &Checkpoint, repo: &SnapshotRepo, restored: &Restored) -> Self {
        Self {
            run_id: turn.run_id.clone(),
            is_redo: turn.is_undone,
            restored: names(&restored.files),
            changed_since: names(&restored.left_alone),
            shared: Vec::new(),
            unrecorded: Vec::new(),
            has_commits: !turn.is_undone && repo.has_head_moved_after(turn.began_at),
        }
    }
}

impl fmt::Display for Undone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.is_redo { "Redid" } else { "Undid" };
        match &*self.restored {
            [] => write!(f, "No file of that turn could be restored.")?,
            files => write!(
                f,
                "{verb} the turn's changes to {}: {}",
                count(files.len(), "file"),
                name_files(files)
            )?,
        }
        for (files, why) in [
            (&self.changed_since, "Changed again since"),
            (&self.unrecorded, "Too large or unreadable"),
            (&self.shared, "Perhaps another session's work"),
        ] {
            if !files.is_empty() {
                write!(f, "\n{why}, and so left alone: {}", name_files(files))?;
            }
        }
        if !self.shared.is_empty() {
            f.write_str("\nTo take that back too, redo, and then undo with --force.")?;
        }
        if self.has_commits {
            f.write_str("\nCommits and branches stay as they are; only files were restored.")?;
        }
        Ok(())
    }
}

fn names(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|it| it.to_string_lossy().into_owned()).collect()
}

fn failed(wish: &str, error: &drover_workspace::Error) -> Failure {
    refusal(match error {
        drover_workspace::Error::HalfRestored { .. } => format!("The {wish} failed. {error}"),
        _ => format!("The {wish} failed, and has changed nothing. {error}"),
    })
}
