//! The protocol's methods and events, as a client of OpenClaw's expects them.

use drover_testkit::agent::{Step, script};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{KEY, hold, holds, turn};
use crate::rig::Rig;

#[test]
fn agent_is_answered_twice_and_its_key_runs_once_even_across_a_restart() {
    let rig = Rig::new();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let (mut link, mut params) =
        (gateway.link(), turn("run", KEY, &script(&[gate, Step::say("1")])));
    params["cleanupBundleMcpOnRunEnd"] = json!(true);
    let id = link.send("agent", params);
    let accepted = link.payload(&id);
    assert_eq!((&accepted["status"], &accepted["sessionKey"]), (&json!("accepted"), &json!(KEY)));
    assert_eq!(
        link.call("agent", turn("run", KEY, "again")),
        json!({ "runId": "run", "status": "in_flight", "sessionKey": KEY, "agentId": "scripted" })
    );
    open();
    let result = link.payload(&id);
    assert_eq!((&result["status"], &result["summary"]), (&json!("ok"), &json!("completed")));
    assert_eq!(result["result"]["payloads"], json!([{ "text": "1", "mediaUrl": null }]));

    gateway.end(Signal::TERM).ok();
    let gateway = rig.serve();
    assert_eq!(gateway.link().call("agent", turn("run", KEY, "another message")), result);
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn a_run_outlives_its_client_and_can_be_awaited() {
    let rig = Rig::new();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let run = hold(&mut gateway.link(), KEY, gate);
    let mut link = gateway.link();
    for run in [&*run, "unknown"] {
        let waited = link.call("agent.wait", json!({ "runId": run, "timeoutMs": 0 }));
        assert_eq!(waited, json!({ "runId": run, "status": "timeout" }));
    }
    let id = link.send("agent.wait", json!({ "runId": run }));
    open();
    let waited = link.payload(&id);
    assert_eq!(
        (&waited["status"], &waited["terminalReply"]["text"]),
        (&json!("ok"), &json!("held "))
    );
}

#[test]
fn abort_stops_the_run_that_it_names() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let run = hold(&mut link, KEY, Step::AwaitCancel);
    for (key, id) in [(KEY, "unknown"), ("agent:scripted:other", &run)] {
        let answer = link.call("chat.abort", json!({ "sessionKey": key, "runId": id }));
        assert_eq!(answer, json!({ "ok": true, "aborted": false, "runIds": [], "returned": [] }));
    }
    let answer = link.call("chat.abort", json!({ "sessionKey": KEY, "runId": run }));
    assert_eq!(answer, json!({ "ok": true, "aborted": true, "runIds": [run], "returned": [] }));
    let ending = link.ending(&run);
    assert_eq!((&ending["state"], &ending["stopReason"]), (&json!("aborted"), &json!("rpc")));
}

#[test]
fn events_tell_a_turn_in_order_under_the_canonical_key() {
    let rig = Rig::new();
    rig.configure(json!({ "acp": { "defaultAgent": "scripted" } }));
    let gateway = rig.serve();
    let mut link = gateway.link();
    let tool = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Look", "status": "completed" });
    let run =
        link.chat("bridge", &script(&[Step::Count(500), Step::Update(tool), Step::say("end")]));
    let reply = link.reply(&run);
    let events: Vec<_> = link.backlog.iter().map(|frame| &frame["payload"]).collect();
    assert!(events.iter().all(|it| it["sessionKey"] == "agent:main:bridge" && it["runId"] == *run));
    assert!(events.is_sorted_by_key(|it| it["seq"].as_u64()));

    let mut joined = String::new();
    for delta in events.iter().filter(|it| it["state"] == "delta") {
        joined += delta["deltaText"].as_str().unwrap();
        assert_eq!(delta["message"]["content"][0]["text"], joined);
    }
    assert!(joined == reply && reply.ends_with("499 \n\nend"), "{reply}");
    let phases = events.iter().filter(|it| it["data"]["phase"].is_string());
    let phases: Value = phases.map(|it| json!([it["stream"], it["data"]["phase"]])).collect();
    assert_eq!(
        phases,
        json!([
            ["lifecycle", "start"],
            ["tool", "start"],
            ["tool", "result"],
            ["lifecycle", "end"]
        ])
    );
}

