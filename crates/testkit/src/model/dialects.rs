//! One reply in each provider's words.

use serde_json::{Value, json};

const INPUT_TOKENS: u32 = 20;
const OUTPUT_TOKENS: u32 = 5;
const ALL_TOKENS: u32 = INPUT_TOKENS + OUTPUT_TOKENS;

pub enum Content {
    Text(String),
    Call { name: String, arguments: Value },
}

/// A stream whose one `delta` may be repeated, and the same reply unstreamed.
pub struct Frames {
    pub opening: Vec<Value>,
    pub delta: Value,
    pub closing: Vec<Value>,
    pub whole: Value,
}

#[derive(Clone, Copy)]
pub enum Dialect {
    AnthropicMessages,
    ChatCompletions,
    Responses,
    Gemini,
}

impl Dialect {
    pub fn of(path: &str) -> Option<Self> {
        match path.rsplit(['/', ':']).next()? {
            "messages" => Some(Self::AnthropicMessages),
            "completions" => Some(Self::ChatCompletions),
            "responses" => Some(Self::Responses),
            "generateContent" | "streamGenerateContent" => Some(Self::Gemini),
            _ => None,
        }
    }

    pub fn frames(self, model: &Value, content: &Content) -> Frames {
        let id = uuid::Uuid::new_v4().simple().to_string();
        match self {
            Self::AnthropicMessages => anthropic(model, &id, content),
            Self::ChatCompletions => chat(model, &id, content),
            Self::Responses => responses(model, &id, content),
            Self::Gemini => gemini(content),
        }
    }
}

fn anthropic(model: &Value, id: &str, content: &Content) -> Frames {
    let (empty, delta, full, stop) = match content {
        Content::Text(text) => {
            let block = |text: &str| json!({ "type": "text", "text": text });
            (block(""), json!({ "type": "text_delta", "text": text }), block(text), "end_turn")
        }
        Content::Call { name, arguments } => {
            let block = |input| json!({ "type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": input });
            let delta =
                json!({ "type": "input_json_delta", "partial_json": arguments.to_string() });
            (block(json!({})), delta, block(arguments.clone()), "tool_use")
        }
    };
    let usage = json!({ "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS });
    let message = |blocks: Value, stop: Option<&str>| {
        json!({
            "type": "message", "id": format!("msg_{id}"), "model": model, "role": "assistant",
            "content": blocks, "stop_reason": stop, "usage": usage,
        })
    };
    Frames {
        opening: vec![
            json!({ "type": "message_start", "message": message(json!([]), None) }),
            json!({ "type": "content_block_start", "index": 0, "content_block": empty }),
        ],
        delta: json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        closing: vec![
            json!({ "type": "content_block_stop", "index": 0 }),
            json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }),
            json!({ "type": "message_stop" }),
        ],
        whole: message(json!([full]), Some(stop)),
    }
}

fn chat(model: &Value, id: &str, content: &Content) -> Frames {
    let (message, stop) = match content {
        Content::Text(text) => (json!({ "role": "assistant", "content": text }), "stop"),
        Content::Call { name, arguments } => {
            let function = json!({ "name": name, "arguments": arguments.to_string() });
            let call = json!({ "index": 0, "type": "function", "id": format!("call_{id}"), "function": function });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
    };
    let usage = json!({ "prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": ALL_TOKENS });
    let frame = |object: &str, field: &str, body: &Value, stop: Option<&str>| {
        json!({
            "object": object, "id": id, "model": model, "created": 0, "usage": stop.map(|_| &usage),
            "choices": [{ "index": 0, field: body, "finish_reason": stop }],
        })
    };
    Frames {
        opening: Vec::new(),
        delta: frame("chat.completion.chunk", "delta", &message, None),
        closing: vec![
            frame("chat.completion.chunk", "delta", &json!({}), Some(stop)),
            json!("[DONE]"),
        ],
        whole: frame("chat.completion", "message", &message, Some(stop)),
    }
}

fn responses(model: &Value, id: &str, content: &Content) -> Frames {
    let (begun, done, kind, delta) = match content {
        Content::Text(text) => {
            let item = |parts| json!({ "type": "message", "id": format!("msg_{id}"), "role": "assistant", "content": parts });
            let parts = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
            (item(json!([])), item(parts), "response.output_text.delta", text.clone())
        }
        Content::Call { name, arguments } => {
            // A tool in a namespace is written `namespace/name`.
            let (namespace, name) = name
                .split_once('/')
                .map_or((None, name.as_str()), |(space, name)| (Some(space), name));
            let item = |arguments: &str| {
                json!({
                    "type": "function_call", "id": format!("fc_{id}"), "call_id": format!("call_{id}"),
                    "namespace": namespace, "name": name, "arguments": arguments,
                })
            };
            let arguments = arguments.to_string();
            (item(""), item(&arguments), "response.function_call_arguments.delta", arguments)
        }
    };
    let whole = json!({
        "object": "response", "id": id, "model": model, "status": "completed", "output": [done],
        "usage": { "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": ALL_TOKENS },
    });
    Frames {
        opening: vec![
            json!({ "type": "response.created", "response": { "id": id, "status": "in_progress" } }),
            json!({ "type": "response.output_item.added", "output_index": 0, "item": begun }),
        ],
        delta: json!({ "type": kind, "item_id": done["id"], "output_index": 0, "content_index": 0, "delta": delta }),
        closing: vec![
            json!({ "type": "response.output_item.done", "output_index": 0, "item": done }),
            json!({ "type": "response.completed", "response": whole }),
        ],
        whole,
    }
}

fn gemini(content: &Content) -> Frames {
    let part = match content {
        Content::Text(text) => json!({ "text": text }),
        Content::Call { name, arguments } => {
            json!({ "functionCall": { "name": name, "args": arguments } })
        }
    };
    let frame = |part: &Value| json!({ "candidates": [{ "content": { "role": "model", "parts": [part] } }] });
    let last = |part: &Value| {
        let mut frame = frame(part);
        frame["candidates"][0]["finishReason"] = "STOP".into();
        frame["usageMetadata"] = json!({
            "promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": ALL_TOKENS,
        });
        frame
    };
    Frames {
        opening: Vec::new(),
        delta: frame(&part),
        closing: vec![last(&json!({ "text": "" }))],
        whole: last(&part),
    }
}
