//! Two MCP servers: one that fails on request, and one whose answer is very large.

use std::convert::Infallible;
use std::fs::File;
use std::io::Write;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use serde_json::{Value, json};

use crate::{inflate, read_message};

/// Its tools are `echo`, `crash`, `hang` and the spare ones. It adds its pid to the file `pids`.
pub fn serve_faulty(spare_tools: u32) {
    let mut pids = File::options().create(true).append(true).open("pids").unwrap();
    writeln!(pids, "{}", std::process::id()).unwrap();
    let properties = json!({ "text": { "type": "string", "pattern": "." } });
    let odd_schema = json!({ "$schema": "x", "anyOf": [{ "properties": properties }] });
    let spare = (0..spare_tools).map(|number| format!("spare.{number}"));
    let names = ["echo", "crash", "hang"].map(String::from).into_iter().chain(spare);
    let tools = names.map(|name| json!({ "name": name, "inputSchema": odd_schema })).collect();
    let call = |params: &Value| match params["name"].as_str().unwrap() {
        "crash" => std::process::exit(1),
        "hang" => loop {
            std::thread::park();
        },
        _ => json!({ "content": [{ "type": "text", "text": params["arguments"].to_string() }] }),
    };
    while let Some(request) = read_message() {
        if let Some(response) = respond(&request, &tools, call) {
            println!("{response}");
        }
    }
}

pub fn serve_large() {
    while let Some(request) = read_message() {
        if let Some(response) = large_response(&request) {
            println!("{response}");
        }
    }
}

/// It prints its port, and answers in plain JSON or as a stream of events.
#[tokio::main(flavor = "current_thread")]
pub async fn serve_large_over_http(is_json: bool) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("{}", listener.local_addr().unwrap().port());
    let post = async move |headers, Json(request)| http_response(&headers, &request, is_json);
    axum::serve(listener, Router::new().route("/", routing::post(post))).await.unwrap();
}

fn http_response(headers: &HeaderMap, request: &Value, is_json: bool) -> Response {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let is_known = request["method"] == "initialize" || header("mcp-session-id") == "one";
    if !is_known || header("x-key") != "dummy" || !header("accept").contains("text/event-stream") {
        return StatusCode::BAD_REQUEST.into_response();
    }
    let (media_type, text) = match large_response(request) {
        None => return StatusCode::ACCEPTED.into_response(),
        Some(response) if is_json => ("application/json", response),
        Some(response) => ("text/event-stream", format!("data: {response}\n\n")),
    };
    // As a stream, the body has no stated length that the client could rely on.
    let body = Body::from_stream(futures_util::stream::iter([Ok::<_, Infallible>(text)]));
    ([("mcp-session-id", "one"), ("content-type", media_type)], body).into_response()
}

/// The one tool, `numbers`, answers with 6 MB of them.
fn large_response(request: &Value) -> Option<String> {
    let tools = json!([{ "name": "numbers", "inputSchema": { "type": "object" } }]);
    let content = json!([{ "type": "text", "text": "counted" }]);
    let call = |_: &Value| json!({ "content": content, "structuredContent": { "all": "NUMBERS" } });
    respond(request, &tools, call).as_ref().map(inflate)
}

/// A notification gets no response.
fn respond(request: &Value, tools: &Value, call: impl Fn(&Value) -> Value) -> Option<Value> {
    let id = request.get("id")?;
    let result = match request["method"].as_str().unwrap() {
        "initialize" => json!({
            "protocolVersion": "2025-06-18", "capabilities": {},
            "serverInfo": { "name": "helper", "version": "1" },
        }),
        "tools/list" => json!({ "tools": tools }),
        "tools/call" => call(&request["params"]),
        _ => json!({}),
    };
    Some(json!({ "jsonrpc": "2.0", "id": id, "result": result }))
}
