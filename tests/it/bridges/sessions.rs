use agent_client_protocol_schema::v1 as acp;
use drover_testkit::agent::{Step, script};
use serde_json::{Value, json};

use super::editor::{Editor, valid};
use super::prompts::busy_turn;
use super::rig;
use crate::gateway::holds;

#[test]
fn another_bridge_lists_a_session_and_loads_or_resumes_it() {
    let rig = rig();
    let (gateway, mut first) = (rig.serve(), Editor::start(&rig, &[], &json!({})));
    let session = first.open();
    first.ask("one");
    gateway
        .link()
        .ask(session.as_str().unwrap(), &script(&[busy_turn(), vec![Step::say("two")]].concat()));
    first.cwd = rig.path("bin");
    first.open();
    first.ask("elsewhere");

    let mut editor = Editor::at_work(&rig, &[]);
    assert_eq!(
        editor.bridge.call("session/list", Value::Null)["sessions"].as_array().unwrap().len(),
        2
    );
    std::os::unix::fs::symlink(&editor.cwd, rig.path("link")).unwrap();
    let here = editor.bridge.call("session/list", json!({ "cwd": rig.path("link") }));
    let here = valid::<acp::ListSessionsResponse>(here)["sessions"].take();
    assert_eq!(
        (&here[0]["sessionId"], &here[0]["title"], &here[1]),
        (&session, &json!("one"), &Value::Null)
    );

    editor.reopen("session/resume", &session);
    assert_eq!(editor.texts("chunk"), [""; 0]);
    editor.reopen("session/load", &session);
    let mut said = editor.texts("chunk");
    holds(said.remove(1), &["[Drover] The agent \"main\" runs on scripted"]);
    assert_eq!((&*said[0], said[1].ends_with("one"), &*said[3]), ("one", true, "two"));
    assert_eq!(editor.updates("plan")[0]["entries"][0]["content"], "look");
    holds(&editor.updates("tool_call")[0], &["Edit a", "completed", r#""newText":"2""#, "done"]);
    let recall = editor.run(&[Step::Recall]);
    holds(editor.reply(recall), &["one"]);

    holds(
        editor.bridge.refusal("session/load", editor.opening(&json!("agent:main:nope"))),
        &["-32002", "no session"],
    );
    holds(editor.bridge.refusal("session/list", json!({ "cursor": "x" })), &["cursor"]);
}

#[test]
fn a_history_of_several_pages_is_replayed_in_order() {
    let rig = rig();
    let (_gateway, mut editor) = (rig.serve(), Editor::at_work(&rig, &[]));
    let titles: Vec<_> = (0..1200).map(|number| json!(number.to_string())).collect();
    let call = |title| {
        Step::Update(
            json!({ "sessionUpdate": "tool_call", "toolCallId": title, "title": title, "status": "completed" }),
        )
    };
    let prompt = editor.run(&titles.iter().map(call).collect::<Vec<_>>());
    editor.reply(prompt);
    editor.bridge.backlog.clear();
    editor.reopen("session/load", &editor.session.clone());
    assert_eq!(
        editor.updates("tool_call").iter().map(|it| it["title"].clone()).collect::<Vec<_>>(),
        titles
    );
}

#[test]
fn closing_ends_the_turn_and_keeps_the_conversation() {
    let rig = rig();
    let (_gateway, mut editor) = (rig.serve(), Editor::at_work(&rig, &[]));
    let (session, held) =
        (editor.session.clone(), editor.run(&[Step::say("held"), Step::AwaitCancel]));
    editor.await_text("held");
    editor.bridge.call("session/close", json!({ "sessionId": session }));
    assert_eq!(
        (editor.stop_reason(held), &rig.sessions()[0]["status"]),
        (json!("cancelled"), &json!("aborted"))
    );
    let late = editor.prompt("late");
    holds(editor.bridge.error(late), &["not open"]);
    editor.reopen("session/resume", &session);
    assert_eq!(editor.ask("on"), "echo: on");
}

#[test]
fn flags_and_meta_choose_the_session() {
    let rig = rig();
    let gateway = rig.serve();
    let mut link = gateway.link();
    link.ask("work", "earlier");
    link.ask("other", "/acp spawn scripted --label inbox");
    let recall = |flags: &[&str]| {
        let mut editor = Editor::at_work(&rig, flags);
        let prompt = editor.run(&[Step::Recall]);
        (editor.reply(prompt), editor.session)
    };
    assert_eq!(
        recall(&["--session", "work", "--require-existing"]),
        ("earlier".into(), json!("agent:main:work"))
    );
    holds(recall(&["--session-label", "inbox"]).1, &["agent:scripted:acp:"]);
    holds(recall(&["--agent", "scripted"]).1, &["agent:scripted:acp-bridge:"]);

    let mut editor = Editor::start(
        &rig,
        &["--session", "absent", "--require-existing", "--reset-session"],
        &json!({}),
    );
    let with = |meta: Value| json!({ "cwd": "/", "_meta": meta });
    holds(editor.bridge.refusal("session/new", with(json!({}))), &["no session agent:main:absent"]);
    holds(
        editor.bridge.refusal("session/new", with(json!({ "sessionLabel": "nope" }))),
        &["Unable to resolve"],
    );
    assert_eq!(
        editor.bridge.call("session/new", with(json!({ "sessionKey": "work" })))["sessionId"],
        "agent:main:work"
    );
    assert_eq!(recall(&["--session", "work"]).0, "earlier");
    assert_eq!(recall(&["--session", "work", "--reset-session"]).0, "");
}

#[test]
fn a_loaded_session_has_its_commands_and_notices_and_a_reply_too_large_for_a_frame() {
    let rig = rig();
    let gateway = rig.serve();
    let mut editor = Editor::at_work(&rig, &[]);
    let session = editor.session.clone();
    gateway.link().ask(session.as_str().unwrap(), "one");
    let large = crate::gateway::history::enlarge_reply(&rig);
    rig.record_notes(session.as_str().unwrap());
    editor.reopen("session/load", &session);
    let mut said = editor.texts("chunk");
    holds(said.remove(1), &["[Drover] The agent \"main\" runs on scripted"]);
    assert!(said == ["one", &large, "/weather", "Sunny", "[Drover] Undone\n"]);
}
