use std::sync::Arc;

use drover_domain::{Outcome, Returned, Session, Status, StoredSession};
use drover_store::TurnRow;

use crate::history::History;
use crate::limits::Hold;
use crate::order::Order;
use crate::queue_policy::QueuePolicy;
use crate::run::Run;

/// A run on its way through an actor. Merging may change the order's message; the run keeps the original.
pub struct QueuedRun {
    pub run: Arc<Run>,
    pub order: Order,
    /// `None` for a call, which is never merged or dropped.
    pub policy: Option<QueuePolicy>,
    pub hold: Option<Hold>,
}

/// A turn that an earlier gateway has left.
pub struct Takeover {
    pub queued: QueuedRun,
    pub history: History,
    pub session: StoredSession,
    /// A message of which the agent had not yet said whether it took it.
    pub offered: Option<QueuedRun>,
}

impl QueuedRun {
    pub fn new(order: Order, row: TurnRow, session: Option<&Session>) -> Self {
        let policy = QueuePolicy::for_request(&order.snapshot.config, &order.request, session);
        Self { run: Arc::new(Run::new(&order, row, session)), order, policy, hold: None }
    }
}

/// The outcome of a message that never reached an agent. One that was stopped goes back to its sender.
pub fn unsent_outcome(run: &Run, order: &Order, status: Status) -> Outcome {
    let is_returned = status == Status::Cancelled && order.request.author().is_some();
    let message =
        || Returned { run_id: run.id().clone(), text: Arc::clone(&order.request.message) };
    Outcome {
        returned: is_returned.then(message).into_iter().collect(),
        ..run.bare_outcome(status)
    }
}

impl Takeover {
    pub fn runs(&self) -> impl Iterator<Item = &QueuedRun> {
        [&self.queued].into_iter().chain(&self.offered)
    }
}
