//! WhatsApp's Cloud API: the Graph server, and the caller of the webhook.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::response::{Html, IntoResponse, Response};
use ring::hmac;
use serde_json::{Value, json};

use super::http::{Call, download, reply, take};
use super::world::{Happening, Place, Said, Shared, Trouble, World};
use super::{BOT, OTHER_BOT, Platform, TOKEN, markup};

pub const PHONE_NUMBER_ID: &str = "100200300";
pub const APP_SECRET: &str = "dummy-app-secret";
pub const VERIFY_TOKEN: &str = "dummy-verify-token";
const WEBHOOK_PORT: u16 = 18771;
const MEDIA_TYPES: [&str; 4] = ["text/plain", "application/pdf", "image/png", "image/jpeg"];

/// A loopback address of this fake's own, so that its port stays free while the gateway restarts.
fn webhook_host(shared: &Shared) -> Ipv4Addr {
    let port: u16 = shared.url.rsplit(':').next().unwrap().parse().unwrap();
    Ipv4Addr::from_bits(Ipv4Addr::new(127, 77, 0, 0).to_bits() + u32::from(port))
}

pub fn webhook_address(shared: &Shared) -> String {
    format!("{}:{WEBHOOK_PORT}", webhook_host(shared))
}

pub fn config(shared: &Shared) -> Value {
    json!({
        "accessToken": TOKEN, "apiRoot": shared.url, "phoneNumberId": PHONE_NUMBER_ID,
        "appSecret": APP_SECRET, "verifyToken": VERIFY_TOKEN, "webhookHost": webhook_host(shared),
    })
}

/// The header line that signs this body.
pub fn signature(secret: &str, body: &Value) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    format!(
        "X-Hub-Signature-256: sha256={}",
        hex::encode(hmac::sign(&key, body.to_string().as_bytes()))
    )
}

/// A webhook's body, with these `messages`, `contacts` or `statuses`.
pub fn envelope(mut value: Value) -> Value {
    value["messaging_product"] = "whatsapp".into();
    value["metadata"] =
        json!({ "display_phone_number": digits(BOT), "phone_number_id": PHONE_NUMBER_ID });
    json!({ "object": "whatsapp_business_account", "entry": [{ "id": "1", "changes": [{ "field": "messages", "value": value }] }] })
}

