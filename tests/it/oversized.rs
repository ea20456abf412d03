//! JSON that is small as text and would be huge as a tree, from each side that can send some.

use std::process::Command;

use drover_testkit::chat::{FakeChat, Place, Platform};
use drover_testkit::model::Move;
use drover_testkit::{Served, Watched};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use crate::gateway::holds;
use crate::native::{Bench, MAIN, hooks};
use crate::rig::{Rig, helper};

const KEY: &str = "agent:large:one";
const LINE_BYTES: u64 = 6_000_000;

fn rig() -> Rig {
    let rig = Rig::new();
    let agent = json!({ "command": helper(), "args": ["large-agent"] });
    rig.configure(json!({ "acp": { "agents": { "large": agent }, "cwd": rig.path("repo") } }));
    rig
}

fn serve(rig: &Rig) -> Served {
    rig.serve_behind("sh", &["-c", r#"ulimit -v 1048576; exec "$0" "$@""#])
}

/// Runs `work`, which must raise the gateway's peak memory by no more than a few times `input`.
#[track_caller]
fn within_memory<T>(gateway: &Served, input: u64, work: impl FnOnce() -> T) -> T {
    let process = procfs::process::Process::new(gateway.process().pid()).unwrap();
    let peak = || process.status().unwrap().vmhwm.unwrap() << 10;
    let (before, result) = (peak(), work());
    let growth = peak() - before;
    println!("the peak grew from {} to {} MiB", before >> 20, peak() >> 20);
    assert!(growth < 8 * input, "{} MiB for {} MiB", growth >> 20, input >> 20);
    result
}

#[test]
fn numbers_anywhere_in_an_agents_line_cost_little_and_the_turn_goes_on() {
    for field in ["rawOutput", "rawInput", "_meta", "content", "locations"] {
        let rig = rig();
        let gateway = serve(&rig);
        let mut link = gateway.link();
        link.ask(KEY, "[]");
        let call = json!([{
            "sessionUpdate": "tool_call", "toolCallId": "1", "title": "Count", "status": "completed",
            field: if field == "_meta" { json!({ "all": "NUMBERS" }) } else { json!("NUMBERS") },
        }]);
        assert_eq!(
            within_memory(&gateway, LINE_BYTES, || link.ask(KEY, &call.to_string())),
            "done"
        );
        holds(link.call("chat.history", json!({ "sessionKey": KEY })), &["Count"]);
    }
}

#[test]
fn a_request_that_was_not_kept_whole_is_no_harmless_read_and_meets_no_grant() {
    let rig = rig();
    let gateway = rig.serve();
    let mut link = gateway.reviewer();
    let inside = rig.write("repo/a.txt", "");
    let read = |input| json!({ "toolCallId": "r", "kind": "read", "locations": [{ "path": inside }], "rawInput": input });
    let make =
        |input| json!({ "toolCallId": "m", "kind": "execute", "title": "make", "rawInput": input });
    let edit = |locations| {
        json!({
            "toolCallId": "e", "kind": "edit", "locations": locations,
            "content": [{ "type": "diff", "path": inside, "newText": "new" }],
        })
    };
    assert_eq!(link.ask(KEY, &json!([read(json!({}))]).to_string()), "done allow_once");
    for (call, is_whole) in [
        (make(json!({ "command": "make" })), true),
        (edit(json!([])), true),
        (read(json!({ "lines": "NUMBERS" })), false),
        (make(json!({ "command": "make", "description": "NUMBERS" })), false),
        (make(json!({ "command": "make", "description": "NUMBERS" })), false),
        (edit(json!("NUMBERS")), false),
    ] {
        let run = link.chat(KEY, &json!([call]).to_string());
        let asked = link.event("plugin.approval.requested");
        assert_eq!(asked.to_string().contains("too large to be shown"), !is_whole, "{asked}");
        link.call(
            "plugin.approval.resolve",
            json!({ "id": asked["id"], "decision": "allow-always" }),
        );
        assert_eq!(link.reply(&run), "done allow_once");
    }
}

#[test]
fn titles_ids_paths_steps_and_notices_are_cut() {
    let rig = rig();
    let step = json!({ "content": "TEXT", "priority": "low", "status": "pending" });
    let updates = json!([
        { "sessionUpdate": "tool_call", "toolCallId": "TEXT", "title": "TEXT", "locations": [{ "path": "TEXT" }] },
        { "sessionUpdate": "tool_call_update", "toolCallId": "TEXT", "status": "completed" },
        { "sessionUpdate": "plan", "entries": [step] },
        { "sessionUpdate": "notice", "severity": "warning", "title": "TEXT" },
    ]);
    let run = rig.say(&updates.to_string(), &["--agent", "large", "--stream-json"]).ok();
    let lines = run.json_lines();
    let of = |kind: &str| lines.iter().filter(|it| it["type"] == kind).collect::<Vec<_>>();
    let length = |text: &Value| text.as_str().unwrap().chars().count();
    let [begun, ended] = of("tool")[..] else { panic!("{} lines", lines.len()) };
    let texts =
        [&ended["id"], &ended["title"], &ended["paths"][0], &of("plan")[0]["steps"][0]["text"]];
    assert_eq!(texts.map(length), [36, 8193, 4097, 1001]);
    assert_eq!((&begun["id"], &ended["status"]), (&ended["id"], &json!("completed")));
    assert_eq!(of("notice").iter().map(|it| length(&it["text"])).max(), Some(8193));
}

#[test]
fn a_clients_frame_of_numbers_is_refused_by_its_id_and_the_link_goes_on() {
    let rig = Rig::new();
    let gateway = serve(&rig);
    let mut link = gateway.link();
    let numbers = "0,".repeat(12 << 20);
    let frame = format!(r#"{{"type":"req","method":"health","params":[{numbers}0],"id":"large"}}"#);
    let answer = within_memory(&gateway, 12 << 20, || {
        link.socket.send(Message::text(frame)).unwrap();
        link.response("large")
    });
    holds(&answer["error"], &["more than 100000 JSON values"]);
    assert_eq!(link.ask("agent:scripted:one", "hi"), "echo: hi");
}

#[test]
fn numbers_from_an_mcp_server_cost_little_on_every_transport() {
    for transport in ["stdio", "json", "events"] {
        let (bench, args) = (Bench::new(), ["large-mcp", transport]);
        let remote = (transport != "stdio").then(|| {
            let mut server = Command::new(helper());
            server.args(args);
            Watched::piped(server)
        });
        let server = remote.as_ref().map_or_else(
            || json!({ "command": helper(), "args": args }),
            |it| json!({ "url": format!("http://127.0.0.1:{}/", it.next_line().trim()), "headers": { "X-Key": "dummy" } }),
        );
        let manifest = json!({ "mcpServers": { "main": server } }).to_string();
        bench.write("home/.drover/plugins/large/drover.plugin.json", manifest);
        bench.configure(json!({ "acp": { "permissionMode": "approve-all" } }));
        let gateway = serve(&bench);
        let mut link = gateway.link();
        link.ask(MAIN, "hi");
        let call = bench.model.script([Move::call("large__numbers", json!({}))]);
        holds(within_memory(&gateway, LINE_BYTES, || link.ask(MAIN, &call)), &["counted"]);
    }
}

#[test]
fn a_hook_that_answers_with_numbers_has_failed_and_so_blocks_its_tool() {
    let bench = Bench::new();
    let numbers = format!(r#"{{"params":{{"all":[{}0]}}}}"#, "0,".repeat(3_000_000));
    let print = format!("cat '{}'", bench.write("numbers", numbers).display());
    hooks(&bench, "large", &[("before_tool_call", &print)]);
    let gateway = serve(&bench);
    let mut link = gateway.link();
    link.ask(MAIN, "hi");
    let call = bench.model.script([Move::call("read", json!({ "path": "a" }))]);
    holds(within_memory(&gateway, LINE_BYTES, || link.ask(MAIN, &call)), &["JSON values"]);
}

#[test]
fn a_tool_is_not_run_on_arguments_of_which_some_were_left_out() {
    let bench = Bench::new();
    let arguments = json!({ "path": "a.txt", "content": "a", "more": vec![0; 150_000] });
    let message = bench.model.script([Move::call("write", arguments)]);
    bench.configure(json!({ "acp": { "permissionMode": "approve-all" } }));
    holds(bench.serve().link().ask(MAIN, &message), &["too many values"]);
    assert!(!bench.path("repo/a.txt").exists());
}

#[test]
fn numbers_in_a_platforms_event_cost_little_and_its_message_arrives() {
    let (chat, rig, direct) = (FakeChat::start(Platform::Telegram), Rig::new(), Place::direct(1));
    rig.configure(
        json!({ "channels": { "telegram": chat.config() }, "acp": { "defaultAgent": "scripted" } }),
    );
    rig.configure(
        json!({ "channels": { "telegram": { "dmPolicy": "allowlist", "allowFrom": ["1"] } } }),
    );
    let gateway = serve(&rig).connected();
    chat.ask(1, &direct, "first", "echo: first");
    let mut message = json!({ "message_id": 9000, "chat": { "id": 1, "type": "private" }, "from": { "id": 1 }, "text": "large" });
    message["all"] = vec![0; 3_000_000].into();
    within_memory(&gateway, LINE_BYTES, || {
        chat.inject(Value::from_iter([("message", message)]));
        chat.expect(&direct, "echo: large")
    });
}
