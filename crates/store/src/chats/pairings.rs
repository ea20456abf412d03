//! Strangers who have asked to be let in, and those who were.

use std::path::Path;

use drover_domain::PersonId;
use drover_domain::chat::{Account, Address, Message};
use drover_domain::text::excerpt;
use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, OpenFlags, params};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Millis, Parsed, now};
use crate::{Error, Store};

const CODE_LIFE: SignedDuration = SignedDuration::from_hours(1);
const MAX_PENDING: u32 = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pairing {
    /// The person's direct chat with the bot.
    pub address: Address,
    pub sender: PersonId,
    pub name: String,
    /// `None` once approved.
    pub code: Option<String>,
    /// Whether the person was the first to be let in, while the config named no owner.
    pub is_owner: bool,
    pub created_at: Timestamp,
}

impl Pairing {
    /// Whether nobody has been let in, which is when [`Store::approve_pairing`] can make an owner.
    pub fn is_next_the_first(all: &[Self]) -> bool {
        all.iter().all(|it| it.code.is_some())
    }
}

impl Store {
    /// The approved pairings, and the requests that have not expired.
    pub async fn pairings(&self) -> Result<Vec<Pairing>, Error> {
        self.read(|db| {
            db.prepare_cached(
                "SELECT * FROM pairings WHERE code IS NULL OR created_at >= ? ORDER BY created_at",
            )?
            .query_map([oldest_valid()], |row| {
                Ok(Pairing {
                    address: row.get::<_, Json<_>>("address")?.0,
                    sender: row.get::<_, Parsed<_>>("sender")?.0,
                    name: row.get("name")?,
                    code: row.get("code")?,
                    is_owner: row.get("is_owner")?,
                    created_at: row.get::<_, Millis>("created_at")?.0,
                })
            })?
            .collect()
        })
        .await
    }

    /// Lets a person in. Returns whether they became the owner, which the first does if they `may_own`.
    pub async fn approve_pairing(&self, pairing: &Pairing, may_own: bool) -> Result<bool, Error> {
        let account = Json(pairing.address.account.clone());
        let sender = pairing.sender.to_string();
        self.write(move |db| {
            db.query_row_cached(
                "UPDATE pairings SET code = NULL, is_owner = ? AND NOT EXISTS (SELECT 1 FROM pairings WHERE code IS NULL)
                 WHERE account = ? AND sender = ? RETURNING is_owner",
                params![may_own, account, sender],
                |row| row.get(0),
            )
        })
        .await
    }

    /// Lets in a person who was paired elsewhere.
    pub async fn add_pairing(&self, address: Address, sender: PersonId) -> Result<(), Error> {
        self.write(move |db| {
        db.execute_cached(
                "INSERT INTO pairings (account, sender, name, address, created_at) VALUES (?, ?, '', ?, ?)
                 ON CONFLICT DO UPDATE SET code = NULL",
            params![Json(&address.account), sender.as_str(), Json(&address), now()],
        )
        .map(drop)
    })
    .await
    }

    pub async fn remove_pairing(&self, account: Account, sender: PersonId) -> Result<(), Error> {
        self.write(move |db| {
            db.execute_cached(
                "DELETE FROM pairings WHERE account = ? AND sender = ?",
                params![Json(account), sender.as_str()],
            )
            .map(drop)
        })
        .await
    }
}

/// The channel, the account and the id of each person in OpenClaw's own database. It is only read.
pub fn paired_in_openclaw(database: &Path) -> Result<Vec<[String; 3]>, Error> {
    let read = || {
        let db = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        if !db.table_exists(None, "channel_pairing_allow_entries")? {
            return Ok(Vec::new());
        }
        db.prepare_cached(
            "SELECT channel_key, account_id, entry FROM channel_pairing_allow_entries",
        )?
        .query_map([], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?]))?
        .collect::<rusqlite::Result<_>>()
    };
    read().map_err(|error| Error::at(database, error))
}

fn oldest_valid() -> i64 {
    (Timestamp::now() - CODE_LIFE).as_millisecond()
}

/// Stores a pairing request. Returns `false` if the sender has a code already, or too many others have.
pub(crate) fn request(db: &Connection, message: &Message, code: &str) -> rusqlite::Result<bool> {
    let address = &message.conversation.address;
    let sender = &message.sender;
    db.execute_cached(
        "DELETE FROM pairings WHERE code IS NOT NULL AND created_at NOT BETWEEN ? AND ?",
        [oldest_valid(), now()],
    )?;
    db.execute_cached(
        "INSERT OR IGNORE INTO pairings (account, sender, name, address, code, created_at)
         SELECT ?1, ?2, ?3, ?4, ?5, ?6 WHERE (SELECT count(code) FROM pairings WHERE account = ?1) < ?7",
        params![Json(&address.account), sender.id.as_str(), excerpt(&sender.name, 64), Json(address), code, now(), MAX_PENDING],
    )
    .map(|added| added > 0)
}
