//! A stand-in for the Copilot CLI in server mode. Most tests that use it also run against the real one.
//!
//! Like that, it calls a model over HTTP, saves a turn only at its end, and forgets a session's settings
//! on a resume. A prompt that holds one of the [`Antic`]s gets what the real one does only now and then.

mod run;

use std::collections::HashMap;
use std::io::{BufRead, Read, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

pub(crate) use self::run::http;

/// The variable that has it claim another protocol version.
pub const PROTOCOL: &str = "SCRIPTED_COPILOT_PROTOCOL";

static STUTTERS: AtomicBool = AtomicBool::new(false);

pub struct Antic;

impl Antic {
    pub const CRASH: &str = "[crash]";
    /// It answers, and is never idle again.
    pub const STALL: &str = "[stall]";
    /// It unloads the session after the turn.
    pub const FORGET: &str = "[forget]";
    /// It sends the earlier answers again, before the message and after it.
    pub const REPLAY: &str = "[replay]";
    /// From now on it sends each event twice.
    pub const STUTTER: &str = "[stutter]";
    pub const ASK_LEAVE: &str = "[ask leave]";
}

struct CopilotSession {
    id: String,
    setup: Value,
    /// Each with the id of its event.
    history: Vec<(String, Value)>,
    queued: Vec<(String, Value)>,
    effort: Value,
    running: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct CopilotCli {
    sessions: Mutex<HashMap<String, CopilotSession>>,
    awaited: Mutex<HashMap<String, oneshot::Sender<Value>>>,
}

/// A message as it goes on the wire, in either direction.
pub fn framed(mut message: Value) -> String {
    message["jsonrpc"] = "2.0".into();
    let text = message.to_string();
    format!("Content-Length: {}\r\n\r\n{text}", text.len())
}

pub fn read_frame(input: &mut impl BufRead) -> Option<Value> {
    let mut head = String::new();
    input.read_line(&mut head).ok().filter(|count| *count > 0)?;
    let length = head.strip_prefix("Content-Length: ").unwrap().trim().parse().unwrap();
    input.read_line(&mut head).unwrap();
    Some(serde_json::from_reader(input.take(length)).unwrap())
}

fn send(message: Value) {
    let mut stdout = std::io::stdout().lock();
    let _ = stdout.write_all(framed(message).as_bytes()).and_then(|()| stdout.flush());
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn emit(session: &str, kind: &str, data: &Value) -> String {
    let id = new_id();
    let event = json!({ "method": "session.event", "params": { "sessionId": session, "event": { "type": kind, "id": id, "data": data } } });
    for _ in 0..=usize::from(STUTTERS.load(Ordering::Relaxed)) {
        send(event.clone());
    }
    id
}

fn file_of(session: &str) -> PathBuf {
    PathBuf::from(std::env::var("COPILOT_HOME").unwrap()).join("session-state").join(session)
}

pub fn main() {
    let args: Vec<_> = std::env::args().collect();
    assert_eq!(args[1..4], ["--server", "--stdio", "--no-auto-update"]);
    let (cli, runtime) = (
        Arc::new(CopilotCli::default()),
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap(),
    );
    while let Some(message) = read_frame(&mut std::io::stdin().lock()) {
        let Some(method) = message["method"].as_str() else {
            cli.settle(&message["id"], &message["result"]);
            continue;
        };
        send(match runtime.block_on(cli.answer(method, &message["params"])) {
            Ok(result) => json!({ "id": message["id"], "result": result }),
            Err(why) => {
                json!({ "id": message["id"], "error": { "code": -32603, "message": format!("Request {method} failed with message: {why}") } })
            }
        });
    }
    std::process::exit(0);
}

impl CopilotSession {
    fn save(&self) {
        crate::saved::save(&file_of(&self.id), &json!([self.history, self.effort]));
    }

    /// Gives a result to each call that has none.
    fn end_turn(&mut self, aborted: bool) {
        let answered = self.history.iter().rev().take_while(|(_, it)| it["role"] == "tool").count();
        let asking = self
            .history
            .iter()
            .nth_back(answered)
            .and_then(|(_, it)| it["tool_calls"].as_array().cloned());
        for call in asking.unwrap_or_default().iter().skip(answered) {
            self.history.push((
                new_id(),
                json!({ "role": "tool", "tool_call_id": call["id"], "content": "Cancelled." }),
            ));
        }
        self.running = None;
        self.save();
        emit(&self.id, "session.idle", &json!({ "aborted": aborted }));
    }
}

impl CopilotCli {
    fn settle(&self, id: &Value, result: &Value) -> bool {
        self.awaited
            .lock()
            .unwrap()
            .remove(id.as_str().unwrap())
            .is_some_and(|it| it.send(result.clone()).is_ok())
    }

    async fn answer(self: &Arc<Self>, method: &str, params: &Value) -> Result<Value, String> {
        let id = params["sessionId"].as_str().unwrap_or_default();
        match method {
            "connect" => Ok(
                json!({ "protocolVersion": std::env::var(PROTOCOL).map_or(3, |it| it.parse().unwrap()) }),
            ),
            "session.create" | "session.resume" => {
                self.load(id, params, method == "session.resume").await
            }
            "session.model.list" => Ok(
                json!({ "list": run::github(&self.with(id, |it| it.setup.clone())?, "/models").await?["data"] }),
            ),
            "session.history.compact" => self.compact(id).await,
            "session.detach" => {
                Ok(json!({ "success": self.sessions.lock().unwrap().remove(id).is_some() }))
            }
            "session.tools.handlePendingToolCall"
            | "session.permissions.handlePendingPermissionRequest" => {
                Ok(json!({ "success": self.settle(&params["requestId"], &params["result"]) }))
            }
            _ => self.with(id, |session| self.change(session, method, params))?,
        }
    }

    fn change(
        self: &Arc<Self>,
        session: &mut CopilotSession,
        method: &str,
        params: &Value,
    ) -> Result<Value, String> {
        match method {
            "session.model.switchTo" => {
                session.setup["model"] = params["modelId"].clone();
                session.setup["modelCapabilities"] = params["modelCapabilities"].clone();
                session.effort = params.get("reasoningEffort").unwrap_or(&session.effort).clone();
            }
            "session.history.truncate" => {
                let place = session
                    .history
                    .iter()
                    .position(|(event, _)| params["eventId"] == *event)
                    .ok_or("no such event")?;
                session.history.truncate(place);
                session.save();
            }
            "session.abort" => {
                if let Some(running) = session.running.take() {
                    running.abort();
                    session.end_turn(true);
                }
            }
            "session.send" => {
                let message = new_id();
                session.queued.push((message.clone(), params.clone()));
                session
                    .running
                    .get_or_insert_with(|| tokio::spawn(Arc::clone(self).run(session.id.clone())));
                return Ok(json!({ "messageId": message }));
            }
            _ => return Err("Unhandled method".to_owned()),
        }
        Ok(json!({ "success": true }))
    }

    fn with<T>(&self, id: &str, work: impl FnOnce(&mut CopilotSession) -> T) -> Result<T, String> {
        self.sessions
            .lock()
            .unwrap()
            .get_mut(id)
            .map(work)
            .ok_or(format!("Session not found: {id}"))
    }

    async fn load(&self, id: &str, setup: &Value, resumes: bool) -> Result<Value, String> {
        if setup["gitHubToken"].is_string() {
            assert!(setup["provider"].is_null(), "a token together with a provider");
            assert_eq!(setup["gitHubToken"], std::env::var("COPILOT_SDK_AUTH_TOKEN").unwrap());
            run::github(setup, "/copilot_internal/user")
                .await
                .map_err(|why| format!("GitHub token validation failed: {why}"))?;
        }
        for tool in setup["tools"].as_array().unwrap() {
            assert!(
                tool["overridesBuiltInTool"] == true && tool["skipPermission"] == true,
                "{tool}"
            );
        }
        if !resumes || self.with(id, |it| it.setup = setup.clone()).is_err() {
            let saved = if resumes {
                std::fs::read(file_of(id)).map_err(|_| format!("Session not found: {id}"))?
            } else {
                b"[[], null]".into()
            };
            let (history, effort) = serde_json::from_slice(&saved).unwrap();
            let session = CopilotSession {
                id: id.to_owned(),
                setup: setup.clone(),
                history,
                queued: Vec::new(),
                effort,
                running: None,
            };
            self.sessions.lock().unwrap().insert(id.to_owned(), session);
        }
        Ok(json!({ "sessionId": id }))
    }

    async fn compact(&self, id: &str) -> Result<Value, String> {
        let (setup, mut request) = self.with(id, |it| (it.setup.clone(), it.request()))?;
        request["messages"]
            .as_array_mut()
            .unwrap()
            .push(json!({ "role": "user", "content": "Summarise." }));
        let summary =
            run::complete(&setup, &request, |_| {}).await.map_err(|error| error.to_string())?;
        self.with(id, |session| {
            let removed = std::mem::replace(
                &mut session.history,
                vec![(new_id(), json!({ "role": "user", "content": summary["content"] }))],
            );
            session.save();
            json!({ "success": true, "messagesRemoved": removed.len() - 1, "tokensRemoved": 1 })
        })
    }
}
