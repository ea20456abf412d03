//! The stand-in's loop of model and tools.

use serde_json::{Value, json};

use super::front::{ask, parts};
use super::{Antic, ClaudeCli, die};

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl ClaudeCli {
    pub(super) async fn take(&mut self, line: &Value) {
        let mut content = parts(&line["message"]["content"]);
        let prompt = text(&content.last().unwrap()["text"]).to_owned();
        let tools = self.tools().await;
        let servers =
            self.options.server().map(|(name, ..)| json!({ "name": name, "status": "connected" }));
        self.emit(json!({ "type": "system", "subtype": "init", "tools": tools, "mcp_servers": Vec::from_iter(servers) }));
        if line["client_composed"] != true {
            if prompt.starts_with('/') {
                return self.command(&prompt);
            }
            let mentioned = prompt
                .split(' ')
                .filter_map(|it| std::fs::read_to_string(it.strip_prefix('@')?).ok());
            content.splice(..0, mentioned.map(|it| json!({ "type": "text", "text": it })));
        }
        self.keep(json!({ "role": "user", "content": content }));
        if prompt.ends_with(Antic::CRASH) {
            die("It was told to crash.");
        } else if prompt.ends_with(Antic::STALL) {
            self.delta("Hm");
            loop {
                std::thread::park();
            }
        }
        match self.converse(&tools).await {
            Ok(answer) => self.end(&answer, false),
            Err((kind, words)) => {
                let message = json!({ "model": "<synthetic>", "content": [{ "type": "text", "text": words }] });
                self.emit(json!({ "type": "assistant", "message": message, "error": kind }));
                self.end(&words, true);
            }
        }
        if prompt.ends_with(Antic::LEAVE) {
            std::process::exit(0);
        }
    }

    fn end(&self, result: &str, is_error: bool) {
        let usage =
            json!({ "input_tokens": 20, "output_tokens": 5, "cache_read_input_tokens": null });
        self.emit(json!({ "type": "result", "subtype": "success", "is_error": is_error, "result": result, "usage": usage }));
    }

    fn command(&mut self, line: &str) {
        if line.starts_with("/compact") {
            self.saved.messages.clear();
            self.keep(json!({ "role": "user", "content": "A summary." }));
            self.emit(json!({ "type": "system", "subtype": "compact_boundary" }));
        }
        self.end("", false);
    }

    pub(super) fn abort(&mut self) {
        let last = self.saved.messages.last().map(|(_, it)| it["tool_calls"].clone());
        for call in last.iter().filter_map(Value::as_array).flatten() {
            self.keep(json!({ "role": "tool", "tool_call_id": call["id"], "content": "The tool use was rejected." }));
        }
        self.emit(json!({ "type": "result", "subtype": "error_during_execution", "is_error": true, "errors": ["aborted"] }));
    }

    fn stream(&self, event: &Value) {
        if self.options.get("--include-partial-messages").is_some() {
            self.emit(json!({ "type": "stream_event", "event": event }));
        }
    }

    fn delta(&self, text: &str) {
        self.stream(&json!({ "type": "content_block_delta", "delta": { "type": "text_delta", "text": text } }));
    }

    async fn converse(&mut self, tools: &[String]) -> Result<String, (&'static str, String)> {
        if std::env::var_os("ANTHROPIC_API_KEY").is_none() {
            return Err(("authentication_failed", "Not logged in · Please run /login".to_owned()));
        }
        let url = std::env::var("ANTHROPIC_BASE_URL").unwrap();
        loop {
            let system = json!({ "role": "system", "content": self.saved.system });
            let messages =
                [system].into_iter().chain(self.saved.messages.iter().map(|(_, it)| it.clone()));
            let (model, effort) = (self.options.get("--model"), self.options.get("--effort"));
            self.stream(&json!({ "type": "message_start" }));
            let said =
                ask(&url, model, effort, messages.collect(), tools, |it| self.delta(it)).await;
            let said = said
                .map_err(|error| ("unknown", format!("API Error: {}", text(&error["message"]))))?;
            let (uuid, block) =
                (self.keep(said.clone()), json!({ "type": "text", "text": said["content"] }));
            self.emit(
                json!({ "type": "assistant", "uuid": uuid, "message": { "content": [block] } }),
            );
            let Some(calls) = said["tool_calls"].as_array() else {
                return Ok(text(&said["content"]).to_owned());
            };
            for call in calls {
                let result = self.call(tools, &call["function"]).await;
                self.keep(json!({ "role": "tool", "tool_call_id": call["id"], "content": result }));
            }
        }
    }

    async fn tools(&self) -> Vec<String> {
        let mut names = self.options.own_tools();
        if let Some((server, ..)) = self.options.server() {
            let listed = self.mcp("tools/list", json!({})).await;
            let tools = listed["tools"].as_array().unwrap().iter();
            names.extend(tools.map(|it| format!("mcp__{server}__{}", text(&it["name"]))));
        }
        names
    }

    async fn call(&self, tools: &[String], function: &Value) -> String {
        let (name, arguments) = (text(&function["name"]), text(&function["arguments"]));
        let known = name.rsplit_once("__").filter(|_| tools.iter().any(|it| it == name));
        let Some((server, tool)) = known else {
            return format!("Error: No such tool available: {name}");
        };
        if self.options.get("--allowedTools") != Some(server) {
            return format!("Permission to use {name} has been denied.");
        }
        let params = json!({ "name": tool, "arguments": arguments.parse::<Value>().unwrap() });
        text(&self.mcp("tools/call", params).await["content"][0]["text"]).to_owned()
    }

    async fn mcp(&self, method: &str, params: Value) -> Value {
        let (_, url, secret) = self.options.server().unwrap();
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let headers =
            format!("Authorization: {secret}\r\nAccept: application/json, text/event-stream");
        let posted =
            tokio::task::spawn_blocking(move || crate::http_post(&url, &headers, &request));
        let (status, body) = posted.await.unwrap().unwrap();
        assert_eq!(status, 200, "{body}");
        let answer =
            body.lines().find_map(|it| it.trim_start_matches("data: ").parse::<Value>().ok());
        answer.unwrap()["result"].take()
    }
}
