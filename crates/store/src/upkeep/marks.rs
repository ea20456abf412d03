//! Cheap values that differ whenever something has changed, for a caller that cannot be told.

use crate::{Error, Store};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ChangeMarks {
    /// For anything that another process writes.
    pub by_others: i64,
    /// For pairings, and for deliveries that have run into trouble.
    pub chats: String,
    /// For jobs and their runs.
    pub jobs: u64,
}

impl Store {
    pub async fn change_marks(&self) -> Result<ChangeMarks, Error> {
        let jobs = self.wakeups.job_changes.load(std::sync::atomic::Ordering::Relaxed);
        self.read(move |db| {
            let chats = "SELECT concat_ws(' ',
                (SELECT group_concat(sender || coalesce(code, '')) FROM pairings),
                (SELECT count(*) || '+' || total(serial * length(state || error)) FROM outbox
                 WHERE error IS NOT NULL AND state IN ('pending', 'failed', 'unknown')))";
            Ok(ChangeMarks {
                jobs,
                by_others: db.pragma_query_value(None, "data_version", |row| row.get(0))?,
                chats: db.prepare_cached(chats)?.query_row([], |row| row.get(0))?,
            })
        })
        .await
    }
}
