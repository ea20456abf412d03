//! Bindings, which send a conversation's messages to another session than its own.

use drover_domain::SessionKey;
use drover_domain::chat::{Address, Anchor};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Millis, Parsed, now};
use crate::{Error, Store};

/// Where a conversation's messages go, and who decided that.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binding {
    pub anchor: Anchor,
    pub session: SessionKey,
    pub owner: String,
    pub created_at: Timestamp,
}

impl Store {
    pub async fn binding(&self, anchor: Anchor) -> Result<Option<Binding>, Error> {
        self.read(move |db| {
            db.prepare_cached("SELECT * FROM bindings WHERE conversation = ?")?
                .query_row([Json(&anchor)], |row| {
                    Ok(Binding {
                        anchor: anchor.clone(),
                        session: row.get::<_, Parsed<_>>("session_key")?.0,
                        owner: row.get("owner")?,
                        created_at: row.get::<_, Millis>("created_at")?.0,
                    })
                })
                .optional()
        })
        .await
    }

    /// The session whose turn has sent this message.
    pub async fn sender_of(
        &self,
        chat: Address,
        id: drover_domain::MessageId,
    ) -> Result<Option<SessionKey>, Error> {
        self.read(move |db| {
            db.prepare_cached(
                "SELECT session_key FROM sent_messages JOIN turns ON serial = turn
                 WHERE sent_messages.address = ? AND message_id = ? AND session IS NOT NULL",
            )?
            .query_row(params![Json(chat), id.as_str()], |row| Ok(row.get::<_, Parsed<_>>(0)?.0))
            .optional()
        })
        .await
    }

    /// What is bound to this session, the newest first.
    pub async fn anchors_of(&self, session: &SessionKey) -> Result<Vec<Anchor>, Error> {
        let session = session.to_string();
        self.read(move |db| {
            db.prepare_cached(
                "SELECT conversation FROM bindings WHERE session_key = ? ORDER BY created_at DESC",
            )?
            .query_map([session], |row| Ok(row.get::<_, Json<_>>(0)?.0))?
            .collect()
        })
        .await
    }

    /// The chat that is bound to a session, else the one that last wrote to it. For a main session an
    /// owner's chat comes first, since what is said there is the owners'.
    pub async fn chat_of(&self, session: &SessionKey) -> Result<Option<Address>, Error> {
        for anchor in self.anchors_of(session).await? {
            if let Anchor::Chat(address) = anchor {
                return Ok(Some(address));
            }
        }
        let is_main = session.is_main();
        let session = session.to_string();
        self.read(move |db| {
            let last = |condition: &str| {
                let sql = format!(
                    "SELECT address FROM turns WHERE session_key = ? AND asker IS NOT NULL AND {condition}
                     ORDER BY serial DESC"
                );
                let address = |row: &rusqlite::Row<'_>| Ok(row.get::<_, Json<_>>(0)?.0);
                db.prepare_cached(&sql)?.query_row([&session], address).optional()
            };
            if !is_main {
                return last("TRUE");
            }
            match last("json_valid(request) AND request ->> '$.sender.isOwner'")? {
                // A guest's turn without this field is from when guests got there without the config's word.
                None => last("json_valid(request) AND request ->> '$.unbound' IS NOT NULL"),
                found => Ok(found),
            }
        })
        .await
    }

    pub async fn bind(
        &self,
        anchor: Anchor,
        session: &SessionKey,
        owner: &str,
    ) -> Result<(), Error> {
        let session = session.to_string();
        let owner = owner.to_owned();
        self.write(move |db| {
            db.prepare_cached("REPLACE INTO bindings (conversation, session_key, owner, created_at) VALUES (?, ?, ?, ?)")?
                .execute(params![Json(anchor), session, owner, now()])
                .map(drop)
        })
        .await
    }

    pub async fn unbind(&self, anchor: Anchor) -> Result<(), Error> {
        self.write(move |db| unbind(db, &anchor)).await
    }
}

pub(crate) fn unbind(db: &Connection, anchor: &Anchor) -> rusqlite::Result<()> {
    db.execute_cached("DELETE FROM bindings WHERE conversation = ?", [Json(anchor)]).map(drop)
}
