use drover_testkit::agent::Step;
use serde_json::{Value, json};

use super::editor::Editor;
use super::prompts::busy_turn;
use super::{lossy, rig};
use crate::gateway::holds;

#[test]
fn a_prompt_whose_acceptance_was_lost_runs_once() {
    let rig = rig();
    let gateway = rig.serve();
    let mut editor = Editor::at_work(&rig, &["--url", &lossy(&gateway, &[r#""accepted""#])]);
    assert_eq!((editor.ask("hi"), rig.prompts()), ("echo: hi".to_owned(), vec!["hi".to_owned()]));
    holds(editor.texts("thought").concat(), &["link to the gateway dropped"]);
}

#[test]
fn what_happened_while_the_link_was_down_is_shown_once() {
    let rig = rig();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let flags = ["--no-prefix-cwd", "--url", &lossy(&gateway, &["Edit a"])];
    let mut editor = Editor::start(&rig, &flags, &json!({ "session": { "notices": {} } }));
    editor.open();
    let prompt = editor
        .run(&[vec![Step::say("before"), gate], busy_turn(), vec![Step::say("after")]].concat());
    editor.await_text("before");
    open();
    assert_eq!((editor.reply(prompt), rig.prompts().len()), ("\n\nafter".to_owned(), 1));
    assert_eq!(editor.updates("tool_call").last().unwrap()["status"], "completed");
    holds(json!(editor.updates("notice")), &["Waiting for it to come back"]);
}

#[test]
fn a_request_that_was_lost_with_the_link_is_still_asked() {
    let rig = rig();
    let gateway = rig.serve();
    let url = lossy(&gateway, &["approval_requested", "approval_settled"]);
    let mut editor = Editor::at_work(&rig, &["--url", &url]);
    let prompt = editor.run(&[Step::write("note.txt")]);
    let request = editor.permission_request();
    editor.choose(&request, "allow-once");
    assert_eq!((editor.reply(prompt), rig.prompts().len()), ("<allow_once>".to_owned(), 1));
    assert_eq!(editor.texts("thought").concat().matches("dropped").count(), 2);
}

#[test]
fn a_turn_that_a_crash_cut_short_is_reported_and_not_repeated() {
    let rig = rig();
    let (gateway, mut editor) = (rig.serve(), Editor::at_work(&rig, &[]));
    let prompt = editor.run(&[Step::say("held"), Step::Hang]);
    editor.await_text("held");
    gateway.cut_power();
    let _gateway = rig.serve();
    holds(editor.bridge.error(prompt), &["It was not run again"]);
    assert_eq!((editor.ask("on"), rig.prompts().len()), ("echo: on".to_owned(), 2));
}

#[test]
fn a_gateway_that_is_down_is_named_and_then_found() {
    let rig = rig();
    let mut editor = Editor::start(&rig, &["--no-prefix-cwd"], &json!({}));
    let words = ["Gateway not reachable", "`drover gateway` starts one"];
    holds(editor.bridge.refusal("session/new", editor.opening(&Value::Null)), &words);
    let gateway = rig.serve();
    editor.open();
    drop(gateway);
    let prompt = editor.prompt("unsent");
    holds(editor.bridge.error(prompt), &words);
    let _gateway = rig.serve();
    assert_eq!((editor.ask("hi"), rig.prompts().len()), ("echo: hi".to_owned(), 1));
    editor.bridge.process.finish().ok().told("warning: Gateway not reachable");
}

#[test]
fn both_bridges_read_a_token_file_as_people_save_it_and_stop_at_a_wrong_token() {
    let rig = rig();
    let gateway = rig.serve();
    rig.write("repo/saved", format!("\u{feff} {}\r\n", gateway.token));
    rig.write("repo/wrong", "wrong");
    rig.write("repo/empty", "\n");
    let (pipe, token) = (rig.fifo(), gateway.token.clone());
    std::thread::spawn(move || std::fs::write(pipe, token));
    let mut editor = Editor::at_work(&rig, &["--token-file", "../gate"]);
    assert_eq!(editor.ask("hi"), "echo: hi");
    for bridge in [&["acp"][..], &["mcp", "serve"]] {
        let with = |flags: &[&str]| rig.drover(&[bridge, flags].concat());
        assert_eq!(with(&["--token-file", "saved"]).ok().stderr, "");
        assert_eq!(with(&["--password", &gateway.token]).ok().stdout, "");
        with(&["--password-file", "wrong"]).exited(1).told("token mismatch");
        with(&["--token-file", "empty"]).exited(1).told("it is empty");
        with(&["--token-file", "absent"]).exited(1).told("Cannot take the token from absent");
    }
}
