//! What the real app-server does too seldom to wait for.

use drover_testkit::codex::{Antic, FORBIDS_HOOKS, VERSION};
use drover_testkit::is_alive;
use drover_testkit::model::Move;
use serde_json::json;

use super::{bench, heard, plugin, provide, servers};
use crate::gateway::holds;
use crate::native::{Bench, MAIN, hooks};

fn set(bench: &Bench, variable: &str, value: &str) {
    plugin(bench, json!({ "config": { "appServer": { "env": { variable: value } } } }));
}

#[test]
fn an_unsupported_version_is_named_with_those_that_work() {
    let bench = bench();
    for version in ["0.171.9", "0.98.0", "1.0.0", "next"] {
        set(&bench, VERSION, version);
        let named = format!("is version {version}, which is not supported");
        bench.refusal(&["--agent", "main"], &[&named, "0.172.0 and later", "npm install"]);
    }
    set(&bench, VERSION, "0.180.0-alpha.1");
    bench.tell("hi", &[]).ok();
    assert!(!servers(&bench).into_iter().any(is_alive));
}

#[test]
fn a_server_that_dies_freezes_or_garbles_costs_one_turn_which_is_not_run_again() {
    let bench = bench();
    bench.configure(json!({ "agents": { "defaults": { "model": { "fallbacks": ["lab/two"] } } } }));

    let gateway = bench.serve();
    let mut link = gateway.link();
    for (antic, words) in [
        (Antic::CRASH, &["app-server ended with", "panicked"][..]),
        (Antic::GARBLE, &["a message is not valid"]),
        (Antic::FREEZE, &["said nothing for 2 s", "timeoutSeconds"]),
    ] {
        let set_limit = |seconds| provide(&bench, "lab", json!({ "timeoutSeconds": seconds }));
        set_limit(if antic == Antic::FREEZE { 2 } else { 300 });
        holds(link.rebuff(MAIN, &bench.model.script([Move::call(antic, json!({}))])), words);
        set_limit(300);
        assert!(bench.model.take().iter().all(|it| it.body["model"] == "one"));
        assert!(!servers(&bench).into_iter().any(is_alive));
    }
    assert_eq!(link.ask(MAIN, "hi"), "echo: hi");
    assert_eq!(heard(&bench, "user").matches("cue-").count(), 3);
}

#[test]
fn codex_does_not_work_without_the_hooks() {
    let bench = bench();
    hooks(&bench, "guard", &[("before_tool_call", "true")]);
    let moves = [Move::call(Antic::LOSE_HOOK, json!({})), Move::Linger(String::new())];
    bench
        .play(moves, &[])
        .exited(1)
        .told("Native hook relay unavailable: Codex could not run the hook");

    set(&bench, FORBIDS_HOOKS, "1");
    bench.model.take();
    bench.refusal(
        &["--agent", "main"],
        &["Native hook relay unavailable", "does not take Drover's hooks"],
    );
    assert!(bench.model.take().is_empty());
}

#[test]
fn a_message_that_cannot_be_taken_back_goes_to_no_fallback() {
    let bench = bench();
    set(&bench, drover_testkit::codex::LEGACY, "1");
    bench.configure(json!({ "agents": { "defaults": { "model": { "fallbacks": ["lab/two"] } } } }));
    bench.play([Move::refuse(400, "too odd"), Move::say("Twice.")], &[]).exited(1).told("too odd");
    assert_eq!(bench.model.last().body["model"], "one");
}
