//! A stand-in for the Codex app-server. Most tests that use it also run against the real one.
//!
//! Like that, it calls a model over HTTP, stores a thread with its first message, lets one process
//! write to it, and runs only the hooks that it is told to trust. It is stricter in one way: a
//! parameter that it does not know is refused. It has no sandbox.

mod folder;
mod hooks;
mod thread;
mod tools;
mod turn;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::oneshot;

pub use self::hooks::FORBIDS_HOOKS;
use self::thread::Thread;

/// The variable that has it claim another version.
pub const VERSION: &str = "SCRIPTED_CODEX_VERSION";

/// The variable that has it treat each thread as one of an older Codex.
pub const LEGACY: &str = "SCRIPTED_CODEX_LEGACY";

/// Tools that the model can call to get what the real one does only now and then.
pub struct Antic;

impl Antic {
    pub const CRASH: &str = "crash";
    /// It says no more, and takes no interrupt.
    pub const FREEZE: &str = "freeze";
    /// It sends an event that has lost a field.
    pub const GARBLE: &str = "garble";
    /// It tells of a guarding hook that could not be started.
    pub const LOSE_HOOK: &str = "lose_hook";
}

const SETUP: &str =
    "model modelProvider cwd sandbox approvalPolicy approvalsReviewer config developerInstructions";
const EXPERIMENTAL: [&str; 3] = ["dynamicTools", "environments", "excludeTurns"];

/// Its own requests, by id.
static ASKED: LazyLock<Mutex<HashMap<u64, oneshot::Sender<Value>>>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Server {
    /// What the client said it can do, once it has.
    capabilities: Option<Value>,
    threads: HashMap<String, Arc<Thread>>,
}

pub fn main() {
    assert_eq!(std::env::args().nth(1).as_deref(), Some("app-server"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let (mut lines, mut server) =
            (BufReader::new(tokio::io::stdin()).lines(), Server::default());
        while let Some(line) = lines.next_line().await.unwrap() {
            server.take(&line.parse().unwrap());
        }
    });
    std::process::exit(0);
}

/// With no `jsonrpc`, as the real one has it.
fn send(message: &Value) {
    println!("{message}");
}

/// A request of its own. A refusal is `null`.
async fn ask(method: &str, params: Value) -> Value {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let (id, (sender, answer)) = (NEXT.fetch_add(1, Ordering::Relaxed), oneshot::channel());
    ASKED.lock().unwrap().insert(id, sender);
    send(&json!({ "id": id, "method": method, "params": params }));
    let answer = answer.await.unwrap();
    send(
        &json!({ "method": "serverRequest/resolved", "params": { "threadId": params["threadId"], "requestId": id } }),
    );
    answer
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("no text: {value}"))
}

fn parameters(method: &str) -> Option<String> {
    Some(match method {
        "initialize" => "clientInfo capabilities".to_owned(),
        "account/read" | "config/read" | "model/list" => String::new(),
        "hooks/list" => "cwds threadId".to_owned(),
        "thread/list" => "limit sortKey modelProviders searchTerm".to_owned(),
        "thread/start" => format!("{SETUP} dynamicTools ephemeral"),
        "thread/resume" => format!("{SETUP} threadId excludeTurns"),
        "thread/fork" => format!("{SETUP} threadId excludeTurns ephemeral"),
        "thread/read" | "thread/compact/start" | "thread/backgroundTerminals/clean" => {
            "threadId".to_owned()
        }
        "thread/inject_items" => "threadId items".to_owned(),
        "thread/revert" => "threadId beforeTurnId".to_owned(),
        "turn/start" => {
            "threadId input model effort serviceTierForTurn environments sandboxPolicy".to_owned()
        }
        "turn/steer" => "threadId input expectedTurnId clientUserMessageId".to_owned(),
        "turn/interrupt" => "threadId turnId".to_owned(),
        _ => return None,
    })
}

impl Server {
    fn take(&mut self, message: &Value) {
        let (id, params) = (&message["id"], &message["params"]);
        match message["method"].as_str() {
            Some(method) if id.is_null() => assert_eq!(method, "initialized"),
            Some(method) => send(&match self
                .check(method, params)
                .and_then(|()| self.answer(method, params))
            {
                Ok(result) => json!({ "id": id, "result": result }),
                Err(words) => json!({ "id": id, "error": { "code": -32600, "message": words } }),
            }),
            None => {
                let asker = ASKED.lock().unwrap().remove(&id.as_u64().unwrap());
                let _ = asker.expect("an answer to no request").send(message["result"].clone());
            }
        }
    }

    fn check(&self, method: &str, params: &Value) -> Result<(), String> {
        let known = parameters(method).ok_or(format!("unknown method {method}"))?;
        if self.capabilities.is_some() == (method == "initialize") {
            return Err("Not initialized, or initialized twice".to_owned());
        }
        let is_experimental =
            self.capabilities.as_ref().is_some_and(|it| it["experimentalApi"] == true);
        for name in params.as_object().ok_or("params is no object")?.keys() {
            if !known.split(' ').any(|it| it == name) {
                return Err(format!("{method} has no parameter {name}"));
            } else if EXPERIMENTAL.contains(&name.as_str()) && !is_experimental {
                return Err(format!("{method}.{name} requires experimentalApi capability"));
            }
        }
        Ok(())
    }

    fn answer(&mut self, method: &str, params: &Value) -> Result<Value, String> {
        let id = params["threadId"].as_str().unwrap_or_default();
        let loaded = self.threads.get(id).cloned().ok_or(format!("thread not found: {id}"));
        Ok(match method {
            "initialize" => {
                self.capabilities = Some(params["capabilities"].clone());
                let version = std::env::var(VERSION).unwrap_or("0.172.0".to_owned());
                json!({ "userAgent": format!("{}/{version} (Linux; x86_64)", text(&params["clientInfo"]["name"])) })
            }
            "account/read" => {
                json!({ "account": null, "requiresOpenaiAuth": thread::own_setting("model_provider").is_none() })
            }
            "config/read" => {
                json!({ "config": { "model": thread::own_setting("model"), "model_provider": thread::own_setting("model_provider") } })
            }
            "model/list" => {
                json!({ "data": [{ "model": "gpt-other", "isDefault": false }, { "model": "gpt-usual", "isDefault": true }] })
            }
            "hooks/list" => json!({ "data": [{ "hooks": hooks::listed(loaded.ok().as_deref()) }] }),
            "thread/list" => json!({ "data": thread::list(params) }),
            "thread/read" => {
                json!({ "thread": thread::Record::read(id).map_err(|_| format!("thread not loaded: {id}"))?.summary() })
            }
            "thread/start" | "thread/resume" | "thread/fork" => {
                let thread = Arc::new(Thread::load(method, params)?);
                let summary = thread.record().summary();
                self.threads.insert(thread.id.clone(), thread);
                json!({ "thread": summary })
            }
            _ => loaded?.answer(method, params)?,
        })
    }
}
