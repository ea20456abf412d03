//! The messages that wait for a session, and the rules by which they merge, give way or expire.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::clock::local_time;
use drover_domain::text::excerpt;
use drover_domain::{
    DropPolicy, FailureKind, Notice, QueueMode, RunId, Status, StopReason, TurnEvent,
};
use drover_store::Store;
use jiff::Timestamp;
use tokio::time::Instant;

use crate::limits::Hold;
use crate::queue_policy::{MAX_WAITING, QueuePolicy};
use crate::queued_run::{QueuedRun, unsent_outcome};
use crate::request::{Arrival, Cause, TurnRequest};
use crate::run::RunState;
use crate::runs::Runs;

const SUMMARY_CHARS: usize = 160;
const WALL_CLOCK_CHECK: Duration = Duration::from_secs(30);

struct Item {
    turn: QueuedRun,
    /// The message as it came, and a line for each earlier one that gave way to it.
    text: Arc<str>,
    dropped: Vec<String>,
}

impl Item {
    fn is_chat(&self) -> bool {
        self.turn.policy.is_some()
    }

    /// A caller waits for its own run, so no limit holds that back.
    fn is_call(&self) -> bool {
        self.turn.order.request.arrival == Arrival::Call
    }

    fn not_before(&self) -> Option<Timestamp> {
        self.turn.order.request.not_before
    }

    fn is_held(&self, now: Timestamp) -> bool {
        self.turn.hold.is_some_and(|it| it.until.is_none_or(|until| now < until))
    }

    fn collects(&self) -> bool {
        self.turn.policy.is_some_and(|policy| policy.mode == QueueMode::Collect)
    }
}

pub struct Queue {
    store: Store,
    runs: Arc<Runs>,
    items: VecDeque<Item>,
    /// Chat messages wait until then, in case more are coming.
    quiet_at: Option<Instant>,
}

