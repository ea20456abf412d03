//! One running CLI, and a turn's line to it. The `router` has the process.

mod router;

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use drover_config::Config;
use drover_domain::{Failure, FailureKind, NativeSessionId};
use drover_process::{Helpers, Program};
use drover_rpc::PeerId;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use self::router::Router;
use crate::events::Event;

/// A turn that is this far behind the CLI fails. Nothing is ever skipped, and no turn holds up another.
const MAX_BACKLOG_BYTES: usize = 256 << 20;

/// The CLI ends when this is dropped, or has been idle for long.
pub struct Client {
    /// Bounded by its senders, each of which waits for its answer.
    orders: mpsc::UnboundedSender<Order>,
    board: Arc<Board>,
}

enum Order {
    Call(&'static str, Value, oneshot::Sender<Result<Value, String>>),
    Respond(PeerId, Value),
}

struct Board {
    /// The turns that listen, by their sessions. `None` once the CLI takes no more.
    routes: Mutex<Option<HashMap<String, Route>>>,
    ending: OnceLock<Failure>,
}

struct Route {
    events: mpsc::UnboundedSender<Result<(Event, OwnedSemaphorePermit), Failure>>,
    room: Arc<Semaphore>,
    /// Hashes of the ids of its events. A CLI that has fallen behind sends some twice.
    seen: HashSet<u64>,
}

pub enum CallError {
    /// In the CLI's own words, which may quote a secret.
    Refused(String),
    Lost(Failure),
}

impl CallError {
    pub fn is_unknown_session(&self) -> bool {
        matches!(self, Self::Refused(words) if words.contains("Session not found"))
    }
}

pub struct Line {
    pub client: Arc<Client>,
    pub session: NativeSessionId,
    events: mpsc::UnboundedReceiver<Result<(Event, OwnedSemaphorePermit), Failure>>,
}

impl Client {
    /// Calls wait until the CLI has shown that it speaks our protocol.
    pub fn start(
        program: &Program,
        config: Arc<Config>,
        helpers: &Helpers,
        session: &NativeSessionId,
    ) -> Result<Line, Failure> {
        let (orders, ordered) = mpsc::unbounded_channel();
        let board =
            Arc::new(Board { routes: Mutex::new(Some(HashMap::new())), ending: OnceLock::new() });
        let router = Router::start(program, config, helpers, Arc::clone(&board))?;
        let client = Arc::new(Self { orders, board });
        let line = client.line(session).ok_or_else(|| client.ending());
        helpers.background.spawn(router.run(ordered));
        line
    }

    pub fn is_open(&self) -> bool {
        self.board.routes.lock().is_some()
    }

    /// While the line is there, the CLI is not idle.
    pub fn line(self: &Arc<Self>, session: &NativeSessionId) -> Option<Line> {
        let (sender, events) = mpsc::unbounded_channel();
        let route = Route {
            events: sender,
            room: Arc::new(Semaphore::new(MAX_BACKLOG_BYTES)),
            seen: HashSet::new(),
        };
        self.board.routes.lock().as_mut()?.insert(session.to_string(), route);
        Some(Line { client: Arc::clone(self), session: session.clone(), events })
    }

    pub async fn call(
        &self,
        session: &NativeSessionId,
        method: &'static str,
        params: Value,
        deadline: Duration,
    ) -> Result<Value, CallError> {
        let (sender, answer) = oneshot::channel();
        let _ = self.orders.send(Order::Call(
            method,
            drover_hooks::joined(json!({ "sessionId": session }), params),
            sender,
        ));
        match tokio::time::timeout(deadline, answer).await {
            Ok(Ok(result)) => result.map_err(CallError::Refused),
            Ok(Err(_)) => Err(CallError::Lost(self.ending())),
            Err(_) => Err(CallError::Lost(FailureKind::AgentUnresponsive.because(format!(
                "The Copilot CLI did not answer {method} within {} s. The next turn starts it anew.",
                deadline.as_secs()
            )))),
        }
    }

    pub fn respond(&self, request: PeerId, result: Value) {
        let _ = self.orders.send(Order::Respond(request, result));
    }

    fn ending(&self) -> Failure {
        self.board.ending.get().cloned().unwrap_or_else(|| {
            FailureKind::AgentExited
                .because("The Copilot CLI was stopped. Send /continue to go on.")
        })
    }
}

impl Line {
    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<Event, Failure> {
        self.events
            .recv()
            .await
            .unwrap_or_else(|| Err(self.client.ending()))
            .map(|(event, _)| event)
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        if let Some(routes) = &mut *self.client.board.routes.lock() {
            routes.remove(self.session.as_str());
        }
    }
}

impl Board {
    /// Returns whether a turn listens.
    fn pass_on(
        &self,
        session: &str,
        id: &str,
        event: Result<Event, serde_json::Error>,
        bytes: usize,
    ) -> bool {
        let mut routes = self.routes.lock();
        let Some(Route { events, room, seen }) = routes.as_mut().and_then(|it| it.get_mut(session))
        else {
            return false;
        };
        if !id.is_empty()
            && !matches!(event, Ok(Event::Other))
            && !seen.insert(seen.hasher().hash_one(id))
        {
            return true;
        }
        let place =
            Arc::clone(room).try_acquire_many_owned(u32::try_from(bytes).unwrap_or(u32::MAX));
        let problem = match (event, place) {
            (Ok(event), Ok(place)) => return events.send(Ok((event, place))).is_ok(),
            (Err(error), _) => format!(
                "sent an event that cannot be read: {error}. Drover is tested with {}",
                crate::PACKAGE
            ),
            (_, Err(_)) => {
                format!("got more than {} MiB ahead of the turn's reader", MAX_BACKLOG_BYTES >> 20)
            }
        };
        let _ = events.send(Err(
            FailureKind::AgentUnresponsive.because(format!("The Copilot CLI {problem}."))
        ));
        routes.as_mut().map(|it| it.remove(session));
        false
    }
}
