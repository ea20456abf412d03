//! The task that has a CLI's process: it sends calls, and hands what comes to whoever waits for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_config::Config;
use drover_domain::text::abridge;
use drover_domain::{Failure, FailureKind, Shutdown};
use drover_process::{Child, Helpers, Lease, Program};
use drover_rpc::{CallId, Connection, Error, ErrorObject, Framing, Message, PeerId};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::{RouteTable, RouterCommand};
use crate::PACKAGE;
use crate::callbacks::Invocation;
use crate::events::{Envelope, Event};

const PROTOCOL: u64 = 3;
/// On its first start the CLI unpacks itself.
const START_DEADLINE: Duration = Duration::from_mins(1);
const USUAL_IDLE_SECONDS: u64 = 600;
const LONGEST_IDLE: Duration = Duration::from_hours(24 * 365);

type CliConnection = Connection<pipe::Receiver>;

pub struct Router {
    connection: CliConnection,
    child: Child,
    state: RouterState,
    _lease: Lease,
}

/// The router's state apart from its connection, so that the two can be borrowed together.
struct RouterState {
    table: Arc<RouteTable>,
    config: Arc<Config>,
    helpers: Helpers,
    waiting: HashMap<CallId, oneshot::Sender<Result<Value, String>>>,
    callbacks: JoinSet<(PeerId, Value)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Addressed<'a> {
    session_id: &'a str,
    #[serde(borrow)]
    event: Option<Envelope<'a>>,
}

/// Why the router has stopped.
enum RouterExit {
    Unneeded,
    Broken(Error),
    OtherProtocol(Value),
}

impl From<Error> for RouterExit {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

impl Router {
    pub(super) fn start(
        program: &Program,
        config: Arc<Config>,
        helpers: &Helpers,
        table: Arc<RouteTable>,
    ) -> Result<Self, Failure> {
        let (child, pipes, lease) = helpers.start(program).map_err(|error| {
            FailureKind::Launch.because(format!("The Copilot CLI, {}, {error}.", program.command))
        })?;
        let state = RouterState {
            table,
            config,
            helpers: helpers.clone(),
            waiting: HashMap::new(),
            callbacks: JoinSet::new(),
        };
        Ok(Self {
            connection: Connection::framed(pipes.stdout, pipes.stdin, Framing::Headers),
            child,
            state,
            _lease: lease,
        })
    }

    pub(super) async fn run(mut self, mut commands: mpsc::UnboundedReceiver<RouterCommand>) {
        let stopping = self.state.helpers.stopping.clone();
        let reason = stopping
            .run_until_cancelled(self.serve(&mut commands))
            .await
            .map_or(RouterExit::Unneeded, |Err(reason)| reason);
        // Those who wait are let go only when the cause is known, but nobody new may come.
        let _routes = self.state.table.routes.lock().take();
        self.connection.hang_up();
        self.child.stop(
            if matches!(reason, RouterExit::Unneeded | RouterExit::Broken(Error::Closed)) {
                Shutdown::Graceful
            } else {
                Shutdown::Fast
            },
        );
        let exit = self.child.ended().await;
        let failure = match reason {
            RouterExit::Unneeded => return,
            RouterExit::OtherProtocol(theirs) => FailureKind::Launch.because(format!(
                "The Copilot CLI speaks protocol {theirs}, and Drover speaks {PROTOCOL}. Use {PACKAGE}, or a newer Drover."
            )),
            RouterExit::Broken(error) => {
                let cause = if matches!(error, Error::Closed) { format!("ended with {exit}") } else { format!("was stopped, as {error}") };
                let said = self.state.config.redactor.clean(self.child.stderr_tail());
                FailureKind::AgentExited.because(format!("The Copilot CLI {cause}. The next turn starts it anew.\n{}", abridge(&said, 1000)).trim_end())
            }
        };
        let _ = self.state.table.failure.set(failure);
    }

    async fn serve(
        &mut self,
        commands: &mut mpsc::UnboundedReceiver<RouterCommand>,
    ) -> Result<std::convert::Infallible, RouterExit> {
        let Self { connection, state, .. } = self;
        let greeting = connection.call("connect", json!({}), START_DEADLINE, |_, _| {}).await?;
        let theirs = greeting
            .get()
            .parse::<Value>()
            .ok()
            .and_then(|it| it.get("protocolVersion").cloned())
            .unwrap_or_default();
        if theirs != PROTOCOL {
            return Err(RouterExit::OtherProtocol(theirs));
        }
        let idle = Duration::from_secs(
            state.config.copilot().idle_timeout_seconds.map_or(USUAL_IDLE_SECONDS, Into::into),
        )
        .min(LONGEST_IDLE);
        let mut last_use = Instant::now();
        loop {
            tokio::select! {
                            command = commands.recv() => {
                                last_use = Instant::now();
                                match command.ok_or(RouterExit::Unneeded)? {
                                    RouterCommand::Call(method, params, answer) => drop(state.waiting.insert(connection.request(method, params)?, answer)),
                                    RouterCommand::Respond(request, result) => connection.respond(&request, result)?,
                                }
                            }
                            Some(Ok((request, result))) = state.callbacks.join_next() => connection.respond(&request, result)?,
                            () = sleep_until(last_use + idle) => {
                                if state.table.routes.lock().take_if(|routes| routes.is_empty()).is_some() {
                                    return Err(RouterExit::Unneeded);
                                }
                                last_use = Instant::now();
                            }
                            read = connection.recv(|connection, message| take(connection, message, &state.table, &mut state.waiting)) => {
                                if let Some((request, invocation)) = read? {
            let config = Arc::clone(&state.config);
            let helpers = state.helpers.clone();
            let table = Arc::clone(&state.table);
                                    state.callbacks.spawn(async move {
                                        let answer = invocation.answer(&config, &helpers).await;
                                        if let Some(reason) = invocation.block(&answer) {
                                            table.pass_on(&invocation.session_id, "", Ok(Event::Blocked(reason)), 0);
                                        }
                                        (request, answer)
                                    });
                                }
                            }
                        }
        }
    }
}

/// Returns a callback that is to be run.
fn take(
    connection: &CliConnection,
    message: Message<'_>,
    table: &RouteTable,
    waiting: &mut HashMap<CallId, oneshot::Sender<Result<Value, String>>>,
) -> Option<(PeerId, Invocation)> {
    match message {
        Message::Response { id, result } => {
            let _ = waiting.remove(&id)?.send(
                result
                    .map(|it| it.get().parse().unwrap_or_default())
                    .map_err(|error| error.to_string()),
            );
        }
        Message::Notification { method, params } if method == "session.event" => {
            let Addressed { session_id, event } = serde_json::from_str(params.get()).ok()?;
            let event = event?;
            table.pass_on(session_id, &event.id, event.read(), params.get().len());
        }
        Message::Notification { .. } => {}
        Message::Request { id, method, params } => {
            let params = params.get();
            let mut refusal = ErrorObject::method_not_found();
            if method == "hooks.invoke" {
                match serde_json::from_str(params) {
                    Ok(invocation) => return Some((id, invocation)),
                    Err(error) => refusal = ErrorObject::invalid_params(error),
                }
            } else if method == "userInput.request" {
                let question =
                    serde_json::from_str(params).map(|it| Event::Question(id.clone(), it));
                if serde_json::from_str(params).is_ok_and(|it: Addressed| {
                    table.pass_on(it.session_id, "", question, params.len())
                }) {
                    return None;
                }
                refusal = ErrorObject::invalid_params("no turn is running");
            }
            let _ = connection.refuse(&id, &refusal);
        }
    }
    None
}
