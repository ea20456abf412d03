use agent_client_protocol_schema::v1 as acp;
use drover_testkit::agent::Step;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::editor::{Editor, valid};
use super::rig;
use crate::gateway::holds;

pub fn busy_turn() -> Vec<Step> {
    let diff = json!({ "type": "diff", "path": "/a", "oldText": "1", "newText": "2" });
    let output = json!({ "type": "content", "content": { "type": "text", "text": "done" } });
    let step = json!({ "content": "look", "status": "in_progress", "priority": "high" });
    [
        json!({ "sessionUpdate": "agent_thought_chunk", "content": { "type": "text", "text": "hm" } }),
        json!({ "sessionUpdate": "plan", "entries": [step] }),
        json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Edit a", "kind": "edit", "status": "in_progress", "rawInput": { "path": "/a" } }),
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": "t", "status": "completed", "content": [diff, output] }),
        json!({ "sessionUpdate": "usage_update", "used": 5, "size": 10 }),
    ]
    .map(Step::Update)
    .into()
}

#[test]
fn a_turn_is_shown_whole_and_runs_in_the_editors_folder() {
    let rig = rig();
    let (_gateway, mut editor) = (rig.serve(), Editor::at_work(&rig, &[]));
    let unfinished = json!({ "sessionUpdate": "tool_call", "toolCallId": "u", "title": "Hang" });
    let prompt = editor.run(&[busy_turn(), vec![Step::Update(unfinished), Step::Report]].concat());
    assert_eq!(editor.reply(prompt).parse::<Value>().unwrap()["cwd"], json!(editor.cwd));
    assert_eq!(editor.texts("thought").last().unwrap(), "hm");
    assert_eq!(editor.updates("plan")[0]["entries"][0]["status"], "in_progress");
    assert_eq!(editor.updates("usage")[0]["used"], 5);
    let tools = editor.updates("tool_call");
    let states: Vec<_> =
        tools.iter().map(|it| json!([it["sessionUpdate"], it["status"]])).collect();
    assert_eq!(
        json!(states),
        json!([
            ["tool_call", "in_progress"],
            ["tool_call_update", "completed"],
            ["tool_call", "pending"],
            ["tool_call_update", "failed"]
        ])
    );
    assert_eq!(
        (&tools[1]["content"][0]["newText"], &tools[1]["content"][1]["content"]["text"]),
        (&json!("2"), &json!("done"))
    );

    let again = editor.run(&busy_turn());
    editor.reply(again);
    assert_ne!(editor.updates("tool_call")[0]["toolCallId"], tools[0]["toolCallId"]);
}

#[test]
fn a_fast_stream_arrives_once_and_in_order() {
    let rig = rig();
    let (_gateway, mut editor) = (rig.serve(), Editor::at_work(&rig, &[]));
    let steps = [Step::Count(5000)];
    let prompt = editor.run(&steps);
    assert_eq!(editor.reply(prompt).trim_end(), rig.run(&steps, &[]).ok().stdout.trim_end());
}

#[test]
fn each_ending_has_its_stop_reason_or_its_error() {
    let rig = rig();
    let (_gateway, mut editor) = (rig.serve(), Editor::at_work(&rig, &[]));
    for reason in ["max_tokens", "refusal"] {
        let prompt = editor.run(&[Step::end(reason)]);
        assert_eq!(editor.stop_reason(prompt), reason);
    }
    let held = editor.run(&[Step::say("held"), Step::AwaitCancel]);
    let waiting = editor.prompt("never sent");
    editor.await_text("held");
    editor.cancel();
    assert_eq!([editor.stop_reason(held), editor.stop_reason(waiting)], ["cancelled", "cancelled"]);
    assert_eq!((editor.ask("on"), rig.prompts().len()), ("echo: on".to_owned(), 4));

    let dies = editor.run(&[Step::Exit { code: 3, stderr: "out of luck".into() }]);
    holds(editor.bridge.error(dies), &["out of luck"]);
}

#[test]
fn an_editor_that_leaves_takes_its_turn_with_it() {
    let rig = rig();
    let gateway = rig.serve();
    let mut link = gateway.link();
    for (signal, status) in [(None, 0), (Some(Signal::TERM), 143)] {
        let mut editor = Editor::at_work(&rig, &[]);
        let prompt = editor.run(&[Step::say("held"), Step::AwaitCancel]);
        editor.await_text("held");
        if let Some(signal) = signal {
            editor.bridge.process.signal(signal);
            assert_eq!(editor.stop_reason(prompt), "cancelled");
        }
        editor.bridge.process.finish().exited(status);
        link.event_where("chat", |it| it["state"] == "aborted");
    }
}

