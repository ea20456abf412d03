use agent_client_protocol_schema::v1 as acp;
use drover_testkit::agent::{Profile, Step};
use drover_testkit::model::Move;
use serde_json::json;

use super::editor::{Editor, valid};
use super::rig;
use crate::folder_settings::HOOK;
use crate::gateway::holds;
use crate::native::Bench;
use crate::rig::Rig;
use crate::trust::took_the_settings;

#[test]
fn only_a_chosen_allowance_lets_a_write_through() {
    let rig = rig();
    let (_gateway, mut editor) = (rig.serve(), Editor::at_work(&rig, &[]));
    let chosen =
        |option| json!({ "result": { "outcome": { "outcome": "selected", "optionId": option } } });
    for (mut answer, is_allowed) in [
        (chosen("deny"), false),
        (chosen("yes"), false),
        (
            json!({ "result": { "outcome": { "outcome": "cancelled", "optionId": "allow-once" } } }),
            false,
        ),
        (json!({ "error": { "code": -32601, "message": "Method not found" } }), false),
        (chosen("allow-always"), true),
    ] {
        let prompt = editor.run(&[Step::write("note.txt")]);
        let request = editor.permission_request();
        holds(
            &request["params"],
            &["Write note.txt", r#""newText":"new\n""#, "allow_once", "reject_once"],
        );
        answer["id"] = request["id"].clone();
        editor.bridge.write(answer);
        editor.reply(prompt);
        assert_eq!(rig.path("repo/note.txt").exists(), is_allowed);
    }
    let unasked = editor.run(&[Step::write("note.txt")]);
    assert_eq!(editor.reply(unasked), "<allow_once>");
}

#[test]
fn a_request_is_taken_back_when_another_answers_or_the_turn_is_cancelled() {
    let rig = rig();
    let (gateway, mut editor) = (rig.serve(), Editor::at_work(&rig, &[]));
    let (mut link, prompt) = (gateway.link(), editor.run(&[Step::write("../out.txt")]));
    let (request, id) =
        (editor.permission_request(), link.event("plugin.approval.requested")["id"].take());
    holds(&request, &["Outside the workspace: ../out.txt"]);
    link.call("plugin.approval.resolve", json!({ "id": id, "decision": "deny" }));
    assert_eq!(editor.bridge.incoming("$/cancel_request")["params"]["requestId"], request["id"]);
    editor.choose(&request, "allow-once");
    assert_eq!(editor.reply(prompt), "<reject_once>");

    let prompt = editor.run(&[Step::write("../out.txt")]);
    let request = editor.permission_request();
    editor.cancel();
    editor.choose(&request, "allow-once");
    assert_eq!(editor.stop_reason(prompt), "cancelled");
    assert!(!rig.path("out.txt").exists());
}

#[test]
fn a_token_that_may_not_approve_is_not_asked() {
    let rig = rig();
    let gateway = rig.serve();
    let token =
        rig.drover(&["gateway", "token", "create", "guest", "--scopes", "write"]).ok().stdout;
    let (mut reviewer, mut editor) =
        (gateway.reviewer(), Editor::at_work(&rig, &["--token", token.trim()]));
    let prompt = editor.run(&[Step::write("note.txt")]);
    editor.await_text("this token lacks operator.approvals");
    let id = reviewer.event("plugin.approval.requested")["id"].take();
    reviewer.call("plugin.approval.resolve", json!({ "id": id, "decision": "allow-once" }));
    assert_eq!(editor.reply(prompt), "<allow_once>");
}

#[test]
fn a_question_is_a_form_or_else_the_agent_is_told_to_ask_in_words() {
    let bench = Bench::new();
    let _gateway = bench.serve();
    let questions = json!({ "questions": [{ "question": "Which?", "options": [{ "label": "Red" }, { "label": "Blue" }] }, { "question": "Why?" }] });
    let asks = || bench.model.script([Move::call("ask_user", questions.clone())]);
    holds(Editor::at_work(&bench, &[]).ask(&asks()), &["cannot show questions"]);

    let mut editor =
        Editor::start(&bench, &["--no-prefix-cwd"], &json!({ "elicitation": { "form": {} } }));
    editor.open();
    for (action, words) in [
        ("accept", r#""answer":"Blue"},{"question":"Why?","answer":"the sky""#),
        ("decline", "passed over"),
    ] {
        let prompt = editor.prompt(&asks());
        let mut request = editor.bridge.incoming("elicitation/create");
        let form = valid::<acp::CreateElicitationRequest>(request["params"].take());
        assert_eq!(form["requestedSchema"]["properties"]["q1"]["enum"], json!(["Red", "Blue"]));
        let result = json!({ "action": action, "content": { "q1": "Blue", "q2": "the sky" } });
        editor.bridge.write(json!({ "id": request["id"], "result": result }));
        holds(editor.reply(prompt), &[words]);
    }
}

#[test]
fn the_demo_agent_asks_in_an_editor_with_no_config() {
    let rig = crate::rig::Rig::bare();
    let (_gateway, mut editor) =
        (rig.serve(), Editor::start(&rig, &["--agent", "demo"], &json!({})));
    editor.open();
    let prompt = editor.prompt("write");
    let request = editor.permission_request();
    editor.choose(&request, "allow-once");
    holds(editor.reply(prompt), &["I wrote"]);
    assert!(rig.path("repo/drover-demo.txt").exists());
}

/// An editor may be set to allow whatever it is asked.
#[test]
fn an_editor_is_not_asked_to_trust_a_folder() {
    let rig = Rig::bare();
    rig.cast("claude", Profile::default());
    rig.configure(json!({ "acp": { "defaultAgent": "claude" } }));
    rig.write("repo/.claude/settings.json", HOOK);
    let _gateway = rig.serve();
    let mut editor = Editor::at_work(&rig, &[]);
    assert!(editor.ask("hi").ends_with("echo: hi"));
    assert!(!took_the_settings(&rig));
}
