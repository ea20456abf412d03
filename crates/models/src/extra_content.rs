//! Gemini behind an OpenAI-style endpoint signs a call in its `extra_content`, and wants that back.
//! genai has no such field, so it travels as JSON in a call's signatures, and a request that has any
//! gets its messages written here.

use drover_web::Json;
use genai::chat::{
    BinarySource, ChatMessage, ChatOptions, ChatRequest, ChatRole, ContentPart, ToolCall,
};
use serde_json::{Value, json};

pub fn of(call: &ToolCall) -> Option<Value> {
    call.thought_signatures.as_ref()?.first()?.parse().ok()
}

pub fn restore(options: &mut ChatOptions, request: &ChatRequest) {
    let mut calls = request.messages.iter().flat_map(|it| it.content.tool_calls());
    if calls.any(|it| of(it).is_some()) {
        let messages: Value = request.messages.iter().flat_map(written).collect();
        options.extra_body =
            options.extra_body.take().map(|it| it.with(json!({ "messages": messages })));
    }
}

fn written(message: &ChatMessage) -> Vec<Value> {
    let (mut content, mut calls, mut results) = (Vec::new(), Vec::new(), Vec::new());
    for part in message.content.parts() {
        match part {
            ContentPart::Text(text) => content.push(json!({ "type": "text", "text": text })),
            ContentPart::Binary(image) => {
                if let BinarySource::Base64(data) = &image.source {
                    let url = format!("data:{};base64,{data}", image.content_type);
                    content.push(json!({ "type": "image_url", "image_url": { "url": url } }));
                }
            }
            ContentPart::ToolCall(call) => {
                let function =
                    json!({ "name": call.fn_name, "arguments": call.fn_arguments.to_string() });
                let plain = json!({ "type": "function", "id": call.call_id, "function": function });
                calls.push(plain.with(json!({ "extra_content": of(call) })));
            }
            ContentPart::ToolResponse(it) => {
                results.push(
                    json!({ "role": "tool", "tool_call_id": it.call_id, "content": it.content }),
                );
            }
            _ => {}
        }
    }
    let role = match message.role {
        ChatRole::System => "system",
        ChatRole::User => "user",
        ChatRole::Assistant => "assistant",
        ChatRole::Tool => return results,
    };
    let content = match content.as_slice() {
        [] => "".into(),
        [only] if only.has("/text") => only.at("/text").clone(),
        _ => content.into(),
    };
    vec![
        json!({ "role": role, "content": content })
            .with(json!({ "tool_calls": (!calls.is_empty()).then_some(calls) })),
    ]
}
