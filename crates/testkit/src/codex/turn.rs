//! One turn: the model's loop.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::AsyncBufReadExt;
use tokio::sync::mpsc;

use super::thread::Thread;
use super::{hooks, send, text};

/// The parameters of `turn/steer`, or `None` to interrupt.
type Order = Option<Value>;

pub struct Running {
    pub id: String,
    /// Until then it takes no orders.
    pub is_announced: bool,
    pub orders: mpsc::UnboundedSender<Order>,
}

pub struct CodexTurn {
    pub id: String,
    pub thread: Arc<Thread>,
    /// Of `turn/start`. A compaction has no `input`.
    pub params: Value,
}

pub fn message(role: &str, text: &str) -> Value {
    json!({ "type": "message", "role": role, "content": [{ "type": "input_text", "text": text }] })
}

impl CodexTurn {
    pub fn begin(thread: Arc<Thread>, params: Value) -> Running {
        let (id, (orders, ordered)) = (uuid::Uuid::new_v4().to_string(), mpsc::unbounded_channel());
        tokio::spawn(Self { id: id.clone(), thread, params }.run(ordered));
        Running { id, is_announced: false, orders }
    }

    pub fn scoped(&self, mut params: Value) -> Value {
        (params["threadId"], params["turnId"]) = (json!(self.thread.id), json!(self.id));
        params
    }

    pub fn tell(&self, method: &str, params: Value) {
        send(&json!({ "method": method, "params": self.scoped(params) }));
    }

    pub fn keep(&self, item: Value) {
        self.thread.change(|record| record.items.push((self.id.clone(), item)));
    }

    async fn run(self, mut orders: mpsc::UnboundedReceiver<Order>) {
        let announce = |method, status, error: Option<Value>| {
            let turn = json!({ "id": self.id, "status": status, "error": error });
            send(
                &json!({ "method": method, "params": { "threadId": self.thread.id, "turn": turn } }),
            );
        };
        // An order that is already on its way comes too early.
        tokio::task::yield_now().await;
        self.thread.running.lock().unwrap().as_mut().unwrap().is_announced = true;
        announce("turn/started", "inProgress", None);
        let mut sent = self.params.clone();
        self.abort_open_call();
        let (status, error) = loop {
            tokio::select! {
                biased;
                result = self.work(&sent) => match result {
                    Ok(()) => break ("completed", None),
                    Err(error) => break ("failed", Some(error)),
                },
                Some(order) = orders.recv() => {
                    self.abort_open_call();
                    let Some(more) = order else { break ("interrupted", None) };
                    sent = more;
                }
            }
        };
        *self.thread.running.lock().unwrap() = None;
        announce("turn/completed", status, error);
    }

    fn abort_open_call(&self) {
        let last = self.thread.record().items.last().map(|it| it.1.clone()).unwrap_or_default();
        if last["type"] == "function_call" {
            self.keep(json!({ "type": "function_call_output", "call_id": last["call_id"], "output": "aborted" }));
        }
    }

    async fn work(&self, sent: &Value) -> Result<(), Value> {
        if sent["input"].is_null() {
            return self.compact().await;
        }
        self.hear(&sent["input"], &sent["clientUserMessageId"]);
        let mut was_sent_back = false;
        loop {
            let items = self.sample(None).await?;
            let (calls, said): (Vec<_>, Vec<_>) =
                items.into_iter().partition(|it| it["type"] == "function_call");
            for item in &said {
                let whole = json!({ "type": "agentMessage", "id": item["id"], "text": item["content"][0]["text"] });
                self.keep(item.clone());
                self.tell("item/completed", json!({ "item": whole }));
            }
            for call in &calls {
                self.keep(call.clone());
                let output = self.call(call).await;
                self.keep(json!({ "type": "function_call_output", "call_id": call["call_id"], "output": output }));
            }
            self.count();
            if let (Some(last), []) = (said.last(), &calls[..]) {
                let input = json!({ "stop_hook_active": was_sent_back, "last_assistant_message": last["content"][0]["text"] });
                let Some(wish) = hooks::run(self, "Stop", input).await else { return Ok(()) };
                self.keep(message("user", &format!("<hook_prompt>{wish}</hook_prompt>")));
                was_sent_back = true;
            }
        }
    }

