//! One connection to a gateway.

use std::collections::VecDeque;
use std::time::Duration;

use drover_domain::{Failure, FailureKind};
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};

use crate::{
    CONNECT, ClientInfo, ConnectParams, Credentials, ErrorCode, ErrorShape, Frame, Hello, Method,
    Response, TICK, VERSION,
};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
/// A result holds its reply twice, and escaping can make that several times longer.
const MAX_FRAME_BYTES: usize = 1 << 30;

/// Where a gateway is, and the secret to show it.
#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    pub token: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("Gateway not reachable at {url} ({cause}).")]
    Unreachable { url: String, cause: String },
    #[error("The link to the gateway dropped ({0}).")]
    Dropped(String),
    #[error(transparent)]
    Refused(#[from] ErrorShape),
}

impl ClientError {
    pub fn unreadable(cause: impl std::fmt::Display) -> Self {
        let message =
            format!("The gateway's answer cannot be read: {cause}. Check that it is Drover's.");
        ErrorCode::Unavailable.because(message).into()
    }
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Refused(error) => error.into(),
            error => FailureKind::Gateway.because(format!("{error} `drover gateway` starts one.")),
        }
    }
}

impl Response {
    /// The payload of an answer to the method `M`, or the gateway's error.
    pub fn read<M: Method>(self) -> Result<M::Response, ClientError> {
        read(self.into_result()?)
    }
}

fn read<T: DeserializeOwned>(payload: Value) -> Result<T, ClientError> {
    serde_json::from_value(payload).map_err(ClientError::unreadable)
}

pub struct Client {
    connection: Connection,
    pub hello: Hello,
}

impl Client {
    pub async fn connect(endpoint: &Endpoint, caps: &[&str]) -> Result<Self, ClientError> {
        let cause = match timeout(HANDSHAKE_DEADLINE, Self::handshake(endpoint, caps)).await {
            Ok(Err(ClientError::Dropped(cause))) => cause,
            Ok(result) => return result,
            Err(_) => format!("no answer in {} s", HANDSHAKE_DEADLINE.as_secs()),
        };
        Err(ClientError::Unreachable { url: endpoint.url.clone(), cause })
    }

    async fn handshake(endpoint: &Endpoint, caps: &[&str]) -> Result<Self, ClientError> {
        let config = (WebSocketConfig::default().read_buffer_size(16 << 10))
            .max_frame_size(Some(MAX_FRAME_BYTES))
            .max_message_size(Some(MAX_FRAME_BYTES));
        #[expect(deprecated, reason = "the other provider of ciphers needs cmake to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (socket, _) =
            Box::pin(connect_async_with_config(&endpoint.url, Some(config), true)).await?;
        let backlog = VecDeque::new();
        let last_heard = Instant::now();
        let mut connection =
            Connection { socket: Box::new(socket), requests: 0, backlog, last_heard };
        let _challenge = connection.read().await?;
        let params = ConnectParams {
            min_protocol: VERSION,
            max_protocol: VERSION,
            client: ClientInfo { id: "cli".to_owned() },
            caps: caps.iter().map(ToString::to_string).collect(),
            auth: Some(Credentials { token: endpoint.token.clone(), ..Credentials::default() }),
        };
        let hello = read(connection.call(CONNECT, params).await?)?;
        Ok(Self { connection, hello })
    }

    /// Sends a request, and returns its id. The answer comes from [`next`](Self::next).
    pub async fn send<M: Method>(&mut self, params: &M::Params) -> Result<String, ClientError> {
        self.connection.send(M::NAME, params).await
    }

    /// Sends a request and waits for its first answer.
    pub async fn call<M: Method>(
        &mut self,
        params: &M::Params,
    ) -> Result<M::Response, ClientError> {
        read(self.connection.call(M::NAME, params).await?)
    }

    /// Like [`call`](Self::call), for a method that is named only at run time.
    pub async fn call_by_name(
        &mut self,
        method: &str,
        params: &Value,
    ) -> Result<Value, ClientError> {
        self.connection.call(method, params).await
    }

    /// The next event or response. Cancel-safe.
    pub async fn next(&mut self) -> Result<Frame, ClientError> {
        match self.connection.backlog.pop_front() {
            Some(frame) => Ok(frame),
            None => self.connection.read().await,
        }
    }
}

struct Connection {
    /// Boxed, as the state of TLS would make every future that holds a client large.
    socket: Box<WebSocketStream<MaybeTlsStream<TcpStream>>>,
    requests: u64,
    /// The frames that arrived while a call waited for its own answer.
    backlog: VecDeque<Frame>,
    last_heard: Instant,
}

impl Connection {
    /// Parameters that are `None` are left out.
    async fn send(&mut self, method: &str, params: impl Serialize) -> Result<String, ClientError> {
        let unwritable =
            |error: serde_json::Error| ErrorCode::InvalidRequest.because(error.to_string());
        let mut params = serde_json::to_value(params).map_err(unwritable)?;
        if let Value::Object(fields) = &mut params {
            fields.retain(|_, value| !value.is_null());
        }
        self.requests += 1;
        let id = self.requests.to_string();
        let frame = Frame::Request { id: id.clone(), method: method.to_owned(), params };
        self.socket.send(Message::text(serde_json::to_string(&frame).map_err(unwritable)?)).await?;
        Ok(id)
    }

    async fn call(&mut self, method: &str, params: impl Serialize) -> Result<Value, ClientError> {
        let request = self.send(method, params).await?;
        loop {
            match self.read().await? {
                Frame::Response { id, response } if id == request => {
                    return Ok(response.into_result()?);
                }
                other => self.backlog.push_back(other),
            }
        }
    }

    async fn read(&mut self) -> Result<Frame, ClientError> {
        loop {
            let message = timeout_at(self.last_heard + 2 * TICK, self.socket.next()).await;
            let message = message.map_err(|_| ClientError::Dropped("it went silent".into()))?;
            self.last_heard = Instant::now();
            match message.transpose()? {
                // A frame of a kind that a later protocol adds is no reason to hang up.
                Some(Message::Text(text)) => {
                    if let Ok(frame) = serde_json::from_str(&text) {
                        return Ok(frame);
                    }
                }
                Some(Message::Close(Some(close))) => {
                    return Err(ClientError::Dropped(format!("{} {}", close.code, close.reason)));
                }
                Some(Message::Close(None)) | None => {
                    return Err(ClientError::Dropped("it was closed".into()));
                }
                Some(_) => {}
            }
        }
    }
}

impl From<tungstenite::Error> for ClientError {
    fn from(error: tungstenite::Error) -> Self {
        Self::Dropped(match error {
            tungstenite::Error::Io(error) => error.to_string(),
            tungstenite::Error::Http(response) => {
                let text = String::from_utf8_lossy(response.body().as_deref().unwrap_or_default());
                let start = drover_domain::text::excerpt(text.trim(), 400);
                format!(
                    "it answered {}: {}",
                    response.status(),
                    drover_domain::escape::line(&start)
                )
            }
            other => other.to_string(),
        })
    }
}
