use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::frames::{Frames, Framing};
use crate::message::mend;
use crate::{CallId, ErrorObject, Message, PeerId};

pub const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_UNSENT: usize = 1024;
/// Reading pauses below this much room to send, since what is read may need an answer.
const HEADROOM: usize = MAX_UNSENT / 2;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it closed its output")]
    Closed,
    #[error("it sent a line of more than {} MiB", MAX_LINE_BYTES >> 20)]
    LineTooLong,
    #[error("it stopped reading its input")]
    NotReading,
    #[error("it gave no answer within {} s", .0.as_secs())]
    Deadline(Duration),
    #[error("{0}")]
    Refused(ErrorObject),
    #[error("a message is not valid: {0}")]
    Json(#[from] serde_json::Error),
}

pub struct Connection<R> {
    frames: Frames<R>,
    outgoing: Option<mpsc::Sender<Vec<u8>>>,
    writer: JoinHandle<()>,
    next_id: u64,
    is_versioned: bool,
}

#[derive(Serialize)]
struct Outgoing<T> {
    jsonrpc: &'static str,
    #[serde(flatten)]
    body: T,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a, T> {
    Request { id: CallId, method: &'a str, params: T },
    Notification { method: &'a str, params: T },
    Result { id: &'a PeerId, result: T },
    Error { id: &'a PeerId, error: T },
}

impl<R: AsyncRead + Unpin> Connection<R> {
    pub fn new(reader: R, writer: impl AsyncWrite + Unpin + Send + 'static) -> Self {
        Self::framed(reader, writer, Framing::Lines)
    }

    pub fn framed(
        reader: R,
        mut writer: impl AsyncWrite + Unpin + Send + 'static,
        framing: Framing,
    ) -> Self {
        let (outgoing, mut unsent) = mpsc::channel::<Vec<u8>>(MAX_UNSENT);
        // Writing has a task of its own, or two peers with full pipes would wait for each other.
        let writer = tokio::spawn(async move {
            while let Some(line) = unsent.recv().await {
                if writer.write_all(&line).await.is_err() || writer.flush().await.is_err() {
                    break;
                }
            }
        });
        let frames = Frames::new(reader, framing, MAX_LINE_BYTES);
        Self { frames, outgoing: Some(outgoing), writer, next_id: 1, is_versioned: true }
    }

    /// For a peer that leaves `jsonrpc` out of its responses.
    pub fn unversioned(mut self) -> Self {
        self.is_versioned = false;
        self
    }

    /// Sends a request whose response the caller will pick out of [`recv`](Self::recv).
    pub fn request(&mut self, method: &str, params: impl Serialize) -> Result<CallId, Error> {
        let id = CallId(self.next_id);
        self.next_id += 1;
        self.send(Body::Request { id, method, params }).map(|()| id)
    }

    pub fn notify(&self, method: &str, params: impl Serialize) -> Result<(), Error> {
        self.send(Body::Notification { method, params })
    }

    pub fn respond(&self, id: &PeerId, result: impl Serialize) -> Result<(), Error> {
        self.send(Body::Result { id, result })
    }

    pub fn refuse(&self, id: &PeerId, error: &ErrorObject) -> Result<(), Error> {
        self.send(Body::Error { id, error })
    }

    fn send(&self, body: Body<'_, impl Serialize>) -> Result<(), Error> {
        let line =
            self.frames.framing.wrap(serde_json::to_vec(&Outgoing { jsonrpc: "2.0", body })?);
        match self.outgoing.as_ref().map(|outgoing| outgoing.try_send(line)) {
            Some(Err(mpsc::error::TrySendError::Full(_))) => Err(Error::NotReading),
            // When the peer has gone, reading tells that, and after whatever it still said.
            _ => Ok(()),
        }
    }

    /// Hands `handle` every message that has already arrived, or waits for one. Cancel-safe.
    ///
    /// It stops early once `handle` returns something, and leaves the rest for the next call.
    pub async fn recv<T>(
        &mut self,
        mut handle: impl FnMut(&Self, Message<'_>) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        self.headroom().await;
        let mut place = loop {
            match self.frames.take() {
                Some(place) => break place,
                None => self.frames.fill().await?,
            }
        };
        loop {
            let line = mend(self.frames.get(place));
            let line = drover_domain::json::prune(&line);
            if let Some(message) = Message::parse(&line, self.is_versioned) {
                if let Some(found) = handle(self, message) {
                    return Ok(Some(found));
                }
            } else {
                let start: String = line.chars().take(200).collect();
                tracing::debug!(line = ?start, "skipped a line that is not JSON-RPC");
            }
            match self.has_headroom().then(|| self.frames.take()).flatten() {
                Some(next) => place = next,
                None => return Ok(None),
            }
        }
    }

    /// Waits until the peer has read enough for more to be sent. Cancel-safe.
    pub fn headroom(&self) -> impl Future<Output = ()> + use<R> {
        let crowded = self.outgoing.clone().filter(|_| !self.has_headroom());
        async move {
            if let Some(outgoing) = crowded {
                drop(outgoing.reserve_many(HEADROOM + 1).await);
            }
        }
    }

    fn has_headroom(&self) -> bool {
        self.outgoing.as_ref().is_none_or(|out| out.capacity() > HEADROOM || out.is_closed())
    }

    /// Sends a request and waits up to `deadline` for its result. What else arrives meanwhile goes
    /// to `other`.
    pub async fn call(
        &mut self,
        method: &str,
        params: impl Serialize,
        deadline: Duration,
        mut other: impl FnMut(&Self, Message<'_>),
    ) -> Result<Box<RawValue>, Error> {
        let call = self.request(method, params)?;
        let mut pick = |connection: &Self, message: Message<'_>| match message {
            Message::Response { id, result } if id == call => {
                Some(result.map(ToOwned::to_owned).map_err(Error::Refused))
            }
            message => {
                other(connection, message);
                None
            }
        };
        let answer = async {
            loop {
                if let Some(result) = self.recv(&mut pick).await? {
                    return result;
                }
            }
        };
        tokio::time::timeout(deadline, answer).await.unwrap_or(Err(Error::Deadline(deadline)))
    }

    /// Closes our side once all that was sent has been written. Reading goes on.
    pub fn hang_up(&mut self) {
        self.outgoing = None;
    }

    /// Hangs up, and waits until all has been written.
    pub async fn finish(mut self) {
        self.hang_up();
        let _ = (&mut self.writer).await;
    }
}

impl<R> Drop for Connection<R> {
    fn drop(&mut self) {
        self.writer.abort();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::io::{AsyncReadExt, sink};

    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    async fn answer_to(input: &[u8]) -> Result<String, String> {
        let mut connection = Connection::new(input, sink());
        let result = connection.call("m", json!({}), MINUTE, |_, _| {}).await;
        result.map(|raw| raw.get().to_owned()).map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn only_the_matching_response_ends_a_call() {
        let input = b"Welcome!\n\n\xff\xfe\n[1]\n{\"id\":1,\"level\":\"info\"}\n\
            {\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"theirs\"}\n\
            {\"jsonrpc\":\"2.0\",\"id\":7,\"result\":\"stale\"}\r\n\
            {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":\"mine\"}";
        assert_eq!(answer_to(input).await.unwrap(), "\"mine\"");
    }

    #[tokio::test]
    async fn messages_with_headers_arrive_whole_however_the_stream_is_cut() {
        let message = |text: &str| {
            Framing::Headers.wrap(format!("{{\"method\":\"m\",\n\n\"params\":\"{text}\"}}").into())
        };
        let input = [
            b"Welcome!\n\n".to_vec(),
            message("日本"),
            message("b"),
            b"Content-Length: 9\r\n\r\n{".to_vec(),
        ]
        .concat();
        for size in 1..input.len() {
            let (ours, mut theirs) = tokio::io::duplex(size);
            let input = input.clone();
            tokio::spawn(async move { theirs.write_all(&input).await });
            let mut connection = Connection::framed(ours, sink(), Framing::Headers);
            let mut heard = String::new();
            let mut hear = |_: &Connection<_>, message: Message<'_>| {
                let Message::Notification { params, .. } = message else { panic!("{message:?}") };
                heard.push_str(params.get());
                None::<()>
            };
            while connection.recv(&mut hear).await.is_ok() {}
            assert_eq!(heard, r#""日本""b""#);
        }
        let mut connection = Connection::framed(
            &b"Content-Length: 99999999999\r\n\r\n"[..],
            sink(),
            Framing::Headers,
        );
        assert!(matches!(connection.recv(|_, _| Some(())).await, Err(Error::LineTooLong)));
    }

    #[tokio::test]
    async fn a_broken_character_costs_only_itself() {
        let input = b"{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":\"\xff \\ud83d \\udd80\\ud83e\\udd80 \\\\ud83d\"}";
        let text: String = serde_json::from_str(&answer_to(input).await.unwrap()).unwrap();
        assert_eq!(text, "\u{fffd} \u{fffd} \u{fffd}🦀 \\ud83d");
    }

    #[tokio::test]
    async fn an_error_shows_its_detail() {
        for (error, expected) in [
            (json!({"code": 1, "message": "Oops", "data": {"details": "disk"}}), "Oops (disk)"),
            (json!({"code": 1, "message": "Oops", "data": {"a": 1}}), "Oops ({\"a\":1})"),
            (json!({"code": 1, "message": "Oops", "data": {}}), "Oops"),
            (json!("just words"), "just words"),
        ] {
            let line = json!({"jsonrpc": "2.0", "id": 1, "error": error}).to_string();
            assert_eq!(answer_to(line.as_bytes()).await.unwrap_err(), expected);
        }
    }

    #[tokio::test]
    async fn a_line_that_never_ends_hits_the_limit() {
        let mut connection = Connection::new(tokio::io::repeat(b'x'), sink());
        assert!(matches!(connection.recv(|_, _| Some(())).await, Err(Error::LineTooLong)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_peer_hits_the_deadline() {
        let (ours, _theirs) = tokio::io::duplex(64);
        let result = Connection::new(ours, sink()).call("m", (), MINUTE, |_, _| {}).await;
        assert!(matches!(result, Err(Error::Deadline(MINUTE))));
    }

    #[tokio::test]
    async fn a_peer_that_does_not_read_cannot_grow_the_queue() {
        let (ours, _theirs) = tokio::io::duplex(1);
        let connection = Connection::new(tokio::io::empty(), ours);
        let sent = (0..2 * MAX_UNSENT).take_while(|_| connection.notify("m", ()).is_ok()).count();
        assert_eq!(sent, MAX_UNSENT);
    }

    #[tokio::test]
    async fn a_burst_of_requests_is_answered_in_full() {
        let burst = "{\"id\":0,\"method\":\"m\"}\n".repeat(5 * MAX_UNSENT);
        let (ours, mut theirs) = tokio::io::duplex(1 << 20);
        let mut connection = Connection::new(burst.as_bytes(), ours);
        let answer = |connection: &Connection<_>, message: Message<'_>| {
            let Message::Request { id, .. } = message else { panic!("{message:?}") };
            connection.respond(&id, true).unwrap();
            None::<()>
        };
        while connection.recv(answer).await.is_ok() {}
        connection.finish().await;
        let mut answers = String::new();
        theirs.read_to_string(&mut answers).await.unwrap();
        assert_eq!(answers.lines().count(), 5 * MAX_UNSENT);
    }
}
