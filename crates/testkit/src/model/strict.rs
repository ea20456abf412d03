//! A provider for Drover's own runtime. Like a real one, it refuses a history whose calls and results do
//! not pair up.
//!
//! A message that ends with a script's cue is answered with that script's moves, one for each request.
//! With no move left, it repeats what it was last told: `echo: <message>`, or the tools' results.
//! The chat completions API takes scripts, and on request the Responses API; the others say "ok". It also
//! stands in for GitHub.

mod responses;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, oneshot};

use super::dialects::{Content, Dialect};
use super::{cue, events};
use crate::TIMEOUT;

#[derive(Debug, Clone)]
pub enum Move {
    Chunks(Vec<String>),
    /// Names, and arguments as they go on the wire.
    Calls(Vec<(String, String)>),
    /// Says all the users' messages, joined by `|`.
    Recall,
    /// Says this, and never ends.
    Linger(String),
    /// Says this, and hangs up.
    BreakOff(String),
    /// Says a word, and gives this as its reason to stop.
    EndWith(String),
    Refuse {
        status: u16,
        message: String,
        retry_after: Option<u32>,
    },
    /// The next move waits for [`StrictModel::release`].
    Hold,
}

impl Move {
    pub fn say(text: &str) -> Self {
        Self::Chunks(vec![text.to_owned()])
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::calls([(name, arguments)])
    }

    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::Calls(
            calls
                .into_iter()
                .map(|(name, arguments)| (name.to_owned(), arguments.to_string()))
                .collect(),
        )
    }

    pub fn refuse(status: u16, message: &str) -> Self {
        Self::Refuse { status, message: message.to_owned(), retry_after: None }
    }
}

#[derive(Debug, Clone)]
pub struct Heard {
    pub uri: String,
    pub headers: HeaderMap,
    pub bytes: usize,
    pub body: Value,
}

impl Heard {
    pub fn tool_names(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| it["function"]["name"].as_str().unwrap())
            .collect()
    }

    /// Those of the messages that have this role.
    pub fn texts(&self, role: &str) -> Vec<String> {
        self.body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["role"] == role)
            .map(text_of)
            .collect()
    }
}

struct Shared {
    scripts: Mutex<Vec<VecDeque<Move>>>,
    /// For the requests that no script has a move for.
    unscripted: Mutex<VecDeque<Move>>,
    heard: Mutex<Vec<Heard>>,
    asides: Mutex<Vec<Heard>>,
    has_unique_ids: AtomicBool,
    scripts_responses: AtomicBool,
    news: Condvar,
    releases: Semaphore,
    refused_ending: Mutex<Option<String>>,
}

pub struct StrictModel {
    url: String,
    shared: Arc<Shared>,
    _serving: oneshot::Sender<()>,
}

