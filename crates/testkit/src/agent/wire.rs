//! The agent's stdout, and its record of what happened.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    write_line(message.to_string());
}

pub fn write_line(mut line: String) {
    line.push('\n');
    let _ = std::io::stdout().write_all(line.as_bytes());
}

pub fn update(session: &str, update: Value) {
    let mut message = json!({ "method": "session/update", "params": { "sessionId": session } });
    message["params"]["update"] = update;
    send(message);
}

pub fn say(session: &str, text: &str) {
    update(
        session,
        json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } }),
    );
}

/// One file that all processes of an agent append to.
#[derive(Debug, Clone)]
pub struct Journal(Option<PathBuf>);

impl Journal {
    pub fn in_home(home: Option<&Path>) -> Self {
        Self(home.map(|home| home.join("journal.jsonl")))
    }

    pub(super) fn note(&self, kind: &str, value: &Value) {
        if let Some(path) = &self.0 {
            let mut file = File::options().create(true).append(true).open(path).unwrap();
            file.write_all(format!("{}\n", json!({ kind: value })).as_bytes()).unwrap();
        }
    }

    fn all(&self, kind: &str) -> Vec<Value> {
        let text =
            self.0.as_ref().and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
        text.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok()?.get(kind).cloned())
            .collect()
    }

    /// For a call that has no effect which could be waited for.
    pub fn await_call(&self, method: &str) {
        let deadline = std::time::Instant::now() + crate::TIMEOUT;
        while self.params_of(method).is_empty() {
            assert!(std::time::Instant::now() < deadline, "{method} was never called");
            std::thread::yield_now();
        }
    }

    /// The methods that the client called, in order.
    pub fn methods(&self) -> Vec<String> {
        self.all("received")
            .iter()
            .filter_map(|it| Some(it["method"].as_str()?.to_owned()))
            .collect()
    }

    pub fn params_of(&self, method: &str) -> Vec<Value> {
        self.all("received")
            .iter()
            .filter(|it| it["method"] == method)
            .map(|it| it["params"].clone())
            .collect()
    }

    /// The results that the client gave to the agent's requests.
    pub fn answers(&self) -> Vec<Value> {
        self.all("received").iter().filter_map(|it| it.get("result").cloned()).collect()
    }

    /// The agent's processes and those that they started.
    pub fn pids(&self) -> Vec<i32> {
        self.all("pid").into_iter().map(|pid| serde_json::from_value(pid).unwrap()).collect()
    }

    /// Where the client broke the protocol.
    pub fn violations(&self) -> Vec<Value> {
        self.all("violation")
    }
}
