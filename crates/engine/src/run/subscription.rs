use std::sync::Arc;

use drover_domain::{EventSeq, Outcome};

use super::Run;
use super::events::{LogPosition, LoggedEvent};
use super::log::ReaderId;

/// Text that has already arrived comes together, up to this size.
const BATCH_BYTES: usize = 64 << 10;

/// One reader of a run's log. The turn waits for a subscription that is not read, so drop it when you
/// lose interest. That does not stop the run.
pub struct Subscription {
    run: Arc<Run>,
    reader: ReaderId,
}

impl Run {
    /// Follows the events after this number. The default is before the first.
    pub fn subscribe(self: &Arc<Self>, after: EventSeq) -> Subscription {
        Subscription { run: Arc::clone(self), reader: self.log.add_reader(after) }
    }
}

impl Subscription {
    pub fn run(&self) -> &Arc<Run> {
        &self.run
    }

    pub fn into_run(self) -> Arc<Run> {
        Arc::clone(&self.run)
    }

    pub fn position(&self) -> LogPosition {
        self.run.log.position(self.reader)
    }

    /// The next event. `None` means that the run has ended, or is left to the next gateway. Cancel-safe.
    pub async fn next(&mut self) -> Option<LoggedEvent> {
        self.run.log.next(self.reader, None).await
    }

    /// Like [`next`](Self::next), for a reader that pays for each event: text comes in pieces of one size.
    pub async fn next_batch(&mut self) -> Option<LoggedEvent> {
        self.run.log.next(self.reader, Some(BATCH_BYTES)).await
    }

    /// Stops reading, and waits for the outcome.
    pub async fn outcome(self) -> Arc<Outcome> {
        self.into_run().ended().await
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.run.log.remove_reader(self.reader);
    }
}
