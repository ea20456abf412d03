use drover_domain::SessionKey;
use rusqlite::{OptionalExtension, params};

use crate::columns::{Parsed, now};
use crate::{Error, Store};

/// Where a conversation's messages go, and who decided that.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binding {
    pub session: SessionKey,
    pub owner: String,
}

impl Store {
    pub async fn binding(&self, conversation: &SessionKey) -> Result<Option<Binding>, Error> {
        let conversation = conversation.to_string();
        self.read(move |db| {
            db.prepare_cached("SELECT session_key, owner FROM bindings WHERE conversation = ?")?
                .query_row([conversation], |row| {
                    Ok(Binding { session: row.get::<_, Parsed<_>>(0)?.0, owner: row.get(1)? })
                })
                .optional()
        })
        .await
    }

    pub async fn conversations_of(&self, session: &SessionKey) -> Result<Vec<SessionKey>, Error> {
        let session = session.to_string();
        self.read(move |db| {
            db.prepare_cached("SELECT conversation FROM bindings WHERE session_key = ?")?
                .query_map([session], |row| Ok(row.get::<_, Parsed<_>>(0)?.0))?
                .collect()
        })
        .await
    }

    pub async fn bind(&self, conversation: &SessionKey, binding: Binding) -> Result<(), Error> {
        let conversation = conversation.to_string();
        self.write(move |db| {
            db.prepare_cached("REPLACE INTO bindings (conversation, session_key, owner, created_at) VALUES (?, ?, ?, ?)")?
                .execute(params![conversation, binding.session.to_string(), binding.owner, now()])
                .map(drop)
        })
        .await
    }

    pub async fn unbind(&self, conversation: &SessionKey) -> Result<(), Error> {
        let conversation = conversation.to_string();
        self.write(move |db| {
            db.execute("DELETE FROM bindings WHERE conversation = ?", [conversation]).map(drop)
        })
        .await
    }
}
