//! What `/metrics` shows. It needs no token, so it holds counts and never a name.

use drover_domain::Outcome;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::state::State;

type ByLabel = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    pub auth_failures: Counter,
    requests: ByLabel,
    runs: ByLabel,
    run_seconds: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            auth_failures: Counter::default(),
            requests: Family::default(),
            runs: Family::default(),
            run_seconds: Histogram::new(exponential_buckets(0.01, 4.0, 10)),
        }
    }

    pub fn requested(&self, method: &'static str) {
        self.requests.get_or_create(&[("method", method)]).inc();
    }

    pub fn ended(&self, outcome: &Outcome) {
        self.runs.get_or_create(&[("status", outcome.status.name())]).inc();
        self.run_seconds
            .observe(std::time::Duration::from_millis(outcome.duration_ms).as_secs_f64());
    }

    pub fn render(&self, state: &State) -> String {
        let mut registry = Registry::with_prefix("drover");
        registry.register("auth_failures", "Refused connections", self.auth_failures.clone());
        registry.register("requests", "Requests by method", self.requests.clone());
        registry.register("runs", "Ended runs by status", self.runs.clone());
        registry.register("run_duration_seconds", "How long runs took", self.run_seconds.clone());
        let engine = &state.engine;
        let decisions = state.engine.decisions();
        for (name, help, count) in [
            ("connections", "Connected clients", state.clients.all().len()),
            ("active_runs", "Runs that wait or are under way", engine.runs_in(None).len()),
            ("live_workers", "Agent processes", engine.live_workers()),
            ("pending_approvals", "Open permission requests", decisions.approvals.pending().len()),
        ] {
            registry.register(
                name,
                help,
                ConstGauge::new(i64::try_from(count).unwrap_or(i64::MAX)),
            );
        }
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}
