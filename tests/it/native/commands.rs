use drover_testkit::Watched;
use drover_testkit::model::Move;
use serde_json::json;

use super::{Bench, MAIN};
use crate::gateway::holds;

#[test]
fn the_model_and_its_thinking_level_stay_until_they_are_changed() {
    let bench = Bench::new();
    let ask = |message| bench.tell(message, &[]).ok().stdout;
    let sent = |field: &str| {
        ask("hi");
        bench.model.last().body[field].clone()
    };
    holds(ask("/model"), &["Model: lab/one", "lab/two"]);
    ask("/think HIGH");
    bench.tell("/think max", &[]).exited(1).told("It has: off");
    assert_eq!(
        (sent("reasoning_effort"), ask("/think")),
        (json!("high"), "Thinking: high\n".to_owned())
    );
    holds(ask("/model two"), &["now runs on lab/two"]);
    bench.tell("/model lab/three", &[]).exited(1).told("Unknown model");
    assert_eq!([sent("model"), sent("reasoning_effort")], [json!("two"), json!(null)]);
    ask("/model reset");
    assert_eq!(sent("model"), "one");
    assert_eq!(ask("/verbose on"), "Verbose: on\n");
    bench.play([Move::call("ls", json!({}))], &[]).ok().told("✓ List");
}

#[test]
fn compact_leaves_only_a_summary_and_one_that_fails_leaves_all() {
    let bench = Bench::new();
    holds(bench.tell("/compact", &[]).ok().stdout, &["nothing to compact"]);
    bench.tell("the password is swordfish", &[]).ok();
    bench
        .tell(&format!("/compact {}", bench.model.script([Move::refuse(400, "no")])), &[])
        .exited(1);
    holds(
        bench.tell("/Compact keep the password", &[]).ok().stdout,
        &["Compacted the conversation"],
    );
    holds(bench.model.last().body, &["User: the password is swordfish", "keep the password"]);
    assert_eq!(
        bench.play([Move::Recall], &[]).ok().stdout,
        "[A summary of the conversation so far.]\nA summary.|cue-1-end\n"
    );
}

#[test]
fn a_side_question_sees_the_running_turn_and_neither_disturbs_it_nor_stays() {
    let bench = Bench::new();
    let gateway = bench.serve();
    let (mut link, prompt) = (gateway.link(), bench.model.script([Move::Hold, Move::say("done")]));
    let run = link.chat(MAIN, &prompt);
    bench.model.await_hearing(&prompt);
    link.chat(MAIN, "/btw what colour?");
    let side = link.event("chat.side_result");
    assert_eq!(
        [&side["kind"], &side["question"], &side["isError"]],
        [&json!("btw"), &json!("what colour?"), &json!(false)]
    );
    holds(&side["text"], &[&format!("User: {prompt}")]);
    assert!(bench.model.last().tool_names().is_empty());
    bench.model.release();
    assert_eq!(link.reply(&run), "done");
    assert!(!link.ask(MAIN, &bench.model.script([Move::Recall])).contains("colour"));
    assert!(!json!(bench.transcript()).to_string().contains("colour"));
}

#[test]
fn an_acp_agent_is_sent_compact_and_what_has_two_slashes() {
    let bench = Bench::new();
    for (typed, sent) in [
        ("/compact", "/compact"),
        ("//model opus", "/model opus"),
        ("// a comment", "// a comment"),
    ] {
        assert_eq!(bench.say(typed, &[]).ok().stdout, format!("echo: {sent}\n"));
    }
}

#[test]
fn a_question_is_put_to_the_terminal_with_or_without_a_gateway() {
    let bench = Bench::new();
    let questions = json!({ "questions": [{ "question": "Which?", "options": [{ "label": "Red" }, { "label": "Blue" }] }, { "question": "Why?" }] });
    holds(bench.result("ask_user", questions.clone()), &["Nobody is there to ask"]);
    for is_served in [false, true] {
        let _gateway = is_served.then(|| bench.serve());
        let mut run = Watched::at_terminal(
            bench.main_turn(&bench.model.script([Move::call("ask_user", questions.clone())]), &[]),
        );
        for (shown, typed) in [("2. Blue", "2\n"), ("Why?", "the sky\n")] {
            run.expect_err(shown);
            run.expect_err("Your answer:");
            run.send(typed);
        }
        run.expect_out(
            r#"[{"question":"Which?","answer":"Blue"},{"question":"Why?","answer":"the sky"}]"#,
        );
        run.finish().ok();
    }
}
