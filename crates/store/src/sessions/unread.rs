//! The sessions whose last turn has ended with nobody there to see it.

use drover_domain::{Outcome, SessionKey, SessionRow, Status, StoredSession};
use jiff::Timestamp;
use rusqlite::{Connection, params};

use crate::sqlite::columns::Json;
use crate::{Error, Store, TurnRow};

/// Someone at a terminal is taken to have waited for a turn that is shorter than this.
const WATCHED_MS: u64 = 60_000;
/// More than a notification shows.
const REPLY_CHARS: u32 = 1000;

pub struct UnreadTurn {
    pub stored: StoredSession,
    /// With only the start of its reply.
    pub outcome: Outcome,
}

impl Store {
    /// The latest that have ended after `since`: each session's last, and those before it that have failed.
    pub async fn unread_turns(
        &self,
        since: Timestamp,
        limit: u32,
    ) -> Result<Vec<UnreadTurn>, Error> {
        self.read(move |db| {
            db.prepare_cached(
                "SELECT json_set(outcome, '$.reply', substr(outcome ->> 'reply', 1, ?3)), sessions.*
                 FROM sessions INDEXED BY sessions_unread
                 CROSS JOIN turns ON session = sessions.serial AND turns.serial >= unread_turn
                 WHERE unread_turn IS NOT NULL AND updated_at > ?1 AND ended_at > ?1
                     AND json_valid(outcome) AND (outcome ->> '$.status.state' != 'completed' OR turns.serial = (
                         SELECT serial FROM turns WHERE session = sessions.serial AND json_valid(outcome)
                             AND outcome ->> '$.status.reason' IS NOT 'steered' ORDER BY serial DESC))
                 ORDER BY ended_at DESC LIMIT ?2",
            )?
            .query_map(params![since.as_millisecond(), limit, REPLY_CHARS], |row| {
                Ok(UnreadTurn { outcome: row.get::<_, Json<_>>(0)?.0, stored: super::from_row(row)? })
            })?
            .collect()
        })
        .await
    }

    /// Marks one session as read, or all. Returns whether any was unread.
    pub async fn mark_read(&self, key: Option<&SessionKey>) -> Result<bool, Error> {
        let key = key.map(ToString::to_string);
        self.write_unsynced(move |db| {
            db.prepare_cached(
                "UPDATE sessions SET unread_turn = NULL
                 WHERE unread_turn IS NOT NULL AND key = coalesce(?, key)",
            )?
            .execute([key])
            .map(|changed| changed > 0)
        })
        .await
    }
}

/// A chat gets its turn's end as a message, a task's goes to its parent, and whoever stops a turn
/// knows. In each of those cases the session has been attended to. Work that goes on is not over yet.
pub(crate) fn mark(
    db: &Connection,
    session: SessionRow,
    turn: TurnRow,
    outcome: &Outcome,
) -> rusqlite::Result<()> {
    db.prepare_cached(
        "UPDATE sessions SET unread_turn = iif(
             ?4 AND coalesce(settings ->> 'spawnedBy', '') NOT LIKE 'agent:%' AND EXISTS (
                 SELECT 1 FROM turns WHERE serial = ?2 AND address IS NULL
                     AND (?3 OR iif(json_valid(request), request ->> 'attended' IS NOT TRUE, FALSE))),
             coalesce(unread_turn, ?2), NULL)
         WHERE serial = ?1",
    )?
    .execute(params![
        session.0,
        turn.0,
        outcome.duration_ms >= WATCHED_MS || outcome.is_news,
        outcome.status != Status::Cancelled && outcome.next.is_none()
    ])
    .map(drop)
}
