//! A scripted model on loopback that speaks four providers' APIs.
//!
//! A test registers a [`Reply`] and gets a cue to put in its prompt. A request is answered with the
//! newest reply whose cue it holds, so no dialect's history needs to be understood.

mod dialects;
mod github;
mod strict;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use self::dialects::{Content, Dialect};
pub use self::strict::{Heard, Move, StrictModel};

/// What the model says once its tool call has been answered.
pub const AFTER_TOOL: &str = "Finished with the tool.";
/// What an endless reply repeats.
pub const DRIP: &str = "drip ";
const DRIP_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone)]
pub enum Reply {
    Say(String),
    /// Streams until the client hangs up.
    Endless,
    Tool {
        name: String,
        arguments: Value,
    },
    HttpError(u16),
}

#[derive(Default)]
struct Script {
    replies: Vec<Reply>,
    thinking: Duration,
    matches_tools: bool,
    /// The path and body of the last request of a turn; titles and summaries are left out.
    last: Option<(String, String)>,
}

pub struct ScriptedModel {
    url: String,
    script: Arc<Mutex<Script>>,
    _runtime: tokio::runtime::Runtime,
}

impl ScriptedModel {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        // A thousand turns may call at once.
        let listener = runtime.block_on(async { socket.listen(4096) }).unwrap();
        let (url, script) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
        let app = Router::new()
            .fallback(answer)
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::clone(&script));
        let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
        runtime.spawn(axum::serve(listener, app).into_future());
        Self { url, script, _runtime: runtime }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Has every reply begin this late.
    pub fn think_for(&self, time: Duration) {
        self.script.lock().unwrap().thinking = time;
    }

    /// From now on a call goes only to an agent that has its tool, so that one prompt can cue several.
    pub fn give_each_its_own_tools(&self) {
        self.script.lock().unwrap().matches_tools = true;
    }

    /// A prompt that gets this reply.
    pub fn cue(&self, reply: Reply) -> String {
        let replies = &mut self.script.lock().unwrap().replies;
        replies.push(reply);
        format!("Please go ahead with {}", cue(replies.len() - 1))
    }

    /// Has the newest cue get another reply from now on.
    pub fn recue(&self, reply: Reply) {
        *self.script.lock().unwrap().replies.last_mut().unwrap() = reply;
    }

    /// The last request of a turn: its path, then its body.
    pub fn last_request(&self) -> String {
        let (path, body) = self.script.lock().unwrap().last.clone().unwrap();
        format!("{path} {body}")
    }

    pub fn last_request_bytes(&self) -> usize {
        self.script.lock().unwrap().last.as_ref().unwrap().1.len()
    }
}

fn cue(number: usize) -> String {
    format!("cue-{number}-end")
}

impl Script {
    fn reply_to(&mut self, path: &str, body: String, request: &Value) -> Reply {
        // Agents also ask for titles and summaries, quoting the prompt. Those offer no tools.
        let format =
            request.pointer("/text/format/type").or(request.pointer("/output_config/format/type"));
        let is_turn =
            body.contains("\"tools\":[{") && format.is_none_or(|format| format != "json_schema");
        let cued: Vec<_> =
            (0..self.replies.len()).filter(|it| is_turn && body.contains(&cue(*it))).collect();
        let has_tool = |number: &usize| match &self.replies[*number] {
            Reply::Tool { name, .. } => body.contains(&format!("\"name\":\"{name}\"")),
            _ => false,
        };
        let number = if self.matches_tools {
            cued.iter().copied().rfind(has_tool)
        } else {
            cued.last().copied()
        };
        if number.is_none() && !cued.is_empty() {
            return Reply::Say(AFTER_TOOL.to_owned());
        }
        let Some(number) = number else { return Reply::Say("An aside".to_owned()) };
        self.last = Some((path.to_owned(), body));
        match &mut self.replies[number] {
            tool @ Reply::Tool { .. } => std::mem::replace(tool, Reply::Say(AFTER_TOOL.to_owned())),
            reply => reply.clone(),
        }
    }
}

async fn answer(State(script): State<Arc<Mutex<Script>>>, uri: Uri, body: String) -> Response {
    let request: Value = serde_json::from_str(&body).unwrap_or_default();
    let Some(dialect) = Dialect::of(uri.path()) else { return http_error(404) };
    let reply = script.lock().unwrap().reply_to(uri.path(), body, &request);
    let thinking = script.lock().unwrap().thinking;
    if !thinking.is_zero() {
        tokio::time::sleep(thinking).await;
    }
    let (content, endless) = match reply {
        Reply::Say(text) => (Content::Text(text), false),
        Reply::Endless => (Content::Text(DRIP.to_owned()), true),
        Reply::Tool { name, arguments } => (Content::Call { name, arguments }, false),
        Reply::HttpError(status) => return http_error(status),
    };
    let frames = dialect.frames(&request["model"], &content);
    if request["stream"] != true && !uri.path().ends_with(":streamGenerateContent") {
        return Json(frames.whole).into_response();
    }
    let middle = if endless {
        stream::repeat(frames.delta)
            .then(|delta| async { (tokio::time::sleep(DRIP_INTERVAL).await, delta).1 })
            .boxed()
    } else {
        stream::iter([frames.delta]).boxed()
    };
    events(stream::iter(frames.opening).chain(middle).chain(stream::iter(frames.closing)))
}

pub(crate) fn events(frames: impl Stream<Item = Value> + Send + 'static) -> Response {
    let event = |frame: Value| {
        let named =
            frame["type"].as_str().map_or_else(Event::default, |name| Event::default().event(name));
        Ok::<_, Infallible>(
            named.data(frame.as_str().map_or_else(|| frame.to_string(), str::to_owned)),
        )
    };
    Sse::new(frames.map(event)).into_response()
}

fn http_error(status: u16) -> Response {
    let error = json!({ "type": "invalid_request_error", "code": status, "message": "the scripted model refuses" });
    (StatusCode::from_u16(status).unwrap(), Json(json!({ "type": "error", "error": error })))
        .into_response()
}
