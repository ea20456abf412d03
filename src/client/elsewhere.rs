//! What is said in the session and is no answer to this terminal: earlier turns, other people's, and
//! those that a task's end begins.

use std::collections::HashSet;
use std::time::Duration;

use drover_config::{Config, StatePaths};
use drover_domain::chat::Anchor;
use drover_domain::{Failure, RunId, SessionKey};
use drover_engine::IdleOutput;
use drover_protocol::methods::ChatHistory;
use drover_protocol::openclaw::{ChatEvent, ChatState};
use drover_protocol::{
    ChatHistoryParams, Client as Connection, ClientError, Endpoint, HistoryMessage,
};
use tokio::sync::{broadcast, mpsc, watch};

use super::Client;
use crate::endpoint::Overrides;

const BACKLOG: usize = 256;
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// A client that names no capability is taken to show approvals, and this one does not.
const CAPS: [&str; 1] = ["chat"];

#[derive(Default)]
pub struct Elsewhere {
    /// These were shown as they went, and so are no news.
    own_runs: HashSet<RunId>,
    /// The chat's own session, and the tasks that it has moved to.
    keys: watch::Sender<HashSet<SessionKey>>,
    /// The gateway's `chat` events that end a turn of those.
    endings: Option<mpsc::Receiver<ChatEvent>>,
    idle_output: Option<broadcast::Receiver<IdleOutput>>,
}

impl Elsewhere {
    /// Begins to listen wherever the session now runs, unless it does already.
    pub async fn listen(&mut self, client: &mut Client, key: Option<SessionKey>) {
        self.own_runs.extend(client.shown.drain());
        self.keys.send_modify(|keys| keys.extend(key));
        if let Some(embedded) = &client.embedded
            && self.idle_output.as_ref().is_none_or(broadcast::Receiver::is_closed)
        {
            self.idle_output = Some(embedded.engine().idle_output());
        }
        if client.has_met_gateway && self.endings.is_none() {
            let (sender, endings) = mpsc::channel(BACKLOG);
            let mut gateway = Gateway::of(client);
            let connection = gateway.connect().await;
            tokio::spawn(gateway.overhear(connection, self.keys.subscribe(), sender));
            self.endings = Some(endings);
        }
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> String {
        loop {
            tokio::select! {
                Some(ending) = async { self.endings.as_mut()?.recv().await } => {
                    let error = match &ending.state {
                        ChatState::Error { error_message, .. } => Some(error_message.as_str()),
                        _ => None,
                    };
                    let said: Vec<_> = ending.state.reply().into_iter().chain(error).collect();
                    if !self.own_runs.remove(&ending.run.run_id) && !said.is_empty() {
                        return format!("(meanwhile) {}\n\n", said.join("\n").trim_end());
                    }
                }
                Some(Ok(output)) = async { Some(self.idle_output.as_mut()?.recv().await) } => {
                    return format!("(meanwhile) {}\n\n", output.text.trim_end());
                }
                else => std::future::pending().await,
            }
        }
    }
}

impl Client {
    /// A page of the transcript, from wherever the session now runs.
    pub async fn history(
        &self,
        key: &SessionKey,
        params: &ChatHistoryParams,
    ) -> Result<Vec<HistoryMessage>, Failure> {
        let Some(embedded) = &self.embedded else {
            let Some(mut connection) = Gateway::of(self).connect().await else {
                return Ok(Vec::new());
            };
            return Ok(connection.call::<ChatHistory>(params).await?.messages);
        };
        let store = embedded.engine().store();
        let bound = store.binding(Anchor::Key(key.clone())).await?.map(|it| it.session);
        let Some(stored) = store.session(bound.as_ref().unwrap_or(key)).await? else {
            return Ok(Vec::new());
        };
        let page = store.transcript_page(stored.row, params.query()?).await?;
        Ok(page.messages.into_iter().map(HistoryMessage::from).collect())
    }
}

pub(super) struct Gateway {
    paths: StatePaths,
    config: Option<Config>,
    /// Its token is not shown again, or the gateway would lock this machine out.
    refused: Option<Endpoint>,
}

impl Gateway {
    pub(super) fn of(client: &Client) -> Self {
        Self {
            paths: client.context.paths.clone(),
            config: client.config().cloned(),
            refused: None,
        }
    }

    /// What goes wrong is told by the next turn, which takes the same way.
    pub(super) async fn connect(&mut self) -> Option<Connection> {
        let endpoint = Overrides::default().find(&self.paths, self.config.as_ref()).ok()??;
        if self.refused.as_ref().is_some_and(|it| it.token == endpoint.token) {
            return None;
        }
        let client = Connection::connect(&endpoint, &CAPS).await;
        if matches!(&client, Err(ClientError::Refused(error)) if !error.retryable) {
            self.refused = Some(endpoint);
        }
        client.ok()
    }

    async fn overhear(
        mut self,
        mut client: Option<Connection>,
        keys: watch::Receiver<HashSet<SessionKey>>,
        endings: mpsc::Sender<ChatEvent>,
    ) {
        loop {
            while let Some(Ok(frame)) = async { Some(client.as_mut()?.next().await) }.await {
                if let Some(event) = frame.event::<ChatEvent>()
                    && keys.borrow().contains(&event.run.session_key)
                    && !matches!(event.state, ChatState::Delta { .. })
                    && endings.send(event).await.is_err()
                {
                    return;
                }
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
            client = self.connect().await;
        }
    }
}
