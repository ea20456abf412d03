use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use drover_testkit::chat::Proxy;
use drover_testkit::model::Move;
use serde_json::{Value, json};

use super::Bench;
use crate::gateway::holds;
use crate::rig::{Rig, failure};

#[test]
fn each_api_gets_its_own_path_key_header_and_word_for_a_thinking_level() {
    let bench = Bench::new();
    for (api, id, path, header, pointer, level) in [
        (
            "openai-completions",
            "m",
            "/v1/chat/completions",
            "authorization",
            "/reasoning_effort",
            json!("high"),
        ),
        (
            "openai-responses",
            "m",
            "/v1/responses",
            "authorization",
            "/reasoning/effort",
            json!("high"),
        ),
        (
            "azure-openai-responses",
            "m",
            "/openai/v1/responses",
            "api-key",
            "/reasoning/effort",
            json!("high"),
        ),
        (
            "anthropic-messages",
            "claude-sonnet-4-5",
            "/v1/messages",
            "x-api-key",
            "/thinking/type",
            json!("enabled"),
        ),
        (
            "google-generative-ai",
            "gemini-3-pro",
            "/v1beta/models/gemini-3-pro:streamGenerateContent?alt=sse",
            "x-goog-api-key",
            "/generationConfig/thinkingConfig/thinkingLevel",
            json!("HIGH"),
        ),
        ("ollama", "m", "/api/chat", "authorization", "/think", json!("high")),
    ] {
        let provider = json!({ "baseUrl": bench.model.url(), "api": api, "apiKey": "dummy-key", "headers": { "X-Team": "blue" }, "models": [{ "id": id, "reasoning": true }] });
        bench.configure(json!({ "models": { "providers": { "own": provider } } }));
        bench.tell("hi", &["--model", &format!("own/{id}"), "--thinking", "high"]).ok();
        let heard = bench.model.last();
        assert_eq!(
            (heard.uri.as_str(), heard.body.pointer(pointer)),
            (path, Some(&level)),
            "{}",
            heard.body
        );
        assert!(
            heard.headers[header].to_str().unwrap().ends_with("dummy-key")
                && heard.headers["x-team"] == "blue",
            "{api}"
        );
    }
    bench.configure(json!({ "models": { "providers": { "own": { "api": "anthropic-messages", "authHeader": true } } } }));
    bench.tell("hi", &["--model", "own/m"]).ok();
    let headers = bench.model.last().headers;
    assert_eq!(
        (headers["authorization"].to_str().unwrap(), headers.get("x-api-key")),
        ("Bearer dummy-key", None)
    );
}

#[test]
fn each_api_is_told_what_it_would_otherwise_get_wrong() {
    let bench = Bench::new();
    for (api, id, pointer, expected) in [
        ("ollama", "m", "/options/num_ctx", json!(64_000)),
        ("openai-responses", "m", "/tools/0/strict", json!(false)),
        ("anthropic-messages", "claude-opus-4.7", "/thinking/type", json!("adaptive")),
        ("anthropic-messages", "claude-opus-4.7", "/model", json!("claude-opus-4.7")),
        ("anthropic-messages", "claude-sonnet-4-5", "/thinking/budget_tokens", json!(8000)),
        ("anthropic-messages", "claude-sonnet-4-5", "/max_tokens", json!(12_000)),
    ] {
        let model =
            json!({ "id": id, "reasoning": true, "contextWindow": 64_000, "maxTokens": 4000 });
        let provider = json!({ "baseUrl": bench.model.url(), "api": api, "models": [model] });
        bench.configure(json!({ "models": { "providers": { "own": provider } } }));
        bench.tell("hi", &["--model", &format!("own/{id}"), "--thinking", "medium"]).ok();
        assert_eq!(bench.model.last().body.pointer(pointer), Some(&expected), "{api} {id}");
    }
}

