use std::time::Duration;

use drover_domain::chat::{ChannelError, Fault};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{FutureExt, SinkExt, StreamExt};
use reqwest::{Method, Upgraded};
use serde_json::Value;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Bytes, Message};
use url::Url;

use crate::Api;

const WRITE_DEADLINE: Duration = Duration::from_secs(10);

/// A WebSocket of JSON frames. Dropping it sends no close frame, which Discord would take for the
/// end of its session.
pub struct Socket(WebSocketStream<Upgraded>);

pub enum Frame {
    Json(Value),
    /// Something that only shows that the other side is there.
    Alive,
    Closed(u16),
}

impl Api {
    /// Through the HTTP client, so that it has the same certificates and proxy.
    pub async fn connect(&self, url: Url) -> Result<Socket, ChannelError> {
        self.connect_from(None, url).await
    }

    /// For a server that wants to know the `origin` of the page that connects.
    pub async fn connect_from(
        &self,
        origin: Option<&str>,
        mut url: Url,
    ) -> Result<Socket, ChannelError> {
        let _ =
            url.set_scheme(if ["ws", "http"].contains(&url.scheme()) { "http" } else { "https" });
        let request = self
            .request(Method::GET, url)?
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key());
        let request = origin.iter().fold(request, |request, it| request.header("origin", *it));
        let response = self.send(request).await?;
        if response.status() != 101 {
            return Err(dropped(format_args!("the server answered {}", response.status())));
        }
        let stream = response.upgrade().await.map_err(|error| self.failure(error))?;
        let config = WebSocketConfig::default().read_buffer_size(16 << 10);
        Ok(Socket(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await))
    }
}

impl Socket {
    /// Cancel-safe.
    pub async fn read(&mut self) -> Result<Frame, ChannelError> {
        match self.0.next().await.ok_or_else(|| dropped("it was closed"))?.map_err(dropped)? {
            Message::Text(text) => {
                Ok(drover_domain::json::from_str(&text).map_or(Frame::Alive, Frame::Json))
            }
            Message::Close(close) => Ok(Frame::Closed(close.map_or(0, |it| it.code.into()))),
            _ => Ok(Frame::Alive),
        }
    }

    pub async fn write(&mut self, frame: &Value) -> Result<(), ChannelError> {
        self.send(Message::text(frame.to_string())).await
    }

    pub async fn ping(&mut self) -> Result<(), ChannelError> {
        self.send(Message::Ping(Vec::new().into())).await
    }

    /// Sends a close frame if that can be done without waiting, so it also works in a destructor.
    pub fn say_goodbye(&mut self) {
        let frame = CloseFrame { code: CloseCode::Normal, reason: "".into() };
        let _ = tokio::task::unconstrained(self.0.close(Some(frame))).now_or_never();
    }

    /// For a protocol of binary frames.
    pub fn into_bytes(self) -> (ByteWriter, ByteReader) {
        let (writer, reader) = self.0.split();
        (ByteWriter(writer), ByteReader(reader))
    }

    async fn send(&mut self, message: Message) -> Result<(), ChannelError> {
        timeout(WRITE_DEADLINE, self.0.send(message)).await.map_err(dropped)?.map_err(dropped)
    }
}

pub struct ByteWriter(SplitSink<WebSocketStream<Upgraded>, Message>);

impl ByteWriter {
    pub async fn write(&mut self, bytes: Bytes) -> Result<(), ChannelError> {
        let write = self.0.send(Message::Binary(bytes));
        timeout(WRITE_DEADLINE, write).await.map_err(dropped)?.map_err(dropped)
    }

    pub async fn close(mut self) {
        let _ = timeout(WRITE_DEADLINE, self.0.close()).await;
    }
}

pub struct ByteReader(SplitStream<WebSocketStream<Upgraded>>);

impl ByteReader {
    /// `None` at the end. The error is the bare cause.
    pub async fn read(&mut self) -> Result<Option<Bytes>, String> {
        while let Some(message) = self.0.next().await {
            if let Message::Binary(bytes) = message.map_err(|error| error.to_string())? {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }
}

fn dropped(cause: impl std::fmt::Display) -> ChannelError {
    Fault::PASSING.because(format!("The connection dropped: {cause}."))
}