#[test]
fn a_failed_or_timed_out_run_says_so_to_its_caller() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let dies = script(&[Step::Exit { code: 3, stderr: "out of luck".into() }]);
    let id = link.send("agent", turn("dies", KEY, &dies));
    link.payload(&id);
    holds(&link.response(&id)["error"], &["UNAVAILABLE", "out of luck"]);
    holds(link.ending("dies"), &["\"state\":\"error\"", "out of luck"]);

    let mut params = turn("slow", KEY, &script(&[Step::AwaitCancel]));
    params["timeout"] = json!(1);
    let id = link.send("agent", params);
    link.payload(&id);
    let result = link.payload(&id);
    assert_eq!((&result["status"], &result["summary"]), (&json!("timeout"), &json!("aborted")));
}

#[test]
fn history_and_the_session_list_come_in_pages() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    for (key, message) in [(KEY, "one"), (KEY, "two"), ("agent:scripted:100%", "three")] {
        link.ask(key, message);
    }
    let newest = link.call("chat.history", json!({ "sessionKey": KEY, "limit": 3 }));
    assert_eq!((&newest["hasMore"], &newest["totalMessages"]), (&json!(true), &json!(4)));
    assert_eq!(newest["messages"][2]["content"], json!([{ "type": "text", "text": "echo: two" }]));
    let rest =
        link.call("chat.history", json!({ "sessionKey": KEY, "cursor": newest["nextCursor"] }));
    assert_eq!((&rest["messages"][0]["content"], &rest["hasMore"]), (&json!("one"), &json!(false)));
    assert_eq!(link.call("chat.history", json!({ "sessionKey": "unused" }))["messages"], json!([]));

    let page = link.call("sessions.list", json!({ "limit": 1, "includeDerivedTitles": true }));
    assert_eq!((&page["totalCount"], &page["nextOffset"]), (&json!(2), &json!(1)));
    assert_eq!(page["sessions"][0]["derivedTitle"], "three");
    assert_eq!(link.call("sessions.list", json!({ "search": "%" }))["count"], 1);
    let found = link.call("sessions.resolve", json!({ "sessionId": newest["sessionId"] }));
    assert_eq!(found["key"], KEY);
    link.call("sessions.reset", json!({ "key": KEY }));
    assert_eq!(link.call("sessions.get", json!({ "key": KEY }))["totalMessages"], 0);
}

#[test]
fn scripts_reach_any_method_with_gateway_call() {
    let rig = Rig::new();
    rig.configure(json!({ "agents": { "entries": { "ops": { "runtime": { "type": "acp", "acp": { "agent": "scripted" } } } } } }));
    let _gateway = rig.serve();
    let call = |args: &[&str]| rig.drover(&[&["gateway", "call"], args].concat());
    assert_eq!(call(&["agents.list"]).ok().json()["agents"][0]["id"], "ops");
    assert_eq!(call(&["health"]).ok().json()["ok"], true);
    let params = turn("run", KEY, "hi").to_string();
    let result = call(&["agent", "--params", &params, "--expect-final"]).ok().json();
    assert_eq!(result["result"]["payloads"][0]["text"], "echo: hi");
    call(&["nope"]).exited(1).told("unknown method");
    call(&["health", "--params", "{"]).exited(2).told("--params");
}

#[test]
fn text_between_turns_is_a_message_of_its_own() {
    let rig = Rig::new();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let mut link = gateway.link();
    let steps = [Step::say("now"), Step::end("end_turn"), gate, Step::say("later")];
    assert_eq!(link.ask(KEY, &script(&steps)), "now");
    open();
    let aside = link.event_where("chat", |it| it["state"] == "final");
    assert_eq!(
        (&aside["sessionKey"], &aside["message"]["content"][0]["text"]),
        (&json!(KEY), &json!("later"))
    );
}
