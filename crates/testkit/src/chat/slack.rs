use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value, json};

use super::http::{Call, Socket, download, reply, take};
use super::world::{Attached, Happening, Place, Said, Shared, Trouble, World};
use super::{APP_TOKEN, BOT, OTHER_BOT, Platform, SPACE, TOKEN, markup};

/// These take a form, and see nothing of a JSON body.
const FORM_ONLY: [&str; 6] = [
    "conversations.info",
    "files.info",
    "conversations.history",
    "conversations.replies",
    "users.conversations",
    "files.getUploadURLExternal",
];

fn ok(mut body: Value) -> Response {
    body["ok"] = true.into();
    reply(200, body)
}

fn error(code: &str) -> Response {
    reply(200, json!({ "ok": false, "error": code }))
}

fn refusal(trouble: Trouble) -> Response {
    if trouble == Trouble::Refuse {
        return error("restricted_action");
    }
    ([("retry-after", "1")], reply(429, json!({ "ok": false, "error": "ratelimited" })))
        .into_response()
}

pub async fn answer(shared: &Shared, call: Call) -> Response {
    let has_token = |token| call.header("authorization") == format!("Bearer {token}");
    if call.path.starts_with("/viewer/") {
        return Redirect::temporary("https://slack-files.com/files-pri-safe/").into_response();
    } else if let Some(serial) = call.path.strip_prefix("/files/") {
        return if has_token(TOKEN) {
            download(shared, serial)
        } else {
            ([("content-type", "text/html")], "Sign in").into_response()
        };
    } else if let Some(serial) = call.path.strip_prefix("/upload/") {
        shared.change(|world| {
            world.messages[serial.parse::<usize>().unwrap()].file.as_mut().unwrap().bytes =
                call.file.unwrap().bytes;
        });
        return "OK".into_response();
    }
    let method = call.path.trim_start_matches("/api/");
    shared.change(|world| call.record(world, method));
    match method {
        _ if !has_token(if method == "apps.connections.open" { APP_TOKEN } else { TOKEN }) => {
            error("invalid_auth")
        }
        _ if call.is_json && FORM_ONLY.contains(&method) => error("invalid_arguments"),
        "apps.connections.open" if shared.change(|world| world.is_misconfigured) => reply(
            200,
            json!({ "ok": false, "error": "missing_scope", "needed": "connections:write" }),
        ),
        "chat.postMessage" | "files.completeUploadExternal" => {
            match shared.change(|world| written(world, &call)) {
                Ok(said) => take(shared, said, refusal, post).await,
                Err(code) => error(code),
            }
        }
        _ => {
            shared.change(|world| at_once(world, &shared.url, method, &call)).map_or_else(error, ok)
        }
    }
}

fn post(world: &mut World, said: Said) -> Response {
    let (serial, ts) = Some(world.add(said)).map(|it| (it.serial, it.id(Platform::Slack))).unwrap();
    world.happen(Happening::Message(serial));
    ok(json!({ "ts": ts }))
}

