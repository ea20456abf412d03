//! Start, stop, reload, HTTP, and frames that are wrong.

use std::io::Write;

use drover_testkit::agent::Step;
use drover_testkit::{GatewayClient, http_get};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::{KEY, hold, holds, turn};
use crate::rig::Rig;

#[test]
fn it_needs_no_config_and_serves_http_on_loopback() {
    let rig = Rig::bare();
    let gateway = rig.serve();
    assert!(gateway.url.starts_with("ws://127.0.0.1:"));
    holds(gateway.link().ask("agent:demo:main", "hello"), &["hello"]);
    let get = |path| http_get(gateway.address(), path).unwrap();
    assert_eq!((get("/healthz").0, get("/readyz").0, get("/other").0), (200, 200, 404));
    holds(
        get("/metrics").1,
        &["drover_requests_total{method=\"chat.send\"} 1", "drover_live_workers 1", "# EOF"],
    );
    let status = rig.drover(&["gateway", "status", "--json"]).ok().json();
    assert_eq!((&status["url"], &status["sessions"]["count"]), (&json!(gateway.url), &json!(1)));
    gateway.end(Signal::TERM).ok();
    rig.drover(&["gateway", "status"]).exited(1).told("`drover gateway` starts one");
}

#[test]
fn logs_are_json_lines_without_secrets_or_messages() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let token = gateway.token.clone();
    gateway.link().ask(KEY, "a private word");
    GatewayClient::open(&gateway.url).refusal("connect", GatewayClient::greeting("a wrong secret"));
    let log = gateway.end(Signal::TERM).ok().stderr;
    assert!(log.lines().all(|line| line.parse::<Value>().unwrap()["level"].is_string()));
    holds(&log, &["run ended", "refused a client"]);
    assert!(!log.contains(&token) && !log.contains("private") && !log.contains("wrong secret"));
}

#[test]
fn a_second_gateway_and_a_port_in_use_are_refused() {
    let (rig, other) = (Rig::new(), Rig::bare());
    let gateway = rig.serve();
    rig.drover(&["gateway", "--port", "0"]).exited(1).told("already running").told(&gateway.url);
    let port = gateway.url.rsplit(':').next().unwrap();
    let refused = other.drover(&["gateway", "--port", port]).exited(1);
    refused.told(&format!("Port {port} is in use")).told("gateway.port");
    assert_eq!(gateway.link().ask(KEY, "hi"), "echo: hi");
}

#[test]
fn the_handshake_names_the_protocol_and_refuses_another() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let hello = gateway.link().hello;
    assert_eq!((&hello["type"], &hello["protocol"]), (&json!("hello-ok"), &json!(4)));
    assert_eq!(hello["policy"]["maxPayload"], 25 << 20);

    let (mut old, mut greeting) =
        (GatewayClient::open(&gateway.url), GatewayClient::greeting(&gateway.token));
    (greeting["minProtocol"], greeting["maxProtocol"]) = (json!(3), json!(3));
    let details = old.refusal("connect", greeting)["details"].take();
    assert_eq!(details, json!({ "code": "PROTOCOL_MISMATCH", "expectedProtocol": 4 }));
    assert_eq!(old.closed(), 1002);

    let mut hasty = GatewayClient::open(&gateway.url);
    holds(hasty.refusal("health", json!({})), &["must be connect"]);
    assert_eq!(hasty.closed(), 1008);
}

#[test]
fn a_bad_request_gets_an_error_and_the_link_lives_on() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    for frame in ["", "{", "[]", r#"{"type":"req"}"#, r#"{"type":"event","event":"x"}"#] {
        link.socket.send(Message::text(frame)).unwrap();
        assert_eq!(link.response("invalid")["error"]["code"], "INVALID_REQUEST", "{frame}");
    }
    let with = |name: &str, value: Value| {
        let mut params = turn("run", KEY, "hi");
        params[name] = value;
        params
    };
    for (method, params, words) in [
        ("nope", json!({}), "unknown method: nope"),
        ("health", json!([]), "expected an object"),
        ("agents.list", json!({ "extra": 1 }), "extra"),
        ("chat.history", json!({ "sessionKey": KEY, "limit": 1001 }), "1000"),
        ("chat.send", json!({ "sessionKey": KEY, "message": "hi" }), "idempotencyKey"),
        ("agent", json!({ "message": "hi" }), "idempotencyKey"),
        ("agent", with("timeout", json!(-1)), "timeout"),
        ("agent", with("message", json!(" \n")), "empty"),
        ("agent", with("message", json!("x".repeat((4 << 20) + 1))), "4 MiB"),
        ("agent", with("attachments", json!([{}])), "attachments"),
        ("agent", with("channel", json!("nope")), "unknown channel: nope"),
        ("agent", with("cwd", json!("repo")), "absolute"),
        ("agent", with("agentId", json!("other")), "does not match"),
        ("agent", with("sessionKey", json!("agent:nobody:x")), "Unknown agent id"),
    ] {
        holds(link.refusal(method, params), &["INVALID_REQUEST", words]);
    }
    assert_eq!((link.ask(KEY, "hi"), rig.prompts().len()), ("echo: hi".into(), 1));
}

