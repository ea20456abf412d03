use std::time::Duration;

use axum::response::Response;
use serde_json::{Value, json};

use super::http::{Call, download, reply, take};
use super::world::{Happening, Place, Said, Shared, Trouble, World};
use super::{BOT, OTHER_BOT, Platform, TOKEN, markup};

const NAME: &str = "drover_test_bot";

fn ok(result: impl Into<Value>) -> Response {
    reply(200, json!({ "ok": true, "result": result.into() }))
}

fn error(code: u16, description: &str) -> Response {
    reply(code, json!({ "ok": false, "error_code": code, "description": description }))
}

fn bad(description: &str) -> Response {
    error(400, &format!("Bad Request: {description}"))
}

fn refusal(trouble: Trouble) -> Response {
    if trouble == Trouble::Refuse {
        return error(403, "Forbidden: bot was blocked by the user");
    }
    reply(
        429,
        json!({ "ok": false, "error_code": 429, "description": "Too Many Requests: retry after 1", "parameters": { "retry_after": 1 } }),
    )
}

pub async fn answer(shared: &Shared, call: Call) -> Response {
    if let Some(serial) = call.path.strip_prefix(&format!("/file/bot{TOKEN}/files/")) {
        return download(shared, serial);
    }
    let Some(method) = call.path.strip_prefix(&format!("/bot{TOKEN}/")) else {
        return error(401, "Unauthorized");
    };
    shared.change(|world| call.record(world, method));
    match method {
        "getUpdates" => poll(shared, &call).await,
        "sendMessage" | "sendDocument" | "sendPhoto" => {
            match shared.change(|world| written(world, &call)) {
                Ok(said) => {
                    take(shared, said, refusal, |world, said| ok(message(world.add(said)))).await
                }
                Err(response) => *response,
            }
        }
        _ => shared
            .change(|world| at_once(world, method, &call).unwrap_or_else(|response| *response)),
    }
}

fn at_once(world: &mut World, method: &str, call: &Call) -> Result<Response, Box<Response>> {
    match method {
        "getMe" => {
            let mut me = user(BOT);
            me["can_read_all_group_messages"] = (!world.has_privacy_mode).into();
            return Ok(ok(me));
        }
        "getChatMember" => return Ok(ok(json!({ "status": "member", "user": user(BOT) }))),
        "getFile" => {
            let file = call
                .field("file_id")
                .parse()
                .ok()
                .and_then(|it: usize| world.messages.get(it)?.file.as_ref());
            if file.is_some_and(|it| it.bytes.len() > 20 << 20) {
                return Ok(bad("file is too big"));
            }
            return Ok(ok(json!({ "file_path": format!("files/{}", call.field("file_id")) })));
        }
        "createForumTopic" => {
            let parent = Some(place(world, call)?)
                .filter(|it| !it.is_direct())
                .ok_or_else(|| bad("the chat is not a forum"))?;
            return Ok(ok(
                json!({ "message_thread_id": number(&world.open_thread(&parent, BOT).thread.unwrap()) }),
            ));
        }
        "editMessageText" => {
            let new = written(world, call)?;
            let old = world
                .own_message(&call.field("message_id"))
                .ok_or_else(|| bad("message to edit not found"))?;
            if (&old.markup, &old.buttons) == (&new.markup, &new.buttons) {
                return Ok(bad(
                    "message is not modified: specified new message content and reply markup are exactly the same",
                ));
            }
            (old.text, old.markup, old.buttons) = (new.text, new.markup, new.buttons);
        }
        "deleteMessage" => {
            world
                .own_message(&call.field("message_id"))
                .ok_or_else(|| bad("message to delete not found"))?
                .is_deleted = true;
        }
        "sendChatAction" => world.typing.push(place(world, call)?),
        "answerCallbackQuery" if call.field("text").chars().count() > 200 => {
            return Ok(bad("MESSAGE_TOO_LONG"));
        }
        "answerCallbackQuery" => world.toasts.extend(call.body["text"].as_str().map(str::to_owned)),
        "setMyCommands" => {
            let commands = call.body["commands"].as_array().unwrap();
            let texts = |key| commands.iter().map(move |it| it[key].as_str().unwrap().to_owned());
            let is_name = |name: String| {
                (1..=32).contains(&name.len())
                    && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
            };
            if commands.len() > 100 {
                return Ok(bad("BOT_COMMANDS_TOO_MUCH"));
            } else if !texts("command").all(is_name) {
                return Ok(bad("BOT_COMMAND_INVALID"));
            } else if !texts("description").all(|it| (1..=256).contains(&it.chars().count())) {
                return Ok(bad("BOT_COMMAND_DESCRIPTION_INVALID"));
            }
            let names = texts("command").collect();
            match call.body["scope"]["chat_id"].as_i64() {
                Some(chat) => drop(world.chat_menus.insert(chat.to_string(), names)),
                None => world.menu = names,
            }
        }
        "deleteWebhook" | "deleteMyCommands" => {}
        _ => return Ok(error(404, "Not Found")),
    }
    Ok(ok(true))
}

