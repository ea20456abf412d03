//! What has been undone and can be redone, and what the agent has yet to be told of that.

use std::collections::BTreeSet;

use drover_domain::SessionKey;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::Json;
use crate::{Error, Store, TurnRow};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UndoId(i64);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Undo {
    pub id: UndoId,
    /// The latest turn first.
    pub parts: Vec<UndoPart>,
    /// If not, Drover was killed while it restored the files.
    pub is_finished: bool,
}

/// What an undo has taken back of one turn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UndoPart {
    pub turn: TurnRow,
    /// `None` for all.
    #[serde(default)]
    pub files: Option<BTreeSet<String>>,
    #[serde(default)]
    pub has_commits: bool,
}

/// The oldest first.
#[derive(Debug, Clone, Default)]
pub struct UndoNotes {
    pub texts: Vec<String>,
    last: i64,
}

impl Store {
    /// The one that a redo reverses next is last.
    pub async fn undos(&self, key: &SessionKey) -> Result<Vec<Undo>, Error> {
        let key = key.to_string();
        self.read(move |db| {
            db.prepare_cached("SELECT serial, parts, is_finished FROM undos WHERE session_key = ? ORDER BY serial")?
                .query_map([key], |row| {
                    let (id, Json(parts), is_finished) = row.try_into()?;
                    Ok(Undo { id: UndoId(id), parts, is_finished })
                })?
                .collect()
        })
        .await
    }

    pub async fn begin_undo(&self, latest: TurnRow, parts: Vec<UndoPart>) -> Result<UndoId, Error> {
        self.write(move |db| {
            db.prepare_cached(
                "INSERT INTO undos (session_key, turn, parts, is_finished)
                 SELECT session_key, turn, ?, FALSE FROM checkpoints WHERE turn = ?",
            )?
            .insert(params![Json(&parts), latest.0])
            .map(UndoId)
        })
        .await
    }

    pub async fn abandon_undo(&self, id: UndoId) -> Result<(), Error> {
        self.write(move |db| {
            db.execute_cached("DELETE FROM undos WHERE serial = ?", [id.0]).map(drop)
        })
        .await
    }

    /// It takes the place of any that was cut off. The turns in `undone` no longer stand.
    pub async fn finish_undo(
        &self,
        id: UndoId,
        parts: Vec<UndoPart>,
        undone: Vec<TurnRow>,
        note: String,
    ) -> Result<(), Error> {
        self.write(move |db| {
            db.execute_cached("UPDATE undos SET parts = ?, is_finished = TRUE WHERE serial = ?", params![Json(&parts), id.0])?;
            db.execute_cached(
                "DELETE FROM undos WHERE NOT is_finished AND session_key = (SELECT session_key FROM undos WHERE serial = ?)",
                [id.0],
            )?;
            add_note(db, id, Some(id), &note)?;
            parts.iter().try_for_each(|part| mark(db, part, undone.contains(&part.turn), "UNION"))
        })
        .await
    }

    /// The agent hears of neither, if it has not been told of the undo yet.
    pub async fn finish_redo(
        &self,
        Undo { id, parts, .. }: Undo,
        note: String,
    ) -> Result<(), Error> {
        self.write(move |db| {
            if db.execute_cached("DELETE FROM undo_notes WHERE undo = ?", [id.0])? == 0 {
                add_note(db, id, None, &note)?;
            }
            db.execute_cached("DELETE FROM undos WHERE serial = ?", [id.0])?;
            parts.iter().try_for_each(|part| mark(db, part, false, "EXCEPT"))
        })
        .await
    }

    pub async fn undo_notes(&self, key: &SessionKey) -> Result<UndoNotes, Error> {
        let key = key.to_string();
        self.read(move |db| {
            let mut query = db.prepare_cached(
                "SELECT serial, text FROM undo_notes WHERE session_key = ? ORDER BY serial",
            )?;
            let rows = query.query_map([key], |row| <(i64, String)>::try_from(row))?;
            let (serials, texts): (Vec<_>, _) = rows.collect::<Result<_, _>>()?;
            Ok(UndoNotes { texts, last: serials.last().copied().unwrap_or_default() })
        })
        .await
    }

    pub async fn mark_told(&self, key: &SessionKey, notes: &UndoNotes) -> Result<(), Error> {
        let sql = "DELETE FROM undo_notes WHERE session_key = ? AND serial <= ?";
        let (key, last) = (key.to_string(), notes.last);
        self.write_unsynced(move |db| db.execute_cached(sql, params![key, last]).map(drop)).await
    }
}

fn add_note(
    db: &Connection,
    about: UndoId,
    undo: Option<UndoId>,
    text: &str,
) -> rusqlite::Result<()> {
    db.execute_cached(
        "INSERT INTO undo_notes (session_key, turn, undo, text) SELECT session_key, turn, ?, ? FROM undos WHERE serial = ?",
        params![undo.map(|it| it.0), text, about.0],
    )
    .map(drop)
}

/// `operator` says whether the part's files join those that are taken back, or leave them.
fn mark(db: &Connection, part: &UndoPart, is_undone: bool, operator: &str) -> rusqlite::Result<()> {
    let sql = format!(
        "UPDATE checkpoints SET is_undone = ?, taken_back = (
             SELECT json_group_array(value) FROM (SELECT value FROM json_each(taken_back) {operator} SELECT value FROM json_each(?))
         ) WHERE turn = ?"
    );
    db.execute_cached(
        &sql,
        params![is_undone, Json(&part.files.clone().unwrap_or_default()), part.turn.0],
    )
    .map(drop)
}
