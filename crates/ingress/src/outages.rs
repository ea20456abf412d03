//! When an account that fails is tried again, and how its owner hears of it.

use std::time::Duration;

use drover_access::OwnersChat;
use drover_delivery::{ConnectionState, backoff};
use drover_domain::Failure;
use drover_domain::chat::{Account, Address, ChannelError, Fault};
use drover_store::OutgoingMessage;
use tokio::time::{Instant, sleep};

use super::Ingress;

/// A link that lasted this long was a good one, and the next try comes at once.
const STEADY: Duration = Duration::from_secs(90);
/// An outage is worth a message after this long, and is over once a link has lasted as long.
const LASTING: Duration = Duration::from_mins(10);
/// Fewer failures than this in that time are ordinary reconnections.
const MANY_FAILURES: u32 = 5;
/// The first and the longest pause after a refusal. An hour is far within every platform's limit.
const TOKEN_PAUSES: (Duration, Duration) = (Duration::from_secs(5), Duration::from_hours(1));
/// A linked device is a person's own account, which may be banned for insisting.
const DEVICE_PAUSES: (Duration, Duration) = (Duration::from_hours(1), Duration::from_hours(24));

/// The failures of one account since it last worked for long.
#[derive(Default)]
pub struct Outage {
    began: Option<Instant>,
    failures: u32,
    in_a_row: u32,
    refusals: u32,
    is_told: bool,
}

pub struct Retry {
    pub pause: Duration,
    /// Once in each outage.
    pub tells_owner: bool,
}

impl Outage {
    /// For a try that ended with `error` after it had `lasted` so long.
    pub fn failed(&mut self, error: &ChannelError, lasted: Duration, is_device: bool) -> Retry {
        if lasted >= LASTING {
            *self = Self::default();
        }
        let age = self.began.get_or_insert_with(Instant::now).elapsed();
        self.failures += 1;
        self.in_a_row = if lasted > STEADY { 1 } else { self.in_a_row + 1 };
        let (pause, is_serious) = if error.fault == Fault::Fatal {
            let (first, longest) = if is_device { DEVICE_PAUSES } else { TOKEN_PAUSES };
            self.refusals += 1;
            (first.saturating_mul(4u32.saturating_pow(self.refusals - 1)).min(longest), true)
        } else {
            let pause = backoff(self.in_a_row, error.pause().unwrap_or_default());
            (pause, pause >= LASTING || (age >= LASTING && self.failures >= MANY_FAILURES))
        };
        Retry { pause, tells_owner: is_serious && !std::mem::replace(&mut self.is_told, true) }
    }
}

impl Ingress {
    /// Waits until an owner can be reached through another account, unless this one is back first.
    pub(super) async fn tell_owner(&self, account: &Account, text: String) {
        for tries in 1.. {
            match self.post_to_owner(account, &text).await {
                Ok(true) => return,
                Ok(false) => {}
                Err(failure) => tracing::warn!(%account, "the owner was not told: {failure}"),
            }
            sleep(backoff(tries, Duration::ZERO)).await;
            if self.accounts().state_of(account).is_none_or(|it| it == ConnectionState::Connected) {
                return;
            }
        }
    }

    async fn post_to_owner(&self, failed: &Account, text: &str) -> Result<bool, Failure> {
        let mut working = self.accounts().all();
        working.retain(|link| link.state == ConnectionState::Connected && link.account != *failed);
        if working.is_empty() {
            return Ok(false);
        }
        let pairings = self.store().pairings().await?;
        let snapshot = self.engine().snapshot();
        let Some(chat) =
            working.iter().find_map(|it| OwnersChat::on(&it.account, &snapshot, &pairings))
        else {
            return Ok(false);
        };
        self.store().post(chat.address, OutgoingMessage::plain(text), false).await?;
        Ok(true)
    }

    /// An owner's direct chat, on an account that works if there is one.
    pub(super) async fn any_owners_chat(&self) -> Option<Address> {
        let pairings = self.store().pairings().await.ok()?;
        Some(OwnersChat::any(&self.engine().snapshot(), self.accounts(), &pairings)?.address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of tries in a day of this fault, and when the owner was told.
    async fn a_day_of(fault: Fault, is_device: bool) -> (u32, Vec<u64>) {
        let (mut outage, started) = (Outage::default(), Instant::now());
        let (mut tries, mut told, error) = (0, Vec::new(), fault.because(""));
        while started.elapsed() < Duration::from_hours(24) {
            let retry = outage.failed(&error, Duration::ZERO, is_device);
            told.extend(retry.tells_owner.then(|| started.elapsed().as_secs() / 60));
            tries += 1;
            sleep(retry.pause).await;
        }
        (tries, told)
    }

    #[tokio::test(start_paused = true)]
    async fn tries_never_end_and_stay_few_and_the_owner_is_told_once() {
        assert_eq!(a_day_of(Fault::Fatal, false).await, (29, vec![0]));
        assert_eq!(a_day_of(Fault::Fatal, true).await, (4, vec![0]));
        assert_eq!(a_day_of(Fault::PASSING, false).await, (728, vec![10]));
        assert_eq!(a_day_of(Fault::Later(Duration::from_hours(12)), false).await, (2, vec![0]));
    }

    #[test]
    fn only_a_link_that_has_lasted_ends_an_outage() {
        let (mut outage, error) = (Outage::default(), Fault::Fatal.because(""));
        let told = [Duration::ZERO, STEADY * 2, LASTING].map(|it| outage.failed(&error, it, false));
        assert_eq!(told.map(|it| it.tells_owner), [true, false, true]);
    }
}