impl StrictModel {
    pub fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let shared = Arc::new(Shared {
            unscripted: Mutex::default(),
            scripts: Mutex::default(),
            heard: Mutex::default(),
            asides: Mutex::default(),
            has_unique_ids: AtomicBool::new(false),
            scripts_responses: AtomicBool::new(false),
            news: Condvar::new(),
            releases: Semaphore::new(0),
            refused_ending: Mutex::default(),
        });
        let app = Router::new()
            .fallback(answer)
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::clone(&shared));
        let (url, (serving, dropped)) =
            (format!("http://{}", listener.local_addr().unwrap()), oneshot::channel::<()>());
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
                async {
                    let listener = tokio::net::TcpListener::from_std(listener)
                        .unwrap()
                        .tap_io(|it| it.set_nodelay(true).unwrap());
                    tokio::spawn(axum::serve(listener, app).into_future());
                    dropped.await.unwrap_err();
                },
            );
        });
        Self { url, shared, _serving: serving }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The message that gets these moves.
    pub fn script(&self, moves: impl IntoIterator<Item = Move>) -> String {
        let mut scripts = self.shared.scripts.lock().unwrap();
        scripts.push(moves.into_iter().collect());
        cue(scripts.len() - 1)
    }

    /// For a prompt that Drover writes itself.
    pub fn answer_next_with(&self, moves: impl IntoIterator<Item = Move>) {
        self.shared.unscripted.lock().unwrap().extend(moves);
    }

    /// For a message that a test does not write itself.
    pub fn refuse_what_ends_with(&self, text: &str) {
        *self.shared.refused_ending.lock().unwrap() = Some(text.to_owned());
    }

    /// For a client that sends the ids of calls back as they came.
    pub fn with_unique_ids(self) -> Self {
        self.shared.has_unique_ids.store(true, Ordering::Relaxed);
        self
    }

    /// What it hears on that API then has `messages` too.
    pub fn with_responses(self) -> Self {
        self.shared.scripts_responses.store(true, Ordering::Relaxed);
        self
    }

    /// The requests that it has answered in GitHub's place.
    pub fn asides(&self) -> Vec<Heard> {
        self.shared.asides.lock().unwrap().clone()
    }

    pub fn release(&self) {
        self.shared.releases.add_permits(1);
    }

    /// The requests so far, which it then forgets.
    pub fn take(&self) -> Vec<Heard> {
        std::mem::take(&mut self.shared.heard.lock().unwrap())
    }

    pub fn last(&self) -> Heard {
        self.shared.heard.lock().unwrap().last().cloned().expect("no request was made")
    }

    /// Waits until a request has held this text.
    #[track_caller]
    pub fn await_hearing(&self, text: &str) {
        let is_unheard =
            |heard: &mut Vec<Heard>| !heard.iter().any(|it| it.body.to_string().contains(text));
        let (heard, wait) = self
            .shared
            .news
            .wait_timeout_while(self.shared.heard.lock().unwrap(), TIMEOUT, is_unheard)
            .unwrap();
        drop(heard);
        assert!(!wait.timed_out(), "no request held {text:?}");
    }
}

fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|it| it["text"].as_str()).collect(),
        content => content.as_str().unwrap_or_default().to_owned(),
    }
}

