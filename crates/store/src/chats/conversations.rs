//! What is known of chats themselves: where people write, how far we have heard, what has moved.

use drover_domain::chat::{Account, Address, Anchor, Conversation, Downtime};
use drover_domain::clock::steady_now;
use drover_domain::{ChatId, RunId};
use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, OptionalExtension, params};

use crate::sessions::bindings;
use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Millis, Parsed, now};
use crate::{Error, INBOX_RETENTION, Store};

/// Platforms deliver out of order, and their clocks are not ours.
const OVERLAP: SignedDuration = SignedDuration::from_mins(5);
const MAX_CAUGHT_UP: u32 = 100;

impl Store {
    pub async fn downtime(&self, account: &Account) -> Result<Option<Downtime>, Error> {
        let account = Json(account.clone());
        self.read(move |db| {
            let times = db.query_row_cached("SELECT first_at, heard_at FROM links WHERE account = ?", [&account], |row| row.try_into());
            let Some((Millis(first), Millis(heard))) = times.optional()? else { return Ok(None) };
            let conversations = db
                .prepare_cached("SELECT conversation FROM conversations WHERE account = ? ORDER BY active_at DESC LIMIT ?")?
                .query_map(params![account, MAX_CAUGHT_UP], |row| Ok(row.get::<_, Json<_>>(0)?.0))?
                .collect::<Result<_, _>>()?;
            let bound_threads = db
                .prepare_cached(
                    "SELECT conversation FROM bindings
                     WHERE conversation -> 'account' = ? AND conversation ->> 'thread' IS NOT NULL
                     ORDER BY created_at DESC LIMIT ?",
                )?
                .query_map(params![account, MAX_CAUGHT_UP], |row| Ok(row.get::<_, Json<_>>(0)?.0))?
                .collect::<Result<_, _>>()?;
            // A time to come is from a clock that has since been put right, and says nothing.
            let heard = if heard > Timestamp::now() { first } else { heard };
            let since = (heard - OVERLAP).max(first).max(steady_now() - INBOX_RETENTION / 2);
            Ok(Some(Downtime { since, conversations, bound_threads }))
        })
        .await
    }

    /// Whether this run is the first to ask in a thread, also if it asks again.
    pub async fn is_first_in(&self, thread: &Address, run: RunId) -> Result<bool, Error> {
        let thread = Json(thread.clone());
        self.write_unsynced(move |db| {
        db.prepare_cached(
                "UPDATE conversations SET first_run = ?1 WHERE address = ?2 AND coalesce(first_run, ?1) = ?1",
        )?
        .execute(params![run.as_str(), thread])
        .map(|changed| changed > 0)
    })
    .await
    }

    pub async fn bookmark(&self, account: &Account) -> Result<Option<String>, Error> {
        let account = Json(account.clone());
        self.read(move |db| {
            db.query_row_cached(
                "SELECT bookmark FROM bookmarks WHERE account = ?",
                [account],
                |row| row.get(0),
            )
            .optional()
        })
        .await
    }

    pub async fn set_bookmark(&self, account: &Account, bookmark: String) -> Result<(), Error> {
        let account = Json(account.clone());
        self.write(move |db| {
            db.prepare_cached("REPLACE INTO bookmarks (account, bookmark) VALUES (?, ?)")?
                .execute(params![account, bookmark])
                .map(drop)
        })
        .await
    }

    /// Ends a chat's binding, and no longer looks there for missed messages.
    pub async fn forget_chat(&self, address: Address) -> Result<(), Error> {
        self.write(move |db| {
            db.execute_cached("DELETE FROM conversations WHERE address = ?", [Json(&address)])?;
            bindings::unbind(db, &Anchor::Chat(address))
        })
        .await
    }

    /// Gives a chat's binding, and all that is on its way there, to its new id.
    pub async fn move_chat(&self, from: Address, to: ChatId) -> Result<(), Error> {
        self.write(move |db| {
            let new = Json(Address { chat: to, ..from.clone() });
            let old = Json(&from);
            db.execute_cached(
                "INSERT OR IGNORE INTO moves (address, former) VALUES (?, ?)",
                params![new, from.chat.as_str()],
            )?;
            for sql in [
                "UPDATE OR IGNORE bindings SET conversation = ? WHERE conversation = ?",
                "UPDATE outbox SET address = ? WHERE address = ? AND state = 'pending'",
            ] {
                db.execute_cached(sql, params![new, old])?;
            }
            Ok(())
        })
        .await
    }

    /// The id that the chat had before it moved.
    pub async fn former_id(&self, address: &Address) -> Result<Option<ChatId>, Error> {
        let chat = Json(Address { thread: None, ..address.clone() });
        self.read(move |db| {
            db.prepare_cached("SELECT former FROM moves WHERE address = ?")?
                .query_row([chat], |row| Ok(row.get::<_, Parsed<_>>(0)?.0))
                .optional()
        })
        .await
    }
}

pub(crate) fn remember(db: &Connection, conversation: &Conversation) -> rusqlite::Result<()> {
    let address = &conversation.address;
    db.prepare_cached("INSERT INTO conversations (address, account, conversation, active_at) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT DO UPDATE SET conversation = ?3, active_at = ?4")?
        .execute(params![Json(address), Json(&address.account), Json(conversation), now()])
        .map(drop)
}

pub(crate) fn heard(db: &Connection, account: &Account) -> rusqlite::Result<()> {
    db.prepare_cached(
        "INSERT INTO links (account, first_at, heard_at) VALUES (?1, ?2, ?3)
         ON CONFLICT DO UPDATE SET heard_at = ?3",
    )?
    .execute(params![Json(account), now(), steady_now().as_millisecond()])
    .map(drop)
}