#[test]
fn what_a_model_lacks_is_an_error_that_lists_what_there_is() {
    let bench = Bench::new();
    let refusal = |flags: &[&str], words: &str| {
        bench.refusal(&[&["--agent", "main"], flags].concat(), &[words])
    };
    assert_eq!(
        refusal(&["--thinking", "max"], "It has: off, minimal, low, medium, high"),
        "unsupported_option"
    );
    assert_eq!(refusal(&["--model", "lab/three"], "lab has one, two, small"), "unsupported_option");
    assert_eq!(refusal(&["--model", "nowhere/x"], "one of lab, anthropic"), "unsupported_option");
    assert_eq!(refusal(&["--model", "anthropic/claude-sonnet-5"], "Set ANTHROPIC_API_KEY"), "auth");
    assert!(bench.model.take().is_empty());
}

#[test]
fn retries_are_shown_bounded_and_honour_the_wait_that_is_asked_for() {
    let bench = Bench::new();
    let busy = |seconds| Move::Refuse {
        status: 429,
        message: "slow down".into(),
        retry_after: Some(seconds),
    };
    assert_eq!(
        bench
            .play([busy(0), Move::say("at last")], &[])
            .ok()
            .told("429: slow down. Trying again in 0.0 s")
            .stdout,
        "at last\n"
    );
    bench.model.take();
    bench.play(vec![busy(0); 9], &[]).exited(1);
    assert_eq!(bench.model.take().len(), 4);
    bench.play([busy(3600)], &[]).exited(1).told("A usage limit is reached").told("It resets at");
    assert_eq!(bench.model.take().len(), 1);
}

#[test]
fn a_fallback_answers_only_before_any_output_and_never_for_a_model_that_was_asked_for() {
    let bench = Bench::configured(
        json!({ "agents": { "defaults": { "model": { "primary": "lab/one", "fallbacks": ["lab/two"] } } } }),
    );
    let models =
        || bench.model.take().into_iter().map(|it| it.body["model"].clone()).collect::<Value>();
    let run = bench
        .play([Move::refuse(404, "gone"), Move::Recall], &["--json"])
        .ok()
        .told("Falling back to lab/two")
        .json();
    assert_eq!(
        (&run["meta"]["agentMeta"]["model"], &run["payloads"][0]["text"]),
        (&json!("two"), &json!("cue-0-end"))
    );
    assert_eq!(models(), json!(["one", "two"]));
    failure(
        bench.play([Move::call("ls", json!({})), Move::refuse(404, "gone")], &["--json"]),
        &["lab/one answered 404"],
    );
    assert_eq!(models(), json!(["one", "one"]));
    bench.play([Move::refuse(404, "gone")], &["--model", "lab/one"]).exited(1);
    assert_eq!(models(), json!(["one"]));
}

#[test]
fn an_image_reaches_only_a_model_that_takes_one() {
    let bench = Bench::new();
    bench.write("repo/shot.png", b"\x89PNG\r\n\x1a\n0000");
    bench.result("read", json!({ "path": "shot.png" }));
    holds(bench.model.last().body, &["data:image/png;base64,iVBORw0KGgow"]);
    bench.tell("and you?", &["--model", "lab/two"]).ok();
    let body = bench.model.last().body.to_string();
    assert!(body.contains("An image was left out") && !body.contains("base64"));
}

#[test]
fn a_key_alone_is_enough_when_no_coding_agent_is_installed() {
    let (rig, model) = (Rig::bare(), drover_testkit::model::StrictModel::start());
    rig.alone(&["models", "status"]).exited(1);
    rig.configure(json!({ "models": { "providers": { "anthropic": { "baseUrl": model.url(), "apiKey": "dummy-key" } } } }));
    assert_eq!(
        rig.alone(&["agent", "--agent", "main", "-m", "hi"])
            .ok()
            .told("runs on anthropic/claude-sonnet-5")
            .stdout,
        "ok\n"
    );
    holds(
        rig.alone(&["models", "status"]).ok().stdout,
        &["✓ anthropic/claude-sonnet-5, with the key in models.providers.anthropic.apiKey"],
    );
    let listed = rig.alone(&["models", "list", "--json"]).ok().json();
    assert_eq!((&listed["count"], &listed["models"][0]["available"]), (&json!(1), &json!(true)));
}

