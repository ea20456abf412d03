//! What GitHub answers besides the model: for a token, its account, and the subscription's models.
//! It refuses a token that holds the word "revoked".

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::Heard;

/// `None` for a call to a model.
pub fn answer(heard: &Heard) -> Option<Response> {
    let header = |name| heard.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let body = match heard.uri.as_str() {
        "/copilot_internal/user" => {
            json!({ "login": "tester", "copilot_plan": "individual", "chat_enabled": true, "endpoints": { "api": format!("http://{}", header("host")) } })
        }
        "/models" => json!({ "data": [
            model("deep", "/chat/completions", &["low", "high"]), model("plain", "/chat/completions", &[]), model("sonnet", "/v1/messages", &[]),
        ] }),
        "/models/session" => {
            json!({ "available_models": ["plain"], "selected_model": "plain", "session_token": "dummy", "expires_at": 4_000_000_000_u64 })
        }
        _ if heard
            .body
            .get("messages")
            .or(heard.body.get("input"))
            .or(heard.body.get("contents"))
            .is_some() =>
        {
            return None;
        }
        _ => return Some(StatusCode::NOT_FOUND.into_response()),
    };
    let is_valid = header("authorization").len() > "Bearer ".len()
        && !header("authorization").contains("revoked");
    Some(if is_valid {
        Json(body).into_response()
    } else {
        (StatusCode::UNAUTHORIZED, Json(json!({ "message": "Bad credentials" }))).into_response()
    })
}

fn model(id: &str, endpoint: &str, efforts: &[&str]) -> Value {
    let limits = json!({ "max_context_window_tokens": 128_000, "max_prompt_tokens": 100_000, "max_output_tokens": 4096 });
    let supports = json!({ "streaming": true, "tool_calls": true, "reasoning_effort": Some(efforts).filter(|it| !it.is_empty()) });
    json!({
        "id": id, "name": id, "model_picker_enabled": true, "is_chat_default": id == "plain", "supported_endpoints": [endpoint],
        "policy": { "state": "enabled" }, "capabilities": { "type": "chat", "family": id, "limits": limits, "supports": supports },
    })
}
