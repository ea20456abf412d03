//! The connected clients, and what waits to be written to each. Nothing here ever waits for one.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use drover_domain::{RunId, SessionKey};
use drover_engine::{Decisions, Reviewer};
use drover_protocol::{Event, Frame, OWN_RUNS, PLUGIN_APPROVALS, Response, Scope, TurnUpdate};
use parking_lot::{Mutex, RwLock};

use tokio::sync::Notify;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_util::sync::CancellationToken;

use crate::access::Grant;
use crate::socket::Close;

pub const MAX_BUFFERED_BYTES: usize = 50 << 20;

pub struct Peer {
    pub grant: Grant,
    /// What the client calls itself. It proves nothing.
    client: String,
    caps: Vec<String>,
    watched: Mutex<Option<SessionKey>>,
    reviewer: Mutex<Option<Reviewer>>,
    outbox: Mutex<Outbox>,
    has_mail: Notify,
    close: OnceLock<Close>,
    closed: CancellationToken,
}

#[derive(Default)]
struct Outbox {
    frames: Vec<String>,
    bytes: usize,
    seq: u64,
}

impl Peer {
    /// A client that declares no capability is taken for one that shows approvals.
    pub fn new(grant: Grant, client: String, caps: Vec<String>, decisions: &Decisions) -> Self {
        let shows_approvals =
            caps.is_empty() || caps.iter().any(|it| it == "approvals" || it == PLUGIN_APPROVALS);
        let is_reviewer = shows_approvals && grant.allows(Scope::Approvals);
        Self {
            grant,
            client,
            caps,
            watched: Mutex::default(),
            reviewer: Mutex::new(is_reviewer.then(|| decisions.reviewer())),
            outbox: Mutex::default(),
            has_mail: Notify::new(),
            close: OnceLock::new(),
            closed: CancellationToken::new(),
        }
    }

    /// How it stands in the record of a decision.
    pub fn name(&self) -> String {
        format!("{} ({})", self.grant.name, self.client)
    }

    pub fn has_cap(&self, cap: &str) -> bool {
        self.caps.iter().any(|it| it == cap)
    }

    pub fn is_reviewer(&self) -> bool {
        self.reviewer.lock().is_some()
    }

    /// A client that calls `agent` and declared nothing is a script, which answers no request.
    pub fn mark_as_script(&self) {
        if self.caps.is_empty() {
            self.stop_reviewing();
        }
    }

    pub fn stop_reviewing(&self) {
        *self.reviewer.lock() = None;
    }

    /// Whether it gets what is not addressed to it, of the kind that `scope` covers.
    pub fn overhears(&self, scope: Scope) -> bool {
        self.grant.allows(scope) && !self.has_cap(OWN_RUNS)
    }

    pub fn watches(&self, keys: &[SessionKey]) -> bool {
        self.watched.lock().as_ref().is_some_and(|key| keys.contains(key))
    }

    pub fn respond(&self, id: &str, response: impl Into<Response>) {
        let frame = Frame::Response { id: id.to_owned(), response: response.into() };
        if let Ok(frame) = serde_json::to_string(&frame) {
            self.post(|_| frame);
        }
    }

    pub fn event<E: Event>(&self, payload: &E) {
        if let Ok(text) = serde_json::to_string(payload) {
            self.event_text(E::NAME, &text);
        }
    }

