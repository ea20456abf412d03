//! Sent messages that must be removed or replaced later, even after a crash.

use drover_domain::MessageId;
use drover_domain::chat::{Address, Post};
use rusqlite::params;

use crate::sqlite::columns::{Json, Parsed};
use crate::{Error, Store};

/// A message that is only true while this process lives: a preview, or a request with its buttons.
#[derive(Debug, Clone)]
pub struct EphemeralMessage {
    pub address: Address,
    pub id: MessageId,
    /// The post that replaces the message when it is taken down. Without one, the message is deleted.
    pub replacement: Option<Post>,
}

impl Store {
    pub async fn add_ephemeral(
        &self,
        EphemeralMessage { address, id, replacement }: EphemeralMessage,
    ) -> Result<(), Error> {
        self.write(move |db| {
            db.prepare_cached(
                "REPLACE INTO placards (address, message_id, epitaph) VALUES (?, ?, ?)",
            )?
            .execute(params![Json(address), id.as_str(), replacement.map(Json)])
            .map(drop)
        })
        .await
    }

    pub async fn remove_ephemeral(
        &self,
        EphemeralMessage { address, id, .. }: EphemeralMessage,
    ) -> Result<(), Error> {
        self.write(move |db| {
            db.prepare_cached("DELETE FROM placards WHERE address = ? AND message_id = ?")?
                .execute(params![Json(address), id.as_str()])
                .map(drop)
        })
        .await
    }

    pub async fn ephemeral_messages(&self) -> Result<Vec<EphemeralMessage>, Error> {
        self.read(|db| {
            db.prepare("SELECT address, message_id, epitaph FROM placards")?
                .query_map([], |row| {
                    let (Json(address), Parsed(id), replacement): (_, _, Option<Json<_>>) =
                        row.try_into()?;
                    Ok(EphemeralMessage { address, id, replacement: replacement.map(|it| it.0) })
                })?
                .collect()
        })
        .await
    }
}
