use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::http::{Call, Socket, download, reply, take};
use super::world::{Happening, Place, Said, Shared, Trouble, World};
use super::{BOT, OTHER_BOT, Platform, SPACE, TOKEN, markup};

/// A direct channel's id is its user's plus this.
pub const DIRECT_CHANNELS: u64 = 500_000;
const MESSAGE_CONTENT: u64 = 1 << 15;

fn error(status: u16, code: u32, message: &str) -> Response {
    reply(status, json!({ "code": code, "message": message }))
}

fn refusal(trouble: Trouble) -> Response {
    if trouble == Trouble::Refuse {
        return error(403, 50007, "Cannot send messages to this user");
    }
    reply(
        429,
        json!({ "message": "You are being rate limited.", "retry_after": 1.0, "global": false }),
    )
}

pub async fn answer(shared: &Shared, mut call: Call) -> Response {
    if let Some(serial) = call.path.strip_prefix("/attachments/") {
        return download(shared, serial);
    } else if call.header("authorization") != format!("Bot {TOKEN}") {
        return error(401, 0, "401: Unauthorized");
    } else if !call.header("user-agent").starts_with("DiscordBot (") {
        return error(403, 40333, "internal network error");
    }
    if let Some(payload) = call.body["payload_json"].as_str() {
        (call.body, call.is_json) = (payload.parse().unwrap(), true);
    }
    let Some(route) = call.path.strip_prefix("/api/v10") else {
        return error(404, 0, "404: Not Found");
    };
    shared.change(|world| call.record(world, &format!("{} {route}", call.verb)));
    let path: Vec<_> = route.split('/').skip(1).collect();
    if let ("POST", ["channels", id, "messages"]) = (&*call.verb, &*path) {
        return match shared.change(|world| written(world, id, &call)) {
            Ok(said) => {
                take(shared, said, refusal, |world, said| create(world, &shared.url, said)).await
            }
            Err(response) => *response,
        };
    }
    match shared.change(|world| at_once(world, &shared.url, &path, &call)) {
        Ok(Value::Null) => StatusCode::NO_CONTENT.into_response(),
        Ok(body) => reply(200, body),
        Err(response) => *response,
    }
}

fn create(world: &mut World, url: &str, said: Said) -> Response {
    let twin = world
        .messages
        .iter()
        .find(|it| !said.tag.is_null() && it.tag == said.tag)
        .map(|it| it.serial);
    let serial = twin.unwrap_or_else(|| {
        let serial = world.add(said).serial;
        world.happen(Happening::Message(serial));
        serial
    });
    reply(200, message(url, &world.messages[serial]))
}

fn history(world: &World, url: &str, place: &Place, call: &Call) -> Value {
    let limit = call.field("limit").parse().unwrap();
    let visible = world.messages.iter().filter(|it| it.place == *place && !it.is_deleted);
    let all: Vec<_> = visible.map(|it| message(url, it)).collect();
    let page = match call.field("after").parse::<u64>() {
        Ok(after) => all
            .into_iter()
            .filter(|it| it["id"].as_str().unwrap().parse::<u64>().unwrap() > after)
            .take(limit)
            .collect(),
        Err(_) => all[all.len().saturating_sub(limit)..].to_vec(),
    };
    page.into_iter().rev().collect()
}

