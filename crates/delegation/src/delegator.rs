use std::sync::Arc;

use drover_delivery::OutboxSender;
use drover_domain::{SessionKey, Task};
use drover_engine::{Engine, Role};
use drover_store::Store;
use tokio::sync::{Notify, broadcast, watch};
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

const BACKLOG: usize = 256;

/// Keeps the tasks of one engine. Their state is in the store alone.
pub struct Delegator {
    engine: Engine,
    outbox: OutboxSender,
    /// Asks for a sweep.
    pub(crate) changed: Notify,
    /// Changes whenever a sweep or a piece of background work has done something.
    pub(crate) progress: watch::Sender<()>,
    pub(crate) events: broadcast::Sender<Task>,
    pub(crate) stopped_sessions: broadcast::Sender<SessionKey>,
    pub(crate) background: TaskTracker,
}

impl Delegator {
    pub fn new(engine: Engine, outbox: OutboxSender) -> Self {
        Self {
            engine,
            outbox,
            changed: Notify::new(),
            progress: watch::Sender::new(()),
            events: broadcast::Sender::new(BACKLOG),
            stopped_sessions: broadcast::Sender::new(BACKLOG),
            background: TaskTracker::new(),
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn outbox(&self) -> &OutboxSender {
        &self.outbox
    }

    /// Each task as it is made, and as it has ended.
    pub fn task_events(&self) -> broadcast::Receiver<Task> {
        self.events.subscribe()
    }

    /// Runs work that must not end with the turn that began it. It does end with the engine.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        let work = self.background.track_future(work);
        let progress = self.progress.clone();
        self.engine.spawn(async move {
            let result = work.await;
            progress.send_replace(());
            result
        })
    }

    /// Follows the engine's stops and runs until it has stopped. Call it before any turn runs.
    pub fn follow_engine(self: &Arc<Self>) {
        self.follow_stops();
        crate::stream_log::follow(&self.engine);
    }

    pub(crate) fn store(&self) -> &Store {
        self.engine.store()
    }

    pub(crate) fn owner(&self) -> &str {
        &self.engine.owner().name
    }

    pub(crate) fn is_gateway(&self) -> bool {
        self.engine.owner().role == Role::Gateway
    }
}
