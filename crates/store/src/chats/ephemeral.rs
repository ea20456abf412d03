//! Sent messages that must be removed or replaced later, even after a crash.

use drover_domain::chat::{Address, Post};
use drover_domain::{ApprovalId, MessageId, RunId};
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::sqlite::columns::{Json, Parsed};
use crate::{Error, Store};

/// A message that is only true for a while: a preview, or a request with its buttons.
#[derive(Debug, Clone)]
pub struct EphemeralMessage {
    pub address: Address,
    pub id: MessageId,
    /// The post that replaces the message when it is taken down. Without one, the message is deleted.
    pub replacement: Option<Post>,
    /// A gateway keeps the message if it goes on with its subject.
    pub subject: Option<Subject>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    Run(RunId),
    Request {
        id: ApprovalId,
        /// Which of a request's questions it shows.
        index: usize,
        numbering: Option<Numbering>,
    },
}

/// The numbers that stand for a card's buttons, in a chat that cannot show those.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Numbering {
    pub first: usize,
    /// The data of each button.
    pub buttons: Vec<String>,
    pub since: Timestamp,
}

impl Store {
    pub async fn add_ephemeral(
        &self,
        EphemeralMessage { address, id, replacement, subject }: EphemeralMessage,
    ) -> Result<(), Error> {
        self.write(move |db| {
            db.prepare_cached(
                "REPLACE INTO placards (address, message_id, epitaph, subject) VALUES (?, ?, ?, ?)",
            )?
            .execute(params![Json(address), id.as_str(), replacement.map(Json), subject.map(Json)])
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
            db.prepare_cached("SELECT address, message_id, epitaph, subject FROM placards")?
                .query_map([], |row| {
                    let (Json(address), Parsed(id), replacement, subject): (
                        _,
                        _,
                        Option<Json<_>>,
                        Option<Json<_>>,
                    ) = row.try_into()?;
                    Ok(EphemeralMessage {
                        address,
                        id,
                        replacement: replacement.map(|it| it.0),
                        subject: subject.map(|it| it.0),
                    })
                })?
                .collect()
        })
        .await
    }
}