#[test]
fn an_answer_that_the_provider_gave_up_or_left_empty_is_a_failure() {
    let bench = Bench::new();
    bench.play([Move::EndWith("abort".into())], &[]).exited(1).told("ended its answer with abort");
    bench.play([Move::EndWith("tool_calls".into())], &[]).exited(1).told("cannot be read");
    bench.play([Move::Chunks(Vec::new())], &[]).exited(1).told("gave an empty answer");
    bench.play([Move::EndWith("eos".into())], &[]).ok();
}

#[test]
fn the_reason_to_stop_is_read_in_any_case() {
    let bench = Bench::new();
    bench.play([Move::EndWith("FUNCTION_CALL".into())], &[]).exited(1).told("cannot be read");
    bench.play([Move::EndWith("Stop".into())], &[]).ok();
    let cut_short = bench.play([Move::EndWith("LENGTH".into())], &["--json"]).json();
    assert_eq!(cut_short["meta"]["stopReason"], "length");
}

/// A bench whose provider streams each of these lists of chunks once. Also returns its requests.
pub fn streaming(answers: Vec<Vec<Value>>) -> (Bench, std::thread::JoinHandle<Vec<Value>>) {
    let events = |chunks: Vec<Value>| {
        chunks.iter().map(|it| format!("data: {it}\n\n")).collect::<Vec<_>>().concat()
            + "data: [DONE]\n\n"
    };
    answering(answers.into_iter().map(events).collect())
}

