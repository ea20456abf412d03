use drover_testkit::model::Move;
use serde_json::json;

use super::{bench, command, heard, plugin, tools};
use crate::gateway::holds;
use crate::native::{ALLOW, hooks};

#[test]
fn a_bridged_tool_passes_the_wrapper_once() {
    let bench = bench();
    hooks(
        &bench,
        "log",
        &[("before_tool_call", "cat >> before"), ("after_tool_call", "cat >> after")],
    );
    holds(bench.result("drover/session_status", json!({})), &["agent:main:main"]);
    for log in ["before", "after"] {
        let events = bench.read(&format!("home/.drover/plugins/log/{log}"));
        assert_eq!(events.lines().count(), 1, "{events}");
        holds(events, &["\"toolName\":\"session_status\""]);
    }
    let offered = tools(&bench).join(" ");
    holds(&offered, &["exec_command", "drover/sessions_spawn", "drover/ask_user"]);
    assert!(!offered.contains("drover/exec") && !offered.contains("drover/write"), "{offered}");
}

#[test]
fn a_thread_follows_the_tools_that_come_and_go() {
    let bench = bench();
    let exclude =
        |name: &str| plugin(&bench, json!({ "config": { "codexDynamicToolsExclude": [name] } }));
    exclude("session_status");
    bench.tell("hi", &[]).ok();
    assert!(!tools(&bench).contains(&"drover/session_status".to_owned()));

    exclude("agents_list");
    holds(
        bench.result("drover/call_added_tool", json!({ "name": "session_status" })),
        &["agent:main:main"],
    );
    holds(
        heard(&bench, "developer"),
        &["\"name\":\"session_status\"", "not available for now: agents_list"],
    );
    holds(bench.result("drover/agents_list", json!({})), &["There is no tool"]);
    assert_eq!(heard(&bench, "developer").matches("have been added").count(), 1);
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn under_a_tool_policy_or_a_sandbox_codex_has_only_our_tools() {
    for (config, flags) in
        [(json!({ "tools": { "deny": ["exec"] } }), &[][..]), (json!({}), &["--sandbox"])]
    {
        let bench = bench();
        bench.write("repo/AGENTS.md", "Be terse.");
        bench.configure(config);
        let moves = [
            command("touch escaped"),
            Move::call("drover/write", json!({ "path": "made", "content": "new" })),
        ];
        bench.play(moves, &[&ALLOW[..], flags].concat()).ok();
        assert_eq!(
            (bench.path("repo/escaped").exists(), bench.read("repo/made")),
            (false, "new".to_owned())
        );
        assert!(!tools(&bench).contains(&"exec_command".to_owned()));
        holds(heard(&bench, "developer"), &["Be terse."]);
    }
}

#[test]
fn it_yields_to_its_child_and_is_woken_with_the_result() {
    let bench = bench();
    let spawn = Move::call(
        "drover/sessions_spawn",
        json!({ "task": bench.model.script([Move::Hold, Move::say("RESULT")]) }),
    );
    let wait = Move::call("drover/sessions_yield", json!({ "acknowledgment": "On it." }));
    let gateway = bench.serve();
    let mut link = gateway.link();
    let script = bench.model.script([spawn, wait, Move::Linger("never shown".into())]);
    assert_eq!(link.ask(crate::native::MAIN, &script), "On it.");
    bench.model.release();
    link.event_where("chat", |it| {
        it["sessionKey"] == crate::native::MAIN
            && it["state"] == "final"
            && it.to_string().contains("RESULT")
    });
}

#[test]
fn a_message_that_comes_while_it_yields_gets_a_turn_of_its_own() {
    let (bench, main) = (bench(), crate::native::MAIN);
    let fifo = bench.fifo();
    let wait = format!("grep -q sessions_yield && cat {} >&2; true", fifo.display());
    crate::native::hooks(&bench, "slow", &[("before_tool_call", &wait)]);
    let spawn =
        Move::call("drover/sessions_spawn", json!({ "task": bench.model.script([Move::Hold]) }));
    let gateway = bench.serve();
    let mut link = gateway.link();
    link.chat(main, &bench.model.script([spawn, Move::call("drover/sessions_yield", json!({}))]));
    let held = std::fs::File::create(fifo).unwrap();
    let second = link.chat(main, "quince");
    drop(held);
    assert_eq!(link.reply(&second), "echo: quince");
    assert_eq!(heard(&bench, "user").matches("quince").count(), 1);
}
