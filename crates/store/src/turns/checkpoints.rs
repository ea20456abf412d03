//! Which snapshots belong to which turn. The snapshots themselves are files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use drover_domain::{FileChanges, RunId, SessionKey, SessionRow};
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row, ToSql, params};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Millis, Parsed, now};
use crate::{Error, Store, TurnRow};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoint {
    pub turn: TurnRow,
    pub run_id: RunId,
    pub key: SessionKey,
    /// `None` until the prompt is sent.
    pub session: Option<SessionRow>,
    pub root: PathBuf,
    pub folder: PathBuf,
    /// What the sandbox hid in the checkout.
    pub hidden: Vec<PathBuf>,
    /// Grows with the order in which prompts were sent, whatever the clock said.
    pub place: Option<i64>,
    /// The start of the turn's prompt, and the count at its end.
    pub prompt: String,
    pub changes: Option<FileChanges>,
    /// The snapshot from before the turn. `None` while it is taken, and if it failed.
    pub before: Option<String>,
    pub after: Option<String>,
    pub is_running: bool,
    /// Whether `after` was taken some time after the turn, which had been cut off.
    pub is_late: bool,
    pub is_undone: bool,
    /// The files that have been undone, also while the rest of the turn stands.
    pub taken_back: BTreeSet<String>,
    /// The engine's JSON: where `HEAD` and the stash stood before the turn, and what was found at its end.
    pub refs: Option<String>,
    pub findings: Option<String>,
    pub began_at: Timestamp,
    /// When the turn was last known to be running.
    pub alive_at: Timestamp,
}

impl Store {
    /// Records that a turn gets a checkpoint. The dispatch that follows syncs it. A turn that a crash left waiting begins twice.
    pub async fn begin_checkpoint(
        &self,
        turn: TurnRow,
        root: &Path,
        folder: &Path,
        hidden: &[PathBuf],
    ) -> Result<(), Error> {
        let hidden: Vec<_> = hidden.iter().map(|it| text(it)).collect();
        let root = text(root);
        let folder = text(folder);
        self.write_unsynced(move |db| {
            db.prepare_cached(
                "INSERT OR REPLACE INTO checkpoints (turn, session_key, root, folder, hidden, began_at, alive_at)
                 SELECT serial, session_key, ?2, ?3, ?4, ?5, ?5 FROM turns WHERE serial = ?1",
            )?
            .execute(params![turn.0, root, folder, Json(&hidden), now()]) .map(drop) }) .await
    }

    pub async fn set_first_snapshot(
        &self,
        turn: TurnRow,
        before: String,
        refs: Option<String>,
    ) -> Result<(), Error> {
        let sql = "UPDATE checkpoints SET before = ?, refs = ? WHERE turn = ?";
        self.write_unsynced(move |db| {
            db.prepare_cached(sql)?.execute(params![before, refs, turn.0]).map(drop)
        })
        .await
    }

    pub async fn set_findings(&self, turn: TurnRow, findings: String) -> Result<(), Error> {
        let sql = "UPDATE checkpoints SET findings = ? WHERE turn = ?";
        self.write(move |db| db.execute_cached(sql, params![findings, turn.0]).map(drop)).await
    }

    pub async fn mark_alive(&self, turn: TurnRow, at: Timestamp) -> Result<(), Error> {
        let sql = "UPDATE checkpoints SET alive_at = ? WHERE turn = ?";
        self.write_unsynced(move |db| {
            db.prepare_cached(sql)?.execute([at.as_millisecond(), turn.0]).map(drop)
        })
        .await
    }

    /// What the session has undone before can no longer be redone.
    pub async fn end_checkpoint(
        &self,
        turn: TurnRow,
        after: String,
        findings: String,
        is_late: bool,
    ) -> Result<(), Error> {
        self.write_unsynced(move |db| {
            db.prepare_cached(
                "UPDATE checkpoints SET after = ?2, findings = ?3, is_late = ?4, alive_at = iif(?4, alive_at, ?5) WHERE turn = ?1",
            )?
            .execute(params![turn.0, after, findings, is_late, now()])?;
            db.prepare_cached("DELETE FROM undos WHERE session_key = (SELECT session_key FROM checkpoints WHERE turn = ?)")?
                .execute([turn.0])
                .map(drop)
        })
        .await
    }

    pub async fn drop_checkpoint(&self, turn: TurnRow) -> Result<(), Error> {
        let sql = "DELETE FROM checkpoints WHERE turn = ?";
        self.write_unsynced(move |db| db.prepare_cached(sql)?.execute([turn.0]).map(drop)).await
    }

