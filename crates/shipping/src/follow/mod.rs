//! Polls the open pull requests, so that no public address is needed. `look` judges one, and `news`
//! tells its owner.

mod look;
mod news;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_config::Config;
use drover_domain::Failure;
use drover_forge::{Error, Forge, USUAL_POLL, poll_interval};
use drover_workspace::Worktree;
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use self::look::{Look, Trouble};
use crate::Shipping;
use crate::work::{FollowedPull, Work};

/// Another process may have shipped, and wakes nobody.
const RECOUNT: Duration = Duration::from_mins(10);
/// The owner is told after so many failed looks in a row.
const PATIENCE: u32 = 8;

struct Watch {
    due: Instant,
    /// With the config that it was made from. It holds the answers that make requests conditional.
    forge: Option<(Arc<Config>, Forge)>,
    failures: u32,
}

impl Shipping {
    /// Follows pull requests and races until the engine begins to stop.
    pub fn keep(&self) {
        let this = self.clone();
        self.engine.spawn(async move {
            let mut watches = HashMap::new();
            this.resume_races().await;
            loop {
                if let Err(failure) = Box::pin(this.round(&mut watches)).await {
                    tracing::warn!("pull requests are not being followed: {failure}");
                }
                let due =
                    watches.values().map(|it| it.due).fold(Instant::now() + RECOUNT, Ord::min);
                tokio::select! {
                    () = sleep_until(due) => {}
                    () = this.engine.store().works_change() => {}
                }
            }
        });
    }

    async fn round(&self, watches: &mut HashMap<String, Watch>) -> Result<(), Failure> {
        let (store, snapshot) = (self.engine.store(), self.engine.snapshot());
        let mut earlier = std::mem::take(watches);
        let works = store.works::<Work>().await?;
        let worktrees = if works.is_empty() { Vec::new() } else { snapshot.workspaces.worktrees() };
        for (name, work) in works {
            let Some(worktree) = worktrees.iter().find(|it| it.name == name) else {
                if snapshot.workspaces.is_gone(&name) {
                    store.remove_work(name).await?;
                }
                continue;
            };
            let Some(followed) = work.pull() else { continue };
            let pause = poll_interval(&followed.repository, &snapshot.config);
            let new = || Watch {
                due: Instant::now() + pause.min(USUAL_POLL / 4),
                forge: None,
                failures: 0,
            };
            let mut watch = earlier.remove(&name).unwrap_or_else(new);
            if watch.due <= Instant::now() {
                let pause = self.poll(worktree, followed, &mut watch, pause).await;
                watch.due = Instant::now() + pause;
            }
            watches.insert(name, watch);
        }
        Ok(())
    }

    /// Returns how long to wait for the next look.
    async fn poll(
        &self,
        worktree: &Worktree,
        followed: &FollowedPull,
        watch: &mut Watch,
        pause: Duration,
    ) -> Duration {
        let (failure, is_lasting) = match Box::pin(self.look(worktree, followed, watch)).await {
            Ok(()) => {
                watch.failures = 0;
                return pause;
            }
            Err(Trouble::Forge(Error::RateLimit { until, .. })) => {
                return pause
                    .max(Timestamp::now().duration_until(until).try_into().unwrap_or_default());
            }
            Err(Trouble::Forge(error @ (Error::Token { .. } | Error::NoToken { .. }))) => {
                // `gh` may have a new one next time.
                watch.forge = None;
                (error.into(), true)
            }
            Err(Trouble::Forge(error)) => (Failure::from(error), false),
            Err(Trouble::Other(failure)) => (failure, false),
        };
        watch.failures += 1;
        tracing::warn!(pull = followed.url, "a pull request could not be read: {failure}");
        if (is_lasting || watch.failures >= PATIENCE)
            && let Err(failure) = self.tell_of_trouble(worktree, followed, &failure).await
        {
            tracing::warn!(pull = followed.url, "its owner was not told: {failure}");
        }
        pause * watch.failures.min(PATIENCE)
    }

    async fn look(
        &self,
        worktree: &Worktree,
        followed: &FollowedPull,
        watch: &mut Watch,
    ) -> Result<(), Trouble> {
        let _alone = self.merging.lock().await;
        // What runs may be about to push.
        if self.is_busy(worktree).await? {
            return Ok(());
        }
        let config = Arc::clone(&self.engine.snapshot().config);
        let known = watch.forge.take().filter(|(own, _)| Arc::ptr_eq(own, &config));
        let forge = match known {
            Some((_, forge)) => forge,
            None => Forge::of(&followed.repository, &config, &self.helpers).await?,
        };
        let (_, forge) = watch.forge.insert((config, forge));
        let work = &Work::of(self.engine.store(), worktree).await?;
        let Some(followed) = work.pull() else { return Ok(()) };
        let pull = &forge.pull(followed.number).await?;
        Look { shipping: self, worktree, work, followed, forge, pull }.run().await
    }
}