async fn poll(shared: &Shared, call: &Call) -> Response {
    let (offset, seconds) =
        (call.field("offset").parse().unwrap_or(0), call.field("timeout").parse().unwrap_or(0));
    let (link, has_webhook, has_rival) = shared.change(|world| {
        world.feed.iter_mut().take(offset).for_each(|event| event.is_done = true);
        let has_rival = world.conflicts > 0;
        world.conflicts -= usize::from(has_rival);
        (world.link, world.is_misconfigured, has_rival)
    });
    if has_webhook {
        return error(
            409,
            "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first",
        );
    } else if has_rival {
        return error(
            409,
            "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running",
        );
    }
    let news = shared.until(|world| {
        let waiting = world.feed.iter().enumerate().filter(|(_, event)| !event.is_done).take(100);
        let wants_edits = call.field("allowed_updates").contains("edited_message");
        let is_given = |what: &Happening| match what {
            Happening::Edit(_) => wants_edits,
            Happening::Message(serial) => {
                !world.has_privacy_mode || passes_privacy(&world.messages[*serial])
            }
            _ => true,
        };
        let given = waiting.filter(|(_, event)| is_given(&event.what));
        let updates: Vec<_> = given.map(|(id, event)| update(world, id, &event.what)).collect();
        if world.link == link {
            (!updates.is_empty()).then(|| ok(updates))
        } else {
            Some(error(502, "Bad Gateway"))
        }
    });
    tokio::time::timeout(Duration::from_secs(u64::min(seconds, 50)), news)
        .await
        .unwrap_or_else(|_| ok(json!([])))
}

fn passes_privacy(said: &Said) -> bool {
    said.place.is_direct() || said.replies_to.as_ref().is_some_and(|it| it.author == BOT)
}

fn place(world: &World, call: &Call) -> Result<Place, Box<Response>> {
    let id: i64 = call.field("chat_id").parse().map_err(|_| bad("chat not found"))?;
    let place = Place {
        chat: id.unsigned_abs(),
        thread: Some(call.field("message_thread_id")).filter(|it| !it.is_empty()),
    };
    if let Some(new) = world.moved.get(&place.chat) {
        let description = "Bad Request: group chat was upgraded to a supergroup chat";
        let parameters = json!({ "migrate_to_chat_id": -new.cast_signed() });
        Err(reply(400, json!({ "ok": false, "error_code": 400, "description": description, "parameters": parameters })).into())
    } else if place.is_direct() != (id > 0) {
        Err(bad("chat not found").into())
    } else if place.thread.is_some() && !world.threads.contains(&place) {
        Err(bad("message thread not found").into())
    } else {
        Ok(place)
    }
}

