//! The messages that wait for a session, and the rules by which they merge, give way or expire.

use std::collections::VecDeque;
use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use drover_config::Config;
use drover_domain::text::excerpt;
use drover_domain::{DropPolicy, FailureKind, QueueMode, Session, Status, StopReason};
use tokio::time::Instant;

use crate::engine::Shared;
use crate::run::Queued;
use crate::{Arrival, TurnRequest};

/// Of every kind together, whatever the settings say.
const MAX_WAITING: usize = 100;
/// For a user who has chosen what gives way, and no cap.
const CAP_WITH_DROP: usize = 20;
const SUMMARY_CHARS: usize = 160;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QueuePolicy {
    pub mode: QueueMode,
    pub debounce: Duration,
    pub cap: usize,
    pub drop: DropPolicy,
}

impl QueuePolicy {
    pub fn of(config: &Config, channel: &str, session: Option<&Session>) -> Self {
        let own = session.map(|session| session.settings.queue).unwrap_or_default();
        let settings = own.or(config.messages.queue.on(channel));
        let usual_cap = if settings.drop.is_some() { CAP_WITH_DROP } else { MAX_WAITING };
        Self {
            mode: settings.mode.unwrap_or_default(),
            debounce: Duration::from_millis(settings.debounce_ms.unwrap_or(500).into()),
            cap: settings.cap.map_or(usual_cap, |cap| cap as usize).min(MAX_WAITING),
            drop: settings.drop.unwrap_or_default(),
        }
    }
}

impl fmt::Display for QueuePolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mode, debounce, cap, drop } = self;
        let text =
            format!("{mode:?}, debounce {} ms, cap {cap}, drop {drop:?}", debounce.as_millis());
        f.write_str(&text.to_lowercase())
    }
}

struct Item {
    turn: Queued,
    /// The message as it came, and a line for each earlier one that gave way to it.
    text: Arc<str>,
    dropped: Vec<String>,
}

impl Item {
    fn is_chat(&self) -> bool {
        self.turn.policy.is_some()
    }

    fn collects(&self) -> bool {
        self.turn.policy.is_some_and(|policy| policy.mode == QueueMode::Collect)
    }
}

pub struct Queue {
    shared: Arc<Shared>,
    items: VecDeque<Item>,
    /// Chat messages wait until then, in case more are coming.
    quiet_at: Option<Instant>,
}

