//! Commands, their answers, notices and undos: in the transcript, and as typed values.

use drover_testkit::GatewayClient;
use drover_testkit::agent::{Step, script};
use serde_json::{Value, json};

use super::{KEY, hold, holds};
use crate::rig::Rig;
use crate::worktrees::make_repository;

/// Each message's kind or role, and its command or else its text.
fn outline(client: &mut GatewayClient, key: &str) -> Vec<(String, String)> {
    let history = client.call("chat.history", json!({ "sessionKey": key }));
    let line = |message: &Value| {
        let kind = message.get("kind").unwrap_or(&message["role"]);
        let texts = [&message["command"], &message["content"], &message["content"][0]["text"]];
        let text = texts.into_iter().find_map(Value::as_str).unwrap_or_default();
        (kind.as_str().unwrap().to_owned(), text.to_owned())
    };
    history["messages"].as_array().unwrap().iter().map(line).collect()
}

fn of_kind(outline: &[(String, String)], kind: &str) -> Vec<String> {
    outline.iter().filter(|it| it.0 == kind).map(|it| it.1.clone()).collect()
}

#[test]
fn a_command_is_recorded_once_with_its_answer_in_the_session_that_it_means() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut client = gateway.link();
    let other = "agent:scripted:other";
    client.ask(other, "hello");
    let run = hold(&mut client, KEY, Step::AwaitCancel);
    let status = json!({ "sessionKey": KEY, "message": "/status", "idempotencyKey": "once" });
    client.call("chat.send", status.clone());
    let answer = client.reply("once");
    client.call("chat.send", status);
    client.ask(KEY, "/stop");
    client.ending(&run);
    let refusal = client.rebuff(KEY, "/queue sideways");
    client.ask(KEY, &format!("/acp timeout 5 {other}"));

    assert_eq!(
        of_kind(&outline(&mut client, KEY), "command"),
        ["/status", "/stop", "/queue sideways"]
    );
    assert_eq!(
        of_kind(&outline(&mut client, other), "command"),
        [format!("/acp timeout 5 {other}")]
    );
    let kinds: Vec<_> = outline(&mut client, KEY).into_iter().map(|it| it.0).collect();
    assert_eq!(kinds[..3], ["user", "assistant", "command"]);
    let history = client.call("chat.history", json!({ "sessionKey": KEY }));
    let answer_to = |command| {
        history["messages"].as_array().unwrap().iter().find(|it| it["command"] == command).unwrap()
    };
    assert_eq!(
        (&answer_to("/status")["content"], &answer_to("/queue sideways")["content"]),
        (&json!(answer), &json!(refusal))
    );
    holds(rig.drover(&["sessions", "show", KEY]).ok().stdout, &["/stop", "Cancelled the turn"]);
}

#[test]
fn notices_and_undos_are_recorded_from_every_front_end() {
    let rig = Rig::new();
    make_repository(&rig);
    let flags = ["--session-key", KEY, "--permissions"];
    rig.run(&[Step::write("denied")], &[&flags[..], &["deny-all"]].concat()).ok();
    rig.run(&[Step::write("note.txt")], &[&flags[..], &["approve-all"]].concat()).ok();
    rig.drover(&["sessions", "undo", KEY]).ok();
    let gateway = rig.serve();
    let mut client = gateway.link();
    client.ask(KEY, "/acp redo");

    let outline = outline(&mut client, KEY);
    let notices = of_kind(&outline, "notice");
    assert_eq!(notices.len(), 2, "{outline:?}");
    holds(&notices[0], &["Denied, because permissionMode is deny-all"]);
    holds(&notices[1], &["Undid the turn's changes to 1 file: note.txt"]);
    assert_eq!(outline.last().unwrap(), &("command".to_owned(), "/acp redo".to_owned()));
}

#[test]
fn an_answer_comes_in_blocks_with_actions_that_work() {
    let rig = Rig::new();
    make_repository(&rig);
    let name = "__init__.py";
    rig.say(&script(&[Step::write(name)]), &["--session-key", KEY, "--permissions", "approve-all"])
        .ok();
    let gateway = rig.serve();
    let mut page = GatewayClient::connect(&gateway.url, &gateway.token, &["session-watch"]);
    page.call("sessions.watch", json!({ "sessionKey": KEY }));
    let mut answer_to = |command: &str| {
        let run = page.chat(KEY, command);
        let ended = page
            .event_where("session.step", |it| it["runId"] == run && it["step"]["type"] == "ended");
        ended["step"]["answer"].clone()
    };

    assert_eq!(
        answer_to("/acp status")["blocks"][0]["fields"][0],
        json!({ "name": "Session", "value": KEY })
    );
    holds(&answer_to("/acp diff")["blocks"][0]["patch"], &[name]);
    let undone = answer_to("/acp undo");
    assert_eq!(
        (&undone["blocks"][0]["type"], &undone["actions"][0]["label"]),
        (&json!("text"), &json!("Redo"))
    );
    assert!(!rig.path("repo").join(name).exists());
    answer_to(undone["actions"][0]["command"].as_str().unwrap());
    assert!(rig.path("repo").join(name).exists());
}