fn at_once(world: &mut World, url: &str, method: &str, call: &Call) -> Result<Value, &'static str> {
    match method {
        "auth.test" => {
            return Ok(
                json!({ "user": "drover", "user_id": format!("U{BOT}"), "team_id": format!("T{SPACE}"), "bot_id": "B1" }),
            );
        }
        "apps.connections.open" => {
            return Ok(
                json!({ "url": world.socket_root.clone().unwrap_or(url.replace("http", "ws")) + "/link" }),
            );
        }
        "conversations.open" => {
            return Ok(json!({ "channel": { "id": call.field("users").replace('U', "D") } }));
        }
        "users.conversations" => {
            let chats: std::collections::BTreeSet<_> =
                world.messages.iter().map(|it| Platform::Slack.chat_id(&it.place)).collect();
            let chat = |id: &String| json!({ "id": id, "name": id.strip_prefix('C').map(|it| format!("room-{it}")) });
            // A page may be shorter than its limit.
            let mut rest = chats.range(call.field("cursor")..);
            let page: Value = rest.next().map(chat).into_iter().collect();
            let next = rest.next().cloned().unwrap_or_default();
            return Ok(json!({ "channels": page, "response_metadata": { "next_cursor": next } }));
        }
        "conversations.info" => {
            let place = place(world, &call.field("channel"), "")?;
            let is_member = !world.foreign.contains(&place);
            return match (place.is_direct(), is_member) {
                (true, false) => Err("channel_not_found"),
                (true, true) => Ok(json!({ "channel": { "is_im": true } })),
                (false, _) => Ok(json!({ "channel": { "is_member": is_member } })),
            };
        }
        "files.info" => {
            let said = &world.messages[call.field("file").parse::<usize>().unwrap()];
            return Ok(json!({ "file": shared_file(url, said).ok_or("file_not_found")? }));
        }
        "conversations.history" | "conversations.replies" => {
            let (place, oldest) =
                (place(world, &call.field("channel"), &call.field("ts"))?, call.field("oldest"));
            let is_wanted = |it: &&Said| {
                let ts = it.id(Platform::Slack);
                !it.is_deleted && ((it.place == place && ts > oldest) || place.thread == Some(ts))
            };
            let mut messages: Vec<_> =
                world.messages.iter().filter(is_wanted).map(|it| message(world, url, it)).collect();
            if call.field("include_all_metadata") != "true" {
                for message in &mut messages {
                    message["metadata"] = Value::Null;
                }
            }
            if place.thread.is_none() {
                messages.reverse();
            }
            return Ok(json!({ "messages": messages, "has_more": false }));
        }
        "files.getUploadURLExternal" => {
            let file = Some(Attached {
                name: call.field("filename"),
                media_type: String::new(),
                bytes: Vec::new(),
            });
            let serial = world
                .add(Said { file, is_deleted: true, ..Said::new(BOT, &Place::direct(BOT), "") })
                .serial;
            return Ok(
                json!({ "upload_url": format!("{url}/upload/{serial}"), "file_id": serial.to_string() }),
            );
        }
        "chat.update" => {
            let new = written(world, call)?;
            let old = world.own_message(&call.field("ts")).ok_or("message_not_found")?;
            // Blocks that an edit does not name stay, and hide its text.
            if old.buttons.is_empty() || call.body["blocks"].is_array() {
                (old.text, old.markup, old.buttons) = (new.text, new.markup, new.buttons);
            }
        }
        "chat.delete" => {
            world.own_message(&call.field("ts")).ok_or("message_not_found")?.is_deleted = true;
        }
        "chat.postEphemeral" => world.toasts.push(markup::mrkdwn(&call.field("text")).unwrap()),
        "reactions.add" => {
            let said = world
                .messages
                .iter()
                .find(|it| it.id(Platform::Slack) == call.field("timestamp"))
                .ok_or("message_not_found")?;
            world.typing.push(said.place.clone());
        }
        _ => return Err("unknown_method"),
    }
    Ok(json!({}))
}

fn place(world: &mut World, channel: &str, thread: &str) -> Result<Place, &'static str> {
    let chat = channel
        .strip_prefix(['C', 'D'])
        .and_then(|id| id.parse().ok())
        .ok_or("channel_not_found")?;
    let place = Place { chat, thread: Some(thread.to_owned()).filter(|it| !it.is_empty()) };
    if place.thread.is_some() && !world.threads.contains(&place) {
        world
            .messages
            .iter()
            .find(|it| it.id(Platform::Slack) == thread)
            .ok_or("thread_not_found")?;
        world.threads.push(place.clone());
    }
    Ok(place)
}

fn written(world: &mut World, call: &Call) -> Result<Said, &'static str> {
    let place = place(
        world,
        &(call.field("channel") + &call.field("channel_id")),
        &call.field("thread_ts"),
    )?;
    if let Some(id) = call.body["files"][0]["id"].as_str() {
        let file = world.messages[id.parse::<usize>().unwrap()].file.clone();
        return Ok(Said { file, ..Said::new(BOT, &place, &call.field("initial_comment")) });
    }
    let (markup, section) = (call.field("text"), &call.body["blocks"][0]["text"]);
    let button = |it: &Value| {
        (it["text"]["text"].as_str().unwrap().to_owned(), it["value"].as_str().unwrap().to_owned())
    };
    let buttons: Vec<_> =
        call.body["blocks"][1]["elements"].as_array().into_iter().flatten().map(button).collect();
    if markup.trim().is_empty() {
        return Err("no_text");
    } else if markup.chars().count() > 4000 {
        return Err("msg_too_long");
    } else if section["text"].as_str().is_some_and(|it| it.chars().count() > 3000)
        || buttons.iter().any(|(label, _)| label.chars().count() > 75)
    {
        return Err("invalid_blocks");
    }
    world.mistakes.extend(
        (section.is_object() && section["verbatim"] != true)
            .then(|| format!("could ping: {markup}")),
    );
    let text = markup::mrkdwn(&markup)
        .inspect_err(|mistake| world.mistakes.push(mistake.clone()))
        .unwrap_or(markup.clone());
    Ok(Said {
        markup,
        buttons,
        tag: call.body["metadata"].clone(),
        ..Said::new(BOT, &place, &text)
    })
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn message(world: &World, url: &str, said: &Said) -> Value {
    let (ts, mention) = (
        said.id(Platform::Slack),
        if said.mentions_bot { format!("<@U{BOT}> ") } else { String::new() },
    );
    let replies = world.messages.iter().filter(|it| it.place.thread.as_ref() == Some(&ts)).count();
    let mut message = json!({
        "type": "message", "user": format!("U{}", said.author), "text": mention + &escaped(&said.text), "ts": ts,
        "thread_ts": said.place.thread.as_ref().or((replies > 0).then_some(&ts)), "reply_count": (replies > 0).then_some(replies),
        "bot_id": matches!(said.author, BOT | OTHER_BOT).then_some("B1"), "metadata": said.tag,
    });
    if let Some(parent) =
        world.messages.iter().find(|it| Some(it.id(Platform::Slack)) == said.place.thread)
    {
        message["parent_user_id"] = format!("U{}", parent.author).into();
    }
    if said.edits > 0 {
        message["edited"] = json!({ "ts": format!("{ts}{}", said.edits) });
    }
    if said.is_forwarded {
        let files = Vec::from_iter(shared_file(url, said));
        message["attachments"] =
            json!([{ "is_share": true, "text": message["text"], "files": files }]);
        message["text"] = "".into();
    } else if let Some(file) = shared_file(url, said) {
        (message["subtype"], message["files"]) = ("file_share".into(), json!([file]));
    }
    message
}