    fn event_text(&self, name: &'static str, payload: &str) {
        self.post(|seq| {
            *seq += 1;
            format!(r#"{{"type":"event","event":"{name}","payload":{payload},"seq":{seq}}}"#)
        });
    }

    fn post(&self, frame: impl FnOnce(&mut u64) -> String) {
        let outbox = &mut *self.outbox.lock();
        if outbox.bytes > MAX_BUFFERED_BYTES {
            return self.hang_up(CloseCode::Policy, "slow consumer");
        }
        let frame = frame(&mut outbox.seq);
        outbox.bytes += frame.len();
        outbox.frames.push(frame);
        self.has_mail.notify_one();
    }

    /// Cancel-safe.
    pub async fn mail_arrives(&self) {
        self.has_mail.notified().await;
    }

    pub fn take_mail(&self) -> Vec<String> {
        let mut outbox = self.outbox.lock();
        outbox.bytes = 0;
        std::mem::take(&mut outbox.frames)
    }

    pub fn hang_up(&self, code: CloseCode, reason: &'static str) {
        let _ = self.close.set(Close(code, reason));
        self.closed.cancel();
    }

    pub fn is_hung_up(&self) -> bool {
        self.closed.is_cancelled()
    }

    pub async fn hung_up(&self) -> Close {
        self.closed.cancelled().await;
        self.close.get().copied().unwrap_or(Close(CloseCode::Normal, ""))
    }
}

/// A client that asks only for its own runs costs the others' events nothing.
#[derive(Default)]
pub struct Peers {
    all: RwLock<Vec<Arc<Peer>>>,
    /// Those that overhear, or watch a session.
    listeners: RwLock<Vec<Arc<Peer>>>,
    /// Those that get a run's `turn` events.
    followers: RwLock<HashMap<RunId, Vec<Arc<Peer>>>>,
}

impl Peers {
    pub fn add(&self, peer: &Arc<Peer>) {
        self.all.write().push(Arc::clone(peer));
        if !peer.has_cap(OWN_RUNS) {
            self.listeners.write().push(Arc::clone(peer));
        }
    }

    pub fn remove(&self, peer: &Arc<Peer>) {
        // A request of its own may still be under way, and must not enrol it again.
        peer.closed.cancel();
        let leave = |peers: &mut Vec<Arc<Peer>>| peers.retain(|it| !Arc::ptr_eq(it, peer));
        leave(&mut self.all.write());
        leave(&mut self.listeners.write());
        self.followers.write().retain(|_, peers| {
            leave(peers);
            !peers.is_empty()
        });
    }

    pub fn all(&self) -> Vec<Arc<Peer>> {
        self.all.read().clone()
    }

    pub fn watch(&self, peer: &Arc<Peer>, key: SessionKey) {
        *peer.watched.lock() = Some(key);
        enrol(&mut self.listeners.write(), peer);
    }

    /// Returns whether it is a client that takes `turn` events.
    pub fn follow(&self, peer: &Arc<Peer>, run: &RunId) -> bool {
        let follows = peer.has_cap(OWN_RUNS);
        if follows {
            enrol(self.followers.write().entry(run.clone()).or_default(), peer);
        }
        follows
    }

    pub fn forget(&self, run: &RunId) {
        self.followers.write().remove(run);
    }

    pub fn tell_followers(&self, run: &RunId, update: impl FnOnce() -> TurnUpdate) {
        let audience = self.followers.read().get(run).cloned();
        tell(&audience.unwrap_or_default(), update);
    }

    /// To those who overhear or watch.
    pub fn publish<E: Event>(&self, wants: impl Fn(&Peer) -> bool, payload: impl FnOnce() -> E) {
        let audience: Vec<_> =
            self.listeners.read().iter().filter(|it| wants(it)).cloned().collect();
        tell(&audience, payload);
    }
}

fn enrol(peers: &mut Vec<Arc<Peer>>, peer: &Arc<Peer>) {
    if !peer.is_hung_up() && !peers.iter().any(|it| Arc::ptr_eq(it, peer)) {
        peers.push(Arc::clone(peer));
    }
}

/// The payload is made only if somebody wants it, and then once.
fn tell<E: Event>(audience: &[Arc<Peer>], payload: impl FnOnce() -> E) {
    if !audience.is_empty()
        && let Ok(text) = serde_json::to_string(&payload())
    {
        for peer in audience {
            peer.event_text(E::NAME, &text);
        }
    }
}
