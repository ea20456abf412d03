//! Readers of a run that pause, leave and come back.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use drover_testkit::agent::{Step, script};
use drover_testkit::{GatewayClient, Served};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::{KEY, turn};
use crate::rig::Rig;

/// One tool call with large arguments, and so many updates. Each update's event repeats the arguments.
fn large_events(count: usize, bytes: usize) -> Vec<Step> {
    let first = json!({
        "sessionUpdate": "tool_call", "toolCallId": "t", "title": "0", "rawInput": { "text": "x".repeat(bytes) },
    });
    let update = |n: usize| json!({ "sessionUpdate": "tool_call_update", "toolCallId": "t", "title": n.to_string() });
    [first].into_iter().chain((1..count).map(update)).map(Step::Update).collect()
}

fn caller(gateway: &Served) -> GatewayClient {
    GatewayClient::connect(&gateway.url, &gateway.token, &["own-runs"])
}

/// The `turn` events that come before the answer to `request`, and that answer.
fn until_answer(client: &mut GatewayClient, request: &str) -> (Vec<Value>, Value) {
    let mut updates = Vec::new();
    loop {
        let frame = client.read().unwrap();
        if frame["event"] == "turn" {
            updates.push(frame["payload"].clone());
        } else if frame["id"] == request {
            return (updates, frame["payload"].clone());
        }
    }
}

fn text_of(updates: &[Value]) -> String {
    updates
        .iter()
        .filter_map(|it| it["event"]["text"].as_str().filter(|_| it["event"]["type"] == "text"))
        .collect()
}

#[test]
fn stream_json_loses_no_event_while_its_reader_pauses() {
    let rig = Rig::new();
    let _gateway = rig.serve();
    // Together they are more than the gateway keeps for a client.
    let message = rig.write("message", script(&large_events(70, 1 << 20)));
    let command = |key: &str, format: &str| {
        rig.command(&[
            "agent",
            "--session-key",
            key,
            "--message-file",
            message.to_str().unwrap(),
            format,
        ])
    };
    let mut paused = command(KEY, "--stream-json").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(paused.stdout.take().unwrap()).lines();
    let first = lines.next();

    // The pause lasts as long as the same turn takes elsewhere, which it does not hold up.
    let other = command("agent:scripted:other", "--json").stdout(Stdio::null()).status().unwrap();
    assert!(other.success());
    let session = rig.sessions().into_iter().find(|it| it["key"] == KEY).unwrap();
    assert_eq!(session["status"], "running");

    let events = first.into_iter().chain(lines).map(|line| line.unwrap().parse::<Value>().unwrap());
    let titles: Vec<_> =
        events.filter(|it| it["type"] == "tool").map(|it| it["title"].clone()).collect();
    assert_eq!(titles, (0..70).map(|n| n.to_string()).collect::<Vec<_>>());
    assert!(paused.wait().unwrap().success());
}

#[test]
fn a_caller_that_comes_back_gets_what_it_missed_also_after_the_end() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let (gate, open) = rig.gate();
    let steps = [vec![Step::say("before "), gate], large_events(3, 1), vec![Step::say("after")]];
    let mut first = caller(&gateway);
    first.send("agent", turn("run", KEY, &script(&steps.concat())));
    let seen = first.event_where("turn", |it| it["event"]["type"] == "text");

    // The gateway hangs up on a binary frame, and has seen the caller go once that close arrives.
    first.socket.send(Message::binary(vec![1])).unwrap();
    assert_eq!(first.closed(), 1003);
    open();
    assert_eq!(gateway.link().call("agent.wait", json!({ "runId": "run" }))["status"], "ok");

    let mut second = caller(&gateway);
    let request = second.send("agent.wait", json!({ "runId": "run", "afterSeq": seen["seq"] }));
    let (updates, end) = until_answer(&mut second, &request);
    let numbers: Vec<_> = updates.iter().map(|it| it["seq"].as_u64().unwrap()).collect();
    assert_eq!(numbers, [1, 2, 3, 4].map(|n| seen["seq"].as_u64().unwrap() + n));
    assert_eq!((&*text_of(&updates), &updates[3]["offset"]), ("\n\nafter", &json!(7)));
    assert!(updates.iter().chain([&end]).all(|it| it.get("hasGap").is_none()), "{updates:?}");
}

