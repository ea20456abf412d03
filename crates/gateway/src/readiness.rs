//! Whether the gateway can do its work, and the watch that it keeps on that.

use std::time::Duration;

use drover_delivery::ConnectionState;
use drover_domain::{Failure, FailureKind};
use drover_process::Lease;
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::access::Keyring;
use crate::events;
use crate::state::State;

const INTERVAL: Duration = Duration::from_millis(500);

pub struct Readiness {
    /// The gateway's lock. Anyone may ask for a check, so they go one at a time.
    lease: Mutex<Lease>,
}

impl Readiness {
    pub fn new(lease: Lease) -> Self {
        Self { lease: Mutex::new(lease) }
    }

    /// Names the parts that are out of order, after mending what can be mended. No path is named.
    pub async fn failing(&self, state: &State) -> Vec<&'static str> {
        let lease = self.lease.lock().await;
        let parts = [
            ("stopping", state.draining.is_cancelled()),
            ("database", state.engine.store().check_writable().await.is_err()),
            ("lock", lease.renew().is_err() || lease.is_lost()),
            ("tokens", state.with_keyring(Keyring::is_empty)),
        ];
        parts.into_iter().filter_map(|(name, is_failing)| is_failing.then_some(name)).collect()
    }

    /// Returns when this process cannot go on: with `Ok` if a new one in its place could.
    pub async fn watch(&self, state: &State) -> Result<(), Failure> {
        let store = state.engine.store();
        let mut unreachable = Vec::new();
        let mut was_kept = true;
        loop {
            sleep(INTERVAL).await;
            let kept = store.keep_in_place().await;
            if self.lease.lock().await.is_lost() {
                return Err(FailureKind::Busy.because(
                    "This gateway's lock was removed, and another gateway has taken its state \
                     folder. Use that one; `drover gateway status` shows it.",
                ));
            }
            match &kept {
                Err(error @ drover_store::Error::Replaced { .. }) => {
                    tracing::error!("starting again: {error}");
                    return Ok(());
                }
                Err(error) if was_kept => tracing::error!("{error}"),
                _ => {}
            }
            was_kept = kept.is_ok();

            // Clients hear of an account that fails or recovers now, and not within a minute.
            let mut links = state.services().accounts.all();
            links.retain(|link| link.state != ConnectionState::Connected && link.problem.is_some());
            if links != unreachable {
                unreachable = links;
                events::health(state).await;
            }
        }
    }
}
