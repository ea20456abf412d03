//! Messages from chats, from their arrival until each is a turn or has been answered.

use drover_domain::RunId;
use drover_domain::chat::{Account, Address, Message};
use drover_domain::clock::steady_now;
use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, OptionalExtension, params};

use crate::chats::{aliases, conversations, outbox, pairings};
use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Millis, Parsed, now};
use crate::{Error, OutgoingMessage, Store};

/// How long a message's id is remembered. No catching up reaches back more than half of that.
pub const INBOX_RETENTION: SignedDuration = SignedDuration::from_hours(14 * 24);

/// What is to become of a message that has just arrived.
#[derive(Debug)]
pub enum Reception {
    Admit,
    Ignore,
    Refuse(OutgoingMessage),
    /// The sender may ask to be let in with this code, and is told so in this message.
    Pair(String, OutgoingMessage),
}

#[derive(Debug, Clone)]
pub struct Waiting {
    pub run_id: RunId,
    /// `None` if its record is damaged.
    pub message: Option<Message>,
    pub received_at: Timestamp,
}

impl Store {
    /// Records the messages that are new. `heard` is their account, if it has nothing to catch up.
    pub async fn receive(
        &self,
        messages: Vec<(Message, Reception)>,
        heard: Option<Account>,
    ) -> Result<(), Error> {
        self.write(move |db| {
            for (message, reception) in &messages {
                receive(db, message, reception)?;
            }
            heard.map_or(Ok(()), |account| conversations::heard(db, &account))
        })
        .await?;
        self.wakeups.inbox.notify_one();
        self.wakeups.outbox.notify_one();
        Ok(())
    }

    /// Returns when this process may have added to the inbox. For one listener.
    pub async fn inbox_grows(&self) {
        self.wakeups.inbox.notified().await;
    }

    pub async fn waiting_chats(&self) -> Result<Vec<Address>, Error> {
        self.addresses("SELECT DISTINCT address FROM inbox WHERE message IS NOT NULL").await
    }

    /// The oldest messages that wait in this chat.
    pub async fn waiting_messages(
        &self,
        address: &Address,
        limit: u32,
    ) -> Result<Vec<Waiting>, Error> {
        let address = Json(address.clone());
        self.read(move |db| {
            db.prepare_cached(
                "SELECT run_id, message, at FROM inbox
             WHERE address = ? AND message IS NOT NULL ORDER BY serial LIMIT ?",
            )?
            .query_map(params![address, limit], |row| {
                Ok(Waiting {
                    run_id: row.get::<_, Parsed<_>>(0)?.0,
                    message: row.get(1).ok().map(|Json(message)| message),
                    received_at: row.get::<_, Millis>(2)?.0,
                })
            })?
            .collect()
        })
        .await
    }

    /// Ends the wait of a message that will be no turn.
    pub async fn dismiss(
        &self,
        run: RunId,
        answer: Option<(Address, OutgoingMessage)>,
    ) -> Result<(), Error> {
        self.write(move |db| {
            taken(db, &run)?;
            answer
                .map_or(Ok(()), |(to, outgoing)| outbox::post(db, &to, &outgoing, false).map(drop))
        })
        .await?;
        self.wakeups.outbox.notify_one();
        Ok(())
    }

    /// Ends the wait of a message that was not meant for us.
    pub async fn pass_over(&self, run: RunId) -> Result<(), Error> {
        let sql = "UPDATE inbox SET message = NULL, digest = NULL WHERE run_id = ?";
        self.write(move |db| db.execute_cached(sql, [run.as_str()]).map(drop)).await
    }

    /// Puts a message in the place of the waiting one that it was, and of the `others` that it now holds.
    pub async fn join(&self, message: Message, others: Vec<RunId>) -> Result<(), Error> {
        self.write(move |db| {
            db.execute_cached(
                "UPDATE inbox SET message = ? WHERE run_id = ? AND message IS NOT NULL",
                params![Json(&message), message.run_id().as_str()],
            )?;
            let first = message.run_id();
            for run in others.iter().chain([&first]) {
                let sql = "UPDATE inbox SET first_piece = ? WHERE run_id = ?";
                db.execute_cached(sql, [first.as_str(), run.as_str()])?;
            }
            others.iter().try_for_each(|run| taken(db, run))
        })
        .await
    }

    /// Whether this is one of several pieces that were joined, and then found not to be meant for us.
    pub async fn is_piece_passed_over(&self, run: RunId) -> Result<bool, Error> {
        self.read(move |db| is_piece_passed_over(db, &run)).await
    }

