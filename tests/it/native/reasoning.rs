//! What a model thought goes back to it for as long as the provider takes it.

use serde_json::{Value, json};

use super::Bench;
use super::providers::{answering, chunk, streaming};

fn claude_thinks(signature: &str) -> String {
    let block = |index: u8, start: Value, deltas: &[Value]| {
        let deltas = deltas
            .iter()
            .map(|it| json!({ "type": "content_block_delta", "index": index, "delta": it }));
        [json!({ "type": "content_block_start", "index": index, "content_block": start })]
            .into_iter()
            .chain(deltas)
            .chain([json!({ "type": "content_block_stop", "index": index })])
            .collect::<Vec<_>>()
    };
    let thoughts = [
        json!({ "type": "thinking_delta", "thinking": "Hm." }),
        json!({ "type": "signature_delta", "signature": signature }),
    ];
    let events = [
        vec![json!({ "type": "message_start", "message": { "usage": { "input_tokens": 1 } } })],
        block(0, json!({ "type": "thinking", "thinking": "" }), &thoughts),
        block(
            1,
            json!({ "type": "text", "text": "" }),
            &[json!({ "type": "text_delta", "text": "Yes." })],
        ),
        vec![
            json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 1 } }),
            json!({ "type": "message_stop" }),
        ],
    ];
    stream_of(&events.concat())
}

fn stream_of(events: &[Value]) -> String {
    let event = |it: &Value| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap());
    events.iter().map(event).collect()
}

fn refusal(message: &str) -> String {
    json!({ "error": { "type": "invalid_request_error", "message": message } }).to_string()
}

#[test]
fn signed_thoughts_are_left_out_once_what_came_before_has_changed_or_they_are_refused() {
    let stale = refusal("messages.1.content.0: Invalid `signature` in `thinking` block");
    let mut answers = Vec::from(["sig-a", "sig-b", "sig-c", "sig-d", "sig-e"].map(claude_thinks));
    answers.insert(3, stale);
    let (bench, requests) = answering(answers);
    bench.configure(
        json!({ "models": { "providers": { "lab": { "api": "anthropic-messages" } } } }),
    );
    for turn in 0..5 {
        if turn == 2 {
            bench.write("repo/AGENTS.md", "Be brief.");
        }
        assert_eq!(bench.tell("hi", &[]).ok().stdout, "Yes.\n");
    }
    let signed = |request: &Value| -> String {
        ('a'..='e').filter(|it| request.to_string().contains(&format!("sig-{it}"))).collect()
    };
    let sent: Vec<_> = requests.join().unwrap().iter().map(signed).collect();
    assert_eq!(sent, ["", "a", "", "c", "", "d"]);
}

#[test]
fn a_routers_thoughts_and_a_calls_signature_go_back_with_the_results() {
    let sealed = json!({ "type": "reasoning.encrypted", "data": "c2VhbA==" });
    let text = |text: &str, signature: Option<&str>| json!({ "type": "reasoning.text", "index": 0, "text": text, "signature": signature });
    let extra = json!({ "google": { "thought_signature": "c2ln" } });
    let call = json!([{ "id": "a", "function": { "name": "ls", "arguments": "{}" }, "extra_content": extra }]);
    let details = |pieces: &[&Value]| chunk(&json!({ "reasoning_details": pieces }), None);
    let calls = |calls: Value| chunk(&json!({ "tool_calls": calls }), None);
    let done = vec![chunk(&json!({ "content": "Done." }), Some("stop"))];

    let (bench, requests) = streaming(vec![
        vec![
            details(&[&text("H", None)]),
            details(&[&text("m.", Some("sig")), &sealed]),
            calls(json!([{ "id": "a", "function": { "name": "ls", "arguments": "{}" } }])),
        ],
        done.clone(),
    ]);
    bench.tell("hi", &[]).ok();
    let said = &requests.join().unwrap()[1]["messages"][2];
    assert_eq!(said["reasoning_details"], json!([text("Hm.", Some("sig")), sealed]));

    let (bench, requests) = streaming(vec![vec![calls(call)], done]);
    bench.tell("hi", &[]).ok();
    let messages = &requests.join().unwrap()[1]["messages"];
    assert_eq!(messages[2]["tool_calls"][0]["extra_content"], extra);
    assert_eq!(messages[3]["tool_call_id"], "a");
}

#[test]
fn an_organisation_that_gets_no_summaries_is_answered_without_them() {
    let events = [
        json!({ "type": "response.output_text.delta", "delta": "Yes." }),
        json!({ "type": "response.completed", "response": { "id": "r", "status": "completed", "model": "one", "output": [] } }),
    ];
    let (bench, requests) = answering(vec![
        refusal("Your organization must be verified to generate reasoning summaries."),
        stream_of(&events),
    ]);
    bench.configure(json!({ "models": { "providers": { "lab": { "api": "openai-responses" } } } }));
    assert_eq!(bench.tell("hi", &["--thinking", "high"]).ok().stdout, "Yes.\n");
    let asked: Vec<_> = requests.join().unwrap().iter().map(|it| it["reasoning"].clone()).collect();
    assert_eq!(asked[0]["summary"], "detailed");
    assert_eq!((&asked[1]["summary"], &asked[1]["effort"]), (&Value::Null, &json!("high")));
}

#[test]
fn a_model_that_always_thinks_takes_its_lowest_level_for_off() {
    let bench = Bench::new();
    let provider = json!({ "baseUrl": bench.model.url(), "apiKey": "dummy" });
    bench.configure(json!({ "models": { "providers": { "anthropic": provider } } }));
    bench
        .tell("hi", &["--model", "anthropic/claude-opus-5-5", "--thinking", "off"])
        .ok()
        .told("low");
    let body = bench.model.last().body;
    assert_eq!([&body["thinking"]["type"], &body["output_config"]["effort"]], ["adaptive", "low"]);
}
