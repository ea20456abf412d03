//! `drover agent` with a gateway running.

use drover_testkit::agent::{Step, script};
use drover_testkit::{Watched, is_alive};
use rustix::process::Signal;
use serde_json::json;

use super::holds;
use crate::rig::{Rig, failure};

#[test]
fn turns_share_a_warm_agent_in_the_callers_folder() {
    let rig = Rig::new();
    let _gateway = rig.serve();
    let first = rig.say("hi", &[]).ok();
    assert_eq!((&*first.stdout, &*first.stderr), ("echo: hi\n", ""));
    assert_eq!(rig.report(&[])["cwd"], json!(rig.path("repo")));
    let document = rig.say("again", &["--json"]).ok().json();
    assert_eq!(
        (&document["status"], &document["result"]["meta"]["transport"]),
        (&json!("ok"), &json!("gateway"))
    );
    assert!(matches!(rig.journal.pids()[..], [only] if is_alive(only)));
}

#[test]
fn a_long_reply_arrives_whole_and_as_events() {
    let rig = Rig::new();
    let _gateway = rig.serve();
    let expected: String = (0..20_000).map(|number| number.to_string() + " ").collect();
    assert_eq!(rig.run(&[Step::Count(20_000)], &[]).ok().stdout.trim_end(), expected.trim_end());
    let lines = rig.run(&[Step::Count(20_000)], &["--stream-json"]).ok().json_lines();
    let streamed: String = lines.iter().filter_map(|line| line["text"].as_str()).collect();
    assert_eq!((streamed, &lines.last().unwrap()["status"]), (expected, &json!("ok")));
}

#[test]
fn a_session_moves_between_a_local_run_and_the_gateway() {
    let rig = Rig::new();
    rig.say("one", &["--local"]).ok();
    let gateway = rig.serve();
    rig.say("two", &[]).ok();
    rig.refusal(&["--local"], &["gateway", "--local"]);
    gateway.end(Signal::TERM).ok();
    assert_eq!(rig.recall(&["--local"]), "one|two");
}

#[test]
fn three_callers_on_one_session_each_get_their_own_answer() {
    let rig = Rig::new();
    let _gateway = rig.serve();
    let callers = ["a", "b", "c"].map(|word| Watched::piped(rig.turn(word, &[])));
    assert_eq!(callers.map(|it| it.finish().ok().stdout), ["echo: a\n", "echo: b\n", "echo: c\n"]);
}

#[test]
fn a_repeated_run_id_is_in_flight_and_then_gives_its_result() {
    let rig = Rig::new();
    let (_gateway, (gate, open)) = (rig.serve(), rig.gate());
    let first = rig.start(&[Step::say("held"), gate], &["--run-id", "job"]);
    first.expect_out("held");
    assert_eq!(rig.say("hi", &["--run-id", "job"]).exited(1).told("in flight").stdout, "");
    assert_eq!(rig.say("hi", &["--run-id", "job", "--json"]).json()["status"], "in_flight");
    open();
    first.finish().ok();
    assert_eq!(rig.say("hi", &["--run-id", "job"]).ok().stdout, "held\n");
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn a_signal_aborts_the_run_on_the_gateway() {
    let rig = Rig::new();
    let _gateway = rig.serve();
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let run = rig.start(&[Step::say("held"), Step::AwaitCancel], &[]);
        run.expect_out("held");
        run.signal(signal);
        run.finish().exited(code).told("cancelled");
    }
    assert_eq!(rig.journal.params_of("session/cancel").len(), 2);
}

#[test]
fn a_failure_is_one_document_that_names_the_run() {
    let rig = Rig::new();
    let _gateway = rig.serve();
    let run = rig
        .run(&[Step::Exit { code: 3, stderr: "no luck".into() }], &["--json", "--run-id", "job"]);
    assert_eq!((&run.json()["runId"], &run.json()["origin"]), (&json!("job"), &json!("gateway")));
    failure(run, &["no luck"]);
    rig.refusal(&["--agent", "nobody"], &["Unknown agent id"]);
    let slow = rig.run(&[Step::AwaitCancel], &["--timeout", "1", "--json"]).exited(1);
    assert_eq!(slow.json()["status"], "timeout");
}

#[test]
fn a_terminal_is_asked_and_permissions_apply_as_they_do_locally() {
    let rig = Rig::new();
    let _gateway = rig.serve();
    let write = [Step::write("note.txt")];
    rig.run(&write, &[]).exited(1).told("nonInteractivePermissions");
    holds(rig.run(&write, &["--permissions", "deny-all"]).ok().stdout, &["<reject_once>"]);
    let mut terminal = Watched::at_terminal(rig.turn(&script(&write), &[]));
    terminal.expect_err("+new");
    terminal.expect_err("Allow?");
    assert!(!rig.path("repo/note.txt").exists());
    terminal.send("y\n");
    holds(terminal.finish().ok().stdout, &["<allow_once>"]);
    assert_eq!(rig.read("repo/note.txt"), "new\n");
}

#[test]
fn a_waiting_caller_gets_its_answer_from_the_next_gateway() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let running = rig.start(&[Step::say("held"), Step::AwaitCancel], &[]);
    running.expect_out("held");
    let mut link = gateway.link();
    let waiting = Watched::piped(rig.turn("next", &["--run-id", "waiting"]));
    link.event_where("agent", |it| it["runId"] == "waiting");
    gateway.cut_power();
    waiting.expect_err("Waiting for it to come back");

    let _gateway = rig.serve();
    running.finish().exited(1).told("/continue");
    assert_eq!((waiting.finish().ok().stdout, rig.prompts().len()), ("echo: next\n".into(), 2));
}
