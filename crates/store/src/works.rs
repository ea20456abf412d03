//! A JSON record for each worktree, whose type is its user's.

use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::Json;
use crate::{Error, Store};

impl Store {
    pub async fn work<T>(&self, worktree: &str) -> Result<T, Error>
    where
        T: DeserializeOwned + Default + Send + 'static,
    {
        let worktree = worktree.to_owned();
        self.read(move |db| read(db, &worktree)).await
    }

    /// Each with its worktree's name. A damaged one is left out.
    pub async fn works<T: DeserializeOwned + Send + 'static>(
        &self,
    ) -> Result<Vec<(String, T)>, Error> {
        self.read(|db| {
            let mut all = db.prepare_cached("SELECT worktree, record FROM works ORDER BY rowid")?;
            let rows = all.query_map([], |row| Ok((row.get(0)?, row.get::<_, Json<_>>(1)?.0)))?;
            Ok(rows.flatten().collect())
        })
        .await
    }

    /// Reads, changes and writes the record in one commit.
    pub async fn edit_work<T>(
        &self,
        worktree: &str,
        edit: impl FnOnce(&mut T) + Send + 'static,
    ) -> Result<(), Error>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        let worktree = worktree.to_owned();
        self.write(move |db| {
            let mut record = read(db, &worktree)?;
            edit(&mut record);
            db.execute_cached(
                "INSERT INTO works VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2",
                params![worktree, Json(record)],
            )
        })
        .await?;
        self.wakeups.works.notify_one();
        Ok(())
    }

    pub async fn remove_work(&self, worktree: String) -> Result<(), Error> {
        self.write(|db| {
            db.execute_cached("DELETE FROM works WHERE worktree = ?", [worktree]).map(drop)
        })
        .await
    }

    /// Returns when this process may have changed a record. For one listener.
    pub async fn works_change(&self) {
        self.wakeups.works.notified().await;
    }
}

fn read<T: DeserializeOwned + Default>(db: &Connection, worktree: &str) -> rusqlite::Result<T> {
    let sql = "SELECT record FROM works WHERE worktree = ?";
    let record = db.query_row_cached(sql, [worktree], |row| row.get(0)).optional()?;
    Ok(record.map(|Json(record)| record).unwrap_or_default())
}
