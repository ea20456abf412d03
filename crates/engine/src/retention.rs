//! `session.retention`. Unless that is set, nothing is deleted.

use std::sync::Arc;
use std::time::Duration;

use drover_config::{Retention, StatePaths};
use drover_domain::clock::steady_now;
use drover_domain::{Failure, SessionRow};
use drover_store::Store;
use jiff::SignedDuration;

use crate::locks::Locks;
use crate::services::Services;

const PAUSE: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
pub struct Forgotten {
    pub turns: usize,
    pub sessions: usize,
}

pub async fn forget(
    store: &Store,
    paths: &StatePaths,
    retention: Retention,
) -> Result<Forgotten, Failure> {
    let age = |days| {
        steady_now().checked_sub(SignedDuration::from_hours(24 * i64::from(u16::from(days)))).ok()
    };
    let by_count = match retention.max_turns {
        Some(count) => store.admission_before_last(count.get()).await?,
        None => None,
    };
    let mut forgotten = Forgotten::default();
    let Some(horizon) = retention.days.and_then(age).max(by_count) else { return Ok(forgotten) };
    while let count @ 1.. = store.forget_turns(horizon).await? {
        forgotten.turns += count;
    }
    let locks = Locks(paths.locks());
    let mut after = SessionRow(0);
    loop {
        let spent = store.spent_sessions(horizon, after).await?;
        let Some((last, _)) = spent.last() else { return Ok(forgotten) };
        after = *last;
        let free = spent.into_iter().filter(|(_, key)| locks.holder(key).is_none());
        forgotten.sessions +=
            store.forget_sessions(horizon, free.map(|(row, _)| row).collect()).await?;
    }
}

pub async fn keep(services: Arc<Services>) {
    loop {
        tokio::time::sleep(PAUSE).await;
        services.folders.drop_kept_files().await;
        if let Err(error) = services.store.index_turns().await {
            tracing::warn!(%error, "turns were not indexed, and the next search does that");
        }
        let retention = services.snapshot().config.session.retention;
        if let Err(failure) = forget(&services.store, &services.paths, retention).await {
            tracing::warn!("old turns were not deleted: {failure}");
        }
    }
}
