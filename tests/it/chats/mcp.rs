//! `drover mcp serve`.

use drover_testkit::agent::{Step, script};
use drover_testkit::chat::{Attached, Platform};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{DM, GROUP, OWNER, Office, STRANGER};
use crate::bridges::{Caller, lossy};
use crate::gateway::holds;
use crate::rig::Rig;

const MAIN: &str = "agent:main:main";

struct Host {
    server: Caller,
    abilities: Value,
    cursor: u64,
}

impl Host {
    fn start(rig: &Rig, flags: &[&str]) -> Self {
        let mut server = Caller::start(rig.command(&[&["mcp", "serve"], flags].concat()));
        let client = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        let abilities = server.call("initialize", hello)["capabilities"].take();
        server.write(json!({ "method": "notifications/initialized" }));
        Self { server, abilities, cursor: 0 }
    }

    #[track_caller]
    fn attempt(&mut self, tool: &str, arguments: &Value, is_error: bool) -> Value {
        let result =
            self.server.call("tools/call", json!({ "name": tool, "arguments": arguments }));
        assert_eq!(result["isError"], is_error, "{result:#}");
        result
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: &Value) -> Value {
        self.attempt(tool, arguments, false)["structuredContent"].take()
    }

    #[track_caller]
    fn refused(&mut self, tool: &str, arguments: &Value, words: &str) {
        holds(&self.attempt(tool, arguments, true)["content"][0]["text"], &[words]);
    }

    /// The next of this type, or of this role.
    #[track_caller]
    fn event(&mut self, kind: &str) -> Value {
        loop {
            let event =
                self.call("events_wait", &json!({ "after_cursor": self.cursor }))["event"].take();
            self.cursor = event["cursor"].as_u64().expect("an event in time");
            if event["type"] == kind || event["role"] == kind {
                return event;
            }
        }
    }
}

#[test]
fn conversations_are_listed_read_and_answered_on_their_own_route() {
    let office = Office::open(Platform::Telegram);
    office.ask(&DM, "first", "echo: first");
    office.ask(&GROUP, "second", "echo: second");
    office.gateway().link().ask("chatless", "hi");
    let mut host = Host::start(&office.rig, &[]);
    let mut keys = |filter: Value| {
        let found = host.call("conversations_list", &filter);
        found["conversations"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["sessionKey"].clone())
            .collect::<Vec<_>>()
    };
    let group = json!(format!("agent:main:telegram:group:{}", Platform::Telegram.chat_id(&GROUP)));
    assert_eq!(keys(json!({})), [group.clone(), json!(MAIN)]);
    assert_eq!(keys(json!({ "limit": 1, "channel": "Telegram" })), std::slice::from_ref(&group));
    assert_eq!(keys(json!({ "search": "main:main" })), [MAIN]);
    assert_eq!(keys(json!({ "channel": "slack" })), [""; 0]);
    let one = host.call("conversation_get", &json!({ "session_key": MAIN }))["conversation"].take();
    assert_eq!(
        json!([one["channel"], one["to"], one["derivedTitle"], one["lastMessagePreview"]]),
        json!(["telegram", Platform::Telegram.chat_id(&DM), "first", "echo: first"])
    );

    let sent = host.call("messages_send", &json!({ "session_key": group, "text": "**Done** <b>" }));
    assert_eq!(sent["result"]["deliveryStatus"]["status"], "sent");
    assert_eq!(office.chat.expect(&GROUP, "Done").text, "Done <b>");
    office.rig.record_notes(group.as_str().unwrap());
    let read =
        host.call("messages_read", &json!({ "session_key": group, "limit": 2 }))["messages"].take();
    assert_eq!(
        json!([read[0]["content"][0]["text"], read[1]["content"][0]["text"]]),
        json!(["echo: second", "**Done** <b>"])
    );
    assert_eq!(office.rig.prompts().len(), 3);

    for (tool, arguments, words) in [
        ("messages_send", json!({ "session_key": "chatless", "text": "x" }), "has no chat"),
        ("messages_send", json!({ "session_key": MAIN, "text": " " }), "Nothing was sent"),
        ("messages_send", json!({ "session_key": MAIN, "text": "x", "to": "3" }), "unknown field"),
        ("conversation_get", json!({}), "session_key"),
        ("conversations_list", json!({ "limit": 501 }), "1 to 500"),
        ("messages_read", json!({ "session_key": "nope" }), "not found"),
        ("messages_read", json!({ "session_key": MAIN, "limit": 201 }), "1 to 200"),
        ("events_wait", json!({ "timeout_ms": 300_001 }), "1 to 300000"),
        ("events_poll", json!({ "after_cursor": 99 }), "start again from 0"),
    ] {
        host.refused(tool, &arguments, words);
    }
    assert_eq!(host.server.refusal("tools/call", json!({ "name": "nope" }))["code"], -32602);
}

