//! Other people's clients on our bridges: `acpx` on `drover acp`, and the official TypeScript SDK on
//! `drover mcp serve`.

use std::collections::BTreeSet;

use drover_testkit::agent::{Step, script};
use drover_testkit::chat::{Attached, FakeChat, Place, Platform};
use drover_testkit::{Served, Watched, await_exit};
use serde_json::{Value, json};

use super::Scenario;
use super::lab::Lab;
use super::platforms::Stage;
use crate::isolation::{Scratch, descendants};

pub const PACKAGES: [&str; 2] = ["acpx@0.19.1", "@modelcontextprotocol/sdk@1.32.3"];

pub(super) const SCENARIOS: [Scenario<Stage>; 3] = [
    Scenario { name: "acpx: a reply, a write denied and one allowed", run: acpx_once },
    Scenario { name: "acpx: a session resumed, listed and cancelled", run: acpx_session },
    Scenario { name: "the MCP SDK calls every tool", run: every_tool },
];

const USER: u64 = 1;
const DM: Place = Place::direct(USER);

struct Desk<'a> {
    gateway: Served,
    scratch: Scratch,
    stage: &'a Stage,
}

impl<'a> Desk<'a> {
    fn new(stage: &'a Stage, channels: &Value) -> Self {
        let scratch = Scratch::new(&stage.peers).unwrap();
        let agents = json!({ "scripted": { "command": stage.built.scripted_agent } });
        let config = json!({ "acp": { "defaultAgent": "scripted", "agents": agents }, "channels": channels });
        scratch.write(".drover/drover.json5", &config.to_string());
        Self { gateway: scratch.serve(scratch.command(&stage.built.drover)), scratch, stage }
    }

    fn acpx(&self, args: &[&str]) -> Watched {
        let bridge = format!("'{}' acp --no-prefix-cwd", self.stage.built.drover.display());
        let mut command = self.scratch.command("acpx");
        command.args(["--agent", &bridge]).args(args);
        Watched::piped(command)
    }
}

fn acpx_once(stage: &Stage) {
    let desk = Desk::new(stage, &json!({}));
    assert_eq!(
        desk.acpx(&["--format", "quiet", "exec", "hi"]).finish().ok().stdout.trim(),
        "echo: hi"
    );
    let file = desk.scratch.repo().join("note.txt");
    let write = script(&[Step::write(file.to_str().unwrap())]);
    for (mode, answer) in [("--deny-all", "<reject_once>"), ("--approve-all", "<allow_once>")] {
        assert!(!file.exists());
        let run = desk.acpx(&[mode, "exec", &write]).finish();
        assert!(run.stdout.contains(answer), "{run:#?}");
    }
    assert_eq!(std::fs::read_to_string(file).unwrap(), "new\n");
}

fn acpx_session(stage: &Stage) {
    let desk = Desk::new(stage, &json!({}));
    let mut link = desk.gateway.link();
    let done = |args: &[&str]| desk.acpx(args).finish().ok().stdout;
    // With this, the process in which acpx keeps the bridge ends a second after each prompt.
    let prompt = |text: &str| desk.acpx(&["--ttl", "1", "--format", "quiet", "prompt", text]);
    let await_bridge_end = || {
        let gateway = desk.gateway.process().pid();
        let spared: Vec<_> =
            descendants(gateway).iter().map(|it| it.pid).chain([gateway]).collect();
        Lab::processes()
            .iter()
            .map(|it| it.pid)
            .filter(|pid| !spared.contains(pid))
            .for_each(await_exit);
    };
    done(&["sessions", "new"]);
    assert_eq!(prompt("quince").finish().ok().stdout.trim(), "echo: quince");
    await_bridge_end();
    assert_eq!(prompt(&script(&[Step::Recall])).finish().ok().stdout.trim(), "quince");
    let key = link.call("sessions.list", json!({}))["sessions"][0]["key"].take();
    let listed = done(&["sessions", "list"]);
    assert!(listed.contains(key.as_str().unwrap()) && listed.contains("quince"), "{listed}");

    await_bridge_end();
    let held = prompt(&script(&[Step::say("held"), Step::AwaitCancel]));
    let run = link.event_where("chat", |it| it["deltaText"] == "held")["runId"].take();
    done(&["cancel"]);
    assert_eq!(link.ending(run.as_str().unwrap())["state"], "aborted");
    held.finish().ok();
    await_bridge_end();
    done(&["sessions", "close"]);
}

fn every_tool(stage: &Stage) {
    let chat = FakeChat::start(Platform::Telegram);
    let mut account = chat.config();
    (account["dmPolicy"], account["allowFrom"]) =
        (json!("allowlist"), json!([chat.platform.user_id(USER)]));
    let desk = Desk::new(stage, &json!({ "telegram": account }));
    desk.gateway.process().expect_in_log("channel connected");

    let mut node = desk.scratch.command("node");
    node.args(["--input-type=module", "--eval", include_str!("mcp-host.mjs")]);
    node.arg(&stage.built.drover).current_dir(stage.peers.folder());
    let mut host = Watched::piped(node);
    let mut uncalled: BTreeSet<String> = serde_json::from_str(&host.next_line()).unwrap();
    assert_eq!(uncalled.len(), 9);
    let mut call = |name: &str, arguments: Value| {
        uncalled.remove(name);
        host.send(format!("{}\n", json!({ "name": name, "arguments": arguments })));
        let mut result: Value = host.next_line().parse().unwrap();
        assert_eq!(result["isError"], false, "{result:#}");
        result["structuredContent"].take()
    };

    let file =
        Attached { name: "a.txt".into(), media_type: "text/plain".into(), bytes: "hello".into() };
    chat.attach(USER, &DM, "read it", file);
    let event = call("events_wait", json!({ "timeout_ms": 60_000 }))["event"].take();
    assert_eq!(event["text"], "read it");
    chat.expect(&DM, "echo: read it");
    let key = call("conversations_list", json!({ "channel": "telegram" }))["conversations"][0]["sessionKey"].take();
    let conversation =
        call("conversation_get", json!({ "session_key": key }))["conversation"].take();
    assert_eq!(conversation["to"], chat.platform.chat_id(&DM));
    let id = call("messages_read", json!({ "session_key": key, "limit": 5 }))["messages"][0]["id"]
        .take();
    let files = call("attachments_fetch", json!({ "session_key": key, "message_id": id }));
    assert_eq!(files["attachments"][0]["media"]["sizeBytes"], 5);
    call("messages_send", json!({ "session_key": key, "text": "From the SDK" }));
    chat.expect(&DM, "From the SDK");

    let mut link = desk.gateway.link();
    chat.say(USER, &DM, &script(&[Step::write("note.txt")]));
    link.event("plugin.approval.requested");
    let id = call("permissions_list_open", json!({}))["approvals"][0]["id"].take();
    call("permissions_respond", json!({ "kind": "plugin", "id": id, "decision": "allow-once" }));
    chat.expect(&DM, "<allow_once>");
    assert_eq!(call("events_poll", json!({ "after_cursor": 0 }))["events"][0], event);

    assert_eq!(uncalled, BTreeSet::new());
    assert_eq!(host.finish().ok().stderr, "");
}
