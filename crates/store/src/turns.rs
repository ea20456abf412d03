//! A turn is admitted, then dispatched, then finished. Each step is one commit.

use std::sync::Arc;

use drover_domain::{
    AgentId, Entry, Outcome, RunId, Session, SessionId, SessionKey, SessionRow, StoredSession,
};
use rusqlite::{Connection, OptionalExtension, params};

use crate::columns::{Json, Parsed, now};
use crate::{Error, Store, sessions, transcript};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TurnRow(pub(crate) i64);

pub struct NewTurn {
    pub run_id: RunId,
    pub key: SessionKey,
    pub agent: AgentId,
    pub owner: String,
    pub message: Arc<str>,
}

#[derive(Debug)]
pub enum Admission {
    Admitted(TurnRow),
    Duplicate(TurnState),
}

#[derive(Debug)]
pub enum TurnState {
    InFlight { key: SessionKey, agent: AgentId },
    Finished(Box<Outcome>),
}

#[derive(Debug)]
pub struct UnfinishedTurn {
    pub row: TurnRow,
    pub run_id: RunId,
    pub key: SessionKey,
    pub agent: AgentId,
    pub owner: String,
    /// Set if the prompt may have reached a harness.
    pub session: Option<SessionId>,
}

impl Store {
    pub async fn admit(&self, turn: NewTurn) -> Result<Admission, Error> {
        self.write(move |db| {
            if let Some(state) = state_of(db, &turn.run_id)? {
                return Ok(Admission::Duplicate(state));
            }
            db.prepare_cached(
                "INSERT INTO turns (run_id, session_key, agent, owner, message, admitted_at)
                 VALUES (?, ?, ?, ?, ?, ?)",
            )?
            .insert(params![
                turn.run_id.as_str(),
                turn.key.to_string(),
                turn.agent.as_str(),
                turn.owner,
                turn.message,
                now(),
            ])
            .map(|row| Admission::Admitted(TurnRow(row)))
        })
        .await
    }

    /// Records that the prompt is about to be sent, and saves the session: in the row `existing`,
    /// or as a new one. Until now a turn has changed nothing about it.
    pub async fn dispatch(
        &self,
        turn: TurnRow,
        existing: Option<SessionRow>,
        session: Session,
    ) -> Result<SessionRow, Error> {
        self.write(move |db| {
            let row = existing.map_or_else(|| sessions::insert(db, &session), Ok)?;
            sessions::update(db, row, &session)?;
            sessions::touch(db, row, StoredSession::RUNNING, 0)?;
            let text = db
                .prepare_cached("UPDATE turns SET session = ? WHERE serial = ? RETURNING message")?
                .query_row([row.0, turn.0], |row| row.get(0))?;
            transcript::append(db, row, Some(turn), &[Entry::User { text }]).map(|()| row)
        })
        .await
    }

    /// Saves what a running turn has produced since the last call.
    pub async fn record(
        &self,
        turn: TurnRow,
        row: SessionRow,
        session: Session,
        entries: Vec<Entry>,
    ) -> Result<(), Error> {
        self.write(move |db| {
            sessions::update(db, row, &session)?;
            transcript::append(db, row, Some(turn), &entries)
        })
        .await
    }

    /// Records the outcome, unless the turn already has one.
    pub async fn finish(
        &self,
        turn: TurnRow,
        outcome: Arc<Outcome>,
        last: Option<LastWords>,
    ) -> Result<(), Error> {
        self.write(move |db| {
            let finished = db
                .prepare_cached(
                    "UPDATE turns SET outcome = ?, ended_at = ? WHERE serial = ? AND outcome IS NULL
                     RETURNING session",
                )?
                .query_row(params![Json(&outcome), now(), turn.0], |row| row.get(0))
                .optional()?;
            let Some(row) = finished.flatten().map(SessionRow) else { return Ok(()) };
            if let Some(last) = last {
                sessions::update(db, row, &last.session)?;
                transcript::append(db, row, Some(turn), &last.entries)?;
                if let Some(predecessor) = last.reinstate {
                    sessions::reinstate(db, predecessor, row)?;
                }
            }
            let problem = outcome.status.problem().map(|text| Entry::Problem { text: text.into() });
            transcript::append(db, row, Some(turn), problem.as_slice())?;
            sessions::touch(db, row, outcome.status.name(), outcome.usage.total)
        })
        .await
    }

    pub async fn unfinished_turns(&self) -> Result<Vec<UnfinishedTurn>, Error> {
        self.read(|db| {
            db.prepare_cached(
                "SELECT serial, run_id, session_key, agent, owner,
                        (SELECT id FROM sessions WHERE sessions.serial = session)
                 FROM turns INDEXED BY turns_unfinished WHERE outcome IS NULL ORDER BY serial",
            )?
            .query_map([], |row| {
                Ok(UnfinishedTurn {
                    row: TurnRow(row.get(0)?),
                    run_id: row.get::<_, Parsed<_>>(1)?.0,
                    key: row.get::<_, Parsed<_>>(2)?.0,
                    agent: row.get::<_, Parsed<_>>(3)?.0,
                    owner: row.get(4)?,
                    session: row.get::<_, Option<Parsed<_>>>(5)?.map(|id| id.0),
                })
            })?
            .collect()
        })
        .await
    }
}

/// What a dispatched turn commits together with its outcome.
pub struct LastWords {
    pub session: Session,
    pub entries: Vec<Entry>,
    /// The session that this turn set aside, if it is to have its key back.
    pub reinstate: Option<SessionRow>,
}

fn state_of(db: &Connection, run_id: &RunId) -> rusqlite::Result<Option<TurnState>> {
    db.prepare_cached("SELECT outcome, session_key, agent FROM turns WHERE run_id = ?")?
        .query_row([run_id.as_str()], |row| {
            Ok(match row.get::<_, Option<Json<_>>>(0)? {
                Some(Json(outcome)) => TurnState::Finished(outcome),
                None => TurnState::InFlight {
                    key: row.get::<_, Parsed<_>>(1)?.0,
                    agent: row.get::<_, Parsed<_>>(2)?.0,
                },
            })
        })
        .optional()
}
