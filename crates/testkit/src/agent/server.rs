//! The scripted agent's side of the protocol, outside a turn.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Condvar, Mutex};

use agent_client_protocol_schema::v1 as acp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::wire::{self, Journal};
use super::{Controls, Profile, steps};

const MODELS: [&str; 3] = ["small", "large", "gpt-5.4"];
const EFFORTS: [&str; 3] = ["low", "medium", "high"];
const MODES: [&str; 3] = ["auto", "default", "plan"];

pub struct Agent {
    pub profile: Profile,
    pub journal: Journal,
    pub state: Mutex<State>,
    /// Signalled by a cancel, and by steering.
    pub told: Condvar,
}

#[derive(Default)]
pub struct State {
    initialized: bool,
    pub session: Option<String>,
    pub saved: Saved,
    pub effort: String,
    pub mode: String,
    /// The ids of all prompts; the last is open while `busy`.
    pub prompts: Vec<Value>,
    pub busy: bool,
    pub cancelled: bool,
    pub steering: Vec<String>,
    pub files: Vec<String>,
    /// Counted from 0, so that they overlap the client's ids.
    pub requests: u64,
    pub awaited: HashMap<u64, Sender<Value>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    pub history: Vec<String>,
    pub model: String,
    cwd: PathBuf,
}

type Answer = Result<Value, Value>;

pub fn main() {
    let profile = std::env::var(Profile::VARIABLE).map(|text| serde_json::from_str(&text).unwrap());
    let profile: Profile = profile.unwrap_or_default();
    let journal = Journal::in_home(profile.home.as_deref());
    journal.note("pid", &std::process::id().into());
    let agent = Arc::new(Agent { profile, journal, state: Mutex::default(), told: Condvar::new() });
    for line in std::io::stdin().lines().map_while(Result::ok) {
        match serde_json::from_str::<Value>(&line) {
            Ok(message) if message["jsonrpc"] == "2.0" => agent.receive(message),
            _ => drop(agent.violation(&format!("not JSON-RPC 2.0: {line}"))),
        }
    }
    agent.journal.note("received", &json!({ "method": "(end of input)" }));
    if agent.profile.outstays {
        steps::hang();
    }
}

impl Agent {
    pub fn violation(&self, what: &str) -> Value {
        self.journal.note("violation", &what.into());
        json!({ "code": -32602, "message": what })
    }

    pub fn file_of(&self, session: &str) -> Option<PathBuf> {
        Some(self.profile.home.as_ref()?.join(format!("{session}.session")))
    }

    fn receive(self: &Arc<Self>, message: Value) {
        self.journal.note("received", &message);
        let (id, params) = (&message["id"], &message["params"]);
        let Some(method) = message["method"].as_str() else {
            let waiter = id.as_u64().and_then(|id| self.state.lock().unwrap().awaited.remove(&id));
            match waiter {
                Some(waiter) => drop(waiter.send(message)),
                None => drop(self.violation(&format!("an answer to nothing: {message}"))),
            }
            return;
        };
        let is = |chosen: Option<&String>| chosen.is_some_and(|chosen| chosen == method);
        if is(self.profile.dies_at.as_ref()) {
            eprintln!("scripted death at {method}");
            std::process::exit(3);
        }
        let answer = match &self.profile.fails_at {
            _ if is(self.profile.hangs_at.as_ref()) => None,
            Some((at, error)) if at == method => Some(Err(error.clone())),
            _ if method == "session/prompt" => self.prompt(id, params).err().map(Err),
            _ => Some(self.answer(method, params)),
        };
        match answer.filter(|_| !id.is_null()) {
            Some(Ok(result)) => wire::send(json!({ "id": id, "result": result })),
            Some(Err(error)) => wire::send(json!({ "id": id, "error": error })),
            None => {}
        }
    }

    fn parse<T: DeserializeOwned>(&self, params: &Value) -> Result<T, Value> {
        T::deserialize(params).map_err(|error| self.violation(&format!("{error}: {params}")))
    }

    fn require(&self, holds: bool, what: &str) -> Result<(), Value> {
        if holds { Ok(()) } else { Err(self.violation(what)) }
    }

