//! Slows the guessing of secrets, by address.
//!
//! On this machine the owner shares an address with every guesser, and only the token tells them
//! apart. So once it has failed too often, each of its tries is checked after a pause, and only so
//! many pause at once. That would let the network guess too fast, so other addresses must wait.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use drover_web::{Slot, source};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

const MAX_FAILURES: u32 = 10;
const WINDOW: Duration = Duration::from_mins(1);
/// Past this many failing addresses, every further one is held back too.
const MAX_ADDRESSES: usize = 1024;
/// The pause before a try is checked, which is within the time that clients give a handshake.
const PAUSE: Duration = Duration::from_secs(2);
const MAX_PAUSING: usize = 512;

pub struct Throttle {
    /// Each address's failures, and when they are forgotten.
    failures: Mutex<HashMap<IpAddr, (u32, Instant)>>,
    pausing: Semaphore,
}

impl Throttle {
    pub fn new() -> Self {
        Self { failures: Mutex::default(), pausing: Semaphore::new(MAX_PAUSING) }
    }

    /// Counts a try as failed, before it is checked, so that tries at the same moment all count.
    /// The error is how long `address` is still held back.
    pub fn count(&self, address: IpAddr) -> Result<(), Duration> {
        let mut failures = self.failures.lock();
        let address = source(address);
        let now = Instant::now();
        failures.retain(|_, (_, until)| *until > now);
        if failures.len() >= MAX_ADDRESSES && !failures.contains_key(&address) {
            return Err(WINDOW);
        }
        let (count, until) = failures.entry(address).or_insert((0, now + WINDOW));
        if *count >= MAX_FAILURES {
            return Err(*until - now);
        }
        *count += 1;
        Ok(())
    }

    /// Takes back the count of a try that was right.
    pub fn forgive(&self, address: IpAddr) {
        if let Some((count, _)) = self.failures.lock().get_mut(&source(address)) {
            *count = count.saturating_sub(1);
        }
    }

    /// Returns whether the try may now be checked. Meanwhile it counts here, and not among the
    /// server's strangers, of whom a newcomer could evict it.
    pub async fn pause(&self, address: IpAddr, slot: &Slot) -> bool {
        let is_local = address.to_canonical().is_loopback();
        let Some(_pausing) = self.pausing.try_acquire().ok().filter(|_| is_local) else {
            return false;
        };
        slot.release();
        sleep(PAUSE).await;
        true
    }
}

#[cfg(test)]
mod tests {
    use drover_web::Slots;
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn ten_failures_hold_back_one_address_for_the_rest_of_a_minute() {
        let (throttle, other) = (Throttle::new(), IpAddr::from([192, 0, 2, 1]));
        let local = |last| IpAddr::from([127, 0, 0, last]);
        for attempt in 1..=10 {
            assert_eq!(throttle.count(local(attempt)), Ok(()));
            throttle.forgive(local(attempt));
            assert_eq!(throttle.count(local(attempt)), Ok(()));
        }
        assert_eq!((throttle.count(local(1)), throttle.count(other)), (Err(WINDOW), Ok(())));
        tokio::time::advance(WINDOW).await;
        assert_eq!(throttle.count(local(1)), Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn guesses_at_the_same_time_get_no_further_than_those_that_may_pause() {
        let (throttle, started) = (Throttle::new(), Instant::now());
        let (local, remote) = (IpAddr::from([127, 0, 0, 1]), IpAddr::from([192, 0, 2, 1]));
        let slot = Slots::new(1).take(local).await;
        assert!(!throttle.pause(remote, &slot).await);
        let checked = join_all((0..4 * MAX_PAUSING).map(|_| throttle.pause(local, &slot))).await;
        assert_eq!(checked.into_iter().filter(|it| *it).count(), MAX_PAUSING);
        assert_eq!(started.elapsed(), PAUSE);
    }
}
