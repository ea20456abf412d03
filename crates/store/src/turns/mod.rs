//! A turn is admitted, then dispatched, then finished. Each step is one commit.

pub mod checkpoints;
mod decisions;
pub mod requests;
pub mod takeover;
pub mod tasks;
pub mod undos;

use std::sync::Arc;

use drover_domain::chat::{Address, ReplyTo};
use drover_domain::{
    AgentId, Attachment, Entry, FileChanges, Note, Outcome, PersonId, Returned, RunId, Session,
    SessionKey, SessionRow, Status, StopReason, StoredSession,
};
use rusqlite::{Connection, OptionalExtension, params};

use crate::chats::{inbox, outbox};
use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Micros, Parsed, now};
use crate::{Error, Payer, Store, sessions, spending, transcript};

/// A turn's row in the database. Later turns have greater ones.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct TurnRow(pub(crate) i64);

pub struct NewTurn {
    pub run_id: RunId,
    pub key: SessionKey,
    pub agent: AgentId,
    pub owner: String,
    pub message: Arc<str>,
    /// What a gateway needs to run the turn after a crash. `None` if it is not to be.
    pub request: Option<String>,
    pub reply_to: Option<ReplyTo>,
    /// The run whose work it carries on.
    pub first_run: Option<RunId>,
}

/// A turn from a chat that was cut short, in a conversation that still goes on.
#[derive(Debug)]
pub struct CutTurn {
    pub key: SessionKey,
    pub message: String,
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

/// A message from a chat that was handed back.
#[derive(Debug)]
pub struct ReturnedTurn {
    pub message: String,
    pub attachments: Vec<Attachment>,
    /// `None` if it was stopped before its session was known.
    pub session: Option<SessionKey>,
}

#[derive(Debug)]
pub enum Withdrawal {
    /// The turn stands as cancelled. It has not reached an agent, and never will.
    Done {
        key: SessionKey,
    },
    /// The turn has reached an agent, or is a command, and so may have effects yet. It is left as it is.
    Begun {
        key: SessionKey,
    },
    Ended(Box<Outcome>),
}

impl Store {
    pub async fn admit(&self, turn: NewTurn) -> Result<Admission, Error> {
        self.write(move |db| {
            if let Some(state) = state_of(db, &turn.run_id)? {
                return Ok(Admission::Duplicate(state));
            }
            let asker = turn.reply_to.as_ref().and_then(|it| it.asker.as_ref());
            if asker.is_some() {
                inbox::taken(db, &turn.run_id)?;
            }
            db.prepare_cached(
                "INSERT INTO turns (run_id, session_key, agent, owner, message, request, address, asker, first_run, admitted_at)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            )?
            .insert(params![
                turn.run_id.as_str(),
                turn.key.to_string(),
                turn.agent.as_str(),
                turn.owner,
                turn.message,
                turn.request,
                turn.reply_to.as_ref().map(|it| Json(&it.address)),
                asker.map(|it| it.id.as_str()),
                turn.first_run.as_ref().map(RunId::as_str),
                now(),
            ])
            .map(|row| Admission::Admitted(TurnRow(row)))
        })
        .await
        .inspect(|_| self.wakeups.turns.notify_waiters())
    }

    pub async fn turn_state(&self, run_id: &RunId) -> Result<Option<TurnState>, Error> {
        let run_id = run_id.clone();
        self.read(move |db| state_of(db, &run_id)).await
    }

    pub async fn cut_turn(&self, run: RunId, at: Address) -> Result<Option<CutTurn>, Error> {
        self.read(move |db| {
            db.query_row_cached(
                "SELECT session_key, message FROM turns JOIN sessions ON sessions.serial = session
                 WHERE run_id = ? AND address = ? AND current AND outcome ->> '$.status.state' != 'completed'",
                params![run.as_str(), Json(at)],
                |row| Ok(CutTurn { key: row.get::<_, Parsed<_>>(0)?.0, message: row.get(1)? }),
            )
            .optional()
        })
        .await
    }

    /// Whether the session of `run` has been sent this `message` since.
    pub async fn was_followed_by(&self, run: RunId, message: String) -> Result<bool, Error> {
        self.read(move |db| {
            db.query_row_cached(
                "SELECT EXISTS (SELECT 1 FROM turns AS own JOIN turns AS later ON later.serial > own.serial
                 WHERE own.run_id = ? AND later.session_key = own.session_key AND later.message = ?)",
                [run.as_str(), &message],
                |row| row.get(0),
            )
        })
        .await
    }

    /// A message that this person wrote there, and that was stopped before it ran or joined another turn.
    pub async fn returned_turn(
        &self,
        run: RunId,
        at: Address,
        by: PersonId,
    ) -> Result<Option<ReturnedTurn>, Error> {
        self.read(move |db| {
        db.query_row_cached(
            "SELECT message, coalesce(request -> 'attachments', '[]'), iif(request IS NULL, NULL, session_key) FROM turns
             WHERE run_id = ? AND address = ? AND asker = ?
             AND (outcome ->> '$.returned[0].runId' = run_id OR outcome ->> '$.status.reason' = 'steered')",
            params![run.as_str(), Json(at), by.as_str()],
            |row| Ok(ReturnedTurn { message: row.get(0)?, attachments: row.get::<_, Json<_>>(1)?.0, session: row.get::<_, Option<Parsed<_>>>(2)?.map(|key| key.0) }),
        )
        .optional()
    })
    .await
    }

