use drover_testkit::Watched;
use drover_testkit::agent::{Controls, Profile, Step, script};
use drover_testkit::model::Move;
use serde_json::{Value, json};

use super::{Bench, MAIN};
use crate::gateway::holds;
use crate::rig::Rig;

const PEER: &str = "agent:main:peer";

fn send(bench: &Bench, arguments: Value) -> Value {
    bench.result("sessions_send", arguments).parse().unwrap()
}

#[test]
fn an_exchange_is_bounded_and_either_side_can_end_it() {
    let bench = Bench::new();
    bench.tell("hello", &["--session-key", PEER]).ok();
    let turns = || {
        bench
            .model
            .take()
            .iter()
            .filter(|it| it.texts("user").last().unwrap().starts_with("[A reply from"))
            .count()
    };
    let result = send(&bench, json!({ "sessionKey": PEER, "message": "ping" }));
    assert_eq!(
        (&result["status"], &result["delivery"]["status"], turns()),
        (&json!("ok"), &json!("pending"), 5)
    );
    holds(&result["reply"], &[MAIN, "ping"]);
    let skip = bench.model.script([Move::say(&bench.model.script([Move::say("REPLY_SKIP.")]))]);
    assert_eq!(
        (
            &send(&bench, json!({ "sessionKey": PEER, "message": skip, "timeoutSeconds": 0 }))["status"],
            turns()
        ),
        (&json!("accepted"), 1)
    );
    assert_eq!(
        (
            &send(&bench, json!({ "sessionKey": PEER, "message": "ping", "mode": "notify" }))["delivery"]
                ["status"],
            turns()
        ),
        (&json!("skipped"), 0)
    );
}

#[test]
fn a_message_to_ones_own_child_has_no_exchange() {
    let bench = Bench::new();
    let task = script(&[Step::AwaitSteering]);
    bench.cast("scripted", Profile { can_steer: true, ..Profile::default() });
    let calls = [
        Move::call(
            "sessions_spawn",
            json!({ "runtime": "acp", "agentId": "scripted", "task": task, "label": "job" }),
        ),
        Move::call("sessions_send", json!({ "label": "job", "message": "hurry", "mode": "steer" })),
    ];
    let reply = bench.play(calls, &[]).ok().stdout;
    holds(
        reply,
        &[
            r#""delivery":{"status":"skipped""#,
            "> steered: [A message from the agent of agent:main:main.]",
        ],
    );
    assert_eq!(bench.prompts().len(), 1);
}

#[test]
fn a_peer_works_with_no_more_rights_than_the_sender() {
    let bench =
        Bench::on(Rig::with(Profile { controls: Controls::ConfigOptions, ..Profile::default() }));
    bench.configure(json!({ "acp": { "permissionMode": "approve-all" }, "session": { "agentToAgent": { "maxPingPongTurns": 0 } } }));
    bench.tell("hello", &["--session-key", PEER]).ok();
    let write = bench.model.script([Move::call("write", json!({ "path": "made", "content": "" }))]);
    let reply = bench
        .play(
            [Move::call("sessions_send", json!({ "sessionKey": PEER, "message": write }))],
            &["--permissions", "deny-all"],
        )
        .ok()
        .stdout;
    holds(reply, &["Permission was denied"]);
    assert!(!bench.path("repo/made").exists());
}

#[test]
fn visibility_decides_what_is_listed_read_and_reached() {
    let bench = Bench::new();
    bench.tell("a peer's words", &["--session-key", PEER]).ok();
    bench.say("another agent's words", &[]).ok();
    bench.result("sessions_spawn", json!({ "task": "a child's words" }));
    holds(
        bench.result("sessions_history", json!({ "sessionKey": PEER })),
        &["User: a peer's words\n\nAgent: echo"],
    );
    holds(bench.result("session_status", json!({})), &["lab/one", "a child's words", "succeeded"]);
    for (tools, count) in [
        (json!({}), 4),
        (json!({ "agentToAgent": { "allow": ["main"] } }), 3),
        (json!({ "sessions": { "visibility": "tree" } }), 2),
        (json!({ "sessions": { "visibility": "self" } }), 1),
    ] {
        bench.configure(json!({ "tools": tools }));
        assert_eq!(
            bench.result("sessions_list", json!({})).parse::<Value>().unwrap()["count"],
            count
        );
    }
    for tool in ["sessions_history", "sessions_send", "session_status"] {
        holds(
            bench.result(tool, json!({ "sessionKey": PEER, "message": "hi" })),
            &["no open session", "tools.sessions.visibility"],
        );
    }
}

#[test]
fn a_stricter_senders_message_does_not_join_a_running_turn_and_a_stop_ends_the_exchange() {
    let bench = Bench::new();
    let gateway = bench.serve();
    let (mut link, held) =
        (gateway.link(), bench.model.script([Move::Hold, Move::call("ls", json!({}))]));
    let peer = Watched::piped(
        bench.main_turn(&held, &["--session-key", PEER, "--permissions", "approve-all"]),
    );
    bench.model.await_hearing(&held);
    let write = bench.model.script([Move::call("write", json!({ "path": "made", "content": "" }))]);
    let steer = Move::call(
        "sessions_send",
        json!({ "sessionKey": PEER, "message": write, "mode": "steer", "timeoutSeconds": 0 }),
    );
    let sent = bench.play([steer], &["--permissions", "deny-all"]).ok().json();
    link.ask(MAIN, "/stop");
    bench.model.release();
    peer.finish().ok();
    holds(link.reply(sent["runId"].as_str().unwrap()), &["Permission was denied"]);
    link.ask(MAIN, "hello");
    assert!(!bench.model.last().body.to_string().contains("A reply from"));
}

#[test]
fn a_late_answer_comes_back_from_a_finished_child_and_from_a_peer_that_delegates() {
    let bench =
        Bench::configured(json!({ "session": { "agentToAgent": { "maxPingPongTurns": 1 } } }));
    bench.result("sessions_spawn", json!({ "task": "first", "label": "job" }));
    holds(
        bench.result("sessions_send", json!({ "label": "job", "message": "second" })),
        &["\"skipped\"", "> echo: second"],
    );
    bench.tell("hello", &["--session-key", PEER]).ok();
    let delegate = bench.model.script([
        Move::call("sessions_spawn", json!({ "task": "the leaf's word" })),
        Move::call("sessions_yield", json!({})),
    ]);
    send(&bench, json!({ "sessionKey": PEER, "message": delegate }));
    holds(
        bench.model.last().texts("user").pop().unwrap(),
        &["[A reply from", "> echo: the leaf's word"],
    );
}
