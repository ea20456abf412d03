//! Chat messages for a program that follows them, and answers in an agent's place.

use drover_domain::chat::Address;
use drover_domain::{Attachment, Entry, MessageId, PersonId, RunId, SessionKey, SessionRow};
use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

use crate::chats::outbox;
use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Millis, Parsed};
use crate::{DeliveryId, Error, OutgoingMessage, Store, transcript};

const PAGE: u32 = 100;

/// A message from a chat that was let in, and was no command.
#[derive(Debug)]
pub struct Incoming {
    /// The message's cursor. Later messages have greater ones.
    pub cursor: i64,
    pub run_id: RunId,
    pub key: SessionKey,
    pub address: Address,
    pub sender: PersonId,
    pub text: String,
    pub at: Timestamp,
}

impl Store {
    /// The cursor after which all that is still to come lies.
    pub async fn incoming_cursor(&self) -> Result<i64, Error> {
        let sql = "SELECT coalesce(max(serial), 0) FROM turns";
        self.read(|db| db.query_row_cached(sql, [], |row| row.get(0))).await
    }

    /// Waits until there is a message after `cursor`, and returns the oldest. Cancel-safe.
    pub async fn await_incoming(&self, cursor: i64) -> Result<Vec<Incoming>, Error> {
        loop {
            let admitted = self.wakeups.turns.notified();
            let found = self.incoming(cursor).await?;
            if !found.is_empty() {
                return Ok(found);
            }
            admitted.await;
        }
    }

    async fn incoming(&self, cursor: i64) -> Result<Vec<Incoming>, Error> {
        self.read(move |db| {
            db.prepare_cached(
                "SELECT turns.serial, run_id, session_key, inbox.address, sender, turns.message, at
                 FROM turns JOIN inbox USING (run_id)
                 WHERE turns.serial > ? AND request IS NOT NULL ORDER BY turns.serial LIMIT ?",
            )?
            .query_map(params![cursor, PAGE], |row| {
                Ok(Incoming {
                    cursor: row.get(0)?,
                    run_id: row.get::<_, Parsed<_>>(1)?.0,
                    key: row.get::<_, Parsed<_>>(2)?.0,
                    address: row.get::<_, Json<_>>(3)?.0,
                    sender: row.get::<_, Parsed<_>>(4)?.0,
                    text: row.get(5)?,
                    at: row.get::<_, Millis>(6)?.0,
                })
            })?
            .collect()
        })
        .await
    }

    /// What a message in a chat has said, if it became this `run` or was sent for a turn.
    pub async fn text_of(
        &self,
        chat: Address,
        id: MessageId,
        run: RunId,
    ) -> Result<Option<String>, Error> {
        self.read(move |db| {
            db.query_row_cached(
                "SELECT coalesce(
                     (SELECT message FROM turns WHERE run_id = ?),
                     (SELECT outcome ->> 'reply' FROM sent_messages JOIN turns ON serial = turn
                      WHERE sent_messages.address = ? AND message_id = ?))",
                params![run.as_str(), Json(chat), id.as_str()],
                |row| row.get(0),
            )
        })
        .await
    }

    /// The files that came with a turn's message. `None` if the session has no such turn.
    pub async fn attachments(
        &self,
        key: &SessionKey,
        run: RunId,
    ) -> Result<Option<Vec<Attachment>>, Error> {
        let key = key.to_string();
        self.read(move |db| {
            let sql = "SELECT coalesce(request -> 'attachments', '[]') FROM turns
                WHERE run_id = ? AND session_key = ?";
            db.query_row_cached(sql, [run.as_str(), &key], |row| Ok(row.get::<_, Json<_>>(0)?.0))
                .optional()
        })
        .await
    }

    /// Owes Markdown to a chat, and records it as said in the session. The caller delivers it.
    pub async fn post_for(
        &self,
        session: SessionRow,
        to: Address,
        text: String,
    ) -> Result<DeliveryId, Error> {
        self.write(move |db| {
            let outgoing = OutgoingMessage { is_markdown: true, ..OutgoingMessage::plain(&text) };
            transcript::append(db, session, None, &[Entry::IdleOutput { text }])?;
            outbox::post(db, &to, &outgoing, true)
        })
        .await
    }
}
