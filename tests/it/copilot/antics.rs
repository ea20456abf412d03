//! What the real CLI cannot be made to do on demand.

use drover_testkit::await_exit;
use drover_testkit::copilot::{Antic, PROTOCOL};
use drover_testkit::model::Move;
use serde_json::json;

use super::{bench, heard, provide, set, starts};
use crate::gateway::holds;
use crate::native::MAIN;

#[test]
fn a_cli_that_never_goes_idle_ends_the_turn_and_the_next_one_works() {
    let bench = bench();

    let gateway = bench.serve();
    let mut link = gateway.link();
    link.ask(MAIN, "quince");
    provide(&bench, json!({ "timeoutSeconds": 2 }));
    holds(link.rebuff(MAIN, Antic::STALL), &["said nothing for 2 s", "lab.timeoutSeconds"]);
    provide(&bench, json!({ "timeoutSeconds": 300 }));
    await_exit(starts(&bench)[0].0);
    holds(link.ask(MAIN, &bench.model.script([Move::Recall])), &["quince", "was cut off"]);
}

#[test]
fn a_crash_is_told_with_the_clis_last_words() {
    let bench = bench();
    let gateway = bench.serve();
    let mut link = gateway.link();
    holds(link.rebuff(MAIN, Antic::CRASH), &["ended with exit status: 7", "told to crash"]);
    assert_eq!(link.ask(MAIN, &bench.model.script([Move::say("Back.")])), "Back.");
}

#[test]
fn a_session_that_the_cli_forgot_is_resumed_and_sent_the_message_once() {
    for is_subscription in [false, true] {
        let bench = if is_subscription { super::subscribed() } else { bench() };
        set(&bench, json!({ "gitHubToken": "gho_explicit" }));
        let gateway = bench.serve();
        let mut link = gateway.link();
        link.ask(MAIN, Antic::FORGET);
        link.ask(MAIN, "quince");
        assert_eq!([Antic::FORGET, "quince"].map(|it| heard(&bench).matches(it).count()), [1, 1]);
    }
}

#[test]
fn answers_that_are_sent_again_do_not_double() {
    let bench = bench();
    bench.play([Move::say("One.")], &[]).ok();
    assert_eq!(
        bench
            .tell(&format!("{} {}", Antic::REPLAY, bench.model.script([Move::say("Two.")])), &[])
            .ok()
            .stdout,
        "Two.\n"
    );
    assert_eq!(bench.transcript().len(), 4);
}

#[test]
fn events_that_come_twice_make_no_edit_twice() {
    let bench = bench();
    let script = bench.model.script([
        Move::call("exec", json!({ "command": "echo once >> log" })),
        Move::Chunks(vec!["ha".into(); 2]),
    ]);
    assert_eq!(
        bench.tell(&format!("{} {script}", Antic::STUTTER), &crate::native::ALLOW).ok().stdout,
        "haha\n"
    );
    assert_eq!(bench.read("repo/log"), "once\n");
}

#[test]
fn the_clis_own_requests_are_rejected_unless_the_policy_allows_their_kind() {
    let bench = bench();
    bench
        .tell(Antic::ASK_LEAVE, &crate::native::ALLOW)
        .exited(1)
        .told("\"shell\", which was rejected");
    set(&bench, json!({ "permissionPolicy": { "allow": ["shell"] } }));
    bench.tell(Antic::ASK_LEAVE, &[]).ok();
    bench.tell(Antic::ASK_LEAVE, &["--permissions", "deny-all"]).exited(1).told("rejected");
}

#[test]
fn a_fixed_choice_is_asked_for_again() {
    let bench = bench();
    let arguments =
        json!({ "question": "Which?", "choices": ["Red", "Blue"], "allow_freeform": false });
    let mut run = drover_testkit::Watched::at_terminal(
        bench.main_turn(&bench.model.script([Move::call("ask_user", arguments)]), &[]),
    );
    for (shown, typed) in [("Which?", "Mauve\n"), ("one of the options", "1\n")] {
        run.expect_err(shown);
        run.expect_err("Your answer:");
        run.send(typed);
    }
    run.expect_out("User selected: Red");
    run.finish().ok();
}

#[test]
fn another_protocol_is_refused_with_both_versions() {
    let bench = bench();
    set(&bench, json!({ "env": { PROTOCOL: "4" } }));
    bench.tell("hi", &[]).exited(1).told("speaks protocol 4, and Drover speaks 3");
}
