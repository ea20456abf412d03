//! `drover acp` and `drover mcp serve`, between a gateway and a client on their stdio. The tools
//! that need a chat are in `chats::mcp`.

mod asking;
mod editor;
mod harness;
mod links;
pub mod prompts;
mod sessions;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use drover_testkit::agent::Profile;
use drover_testkit::{Served, Watched};
use serde_json::{Value, json};

use crate::rig::Rig;

/// A JSON-RPC client of a bridge.
pub struct Caller {
    pub process: Watched,
    /// What has arrived and was not asked for yet.
    pub backlog: Vec<Value>,
    requests: u64,
}

impl Caller {
    pub fn start(command: Command) -> Self {
        Self { process: Watched::piped(command), backlog: Vec::new(), requests: 0 }
    }

    pub fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.process.send(format!("{message}\n"));
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        let mut request = json!({ "id": self.requests, "method": method });
        request["params"] = params;
        self.write(request);
        self.requests
    }

    #[track_caller]
    pub fn take(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(found) = self.backlog.iter().position(&is_wanted) {
            return self.backlog.remove(found);
        }
        loop {
            match self.process.next_line().parse().unwrap() {
                message if is_wanted(&message) => return message,
                message => self.backlog.push(message),
            }
        }
    }

    /// The next request or notification of this method.
    #[track_caller]
    pub fn incoming(&mut self, method: &str) -> Value {
        self.take(|it| it["method"] == method)
    }

    #[track_caller]
    fn response(&mut self, id: u64, field: &str) -> Value {
        let response = self.take(|it| it["id"] == id && it["method"].is_null());
        response.get(field).unwrap_or_else(|| panic!("no {field} in {response:#}")).clone()
    }

    #[track_caller]
    pub fn result(&mut self, id: u64) -> Value {
        self.response(id, "result")
    }

    #[track_caller]
    pub fn error(&mut self, id: u64) -> Value {
        self.response(id, "error")
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.result(id)
    }

    #[track_caller]
    pub fn refusal(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.error(id)
    }
}

/// One whose default agent is the scripted one.
fn rig() -> Rig {
    let rig = Rig::with(Profile { takes_content: true, ..Profile::default() });
    rig.configure(json!({ "acp": { "defaultAgent": "scripted" } }));
    rig
}

/// The URL of a relay to the gateway. The first time that the gateway says each of `words`, in
/// their order, the link is cut and those bytes are lost.
pub fn lossy(gateway: &Served, words: &[&'static str]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, target) =
        (format!("ws://{}", listener.local_addr().unwrap()), gateway.address().to_owned());
    let words = Arc::new(Mutex::new(words.to_vec()));
    std::thread::spawn(move || {
        for mut near in listener.incoming().map(Result::unwrap) {
            let (mut far, words) = (TcpStream::connect(&target).unwrap(), Arc::clone(&words));
            let (mut from, mut to) = (near.try_clone().unwrap(), far.try_clone().unwrap());
            std::thread::spawn(move || {
                let _ = std::io::copy(&mut from, &mut to);
                to.shutdown(Shutdown::Both)
            });
            std::thread::spawn(move || {
                let mut buffer = vec![0; 1 << 20];
                while let Ok(count @ 1..) = far.read(&mut buffer) {
                    let (text, mut words) =
                        (String::from_utf8_lossy(&buffer[..count]), words.lock().unwrap());
                    if words.first().is_some_and(|word| text.contains(word)) {
                        words.remove(0);
                        break;
                    }
                    let _ = near.write_all(&buffer[..count]);
                }
                near.shutdown(Shutdown::Both)
            });
        }
    });
    url
}