fn shared_file(url: &str, said: &Said) -> Option<Value> {
    let file = said.file.as_ref()?;
    let view = if file.media_type == "application/pdf" { "viewer" } else { "files" };
    Some(json!({
        "url_private": format!("{url}/{view}/{}", said.serial), "url_private_download": format!("{url}/files/{}", said.serial),
        "name": file.name, "mimetype": file.media_type, "size": file.bytes.len(),
        "subtype": said.voice_seconds.map(|_| "slack_audio"), "duration_ms": said.voice_seconds.map(|it| it * 1000),
    }))
}

/// A mention comes twice, as a message and as an `app_mention`.
fn envelopes(world: &World, url: &str, index: usize) -> Vec<Value> {
    let wrap = |kind, payload| json!({ "type": kind, "envelope_id": index.to_string(), "payload": payload });
    let event = |mut event: Value, place| {
        event["channel"] = Platform::Slack.chat_id(place).into();
        wrap("events_api", json!({ "event": event }))
    };
    match &world.feed[index].what {
        Happening::Message(serial) => {
            let said = &world.messages[*serial];
            let (plain, mut mention) = (message(world, url, said), message(world, url, said));
            mention["type"] = "app_mention".into();
            said.mentions_bot
                .then_some(mention)
                .into_iter()
                .chain([plain])
                .map(|it| event(it, &said.place))
                .collect()
        }
        Happening::Edit(serial) => {
            let said = &world.messages[*serial];
            let change = json!({ "type": "message", "subtype": "message_changed", "message": message(world, url, said) });
            let mut mention = message(world, url, said);
            mention["type"] = "app_mention".into();
            let events = [change].into_iter().chain(said.mentions_bot.then_some(mention));
            events.map(|it| event(it, &said.place)).collect()
        }
        Happening::Command(serial) => {
            let said = &world.messages[*serial];
            assert!(said.place.thread.is_none(), "Slack runs no app's command in a thread");
            let (command, text) = said
                .text
                .strip_prefix("/acp")
                .map_or(("/drover", said.text.trim_start_matches('/')), |rest| ("/acp", rest));
            let (channel, user) =
                (Platform::Slack.chat_id(&said.place), format!("U{}", said.author));
            vec![wrap(
                "slash_commands",
                json!({ "command": command, "text": escaped(text), "channel_id": channel, "user_id": user, "trigger_id": serial.to_string() }),
            )]
        }
        Happening::Press { user, message: serial, data } => {
            let said = &world.messages[*serial];
            let (user, channel) = (
                json!({ "id": format!("U{user}"), "username": format!("User{user}") }),
                json!({ "id": Platform::Slack.chat_id(&said.place) }),
            );
            let actions = json!([{ "value": data }]);
            vec![wrap(
                "interactive",
                json!({ "type": "block_actions", "user": user, "channel": channel, "message": message(world, url, said), "actions": actions }),
            )]
        }
        Happening::Closed(place) => {
            vec![event(
                json!({ "type": "message", "subtype": "message_changed", "message": { "subtype": "tombstone", "ts": place.thread } }),
                place,
            )]
        }
        Happening::Raw(raw) => vec![wrap("events_api", json!({ "event": raw }))],
    }
}

/// What an earlier connection did not acknowledge comes again.
pub async fn converse(shared: &Shared, socket: &mut Socket) -> Option<()> {
    let connections = shared.change(|world| world.dead_sockets + 1);
    socket.write(json!({ "type": "hello", "num_connections": connections })).await?;
    let mut next = 0;
    loop {
        let news = |world: &World| {
            (next..world.feed.len())
                .find(|at| !world.feed[*at].is_done)
                .map(|at| (at, envelopes(world, &shared.url, at)))
        };
        tokio::select! {
            ack = socket.read() => {
                let ack = ack?;
                let index: usize = ack["envelope_id"].as_str()?.parse().ok()?;
                shared.change(|world| {
                    world.feed[index].is_done = true;
                    world.toasts.extend(ack["payload"]["text"].as_str().map(str::to_owned));
                });
            }
            (index, envelopes) = shared.until(news) => {
                next = index + 1;
                for envelope in envelopes {
                    socket.write(envelope).await?;
                }
            }
        }
    }
}