fn at_once(
    world: &mut World,
    url: &str,
    path: &[&str],
    call: &Call,
) -> Result<Value, Box<Response>> {
    let unknown_message = || error(404, 10008, "Unknown Message");
    match (&*call.verb, path) {
        ("GET", ["gateway", "bot"]) => {
            return Ok(
                json!({ "url": world.socket_root.clone().unwrap_or(url.replace("http", "ws")), "session_start_limit": { "remaining": 999 } }),
            );
        }
        ("GET", ["users", "@me"]) => return Ok(user(BOT)),
        ("POST", ["users", "@me", "channels"]) => {
            return Ok(channel(world, &Place::direct(call.field("recipient_id").parse().unwrap())));
        }
        ("GET", ["channels", id]) if world.foreign.contains(&place(world, id)?) => {
            return Err(error(403, 50001, "Missing Access").into());
        }
        ("GET", ["channels", channel, "messages", id]) => {
            let place = place(world, channel)?;
            let is_it =
                |it: &&Said| it.place == place && !it.is_deleted && it.id(Platform::Discord) == *id;
            return Ok(message(
                url,
                world.messages.iter().find(is_it).ok_or_else(unknown_message)?,
            ));
        }
        ("PUT", ["channels", id, "thread-members", user]) => {
            world.thread_members.push((place(world, id)?, user.parse().unwrap()));
        }
        ("GET", ["channels", id]) => return Ok(channel(world, &place(world, id)?)),
        ("GET", ["guilds", _, "members", id]) => return Ok(member(id.parse().unwrap())),
        ("GET", ["guilds", _, "roles"]) => {
            let role = |id: u64| json!({ "id": (id + 100).to_string(), "tags": { "bot_id": id.to_string() } });
            return Ok(json!([role(OTHER_BOT), role(BOT)]));
        }
        ("GET", ["guilds", _, "threads", "active"]) => {
            return Ok(
                json!({ "threads": world.threads.iter().map(|it| channel(world, it)).collect::<Value>() }),
            );
        }
        ("GET", ["guilds", _, "channels"]) => {
            return Ok((0..4).map(|number| channel(world, &Place::group(number))).collect());
        }
        ("GET", ["channels", id, "messages"]) => {
            return Ok(history(world, url, &place(world, id)?, call));
        }
        ("POST", ["channels", id, "threads"]) => {
            let parent =
                Some(place(world, id)?).filter(|it| !it.is_direct() && it.thread.is_none());
            let thread = world.open_thread(
                &parent.ok_or_else(|| {
                    error(400, 50024, "Cannot execute action on this channel type")
                })?,
                BOT,
            );
            world.mistakes.extend((call.body["type"] != 11).then(|| "a private thread".to_owned()));
            return Ok(channel(world, &thread));
        }
        ("PATCH", ["channels", channel, "messages", id]) => {
            let new = written(world, channel, call)?;
            let old = world.own_message(id).ok_or_else(unknown_message)?;
            (old.text, old.markup) = (new.text, new.markup);
            if call.body["components"].is_array() {
                old.buttons = new.buttons;
            }
        }
        ("DELETE", ["channels", _, "messages", id]) => {
            world.own_message(id).ok_or_else(unknown_message)?.is_deleted = true;
        }
        ("POST", ["channels", id, "typing"]) => world.typing.push(place(world, id)?),
        ("PUT", ["applications", _, "commands"]) => {
            world.menu = call
                .body
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["name"].as_str().unwrap().to_owned())
                .collect();
        }
        ("POST", ["interactions", _, "expired", "callback"]) => {
            return Err(error(404, 10062, "Unknown interaction").into());
        }
        ("PATCH", ["webhooks", "77", _, "messages", "@original"]) => {
            world.toasts.push(markup::discord(call.body["content"].as_str().unwrap()).unwrap());
        }
        ("POST", ["interactions", _, _, "callback"]) => {
            let data = &call.body["data"];
            world.mistakes.extend(
                (data.is_object() && data["flags"] != 64)
                    .then(|| "an answer that all can see".to_owned()),
            );
            world.toasts.extend(data["content"].as_str().map(|it| markup::discord(it).unwrap()));
        }
        _ => return Err(error(404, 0, "404: Not Found").into()),
    }
    Ok(Value::Null)
}

fn place(world: &World, id: &str) -> Result<Place, Box<Response>> {
    let thread = world.threads.iter().find(|it| it.thread.as_deref() == Some(id)).cloned();
    let chat = || match id.parse().ok()? {
        chat @ 1000..2000 => Some(Place { chat, thread: None }),
        id => Some(Place::direct(id.checked_sub(DIRECT_CHANNELS)?)).filter(Place::is_direct),
    };
    thread.or_else(chat).ok_or_else(|| error(404, 10003, "Unknown Channel").into())
}