#[test]
fn a_frame_past_the_limit_closes_the_link_before_it_has_arrived() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let begin_frame = |link: &mut GatewayClient, size: u64, sent: usize| {
        let header = [[0x81, 0xff].as_slice(), &size.to_be_bytes(), &[0; 4]].concat();
        link.socket.get_mut().write_all(&[header, vec![b' '; sent]].concat()).unwrap();
        link.closed()
    };
    assert_eq!(begin_frame(&mut GatewayClient::open(&gateway.url), 1 << 20, 65 << 10), 1009);
    assert_eq!(begin_frame(&mut gateway.link(), (25 << 20) + 1, 0), 1009);

    let mut link = gateway.link();
    assert_eq!(link.ask(KEY, &"x".repeat(1 << 20)).len(), (1 << 20) + "echo: ".len());
    link.socket.send(Message::binary(vec![1])).unwrap();
    assert_eq!(link.closed(), 1003);
}

#[test]
fn a_client_that_stops_reading_is_dropped_and_its_turn_goes_on() {
    let rig = Rig::new();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let mut deaf = gateway.link();
    let own = hold(&mut deaf, KEY, gate);
    // Each reply is in five of the events that it gets.
    for _ in 0..4 {
        rig.run(&[Step::Large(4 << 20)], &[]).ok();
    }
    gateway.process().expect_err("slow consumer");
    open();
    assert_eq!(gateway.link().call("agent.wait", json!({ "runId": own }))["status"], "ok");
}

#[test]
fn a_changed_config_is_taken_up_and_a_bad_one_is_not() {
    let rig = Rig::new();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let mut link = gateway.link();
    let running = hold(&mut link, "agent:scripted:long", gate);
    rig.configure(json!({ "acp": { "dispatch": { "enabled": false } } }));
    let paused = "ACP dispatch is disabled by policy (acp.dispatch.enabled=false)";
    holds(link.rebuff(KEY, "hi"), &[paused]);
    holds(link.ask(KEY, "/acp doctor"), &[paused]);

    let good = rig.read("home/.drover/drover.json5");
    for bad in ["{ acp: { dispatch: ", "", "{ acp: { enabled: 3 } }"] {
        rig.write_config(bad);
        holds(link.rebuff(KEY, "hi"), &[paused]);
        gateway.process().expect_err("stays in force");
    }
    rig.write_config(good.replace("false", "true"));
    assert_eq!(link.ask(KEY, "hi"), "echo: hi");
    open();
    assert_eq!(link.reply(&running), "held ");
}

#[test]
fn sigterm_lets_a_turn_finish_and_takes_no_new_one() {
    let rig = Rig::new();
    rig.configure(json!({ "gateway": { "drainSeconds": 600 } }));
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let mut link = gateway.link();
    let running = hold(&mut link, KEY, gate);
    gateway.process().signal(Signal::TERM);
    assert_eq!(link.event("health")["ok"], false);
    assert_eq!(http_get(gateway.address(), "/readyz").unwrap().0, 503);
    assert_eq!(link.refusal("agent", turn("late", KEY, "hi"))["retryable"], true);
    open();
    assert_eq!((link.reply(&running), link.closed()), ("held ".into(), 1012));
    gateway.finish().ok();
}

#[test]
fn what_the_drain_cuts_off_is_recorded_and_what_waited_runs_later() {
    let rig = Rig::new();
    rig.configure(json!({ "gateway": { "drainSeconds": 0 } }));
    let gateway = rig.serve();
    let mut link = gateway.link();
    let running = hold(&mut link, KEY, Step::AwaitCancel);
    link.call("agent", turn("waiting", KEY, "next"));
    gateway.end(Signal::INT).ok();
    holds(link.ending(&running), &["error", "/continue"]);
    assert_eq!(rig.sessions()[0]["status"], "interrupted");

    let gateway = rig.serve();
    let waited = gateway.link().call("agent.wait", json!({ "runId": "waiting" }));
    assert_eq!((&waited["terminalReply"]["text"], rig.prompts().len()), (&json!("echo: next"), 2));
}
