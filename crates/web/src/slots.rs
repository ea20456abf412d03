//! Room for a limited number of callers who have not yet shown who they are.
//!
//! If newcomers had to wait for a free slot, strangers could keep everyone out by saying nothing.
//! So a newcomer takes the oldest slot of the address that has the most.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use axum::http::Extensions;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

/// However fast others come, a caller has this long to show its secret.
const LEAST_STAY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Slots(Arc<Mutex<Table>>);

struct Table {
    capacity: usize,
    issued: u64,
    /// The oldest first.
    taken: BTreeMap<u64, Taker>,
}

struct Taker {
    source: IpAddr,
    since: Instant,
    evicted: CancellationToken,
}

/// Every request that [`serve`](crate::serve) hands on has that of its connection among its
/// extensions. It is free again when the last copy is dropped.
#[derive(Clone)]
pub struct Slot(Arc<Claim>);

struct Claim {
    slots: Slots,
    number: u64,
    evicted: CancellationToken,
}

impl Slots {
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(Table { capacity, issued: 0, taken: BTreeMap::new() })))
    }

    pub async fn take(&self, from: IpAddr) -> Slot {
        loop {
            let taken = self.0.lock().take(source(from));
            match taken {
                Ok((number, evicted)) => {
                    return Slot(Arc::new(Claim { slots: self.clone(), number, evicted }));
                }
                Err(later) => sleep_until(later).await,
            }
        }
    }
}

impl Table {
    /// The error says when to try again.
    fn take(&mut self, source: IpAddr) -> Result<(u64, CancellationToken), Instant> {
        let now = Instant::now();
        if self.taken.len() >= self.capacity
            && let Some((&number, taker)) = self.next_to_go()
        {
            if now < taker.since + LEAST_STAY {
                return Err(taker.since + LEAST_STAY);
            }
            taker.evicted.cancel();
            self.taken.remove(&number);
        }
        let evicted = CancellationToken::new();
        self.issued += 1;
        self.taken.insert(self.issued, Taker { source, since: now, evicted: evicted.clone() });
        Ok((self.issued, evicted))
    }

    fn next_to_go(&self) -> Option<(&u64, &Taker)> {
        let mut counts = HashMap::<IpAddr, usize>::new();
        self.taken.values().for_each(|taker| *counts.entry(taker.source).or_default() += 1);
        let most = counts.values().max();
        self.taken.iter().find(|(_, taker)| counts.get(&taker.source) == most)
    }
}

impl Slot {
    /// For a caller who has shown its secret: it no longer counts, and is never evicted.
    pub fn release(&self) {
        self.0.release();
    }

    /// Releases that of a request's connection.
    pub fn release_in(extensions: &Extensions) {
        if let Some(slot) = extensions.get::<Self>() {
            slot.release();
        }
    }

    /// `None` if a newcomer needs the slot before `work` is done.
    pub async fn unless_evicted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.0.evicted.run_until_cancelled(work).await
    }
}

impl Claim {
    fn release(&self) {
        self.slots.0.lock().taken.remove(&self.number);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.release();
    }
}

/// The addresses that one machine can pick at will count as one: loopback's, and an IPv6 network's.
pub fn source(address: IpAddr) -> IpAddr {
    let address = address.to_canonical();
    if address.is_loopback() {
        return Ipv4Addr::LOCALHOST.into();
    }
    match address {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        IpAddr::V4(_) => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_newcomer_takes_the_oldest_slot_of_the_busiest_address() {
        let slots = Slots::new(3);
        let started = Instant::now();
        let take = async |address: &str| slots.take(address.parse().unwrap()).await;
        let known = take("2001:db8::1").await;
        known.release();
        let alone = take("192.0.2.1").await;
        let first = take("2001:db8::2").await;
        let second = take("2001:db8::3").await;
        let newcomer = take("192.0.2.2").await;
        assert_eq!(started.elapsed(), LEAST_STAY);
        let evicted = [known, alone, first, second, newcomer].map(|it| it.0.evicted.is_cancelled());
        assert_eq!(evicted, [false, false, true, false, false]);
        assert!(slots.0.lock().taken.is_empty());
    }
}