    fn hear(&self, input: &Value, client_id: &Value) {
        let part = |it: &Value| match text(&it["type"]) {
            "text" => json!({ "type": "input_text", "text": text(&it["text"]) }),
            "image" => json!({ "type": "input_image", "image_url": text(&it["url"]) }),
            other => panic!("an input of the type {other}"),
        };
        self.thread.change(|record| {
            if record.preview.is_empty() {
                text(&input[0]["text"]).clone_into(&mut record.preview);
            }
            self.params["model"].as_str().inspect(|it| (*it).clone_into(&mut record.model));
            if !self.params["effort"].is_null() {
                record.effort = self.params["effort"].clone();
            }
        });
        let content: Value = input.as_array().unwrap().iter().map(part).collect();
        self.keep(json!({ "type": "message", "role": "user", "content": content }));
        let item = json!({ "type": "userMessage", "id": "user", "clientId": client_id });
        self.tell("item/completed", json!({ "item": item }));
    }

    async fn compact(&self) -> Result<(), Value> {
        let item = json!({ "item": { "type": "contextCompaction", "id": "compaction" } });
        self.tell("item/started", item.clone());
        let said = self.sample(Some("Create a handoff summary.")).await?;
        // What the user said stays, as it does in the real one.
        self.thread.change(|record| record.items.retain(|(_, it)| it["role"] == "user"));
        self.keep(message("user", text(&said[0]["content"][0]["text"])));
        self.count();
        self.tell("item/completed", item);
        Ok(())
    }

    fn count(&self) {
        let count = |times| json!({ "totalTokens": 25 * times, "inputTokens": 20 * times, "outputTokens": 5 * times });
        let usage = json!({ "total": count(self.thread.record().items.len()), "last": count(1), "modelContextWindow": null });
        self.tell("thread/tokenUsage/updated", json!({ "tokenUsage": usage }));
    }

    /// The items of one answer. With an `aside`, that is asked last, and the answer is not told.
    async fn sample(&self, aside: Option<&str>) -> Result<Vec<Value>, Value> {
        let (record, provider) = (self.thread.record().clone(), &self.thread.provider);
        let input =
            record.items.into_iter().map(|(_, it)| it).chain(aside.map(|it| message("user", it)));
        let request = json!({
            "model": record.model, "input": input.collect::<Value>(), "stream": true, "reasoning": { "effort": record.effort },
            "tools": ([self.own_tools(), record.dynamic_tools].concat()), "service_tier": self.params["serviceTierForTurn"],
        });
        let mut headers = provider["http_headers"].clone();
        if let Some(token) = provider["experimental_bearer_token"].as_str() {
            headers["Authorization"] = format!("Bearer {token}").into();
        }
        let url = format!("{}/responses", text(&provider["base_url"]));
        let refused = |error: Value| {
            let info = json!({ "httpConnectionFailed": { "httpStatusCode": error["statusCode"] } });
            json!({ "message": format!("unexpected status {}", text(&error["message"])), "codexErrorInfo": info })
        };
        let body = crate::copilot::http(&url, &headers, Some(&request)).await.map_err(refused)?;
        let (mut lines, mut items) = (body.lines(), Vec::new());
        while let Ok(Some(line)) = lines.next_line().await {
            let Some(Ok(frame)) = line.strip_prefix("data: ").map(str::parse::<Value>) else {
                continue;
            };
            match text(&frame["type"]) {
                "response.output_text.delta" if aside.is_none() => {
                    self.tell(
                        "item/agentMessage/delta",
                        json!({ "itemId": frame["item_id"], "delta": frame["delta"] }),
                    );
                }
                "response.output_item.done" => items.push(frame["item"].clone()),
                "response.completed" => return Ok(items),
                _ => {}
            }
        }
        Err(
            json!({ "message": "stream disconnected before completion", "codexErrorInfo": "other" }),
        )
    }
}