impl Queue {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, items: VecDeque::new(), quiet_at: None }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub async fn push(&mut self, turn: Queued, during_turn: bool) {
        let full = |policy: &QueuePolicy| {
            self.items.iter().filter(|item| item.is_chat()).count() >= policy.cap
        };
        let overflow = turn.policy.filter(full).map(|policy| policy.drop);
        if overflow == Some(DropPolicy::New)
            || (overflow.is_none()
                && self.items.len() >= MAX_WAITING
                && turn.job.request.arrival != Arrival::Task)
        {
            let message = "Too many messages already wait for this session, so this one was not taken. Send it later.";
            return turn
                .receipt
                .end(&self.shared, Status::Failed(FailureKind::Busy.because(message)))
                .await;
        }
        if let Some(policy) = turn
            .policy
            .filter(|it| it.mode != QueueMode::Interrupt && (during_turn || !self.is_empty()))
        {
            self.quiet_at = Some(Instant::now() + policy.debounce);
        }
        turn.receipt.in_line.cancel();
        // One that a turn has handed back may be older than some that wait.
        let place = self.items.partition_point(|item| item.turn.receipt.row < turn.receipt.row);
        let text = Arc::clone(&turn.job.request.message);
        self.items.insert(place, Item { text, turn, dropped: Vec::new() });
        if let Some(policy) = overflow {
            self.drop_oldest(policy == DropPolicy::Summarize).await;
        }
    }

    async fn drop_oldest(&mut self, summarize: bool) {
        let Some(oldest) =
            self.items.iter().position(Item::is_chat).and_then(|at| self.items.remove(at))
        else {
            return;
        };

        let is_heir = |item: &&mut Item| {
            summarize && item.is_chat() && item.turn.receipt.may_merge_with(&oldest.turn.receipt)
        };
        let Some(next) = self.items.iter_mut().find(is_heir) else {
            let failure = FailureKind::Busy
                .because("The queue was full, so this message gave way to newer ones.");
            return oldest.turn.receipt.end(&self.shared, Status::Failed(failure)).await;
        };
        let line = excerpt(&oldest.text, SUMMARY_CHARS).replace('\n', " ");
        next.dropped = oldest.dropped.iter().cloned().chain([line]).collect();
        next.dropped.drain(..next.dropped.len().saturating_sub(MAX_WAITING));
        let text = format!(
            "[Earlier messages, shortened because too many were waiting]\n- {}\n\n{}",
            next.dropped.join("\n- "),
            next.text
        );
        merge(&self.shared, &mut next.turn, text, vec![oldest.turn]).await;
    }

    /// The next turn, unless it should wait for more messages.
    pub async fn pop(&mut self) -> Option<Queued> {
        let quiet = self.quiet_at.is_none_or(|at| at <= Instant::now());
        let first = self.items.pop_front_if(|item| quiet || !item.is_chat())?;
        let (collects, receipt) = (first.collects(), Arc::clone(&first.turn.receipt));
        let joins = |item: &mut Item| {
            collects && item.collects() && item.turn.receipt.may_merge_with(&receipt)
        };
        let more = std::iter::from_fn(|| self.items.pop_front_if(joins));
        let mut turns: Vec<Queued> =
            [first].into_iter().chain(more).map(|item| item.turn).collect();
        let mut text = "[Messages that came while you were busy]".to_owned();
        let has_one_sender =
            turns.iter().all(|it| it.job.request.sender.name == receipt.request.sender.name);
        for TurnRequest { message, sender, .. } in
            turns.iter().filter(|_| collects).map(|it| &it.job.request)
        {
            let _ = if has_one_sender {
                write!(text, "\n\n{message}")
            } else {
                write!(text, "\n\n{}: {message}", sender.label())
            };
        }
        let mut last = turns.pop()?;
        if !turns.is_empty() {
            merge(&self.shared, &mut last, text, turns).await;
        }
        Some(last)
    }

    /// When something will be due: a call's deadline, or for a session that is `free`, a start.
    pub fn alarm(&self, free: bool) -> Option<Instant> {
        let start = self.quiet_at.filter(|_| free && !self.is_empty());
        let deadlines = self.items.iter().filter_map(|item| item.turn.receipt.clock.deadline());
        deadlines.map(|(moment, _)| moment).chain(start).min()
    }

    pub fn cancel_chat(&self) {
        self.items
            .iter()
            .filter(|item| item.is_chat())
            .for_each(|item| item.turn.receipt.cancel.cancel());
    }

    /// Ends those that were cancelled or have waited too long.
    pub async fn sweep(&mut self) {
        for item in std::mem::take(&mut self.items) {
            let Queued { receipt, job, .. } = &item.turn;
            let expired = receipt.clock.deadline().filter(|(moment, _)| *moment <= Instant::now());
            if receipt.cancel.is_cancelled() {
                receipt.end_unsent(&self.shared, job, Status::Cancelled).await;
            } else if let Some((_, limit)) = expired {
                receipt.end(&self.shared, limit.status("another run held the session")).await;
            } else {
                self.items.push_back(item);
            }
        }
    }

    /// Leaves them in the store, for the next gateway.
    pub fn forget(&mut self) {
        self.items.clear();
    }
}

/// One commit makes `text` the message of `into` and ends the `others`, so a crash loses none.
async fn merge(shared: &Shared, into: &mut Queued, text: String, others: Vec<Queued>) {
    let status = Status::Completed { reason: StopReason::Merged };
    into.job.request.message = text.into();
    let outcome = |turn: &Queued| turn.receipt.bare_outcome(status.clone());
    let rows = others.iter().map(|turn| (turn.receipt.row, outcome(turn))).collect();
    let stored =
        shared.store.merge(into.receipt.row, Arc::clone(&into.job.request.message), rows).await;
    for turn in others {
        match stored {
            Ok(()) => turn.receipt.announce(shared, Arc::new(outcome(&turn))),
            Err(_) => turn.receipt.end(shared, status.clone()).await,
        }
    }
}
