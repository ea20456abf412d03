//! What was said and done in each session.

mod model_history;
mod pages;
pub mod search;
#[cfg(test)]
mod tests;

use drover_domain::text::{abridge, without_folder_note};
use drover_domain::{
    Entry, MessageContent, Note, PageQuery, PageStart, Position, RunId, SessionKey, SessionRow,
    TranscriptItem, TranscriptPage,
};
use rusqlite::{Connection, OptionalExtension, params};

use self::pages::Selection;
use crate::chats::outbox;
use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, now};
use crate::{Error, Store, TurnRow};

/// How much of a transcript is read for a model, whose readers then cut it far shorter.
const TAIL_BYTES: usize = 32 << 20;
const RETOLD_ENTRIES: u32 = 200;
const RETOLD_BYTES: usize = 96 << 10;

impl Store {
    /// Records what an agent said outside any turn.
    pub async fn record_idle_output(&self, session: SessionRow, text: String) -> Result<(), Error> {
        self.write(move |db| {
            outbox::post_idle_output(db, session, &text)?;
            append(db, session, None, &[Entry::IdleOutput { text }])
        })
        .await?;
        self.wakeups.outbox.notify_one();
        Ok(())
    }

    /// Adds a command or a notice to the transcript of the session that has this key now, also
    /// during a turn. A command's `id` is its run id, which its message then carries.
    ///
    /// Returns `false` if nothing was stored: a note with this id exists, or the key has no session.
    pub async fn record_note(
        &self,
        key: &SessionKey,
        id: &RunId,
        note: Note,
    ) -> Result<bool, Error> {
        let key = key.to_string();
        let id = id.to_string();
        self.write(move |db| {
            db.prepare_cached(
                "INSERT INTO transcript (session, slot, entry, at)
                 SELECT serial, ?, ?, ? FROM sessions WHERE key = ? AND current ON CONFLICT DO NOTHING",
            )?
            .execute(params![id, Json(Entry::Note(note)), now(), key])
            .map(|added| added > 0)
        })
        .await
    }

    /// The start of the session's first message.
    pub async fn title(&self, session: SessionRow) -> Result<Option<String>, Error> {
        self.read(move |db| {
            let sql = "SELECT substr(entry ->> 'text', 1, 5000) FROM transcript
                WHERE session = ? AND entry ->> 'type' = 'user' ORDER BY serial";
            let start: Option<String> =
                db.prepare_cached(sql)?.query_row([session.0], |row| row.get(0)).optional()?;
            Ok(start.map(|text| without_folder_note(&text).chars().take(60).collect()))
        })
        .await
    }

    /// The message of the last turn that was cut short, unless another was sent after that. One that
    /// was already waiting does not count, as its sender did not know, and neither does a background turn.
    pub async fn unfinished_prompt(&self, session: SessionRow) -> Result<Option<String>, Error> {
        self.read(move |db| {
            let sql = "WITH sent AS NOT MATERIALIZED (
                    SELECT * FROM turns
                    WHERE session = ? AND EXISTS (SELECT 1 FROM transcript WHERE turn = turns.serial)
                )
                SELECT message FROM sent AS own
                WHERE CASE WHEN NOT EXISTS (
                    SELECT 1 FROM sent AS later WHERE later.serial > own.serial AND later.admitted_at >= own.ended_at
                        AND later.request ->> 'cause' IS NOT 'Background'
                ) THEN outcome ->> '$.status.state' != 'completed' END
                ORDER BY serial DESC";
            db.query_row_cached(sql, [session.0], |row| row.get(0)).optional()
        })
        .await
    }

    /// Reads one page, at a cost that does not depend on the rest of the transcript.
    pub async fn transcript_page(
        &self,
        session: SessionRow,
        query: PageQuery,
    ) -> Result<TranscriptPage, Error> {
        self.scan(move |db| pages::read(db, session, query, Selection::All)).await
    }

    /// The end of the transcript, as a record that a model reads.
    pub async fn retell(&self, session: SessionRow) -> Result<String, Error> {
        Ok(retold(&self.transcript_tail(session, RETOLD_ENTRIES).await?))
    }

    /// The same, of what came after this run. `None` if that is nothing.
    pub async fn retell_after(
        &self,
        session: SessionRow,
        run: Option<&RunId>,
    ) -> Result<Option<String>, Error> {
        let mut items = self.transcript_tail(session, RETOLD_ENTRIES).await?;
        let known = items.iter().rposition(|it| run.is_some() && it.run_id.as_ref() == run);
        items.drain(..known.map_or(0, |last| last + 1));
        Ok((!items.is_empty()).then(|| retold(&items)))
    }

    /// The last so many entries for a model to read, which leaves out commands and notices.
    pub async fn transcript_tail(
        &self,
        session: SessionRow,
        limit: u32,
    ) -> Result<Vec<TranscriptItem>, Error> {
        let query = PageQuery {
            start: PageStart::Newest { skipped: 0 },
            from: Position::START,
            limit,
            max_bytes: TAIL_BYTES,
            reply_bytes: usize::MAX,
        };
        let page = self.read(move |db| {
            let snapshot = db.transaction()?;
            pages::read(&snapshot, session, query, Selection::ForModel)
        });
        let items = page.await?.messages.into_iter().filter_map(|message| match message.content {
            MessageContent::Entry(Entry::Note(_))
            | MessageContent::ToolResult(_)
            | MessageContent::Changes(_) => None,
            MessageContent::Entry(entry) => Some(TranscriptItem { run_id: message.run_id, entry }),
        });
        Ok(items.collect())
    }
}

pub(crate) fn append(
    db: &Connection,
    session: SessionRow,
    turn: Option<TurnRow>,
    entries: &[Entry],
) -> rusqlite::Result<()> {
    let mut insert = db.prepare_cached(
        "INSERT INTO transcript (session, turn, slot, entry, at) VALUES (?, ?, ?, ?, ?)
         ON CONFLICT (turn, slot) WHERE slot IS NOT NULL DO UPDATE SET entry = excluded.entry",
    )?;
    for entry in entries {
        let slot = match entry {
            Entry::Tool(call) => Some(format!("tool:{}", call.id)),
            Entry::Plan { .. } => Some("plan".to_owned()),
            _ => None,
        };
        insert.execute(params![session.0, turn.map(|turn| turn.0), slot, Json(entry), now()])?;
    }
    Ok(())
}

fn retold(items: &[TranscriptItem]) -> String {
    let record = items.iter().filter_map(|it| it.entry.retold()).collect::<Vec<_>>().join("\n\n");
    format!("<conversation>\n{}\n</conversation>", abridge(&record, RETOLD_BYTES))
}
