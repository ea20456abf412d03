//! A turn's way out to its caller, and the ways in which it is told to stop.

use drover_domain::{Failure, Notice, Status, TurnEvent};
use tokio::sync::mpsc;

use tokio_util::sync::CancellationToken;

use crate::clock::{Clock, TimeLimit};
use crate::recovery::interrupted;

#[derive(Clone)]
pub struct Halt {
    cancel: CancellationToken,
    cutoff: CancellationToken,
    pub clock: Clock,
}

pub enum Halted {
    Cancelled,
    /// The engine is shutting down.
    CutOff,
    OutOfTime(TimeLimit),
}

impl Halt {
    pub fn new(cancel: CancellationToken, cutoff: CancellationToken, clock: Clock) -> Self {
        Self { cancel, cutoff, clock }
    }

    /// Drops `work` if the turn is halted first.
    pub async fn race<T>(
        &self,
        doing: &str,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Status> {
        tokio::select! {
            biased;
            halted = self.wait() => Err(halted.status(doing)),
            result = work => result.map_err(Status::Failed),
        }
    }

    pub async fn wait(&self) -> Halted {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Halted::Cancelled,
            () = self.cutoff.cancelled() => Halted::CutOff,
            limit = self.clock.run_out() => Halted::OutOfTime(limit),
        }
    }
}

impl Halted {
    /// `doing` completes "while ...".
    pub fn status(self, doing: &str) -> Status {
        match self {
            Self::Cancelled => Status::Cancelled,
            Self::CutOff => Status::Failed(interrupted()),
            Self::OutOfTime(limit) => limit.status(doing),
        }
    }
}

pub struct Feed {
    events: Option<mpsc::Sender<TurnEvent>>,
    pub halt: Halt,
}

impl Feed {
    pub fn new(events: mpsc::Sender<TurnEvent>, halt: Halt) -> Self {
        Self { events: Some(events), halt }
    }

    /// Waits for a slow caller, but not past a halt. Then the feed ends rather than have a gap.
    pub async fn send(&mut self, event: TurnEvent) {
        let Some(events) = &self.events else { return };
        let delivered = tokio::select! {
            biased;
            sent = events.send(event) => sent.is_ok(),
            _ = self.halt.wait() => false,
        };
        if !delivered {
            self.events = None;
        }
    }

    pub async fn notice(&mut self, notice: Notice) {
        self.send(TurnEvent::Notice(notice)).await;
    }

    /// Passes `notices` on until `work` is done.
    pub async fn during<T>(
        &mut self,
        notices: &mut mpsc::Receiver<Notice>,
        work: impl Future<Output = T>,
    ) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                Some(notice) = notices.recv() => self.notice(notice).await,
                result = &mut work => return result,
            }
        }
    }
}