    /// The people's messages that have joined a turn which is still unfinished.
    pub async fn joined_messages(&self, turn: TurnRow) -> Result<Vec<Returned>, Error> {
        self.read(move |db| {
            db.prepare_cached(
                "SELECT run_id, message FROM turns
             WHERE session = (SELECT session FROM turns WHERE serial = ?1)
             AND ended_at >= (SELECT at FROM transcript WHERE turn = ?1 ORDER BY serial LIMIT 1)
             AND outcome ->> '$.status.reason' = 'steered' AND request ->> '$.delegation' IS NULL
             ORDER BY serial",
            )?
            .query_map([turn.0], |row| {
                Ok(Returned { run_id: row.get::<_, Parsed<_>>(0)?.0, text: row.get(1)? })
            })?
            .collect()
        })
        .await
    }

    /// Cancels a turn over the head of an owner that does not answer. `None` if there is no such.
    pub async fn withdraw(&self, run_id: &RunId) -> Result<Option<Withdrawal>, Error> {
        let run_id = run_id.clone();
        self.write(move |db| {
            let (key, agent) = match state_of(db, &run_id)? {
                None => return Ok(None),
                Some(TurnState::InFlight { key, agent }) => (key, agent),
                Some(TurnState::Finished(outcome)) => return Ok(Some(Withdrawal::Ended(outcome))),
            };
            let (row, is_waiting): (_, bool) = db.query_row_cached(
            "SELECT serial, request IS NOT NULL AND session IS NULL FROM turns WHERE run_id = ?",
            [run_id.as_str()],
            |row| row.try_into(),
        )?;
            if !is_waiting {
                return Ok(Some(Withdrawal::Begun { key }));
            }
            let outcome = Outcome::bare(run_id, key.clone(), agent, Status::Cancelled);
            finish(db, TurnRow(row), &outcome, None)?;
            Ok(Some(Withdrawal::Done { key }))
        })
        .await
    }

    /// Gives a waiting turn a message that stands for other turns too, and ends those.
    pub async fn merge(
        &self,
        turn: TurnRow,
        message: Arc<str>,
        others: Vec<(TurnRow, Outcome)>,
    ) -> Result<(), Error> {
        self.write(move |db| {
            db.execute_cached(
                "UPDATE turns SET message = ? WHERE serial = ?",
                params![message, turn.0],
            )?;
            others.iter().try_for_each(|(row, outcome)| finish(db, *row, outcome, None))
        })
        .await?;
        self.wakeups.outbox.notify_one();
        Ok(())
    }

    /// Gives a waiting turn another message, of which `editable` is its sender's own part.
    pub async fn edit(
        &self,
        turn: TurnRow,
        message: Arc<str>,
        editable: String,
    ) -> Result<(), Error> {
        let sql = "UPDATE turns SET message = ?, request = json_set(request, '$.editable', ?) WHERE serial = ?";
        self.write(move |db| db.execute_cached(sql, params![message, editable, turn.0]).map(drop))
            .await
    }

    /// Records that the prompt is about to be sent, and saves the session: in the row `existing`,
    /// or as a new one. Until now a turn has changed nothing about it. `None` if another process
    /// has ended the turn, which then must not run.
    pub async fn dispatch(
        &self,
        turn: TurnRow,
        existing: Option<SessionRow>,
        session: Session,
        by: Option<String>,
    ) -> Result<Option<SessionRow>, Error> {
        self.write(move |db| {
            let mut message = db
                .prepare_cached("SELECT message FROM turns WHERE serial = ? AND outcome IS NULL")?;
            let Some(text) =
                message.query_row([turn.0], |row| row.get::<_, String>(0)).optional()?
            else {
                return Ok(None);
            };
            let row = sessions::save(db, existing, &session)?;
            sessions::touch(db, row, StoredSession::RUNNING, 0)?;
            set_session(db, turn, Some(row))?;
            let first = if text.is_empty() && by.is_none() {
                Entry::Note(Note::Notice { text: "The agent went on by itself.".to_owned() })
            } else {
                Entry::User { text, by }
            };
            transcript::append(db, row, Some(turn), &[first]).map(|()| Some(row))
        })
        .await
    }

    /// Marks a message as offered to a running turn, or with `None`, as certainly not taken.
    pub async fn mark_offered(
        &self,
        turn: TurnRow,
        session: Option<SessionRow>,
    ) -> Result<(), Error> {
        self.write(move |db| set_session(db, turn, session)).await
    }

