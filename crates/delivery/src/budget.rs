//! How often a chat's previews may be edited. Answers and cards never wait here, but they use up the
//! same rate, so the previews wait the longer for them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use drover_domain::ChatId;
use drover_domain::chat::{Account, Address, ChannelError, ChatKind, EditRate, Fault};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// A platform forgets a burst within a minute.
const MAX_DEBT: Duration = Duration::from_mins(1);
/// For this long after the platform has asked for a pause, previews are edited half as often.
const SLOW_SPELL: Duration = Duration::from_mins(5);

/// An account, and the chat unless the platform counts all together.
type Scope = (Account, Option<ChatId>);

/// A chat has a budget only while it has a preview.
#[derive(Default)]
pub struct Budgets(Mutex<HashMap<Scope, Weak<Budget>>>);

pub struct Budget {
    pause: Duration,
    /// Has the previews take turns.
    line: tokio::sync::Mutex<()>,
    times: Mutex<Times>,
}

struct Times {
    free_at: Instant,
    slow_until: Instant,
}

fn scope(at: &Address, rate: EditRate) -> Scope {
    (at.account.clone(), (!rate.is_for_account).then(|| at.chat.clone()))
}

impl Budgets {
    pub fn of(&self, at: &Address, kind: ChatKind, rate: EditRate) -> Arc<Budget> {
        let mut all = self.0.lock();
        all.retain(|_, budget| budget.strong_count() > 0);
        let entry = all.entry(scope(at, rate)).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let budget = Arc::new(Budget::new(if kind == ChatKind::Direct {
                rate.direct
            } else {
                rate.group
            }));
            *entry = Arc::downgrade(&budget);
            budget
        })
    }

    /// Counts a call that has not waited for its turn, and heeds its error.
    pub fn count(&self, at: &Address, rate: EditRate, error: Option<&ChannelError>) {
        let Some(budget) = self.0.lock().get(&scope(at, rate)).and_then(Weak::upgrade) else {
            return;
        };
        budget.spend();
        error.inspect(|it| budget.heed(it));
    }
}

impl Budget {
    fn new(pause: Duration) -> Self {
        let now = Instant::now();
        Self { pause, line: <_>::default(), times: Times { free_at: now, slow_until: now }.into() }
    }

    /// Returns when one more edit may be made.
    pub async fn take_turn(&self) {
        let _first = self.line.lock().await;
        while let Some(time) = self.busy_until() {
            sleep_until(time).await;
        }
        self.spend();
    }

    /// After a pause that the platform has asked for, what waits to be sent goes first.
    pub fn heed(&self, error: &ChannelError) {
        if let Fault::Later(wait) = error.fault
            && !wait.is_zero()
        {
            let (mut times, end) = (self.times.lock(), Instant::now() + wait);
            times.free_at = times.free_at.max(end + self.pause * 2);
            times.slow_until = end + SLOW_SPELL;
        }
    }

    fn busy_until(&self) -> Option<Instant> {
        Some(self.times.lock().free_at).filter(|it| *it > Instant::now())
    }

    fn spend(&self) {
        let (mut times, now) = (self.times.lock(), Instant::now());
        let pause = self.pause * if now < times.slow_until { 2 } else { 1 };
        let start = times.free_at.max(now);
        times.free_at = (start + pause).min(now + MAX_DEBT).max(start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: EditRate = EditRate {
        direct: Duration::from_secs(1),
        group: Duration::from_secs(5),
        is_for_account: false,
    };

    fn topic(chat: &str, topic: &str) -> Address {
        let account = Account { channel: "a".parse().unwrap(), id: <_>::default() };
        account.at(chat.parse().unwrap(), topic.parse().ok())
    }

    /// How many edits a busy preview in each of these places makes in a minute.
    async fn edits(budgets: &Budgets, places: &[Address], rate: EditRate) -> Vec<u32> {
        let end = Instant::now() + Duration::from_millis(59_900);
        let edit = async |at| {
            let (budget, mut count) = (budgets.of(at, ChatKind::Group, rate), 0);
            while tokio::time::timeout_at(end, budget.take_turn()).await.is_ok() {
                count += 1;
            }
            count
        };
        futures_util::future::join_all(places.iter().map(edit)).await
    }

    #[tokio::test(start_paused = true)]
    async fn the_previews_of_a_chat_share_its_rate() {
        let places = [topic("1", "2"), topic("1", "3"), topic("4", "2")];
        let counts = edits(&Budgets::default(), &places, RATE).await;
        assert_eq!((counts[0] + counts[1], counts[2]), (12, 12));
        assert!(counts[1] >= 5, "{counts:?}");
        let shared = EditRate { is_for_account: true, ..RATE };
        assert_eq!(edits(&Budgets::default(), &places, shared).await.iter().sum::<u32>(), 12);
    }

    #[tokio::test(start_paused = true)]
    async fn sends_go_first_and_a_pause_slows_the_previews() {
        let (budgets, places) = (Budgets::default(), [topic("1", "2")]);
        let _shown = budgets.of(&places[0], ChatKind::Group, RATE);
        (0..4).for_each(|_| budgets.count(&topic("1", "3"), RATE, None));
        assert_eq!(edits(&budgets, &places, RATE).await, [8]);
        budgets.count(&places[0], RATE, Some(&Fault::Later(Duration::from_secs(20)).because("")));
        assert_eq!(edits(&budgets, &places, RATE).await, [3]);
    }
}
