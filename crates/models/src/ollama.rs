//! Ollama's own API. genai cannot tell it the size of the context, and it would then drop all but the
//! last few thousand tokens of a conversation, without a word.

use drover_domain::Image;
use drover_web::Json;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::catalogue::NO_THINKING;
use crate::completions::{Events, MAX_ARGUMENT_BYTES, Reader, too_many_arguments};
use crate::faults::{Fault, Kind};
use crate::wire::{self, NO_VISION};
use crate::{Message, Model, Reasoning, Request};

pub fn call(
    http: &reqwest::Client,
    model: &Model,
    key: Option<&str>,
    request: &Request<'_>,
) -> Events {
    let post = http.post(model.endpoint()).json(&body(model, request));
    let post = (wire::headers(model, key).into_iter())
        .fold(post, |post, (name, value)| post.header(name, value));
    let silence = model.silence();
    let chunks = async move {
        let response = heard(timeout(silence, post.send()).await)?;
        let status = response.status();
        let headers = response.headers().clone();
        let lines = stream::try_unfold(
            (response, Vec::new()),
            move |(mut response, mut unread)| async move {
                let mut searched = 0;
                loop {
                    if let Some(end) = unread.iter().skip(searched).position(|byte| *byte == b'\n')
                    {
                        let line: Vec<u8> = unread.drain(..=searched + end).collect();
                        return Ok(Some((line, (response, unread))));
                    } else if unread.len() > MAX_ARGUMENT_BYTES {
                        return Err(too_many_arguments());
                    }
                    searched = unread.len();
                    match heard(timeout(silence, response.chunk()).await)? {
                        Some(bytes) => unread.extend(bytes),
                        None if unread.is_empty() => return Ok(None),
                        None => unread.push(b'\n'),
                    }
                }
            },
        );
        let mut lines = lines.map_ok(|line| String::from_utf8_lossy(&line).into_owned()).boxed();
        if !status.is_success() {
            let body = lines.try_next().await?.unwrap_or_default();
            return Err(Fault::answered(status.as_u16(), &body, &headers));
        }
        Ok(lines.and_then(|line| async move {
            chunk(&drover_domain::json::from_str(&line).unwrap_or_default())
        }))
    };
    Reader::of_chunks(stream::once(chunks).try_flatten())
}

fn heard<T, Late>(result: Result<reqwest::Result<T>, Late>) -> Result<T, Fault> {
    result.map_err(|_| Fault::new(Kind::Passing, "fell silent"))?.map_err(|it| Fault::cut_off(&it))
}

fn body(model: &Model, request: &Request<'_>) -> Value {
    let system = json!({ "role": "system", "content": request.system });
    let messages: Value =
        [system].into_iter().chain(request.messages.iter().map(|it| message(model, it))).collect();
    let tools = request.tools.iter().map(|it| {
        json!({ "type": "function", "function": { "name": it.name, "description": it.description, "parameters": it.parameters } })
    });
    let think = request.thinking.filter(|_| model.levels != NO_THINKING).map(|level| match level {
        "off" => json!(false),
        "minimal" | "low" => json!("low"),
        "medium" => json!("medium"),
        _ => json!("high"),
    });
    let options = json!({ "num_ctx": model.window })
        .with(json!({ "num_predict": model.max_tokens, "temperature": model.params.temperature }));
    json!({
        "model": model.id, "stream": true, "options": options, "tools": tools.collect::<Value>(),
        "messages": messages,
    })
    .with(json!({ "think": think }))
}

fn message(model: &Model, message: &Message) -> Value {
    let showing = |role, text: &str, images: &[Image]| {
        if model.takes_images || images.is_empty() {
            let images: Vec<_> = images.iter().map(|it| &it.base64).collect();
            json!({ "role": role, "content": text, "images": images })
        } else {
            json!({ "role": role, "content": format!("{text}\n{NO_VISION}") })
        }
    };
    match message {
        Message::User { text, images } => showing("user", text, images),
        Message::Tool { name, text, images, .. } => {
            showing("tool", text, images).with(json!({ "tool_name": name }))
        }
        Message::Assistant(said) => {
            let calls = said.calls.iter().map(
                |it| json!({ "function": { "name": it.name, "arguments": wire::arguments(it) } }),
            );
            let thoughts = said.reasoning.iter().find_map(|it| match it {
                Reasoning::Text(text) if said.model == model.name() => Some(text),
                _ => None,
            });
            json!({ "role": "assistant", "content": said.text, "tool_calls": calls.collect::<Value>() })
                .with(json!({ "thinking": thoughts }))
        }
    }
}

/// A line of the answer, as a chunk of chat completions.
fn chunk(line: &Value) -> Result<Value, Fault> {
    if line.has("/error") {
        return Err(Fault::reported(line.text("/error"), line.text("/error")));
    }
    let calls = line.list("/message/tool_calls").iter().map(|it| {
        let arguments = it.at("/function/arguments").to_string();
        json!({ "id": it.at("/id"), "function": { "name": it.at("/function/name"), "arguments": arguments } })
    });
    let delta = json!({
        "content": line.at("/message/content"), "reasoning": line.at("/message/thinking"),
        "tool_calls": calls.collect::<Value>(),
    });
    let reason = line.has("/done").then(|| line.text("/done_reason"));
    let usage = json!({ "prompt_tokens": line.at("/prompt_eval_count"), "completion_tokens": line.at("/eval_count") });
    Ok(json!({ "choices": [{ "delta": delta, "finish_reason": reason }], "usage": usage }))
}
