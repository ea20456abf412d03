//! A turn's end of its run's log.

use std::sync::Arc;

use drover_domain::{Notice, Progress, TurnEvent};
use tokio::sync::mpsc;

use super::stop_signal::StopSignal;
use crate::run::RunLog;

pub struct EventSink {
    log: Arc<RunLog>,
    pub stop: StopSignal,
}

impl EventSink {
    pub fn new(log: Arc<RunLog>, stop: StopSignal) -> Self {
        Self { log, stop }
    }

    /// Waits for slow readers, unless the turn is being stopped.
    pub async fn send(&self, event: TurnEvent) {
        tokio::select! {
            biased;
            () = self.log.room() => {}
            _ = self.stop.wait() => {}
        }
        self.log.append(event);
    }

    pub async fn notice(&self, notice: Notice) {
        self.send(TurnEvent::Notice(notice)).await;
    }

    /// For work that tells of itself now and then, and cannot wait for a reader.
    pub fn progress(&self) -> Progress {
        let log = Arc::clone(&self.log);
        Arc::new(move |notice| log.append(TurnEvent::Notice(notice)))
    }

    /// The notices that have been sent so far.
    pub fn notices(&self) -> Vec<Notice> {
        let events = self.log.events_before(self.log.end()).into_iter();
        events
            .filter_map(|it| {
                if let TurnEvent::Notice(notice) = &*it.event { Some(notice.clone()) } else { None }
            })
            .collect()
    }

    /// Passes `notices` on until `work` is done.
    pub async fn during<T>(
        &self,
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