    fn answer(&self, method: &str, params: &Value) -> Answer {
        let state = &mut *self.state.lock().unwrap();
        let profile = &self.profile;
        self.require(
            state.initialized == (method != "initialize"),
            "initialize comes first, and once",
        )?;
        match method {
            "initialize" => {
                self.parse::<acp::InitializeRequest>(params)?;
                state.initialized = true;
                let mut sessions = if profile.can_resume {
                    json!({ "resume": {}, "close": {} })
                } else {
                    json!({})
                };
                if profile.can_fork {
                    sessions["fork"] = json!({});
                }
                if profile.can_list {
                    sessions["list"] = json!({});
                }
                Ok(json!({
                    "protocolVersion": profile.protocol_version.unwrap_or(1),
                    "_meta": { "steering": { "supported": profile.can_steer } },
                    "agentInfo": { "name": "scripted", "version": "1.2.3" },
                    "agentCapabilities": {
                        "_meta": profile.login.as_ref().map(|_| json!({ "authStatus": {} })),
                        "loadSession": !profile.cannot_load,
                        "sessionCapabilities": sessions,
                        "mcpCapabilities": { "http": profile.http_mcp },
                        "promptCapabilities": { "image": profile.takes_content, "audio": profile.takes_content, "embeddedContext": profile.takes_content },
                    },
                }))
            }
            "session/new" => {
                let request: acp::NewSessionRequest = self.parse(params)?;
                let id = uuid::Uuid::new_v4().to_string();
                let mut result = self.begin(state, &id, &request.cwd, Saved::default())?;
                result["sessionId"] = id.into();
                if let Some(kind) = &profile.login {
                    let params = json!({ "authStatus": { "kind": kind } });
                    super::wire::send(json!({ "method": "_auth/status_update", "params": params }));
                }
                Ok(result)
            }
            "session/fork" if profile.can_fork => {
                let request: acp::ForkSessionRequest = self.parse(params)?;
                let id = uuid::Uuid::new_v4().to_string();
                let [from, to] = [&*request.session_id.0, &id].map(|it| self.file_of(it).unwrap());
                std::fs::copy(from, to).map_err(|_| self.violation("unknown session"))?;
                Ok(json!({ "sessionId": id }))
            }
            "session/list" if profile.can_list => Ok(self.list(&self.parse(params)?)),
            "session/load" if !profile.cannot_load => self.reopen(state, params, true),
            "session/resume" if profile.can_resume => self.reopen(state, params, false),
            _ => {
                self.require(
                    state.session.as_deref() == params["sessionId"].as_str(),
                    "unknown session",
                )?;
                self.control(state, method, params)
            }
        }
    }

    fn list(&self, request: &acp::ListSessionsRequest) -> Value {
        let files = self.profile.home.iter().flat_map(|it| it.read_dir().unwrap().flatten());
        let row = |file: std::fs::DirEntry| {
            let id = file.file_name().to_str()?.strip_suffix(".session")?.to_owned();
            let Saved { history, cwd, .. } =
                serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok()?;
            let is_wanted = request.cwd.as_ref().is_none_or(|it| *it == cwd)
                && request.cursor.as_ref().is_none_or(|after| id > *after);
            is_wanted.then(|| {
                (id.clone(), json!({ "sessionId": id, "cwd": cwd, "title": history.first() }))
            })
        };
        let (id, row) = files.filter_map(row).min_by_key(|(id, _)| id.clone()).unzip();
        json!({ "sessions": Vec::from_iter(row), "nextCursor": id })
    }

    fn begin(&self, state: &mut State, id: &str, cwd: &Path, mut saved: Saved) -> Answer {
        self.require(
            cwd.is_absolute() && cwd.is_dir(),
            "cwd must be an absolute path to a folder",
        )?;
        cwd.clone_into(&mut saved.cwd);
        if saved.model.is_empty() || !self.profile.keeps_model {
            saved.model = MODELS[0].into();
        }
        (state.session, state.saved, state.effort) =
            (Some(id.to_owned()), saved, EFFORTS[1].into());
        state.mode = MODES[usize::from(self.profile.controls == Controls::None)].into();
        Ok(self.advertisement(state))
    }

    fn reopen(&self, state: &mut State, params: &Value, replay: bool) -> Answer {
        let request: acp::ResumeSessionRequest = self.parse(params)?;
        let id = request.session_id.to_string();
        let unknown = json!({ "code": -32603, "message": "Internal error", "data": { "details": "no such session" } });
        let text =
            self.file_of(&id).and_then(|file| std::fs::read_to_string(file).ok()).ok_or(unknown)?;
        let saved: Saved = serde_json::from_str(&text).unwrap();
        for earlier in saved.history.iter().filter(|_| replay) {
            wire::say(&id, &format!("replayed {earlier}"));
            wire::update(
                &id,
                json!({ "sessionUpdate": "tool_call", "toolCallId": "old", "title": "replayed" }),
            );
        }
        self.begin(state, &id, &request.cwd, saved)
    }

