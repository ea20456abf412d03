//! Slows the guessing of secrets, by address.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use tokio::time::Instant;

const MAX_FAILURES: u32 = 10;
const WINDOW: Duration = Duration::from_mins(1);
/// Past this many failing addresses, every further one is held back too.
const MAX_ADDRESSES: usize = 1024;

/// Each address's failures, and when they are forgotten.
#[derive(Default)]
pub struct Throttle(HashMap<IpAddr, (u32, Instant)>);

impl Throttle {
    /// How long `address` must still wait.
    pub fn wait(&mut self, address: IpAddr) -> Option<Duration> {
        let now = Instant::now();
        self.0.retain(|_, (_, until)| *until > now);
        match self.0.get(&source(address)) {
            Some((failures, until)) => (*failures >= MAX_FAILURES).then(|| *until - now),
            None => (self.0.len() >= MAX_ADDRESSES).then_some(WINDOW),
        }
    }

    pub fn failed(&mut self, address: IpAddr) {
        self.0.entry(source(address)).or_insert((0, Instant::now() + WINDOW)).0 += 1;
    }
}

/// A local program can pick any of millions of loopback addresses, so those count as one.
fn source(address: IpAddr) -> IpAddr {
    let address = address.to_canonical();
    if address.is_loopback() { std::net::Ipv4Addr::LOCALHOST.into() } else { address }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn ten_failures_hold_back_one_address_for_the_rest_of_a_minute() {
        let (mut throttle, other) = (Throttle::default(), IpAddr::from([192, 0, 2, 1]));
        let local = |last| IpAddr::from([127, 0, 0, last]);
        for attempt in 1..=10 {
            assert_eq!(throttle.wait(local(attempt)), None);
            throttle.failed(local(attempt));
        }
        assert_eq!((throttle.wait(local(1)), throttle.wait(other)), (Some(WINDOW), None));
        tokio::time::advance(WINDOW).await;
        assert_eq!(throttle.wait(local(1)), None);
    }
}
