//! People with two ids, such as a phone number and an opaque one, who must stay one sender.

use drover_domain::PersonId;
use drover_domain::chat::{Account, Person};
use rusqlite::{Connection, OptionalExtension, params};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Parsed};
use crate::{Error, Store};

impl Store {
    /// Returns the person under the id that they were first known by, with the other as their alias.
    pub async fn identify(&self, account: &Account, person: Person) -> Result<Person, Error> {
        let account = account.clone();
        self.read(move |db| {
            // A known number that comes with another opaque id has gone to someone else.
            let pair = db
                .prepare_cached(
                    "SELECT id, alias FROM aliases
                     WHERE account = ?1 AND (id = ?2 OR alias = ?2) AND (?3 IS NULL OR ?3 IN (id, alias))",
                )?
                .query_row(
                    params![Json(&account), person.id.as_str(), person.alias.as_ref().map(PersonId::as_str)],
                    |row| row.try_into(),
                )
                .optional()?;
            let (id, alias) = match (pair, person.alias) {
                (Some((Parsed(id), Parsed(alias))), _) => (id, Some(alias)),
                (None, Some(alias)) if came_alone(db, &account, &alias)? => (alias, Some(person.id)),
                (None, alias) => (person.id, alias),
            };
            Ok(Person { id, alias, ..person })
        })
        .await
    }
}

/// Whether a pairing or a direct chat already goes by this id.
fn came_alone(db: &Connection, account: &Account, id: &PersonId) -> rusqlite::Result<bool> {
    let chat = id.as_str().parse().ok().map(|chat| Json(account.at(chat, None)));
    db.query_row_cached(
        "SELECT EXISTS (SELECT 1 FROM pairings WHERE account = ? AND sender = ?)
             OR EXISTS (SELECT 1 FROM conversations WHERE address = ?)",
        params![Json(account), id.as_str(), chat],
        |row| row.get(0),
    )
}

pub(crate) fn remember(
    db: &Connection,
    account: &Account,
    person: &Person,
) -> rusqlite::Result<()> {
    let Some(alias) = &person.alias else { return Ok(()) };
    let pair = params![Json(account), person.id.as_str(), alias.as_str()];
    db.prepare_cached(
        "DELETE FROM aliases WHERE account = ?1 AND (id IN (?2, ?3) OR alias IN (?2, ?3))",
    )?
    .execute(pair)?;
    db.prepare_cached("INSERT INTO aliases (account, id, alias) VALUES (?, ?, ?)")?
        .execute(pair)
        .map(drop)
}