fn written(world: &mut World, channel: &str, call: &Call) -> Result<Said, Box<Response>> {
    let (markup, rows) =
        (call.field("content"), call.body["components"].as_array().cloned().unwrap_or_default());
    let rows: Vec<_> = rows.iter().map(|row| row["components"].as_array().unwrap()).collect();
    let button = |it: &Value| {
        (it["label"].as_str().unwrap().to_owned(), it["custom_id"].as_str().unwrap().to_owned())
    };
    let buttons: Vec<_> = rows.iter().copied().flatten().map(button).collect();
    let is_unfit = rows.len() > 5
        || rows.iter().any(|row| row.len() > 5)
        || buttons.iter().any(|(label, id)| label.chars().count() > 80 || id.len() > 100);
    if markup.chars().count() > 2000 || call.field("nonce").len() > 25 || is_unfit {
        return Err(error(400, 50035, "Invalid Form Body").into());
    } else if markup.trim().is_empty() && call.file.is_none() {
        return Err(error(400, 50006, "Cannot send an empty message").into());
    }
    world.mistakes.extend(
        (call.body["allowed_mentions"] != json!({ "parse": [] }))
            .then(|| format!("could ping: {markup}")),
    );
    let text = markup::discord(&markup)
        .inspect_err(|mistake| world.mistakes.push(mistake.clone()))
        .unwrap_or(markup.clone());
    let tag =
        if call.body["enforce_nonce"] == true { call.body["nonce"].clone() } else { Value::Null };
    let is_silent = call.body["flags"].as_u64().is_some_and(|flags| flags & 1 << 12 != 0);
    Ok(Said {
        markup,
        buttons,
        tag,
        is_silent,
        file: call.file.clone(),
        ..Said::new(BOT, &place(world, channel)?, &text)
    })
}

fn user(id: u64) -> Value {
    json!({ "id": id.to_string(), "username": format!("User{id}"), "bot": id == BOT || id == OTHER_BOT })
}

/// Each has one role, whose id is theirs plus 100.
fn member(id: u64) -> Value {
    json!({ "user": user(id), "roles": [(id + 100).to_string()] })
}

fn channel_id(place: &Place) -> String {
    place.thread.clone().unwrap_or_else(|| Platform::Discord.chat_id(place))
}

fn channel(world: &World, place: &Place) -> Value {
    let last =
        world.messages.iter().rfind(|it| it.place == *place).map(|it| it.id(Platform::Discord));
    let mut channel = json!({ "id": channel_id(place), "type": u8::from(place.is_direct()), "last_message_id": last });
    if !place.is_direct() {
        channel["guild_id"] = SPACE.to_string().into();
    }
    if place.thread.is_some() {
        (channel["type"], channel["parent_id"]) = (11.into(), place.chat.to_string().into());
    }
    channel
}

/// As history has it: without the guild, and without the author's roles.
fn message(url: &str, said: &Said) -> Value {
    let content =
        if said.mentions_bot { format!("<@{BOT}> {}", said.markup) } else { said.markup.clone() };
    let attachment = |file: &super::Attached| json!({ "url": format!("{url}/attachments/{}", said.serial), "filename": file.name, "content_type": file.media_type, "size": file.bytes.len(), "duration_secs": said.voice_seconds });
    let attachments: Value = said.file.iter().map(attachment).collect();
    let mut message = json!({
        "id": said.id(Platform::Discord), "type": if said.replies_to.is_some() { 19 } else { 0 },
        "channel_id": channel_id(&said.place), "author": user(said.author), "content": content, "attachments": attachments,
        "flags": u64::from(said.voice_seconds.is_some()) << 13,
        "referenced_message": said.replies_to.as_ref().map(|it| message(url, it)),
        "edited_timestamp": (said.edits > 0).then(|| format!("2026-01-01T00:00:{:02}Z", said.edits)),
    });
    if said.is_forwarded {
        message["message_snapshots"] =
            json!([{ "message": { "content": content, "attachments": attachments } }]);
        (message["content"], message["attachments"]) = ("".into(), json!([]));
    }
    message
}

fn from(mut data: Value, place: &Place, id: u64) -> Value {
    data["channel_id"] = channel_id(place).into();
    if place.is_direct() {
        data["user"] = user(id);
    } else {
        (data["guild_id"], data["member"]) = (SPACE.to_string().into(), member(id));
    }
    data
}

