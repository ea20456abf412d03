//! Finding sessions by the words of their prompts and replies.

use drover_domain::StoredSession;
use rusqlite::{Connection, params};

use crate::{Error, Store, sessions};

/// Turns that are indexed in one commit, which other writes wait for.
const BATCH: u32 = 200;
/// Of a prompt, and of a reply.
const INDEXED_CHARS: u32 = 1 << 20;
const MAX_WORDS: usize = 16;
const TEXTS: &str =
    "substr(message, 1, ?1), substr(iif(json_valid(outcome), outcome ->> 'reply', ''), 1, ?1)";

/// A session, with its latest turn that holds all the words.
pub struct Found {
    pub stored: StoredSession,
    pub message: String,
    pub reply: String,
}

impl Store {
    /// Adds the turns that have ended since the last call to the index.
    pub async fn index_turns(&self) -> Result<(), Error> {
        let sql = "SELECT 1 FROM unindexed_turns";
        while self.read(move |db| db.prepare_cached(sql)?.exists([])).await? {
            self.write(|db| {
                let batch = "SELECT turn FROM unindexed_turns ORDER BY turn LIMIT ?2";
                db.prepare_cached(&format!(
                    "INSERT OR REPLACE INTO turn_words (rowid, message, reply)
                     SELECT (session << 32) + serial, {TEXTS} FROM turns
                     WHERE serial IN ({batch}) AND session IS NOT NULL ORDER BY 1"
                ))?
                .execute([INDEXED_CHARS, BATCH])?;
                db.prepare_cached(&format!("DELETE FROM unindexed_turns WHERE turn IN ({batch})"))?
                    .execute([INDEXED_CHARS, BATCH])
            })
            .await?;
        }
        Ok(())
    }

    /// The newest sessions, closed ones too, in which one turn has each of the words or one that begins so.
    pub async fn search(&self, text: &str, limit: usize) -> Result<Vec<Found>, Error> {
        let Some(query) = query_of(text) else { return Ok(Vec::new()) };
        self.index_turns().await?;
        self.scan(move |db| {
            let sql = "SELECT rowid FROM turn_words WHERE turn_words MATCH ? ORDER BY rowid DESC";
            let mut select = db.prepare_cached(sql)?;
            let mut matches = select.query([query])?;
            let mut latest: Vec<i64> = Vec::new();
            while latest.len() < limit
                && let Some(row) = matches.next()?
            {
                let id: i64 = row.get(0)?;
                if latest.last().is_none_or(|last| last >> 32 != id >> 32) {
                    latest.push(id);
                }
            }
            latest.into_iter().map(|id| found(db, id & 0xffff_ffff)).collect()
        })
        .await
    }
}

/// `None` if the text has no word. Between quotes, nothing is an operator.
pub(crate) fn query_of(text: &str) -> Option<String> {
    let words = text.split_whitespace().filter(|it| it.contains(char::is_alphanumeric));
    let quoted = |word: &str| format!("\"{}\"*", word.replace(['"', '\0'], " "));
    Some(words.take(MAX_WORDS).map(quoted).collect::<Vec<_>>().join(" "))
        .filter(|it| !it.is_empty())
}

fn found(db: &Connection, turn: i64) -> rusqlite::Result<Found> {
    db.prepare_cached(&format!(
        "SELECT {TEXTS}, sessions.* FROM turns JOIN sessions ON sessions.serial = session
         WHERE turns.serial = ?2"
    ))?
    .query_row(params![INDEXED_CHARS, turn], |row| {
        Ok(Found { message: row.get(0)?, reply: row.get(1)?, stored: sessions::from_row(row)? })
    })
}
