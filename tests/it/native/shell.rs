use drover_testkit::model::Move;
use serde_json::json;

use super::{Bench, MAIN};
use crate::gateway::holds;

#[test]
fn a_command_gives_bounded_output_its_status_and_ends_with_all_that_it_started() {
    let bench = Bench::new();
    let exec = |arguments| bench.result("exec", arguments);
    assert_eq!(
        exec(json!({ "command": "echo $A; echo err >&2; cat; exit 3", "env": { "A": "b" } })),
        "b\nerr\n[exit status: 3]"
    );
    let flood = exec(json!({ "command": "seq 2000000" }));
    assert!(flood.len() < 34_000 && flood.contains("left out") && flood.contains("\n2000000\n"));

    holds(
        exec(json!({ "command": "sleep 600", "timeoutSeconds": 1 })),
        &["killed after its limit of 1 s"],
    );
    let daemon = format!("'{}' new-session sleep 600 & echo $!", crate::rig::helper());
    let pid = exec(json!({ "command": daemon }));
    assert!(!drover_testkit::is_alive(pid.lines().next().unwrap().parse().unwrap()));
}

#[test]
#[ignore = "needs script; run cargo xtask ci"]
fn a_command_can_have_a_terminal() {
    let arguments = json!({ "command": "test -t 0 && echo terminal", "pty": true });
    holds(Bench::new().result("exec", arguments), &["terminal"]);
}

#[test]
fn a_background_command_outlives_its_turn_takes_input_and_ends_with_its_session() {
    let bench = Bench::configured(json!({ "acp": { "permissionMode": "approve-all" } }));
    let gateway = bench.serve();
    let mut link = gateway.link();
    let mut call =
        |tool, arguments| link.ask(MAIN, &bench.model.script([Move::call(tool, arguments)]));
    let mut start = |command| {
        call("exec", json!({ "command": command, "background": true }))
            .rsplit(' ')
            .next()
            .unwrap()
            .replace(']', "")
    };
    bench.fifo();
    let (reader, _) =
        (start("read name; echo hello $name"), start("echo $$ > ../gate; exec sleep 600"));
    let pid = bench.read("gate").trim().parse().unwrap();
    call("process", json!({ "action": "submit", "sessionId": reader, "data": "you" }));
    assert_eq!(
        call("process", json!({ "action": "poll", "sessionId": reader, "timeout": 90_000 })),
        "hello you\n[exit status: 0]"
    );
    holds(call("process", json!({ "action": "list" })), &["running for", "exit status: 0"]);
    link.ask(MAIN, "/new");
    assert!(!drover_testkit::is_alive(pid));
}
