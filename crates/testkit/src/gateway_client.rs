//! A gateway client that shares no code with Drover's own, so that it checks the wire.

use std::net::TcpStream;
use std::time::Instant;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Message, WebSocket, client};

use crate::TIMEOUT;

pub struct GatewayClient {
    pub socket: WebSocket<TcpStream>,
    pub hello: Value,
    /// What has arrived and was not asked for yet.
    pub backlog: Vec<Value>,
    requests: u64,
    seq: u64,
}

impl GatewayClient {
    /// It has had the challenge, and has said nothing.
    pub fn open(url: &str) -> Self {
        Self::open_with(url, &[])
    }

    /// The same, with these headers in its request.
    pub fn open_with(url: &str, headers: &[(&'static str, &str)]) -> Self {
        let mut request = client::IntoClientRequest::into_client_request(url).unwrap();
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        let stream = TcpStream::connect(url.trim_start_matches("ws://")).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.set_nodelay(true).unwrap();
        let config = WebSocketConfig::default().max_frame_size(None).max_message_size(None);
        let (mut socket, _) = client::client_with_config(request, stream, Some(config)).unwrap();
        let first: Value = socket.read().unwrap().to_text().unwrap().parse().unwrap();
        assert_eq!((&first["event"], first.get("seq")), (&json!("connect.challenge"), None));
        assert!(first["payload"]["nonce"].is_string() && first["payload"]["ts"].is_u64());
        Self { socket, hello: Value::Null, backlog: Vec::new(), requests: 0, seq: 0 }
    }

    pub fn connect(url: &str, token: &str, caps: &[&str]) -> Self {
        let (mut link, mut params) = (Self::open(url), Self::greeting(token));
        params["caps"] = json!(caps);
        link.hello = link.call("connect", params);
        link
    }

    /// It always claims every scope, which must never count.
    pub fn greeting(token: &str) -> Value {
        json!({
            "minProtocol": 4, "maxProtocol": 4, "role": "operator", "scopes": ["operator.admin"],
            "client": { "id": "test", "version": "1", "platform": "linux", "mode": "test" },
            "auth": { "token": token },
        })
    }

    /// Returns the request's id. If the link has closed, the next read says so.
    pub fn send(&mut self, method: &str, params: Value) -> String {
        self.requests += 1;
        let id = self.requests.to_string();
        let mut frame = json!({ "type": "req", "id": id, "method": method });
        frame["params"] = params;
        let _ = self.socket.send(Message::text(frame.to_string()));
        id
    }

    /// The next frame, or the close code: 1006 if the link broke without one.
    pub fn read(&mut self) -> Result<Value, u16> {
        match self.socket.read() {
            Ok(Message::Text(text)) => {
                let frame: Value = text.parse().unwrap();
                if frame["type"] == "event" {
                    self.seq += 1;
                    assert_eq!(frame["seq"], self.seq, "a gap in the events");
                }
                Ok(frame)
            }
            Ok(Message::Close(Some(close))) => Err(close.code.into()),
            _ => Err(1006),
        }
    }

    #[track_caller]
    fn take(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(found) = self.backlog.iter().position(&is_wanted) {
            return self.backlog.remove(found);
        }
        // The gateway's periodic events keep the socket's own timeout from ever running out.
        let is_periodic = |frame: &Value| frame["event"] == "tick" || frame["event"] == "health";
        let mut last_news = Instant::now();
        loop {
            match self.read() {
                Ok(frame) if is_wanted(&frame) => return frame,
                Ok(frame) if is_periodic(&frame) && last_news.elapsed() > TIMEOUT => {
                    panic!("nothing but periodic events after {:#}", json!(self.backlog))
                }
                Ok(frame) => {
                    if !is_periodic(&frame) {
                        last_news = Instant::now();
                    }
                    self.backlog.push(frame);
                }
                Err(code) => panic!("closed or silent ({code}) after {:#}", json!(self.backlog)),
            }
        }
    }

    /// The whole frame.
    #[track_caller]
    pub fn response(&mut self, id: &str) -> Value {
        self.take(|frame| frame["type"] == "res" && frame["id"] == id)
    }

    #[track_caller]
    pub fn payload(&mut self, id: &str) -> Value {
        let mut response = self.response(id);
        assert_eq!(response["ok"], true, "{response:#}");
        response["payload"].take()
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.payload(&id)
    }

    /// The error of a call that must fail.
    #[track_caller]
    pub fn refusal(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut response = self.response(&id);
        assert_eq!(response["ok"], false, "{response:#}");
        response["error"].take()
    }

    #[track_caller]
    pub fn event_where(&mut self, name: &str, fits: impl Fn(&Value) -> bool) -> Value {
        self.take(|frame| frame["event"] == name && fits(&frame["payload"]))["payload"].take()
    }

    #[track_caller]
    pub fn event(&mut self, name: &str) -> Value {
        self.event_where(name, |_| true)
    }

    /// Reads to the end, and returns the close code.
    pub fn closed(&mut self) -> u16 {
        loop {
            match self.read() {
                Ok(frame) => self.backlog.push(frame),
                Err(code) => return code,
            }
        }
    }

    /// Sends a chat message, and returns its run's id.
    #[track_caller]
    pub fn chat(&mut self, key: &str, message: &str) -> String {
        let run = uuid::Uuid::new_v4().to_string();
        let params = json!({ "sessionKey": key, "message": message, "idempotencyKey": run });
        assert_eq!(self.call("chat.send", params), json!({ "runId": run, "status": "started" }));
        run
    }

    #[track_caller]
    pub fn await_text(&mut self, run: &str, text: &str) {
        self.event_where("chat", |it| {
            it["runId"] == run && it["state"] == "delta" && text_of(it).contains(text)
        });
    }

    /// The run's last `chat` event.
    #[track_caller]
    pub fn ending(&mut self, run: &str) -> Value {
        self.event_where("chat", |it| it["runId"] == run && it["state"] != "delta")
    }

    #[track_caller]
    pub fn reply(&mut self, run: &str) -> String {
        let ending = self.ending(run);
        assert_eq!(ending["state"], "final", "{ending:#}");
        text_of(&ending).to_owned()
    }

    #[track_caller]
    pub fn ask(&mut self, key: &str, message: &str) -> String {
        let run = self.chat(key, message);
        self.reply(&run)
    }

    /// The error of a message that must fail.
    #[track_caller]
    pub fn rebuff(&mut self, key: &str, message: &str) -> String {
        let run = self.chat(key, message);
        let ending = self.ending(&run);
        ending["errorMessage"].as_str().unwrap_or_else(|| panic!("{ending:#}")).to_owned()
    }
}

fn text_of(event: &Value) -> &str {
    event["message"]["content"][0]["text"].as_str().unwrap_or_default()
}
