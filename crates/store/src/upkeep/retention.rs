//! Deleting what is older than its owner wants to keep, a little at a time so that turns go on.

use drover_domain::{SessionKey, SessionRow};
use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

use crate::sqlite::columns::{Millis, Parsed};
use crate::{Error, Store};

const BATCH: u32 = 200;

impl Store {
    /// When the turn was admitted that has this many after it.
    pub async fn admission_before_last(&self, count: u32) -> Result<Option<Timestamp>, Error> {
        // After a clock was set back, one of those may bear an earlier time.
        let sql = "SELECT min(admitted_at + 1, (SELECT min(admitted_at) FROM turns WHERE serial > last.serial))
            FROM (SELECT serial, admitted_at FROM turns ORDER BY serial DESC LIMIT 1 OFFSET ?) AS last";
        self.read(move |db| {
            db.query_row(sql, [count], |row| Ok(row.get::<_, Millis>(0)?.0)).optional()
        })
        .await
    }

    /// Deletes some of the ended turns from before `horizon`, and returns how many. It spares those
    /// that a chat or a parent has yet to hear of, and the newest, whose serial must not come again.
    /// The commands and notices from before `horizon` go too.
    pub async fn forget_turns(&self, horizon: Timestamp) -> Result<usize, Error> {
        self.write(move |db| {
            db.prepare_cached(
                "DELETE FROM transcript INDEXED BY transcript_notes_by_age
                 WHERE turn IS NULL AND slot IS NOT NULL AND at < ?",
            )?
            .execute([horizon.as_millisecond()])?;
            let old: Vec<i64> = db
                .prepare_cached(
                    "SELECT serial FROM turns
                     WHERE admitted_at < ? AND outcome IS NOT NULL AND serial < (SELECT max(serial) FROM turns)
                       AND NOT EXISTS (SELECT 1 FROM outbox WHERE turn = turns.serial AND state IN ('pending', 'failed', 'unknown'))
                       AND run_id NOT IN (SELECT run_id FROM tasks WHERE stage != 'tidy')
                     AND serial NOT IN (SELECT turn FROM requests)
                     ORDER BY serial LIMIT ?",
                )?
                .query_map(params![horizon.as_millisecond(), BATCH], |row| row.get(0))?
                .collect::<Result<_, _>>()?;
            for sql in [
                "DELETE FROM transcript WHERE turn = ?",
                "DELETE FROM checkpoints WHERE turn = ?",
                "DELETE FROM outbox WHERE turn = ?",
                "DELETE FROM outbox WHERE counted_turn = ?",
                "DELETE FROM turns WHERE serial = ?",
            ] {
                let mut delete = db.prepare_cached(sql)?;
                old.iter().try_for_each(|turn| delete.execute([turn]).map(drop))?;
            }
            Ok(old.len())
        })
        .await
    }

    /// Some of the sessions after this row that were last used before `horizon`, have no turn left,
    /// and have nothing bound to them.
    pub async fn spent_sessions(
        &self,
        horizon: Timestamp,
        after: SessionRow,
    ) -> Result<Vec<(SessionRow, SessionKey)>, Error> {
        self.read(move |db| {
            db.prepare_cached(&format!("SELECT serial, key FROM sessions WHERE serial > ?2 AND {IS_SPENT} ORDER BY serial LIMIT {BATCH}"))?
                .query_map([horizon.as_millisecond(), after.0], |row| Ok((SessionRow(row.get(0)?), row.get::<_, Parsed<_>>(1)?.0)))?
                .collect()
        })
        .await
    }

    /// Deletes those of the sessions that are still spent, and returns how many.
    pub async fn forget_sessions(
        &self,
        horizon: Timestamp,
        rows: Vec<SessionRow>,
    ) -> Result<usize, Error> {
        self.write(move |db| {
            let mut count = 0;
            for SessionRow(row) in rows {
                let found = db
                    .prepare_cached(&format!("SELECT native_id FROM sessions WHERE serial = ?2 AND {IS_SPENT}"))?
                    .query_row([horizon.as_millisecond(), row], |row| row.get::<_, Option<String>>(0));
                let Some(conversation) = found.optional()? else { continue };
                db.prepare_cached("DELETE FROM transcript WHERE session = ?")?.execute([row])?;
                count += db.prepare_cached("DELETE FROM sessions WHERE serial = ?")?.execute([row])?;
                // A runtime keeps further records under the id, a plus sign and a word.
                db.prepare_cached(
                    "DELETE FROM histories WHERE (conversation = ?1 OR conversation BETWEEN ?1 || '+' AND ?1 || '+~')
                       AND NOT EXISTS (SELECT 1 FROM sessions WHERE native_id = ?1)",
                )?
                .execute([conversation])?;
            }
            Ok(count)
        })
        .await
    }
}

const IS_SPENT: &str = "updated_at < ?1
    AND NOT EXISTS (SELECT 1 FROM turns WHERE session = sessions.serial)
    AND NOT (current AND (
        key IN (SELECT session_key FROM bindings)
        OR key IN (SELECT session_key FROM turns INDEXED BY turns_unfinished WHERE outcome IS NULL)
        OR key IN (SELECT parent FROM tasks WHERE stage != 'tidy')
    ))";
