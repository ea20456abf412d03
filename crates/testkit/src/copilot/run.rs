//! The stand-in's loop of model and tools.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use super::{Antic, CopilotCli, CopilotSession, emit, new_id, send};

const OWN_TOOLS: [&str; 4] = ["ask_user", "bash", "create", "view"];
const RETRIES: usize = 5;

impl CopilotSession {
    pub(super) fn request(&self) -> Value {
        let bridged =
            self.setup["tools"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
        let is_available = |name: &&str| {
            self.setup["availableTools"].as_array().is_none_or(|all| all.contains(&json!(name)))
        };
        let tools = bridged
            .chain(OWN_TOOLS)
            .filter(is_available)
            .map(|name| json!({ "type": "function", "function": { "name": name } }));
        let system = json!({ "role": "system", "content": self.setup["systemMessage"]["content"] });
        let messages: Value =
            [&system].into_iter().chain(self.history.iter().map(|(_, it)| it)).cloned().collect();
        let effort = self.effort.as_str();
        json!({ "model": self.setup["model"], "stream": true, "messages": messages, "tools": tools.collect::<Value>(), "reasoning_effort": effort })
    }

    /// Returns their text.
    fn hear_queued(&mut self) -> String {
        let mut heard = String::new();
        for (message, params) in std::mem::take(&mut self.queued) {
            let prompt = params["prompt"].as_str().unwrap();
            let replay =
                |session: &Self| {
                    for (id, said) in session.history.iter().filter(|(_, it)| {
                        prompt.contains(Antic::REPLAY) && it["role"] == "assistant"
                    }) {
                        emit(
                            &session.id,
                            "assistant.message",
                            &json!({ "messageId": id, "content": said["content"] }),
                        );
                    }
                };
            replay(self);
            let event =
                emit(&self.id, "user.message", &json!({ "messageId": message, "content": prompt }));
            let images = params["attachments"].as_array().into_iter().flatten().map(image);
            let parts: Value =
                [json!({ "type": "text", "text": format!("<current_datetime/>\n\n{prompt}") })]
                    .into_iter()
                    .chain(images)
                    .collect();
            self.history.push((event, json!({ "role": "user", "content": parts })));
            heard.push_str(prompt);
        }
        heard
    }
}

fn image(it: &Value) -> Value {
    json!({ "type": "image_url", "image_url": { "url": format!("data:{};base64,{}", text(&it["mimeType"]), text(&it["data"])) } })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl CopilotCli {
    pub(super) async fn run(self: Arc<Self>, id: String) {
        let hook = json!({ "sessionId": id, "hookType": "userPromptSubmitted", "input": {} });
        let invoke = |request: &str| {
            send(json!({ "id": request, "method": "hooks.invoke", "params": hook }));
        };
        if self.with(&id, |it| it.setup["hooks"] == true).unwrap()
            && self.ask(invoke).await["output"]["decision"] == "block"
        {
            return self.with(&id, |it| (it.queued.clear(), it.end_turn(false)).1).unwrap();
        }
        let heard = self.with(&id, CopilotSession::hear_queued).unwrap();
        if heard.ends_with(Antic::CRASH) {
            eprintln!("It was told to crash.");
            std::process::exit(7);
        }
        super::STUTTERS
            .fetch_or(heard.contains(Antic::STUTTER), std::sync::atomic::Ordering::Relaxed);
        let mut is_aborted = false;
        if heard.contains(Antic::ASK_LEAVE) {
            let ask = |request: &str| {
                drop(emit(
                    &id,
                    "permission.requested",
                    &json!({ "requestId": request, "permissionRequest": { "kind": "shell" } }),
                ));
            };
            is_aborted = self.ask(ask).await["kind"] != "approve-once";
        }
        if !is_aborted && let Err(error) = self.converse(&id, &heard).await {
            emit(&id, "session.error", &error);
        }
        let mut sessions = self.sessions.lock().unwrap();
        if heard.ends_with(Antic::STALL) {
            sessions.get_mut(&id).unwrap().running = None;
        } else if heard.contains(Antic::FORGET) {
            sessions.remove(&id).unwrap().end_turn(is_aborted);
        } else {
            sessions.get_mut(&id).unwrap().end_turn(is_aborted);
        }
    }

    async fn converse(&self, id: &str, heard: &str) -> Result<(), Value> {
        let mut retries = 0;
        loop {
            let (setup, request) =
                self.with(id, |it| (it.setup.clone(), (it.hear_queued(), it.request()).1)).unwrap();
            let message = new_id();
            let delta = |text: &str| {
                drop(emit(
                    id,
                    "assistant.message_delta",
                    &json!({ "messageId": message, "deltaContent": text }),
                ));
            };
            let said = match complete(&setup, &request, delta).await {
                Err(error) if error["errorType"] == "stream" && retries < RETRIES => {
                    retries += 1;
                    emit(id, "assistant.turn_retry", &json!({}));
                    continue;
                }
                said => said?,
            };
            emit(id, "assistant.usage", &json!({ "inputTokens": 20, "outputTokens": 5 }));
            for _ in 0..=usize::from(heard.contains(Antic::REPLAY)) {
                emit(
                    id,
                    "assistant.message",
                    &json!({ "messageId": message, "content": said["content"] }),
                );
            }
            self.with(id, |it| it.history.push((message, said.clone()))).unwrap();
            let Some(calls) = said["tool_calls"].as_array() else { return Ok(()) };
            let (mut is_over, mut images) = (false, Vec::new());
            for (call, result) in calls
                .iter()
                .zip(join_all(calls.iter().map(|it| self.call(id, &setup, &it["function"]))).await)
            {
                let is_terminal =
                    setup["tools"].as_array().unwrap().iter().any(|it| {
                        it["name"] == call["function"]["name"] && it["isTerminal"] == true
                    });
                is_over |= is_terminal && result["resultType"] == "success";
                let sees = setup["modelCapabilities"]["supports"]["vision"] == true;
                images.extend(
                    result["binaryResultsForLlm"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .filter(|_| sees)
                        .map(image),
                );
                let result = json!({ "role": "tool", "tool_call_id": call["id"], "content": result["textResultForLlm"] });
                self.with(id, |it| it.history.push((new_id(), result))).unwrap();
            }
            if !images.is_empty() {
                images.push(json!({ "type": "text", "text": "The images of the tools." }));
                self.with(id, |it| {
                    it.history.push((new_id(), json!({ "role": "user", "content": images })));
                })
                .unwrap();
            }
            if is_over {
                return Ok(());
            }
        }
    }

    async fn call(&self, id: &str, setup: &Value, function: &Value) -> Value {
        let (name, mut arguments) =
            (&function["name"], text(&function["arguments"]).parse::<Value>().unwrap());
        if !setup["availableTools"].as_array().unwrap().contains(name) {
            return json!({ "textResultForLlm": format!("Tool {name} does not exist.") });
        } else if name == "ask_user" {
            (arguments["sessionId"], arguments["allowFreeform"]) =
                (id.into(), arguments["allow_freeform"].clone());
            let answer = self.ask(|request| send(json!({ "id": request, "method": "userInput.request", "params": arguments }))).await;
            let how = if answer["wasFreeform"] == true { "responded" } else { "selected" };
            return json!({ "textResultForLlm": format!("User {how}: {}", text(&answer["answer"])) });
        }
        let hook = json!({ "sessionId": id, "hookType": "preToolUse", "input": { "toolName": name, "toolArgs": arguments } });
        if setup["hooks"] == true {
            let output = self
                .ask(|request| {
                    send(json!({ "id": request, "method": "hooks.invoke", "params": hook }));
                })
                .await["output"]
                .take();
            if output["permissionDecision"] == "deny" {
                return json!({ "textResultForLlm": output["permissionDecisionReason"] });
            } else if output["permissionDecision"] == "ask" {
                let wanted = json!({
                    "kind": "hook", "toolName": name, "toolArgs": arguments, "hookMessage": output["permissionDecisionReason"],
                });
                let ask = |request: &str| {
                    let data = json!({ "requestId": request, "permissionRequest": wanted });
                    drop(emit(id, "permission.requested", &data));
                };
                if self.ask(ask).await["kind"] != "approve-once" {
                    return json!({ "textResultForLlm": "The user rejected this tool call." });
                }
            }
        }
        self.ask(|request| {
            drop(emit(
                id,
                "external_tool.requested",
                &json!({ "requestId": request, "toolName": name, "arguments": arguments }),
            ));
        })
        .await
    }

    async fn ask(&self, put: impl FnOnce(&str)) -> Value {
        let (request, (sender, answer)) = (new_id(), oneshot::channel());
        self.awaited.lock().unwrap().insert(request.clone(), sender);
        put(&request);
        answer.await.unwrap()
    }
}

/// Returns the body's reader, or the error as the CLI reports it.
pub async fn http(
    url: &str,
    headers: &Value,
    body: Option<&Value>,
) -> Result<BufReader<TcpStream>, Value> {
    let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let lines = headers
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| format!("{name}: {}\r\n", text(value)));
    let (method, body) = body.map_or(("GET", String::new()), |it| ("POST", it.to_string()));
    let request = format!(
        "{method} /{path} HTTP/1.0\r\nHost: {address}\r\n{}Content-Length: {}\r\n\r\n{body}",
        lines.collect::<Vec<_>>().concat(),
        body.len()
    );
    let (mut stream, mut head) =
        (BufReader::new(TcpStream::connect(address).await.unwrap()), String::new());
    stream.write_all(request.as_bytes()).await.unwrap();
    while !head.ends_with("\r\n\r\n") {
        assert!(stream.read_line(&mut head).await.unwrap() > 0);
    }
    let (status, mut words) =
        (head.split(' ').nth(1).unwrap().parse::<u16>().unwrap(), String::new());
    if status == 200 {
        return Ok(stream);
    }
    stream.read_to_string(&mut words).await.unwrap();
    Err(
        json!({ "errorType": "query", "statusCode": status, "message": format!("{status} {words}") }),
    )
}

fn subscription(setup: &Value, path: &str) -> (String, Value) {
    let url = format!("{}{path}", std::env::var("COPILOT_DEBUG_GITHUB_API_URL").unwrap());
    (url, json!({ "Authorization": format!("Bearer {}", text(&setup["gitHubToken"])) }))
}

pub async fn github(setup: &Value, path: &str) -> Result<Value, String> {
    let ((url, headers), mut body) = (subscription(setup, path), String::new());
    http(&url, &headers, None)
        .await
        .map_err(|error| text(&error["message"]).to_owned())?
        .read_to_string(&mut body)
        .await
        .unwrap();
    Ok(body.parse().unwrap())
}

/// One streamed chat completion. Returns the assistant's message.
pub async fn complete(
    setup: &Value,
    request: &Value,
    on_text: impl Fn(&str),
) -> Result<Value, Value> {
    let (url, headers) = match &setup["provider"] {
        Value::Null if setup["gitHubToken"].is_null() => {
            return Err(
                json!({ "errorType": "query", "message": "No GitHub OAuth token or Copilot HMAC key provided" }),
            );
        }
        Value::Null => subscription(setup, "/chat/completions"),
        provider => {
            let mut headers = provider["headers"].clone();
            if let Some(key) = provider.get("bearerToken").or(provider.get("apiKey")) {
                headers["Authorization"] = format!("Bearer {}", text(key)).into();
            }
            (format!("{}/chat/completions", text(&provider["baseUrl"])), headers)
        }
    };
    let (mut lines, mut content, mut calls) =
        (http(&url, &headers, Some(request)).await?.lines(), String::new(), Vec::new());
    while let Ok(Some(line)) = lines.next_line().await {
        let Some(chunk) = line.strip_prefix("data: ") else { continue };
        if chunk == "[DONE]" {
            return Ok(
                json!({ "role": "assistant", "content": content, "tool_calls": Some(calls).filter(|it| !it.is_empty()) }),
            );
        }
        let delta = chunk.parse::<Value>().unwrap()["choices"][0]["delta"].take();
        calls.extend(delta["tool_calls"].as_array().into_iter().flatten().cloned());
        delta["content"].as_str().inspect(|it| on_text(it)).inspect(|it| content.push_str(it));
    }
    Err(json!({ "errorType": "stream", "message": "the stream broke off" }))
}
