//! One `imsg rpc`, asked one thing at a time.

use std::time::Duration;

use drover_domain::chat::{ChannelError, Fault};
use drover_rpc::{Connection, ErrorObject, Message};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::unix::pipe;

use crate::mac::{Mac, Running};
use crate::rows::{Chat, Row, each};

pub const UNKNOWN_METHOD: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const BUSY: i64 = -32000;
pub const NO_DATABASE: i64 = -32002;

/// It may include a login.
pub const READ_DEADLINE: Duration = Duration::from_secs(45);
/// The most chats, and the most rows of one, that are looked through.
pub const MAX_LISTED: usize = 2000;

/// Dropping this ends it. The connection goes first, since imsg exits when its input closes.
pub struct Imsg {
    connection: Connection<pipe::Receiver>,
    running: Running,
}

pub enum CallError {
    Refused(ErrorObject),
    /// No answer came.
    Lost(ChannelError),
}

/// For a call that changes nothing.
impl From<CallError> for ChannelError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Lost(error) => error,
            CallError::Refused(error) if error.code == UNKNOWN_METHOD => Fault::Fatal
                .because(format!("imsg said: {error}. Drover needs imsg 0.9.0 or later.")),
            // The database is also away for a moment while it is being restored.
            CallError::Refused(error)
                if error.code == NO_DATABASE || error.to_string().contains("Full Disk Access") =>
            {
                Fault::PASSING.because(format!(
                    "imsg cannot read the Messages database. On the Mac, give Full Disk Access to \
                     what starts imsg (for SSH that is under Sharing, Remote Login), and check \
                     dbPath. It said: {error}."
                ))
            }
            CallError::Refused(error) => Fault::PASSING.because(format!("imsg said: {error}.")),
        }
    }
}

/// What a subscription tells.
pub enum WatchEvent {
    Row(Box<Row>),
    /// It has ended, since we were too slow.
    Overflow,
    Failure(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Page {
    #[serde(deserialize_with = "each")]
    pub messages: Vec<Row>,
    #[serde(deserialize_with = "each")]
    chats: Vec<Chat>,
    pub next_rowid: i64,
    pub has_more: bool,
}

impl Imsg {
    pub fn start(mac: &Mac) -> Result<Self, ChannelError> {
        let (running, pipes) = mac.imsg()?;
        Ok(Self { connection: Connection::new(pipes.stdout, pipes.stdin), running })
    }

    /// Parameters that are null are left out, as imsg demands.
    pub async fn call(
        &mut self,
        method: &str,
        mut params: Value,
        deadline: Duration,
    ) -> Result<Value, CallError> {
        params.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
        match self.connection.call(method, params, deadline, |_, _| {}).await {
            Ok(result) => Ok(serde_json::from_str(result.get()).unwrap_or_default()),
            Err(drover_rpc::Error::Refused(error)) => Err(CallError::Refused(error)),
            Err(error) => Err(CallError::Lost(self.explain(error).await)),
        }
    }

    async fn explain(&mut self, error: drover_rpc::Error) -> ChannelError {
        match error {
            drover_rpc::Error::Closed => self.running.cause().await,
            error => Fault::PASSING.because(format!("imsg failed: {error}.")),
        }
    }

    /// Asks what every version answers at once, and what changes nothing here.
    pub async fn ping(&mut self, deadline: Duration) -> Result<(), ChannelError> {
        match self.call("watch.unsubscribe", json!({ "subscription": 1 }), deadline).await {
            Err(CallError::Refused(error)) if error.code == INVALID_PARAMS => Ok(()),
            answer => Ok(answer.map(drop)?),
        }
    }

    async fn page(&mut self, method: &str, params: Value) -> Result<Page, CallError> {
        Page::deserialize(self.call(method, params, READ_DEADLINE).await?).map_err(|error| {
            let words = format!("imsg's answer to {method} cannot be read: {error}.");
            CallError::Lost(Fault::PASSING.because(words))
        })
    }

    /// The most recent first.
    pub async fn chats(&mut self, limit: usize) -> Result<Vec<Chat>, ChannelError> {
        Ok(self.page("chats.list", json!({ "limit": limit })).await?.chats)
    }

    /// Lists all chats only if the recent ones are not `enough`.
    pub async fn chats_until(
        &mut self,
        enough: impl Fn(&Chat) -> bool,
    ) -> Result<Vec<Chat>, ChannelError> {
        const RECENT: usize = 20;
        let recent = self.chats(RECENT).await?;
        if recent.len() < RECENT || recent.iter().any(enough) {
            return Ok(recent);
        }
        self.chats(MAX_LISTED).await
    }

    /// The most recent first. A chat that does not exist has none.
    pub async fn history(
        &mut self,
        chat: i64,
        (start, end): (Option<Timestamp>, Option<Timestamp>),
        limit: usize,
    ) -> Result<Vec<Row>, ChannelError> {
        let [start, end] = [start, end].map(|time| time.map(|it| format!("{it:.3}")));
        let params = json!({ "chat_id": chat, "start": start, "end": end, "limit": limit });
        match self.page("messages.history", params).await {
            Err(CallError::Refused(error)) if error.code == INVALID_PARAMS => Ok(Vec::new()),
            page => Ok(page?.messages),
        }
    }

    /// `None` from a version that cannot page.
    pub async fn rows_after(&mut self, row: i64) -> Result<Option<Page>, ChannelError> {
        let params = json!({ "since_rowid": row, "limit": 500, "attachments": true });
        match self.page("messages.after", params).await {
            Err(CallError::Refused(error)) if error.code == UNKNOWN_METHOD => Ok(None),
            page => Ok(Some(page?)),
        }
    }

    /// After this it is asked nothing more. Returns what came ahead of the answer, as 0.9.0 allows.
    pub async fn subscribe(&mut self, after: i64) -> Result<Vec<WatchEvent>, ChannelError> {
        // To imsg, 0 stands for the end.
        let params =
            json!({ "since_rowid": if after > 0 { after } else { -1 }, "attachments": true });
        let mut early = Vec::new();
        let keep = |_: &Connection<_>, message: Message<'_>| early.extend(WatchEvent::of(&message));
        match self.connection.call("watch.subscribe", params, READ_DEADLINE, keep).await {
            Ok(_) => Ok(early),
            Err(drover_rpc::Error::Refused(error)) => Err(CallError::Refused(error).into()),
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// All that has arrived, after a wait for something.
    pub async fn news(&mut self) -> Result<Vec<WatchEvent>, ChannelError> {
        let mut news = Vec::new();
        let keep = |_: &Connection<_>, message: Message<'_>| {
            news.extend(WatchEvent::of(&message));
            None::<()>
        };
        match self.connection.recv(keep).await {
            Ok(_) => Ok(news),
            Err(error) => Err(self.explain(error).await),
        }
    }
}

impl WatchEvent {
    fn of(message: &Message<'_>) -> Option<Self> {
        let Message::Notification { method, params } = message else { return None };
        let params: Value = serde_json::from_str(params.get()).ok()?;
        match &**method {
            "message" => Row::deserialize(params.get("message")?)
                .inspect_err(|error| tracing::warn!(%error, "skipped a row that cannot be read"))
                .ok()
                .map(|row| Self::Row(Box::new(row))),
            "watch.overflow" => Some(Self::Overflow),
            "error" => {
                let cause = params.pointer("/error/message").and_then(Value::as_str);
                Some(Self::Failure(cause.unwrap_or("it gave no reason").to_owned()))
            }
            _ => None,
        }
    }
}