impl Queue {
    pub fn new(store: Store, runs: Arc<Runs>) -> Self {
        Self { store, runs, items: VecDeque::new(), quiet_at: None }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub async fn push(&mut self, turn: QueuedRun, during_turn: bool) {
        let full = |policy: &QueuePolicy| {
            self.items.iter().filter(|item| item.is_chat()).count() >= policy.cap
        };
        let overflow = turn.policy.filter(full).map(|policy| policy.drop);
        if overflow == Some(DropPolicy::New)
            || (overflow.is_none()
                && self.items.len() >= MAX_WAITING
                && turn.order.request.arrival != Arrival::Task)
        {
            let message = "Too many messages already wait for this session, so this one was not taken. Send it later.";
            return self
                .runs
                .end(&turn.run, Status::Failed(FailureKind::Busy.because(message)))
                .await;
        }
        if let Some(policy) = turn
            .policy
            .filter(|it| it.mode != QueueMode::Interrupt && (during_turn || !self.is_empty()))
        {
            self.quiet_at = Some(Instant::now() + policy.debounce);
        }
        self.follow_limit(&turn).await;
        turn.run.enter(RunState::Queued);
        // One that a turn has handed back may be older than some that wait.
        let place = self.items.partition_point(|item| item.turn.run.row < turn.run.row);
        let text = Arc::clone(&turn.order.request.message);
        self.items.insert(place, Item { text, turn, dropped: Vec::new() });
        if let Some(policy) = overflow {
            self.drop_oldest(policy == DropPolicy::Summarize).await;
        }
    }

    /// Puts `words` in the place of those that a waiting message's sender wrote. Returns whether it could.
    pub async fn edit(&mut self, run: &RunId, words: String) -> bool {
        let Some(item) = self.items.iter_mut().find(|it| it.turn.run.id() == run) else {
            return false;
        };
        let request = &mut item.turn.order.request;
        let rest = request.editable.as_ref().and_then(|old| request.message.strip_prefix(old));
        let Some(text) = rest.map(|rest| Arc::<str>::from(format!("{words}{rest}"))) else {
            return false;
        };
        if self.store.edit(item.turn.run.row, Arc::clone(&text), words.clone()).await.is_err() {
            return false;
        }
        (request.message, request.editable, item.text) = (Arc::clone(&text), Some(words), text);
        true
    }

    /// Holds back all that waits now.
    pub fn hold(&mut self, hold: Hold) {
        for item in self.items.iter_mut().filter(|it| !it.is_call()) {
            item.turn.hold = Some(hold);
        }
    }

    /// A resumption takes the place of an earlier one. While one waits for its time, so does every new
    /// message. Otherwise a new message is the user's word to try again, and lifts the hold.
    async fn follow_limit(&mut self, new: &QueuedRun) {
        let request = &new.order.request;
        let scheduled = self.items.iter().position(|it| it.not_before().is_some());
        let time = request.not_before.or(scheduled.and_then(|at| self.items.get(at)?.not_before()));
        if request.not_before.is_some()
            && let Some(old) = scheduled.and_then(|at| self.items.remove(at))
        {
            self.runs.end(&old.turn.run, Status::Completed { reason: StopReason::Merged }).await;
        }
        if new.hold.is_some()
            || request.arrival == Arrival::Call && request.not_before.is_none()
            || request.author().is_none() && !matches!(request.cause, Some(Cause::LateAnswer(_)))
        {
            return;
        }
        self.items.iter_mut().for_each(|it| it.turn.hold = None);
        if let Some(time) = time.filter(|it| *it > Timestamp::now()).map(local_time) {
            let text = match request.not_before {
                Some(_) => format!("The turn will go on at {time}. /stop cancels that."),
                None => format!(
                    "This waits for the usage limit to reset at {time}. /continue tries now."
                ),
            };
            new.run.log.append(TurnEvent::Notice(Notice::warning(text)));
        }
    }

    async fn drop_oldest(&mut self, summarize: bool) {
        let Some(oldest) =
            self.items.iter().position(Item::is_chat).and_then(|at| self.items.remove(at))
        else {
            return;
        };

        let is_heir = |item: &&mut Item| {
            summarize && item.is_chat() && item.turn.run.may_merge_with(&oldest.turn.run)
        };
        let Some(next) = self.items.iter_mut().find(is_heir) else {
            let failure = FailureKind::Busy
                .because("The queue was full, so this message gave way to newer ones.");
            return self.runs.end(&oldest.turn.run, Status::Failed(failure)).await;
        };
        let line = excerpt(&oldest.text, SUMMARY_CHARS).replace('\n', " ");
        next.dropped = oldest.dropped.iter().cloned().chain([line]).collect();
        next.dropped.drain(..next.dropped.len().saturating_sub(MAX_WAITING));
        let text = format!(
            "[Earlier messages, shortened because too many were waiting]\n- {}\n\n{}",
            next.dropped.join("\n- "),
            next.text
        );
        merge(&self.store, &self.runs, &mut next.turn, text, vec![oldest.turn]).await;
    }

    /// The next turn, unless it should wait for more messages.
    pub async fn pop(&mut self) -> Option<QueuedRun> {
        let now = Timestamp::now();
        let scheduled =
            self.items.iter().enumerate().find_map(|(at, it)| Some((at, it.not_before()?)));
        if let Some((at, _)) = scheduled.filter(|(_, time)| *time <= now) {
            self.items.iter_mut().for_each(|it| it.turn.hold = None);
            return self.items.remove(at).map(|it| it.turn);
        } else if scheduled.is_some() || self.items.front()?.is_held(now) {
            let call =
                self.items.iter().position(|it| it.is_call() && it.not_before().is_none())?;
            return self.items.remove(call).map(|it| it.turn);
        }
        let quiet = self.quiet_at.is_none_or(|at| at <= Instant::now());
        let first = self.items.pop_front_if(|item| quiet || !item.is_chat())?;
        let collects = first.collects();
        let run = Arc::clone(&first.turn.run);
        let joins =
            |item: &mut Item| collects && item.collects() && item.turn.run.may_merge_with(&run);
        let more = std::iter::from_fn(|| self.items.pop_front_if(joins));
        let mut turns: Vec<QueuedRun> =
            [first].into_iter().chain(more).map(|item| item.turn).collect();
        let mut text = "[Messages that came while you were busy]".to_owned();
        let has_one_sender =
            turns.iter().all(|it| it.order.request.sender.name == run.request().sender.name);
        for TurnRequest { message, sender, .. } in
            turns.iter().filter(|_| collects).map(|it| &it.order.request)
        {
            let _ = if has_one_sender {
                write!(text, "\n\n{message}")
            } else {
                write!(text, "\n\n{}: {message}", sender.label())
            };
        }
        let mut last = turns.pop()?;
        if !turns.is_empty() {
            merge(&self.store, &self.runs, &mut last, text, turns).await;
        }
        Some(last)
    }

    /// When something will be due: a call's deadline, or for a session that is `free`, a start.
    pub fn alarm(&self, free: bool) -> Option<Instant> {
        let now = Timestamp::now();
        let first = self.items.front();
        let held_until = first
            .filter(|it| it.is_held(now))
            .map(|it| it.turn.hold.and_then(|it| it.until).unwrap_or(Timestamp::MAX));
        let start = match self.items.iter().find_map(Item::not_before).or(held_until) {
            // Our timers stand still while the machine sleeps, and the provider's do not.
            Some(time) => Some(
                Instant::now()
                    + time
                        .duration_since(now)
                        .try_into()
                        .unwrap_or(Duration::ZERO)
                        .min(WALL_CLOCK_CHECK),
            ),
            None => first.map(|_| self.quiet_at.unwrap_or_else(Instant::now)),
        };
        let start = start.filter(|_| free);
        let deadlines = self.items.iter().filter_map(|item| item.turn.run.clock.deadline());
        deadlines.map(|(moment, _)| moment).chain(start).min()
    }

    pub fn cancel_chat(&self) {
        self.items
            .iter()
            .filter(|item| item.is_chat())
            .for_each(|item| item.turn.run.cancel.cancel());
    }

    /// Ends those that were cancelled or have waited too long.
    pub async fn sweep(&mut self) {
        for item in std::mem::take(&mut self.items) {
            let QueuedRun { run, order, .. } = &item.turn;
            let expired = run.clock.deadline().filter(|(moment, _)| *moment <= Instant::now());
            if run.cancel.is_cancelled() {
                self.runs.conclude(run, unsent_outcome(run, order, Status::Cancelled), None).await;
            } else if let Some((_, limit)) = expired {
                self.runs.end(run, limit.status("another run held the session")).await;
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
async fn merge(
    store: &Store,
    runs: &Runs,
    into: &mut QueuedRun,
    text: String,
    others: Vec<QueuedRun>,
) {
    let status = Status::Completed { reason: StopReason::Merged };
    into.order.request.message = text.into();
    let outcome = |turn: &QueuedRun| turn.run.bare_outcome(status.clone());
    let rows = others.iter().map(|turn| (turn.run.row, outcome(turn))).collect();
    let stored = store.merge(into.run.row, Arc::clone(&into.order.request.message), rows).await;
    for turn in others {
        match stored {
            Ok(()) => runs.announce(&turn.run, Arc::new(outcome(&turn))),
            Err(_) => runs.end(&turn.run, status.clone()).await,
        }
    }
}
