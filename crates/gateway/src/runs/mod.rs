//! How runs reach clients. All of it is read from the runs' logs.
//!
//! One subscription to each run serves those who overhear it: `openclaw` makes its `chat` and `agent`
//! events, and `watchers` its `session.step` events. The `callers` of a run each have their own.

mod callers;
mod openclaw;
mod pace;
mod watchers;

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Poll;

use drover_domain::RunId;
use drover_engine::{Engine, NewRuns, Subscription};
use parking_lot::Mutex;
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;

pub use self::callers::Callers;
use self::openclaw::OpenClawEvents;
use self::pace::Pace;
pub use self::watchers::Watchers;
use crate::clients::Clients;
use crate::metrics::Metrics;

pub struct Relay {
    pub watchers: Watchers,
    engine: Engine,
    clients: Arc<Clients>,
    metrics: Arc<Metrics>,
    new_runs: Mutex<NewRuns>,
    /// Each is cancelled once its run's last event has been posted.
    relaying: Mutex<HashMap<RunId, CancellationToken>>,
}

impl Relay {
    /// Relays every run that the engine accepts from now on.
    pub fn start(engine: &Engine, clients: &Arc<Clients>, metrics: &Arc<Metrics>) -> Arc<Self> {
        let relay = Arc::new(Self {
            watchers: Watchers::new(Arc::clone(clients)),
            engine: engine.clone(),
            clients: Arc::clone(clients),
            metrics: Arc::clone(metrics),
            new_runs: Mutex::new(engine.new_runs()),
            relaying: Mutex::default(),
        });
        let this = Arc::clone(&relay);
        engine.spawn_follower(std::future::poll_fn(move |context| {
            let mut new_runs = this.new_runs.lock();
            while let Some(events) = std::task::ready!(new_runs.poll_recv(context)) {
                this.begin(events);
            }
            Poll::Ready(())
        }));
        relay
    }

    /// Returns once the last event of an accepted run has been posted.
    pub fn finished(self: &Arc<Self>, run: &RunId) -> impl Future<Output = ()> + use<> {
        // The run may have been accepted so lately that the relay has not looked yet.
        let mut new_runs = self.new_runs.lock();
        while let Ok(events) = new_runs.try_recv() {
            self.begin(events);
        }
        let relaying = self.relaying.lock().get(run).cloned();
        async move {
            if let Some(relaying) = relaying {
                relaying.cancelled().await;
            }
        }
    }

    fn begin(self: &Arc<Self>, events: Subscription) {
        self.relaying.lock().insert(events.run().id().clone(), CancellationToken::new());
        self.watchers.began(events.run());
        self.engine.spawn_follower(Arc::clone(self).relay(events));
    }

    async fn relay(self: Arc<Self>, mut events: Subscription) {
        let run = Arc::clone(events.run());
        let mut openclaw = OpenClawEvents::begin(&run, &self.clients);
        let mut pace = Pace::new();
        let show = |event: &_, position| self.watchers.event(&run, event, position);
        loop {
            let (delta_due, step_due) = (openclaw.delta_due(), pace.due());
            tokio::select! {
                biased;
                Some(()) = async { sleep_until(delta_due?).await; Some(()) } => openclaw.send_delta(),
                Some(()) = async { sleep_until(step_due?).await; Some(()) } => pace.release(show),
                logged = events.next_batch() => {
                    let Some(logged) = logged else { break };
                    openclaw.event(&logged.event, events.position());
                    pace.take(&logged.event, events.position(), show);
                }
            }
        }
        pace.release(show);
        // A run without an outcome is left to the next gateway.
        if let Some(outcome) = run.outcome() {
            self.watchers.ended(&run, &outcome);
            openclaw.end(&outcome);
            self.metrics.ended(&outcome);
            let status = outcome.status.name();
            tracing::info!(run = %run.id(), session = %run.key(), status, ms = outcome.duration_ms, "run ended");
        }
        if let Some(relaying) = self.relaying.lock().remove(run.id()) {
            relaying.cancel();
        }
    }
}