/// A body that is nothing but an error goes with the status 400.
pub fn answering(bodies: Vec<String>) -> (Bench, std::thread::JoinHandle<Vec<Value>>) {
    let (bench, listener) = (Bench::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    bench.configure(json!({ "models": { "providers": { "lab": { "baseUrl": url } } } }));
    let serve = move |body: String| {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        stream.by_ref().lines().find(|line| line.as_ref().unwrap().is_empty());
        let request = serde_json::Deserializer::from_reader(&mut stream).into_iter().next();
        let status = if body.starts_with(r#"{"error""#) { "400 Bad Request" } else { "200 OK" };
        let headers = "content-type: text/event-stream\r\nconnection: close";
        write!(stream.get_mut(), "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").unwrap();
        request.unwrap().unwrap()
    };
    (bench, std::thread::spawn(|| bodies.into_iter().map(serve).collect()))
}

pub fn chunk(delta: &Value, reason: Option<&str>) -> Value {
    json!({ "error": null, "choices": [{ "delta": delta, "finish_reason": reason }] })
}

#[test]
fn a_chunk_whose_error_is_null_is_read_like_any_other() {
    let parts = json!([{ "type": "thinking", "thinking": [{ "text": "Hm." }] }, { "type": "text", "text": "le." }]);
    let usage = json!({ "error": null, "choices": [], "usage": { "prompt_tokens": 7, "completion_tokens": 2 } });
    let start = chunk(&json!({ "content": "Who" }), None);
    let (bench, _) = streaming(vec![
        vec![start.clone(), chunk(&json!({ "content": parts }), Some("length")), usage],
        vec![
            start,
            json!({ "error": { "message": "gave up" } }),
            chunk(&json!({ "content": "ops" }), None),
        ],
    ]);
    let report = bench.tell("hi", &["--json"]).json();
    assert_eq!(
        [
            &report["payloads"][0]["text"],
            &report["meta"]["stopReason"],
            &report["meta"]["agentMeta"]["usage"]["total"]
        ],
        [&json!("Whole."), &json!("length"), &json!(9)]
    );
    assert_eq!(bench.tell("hi", &[]).exited(1).told("gave up").stdout.trim(), "Who");
}

#[test]
fn a_calls_index_only_says_which_pieces_belong_together() {
    let piece = |index: Option<u64>, name: &str, arguments: &str| {
        let function = json!({ "name": name, "arguments": arguments });
        chunk(&json!({ "tool_calls": [{ "index": index, "function": function }] }), None)
    };
    let (huge, done) = (Some(u32::MAX.into()), chunk(&json!({ "content": "Done." }), Some("stop")));
    let (bench, requests) = streaming(vec![
        vec![
            piece(huge, "read", r#"{"path":"#),
            piece(Some(3), "read", r#"{"path":"a"}"#),
            piece(huge, "", r#""b"}"#),
            piece(None, "read", r#"{"path":"c"}"#),
        ],
        vec![done],
        (0..1025).map(|index| piece(Some(index), "ls", "{}")).collect(),
    ]);
    for name in ["a", "b", "c"] {
        bench.write(&format!("repo/{name}"), format!("in {name}"));
    }
    assert_eq!(bench.tell("hi", &[]).ok().stdout, "Done.\n");
    bench.tell("hi", &[]).exited(1).told("made more than 1024 calls at once");
    let requests = requests.join().unwrap();
    let results =
        requests[1]["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "tool");
    let results: Vec<_> = results.map(|it| it["content"].as_str().unwrap().trim()).collect();
    assert_eq!(results, ["in a", "in b", "in c"]);
}

#[test]
fn a_conversation_is_cached_wherever_the_api_can_do_that() {
    let bench = Bench::new();
    for (name, api, id, field) in [
        ("openrouter", "openai-completions", "anthropic/claude-x", Some("cache_control")),
        ("openrouter", "openai-completions", "qwen/qwen3", None),
        ("company", "openai-responses", "gpt-5.5", Some("prompt_cache_key")),
        ("company", "openai-completions", "gpt-5.5", Some("prompt_cache_key")),
        ("company", "openai-completions", "gpt-oss-120b", None),
    ] {
        let provider = json!({ "baseUrl": bench.model.url(), "api": api, "apiKey": "dummy", "models": [{ "id": id }] });
        bench.configure(json!({ "models": { "providers": { name: provider } } }));
        bench.tell("hi", &["--model", &format!("{name}/{id}")]).ok();
        let body = bench.model.last().body;
        let sent = ["cache_control", "prompt_cache_key"].into_iter().find(|it| !body[it].is_null());
        assert_eq!(sent, field, "{api} {id}");
    }
}

#[test]
fn a_provider_is_reached_through_the_proxy_of_its_key_or_of_a_variable() {
    let (bench, Proxy(proxy)) = (Bench::new(), Proxy::start());
    let set = |lab: Value| bench.configure(json!({ "models": { "providers": { "lab": lab } } }));
    set(json!({ "baseUrl": Proxy::hide(bench.model.url()) }));
    let mut turn = bench.main_turn("hi", &[]);
    turn.env("HTTP_PROXY", format!("http://{proxy}"));
    drover_testkit::Watched::piped(turn).finish().ok();
    set(json!({ "request": { "proxy": { "url": format!("socks5h://{proxy}") } } }));
    bench.tell("hi", &[]).ok();
    assert_eq!(bench.model.take().len(), 2);
}

#[test]
fn ollamas_calls_thoughts_counts_and_errors_are_read() {
    let call = json!([{ "function": { "name": "read", "arguments": { "path": "a" } } }]);
    let end =
        json!({ "done": true, "done_reason": "stop", "prompt_eval_count": 7, "eval_count": 2 });
    let lines = |message: Value, last: &Value| format!("{}\n{last}", json!({ "message": message }));
    let (bench, requests) = answering(vec![
        lines(json!({ "thinking": "Hm.", "tool_calls": call }), &end),
        lines(json!({ "content": "Done." }), &end),
        lines(json!({ "content": "Half" }), &json!({ "error": "out of memory" })),
        lines(json!({ "content": "Half" }), &json!({ "done": false })),
    ]);
    bench.configure(json!({ "models": { "providers": { "lab": { "api": "ollama" } } } }));
    bench.write("repo/a", "in a");
    let report = bench.tell("hi", &["--json"]).ok().json();
    assert_eq!(report["payloads"][0]["text"], "Done.");
    assert_eq!(report["meta"]["agentMeta"]["usage"]["total"], 18);
    bench.tell("hi", &[]).exited(1).told("out of memory");
    bench.tell("hi", &[]).exited(1).told("broke off");
    let sent = &requests.join().unwrap()[1]["messages"];
    assert_eq!([&sent[2]["tool_calls"], &sent[2]["thinking"]], [&call, &json!("Hm.")]);
    holds(&sent[3], &[r#""tool_name":"read""#, "in a"]);
}