fn dispatch(world: &World, url: &str, index: usize) -> Value {
    let (kind, data) = match &world.feed[index].what {
        Happening::Message(serial) => {
            let said = &world.messages[*serial];
            ("MESSAGE_CREATE", from(message(url, said), &said.place, said.author))
        }
        Happening::Edit(serial) => {
            let said = &world.messages[*serial];
            ("MESSAGE_UPDATE", from(message(url, said), &said.place, said.author))
        }
        Happening::Command(serial) => {
            let said = &world.messages[*serial];
            let (name, rest) = said
                .text
                .trim_start_matches('/')
                .split_once(' ')
                .unwrap_or((said.text.trim_start_matches('/'), ""));
            let options: Value = (!rest.is_empty())
                .then(|| json!({ "name": "args", "type": 3, "value": rest }))
                .into_iter()
                .collect();
            let data = json!({ "id": said.id(Platform::Discord), "application_id": "77", "token": "t", "type": 2, "data": { "name": name, "options": options } });
            ("INTERACTION_CREATE", from(data, &said.place, said.author))
        }
        Happening::Press { user, message, data } => {
            let data = json!({ "id": index.to_string(), "token": "t", "type": 3, "data": { "custom_id": data } });
            ("INTERACTION_CREATE", from(data, &world.messages[*message].place, *user))
        }
        Happening::Closed(place) => {
            let mut thread = channel(world, place);
            thread["thread_metadata"] = json!({ "archived": true, "auto_archive_duration": 1440 });
            ("THREAD_UPDATE", thread)
        }
        Happening::Raw(event) => (event["t"].as_str().unwrap(), event["d"].clone()),
    };
    json!({ "op": 0, "s": index + 1, "t": kind, "d": data })
}

/// An event's sequence number is its place in the feed, counted from 1.
pub async fn converse(shared: &Shared, socket: &mut Socket) -> Option<()> {
    socket.write(json!({ "op": 10, "d": { "heartbeat_interval": 41_250 } })).await?;
    let mut next = None;
    loop {
        let news = |world: &World| {
            next.filter(|next| *next < world.feed.len())
                .map(|next| dispatch(world, &shared.url, next))
        };
        let frame = tokio::select! {
            frame = socket.read() => frame?,
            event = shared.until(news) => {
                next = next.map(|next| next + 1);
                socket.write(event).await?;
                continue;
            }
        };
        let (data, (session, lacks_intent)) =
            (&frame["d"], shared.change(|world| (world.session, world.is_misconfigured)));
        match frame["op"].as_u64() {
            Some(1) => socket.write(json!({ "op": 11 })).await?,
            Some(2 | 6) if next.is_some() => return socket.close(4005).await,
            Some(2 | 6) if data["token"] != TOKEN => return socket.close(4004).await,
            Some(6) if let Some(code) = shared.change(|world| world.resume_refusal) => {
                return socket.close(code).await;
            }
            Some(2) if lacks_intent && data["intents"].as_u64()? & MESSAGE_CONTENT != 0 => {
                return socket.close(4014).await;
            }
            Some(2) => {
                let start = shared.change(|world| *world.session.insert(world.feed.len()));
                let ready = json!({
                    "session_id": start.to_string(), "resume_gateway_url": shared.url.replace("http", "ws"), "user": user(BOT),
                    "application": { "id": BOT.to_string() }, "guilds": [{ "id": SPACE.to_string(), "unavailable": true }],
                });
                socket.write(json!({ "op": 0, "s": start, "t": "READY", "d": ready })).await?;
                next = Some(start);
                socket.count();
            }
            Some(6)
                if session.is_some_and(|start| {
                    data["session_id"].as_str() == Some(&start.to_string())
                }) =>
            {
                socket.write(json!({ "op": 0, "s": data["seq"], "t": "RESUMED", "d": {} })).await?;
                next = usize::try_from(data["seq"].as_u64()?).ok();
                socket.count();
            }
            Some(6) => socket.write(json!({ "op": 9, "d": false })).await?,
            _ => return socket.close(4001).await,
        }
    }
}