#[test]
fn a_late_reader_is_told_of_its_gap_and_still_gets_all_of_the_reply() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let (gate, open) = rig.gate();
    let steps = [vec![Step::say("first")], large_events(8, 1 << 19), vec![Step::say("held"), gate]];
    let mut starter = gateway.link();
    let run = starter.chat(KEY, &script(&steps.concat()));
    starter.await_text(&run, "held");

    let mut late = caller(&gateway);
    let request = late.send("agent.wait", json!({ "runId": run, "afterSeq": 0 }));
    late.call("health", json!({}));
    let mut updates: Vec<_> = Vec::new();
    while !text_of(&updates).ends_with("held") {
        updates.push(late.event("turn"));
    }
    assert_eq!(text_of(&updates), "first\n\nheld");
    assert_eq!(updates[0]["hasGap"], true);
    assert_eq!(
        updates.iter().rfind(|it| it["event"]["type"] == "tool").unwrap()["event"]["title"],
        "7"
    );
    open();
    assert_eq!(late.payload(&request)["status"], "ok");

    let again = caller(&gateway).call("agent.wait", json!({ "runId": run, "afterSeq": 0 }));
    assert_eq!((&again["status"], &again["hasGap"]), (&json!("ok"), &json!(true)));
}

#[test]
fn a_client_that_only_waits_for_a_run_does_not_hold_it_up() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let (gate, open) = rig.gate();
    let steps = [vec![Step::say("held"), gate], large_events(150, 1 << 17)];
    let mut starter = gateway.link();
    let run = starter.chat(KEY, &script(&steps.concat()));
    starter.await_text(&run, "held");
    let _deaf = [Value::Null, json!(0)].map(|after| {
        let mut deaf = caller(&gateway);
        deaf.call("agent.wait", json!({ "runId": run, "timeoutMs": 0, "afterSeq": after }));
        deaf
    });
    open();
    assert_eq!(starter.reply(&run), "held");
}

#[test]
fn a_caller_that_comes_back_is_asked_again_and_its_dead_connection_holds_nothing_up() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut params =
        turn("run", KEY, &script(&[vec![Step::write("a")], large_events(150, 1 << 17)].concat()));
    params["attended"] = true.into();
    let mut dead = caller(&gateway);
    dead.send("agent", params);
    let is_request = |it: &Value| it["event"]["type"] == "approval_requested";
    let asked = dead.event_where("turn", is_request);

    let mut back = caller(&gateway);
    let request = back.send(
        "agent.wait",
        json!({ "runId": "run", "afterSeq": asked["seq"], "timeoutMs": 600_000 }),
    );
    let id = back.event_where("turn", is_request)["event"]["id"].clone();
    assert_eq!(id, asked["event"]["id"]);
    back.send("plugin.approval.resolve", json!({ "id": id, "decision": "allow-once" }));
    let (updates, end) = until_answer(&mut back, &request);
    assert_eq!(updates.iter().filter(|it| it["event"]["id"] == "t").count(), 150);
    assert_eq!(end["status"], "ok");
}

#[test]
fn clients_that_do_not_read_share_one_copy_of_each_event() {
    const REPLY_MIB: u64 = 4;
    let peak_mib_with = |deaf_clients: usize| {
        let rig = Rig::new();
        let gateway = rig.serve();
        let _deaf: Vec<_> = (0..deaf_clients).map(|_| gateway.link()).collect();
        rig.run(&[Step::Large(usize::try_from(REPLY_MIB << 20).unwrap())], &[]).ok();
        let process = procfs::process::Process::new(gateway.process().pid()).unwrap();
        process.status().unwrap().vmhwm.unwrap() >> 10
    };
    // Each client is sent the reply five times, so 20 with copies of their own would take 400 MiB.
    let [one, many] = [1, 21].map(peak_mib_with);
    assert!(many < one + 10 * REPLY_MIB, "{one} MiB with one client, {many} MiB with 21");
}
