use std::time::Duration;

use drover_domain::{Failure, FailureKind};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// Longer than any orderly stop. It ends a process that is stuck writing to a stalled reader.
const LAST_RESORT: Duration = Duration::from_secs(15);

/// SIGINT and SIGTERM, as the exit status that each calls for.
#[derive(Clone)]
pub struct Signals(watch::Receiver<Option<u8>>);

impl Signals {
    pub fn listen() -> Result<Self, Failure> {
        let listen =
            |kind| signal(kind).map_err(|error| FailureKind::Internal.because(error.to_string()));
        let (mut interrupt, mut terminate) =
            (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            let status = tokio::select! {
                _ = interrupt.recv() => 130,
                _ = terminate.recv() => 143,
            };
            sender.send_replace(Some(status));
            tokio::time::sleep(LAST_RESORT).await;
            std::process::exit(status.into());
        });
        Ok(Self(receiver))
    }

    pub async fn wait(mut self) {
        let _ = self.0.wait_for(Option::is_some).await;
    }

    pub fn exit_status(&self) -> Option<u8> {
        *self.0.borrow()
    }
}
