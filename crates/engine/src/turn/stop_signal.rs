//! The ways in which a turn is told to stop.

use drover_domain::{Failure, Status};
use tokio_util::sync::CancellationToken;

use crate::clock::{Clock, TimeLimit};
use crate::recovery::interrupted;

#[derive(Clone)]
pub struct StopSignal {
    cancel: CancellationToken,
    /// Cancelled when the engine's shutdown no longer waits for turns.
    pub cutoff: CancellationToken,
    pub clock: Clock,
}

pub enum StopCause {
    Cancelled,
    Shutdown,
    OutOfTime(TimeLimit),
}

impl StopSignal {
    pub fn new(cancel: CancellationToken, cutoff: CancellationToken, clock: Clock) -> Self {
        Self { cancel, cutoff, clock }
    }

    /// Drops `work` if the turn is stopped first. `doing` completes "while ...".
    pub async fn race<T>(
        &self,
        doing: &str,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Status> {
        tokio::select! {
            biased;
            cause = self.wait() => Err(cause.status(doing)),
            result = work => result.map_err(Status::Failed),
        }
    }

    pub async fn wait(&self) -> StopCause {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => StopCause::Cancelled,
            () = self.cutoff.cancelled() => StopCause::Shutdown,
            limit = self.clock.run_out() => StopCause::OutOfTime(limit),
        }
    }
}

impl StopCause {
    /// `doing` completes "while ...".
    pub fn status(self, doing: &str) -> Status {
        match self {
            Self::Cancelled => Status::Cancelled,
            Self::Shutdown => Status::Failed(interrupted()),
            Self::OutOfTime(limit) => limit.status(doing),
        }
    }
}
