//! Tells those who keep work for a session, such as its tasks, that the session no longer wants it.

use drover_domain::{Failure, RunId, SessionKey};
use tokio::sync::mpsc;

use crate::subscribers::Subscribers;

/// The engine waits until each subscriber has dropped this. So nothing that was stopped can start a
/// turn afterwards.
pub struct Stop {
    pub key: SessionKey,
    pub scope: StopScope,
    failures: mpsc::UnboundedSender<Failure>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StopScope {
    /// A person has stopped, reset or closed the session.
    Session,
    /// The session goes on, but nothing that its earlier turns began is awaited any more.
    EarlierTurns,
    /// This run was cancelled.
    Run(RunId),
}

impl Stop {
    /// Tells whoever asked for the stop that some work could not be ended.
    pub fn fail(self, failure: Failure) {
        let _ = self.failures.send(failure);
    }
}

impl Subscribers<Stop> {
    pub async fn announce(&self, key: &SessionKey, scope: StopScope) -> Result<(), Failure> {
        let (failures, mut first) = mpsc::unbounded_channel();
        self.send(|| Stop { key: key.clone(), scope: scope.clone(), failures: failures.clone() });
        drop(failures);
        first.recv().await.map_or(Ok(()), Err)
    }
}
