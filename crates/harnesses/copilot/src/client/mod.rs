//! One running CLI, and a turn's handle on one of its sessions. The `router` has the process.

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
    commands: mpsc::UnboundedSender<RouterCommand>,
    table: Arc<RouteTable>,
}

enum RouterCommand {
    Call(&'static str, Value, oneshot::Sender<Result<Value, String>>),
    Respond(PeerId, Value),
}

/// What the client and the router share: where events go, and why the CLI has ended.
struct RouteTable {
    /// The turns that listen, by their sessions. `None` once the CLI takes no more.
    routes: Mutex<Option<HashMap<String, Route>>>,
    failure: OnceLock<Failure>,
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

pub struct SessionHandle {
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
    ) -> Result<SessionHandle, Failure> {
        let (commands, received) = mpsc::unbounded_channel();
        let table = Arc::new(RouteTable {
            routes: Mutex::new(Some(HashMap::new())),
            failure: OnceLock::new(),
        });
        let router = Router::start(program, config, helpers, Arc::clone(&table))?;
        let client = Arc::new(Self { commands, table });
        let handle = client.handle(session).ok_or_else(|| client.failure());
        helpers.background.spawn(router.run(received));
        handle
    }

    pub fn is_open(&self) -> bool {
        self.table.routes.lock().is_some()
    }

    /// Returns a handle that gets one session's events. While a handle lives, the CLI is not idle.
    pub fn handle(self: &Arc<Self>, session: &NativeSessionId) -> Option<SessionHandle> {
        let (sender, events) = mpsc::unbounded_channel();
        let route = Route {
            events: sender,
            room: Arc::new(Semaphore::new(MAX_BACKLOG_BYTES)),
            seen: HashSet::new(),
        };
        self.table.routes.lock().as_mut()?.insert(session.to_string(), route);
        Some(SessionHandle { client: Arc::clone(self), session: session.clone(), events })
    }

    pub async fn call(
        &self,
        session: &NativeSessionId,
        method: &'static str,
        params: Value,
        deadline: Duration,
    ) -> Result<Value, CallError> {
        let (sender, answer) = oneshot::channel();
        let _ = self.commands.send(RouterCommand::Call(
            method,
            drover_hooks::joined(json!({ "sessionId": session }), params),
            sender,
        ));
        match tokio::time::timeout(deadline, answer).await {
            Ok(Ok(result)) => result.map_err(CallError::Refused),
            Ok(Err(_)) => Err(CallError::Lost(self.failure())),
            Err(_) => Err(CallError::Lost(FailureKind::AgentUnresponsive.because(format!(
                "The Copilot CLI did not answer {method} within {} s. The next turn starts it anew.",
                deadline.as_secs()
            )))),
        }
    }

    pub fn respond(&self, request: PeerId, result: Value) {
        let _ = self.commands.send(RouterCommand::Respond(request, result));
    }

    fn failure(&self) -> Failure {
        self.table.failure.get().cloned().unwrap_or_else(|| {
            FailureKind::AgentExited
                .because("The Copilot CLI was stopped. Send /continue to go on.")
        })
    }
}

impl SessionHandle {
    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<Event, Failure> {
        self.events
            .recv()
            .await
            .unwrap_or_else(|| Err(self.client.failure()))
            .map(|(event, _)| event)
    }
}

impl Drop for SessionHandle {
    fn drop(&mut self) {
        if let Some(routes) = &mut *self.client.table.routes.lock() {
            routes.remove(self.session.as_str());
        }
    }
}

impl RouteTable {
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
