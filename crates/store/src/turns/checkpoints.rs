//! Which snapshots belong to which turn. The snapshots themselves are files.

use std::path::{Path, PathBuf};

use drover_domain::{RunId, SessionKey, SessionRow};
use jiff::Timestamp;
use rusqlite::{Row, params};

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
    /// The snapshot from before the turn. `None` if it failed.
    pub before: Option<String>,
    pub after: Option<String>,
    pub is_running: bool,
    /// Whether `after` was taken some time after the turn, which had been cut off.
    pub is_late: bool,
    pub is_undone: bool,
    /// What the agent has yet to be told about an undo or a redo.
    pub note: Option<String>,
    pub began_at: Timestamp,
    /// When the turn was last known to be running.
    pub alive_at: Timestamp,
}

impl Store {
    /// Records a turn's first snapshot. The dispatch that follows syncs it. A turn that a crash left waiting begins twice.
    pub async fn begin_checkpoint(
        &self,
        turn: TurnRow,
        root: &Path,
        folder: &Path,
        hidden: &[PathBuf],
        before: Option<String>,
    ) -> Result<(), Error> {
        let hidden: Vec<_> = hidden.iter().map(|it| text(it)).collect();
        let root = text(root);
        let folder = text(folder);
        self.write_unsynced(move |db| {
            db.prepare_cached(
                "INSERT OR REPLACE INTO checkpoints (turn, session_key, root, folder, hidden, before, began_at, alive_at)
                 SELECT serial, session_key, ?2, ?3, ?4, ?5, ?6, ?6 FROM turns WHERE serial = ?1",
            )?
            .execute(params![turn.0, root, folder, Json(&hidden), before, now()])
            .map(drop)
        })
        .await
    }

    pub async fn mark_alive(&self, turn: TurnRow, at: Timestamp) -> Result<(), Error> {
        let sql = "UPDATE checkpoints SET alive_at = ? WHERE turn = ?";
        self.write_unsynced(move |db| {
            db.prepare_cached(sql)?.execute([at.as_millisecond(), turn.0]).map(drop)
        })
        .await
    }

    pub async fn end_checkpoint(
        &self,
        turn: TurnRow,
        after: String,
        is_late: bool,
    ) -> Result<(), Error> {
        self.write_unsynced(move |db| {
            db.prepare_cached(
                "UPDATE checkpoints SET after = ?2, is_late = ?3, alive_at = iif(?3, alive_at, ?4) WHERE turn = ?1",
            )?
            .execute(params![turn.0, after, is_late, now()])
            .map(drop)
        })
        .await
    }

    pub async fn drop_checkpoint(&self, turn: TurnRow) -> Result<(), Error> {
        let sql = "DELETE FROM checkpoints WHERE turn = ?";
        self.write_unsynced(move |db| db.prepare_cached(sql)?.execute([turn.0]).map(drop)).await
    }

    /// The `note` cancels one that the agent has not been told yet, rather than follow it.
    pub async fn mark_undone(
        &self,
        turn: TurnRow,
        is_undone: bool,
        note: String,
    ) -> Result<(), Error> {
        self.write(move |db| {
            let sql = "UPDATE checkpoints SET is_undone = ?, note = iif(note IS NULL, ?, NULL) WHERE turn = ?";
            db.execute(sql, params![is_undone, note, turn.0]).map(drop)
        })
        .await
    }

    pub async fn mark_told(&self, key: &SessionKey) -> Result<(), Error> {
        let sql = "UPDATE checkpoints SET note = NULL WHERE session_key = ?";
        let key = key.to_string();
        self.write_unsynced(move |db| db.execute(sql, [key]).map(drop)).await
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

    /// The matching checkpoints, in the order in which their prompts were sent, whatever the clock said.
    async fn checkpoints(
        &self,
        condition: &'static str,
        by: String,
    ) -> Result<Vec<Checkpoint>, Error> {
        self.read(move |db| {
            db.prepare_cached(&format!(
                "SELECT checkpoints.*, run_id, session, outcome IS NULL AS is_running
                 FROM checkpoints JOIN turns ON serial = turn WHERE {condition}
                 ORDER BY (SELECT min(serial) FROM transcript WHERE transcript.turn = checkpoints.turn) NULLS LAST"
            ))?
            .query_map([by], from_row)?
            .collect()
        })
        .await
    }

    /// Drops the checkpoints from before `time`, and all but the last `kept` of each session.
    pub async fn forget_checkpoints(&self, time: Timestamp, kept: u32) -> Result<(), Error> {
        self.write(move |db| {
            db.execute(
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
        note: row.get("note")?,
        began_at: row.get::<_, Millis>("began_at")?.0,
        alive_at: row.get::<_, Millis>("alive_at")?.0,
    })
}