#[test]
fn prompts_name_the_folder_and_their_source_but_commands_stay_commands() {
    let rig = rig();
    let _gateway = rig.serve();
    let mut editor = Editor::start(&rig, &["--provenance", "meta+receipt"], &json!({}));
    editor.open();
    editor.ask("hi");
    let start = format!("[Working directory: {}]\n\nhi\n\n[Source receipt: ", editor.cwd.display());
    holds(&rig.prompts()[0], &[&start, r#""client":"test""#]);
    holds(&rig.transcript()[0]["runId"], &["acp-bridge:"]);
    holds(editor.ask("/status"), &["Project: repo", "State: idle"]);
    let commands = editor.bridge.take(|it| it["params"]["update"]["availableCommands"].is_array());
    let commands = valid::<acp::SessionNotification>(commands["params"].clone()).to_string();
    holds(&commands, &[r#""name":"status""#, "spawn|cancel"]);
    assert_eq!(commands.matches(r#""name":"acp""#).count(), 1);
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn files_and_images_reach_the_agent() {
    let rig = rig();
    let (_gateway, mut editor) = (rig.serve(), Editor::at_work(&rig, &[]));
    let image = json!({ "type": "image", "data": "iVBORw==", "mimeType": "image/png" });
    let prompt = editor.send(&json!([
        { "type": "text", "text": "compare" },
        { "type": "resource", "resource": { "uri": "file:///a.md", "text": "```\nx\n```" } },
        { "type": "resource_link", "name": "b", "uri": "file:///b" },
        image,
    ]));
    editor.reply(prompt);
    let text = "compare file:///a.md [b](file:///b)\n\nfile:///a.md:\n````\n```\nx\n```\n````";
    assert_eq!(
        rig.journal.params_of("session/prompt")[0]["prompt"],
        json!([{ "type": "text", "text": text }, image])
    );

    let blob = json!({ "uri": "file:///../c.bin", "blob": "/wA=" });
    let prompt = editor.send(&json!([{ "type": "resource", "resource": blob }]));
    editor.reply(prompt);
    let link = rig.journal.params_of("session/prompt")[1]["prompt"][1]["uri"].take();
    assert_eq!(std::fs::read(link.as_str().unwrap().replace("file://", "")).unwrap(), [0xff, 0]);
}

#[test]
fn what_cannot_be_taken_is_refused_and_the_bridge_goes_on() {
    let rig = rig();
    let (_gateway, mut editor) = (rig.serve(), Editor::at_work(&rig, &[]));
    let image = |kind: &str, data: &str| json!({ "type": "image", "mimeType": kind, "data": data });
    for (blocks, words) in [
        (json!([{ "type": "text", "text": " " }]), "empty"),
        (json!([{ "type": "audio", "mimeType": "audio/wav", "data": "" }]), "no audio"),
        (json!([image("image/png", "?")]), "not base64"),
        (json!(vec![image("image/png", "AAAA"); 11]), "10 files"),
        (json!([image("image/png", &"A".repeat(25 << 20))]), "25 MiB"),
    ] {
        let prompt = editor.send(&blocks);
        holds(editor.bridge.error(prompt), &["-32602", words]);
    }
    let bridge = &mut editor.bridge;
    bridge.process.send("not JSON\r\n");
    assert_eq!(bridge.refusal("session/set_mode", json!({}))["code"], -32601);
    holds(
        bridge.refusal("session/prompt", json!({ "sessionId": "x", "prompt": [] })),
        &["not open"],
    );
    holds(bridge.refusal("session/new", json!({ "cwd": "repo" })), &["absolute"]);
    holds(
        bridge.refusal("session/new", json!({ "cwd": "/", "mcpServers": [{}] })),
        &["acp.mcpServers"],
    );
    editor.cwd = rig.path("gone");
    editor.open();
    let prompt = editor.prompt("hi");
    holds(editor.bridge.error(prompt), &["Cannot work in", "gone"]);
    assert_eq!(rig.prompts(), [""; 0]);
}
