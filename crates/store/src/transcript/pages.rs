//! Reading a transcript by the page. Migration 8 says how `transcript_messages` makes that cheap.

use drover_domain::{
    Entry, MessageContent, Note, PageQuery, PageStart, Position, RunId, SessionRow, ToolCall,
    TranscriptMessage, TranscriptPage,
};
use rusqlite::{Connection, params};

use crate::sqlite::columns::{Json, Millis, Parsed};

/// Which of a transcript's messages a page is made of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Selection {
    All,
    /// The entries that a model may be shown.
    ForModel,
}

/// What a message shows of its row.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Entry,
    ToolResult,
    Changes,
}

fn locate(Position(position): Position) -> (i64, Part) {
    let part = match position % 4 {
        1 => Part::ToolResult,
        2 => Part::Changes,
        _ => Part::Entry,
    };
    (position / 4, part)
}

pub(super) fn read(
    db: &Connection,
    session: SessionRow,
    query: PageQuery,
    selection: Selection,
) -> rusqlite::Result<TranscriptPage> {
    let positions = positions(db, session, query, selection)?;
    let mut reader =
        Reader { db, session, reply_bytes: query.reply_bytes, bytes: 0, last_call: None };
    let mut messages = Vec::new();
    for &position in positions.iter().take(query.limit as usize) {
        // The first message is read whatever its size, so that a reader always gets on.
        let max_bytes = if messages.is_empty() { usize::MAX } else { query.max_bytes };
        let Some(message) = reader.message(position, max_bytes)? else { break };
        messages.push(message);
    }
    if query.start != PageStart::Oldest {
        messages.reverse();
    }
    let total: i64 = db
        .prepare_cached(
            "SELECT coalesce((SELECT message_count FROM sessions WHERE serial = ?), 0)",
        )?
        .query_one([session.0], |row| row.get(0))?;
    Ok(TranscriptPage {
        has_more: messages.len() < positions.len(),
        messages,
        total: total.unsigned_abs(),
    })
}

/// The page's positions in the order of reading, and the next one if there is any.
fn positions(
    db: &Connection,
    session: SessionRow,
    query: PageQuery,
    selection: Selection,
) -> rusqlite::Result<Vec<Position>> {
    let (order, before, skipped) = match query.start {
        PageStart::Newest { skipped } => ("DESC", i64::MAX, skipped),
        PageStart::Before(Position(before)) => ("DESC", before, 0),
        PageStart::Oldest => ("ASC", i64::MAX, 0),
    };
    let skipped = i64::try_from(skipped).unwrap_or(i64::MAX);
    db.prepare_cached(&format!(
        "SELECT position FROM transcript_messages
         WHERE session = ? AND (? OR position % 4 = 0) AND position >= ? AND position < ?
         ORDER BY position {order} LIMIT ? + 1 OFFSET ?"
    ))?
    .query_map(
        params![session.0, selection == Selection::All, query.from.0, before, query.limit, skipped],
        |row| row.get(0).map(Position),
    )?
    .collect()
}

struct Reader<'a> {
    db: &'a Connection,
    session: SessionRow,
    reply_bytes: usize,
    /// How much has been read so far.
    bytes: usize,
    /// A tool call and its result are neighbours from one row, which is read once.
    last_call: Option<(i64, Box<ToolCall>)>,
}

impl Reader<'_> {
    /// `None` if the message would take what has been read past `max_bytes`.
    fn message(
        &mut self,
        position: Position,
        max_bytes: usize,
    ) -> rusqlite::Result<Option<TranscriptMessage>> {
        let (serial, part) = locate(position);
        let (run_id, has_turn, Millis(at), size): (Option<Parsed<RunId>>, bool, _, u32) = self
            .db
            .prepare_cached(
                "SELECT iif(turn IS NULL, slot, run_id), turn IS NOT NULL, at, octet_length(entry)
                 FROM transcript LEFT JOIN turns ON turns.serial = turn WHERE transcript.serial = ?",
            )?
            .query_one([serial], |row| row.try_into())?;
        let content = if part == Part::Changes {
            let sql = "SELECT changes FROM turns WHERE serial = (SELECT turn FROM transcript WHERE serial = ?)";
            MessageContent::Changes(self.json(sql, serial)?)
        } else {
            match self.entry(serial, size as usize, max_bytes)? {
                None => return Ok(None),
                Some(Entry::Tool(call)) if part == Part::ToolResult => {
                    MessageContent::ToolResult(call)
                }
                Some(entry) => MessageContent::Entry(entry),
            }
        };
        // A command's id is that of its run. That of a notice outside a turn only keeps it from
        // being stored twice.
        let is_notice = matches!(content, MessageContent::Entry(Entry::Note(Note::Notice { .. })));
        let run_id = run_id.filter(|_| has_turn || !is_notice).map(|id| id.0);
        Ok(Some(TranscriptMessage { position, run_id, at, content }))
    }

    fn entry(
        &mut self,
        serial: i64,
        size: usize,
        max_bytes: usize,
    ) -> rusqlite::Result<Option<Entry>> {
        if let Some((_, call)) = self.last_call.take().filter(|(last, _)| *last == serial) {
            return Ok(Some(Entry::Tool(call)));
        }
        self.bytes += size;
        if self.bytes > max_bytes {
            return Ok(None);
        }
        let mut entry = self.json(ENTRY, serial)?;
        match &mut entry {
            Entry::Tool(call) => self.last_call = Some((serial, call.clone())),
            Entry::Assistant { text } => self.complete_reply(serial, text, max_bytes)?,
            _ => {}
        }
        Ok((self.bytes <= max_bytes).then_some(entry))
    }

    /// Adds the rows of the same turn that follow `first` and are no message of their own.
    fn complete_reply(
        &mut self,
        first: i64,
        text: &mut String,
        max_bytes: usize,
    ) -> rusqlite::Result<()> {
        let mut later = self.db.prepare_cached(
            "SELECT serial, EXISTS (SELECT 1 FROM transcript_messages WHERE session = ?1 AND position = serial * 4)
             FROM transcript WHERE turn = (SELECT turn FROM transcript WHERE serial = ?2) AND serial > ?2
             ORDER BY serial",
        )?;
        let mut rows = later.query([self.session.0, first])?;
        while text.len() <= self.reply_bytes
            && self.bytes <= max_bytes
            && let Some(row) = rows.next()?
            && let (serial, false) = <(i64, bool)>::try_from(row)?
            && let Entry::Assistant { text: more } = self.json(ENTRY, serial)?
        {
            self.bytes += more.len();
            text.push_str(&more);
        }
        Ok(())
    }

    fn json<T: serde::de::DeserializeOwned>(&self, sql: &str, serial: i64) -> rusqlite::Result<T> {
        self.db.prepare_cached(sql)?.query_one([serial], |row| Ok(row.get::<_, Json<T>>(0)?.0))
    }
}

const ENTRY: &str = "SELECT entry FROM transcript WHERE serial = ?";
