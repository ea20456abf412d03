//! The hosts that a sandbox's proxy does not know, while somebody decides on them.

use std::sync::Arc;

use drover_domain::Endpoint;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

/// Further hosts are refused until the gate is opened again.
const MAX_HOSTS: usize = 16;

/// While it is closed, which it is at first, it refuses each host at once.
#[derive(Debug, Clone, Default)]
pub struct HostGate(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    has_new_host: Notify,
}

#[derive(Debug, Default)]
struct State {
    is_open: bool,
    hosts: Vec<Host>,
}

#[derive(Debug)]
struct Host {
    endpoint: Endpoint,
    is_taken: bool,
    /// Whether it is allowed. All its connections wait for this one answer.
    answer: watch::Sender<Option<bool>>,
}

impl HostGate {
    /// Opens or closes it, and forgets every answer. Whatever still waits is refused.
    pub fn reset(&self, is_open: bool) {
        *self.0.state.lock() = State { is_open, hosts: Vec::new() };
    }

    /// The next host that needs an answer. Cancel-safe.
    pub async fn next(&self) -> Endpoint {
        loop {
            if let Some(host) = self.0.state.lock().hosts.iter_mut().find(|it| !it.is_taken) {
                host.is_taken = true;
                return host.endpoint.clone();
            }
            self.0.has_new_host.notified().await;
        }
    }

    /// The answer holds until the next reset.
    pub fn answer(&self, endpoint: &Endpoint, is_allowed: bool) {
        let state = self.0.state.lock();
        if let Some(host) = state.hosts.iter().find(|it| it.endpoint == *endpoint) {
            host.answer.send_replace(Some(is_allowed));
        }
    }

    /// Refuses the connections that wait now. A later one needs an answer again.
    pub fn dismiss(&self, endpoint: &Endpoint) {
        self.0.state.lock().hosts.retain(|it| it.endpoint != *endpoint);
    }

    pub fn refused(&self) -> Vec<Endpoint> {
        let state = self.0.state.lock();
        let refused = state.hosts.iter().filter(|it| *it.answer.borrow() == Some(false));
        refused.map(|it| it.endpoint.clone()).collect()
    }

    pub(crate) async fn admits(&self, endpoint: Endpoint) -> bool {
        let Some(mut answer) = self.join(endpoint) else { return false };
        answer.wait_for(Option::is_some).await.is_ok_and(|it| *it == Some(true))
    }

    fn join(&self, endpoint: Endpoint) -> Option<watch::Receiver<Option<bool>>> {
        let State { is_open, hosts } = &mut *self.0.state.lock();
        if let Some(known) = hosts.iter().find(|it| it.endpoint == endpoint) {
            return Some(known.answer.subscribe());
        } else if hosts.len() >= MAX_HOSTS {
            return None;
        }
        let (answer, receiver) = watch::channel((!*is_open).then_some(false));
        hosts.push(Host { endpoint, is_taken: !*is_open, answer });
        self.0.has_new_host.notify_one();
        Some(receiver)
    }
}