    /// How many messages of this message's sender have no outcome yet, plus the answers that wait for its
    /// chat. `None` if it has been received before.
    pub async fn backlog(&self, message: &Message) -> Result<Option<u32>, Error> {
        let address = Json(message.conversation.address.clone());
        let sender = message.sender.id.to_string();
        let run = message.run_id();
        self.read(move |db| {
            db.prepare_cached(
                "SELECT (SELECT count(*) FROM inbox INDEXED BY inbox_waiting WHERE message IS NOT NULL AND sender = ?2)
                      + (SELECT count(*) FROM turns INDEXED BY turns_unfinished WHERE outcome IS NULL AND asker = ?2)
                      + (SELECT count(*) FROM outbox WHERE state = 'pending' AND address = ?1)
                 WHERE NOT EXISTS (SELECT 1 FROM inbox WHERE run_id = ?3)",
            )?
            .query_row(params![address, sender, run.as_str()], |row| row.get(0))
            .optional()
        })
        .await
    }

    /// Drops what is done with and older than [`INBOX_RETENTION`].
    pub async fn forget_old_messages(&self) -> Result<(), Error> {
        self.write(|db| {
            let before = [(steady_now() - INBOX_RETENTION).as_millisecond()];
            db.execute_cached("DELETE FROM inbox WHERE message IS NULL AND at < ?", before)?;
            db.execute_cached("DELETE FROM outbox WHERE turn IS NULL AND state IN ('sent', 'discarded') AND queued_at < ?", before).map(drop)
        })
        .await
    }
}

/// How long after a message its edit may still arrive before it.
const MAX_OVERTAKING: jiff::SignedDuration = jiff::SignedDuration::from_hours(1);

fn receive(db: &Connection, message: &Message, reception: &Reception) -> rusqlite::Result<()> {
    let address = &message.conversation.address;
    let is_admitted = matches!(reception, Reception::Admit);
    let added = db
        .prepare_cached(
            "INSERT OR IGNORE INTO inbox (run_id, address, alias, sender, message, digest, at) VALUES (?, ?, ?, ?, ?, ?, ?)",
        )?
        .execute(params![
            message.run_id().as_str(), Json(address), message.alias, message.sender.id.as_str(),
            is_admitted.then_some(Json(message)), is_admitted.then(|| message.digest()), now()
        ])?;
    if added == 0 || matches!(reception, Reception::Ignore) {
        return Ok(());
    }
    aliases::remember(db, &address.account, &message.sender)?;
    if let Some(original) = message.edits.as_ref().filter(|_| is_admitted) {
        compare_with_original(db, message, original)?;
    }
    let outgoing = match reception {
        Reception::Admit => return conversations::remember(db, &message.conversation),
        Reception::Refuse(outgoing) => outgoing,
        Reception::Pair(code, outgoing) if pairings::request(db, message, code)? => outgoing,
        Reception::Pair(..) | Reception::Ignore => return Ok(()),
    };
    outbox::post(db, address, outgoing, false).map(drop)
}

/// An edit stays in the inbox only if it changes the text of a message that was meant for us. One that
/// was not meant for us comes in now, as if it were new. Platforms also report a reaction as an edit.
fn compare_with_original(db: &Connection, edit: &Message, identity: &str) -> rusqlite::Result<()> {
    let original = edit.run_id_of(identity);
    if is_piece_passed_over(db, &original)? {
        return Ok(());
    }
    let sql = "SELECT digest FROM inbox WHERE run_id = ?";
    let known = db
        .query_row_cached(sql, [original.as_str()], |row| row.get::<_, Option<String>>(0))
        .optional()?;
    let is_recent =
        edit.dated.is_some_and(|it| Timestamp::now().duration_since(it) < MAX_OVERTAKING);
    match known {
        // It may have been run, and forgotten since.
        None if !is_recent => {}
        None | Some(None) => {
            db.execute_cached("DELETE FROM inbox WHERE run_id = ?", [original.as_str()])?;
            let identity = identity.to_owned();
            let message = Message { identity, edits: None, is_late_version: true, ..edit.clone() };
            receive(db, &message, &Reception::Admit)?;
        }
        Some(Some(digest)) => {
            let sql = "UPDATE inbox SET digest = ?, message = iif(?, json_set(message, '$.mentionsUs', json('true')), message)
                       WHERE run_id = ?";
            db.execute_cached(sql, params![edit.digest(), edit.mentions_us, original.as_str()])?;
            // A message from before the upgrade has an empty one, so nothing shows that it has changed.
            if !digest.is_empty() && digest != edit.digest() {
                return Ok(());
            }
        }
    }
    taken(db, &edit.run_id())
}

fn is_piece_passed_over(db: &Connection, run: &RunId) -> rusqlite::Result<bool> {
    db.prepare_cached(
        "SELECT 1 FROM inbox piece JOIN inbox first ON first.run_id = piece.first_piece
         WHERE piece.run_id = ? AND first.digest IS NULL",
    )?
    .exists([run.as_str()])
}

pub(crate) fn taken(db: &Connection, run: &RunId) -> rusqlite::Result<()> {
    db.prepare_cached("UPDATE inbox SET message = NULL WHERE run_id = ?")?
        .execute([run.as_str()])
        .map(drop)
}
