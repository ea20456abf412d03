//! An editor that holds all it is sent to ACP's published types.

use std::path::PathBuf;

use agent_client_protocol_schema::v1 as acp;
use drover_testkit::agent::{Step, script};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Caller;
use crate::rig::Rig;

pub struct Editor {
    pub bridge: Caller,
    pub cwd: PathBuf,
    /// The one that was opened last.
    pub session: Value,
}

/// The types pass over what they cannot read, so this also checks that nothing was dropped.
#[track_caller]
pub fn valid<T: Serialize + DeserializeOwned>(value: Value) -> Value {
    fn is_kept(sent: &Value, read: &Value) -> bool {
        match sent {
            Value::Object(fields) => fields.iter().all(|(name, it)| is_kept(it, &read[name])),
            Value::Array(items) => items.iter().enumerate().all(|(at, it)| is_kept(it, &read[at])),
            // Defaults are not written back.
            _ => sent == read || (read.is_null() && (sent == "pending" || sent == "other")),
        }
    }
    let read = json!(T::deserialize(&value).unwrap_or_else(|error| panic!("{error}: {value:#}")));
    assert!(is_kept(&value, &read), "{value:#} was read as {read:#}");
    value
}

impl Editor {
    /// With a session, and with prompts passed on as they are, as a script needs.
    pub fn at_work(rig: &Rig, flags: &[&str]) -> Self {
        let mut editor = Self::start(rig, &[&["--no-prefix-cwd"], flags].concat(), &json!({}));
        editor.open();
        editor
    }

    pub fn start(rig: &Rig, flags: &[&str], abilities: &Value) -> Self {
        let mut command = rig.command(&[&["acp"], flags].concat());
        command.current_dir(rig.path("home"));
        let mut bridge = Caller::start(command);
        let client = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": 1, "clientCapabilities": abilities, "clientInfo": client });
        valid::<acp::InitializeResponse>(bridge.call("initialize", hello));
        Self { bridge, cwd: rig.path("repo"), session: Value::Null }
    }

    pub fn opening(&self, session: &Value) -> Value {
        json!({ "cwd": self.cwd, "mcpServers": [], "sessionId": session })
    }

    #[track_caller]
    pub fn open(&mut self) -> Value {
        let result = self.bridge.call("session/new", self.opening(&Value::Null));
        self.session = valid::<acp::NewSessionResponse>(result)["sessionId"].take();
        self.session.clone()
    }

    #[track_caller]
    pub fn reopen(&mut self, method: &str, session: &Value) {
        self.bridge.call(method, self.opening(session));
        self.session = session.clone();
    }

    pub fn send(&mut self, blocks: &Value) -> u64 {
        self.bridge.send("session/prompt", json!({ "sessionId": self.session, "prompt": blocks }))
    }

    pub fn prompt(&mut self, text: &str) -> u64 {
        self.send(&json!([{ "type": "text", "text": text }]))
    }

    pub fn run(&mut self, steps: &[Step]) -> u64 {
        self.prompt(&script(steps))
    }

    pub fn cancel(&mut self) {
        self.bridge
            .write(json!({ "method": "session/cancel", "params": { "sessionId": self.session } }));
    }

    #[track_caller]
    pub fn stop_reason(&mut self, prompt: u64) -> Value {
        valid::<acp::PromptResponse>(self.bridge.result(prompt))["stopReason"].take()
    }

    /// What is left of the reply to a prompt that must complete.
    #[track_caller]
    pub fn reply(&mut self, prompt: u64) -> String {
        assert_eq!(self.stop_reason(prompt), "end_turn");
        self.texts("agent_message_chunk").concat()
    }

    #[track_caller]
    pub fn ask(&mut self, text: &str) -> String {
        let prompt = self.prompt(text);
        self.reply(prompt)
    }

    #[track_caller]
    pub fn await_text(&mut self, words: &str) {
        self.bridge.take(|it| {
            it["params"]["update"]["content"]["text"].as_str().is_some_and(|it| it.contains(words))
        });
    }

    /// Takes those that have arrived, whose kind holds these words.
    pub fn updates(&mut self, kind: &str) -> Vec<Value> {
        let fits = |it: &mut Value| {
            it["params"]["update"]["sessionUpdate"].as_str().is_some_and(|it| it.contains(kind))
        };
        let update =
            |mut it: Value| valid::<acp::SessionNotification>(it["params"].take())["update"].take();
        self.bridge.backlog.extract_if(.., fits).map(update).collect()
    }

    pub fn texts(&mut self, kind: &str) -> Vec<String> {
        self.updates(kind)
            .iter()
            .map(|it| it["content"]["text"].as_str().unwrap().to_owned())
            .collect()
    }

    #[track_caller]
    pub fn permission_request(&mut self) -> Value {
        let request = self.bridge.incoming("session/request_permission");
        valid::<acp::RequestPermissionRequest>(request["params"].clone());
        request
    }

    pub fn choose(&mut self, request: &Value, option: &str) {
        let outcome = json!({ "outcome": "selected", "optionId": option });
        self.bridge.write(json!({ "id": request["id"], "result": { "outcome": outcome } }));
    }
}
