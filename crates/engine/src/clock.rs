//! A turn's time limit, and the clock that counts towards it.

use std::time::Duration;

use drover_config::Config;
use drover_domain::{Caller, SessionSettings, Status};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::request::{Arrival, TurnRequest};

/// A script waits for its turn, and nobody is there to stop one that hangs.
const SCRIPT_SECONDS: u64 = 600;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeLimit {
    pub duration: Duration,
    source: Source,
    /// Whether its outcome is read by someone who has a `--timeout` to give.
    has_flag: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Source {
    Request,
    Session,
    Config,
    Default,
}

impl TimeLimit {
    /// `None` is unlimited.
    pub fn of(
        request: &TurnRequest,
        session: Option<&SessionSettings>,
        config: &Config,
    ) -> Option<Self> {
        let is_call = request.arrival == Arrival::Call && request.delegation.is_none();
        // A script that asks to resume at a later time knows that it will wait.
        let is_put_off = request.not_before.is_some_and(|it| it > jiff::Timestamp::now());
        let is_script = is_call && request.caller == Caller::Script && !is_put_off;
        let candidates = [
            (request.timeout_seconds, Source::Request),
            (session.and_then(|it| it.timeout_seconds), Source::Session),
            (config.agents.defaults.timeout_seconds, Source::Config),
            (is_script.then_some(SCRIPT_SECONDS), Source::Default),
        ];
        let (seconds, source) =
            candidates.into_iter().find_map(|(seconds, source)| Some((seconds?, source)))?;
        let has_flag = is_call && request.caller != Caller::Editor;
        (seconds > 0).then(|| Self { duration: Duration::from_secs(seconds), source, has_flag })
    }

    pub fn is_default(&self) -> bool {
        self.source == Source::Default
    }

    /// `doing` completes "while ...".
    pub fn status(self, doing: &str) -> Status {
        let way = match (self.source, self.has_flag) {
            (Source::Config | Source::Default, true) => {
                "--timeout or agents.defaults.timeoutSeconds"
            }
            (Source::Session, true) => "--timeout or /acp timeout",
            (Source::Request, true) => "--timeout",
            (Source::Config | Source::Default, false) => {
                "/acp timeout <seconds>, or agents.defaults.timeoutSeconds"
            }
            (Source::Session, false) => "/acp timeout <seconds>",
            (Source::Request, false) => "the timeout that the message was sent with",
        };
        let seconds = self.duration.as_secs();
        let message = format!(
            "The turn timed out after {seconds} s, while {doing}. Allow more with {way}; 0 is unlimited."
        );
        Status::TimedOut { message }
    }
}

/// Counts from its start, except while a person is being asked.
#[derive(Clone)]
pub struct Clock(watch::Sender<Count>);

struct Count {
    limit: Option<TimeLimit>,
    /// When it would have started, had it never paused.
    started: Option<Instant>,
    /// Since when it has paused, and how many [`Pause`]s there are.
    paused: Option<(Instant, usize)>,
}

/// The clock stands still for as long as one exists.
pub struct Pause(Clock);

impl Clock {
    pub fn new(limit: Option<TimeLimit>) -> Self {
        Self(watch::Sender::new(Count { limit, started: None, paused: None }))
    }

    /// Only the first call counts.
    pub fn start(&self) {
        self.0.send_modify(|count| count.started = count.started.or_else(|| Some(Instant::now())));
    }

    /// The time that it has counted.
    pub fn spent(&self) -> Duration {
        let count = self.0.borrow();
        let now = count.paused.map_or_else(Instant::now, |(since, _)| since);
        count.started.map(|it| now.saturating_duration_since(it)).unwrap_or_default()
    }

    /// For how long it has now stood still.
    pub fn paused_for(&self) -> Duration {
        self.0.borrow().paused.map(|(since, _)| since.elapsed()).unwrap_or_default()
    }

    pub fn set_spent(&self, spent: Duration) {
        self.0.send_modify(|count| {
            count.started = Instant::now().checked_sub(spent).or(count.started);
        });
    }

    pub fn set_limit(&self, limit: Option<TimeLimit>) {
        self.0.send_modify(|count| count.limit = limit);
    }

    pub fn pause(&self) -> Pause {
        self.0.send_modify(|count| count.paused.get_or_insert((Instant::now(), 0)).1 += 1);
        Pause(self.clone())
    }

    /// When the limit will be reached. `None` while the clock does not run.
    pub fn deadline(&self) -> Option<(Instant, TimeLimit)> {
        let count = self.0.borrow();
        let limit = count.limit.filter(|_| count.paused.is_none())?;
        Some((count.started?.checked_add(limit.duration)?, limit))
    }

    pub async fn run_out(&self) -> TimeLimit {
        let mut changes = self.0.subscribe();
        loop {
            let deadline = self.deadline();
            let reached = async {
                let (moment, limit) = deadline?;
                sleep_until(moment).await;
                Some(limit)
            };
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                Some(limit) = reached => return limit,
            }
        }
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.0.send_modify(|count| match count.paused.take() {
            Some((since, 1)) => count.started = count.started.map(|it| it + since.elapsed()),
            other => count.paused = other.map(|(since, pauses)| (since, pauses - 1)),
        });
    }
}
