//! Drover's own runtimes have no host. They go on from their stored history.

use drover_testkit::model::Move;
use drover_testkit::{Served, Watched};
use rustix::process::Signal;
use serde_json::json;

use crate::gateway::holds;
use crate::native::{ALLOW, Bench};

fn start(bench: &Bench, moves: impl IntoIterator<Item = Move>, flags: &[&str]) -> Watched {
    Watched::piped(bench.main_turn(&bench.model.script(moves), flags))
}

fn crash(bench: &Bench, gateway: Served) -> Served {
    gateway.end(Signal::KILL);
    bench.serve()
}

#[test]
fn each_goes_on_by_itself_with_what_was_said_before() {
    let (claude, _front) = crate::native::cli_backends::bench();
    for bench in [Bench::new(), crate::codex::bench(), crate::copilot::bench(), claude] {
        let gateway = bench.serve();
        bench.tell("the word is quince", &[]).ok();
        let turn = start(&bench, [Move::Linger("before".into())], &[]);
        turn.expect_out("before");
        bench.model.answer_next_with([Move::Recall]);
        let _gateway = crash(&bench, gateway);
        holds(turn.finish().ok().told("the turn goes on").stdout, &["quince", "cut short"]);
    }
}

#[test]
fn a_call_whose_fate_is_unknown_is_reported_as_that_and_not_made_again() {
    let bench = Bench::new();
    let (gateway, gate) = (bench.serve(), bench.fifo());
    let command = format!("echo ran >>count; echo >{}; sleep 600", gate.display());
    let turn = start(&bench, [Move::call("exec", json!({ "command": command }))], &ALLOW);
    std::fs::read(gate).unwrap();
    bench.model.answer_next_with([Move::say("carried on")]);
    let _gateway = crash(&bench, gateway);
    assert_eq!(turn.finish().ok().stdout, "carried on\n");
    holds(&bench.model.last().texts("tool")[0], &["before the result of this call was known"]);
    assert_eq!(bench.read("repo/count"), "ran\n");
}

#[test]
fn an_open_approval_is_answered_after_the_restart_and_counts_for_that_call() {
    let bench = Bench::new();
    let gateway = bench.serve();
    let write = || Move::call("write", json!({ "path": "made", "content": "new" }));
    let turn = start(&bench, [write()], &["--wait-for-approval"]);
    turn.expect_err("Waiting for `drover approvals allow");
    let id = bench.open_approval();
    bench.model.answer_next_with([write(), Move::say("written")]);
    let _gateway = crash(&bench, gateway);
    bench.drover(&["approvals", "allow", &id]).ok();
    assert_eq!(
        (turn.finish().ok().stdout, bench.read("repo/made")),
        ("written\n".into(), "new".into())
    );
}

#[test]
fn an_open_question_is_answered_after_the_restart() {
    let bench = Bench::new();
    let gateway = bench.serve();
    let questions =
        json!({ "questions": [{ "question": "Which one?", "options": [{ "label": "Left" }] }] });
    let turn = start(&bench, [Move::call("ask_user", questions)], &["--wait-for-approval"]);
    turn.expect_err("Waiting for an answer");
    bench.model.answer_next_with([Move::Recall]);
    let gateway = crash(&bench, gateway);
    let mut link = gateway.link();
    let asked = link.call("question.list", json!({}))["questions"][0].take();
    let name = asked["questions"][0]["questionId"].as_str().unwrap();
    link.call(
        "question.resolve",
        json!({ "id": asked["id"], "answers": { "answers": { name: ["Left"] } } }),
    );
    holds(turn.finish().ok().stdout, &["Which one?", "Answer: Left"]);
}

#[test]
fn the_third_crash_ends_the_turn_and_a_planned_restart_is_none() {
    let bench = Bench::new();
    bench.configure(json!({ "gateway": { "drainSeconds": 0 } }));
    let mut gateway = bench.serve();
    let turn = start(&bench, vec![Move::Linger("again".into()); 6], &[]);
    for signal in [Signal::KILL, Signal::TERM, Signal::KILL, Signal::TERM, Signal::KILL] {
        turn.expect_out("again");
        gateway.end(signal);
        gateway = bench.serve();
    }
    turn.finish().exited(1).told("crashed 3 times").told("/continue");
}
