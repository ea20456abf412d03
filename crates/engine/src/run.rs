//! The two ends of an accepted turn: the caller's [`Run`] and the actor's [`Job`].

use std::sync::Arc;
use std::time::Duration;

use drover_domain::{AgentId, FailureKind, Outcome, RunId, SessionKey, Status, TurnEvent};
use drover_store::{LastWords, Store, TurnRow};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::routing::Route;
use crate::{Setup, TurnRequest};

/// A caller that reads more slowly than this allows slows its own turn, and no other.
const EVENT_BACKLOG: usize = 64;

/// Dropping it does not stop the turn.
pub struct Run {
    receipt: Arc<Receipt>,
    events: mpsc::Receiver<TurnEvent>,
    verbose: bool,
}

pub struct Job {
    pub receipt: Arc<Receipt>,
    pub request: TurnRequest,
    /// The config as it was when the turn was accepted.
    pub setup: Arc<Setup>,
    pub timeout: Option<Duration>,
}

pub struct Receipt {
    pub run_id: RunId,
    pub route: Route,
    pub row: TurnRow,
    pub cancel: CancellationToken,
    outcome: watch::Sender<Option<Arc<Outcome>>>,
}

pub struct Queued {
    pub job: Job,
    pub events: mpsc::Sender<TurnEvent>,
}

impl Queued {
    pub fn new(
        request: TurnRequest,
        route: Route,
        row: TurnRow,
        setup: Arc<Setup>,
        verbose: bool,
    ) -> (Self, Run) {
        let (sender, events) = mpsc::channel(EVENT_BACKLOG);
        let receipt = Arc::new(Receipt {
            run_id: request.run_id.clone(),
            route,
            row,
            cancel: CancellationToken::new(),
            outcome: watch::Sender::new(None),
        });
        let seconds =
            request.timeout_seconds.unwrap_or(setup.config.agents.defaults.timeout_seconds);
        let timeout = (seconds > 0).then(|| Duration::from_secs(seconds));
        let job = Job { receipt: Arc::clone(&receipt), request, setup, timeout };
        (Self { job, events: sender }, Run { receipt, events, verbose })
    }
}

impl Receipt {
    pub fn bare_outcome(&self, status: Status) -> Outcome {
        Outcome::bare(self.run_id.clone(), self.route.key.clone(), self.route.agent.clone(), status)
    }

    /// Stores the outcome, then announces it. Only the first call counts.
    pub async fn conclude(&self, store: &Store, outcome: Outcome, last: Option<LastWords>) {
        if self.outcome.borrow().is_some() {
            return;
        }
        let mut outcome = Arc::new(outcome);
        if let Err(error) = store.finish(self.row, Arc::clone(&outcome), last).await {
            let message = format!("The turn ended, but that could not be recorded. {error}");
            Arc::make_mut(&mut outcome).status =
                Status::Failed(FailureKind::Storage.because(message));
        }
        self.outcome.send_replace(Some(outcome));
    }
}

impl Run {
    pub fn id(&self) -> &RunId {
        &self.receipt.run_id
    }

    pub fn key(&self) -> &SessionKey {
        &self.receipt.route.key
    }

    pub fn agent(&self) -> &AgentId {
        &self.receipt.route.agent
    }

    /// Whether the session wants progress shown.
    pub fn is_verbose(&self) -> bool {
        self.verbose
    }

    /// `None` when no more will come. The text in the events is the start of the outcome's reply,
    /// and all of it unless the turn was stopped while the caller lagged.
    pub async fn next_event(&mut self) -> Option<TurnEvent> {
        self.events.recv().await
    }

    pub async fn outcome(self) -> Arc<Outcome> {
        drop(self.events);
        let mut changes = self.receipt.outcome.subscribe();
        loop {
            if let Some(outcome) = &*changes.borrow_and_update() {
                return Arc::clone(outcome);
            }
            // This cannot fail: the receipt holds the sender.
            let _ = changes.changed().await;
        }
    }
}
