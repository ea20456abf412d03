//! What is said in the session and is no answer to this terminal: earlier turns, other people's, and
//! those that a task's end begins.

use std::collections::HashSet;
use std::time::Duration;

use drover_config::{Config, StatePaths};
use drover_domain::chat::Anchor;
use drover_domain::text::excerpt;
use drover_domain::{Failure, RunId, SessionKey};
use drover_engine::{Aside, Engine};
use drover_protocol::methods::ChatHistory;
use drover_protocol::{
    ChatHistoryParams, Client, ClientError, Endpoint, Frame, HistoryMessage, MessageBody,
    SystemKind,
};
use serde_json::{Value, json};
use tokio::sync::{broadcast, mpsc};

use crate::commands::agent::Conversation;
use crate::endpoint::Overrides;

const BACKLOG: usize = 256;
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// A client that names no capability is taken to show approvals, and this one does not.
const CAPS: [&str; 1] = ["chat"];
const RECAP_MESSAGES: usize = 4;
/// Enough to find those among tool calls.
const RECAP_ROWS: u32 = 100;
const RECAP_CHARS: usize = 600;

pub struct Elsewhere {
    own_runs: HashSet<String>,
    /// The gateway's `chat` events that end a turn of this session.
    endings: Option<mpsc::Receiver<Value>>,
    asides: Option<broadcast::Receiver<Aside>>,
}

impl Elsewhere {
    pub fn new() -> Self {
        Self { own_runs: HashSet::new(), endings: None, asides: None }
    }

    /// The id for a run that is shown as it goes, and so is no news.
    pub fn own_run(&mut self) -> RunId {
        let id = RunId::random();
        self.own_runs.insert(id.to_string());
        id
    }

    /// Begins to listen wherever the conversation now runs, unless it does already.
    pub async fn listen(&mut self, conversation: &Conversation) {
        if self.asides.is_none() {
            self.asides = conversation.engine().map(Engine::asides);
        }
        if let Some(key) =
            conversation.key().filter(|_| conversation.has_met_gateway() && self.endings.is_none())
        {
            let ((sender, endings), mut gateway) =
                (mpsc::channel(BACKLOG), Gateway::of(conversation));
            let client = gateway.connect().await;
            tokio::spawn(gateway.overhear(client, key.clone(), sender));
            self.endings = Some(endings);
        }
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> String {
        loop {
            tokio::select! {
                Some(ending) = async { self.endings.as_mut()?.recv().await } => {
                    let text = |pointer| ending.pointer(pointer).and_then(Value::as_str);
                    let said = [text("/message/content/0/text"), text("/errorMessage")];
                    let said: Vec<_> = said.into_iter().flatten().collect();
                    if !text("/runId").is_some_and(|run| self.own_runs.remove(run)) && !said.is_empty() {
                        return format!("(meanwhile) {}\n\n", said.join("\n").trim_end());
                    }
                }
                Some(Ok(aside)) = async { Some(self.asides.as_mut()?.recv().await) } => {
                    return format!("(meanwhile) {}\n\n", aside.text.trim_end());
                }
                else => std::future::pending().await,
            }
        }
    }
}

/// The last few messages, so that one knows where the conversation stands.
pub async fn recap(conversation: &Conversation) -> Result<String, Failure> {
    let Some(key) = conversation.key() else { return Ok(String::new()) };
    // Trimming comes before the cut to `RECAP_CHARS`, so somewhat more is asked for.
    let params = ChatHistoryParams {
        max_chars: Some(2 * RECAP_CHARS),
        ..ChatHistoryParams::newest(key, RECAP_ROWS)
    };
    let messages = if let Some(store) = conversation.engine().map(Engine::store) {
        let bound = store.binding(Anchor::Key(key.clone())).await?.map(|it| it.session);
        match store.session(bound.as_ref().unwrap_or(key)).await? {
            Some(it) => {
                let page = store.transcript_page(it.row, params.query()?).await?;
                page.messages.into_iter().map(HistoryMessage::from).collect()
            }
            None => Vec::new(),
        }
    } else if let Some(mut client) = Gateway::of(conversation).connect().await {
        client.call::<ChatHistory>(&params).await?.messages
    } else {
        Vec::new()
    };
    let lines = |lead: &str, text: &str| {
        format!("{lead}{}\n", excerpt(text.trim(), RECAP_CHARS).replace('\n', &format!("\n{lead}")))
    };
    let paragraph = |message: &HistoryMessage| match &message.body {
        MessageBody::User { content, .. } => Some(format!("\n{}", lines("| > ", content))),
        MessageBody::Assistant { content } => Some(lines("| ", content.first()?.as_text()?)),
        MessageBody::System { content, kind: SystemKind::Command { command, .. } } => {
            Some(format!("\n{}{}", lines("| > ", command), lines("| ", content)))
        }
        MessageBody::System { content, kind: SystemKind::Notice } => Some(lines("| * ", content)),
        _ => None,
    };
    let last: Vec<_> = messages.iter().rev().filter_map(paragraph).take(RECAP_MESSAGES).collect();
    Ok(last.into_iter().rev().collect::<String>() + "\n")
}

struct Gateway {
    paths: StatePaths,
    config: Option<Config>,
    /// Its token is not shown again, or the gateway would lock this machine out.
    refused: Option<Endpoint>,
}

impl Gateway {
    fn of(conversation: &Conversation) -> Self {
        Self {
            paths: conversation.context().paths.clone(),
            config: conversation.config().cloned(),
            refused: None,
        }
    }

    /// What goes wrong is told by the next turn, which takes the same way.
    async fn connect(&mut self) -> Option<Client> {
        let endpoint = Overrides::default().find(&self.paths, self.config.as_ref()).ok()??;
        if self.refused.as_ref().is_some_and(|it| it.token == endpoint.token) {
            return None;
        }
        let client = Client::connect(&endpoint, &CAPS).await;
        if matches!(&client, Err(ClientError::Refused(error)) if !error.retryable) {
            self.refused = Some(endpoint);
        }
        client.ok()
    }

    async fn overhear(
        mut self,
        mut client: Option<Client>,
        key: SessionKey,
        endings: mpsc::Sender<Value>,
    ) {
        let key = json!(key);
        loop {
            while let Some(Ok(frame)) = async { Some(client.as_mut()?.next().await) }.await {
                if let Frame::Event { event, payload } = frame
                    && event == "chat"
                    && payload.get("sessionKey") == Some(&key)
                    && payload
                        .get("state")
                        .is_some_and(|it| it == "final" || it == "error" || it == "aborted")
                    && endings.send(payload).await.is_err()
                {
                    return;
                }
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
            client = self.connect().await;
        }
    }
}