fn written(world: &mut World, call: &Call) -> Result<Said, Box<Response>> {
    let markup = call.field(if call.file.is_some() { "caption" } else { "text" });
    let text =
        if call.field("parse_mode") == "HTML" { markup::html(&markup) } else { Ok(markup.clone()) };
    let text = text.map_err(|detail| {
        world.mistakes.push(detail.clone());
        bad(&format!("can't parse entities: {detail}"))
    })?;
    let rows = call.body["reply_markup"]["inline_keyboard"].as_array().into_iter().flatten();
    let button = |it: &Value| {
        (it["text"].as_str().unwrap().to_owned(), it["callback_data"].as_str().unwrap().to_owned())
    };
    let buttons: Vec<_> = rows.flat_map(|row| row.as_array().unwrap()).map(button).collect();
    // Telegram drops the address of such a link, and gives no error.
    let mut hosts =
        markup.split("href=\"").skip(1).filter_map(|it| it.split(['/', ':', '"']).nth(3));
    world.mistakes.extend(hosts.find(|it| !it.contains('.')).map(|it| format!("a link to {it}")));
    if text.chars().count() > 4096 {
        Err(bad("message is too long").into())
    } else if text.trim().is_empty() && call.file.is_none() {
        Err(bad("message text is empty").into())
    } else if buttons.iter().any(|(_, data)| !(1..=64).contains(&data.len())) {
        Err(bad("BUTTON_DATA_INVALID").into())
    } else {
        let is_silent = call.body["disable_notification"] == true;
        Ok(Said {
            markup,
            buttons,
            is_silent,
            file: call.file.clone(),
            ..Said::new(BOT, &place(world, call)?, &text)
        })
    }
}

fn number(id: &str) -> i64 {
    id.parse().unwrap()
}

fn user(id: u64) -> Value {
    let name = if id == BOT { NAME.to_owned() } else { format!("user{id}") };
    json!({ "id": id, "is_bot": id == BOT || id == OTHER_BOT, "first_name": format!("User{id}"), "username": name })
}

fn envelope(place: &Place) -> Value {
    let id = number(&Platform::Telegram.chat_id(place));
    let chat = if place.is_direct() {
        json!({ "id": id, "type": "private" })
    } else {
        json!({ "id": id, "type": "supergroup", "is_forum": true })
    };
    let mut message = json!({ "chat": chat });
    if let Some(topic) = place.thread.as_deref().map(number) {
        (message["message_thread_id"], message["is_topic_message"]) = (topic.into(), true.into());
        message["reply_to_message"] = json!({ "message_id": topic, "from": user(BOT), "forum_topic_created": { "name": "a topic" } });
    }
    message
}

fn message(said: &Said) -> Value {
    let mut message = envelope(&said.place);
    (message["message_id"], message["from"]) =
        (number(&said.id(Platform::Telegram)).into(), user(said.author));
    message["date"] = (said.micros / 1_000_000).into();
    let text = if said.mentions_bot { format!("@{NAME} {}", said.text) } else { said.text.clone() };
    if let Some(file) = &said.file {
        let mut about =
            json!({ "file_id": said.serial.to_string(), "file_size": file.bytes.len() });
        if said.is_in_album {
            (message["media_group_id"], message["photo"]) = ("1".into(), json!([about]));
        } else if let Some(seconds) = said.voice_seconds {
            (about["duration"], about["mime_type"]) = (seconds.into(), "audio/ogg".into());
            message["voice"] = about;
        } else {
            (about["file_name"], about["mime_type"]) = (json!(file.name), json!(file.media_type));
            message["document"] = about;
        }
    }
    if let Some(replied) = &said.replies_to {
        message["reply_to_message"] = self::message(replied);
    }
    if said.is_forwarded {
        message["forward_origin"] = json!({ "type": "hidden_user", "sender_user_name": "Someone" });
    }
    if said.edits > 0 {
        message["edit_date"] = (said.micros / 1_000_000 + said.edits).into();
    }
    if !text.is_empty() {
        message[if said.file.is_some() { "caption" } else { "text" }] = text.into();
    }
    message
}

fn update(world: &World, id: usize, what: &Happening) -> Value {
    let mut update = match what {
        Happening::Message(serial) => json!({ "message": message(&world.messages[*serial]) }),
        Happening::Edit(serial) => json!({ "edited_message": message(&world.messages[*serial]) }),
        Happening::Command(serial) => {
            let said = &world.messages[*serial];
            let (name, rest) = said.text.split_once(' ').unwrap_or((&said.text, ""));
            json!({ "message": message(&Said { text: format!("{name}@{NAME} {rest}"), ..said.clone() }) })
        }
        Happening::Press { user: from, message: serial, data } => {
            json!({ "callback_query": { "id": id.to_string(), "from": user(*from), "message": message(&world.messages[*serial]), "data": data } })
        }
        Happening::Closed(place) => {
            let mut message = envelope(place);
            message["forum_topic_closed"] = json!({});
            json!({ "message": message })
        }
        Happening::Raw(update) => update.clone(),
    };
    update["update_id"] = id.into();
    update
}
