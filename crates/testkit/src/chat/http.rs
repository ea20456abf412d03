//! The server under every fake.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::ws::{Message, WebSocket};
use axum::extract::{
    DefaultBodyLimit, Form, FromRequest, FromRequestParts, Multipart, Query, Request, State,
    WebSocketUpgrade,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use super::world::{Attached, Said, Shared, Trouble, World};
use super::{Platform, discord, imessage, slack, telegram, whatsapp};

pub fn serve(platform: Platform) -> (Arc<Shared>, Runtime) {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let shared = Arc::new(Shared {
        url: format!("http://{}", listener.local_addr().unwrap()),
        world: Mutex::new(World::new(platform)),
        changed: Condvar::new(),
        wake: tokio::sync::watch::Sender::new(()),
    });
    let router = Router::new()
        .fallback(route)
        .layer(DefaultBodyLimit::disable())
        .with_state((platform, Arc::clone(&shared)));
    runtime.spawn(
        axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).into_future(),
    );
    if platform == Platform::WhatsApp {
        runtime.spawn(whatsapp::call_webhook(Arc::clone(&shared)));
    } else if platform == Platform::IMessage {
        runtime.block_on(async { imessage::serve(&shared) });
    }
    (shared, runtime)
}

pub struct Call {
    pub verb: String,
    pub path: String,
    pub headers: HeaderMap,
    /// From the JSON, the form or the query.
    pub body: Value,
    pub is_json: bool,
    pub file: Option<Attached>,
}

impl Call {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |it| it.to_str().unwrap())
    }

    /// A string or a number; empty if it is missing.
    pub fn field(&self, name: &str) -> String {
        match &self.body[name] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }

    pub fn record(&self, world: &mut World, method: &str) {
        world.requests.push(json!({ "method": method, "body": self.body, "isJson": self.is_json }));
    }

    async fn read(request: Request) -> Option<Self> {
        let (verb, path, headers) = (
            request.method().to_string(),
            request.uri().path().to_owned(),
            request.headers().clone(),
        );
        let Query(query) = Query::<BTreeMap<String, String>>::try_from_uri(request.uri()).unwrap();
        let mut call = Self { verb, path, headers, body: json!(query), is_json: false, file: None };
        let kind = call.header("content-type").to_owned();
        if kind.starts_with("application/json") {
            (call.body, call.is_json) = (Json::from_request(request, &()).await.ok()?.0, true);
        } else if kind.starts_with("application/x-www-form-urlencoded") {
            call.body =
                json!(Form::<BTreeMap<String, String>>::from_request(request, &()).await.ok()?.0);
        } else if kind.starts_with("multipart/form-data") {
            let mut parts = Multipart::from_request(request, &()).await.ok()?;
            while let Some(part) = parts.next_field().await.ok()? {
                let (field, name) = (part.name()?.to_owned(), part.file_name().map(str::to_owned));
                let bytes = part.bytes().await.ok()?.to_vec();
                call.body[field] = if name.is_some() {
                    "(a file)".into()
                } else {
                    String::from_utf8(bytes.clone()).unwrap().into()
                };
                call.file = name
                    .map(|name| Attached { name, media_type: String::new(), bytes })
                    .or(call.file);
            }
        } else if !kind.is_empty() {
            let bytes = Bytes::from_request(request, &()).await.ok()?.to_vec();
            call.file = Some(Attached { name: String::new(), media_type: kind, bytes });
        }
        Some(call)
    }
}

async fn route(
    State((platform, shared)): State<(Platform, Arc<Shared>)>,
    request: Request,
) -> Response {
    if shared.change(|world| world.outage.as_mut().map(|count| *count += 1)).is_some() {
        return StatusCode::BAD_GATEWAY.into_response();
    }
    let (mut head, body) = request.into_parts();
    if let Ok(upgrade) = WebSocketUpgrade::from_request_parts(&mut head, &()).await {
        // Before the answer, or the client could believe itself connected while events are still dropped.
        let (presence, link) = (
            (platform == Platform::Slack).then(|| Presence::begin(&shared)),
            shared.change(|world| world.link),
        );
        return upgrade.on_upgrade(move |socket| async move {
            let mut socket = Socket { wire: socket, shared: Arc::clone(&shared), presence };
            let talk = async {
                if platform == Platform::Discord {
                    discord::converse(&shared, &mut socket).await
                } else {
                    slack::converse(&shared, &mut socket).await
                }
            };
            tokio::select! {
                biased;
                () = shared.until(|world| (world.link != link).then_some(())) => {}
                _ = talk => {}
            }
        });
    }
    let Some(call) = Call::read(Request::from_parts(head, body)).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    match platform {
        Platform::Telegram => telegram::answer(&shared, call).await,
        Platform::Discord => discord::answer(&shared, call).await,
        Platform::Slack => slack::answer(&shared, call).await,
        Platform::WhatsApp => whatsapp::answer(&shared, call).await,
        Platform::IMessage => StatusCode::NOT_FOUND.into_response(),
    }
}

pub fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

/// The file of the message with this serial number.
pub fn download(shared: &Shared, serial: &str) -> Response {
    let file = shared
        .change(|world| world.messages[serial.parse::<usize>().unwrap()].file.clone().unwrap());
    ([("content-type", file.media_type)], file.bytes).into_response()
}

/// Takes a message of the bot's, unless trouble is due. `refusal` words a rate limit or a refusal.
pub async fn take(
    shared: &Shared,
    said: Said,
    refusal: fn(Trouble) -> Response,
    accepted: impl FnOnce(&mut World, Said) -> Response,
) -> Response {
    let (trouble, response) = shared.change(|world| match world.trouble_for(&said) {
        Some(trouble @ (Trouble::RateLimit | Trouble::Refuse)) => (None, refusal(trouble)),
        Some(Trouble::ServerError) => (None, StatusCode::BAD_GATEWAY.into_response()),
        trouble => (trouble, accepted(world, said)),
    });
    match trouble {
        Some(Trouble::ApplyThenHang) => std::future::pending().await,
        Some(_) => Body::from_stream(futures_util::stream::iter([Err::<Bytes, _>("dropped")]))
            .into_response(),
        None => response,
    }
}

pub struct Socket {
    wire: WebSocket,
    shared: Arc<Shared>,
    presence: Option<Presence>,
}

/// While it lasts, the client is there to be given events.
struct Presence(Arc<Shared>);

impl Socket {
    pub fn count(&mut self) {
        self.presence = Some(Presence::begin(&self.shared));
    }

    pub async fn read(&mut self) -> Option<Value> {
        loop {
            match self.wire.recv().await?.ok()? {
                Message::Text(text) => return Some(text.parse().unwrap()),
                Message::Close(_) => self.shared.change(|world| world.goodbyes += 1),
                _ => {}
            }
        }
    }

    pub async fn write(&mut self, frame: Value) -> Option<()> {
        let sent = self.wire.send(Message::text(frame.to_string())).await.ok();
        // A client that has gone may have sent a close frame first.
        while sent.is_none() && self.read().await.is_some() {}
        sent
    }

    pub async fn close(&mut self, code: u16) -> Option<()> {
        self.wire
            .send(Message::Close(Some(axum::extract::ws::CloseFrame { code, reason: "".into() })))
            .await
            .ok()?;
        self.read().await.map(drop)
    }
}

impl Presence {
    fn begin(shared: &Arc<Shared>) -> Self {
        shared.change(|world| world.sockets += 1);
        Self(Arc::clone(shared))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.change(|world| world.sockets -= 1);
    }
}
