//! Which of the changes between a turn's two snapshots are the turn's own work.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use drover_domain::{Failure, FileChanges};
use drover_store::Checkpoint;
use drover_workspace::{Changes, Commits, Moment, Moves, Refs, Snapshot, SnapshotRepo};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Folders, refusal, workspace_of};
use crate::effects::Effects;

/// How long after its last pulse the agent of a crashed Drover may still have been writing.
const AFTERLIFE: Duration = Duration::from_secs(3);

/// Why a file that changed during a turn may not be that turn's work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// It was written after the turn had been cut off.
    Later,
    /// It was deleted, and only its folder says that this may have been later.
    Deleted,
    /// A checkout, a merge or a stash has written it.
    Git,
    /// The agent ran no command, and reported no edit of it.
    Unreported,
    /// Another session's turn ran beside it.
    Shared,
}

/// What can be known only at a turn's end. It is stored with the checkpoint.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Findings {
    doubts: BTreeMap<String, Doubt>,
    commits: Option<Commits>,
    has_moved_head: bool,
    has_pushed: bool,
}

pub struct Work {
    /// All that changed, whoever did it.
    pub changes: Changes,
    pub doubts: BTreeMap<PathBuf, Doubt>,
    /// Those that the turn has made.
    pub commits: Option<Commits>,
    pub has_moved_head: bool,
    /// Whether it has run `git push`, of which a shallow clone may keep no record.
    pub has_pushed: bool,
}

impl Work {
    fn new(
        changes: Changes,
        Findings { doubts, commits, has_moved_head, has_pushed }: Findings,
    ) -> Self {
        let doubt = |path: &PathBuf| Some((path.clone(), *doubts.get(&*path.to_string_lossy())?));
        Self {
            doubts: changes.paths().filter_map(doubt).collect(),
            changes,
            commits,
            has_moved_head,
            has_pushed,
        }
    }

    /// Leaves out the files that have been undone one by one.
    pub fn that_stands(mut self, checkpoint: &Checkpoint) -> Self {
        let stands = |it: &PathBuf| !checkpoint.taken_back.contains(&*it.to_string_lossy());
        self.changes.files.retain(|it, _| stands(it));
        self.doubts.retain(|it, _| stands(it));
        self
    }

    pub fn certain(&self) -> Changes {
        let mut changes = self.changes.clone();
        changes.retain(|path| !self.doubts.contains_key(path));
        changes
    }

    pub fn count(&self) -> Option<FileChanges> {
        Some(self.certain()).filter(|it| !it.is_empty()).map(|it| tally(&it))
    }
}

impl Folders {
    /// Ends a checkpoint with the snapshot `after`, or drops it if the turn has done nothing. `ended_at` is
    /// given if the turn ended some time ago.
    pub(super) async fn close(
        &self,
        repo: &SnapshotRepo,
        checkpoint: &Checkpoint,
        after: &Snapshot,
        effects: &Effects,
        ended_at: Option<Timestamp>,
    ) -> Result<Work, Failure> {
        let before = first_snapshot(checkpoint)?;
        let refs: Option<Refs> =
            checkpoint.refs.as_ref().and_then(|it| serde_json::from_str(it).ok());
        let moves = async { repo.moves_since(refs.as_ref()?).await.into() };
        let (changes, moves): (_, Option<Result<_, _>>) =
            tokio::join!(repo.changes(&before, after), moves);
        let changes = changes?;
        let Moves { files, has_moved_head, commits } = match moves {
            Some(Err(_)) => Moves {
                files: changes.files.keys().cloned().collect(),
                has_moved_head: true,
                commits: None,
            },
            moves => moves.and_then(Result::ok).unwrap_or_default(),
        };
        let can_write = effects.reach(&workspace_of(checkpoint));
        let doubt = |path: &PathBuf| {
            let doubt = if files.contains(path) { Doubt::Git } else { Doubt::Unreported };
            (files.contains(path) || !can_write(path))
                .then(|| (path.to_string_lossy().into_owned(), doubt))
        };
        let mut doubts: BTreeMap<_, _> = changes.paths().filter_map(doubt).collect();
        doubts.extend(ended_at.into_iter().flat_map(|it| written_later(repo, &changes, it)));
        // What came from a stash may exist only in those commits by now.
        let commits =
            commits.filter(|it| it.count <= effects.runs_of("commit") && files.is_empty());
        let findings =
            Findings { doubts, commits, has_moved_head, has_pushed: effects.runs_of("push") > 0 };
        let stored = serde_json::json!(findings).to_string();

        let work = Work::new(changes, findings);
        let is_others_work =
            effects.are_exact() && work.doubts.values().all(|it| *it == Doubt::Unreported);
        let has_done_nothing = work.count().is_none() && (work.doubts.is_empty() || is_others_work);
        if has_done_nothing && work.commits.is_none() {
            self.store.drop_checkpoint(checkpoint.turn).await?;
        } else {
            self.store
                .end_checkpoint(checkpoint.turn, after.0.clone(), stored, ended_at.is_some())
                .await?;
        }
        Ok(work)
    }

    /// Of a turn that is still running, its work so far.
    pub(super) async fn work_of(
        &self,
        repo: &SnapshotRepo,
        checkpoint: &Checkpoint,
    ) -> Result<Work, Failure> {
        let before = first_snapshot(checkpoint)?;
        let after = match &checkpoint.after {
            Some(after) => Snapshot(after.clone()),
            None => repo.record(&Moment::After).await?,
        };
        let changes = repo.changes(&before, &after).await?;
        let stored = checkpoint.findings.as_ref().and_then(|it| serde_json::from_str(it).ok());
        let mut findings: Findings = stored.unwrap_or_default();
        // The first release stored none for a turn that was cut off, and one that could not be closed has none.
        let is_cut_off =
            checkpoint.is_late || (checkpoint.after.is_none() && !checkpoint.is_running);
        if checkpoint.findings.is_none() && is_cut_off {
            if !checkpoint.is_undone {
                findings.doubts.extend(written_later(repo, &changes, checkpoint.alive_at));
            }
            self.store
                .set_findings(checkpoint.turn, serde_json::json!(findings).to_string())
                .await?;
        }
        Ok(Work::new(changes, findings))
    }
}

fn first_snapshot(checkpoint: &Checkpoint) -> Result<Snapshot, Failure> {
    let unknown = || refusal("That turn's checkpoint failed, so what it changed is not known.");
    checkpoint.before.clone().map(Snapshot).ok_or_else(unknown)
}

fn written_later(
    repo: &SnapshotRepo,
    changes: &Changes,
    end: Timestamp,
) -> impl Iterator<Item = (String, Doubt)> + use<> {
    let later = repo.written_after(changes, end + AFTERLIFE);
    later.into_iter().map(|(file, is_there)| {
        (file.to_string_lossy().into_owned(), if is_there { Doubt::Later } else { Doubt::Deleted })
    })
}

pub fn tally(changes: &Changes) -> FileChanges {
    FileChanges::Counted {
        files: changes.paths().count(),
        insertions: changes.files.values().map(|it| it.insertions).sum(),
        deletions: changes.files.values().map(|it| it.deletions).sum(),
    }
}