fn check(messages: &[Value]) -> Result<(), String> {
    let (mut open, mut seen) = (VecDeque::new(), Vec::new());
    for message in messages {
        let calls = message["tool_calls"].as_array().into_iter().flatten();
        if message["role"] == "tool" {
            open.pop_front()
                .filter(|id| *id == &message["tool_call_id"])
                .ok_or("a result answers no open call")?;
        } else if !open.is_empty()
            || (text_of(message).trim().is_empty() && calls.clone().next().is_none())
        {
            return Err(format!("a call has no result, or this is empty: {message}"));
        }
        for call in calls {
            let is_object = call["function"]["arguments"]
                .as_str()
                .and_then(|it| it.parse::<Value>().ok())
                .is_some_and(|it| it.is_object());
            if seen.contains(&&call["id"]) || !is_object {
                return Err(format!("this call repeats an id, or has invalid arguments: {call}"));
            }
            open.push_back(&call["id"]);
            seen.push(&call["id"]);
        }
    }
    (open.is_empty() && messages.last().is_some_and(|it| it["role"] != "assistant"))
        .then_some(())
        .ok_or("it ends with the assistant, or an open call".into())
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    text: String,
) -> Response {
    let mut heard = Heard {
        uri: uri.to_string(),
        headers,
        bytes: text.len(),
        body: text.parse().unwrap_or_default(),
    };
    if let Some(response) = super::github::answer(&heard) {
        shared.asides.lock().unwrap().push(heard);
        return response;
    }
    let call_prefix = if shared.has_unique_ids.load(Ordering::Relaxed) {
        uuid::Uuid::new_v4().simple().to_string()
    } else {
        "call".to_owned()
    };
    let is_responses =
        shared.scripts_responses.load(Ordering::Relaxed) && uri.path().ends_with("/responses");
    let next = match Dialect::of(uri.path()) {
        _ if is_responses => {
            heard.body["messages"] = responses::as_messages(&heard.body["input"]);
            Ok(choose(&shared, &heard))
        }
        Some(Dialect::ChatCompletions) => Ok(choose(&shared, &heard)),
        Some(dialect) => {
            let frames = dialect.frames(&heard.body["model"], &Content::Text("ok".to_owned()));
            Err(events(stream::iter([frames.opening, vec![frames.delta], frames.closing].concat())))
        }
        None => Err(format!("{}\n", json!({ "message": { "role": "assistant", "content": "ok" }, "done": true, "done_reason": "stop" })).into_response()),
    };
    let (tokens, users) = (
        heard.bytes / 4,
        if matches!(next, Ok((_, Move::Recall))) { heard.texts("user") } else { Vec::new() },
    );
    shared.heard.lock().unwrap().push(heard);
    shared.news.notify_all();
    let (is_held, next) = match next {
        Ok(next) => next,
        Err(response) => return response,
    };
    if is_held {
        shared.releases.acquire().await.unwrap().forget();
    }
    let chunk = |delta: Value, stop: Option<&str>| {
        let usage = stop.map(|_| json!({ "prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5 }));
        json!({ "object": "chat.completion.chunk", "id": "1", "choices": [{ "index": 0, "delta": delta, "finish_reason": stop }], "usage": usage })
    };
    let said = |text: &String| chunk(json!({ "content": text }), None);
    let whole = |frames: Vec<Value>, stop: &str| {
        events(stream::iter([frames, vec![chunk(json!({}), Some(stop)), json!("[DONE]")]].concat()))
    };
    match next {
        Move::Recall if is_responses => responses::stream(Move::say(&users.join("|"))),
        next if is_responses && !matches!(next, Move::Refuse { .. }) => responses::stream(next),
        Move::Chunks(chunks) => whole(chunks.iter().map(said).collect(), "stop"),
        Move::EndWith(reason) => whole(vec![said(&"half".to_owned())], &reason),
        Move::Recall => whole(vec![said(&users.join("|"))], "stop"),
        // Unless told otherwise, the same ids each time, as some local servers have it.
        Move::Calls(calls) => {
            let call = |((name, arguments), index): (&(String, String), u32)| {
                let function = json!({ "name": name, "arguments": arguments });
                chunk(
                    json!({ "tool_calls": [{ "index": index, "id": format!("{call_prefix}_{index}"), "type": "function", "function": function }] }),
                    None,
                )
            };
            whole(calls.iter().zip(0..).map(call).collect(), "tool_calls")
        }
        Move::Linger(text) => events(stream::iter([said(&text)]).chain(stream::pending())),
        Move::BreakOff(text) => events(stream::iter([said(&text)])),
        Move::Refuse { status, message, retry_after } => {
            let wait = retry_after.map(|seconds| [("retry-after", seconds.to_string())]);
            (
                StatusCode::from_u16(status).unwrap(),
                wait,
                Json(json!({ "error": { "message": message } })),
            )
                .into_response()
        }
        Move::Hold => panic!("two holds in a row"),
    }
}

/// Whether it is held, and the move.
fn choose(shared: &Shared, heard: &Heard) -> (bool, Move) {
    let messages = heard.body["messages"].as_array().unwrap();
    if let Err(fault) = check(messages) {
        return (false, Move::refuse(400, &format!("invalid history: {fault}")));
    }
    let (asked, mut scripts) = (
        messages.iter().rfind(|it| it["role"] == "user").map(text_of).unwrap(),
        shared.scripts.lock().unwrap(),
    );
    if shared.refused_ending.lock().unwrap().as_ref().is_some_and(|it| asked.ends_with(it)) {
        return (false, Move::refuse(400, "not that"));
    }
    let script = asked
        .strip_suffix("-end")
        .and_then(|it| scripts.get_mut(it.rsplit_once("cue-")?.1.parse::<usize>().ok()?));
    let (is_held, next) = script.map_or((false, None), |it| {
        (it.pop_front_if(|next| matches!(next, Move::Hold)).is_some(), it.pop_front())
    });
    let mut results: Vec<_> =
        messages.iter().rev().take_while(|it| it["role"] == "tool").map(text_of).collect();
    results.reverse();
    let echo = match &results[..] {
        [] if asked.starts_with("<record>") => "A summary.".to_owned(),
        [] => format!("echo: {asked}"),
        _ => results.join("\n--\n"),
    };
    let next = next.or_else(|| shared.unscripted.lock().unwrap().pop_front());
    (is_held, next.unwrap_or(Move::Chunks(vec![echo])))
}
