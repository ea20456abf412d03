use async_trait::async_trait;
use drover_domain::{Durability, Failure, History, NativeSessionId};
use rusqlite::{Transaction, params};

use crate::Store;

#[async_trait]
impl History for Store {
    async fn read(&self, conversation: &NativeSessionId) -> Result<Vec<String>, Failure> {
        let id = conversation.to_string();
        let records = Store::read(self, move |db| {
            db.prepare_cached(
                "SELECT record FROM histories WHERE conversation = ? ORDER BY position",
            )?
            .query_map([id], |row| row.get(0))?
            .collect()
        });
        Ok(records.await?)
    }

    async fn write(
        &self,
        conversation: &NativeSessionId,
        kept: usize,
        records: Vec<String>,
        durability: Durability,
    ) -> Result<(), Failure> {
        let (id, kept) = (conversation.to_string(), i64::try_from(kept).unwrap_or(i64::MAX));
        let job = move |db: &Transaction<'_>| {
            db.prepare_cached("DELETE FROM histories WHERE conversation = ? AND position >= ?")?
                .execute(params![id, kept])?;
            let mut insert = db.prepare_cached(
                "INSERT INTO histories (conversation, position, record) VALUES (?, ?, ?)",
            )?;
            records.iter().zip(kept..).try_for_each(|(record, position)| {
                insert.execute(params![id, position, record]).map(drop)
            })
        };
        if durability == Durability::Now {
            return Ok(Store::write(self, job).await?);
        }
        Ok(self.write_unsynced(job).await?)
    }
}