    /// Saves what a running turn has produced since the last call, which is all up to the end of its
    /// journal's first `saved_records`.
    pub async fn record(
        &self,
        turn: TurnRow,
        row: SessionRow,
        session: Session,
        entries: Vec<Entry>,
        saved_records: u32,
    ) -> Result<(), Error> {
        self.write(move |db| {
            db.prepare_cached("UPDATE turns SET saved_records = ? WHERE serial = ?")?
                .execute(params![saved_records, turn.0])?;
            sessions::update(db, row, &session)?;
            transcript::append(db, row, Some(turn), &entries)
        })
        .await
    }

    /// Records the changes of a turn whose outcome is stored already, and owes them to its chat.
    pub async fn add_changes(&self, turn: TurnRow, changes: FileChanges) -> Result<(), Error> {
        self.write(move |db| {
            set_changes(db, turn, &changes)?;
            outbox::post_count(db, turn)
        })
        .await?;
        self.wakeups.outbox.notify_one();
        Ok(())
    }

    /// Records the outcome and owes it to the turn's chat, unless the turn already has one.
    pub async fn finish(
        &self,
        turn: TurnRow,
        outcome: Arc<Outcome>,
        last: Option<FinalWrite>,
    ) -> Result<(), Error> {
        self.write(move |db| finish(db, turn, &outcome, last)).await?;
        self.wakeups.outbox.notify_one();
        Ok(())
    }
}

/// What a dispatched turn commits together with its outcome.
#[derive(Clone)]
pub struct FinalWrite {
    pub session: Session,
    pub entries: Vec<Entry>,
    /// The session that this turn set aside, if it is to have its key back.
    pub reinstate: Option<SessionRow>,
    pub payer: Payer,
}

fn set_session(
    db: &Connection,
    turn: TurnRow,
    session: Option<SessionRow>,
) -> rusqlite::Result<()> {
    db.prepare_cached("UPDATE turns SET session = ? WHERE serial = ?")?
        .execute(params![session.map(|row| row.0), turn.0])
        .map(drop)
}

pub(crate) fn finish(
    db: &Connection,
    turn: TurnRow,
    outcome: &Outcome,
    last: Option<FinalWrite>,
) -> rusqlite::Result<()> {
    let finished = db
        .prepare_cached(
            "UPDATE turns SET outcome = ?, cost = ?, ended_at = ? WHERE serial = ? AND outcome IS NULL RETURNING session",
        )?
        .query_row(params![Json(outcome), outcome.cost.map(Micros), now(), turn.0], |row| row.get(0))
        .optional()?;
    let Some(session): Option<Option<i64>> = finished else { return Ok(()) };
    outbox::post_outcome(db, turn)?;
    let Some(row) = session.map(SessionRow) else { return add_to_session(db, turn, outcome) };
    if outcome.status == (Status::Completed { reason: StopReason::Steered }) {
        // The session's status is that of the turn which goes on.
        return Ok(());
    }
    sessions::touch(db, row, outcome.status.name(), outcome.usage.total)?;
    sessions::unread::mark(db, row, turn, outcome)?;
    if let Some(last) = last {
        sessions::update(db, row, &last.session)?;
        spending::add(db, outcome, &last.payer)?;
        transcript::append(db, row, Some(turn), &last.entries)?;
        if let Some(predecessor) = last.reinstate {
            sessions::reinstate(db, predecessor, row)?;
        } else if last.session.settings.oneshot {
            sessions::close(db, &last.session.key.to_string())?;
        }
    }
    let problem = outcome.status.problem().map(|text| Entry::Problem { text: text.into() });
    transcript::append(db, row, Some(turn), problem.as_slice())?;
    // The changes are set last, since a trigger puts their message after the turn's last entry.
    outcome.changes.iter().try_for_each(|changes| set_changes(db, turn, changes))
}

/// An answer that names a session, such as that of a check, goes into its transcript as a note.
fn add_to_session(db: &Connection, turn: TurnRow, outcome: &Outcome) -> rusqlite::Result<()> {
    let Outcome { answer: Some(answer), session_id: Some(id), .. } = outcome else { return Ok(()) };
    let (session, text): (Option<i64>, String) = db.query_row_cached(
        "UPDATE turns SET session = (SELECT serial FROM sessions WHERE id = ?) WHERE serial = ?
         RETURNING session, message",
        params![id.as_str(), turn.0],
        |row| row.try_into(),
    )?;
    let Some(row) = session.map(SessionRow) else { return Ok(()) };
    let note = Entry::Note(Note::Command { by: None, text, answer: answer.clone() });
    db.execute_cached(
        "INSERT INTO transcript (session, slot, entry, at) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
        params![row.0, outcome.run_id.as_str(), Json(note), now()],
    )?;
    db.execute_cached("UPDATE sessions SET updated_at = ? WHERE serial = ?", [now(), row.0])?;
    sessions::unread::mark(db, row, turn, outcome)
}

fn set_changes(db: &Connection, turn: TurnRow, changes: &FileChanges) -> rusqlite::Result<()> {
    db.prepare_cached("UPDATE turns SET changes = ? WHERE serial = ?")?
        .execute(params![Json(changes), turn.0])
        .map(drop)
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
