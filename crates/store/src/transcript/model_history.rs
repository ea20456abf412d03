//! What a runtime has sent its model. Compaction rewrites this, and never the transcript.

use async_trait::async_trait;
use drover_domain::{Durability, Entry, Failure, History, NativeSessionId, RunId, SessionRow};
use rusqlite::{OptionalExtension, Transaction, params};

use crate::Store;

const TRANSCRIPT_ENTRIES: u32 = 2000;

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
        let id = conversation.to_string();
        let kept = i64::try_from(kept).unwrap_or(i64::MAX);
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

    async fn transcript_before(
        &self,
        run: &RunId,
        since: Option<&RunId>,
    ) -> Result<Vec<Entry>, Failure> {
        let id = run.to_string();
        let session = Store::read(self, move |db| {
            db.prepare_cached("SELECT session FROM turns WHERE run_id = ? AND session NOT NULL")?
                .query_row([id], |row| row.get(0))
                .optional()
        });
        let Some(session) = session.await? else { return Ok(Vec::new()) };
        let items = self.transcript_tail(SessionRow(session), TRANSCRIPT_ENTRIES).await?;
        let start =
            since.and_then(|run| items.iter().position(|it| it.run_id.as_ref() == Some(run)));
        let items = items.into_iter().skip(start.unwrap_or_default());
        Ok(items.take_while(|it| it.run_id.as_ref() != Some(run)).map(|it| it.entry).collect())
    }
}
