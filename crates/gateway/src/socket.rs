//! A WebSocket with the protocol's two size limits, and a close that the other side gets to see.

use std::time::Duration;

use drover_protocol::MAX_PAYLOAD_BYTES;
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Join, ReadHalf, Take, WriteHalf};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError::ResetWithoutClosingHandshake;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Bytes, Error, Message, Utf8Bytes};

use crate::outgoing::Pieces;

/// All that is read from a stranger: 64 KiB, and the header of its frame.
const STRANGERS_BYTES: u64 = (64 << 10) + 14;
const FRAGMENT_BYTES: usize = 64 << 10;
const CLOSE_DEADLINE: Duration = Duration::from_secs(1);

type Stream = Join<Take<ReadHalf<TokioIo<Upgraded>>>, WriteHalf<TokioIo<Upgraded>>>;

pub struct Socket(WebSocketStream<Stream>);

/// Why a connection ends.
#[derive(Debug, Clone, Copy)]
pub struct Close(pub CloseCode, pub &'static str);

impl Close {
    const GONE: Self = Self(CloseCode::Normal, "");
    const TOO_LARGE: Self = Self(CloseCode::Size, "the frame is too large");
}

impl Socket {
    pub async fn new(stream: Upgraded) -> Self {
        let (reader, writer) = tokio::io::split(TokioIo::new(stream));
        Self::over(tokio::io::join(reader.take(STRANGERS_BYTES), writer)).await
    }

    async fn over(stream: Stream) -> Self {
        let config = (WebSocketConfig::default().read_buffer_size(16 << 10))
            .max_frame_size(Some(MAX_PAYLOAD_BYTES))
            .max_message_size(Some(MAX_PAYLOAD_BYTES));
        Self(WebSocketStream::from_raw_socket(stream, Role::Server, Some(config)).await)
    }

    pub fn trust(&mut self) {
        self.0.get_mut().reader_mut().set_limit(u64::MAX);
    }

    /// Cancel-safe.
    pub async fn read(&mut self) -> Result<Utf8Bytes, Close> {
        loop {
            return Err(match self.0.next().await {
                Some(Ok(Message::Text(text))) => return Ok(text),
                Some(Ok(Message::Binary(_))) => Close(CloseCode::Unsupported, "frames are text"),
                Some(Ok(_)) => continue,
                Some(Err(Error::Capacity(_))) => Close::TOO_LARGE,
                _ if self.0.get_ref().reader().limit() == 0 => Close::TOO_LARGE,
                Some(Err(Error::Utf8(_))) => Close(CloseCode::Invalid, "the text is not UTF-8"),
                Some(Err(Error::Protocol(fault))) if fault != ResetWithoutClosingHandshake => {
                    Close(CloseCode::Protocol, "bad WebSocket framing")
                }
                Some(Err(_)) | None => Close::GONE,
            });
        }
    }

    pub async fn write(&mut self, frames: impl IntoIterator<Item = Pieces>) -> Result<(), Close> {
        for fragment in frames.into_iter().flat_map(fragments) {
            self.0.feed(Message::Frame(fragment)).await.map_err(|_| Close::GONE)?;
        }
        self.0.flush().await.map_err(|_| Close::GONE)
    }

    pub async fn write_one(&mut self, frame: &impl serde::Serialize) -> Result<(), Close> {
        self.write(serde_json::to_string(frame).map(|text| vec![text.into()])).await
    }

    pub async fn close(mut self, Close(code, reason): Close) {
        let closing = async move {
            self.0.flush().await.ok();
            // After an error the old socket refuses to send.
            let mut fresh = Self::over(self.0.into_inner()).await;
            fresh.0.close(Some(CloseFrame { code, reason: reason.into() })).await.ok()?;
            let (reader, mut writer) = fresh.0.into_inner().into_inner();
            writer.shutdown().await.ok()?;
            // Closing with unread input resets the link, and that can overtake our last frames.
            tokio::io::copy(&mut reader.into_inner(), &mut tokio::io::sink()).await.ok()
        };
        let _ = tokio::time::timeout(CLOSE_DEADLINE, closing).await;
    }
}

/// The socket copies what it is given to write. A large frame therefore goes in fragments, so that a
/// client that does not read holds a copy of only a few.
fn fragments(mut pieces: Pieces) -> impl Iterator<Item = Frame> {
    if pieces.len() > 1 && pieces.iter().map(Bytes::len).sum::<usize>() <= FRAGMENT_BYTES {
        pieces = vec![pieces.concat().into()];
    }
    let split = |piece: Bytes| {
        let starts = (0..piece.len()).step_by(FRAGMENT_BYTES);
        starts.map(move |start| piece.slice(start..piece.len().min(start + FRAGMENT_BYTES)))
    };
    let mut parts = pieces.into_iter().flat_map(split).peekable();
    let mut kind = Data::Text;
    std::iter::from_fn(move || {
        let part = parts.next()?;
        let opcode = OpCode::Data(std::mem::replace(&mut kind, Data::Continue));
        Some(Frame::message(part, opcode, parts.peek().is_none()))
    })
}