#[test]
fn only_new_messages_that_were_let_in_are_events_and_their_files_can_be_found() {
    let office = Office::open(Platform::Telegram);
    office.ask(&DM, "earlier", "echo: earlier");
    let mut host = Host::start(&office.rig, &[]);
    office.chat.say(STRANGER, &GROUP, "let me in");
    office.settle();
    let file =
        Attached { name: "a.txt".into(), media_type: "text/plain".into(), bytes: "héllo".into() };
    office.chat.attach(OWNER, &DM, "read it", file);
    let event = host.event("user");
    assert_eq!(
        json!([event["text"], event["sessionKey"], event["senderId"]]),
        json!(["read it", MAIN, "1"])
    );
    assert_eq!(host.event("assistant")["text"], "echo: read it");
    let pushed = host.server.incoming("notifications/claude/channel")["params"].take();
    assert_eq!(
        (&pushed["content"], &pushed["meta"]["message_id"]),
        (&event["text"], &event["messageId"])
    );

    let id =
        host.call("messages_read", &json!({ "session_key": MAIN }))["messages"][2]["id"].take();
    assert_eq!(id, event["messageId"]);
    let files = host.call("attachments_fetch", &json!({ "session_key": MAIN, "message_id": id }));
    assert_eq!(
        std::fs::read_to_string(files["attachments"][0]["media"]["path"].as_str().unwrap())
            .unwrap(),
        "héllo"
    );
    host.refused(
        "attachments_fetch",
        &json!({ "session_key": "other", "message_id": id }),
        "not found",
    );

    let polled = host.call("events_poll", &json!({ "limit": 1 }));
    assert_eq!((&polled["next_cursor"], &polled["events"][1]), (&json!(1), &Value::Null));
    let nothing =
        host.call("events_wait", &json!({ "session_key": "agent:main:other", "timeout_ms": 1 }));
    assert_eq!(nothing["event"], Value::Null);
    // A wait that is still open must not keep the server alive.
    host.server.send("tools/call", json!({ "name": "events_wait", "arguments": { "after_cursor": host.cursor, "timeout_ms": 300_000 } }));
    host.server.process.finish().ok();
}

#[test]
fn no_message_is_lost_or_doubled_by_a_dropped_link() {
    let office = Office::open(Platform::Telegram);
    office.ask(&DM, "earlier", "echo: earlier");
    let url = lossy(office.gateway(), &["senderId", "deliveryStatus"]);
    let mut host = Host::start(&office.rig, &["--url", &url, "--claude-channel-mode", "off"]);
    for word in ["one", "two"] {
        office.ask(&DM, word, "echo");
        assert_eq!(host.event("user")["text"], word);
    }
    host.refused(
        "messages_send",
        &json!({ "session_key": MAIN, "text": "once" }),
        "If messages_read shows",
    );
    office.settle();
    assert_eq!(office.chat.visible(&DM).iter().filter(|it| *it == "once").count(), 1);
    assert_eq!(
        (&host.abilities["experimental"], &host.server.backlog),
        (&Value::Null, &Vec::new())
    );
}

#[test]
fn a_gateway_that_is_down_is_an_error_and_no_silence() {
    let mut office = Office::open(Platform::Telegram);
    office.stop(Signal::TERM);
    let mut host = Host::start(&office.rig, &[]);
    for tool in ["conversations_list", "events_poll", "permissions_list_open"] {
        host.refused(tool, &json!({}), "`drover gateway` starts one");
    }
    office.start();
    let mut link = office.gateway().link();
    office.run(&DM, &[Step::write("note.txt")]);
    let id = link.event("plugin.approval.requested")["id"].take();
    assert_eq!(host.event("plugin_approval_requested")["raw"]["id"], id);
}

#[test]
fn a_turn_waits_for_the_clients_permission_if_its_token_may_give_that() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let token =
        rig.drover(&["gateway", "token", "create", "reader", "--scopes", "read"]).ok().stdout;
    let (mut host, mut reader, mut link) =
        (Host::start(&rig, &[]), Host::start(&rig, &["--token", token.trim()]), gateway.link());
    let run = link.chat("agent:scripted:x", &script(&[Step::write("note.txt")]));
    let id = host.event("plugin_approval_requested")["raw"]["id"].take();
    let open = host.call("permissions_list_open", &json!({}))["approvals"].take();
    assert_eq!(
        (&open[0]["id"], &open[0]["request"]["tool"]["diffs"][0]["new"]),
        (&id, &json!("new\n"))
    );

    let answer = json!({ "kind": "plugin", "id": id, "decision": "allow-once" });
    reader.refused("permissions_respond", &answer, "operator.approvals");
    reader.refused("messages_send", &json!({ "session_key": MAIN, "text": "x" }), "operator.write");
    host.refused("permissions_respond", &json!({ "id": id, "decision": "yes" }), "allow-once");
    host.call("permissions_respond", &answer);
    assert_eq!(link.reply(&run), "<allow_once>");
    assert_eq!(host.event("plugin_approval_resolved")["raw"]["decision"], "allow-once");
    host.refused("permissions_respond", &answer, "already resolved");
}