    pub async fn checkpoint(&self, turn: TurnRow) -> Result<Option<Checkpoint>, Error> {
        Ok(self.checkpoints("turn = ?", turn.0).await?.pop())
    }

    pub async fn all_checkpoints(&self) -> Result<Vec<Checkpoint>, Error> {
        self.checkpoints("turn > ?", 0).await
    }

    /// The [place](Checkpoint::place) of one of the session's turns, and whether it or a later one has
    /// changed files and has lost its checkpoint.
    pub async fn place_of(
        &self,
        key: &SessionKey,
        run: &RunId,
    ) -> Result<Option<(i64, bool)>, Error> {
        let names = [key.to_string(), run.to_string()];
        self.read(move |db| {
            db.query_row_cached(
                "SELECT transcript.serial, EXISTS (
                     SELECT 1 FROM turns WHERE session_key = ?1 AND serial >= own.serial
                       AND changes ->> 'files' > 0 AND serial NOT IN (SELECT turn FROM checkpoints)
                 ) FROM turns AS own JOIN transcript ON turn = own.serial
                 WHERE own.session_key = ?1 AND run_id = ?2 ORDER BY transcript.serial",
                names,
                |row| row.try_into(),
            )
            .optional()
        })
        .await
    }

    /// This session's checkpoints, the oldest first.
    pub async fn checkpoints_of(&self, key: &SessionKey) -> Result<Vec<Checkpoint>, Error> {
        self.checkpoints("checkpoints.session_key = ?", key.to_string()).await
    }

    /// The checkpoints of every session in this checkout, the oldest first.
    pub async fn checkpoints_in(&self, root: &Path) -> Result<Vec<Checkpoint>, Error> {
        self.checkpoints("root = ?", text(root)).await
    }

    /// The checkpoints in this checkout that are over and lack their second snapshot.
    pub async fn cut_checkpoints(&self, root: &Path) -> Result<Vec<Checkpoint>, Error> {
        let condition = "root = ? AND before IS NOT NULL AND after IS NULL AND outcome IS NOT NULL";
        self.checkpoints(condition, text(root)).await
    }

    /// The matching checkpoints, in the order in which their prompts were sent.
    async fn checkpoints(
        &self,
        condition: &'static str,
        by: impl ToSql + Send + 'static,
    ) -> Result<Vec<Checkpoint>, Error> {
        self.read(move |db| {
            db.prepare_cached(&format!(
                "SELECT checkpoints.*, run_id, session, changes, outcome IS NULL AS is_running,
                     substr(message, 1, 5000) AS prompt,
                     (SELECT min(serial) FROM transcript WHERE transcript.turn = checkpoints.turn) AS place
                 FROM checkpoints JOIN turns ON serial = turn WHERE {condition} ORDER BY place NULLS LAST"
            ))?
            .query_map([by], from_row)?
            .collect()
        })
        .await
    }

    /// Drops the checkpoints from before `time`, and all but the last `kept` of each session.
    pub async fn forget_checkpoints(&self, time: Timestamp, kept: u32) -> Result<(), Error> {
        self.write(move |db| {
            db.execute_cached(
                "DELETE FROM checkpoints WHERE alive_at < ? OR turn IN (
                    SELECT turn FROM (
                        SELECT turn, row_number() OVER (PARTITION BY session_key ORDER BY turn DESC) AS age
                        FROM checkpoints
                    ) WHERE age > ?
                 )",
                params![time.as_millisecond(), kept],
            )
            .map(drop)
        })
        .await
    }
}

/// The folders that agents work in have UTF-8 names.
fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn from_row(row: &Row<'_>) -> rusqlite::Result<Checkpoint> {
    Ok(Checkpoint {
        turn: TurnRow(row.get("turn")?),
        run_id: row.get::<_, Parsed<_>>("run_id")?.0,
        key: row.get::<_, Parsed<_>>("session_key")?.0,
        session: row.get::<_, Option<_>>("session")?.map(SessionRow),
        root: row.get::<_, String>("root")?.into(),
        folder: row.get::<_, String>("folder")?.into(),
        hidden: row.get::<_, Json<_>>("hidden")?.0,
        before: row.get("before")?,
        after: row.get("after")?,
        is_running: row.get("is_running")?,
        is_late: row.get("is_late")?,
        is_undone: row.get("is_undone")?,
        taken_back: row.get::<_, Json<_>>("taken_back")?.0,
        refs: row.get("refs")?,
        findings: row.get("findings")?,
        place: row.get("place")?,
        prompt: row.get("prompt")?,
        changes: row.get::<_, Option<Json<_>>>("changes")?.map(|it| it.0),
        began_at: row.get::<_, Millis>("began_at")?.0,
        alive_at: row.get::<_, Millis>("alive_at")?.0,
    })
}