    fn control(&self, state: &mut State, method: &str, params: &Value) -> Answer {
        let text = |name: &str| params[name].as_str().unwrap_or_default().to_owned();
        match (method, self.profile.controls) {
            ("session/cancel", _) => {
                state.cancelled = true;
                self.told.notify_all();
            }
            ("_session/steering", _) if self.profile.can_steer => {
                self.parse::<acp::PromptRequest>(params)?;
                let if_idle = &params["_meta"]["steering"]["idleBehavior"];
                self.require(
                    if_idle == "promptRequired",
                    "steering could start a turn of its own",
                )?;
                if !state.busy {
                    return Ok(json!({ "outcome": "promptRequired" }));
                }
                state.steering.extend(params["prompt"][0]["text"].as_str().map(str::to_owned));
                self.told.notify_all();
                return Ok(json!({ "outcome": "injected" }));
            }
            ("session/close", _) if self.profile.can_resume => state.session = None,
            ("session/set_model", Controls::Legacy) => state.saved.model = text("modelId"),
            ("session/set_mode", Controls::Legacy) => {
                self.require(MODES.contains(&&*text("modeId")), "that mode was not offered")?;
                state.mode = text("modeId");
            }
            ("session/set_config_option", _) => {
                self.parse::<acp::SetSessionConfigOptionRequest>(params)?;
                let mut answer = self.advertisement(state);
                let mut options = answer["configOptions"].as_array_mut().into_iter().flatten();
                let option = options.find(|option| option["id"] == params["configId"]);
                let option = option.ok_or_else(|| self.violation("that option was not offered"))?;
                let offered = match option["options"].as_array() {
                    Some(choices) => choices.iter().any(|it| it["value"] == params["value"]),
                    None => params["type"] == "boolean" && params["value"].is_boolean(),
                };
                self.require(offered, "that value was not offered")?;
                option["currentValue"] = params["value"].clone();
                match &*text("configId") {
                    "model" => state.saved.model = text("value"),
                    "effort" => state.effort = text("value"),
                    "mode" => state.mode = text("value"),
                    _ => {}
                }
                return Ok(answer);
            }
            _ => return Err(self.violation(&format!("{method} was not advertised"))),
        }
        Ok(json!({}))
    }

    fn advertisement(&self, state: &State) -> Value {
        let named =
            |key: &str, values: [&str; 3]| values.map(|value| json!({ key: value, "name": value }));
        let select = |id: &str, category: &str, current: &str, values| {
            json!({
                "id": id, "name": id, "category": (id != "mode").then_some(category), "type": "select",
                "currentValue": current, "options": named("value", values),
            })
        };
        let mut options = self.profile.options.clone();
        match self.profile.controls {
            Controls::None => {}
            Controls::ConfigOptions => options.extend([
                select("model", "model", &state.saved.model, MODELS),
                select("effort", "thought_level", &state.effort, EFFORTS),
                select("mode", "mode", &state.mode, MODES),
            ]),
            Controls::Legacy => {
                return json!({
                    "models": { "currentModelId": state.saved.model, "availableModels": named("modelId", MODELS) },
                    "modes": { "currentModeId": state.mode, "availableModes": named("id", MODES) },
                });
            }
        }
        json!({ "configOptions": options })
    }

    fn prompt(self: &Arc<Self>, id: &Value, params: &Value) -> Result<(), Value> {
        let request: acp::PromptRequest = self.parse(params)?;
        let state = &mut *self.state.lock().unwrap();
        let session = request.session_id.to_string();
        self.require(state.session.as_ref() == Some(&session), "unknown session")?;
        self.require(!state.busy, "a prompt while another is open")?;
        let [acp::ContentBlock::Text(content), files @ ..] = &*request.prompt else {
            return Err(self.violation("a prompt begins with its text"));
        };
        self.require(!content.text.trim().is_empty(), "an empty prompt")?;
        let is_link = |file| matches!(file, &acp::ContentBlock::ResourceLink(_));
        self.require(
            self.profile.takes_content || files.iter().all(is_link),
            "content that was not advertised",
        )?;
        let links = params["prompt"].as_array().into_iter().flatten();
        state.files.extend(links.filter_map(|it| Some(it["uri"].as_str()?.replace("file://", ""))));
        (state.busy, state.cancelled) = (true, false);
        state.prompts.push(id.clone());
        let (agent, text) = (Arc::clone(self), content.text.clone());
        std::thread::spawn(move || steps::turn(&agent, &session, &text));
        Ok(())
    }
}
