//! What was said and done in each session.

mod model_history;

use drover_domain::text::{abridge, without_folder_note};
use drover_domain::{Entry, SessionRow, TranscriptItem};
use rusqlite::{Connection, OptionalExtension, params};

use crate::chats::outbox;
use crate::sqlite::columns::{Json, Millis, Parsed, now};
use crate::{Error, Store, TurnRow};

const RETOLD_ROWS: u32 = 200;
const RETOLD_BYTES: usize = 96 << 10;

impl Store {
    /// Records what an agent said outside any turn.
    pub async fn record_aside(&self, session: SessionRow, text: String) -> Result<(), Error> {
        self.write(move |db| {
            outbox::post_aside(db, session, &text)?;
            append(db, session, None, &[Entry::Aside { text }])
        })
        .await?;
        self.wakeups.outbox.notify_one();
        Ok(())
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
    /// was already waiting does not count: its sender did not know.
    pub async fn unfinished_prompt(&self, session: SessionRow) -> Result<Option<String>, Error> {
        self.read(move |db| {
            let sql = "WITH own AS (
                    SELECT * FROM turns WHERE serial IN (SELECT turn FROM transcript WHERE session = ?)
                )
                SELECT message FROM own
                WHERE outcome ->> '$.status.state' != 'completed'
                  AND NOT EXISTS (SELECT 1 FROM own AS later WHERE later.serial > own.serial AND later.admitted_at >= own.ended_at)
                ORDER BY serial DESC";
            db.query_row(sql, [session.0], |row| row.get(0)).optional()
        })
        .await
    }

    pub async fn transcript(&self, session: SessionRow) -> Result<Vec<TranscriptItem>, Error> {
        self.read_transcript(session, Vec::new()).await
    }

    /// The end of the transcript, as a record that a model reads.
    pub async fn retell(&self, session: SessionRow) -> Result<String, Error> {
        let items = self.transcript_tail(session, RETOLD_ROWS).await?;
        let record =
            items.iter().filter_map(|it| it.entry.retold()).collect::<Vec<_>>().join("\n\n");
        Ok(format!("<conversation>\n{}\n</conversation>", abridge(&record, RETOLD_BYTES)))
    }

    /// The last so many rows.
    pub async fn transcript_tail(
        &self,
        session: SessionRow,
        limit: u32,
    ) -> Result<Vec<TranscriptItem>, Error> {
        self.read(move |db| read_tail(db, session, limit, Vec::new())).await
    }

    /// Gives the whole to a `reader`, which need not keep it all.
    pub async fn read_transcript<Reader: Extend<TranscriptItem> + Send + 'static>(
        &self,
        session: SessionRow,
        reader: Reader,
    ) -> Result<Reader, Error> {
        self.scan(move |db| read_tail(db, session, u32::MAX, reader)).await
    }
}

/// A reply that was saved in several pieces comes as one.
fn read_tail<Reader: Extend<TranscriptItem>>(
    db: &Connection,
    session: SessionRow,
    limit: u32,
    mut reader: Reader,
) -> rusqlite::Result<Reader> {
    let mut statement = db.prepare_cached(
        "SELECT turns.run_id, at, entry, changes FROM transcript LEFT JOIN turns ON turns.serial = turn
         WHERE transcript.session = ?1 AND transcript.serial > coalesce(
             (SELECT serial FROM transcript WHERE session = ?1 ORDER BY serial DESC LIMIT 1 OFFSET ?2), 0)
         ORDER BY transcript.serial",
    )?;
    let mut rows = statement.query(params![session.0, limit])?;
    let mut last: Option<TranscriptItem> = None;
    while let Some(row) = rows.next()? {
        let entry = row.get::<_, Json<Entry>>(2)?.0;
        if let Entry::Assistant { text: more } = &entry
            && let Some(TranscriptItem { entry: Entry::Assistant { text }, .. }) = &mut last
        {
            text.push_str(more);
            continue;
        }
        let run_id = row.get::<_, Option<Parsed<_>>>(0)?.map(|id| id.0);
        if let Some(earlier) = last.as_mut().filter(|it| it.run_id == run_id) {
            earlier.changes = None;
        }
        let changes = row.get::<_, Option<Json<_>>>(3)?.map(|it| it.0);
        reader.extend(last.replace(TranscriptItem {
            run_id,
            at: row.get::<_, Millis>(1)?.0,
            entry,
            changes,
        }));
    }
    reader.extend(last);
    Ok(reader)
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
