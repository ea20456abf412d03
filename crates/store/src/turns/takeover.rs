//! Taking over the turns of a process that has ended.

use drover_domain::{
    AgentId, Backend, Outcome, RunId, SessionId, SessionKey, SessionRow, StoredSession,
};
use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Millis, Parsed, Word};
use crate::{Error, Store, TurnRow, sessions};

#[derive(Debug, Clone)]
pub struct UnfinishedTurn {
    pub row: TurnRow,
    pub run_id: RunId,
    pub key: SessionKey,
    pub agent: AgentId,
    pub owner: String,
    /// Set if the prompt may have reached a harness.
    pub session: Option<SessionId>,
    /// That of `session`.
    pub backend: Option<Backend>,
    /// Whether the turn has a stored request, and has not been dispatched.
    pub can_wait: bool,
}

pub struct AdoptedTurn {
    pub message: String,
    pub request: String,
    pub admitted_at: Timestamp,
    /// The session that the turn was dispatched in.
    pub session: Option<StoredSession>,
    pub saved_records: u32,
}

/// The last turn that has ended in a session.
pub struct LastTurn {
    pub request: Option<String>,
    pub outcome: Outcome,
}

impl Store {
    pub async fn unfinished_turns(&self) -> Result<Vec<UnfinishedTurn>, Error> {
        self.read(|db| {
            db.prepare_cached(
                "SELECT turns.serial, run_id, session_key, turns.agent, owner, id, backend,
                     request IS NOT NULL AND session IS NULL
                 FROM turns INDEXED BY turns_unfinished LEFT JOIN sessions ON sessions.serial = session
                 WHERE outcome IS NULL ORDER BY turns.serial",
            )?
            .query_map([], |row| {
                Ok(UnfinishedTurn {
                    row: TurnRow(row.get(0)?),
                    run_id: row.get::<_, Parsed<_>>(1)?.0,
                    key: row.get::<_, Parsed<_>>(2)?.0,
                    agent: row.get::<_, Parsed<_>>(3)?.0,
                    owner: row.get(4)?,
                    session: row.get::<_, Option<Parsed<_>>>(5)?.map(|id| id.0),
                    backend: row.get::<_, Option<Word<_>>>(6)?.map(|it| it.0),
                    can_wait: row.get(7)?,
                })
            })?
            .collect()
        })
        .await
    }

    /// Gives a turn to a new `owner`. `None` if another process has taken or ended it first.
    pub async fn adopt(
        &self,
        turn: &UnfinishedTurn,
        owner: String,
    ) -> Result<Option<AdoptedTurn>, Error> {
        let (row, former) = (turn.row, turn.owner.clone());
        // After a power cut the new owner is gone too, so this needs no sync.
        self.write_unsynced(move |db| {
            let adopted = db
                .prepare_cached(
                    "UPDATE turns SET owner = ? WHERE serial = ? AND owner = ? AND outcome IS NULL
                     RETURNING message, coalesce(request, ''), admitted_at, session, saved_records",
                )?
                .query_row(params![owner, row.0, former], |row| row.try_into());
            let Some((message, request, Millis(admitted_at), session, saved_records)) =
                adopted.optional()?
            else {
                return Ok(None);
            };
            let mut select = db.prepare_cached("SELECT * FROM sessions WHERE serial = ?")?;
            let session: Option<i64> = session;
            // A session that is damaged fails its own turn, and no other.
            let session = select.query_row([session], sessions::from_row).ok();
            Ok(Some(AdoptedTurn { message, request, admitted_at, session, saved_records }))
        })
        .await
    }

    /// Removes a turn that was never dispatched, so that its run id can be admitted again.
    pub async fn forget_unsent(&self, turn: TurnRow) -> Result<(), Error> {
        self.write(move |db| {
            db.execute_cached("DELETE FROM checkpoints WHERE turn = ?", [turn.0])?;
            db.execute_cached("DELETE FROM turns WHERE serial = ? AND session IS NULL", [turn.0])
                .map(drop)
        })
        .await
    }

    /// A background turn that went well does not count, since it has not taken up the turn before it.
    /// Neither does an answer of Drover's own.
    pub async fn last_turn(&self, session: SessionRow) -> Result<Option<LastTurn>, Error> {
        self.read(move |db| {
            db.prepare_cached(
                "SELECT request, outcome FROM turns
                 WHERE session = ? AND outcome IS NOT NULL AND outcome ->> '$.status.reason' IS NOT 'steered'
                   AND outcome -> 'answer' IS NULL
                   AND NOT (request ->> 'cause' IS 'Background' AND outcome ->> '$.status.state' = 'completed')
                 ORDER BY serial DESC",
            )?
            .query_row([session.0], |row| Ok(LastTurn { request: row.get(0)?, outcome: row.get::<_, Json<_>>(1)?.0 }))
            .optional()
        })
        .await
    }
}
