//! An ACP agent whose prompt is a JSON list of updates to send and tool calls to ask for, each of
//! which it [inflates](inflate). It ends a turn by saying how its requests were answered.

use serde_json::{Value, json};

use crate::{inflate, read_message};

pub fn serve() {
    while let Some(request) = read_message() {
        let result = match request["method"].as_str().unwrap() {
            "initialize" => json!({ "protocolVersion": 1 }),
            "session/new" => json!({ "sessionId": "s" }),
            "session/prompt" => {
                let prompt = request["params"]["prompt"][0]["text"].as_str().unwrap();
                run_turn(&serde_json::from_str::<Vec<_>>(prompt).unwrap());
                json!({ "stopReason": "end_turn" })
            }
            _ => json!({}),
        };
        if let Some(id) = request.get("id") {
            send(json!({ "id": id, "result": result }));
        }
    }
}

fn run_turn(steps: &[Value]) {
    let mut words = vec!["done".to_owned()];
    for step in steps {
        if step.get("sessionUpdate").is_some() {
            update(step);
        } else {
            words.push(ask(step));
        }
    }
    let content = json!({ "type": "text", "text": words.join(" ") });
    update(&json!({ "sessionUpdate": "agent_message_chunk", "content": content }));
}

fn ask(call: &Value) -> String {
    let options = ["allow_once", "reject_once"]
        .map(|kind| json!({ "optionId": kind, "name": kind, "kind": kind }));
    let params = json!({ "sessionId": "s", "toolCall": call, "options": options });
    send(json!({ "id": "ask", "method": "session/request_permission", "params": params }));
    let answer = read_message().unwrap();
    answer["result"]["outcome"]["optionId"].as_str().unwrap_or("cancelled").to_owned()
}

fn update(body: &Value) {
    send(json!({ "method": "session/update", "params": { "sessionId": "s", "update": body } }));
}

fn send(mut message: Value) {
    message["jsonrpc"] = json!("2.0");
    println!("{}", inflate(&message));
}