/// Delivers events and statuses, each in order, and each until it gets a 200.
pub async fn call_webhook(shared: Arc<Shared>) {
    let url = format!("http://{}/whatsapp", webhook_address(&shared));
    let deliver = async |body: Value| loop {
        let (url, body) = (url.clone(), body.clone());
        let post = move || crate::http_post(&url, &signature(APP_SECRET, &body), &body);
        match tokio::task::spawn_blocking(post).await {
            Ok(Ok((200, _))) => return,
            _ => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    };
    let events = async {
        for at in 0.. {
            deliver(shared.until(|world| Some(event(world, at, &world.feed.get(at)?.what))).await)
                .await;
            shared.change(|world| world.feed[at].is_done = true);
        }
    };
    let statuses = async {
        for at in 0.. {
            let status = shared.until(|world| world.statuses.get(at).cloned()).await;
            deliver(envelope(json!({ "statuses": [status] }))).await;
        }
    };
    tokio::join!(events, statuses);
}

fn digits(user: u64) -> String {
    Platform::WhatsApp.user_id(user).replace('+', "")
}

fn event(world: &World, at: usize, what: &Happening) -> Value {
    let (said, content) = match what {
        Happening::Message(serial) | Happening::Command(serial) => {
            let said = &world.messages[*serial];
            (said.clone(), content(said))
        }
        Happening::Edit(serial) => {
            let said = &world.messages[*serial];
            let (kind, now) = content(said);
            let edit = json!({ "original_message_id": said.id(Platform::WhatsApp), "message": { "type": kind, kind: now } });
            (Said { serial: 1_000_000 + at, ..said.clone() }, ("edit", edit))
        }
        Happening::Press { user, message, data } => {
            let tap = json!({ "type": "button_reply", "button_reply": { "id": data, "title": "a title" } });
            let said =
                Said { author: *user, serial: 1_000_000 + at, ..world.messages[*message].clone() };
            (said, ("interactive", tap))
        }
        Happening::Closed(_) => panic!("WhatsApp has no threads"),
        Happening::Raw(body) => return body.clone(),
    };
    // There are no other bots, so the nearest thing is an echo of ours.
    let from = digits(if said.author == OTHER_BOT { BOT } else { said.author });
    let mut message = json!({
        "id": said.id(Platform::WhatsApp), "from": from, "timestamp": (said.micros / 1_000_000).to_string(),
        "type": content.0, content.0: content.1,
    });
    if let Some(replied) = &said.replies_to {
        message["context"] =
            json!({ "id": replied.id(Platform::WhatsApp), "from": digits(replied.author) });
    } else if said.is_forwarded {
        message["context"] = json!({ "forwarded": true });
    }
    if !said.place.is_direct() {
        message["group_id"] = said.place.chat.to_string().into();
    }
    let contact = json!({ "wa_id": from, "profile": { "name": format!("User{}", said.author) } });
    envelope(json!({ "contacts": [contact], "messages": [message] }))
}

fn content(said: &Said) -> (&'static str, Value) {
    let is_mention = said.mentions_bot && !said.place.is_direct();
    let text =
        if is_mention { format!("@{} {}", digits(BOT), said.text) } else { said.text.clone() };
    match &said.file {
        None => ("text", json!({ "body": text })),
        Some(_) if said.voice_seconds.is_some() => (
            "audio",
            json!({ "id": format!("media{}", said.serial), "mime_type": "audio/ogg; codecs=opus", "voice": true }),
        ),
        Some(file) if said.is_in_album => (
            "image",
            json!({ "id": format!("media{}", said.serial), "mime_type": file.media_type, "caption": text }),
        ),
        Some(file) => (
            "document",
            json!({ "id": format!("media{}", said.serial), "filename": file.name, "mime_type": file.media_type, "caption": text }),
        ),
    }
}

fn error(status: u16, code: u32, message: &str) -> Response {
    reply(
        status,
        json!({ "error": { "message": format!("(#{code}) {message}"), "type": "OAuthException", "code": code } }),
    )
}

fn refusal(trouble: Trouble) -> Response {
    if trouble == Trouble::Refuse {
        error(400, 131_026, "Message undeliverable")
    } else {
        error(400, 131_056, "(Business Account, Consumer Account) pair rate limit hit")
    }
}

pub async fn answer(shared: &Shared, call: Call) -> Response {
    if call.header("authorization") != format!("Bearer {TOKEN}") {
        return error(401, 190, "Invalid OAuth access token - Cannot parse access token");
    }
    let path: Vec<_> = call.path.split('/').skip(1).collect();
    let is_unknown = shared.change(|world| {
        call.record(world, &format!("{} {}", call.verb, path.last().unwrap()));
        world.is_misconfigured
    });
    match (&*call.verb, &path[..]) {
        ("GET", [PHONE_NUMBER_ID]) if !is_unknown => {
            reply(200, json!({ "id": PHONE_NUMBER_ID, "display_phone_number": "+1 555-555-0900" }))
        }
        ("GET", ["files", _]) if call.header("user-agent").is_empty() => {
            Html("Sorry, something went wrong.").into_response()
        }
        ("GET", ["files", serial]) => download(shared, serial),
        ("GET", [id]) if id.starts_with("media") => reply(
            200,
            json!({ "url": format!("{}/files/{}", shared.url, id.replace("media", "")) }),
        ),
        ("POST", [PHONE_NUMBER_ID, "media"]) if MEDIA_TYPES.contains(&&*call.field("type")) => {
            shared.change(|world| {
                let file = Said {
                    file: call.file.clone(),
                    is_deleted: true,
                    ..Said::new(BOT, &Place::direct(BOT), "")
                };
                reply(200, json!({ "id": world.add(file).serial.to_string() }))
            })
        }
        ("POST", [PHONE_NUMBER_ID, "media"]) => {
            error(400, 100, "Param file must be a file with one of the following types")
        }
        ("POST", [PHONE_NUMBER_ID, "messages"]) if call.field("status") == "read" => {
            shared.change(|world| {
                let is_it = |it: &&Said| it.id(Platform::WhatsApp) == call.field("message_id");
                world.typing.extend(world.messages.iter().find(is_it).map(|it| it.place.clone()));
                reply(200, json!({ "success": true }))
            })
        }
        ("POST", [PHONE_NUMBER_ID, "messages"])
            if shared.change(|world| std::mem::take(&mut world.is_unavailable_once)) =>
        {
            error(500, 2, "Service temporarily unavailable")
        }
        ("POST", [PHONE_NUMBER_ID, "messages"]) => {
            match shared.change(|world| written(world, &call)) {
                Ok(said) => take(shared, said, refusal, accept).await,
                Err(mistake) => {
                    shared.change(|world| world.mistakes.push(mistake.clone()));
                    error(400, 100, &mistake)
                }
            }
        }
        _ => error(400, 100, "Unsupported request. The object does not exist"),
    }
}

/// Outside the window it is accepted all the same, and fails afterwards.
fn accept(world: &mut World, said: Said) -> Response {
    let is_deleted = world.is_window_closed;
    let said = world.add(Said { is_deleted, ..said });
    let id = said.id(Platform::WhatsApp);
    let mut status = json!({ "id": id, "status": "sent", "biz_opaque_callback_data": said.tag });
    if is_deleted {
        status["status"] = "failed".into();
        status["errors"] = json!([{ "code": 131_047, "title": "Re-engagement message" }]);
    }
    world.statuses.push(status);
    reply(200, json!({ "messaging_product": "whatsapp", "messages": [{ "id": id }] }))
}

fn place(call: &Call) -> Option<Place> {
    let number = |text: &str| text.parse().ok();
    let chat = match (&*call.field("recipient_type"), call.field("to"), call.field("recipient")) {
        ("group", to, _) => number(&to)?,
        ("individual", to, opaque) if to.is_empty() => number(opaque.strip_prefix("US.")?)?,
        ("individual", to, _) => number(to.strip_prefix("1555555")?)?,
        _ => return None,
    };
    Some(Place { chat, thread: None }).filter(|_| call.field("messaging_product") == "whatsapp")
}

fn written(world: &World, call: &Call) -> Result<Said, String> {
    let place = place(call).ok_or(format!("no recipient in {}", call.body))?;
    let (kind, text) =
        (call.field("type"), |it: &Value| it.as_str().unwrap_or_default().to_owned());
    let content = &call.body[&kind];
    let (markup, limit, file) = match &*kind {
        "text" => (text(&content["body"]), 4096, None),
        "interactive" if place.is_direct() => (text(&content["body"]["text"]), 1024, None),
        "image" | "document" => {
            let upload = &world.messages[text(&content["id"]).parse::<usize>().unwrap()];
            (text(&content["caption"]), 1024, upload.file.clone())
        }
        _ => return Err(format!("no {kind} can be sent to {place:?}")),
    };
    let replies = content["action"]["buttons"].as_array().into_iter().flatten();
    let buttons: Vec<_> =
        replies.map(|it| (text(&it["reply"]["title"]), text(&it["reply"]["id"]))).collect();
    let is_fit = |(title, id): &(String, String)| {
        title.chars().count() <= 20
            && id.len() <= 256
            && buttons.iter().filter(|it| it.0 == *title).count() == 1
    };
    if buttons.len() > 3 || !buttons.iter().all(is_fit) {
        Err(format!("invalid buttons: {buttons:?}"))
    } else if markup.chars().count() > limit || (markup.is_empty() && file.is_none()) {
        Err(format!("a {kind} of {} characters", markup.chars().count()))
    } else {
        let (tag, text) =
            (call.body["biz_opaque_callback_data"].clone(), markup::whatsapp(&markup)?);
        Ok(Said { markup, buttons, file, tag, ..Said::new(BOT, &place, &text) })
    }
}
