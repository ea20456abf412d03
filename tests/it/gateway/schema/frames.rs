//! Every method is called and every event is caused on a real gateway, and each frame is held to the schema.

use std::collections::BTreeSet;

use drover_testkit::agent::{Controls, Profile, Step, script};
use drover_testkit::chat::{FakeChat, Place, Platform, Trouble};
use drover_testkit::model::Move;
use drover_testkit::{GatewayClient, Served};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::bridges::prompts::busy_turn;
use crate::gateway::devices::Browser;
use crate::gateway::{KEY, hold, turn};
use crate::native::{Bench, MAIN};
use crate::rig::Rig;

/// The schema, and which of its parts have been seen to hold.
struct Check {
    schema: Value,
    compiler: boon::Compiler,
    compiled: boon::Schemas,
    seen: BTreeSet<String>,
}

impl Check {
    fn new() -> Self {
        let schema = drover_protocol::schema();
        let mut compiler = boon::Compiler::new();
        compiler.add_resource("urn:drover:protocol", schema.clone()).unwrap();
        Self { schema, compiler, compiled: boon::Schemas::new(), seen: BTreeSet::new() }
    }

    fn validate(&mut self, part: &str, value: &Value) -> Result<(), String> {
        let location = format!("urn:drover:protocol#/{part}");
        let root = self.compiler.compile(&location, &mut self.compiled).unwrap();
        self.seen.insert(part.to_owned());
        self.compiled.validate(value, root).map_err(|error| format!("{part}: {error:#}\n{value:#}"))
    }

    #[track_caller]
    fn holds(&mut self, part: &str, value: &Value) {
        self.validate(part, value).unwrap_or_else(|fault| panic!("{fault}"));
    }

    fn connect(&mut self, gateway: &Served, caps: &[&str]) -> GatewayClient {
        let client = GatewayClient::connect(&gateway.url, &gateway.token, caps);
        self.holds("methods/connect/params", &GatewayClient::greeting(&gateway.token));
        self.holds("methods/connect/response", &client.hello);
        client
    }

    /// Returns the last of so many answers.
    #[track_caller]
    fn exchange(
        &mut self,
        client: &mut GatewayClient,
        method: &str,
        params: Value,
        answers: usize,
    ) -> Value {
        self.holds(&format!("methods/{method}/params"), &params);
        let id = client.send(method, params);
        let mut payload = Value::Null;
        for _ in 0..answers {
            payload = client.payload(&id);
            self.holds(&format!("methods/{method}/response"), &payload);
        }
        payload
    }

    #[track_caller]
    fn call(&mut self, client: &mut GatewayClient, method: &str, params: Value) -> Value {
        self.exchange(client, method, params, 1)
    }

    /// Stops the gateway, and checks every event that these clients got and have not taken.
    fn finish(&mut self, gateway: Served, clients: impl IntoIterator<Item = GatewayClient>) {
        gateway.end(Signal::TERM).ok();
        for mut client in clients {
            client.closed();
            for frame in client.backlog.iter().filter(|it| it["type"] == "event") {
                self.holds(
                    &format!("events/{}", frame["event"].as_str().unwrap()),
                    &frame["payload"],
                );
            }
        }
    }
}

#[test]
fn every_method_and_event_of_a_real_gateway_is_valid() {
    let mut check = Check::new();
    sessions_and_runs(&mut check);
    chats(&mut check);
    tasks(&mut check);
    the_page(&mut check);
    shutdowns(&mut check);

    let names = |part: &str| check.schema[part].as_object().unwrap().keys();
    let methods = names("methods").map(|name| format!("methods/{name}/response"));
    let all = methods.chain(names("events").map(|name| format!("events/{name}")));
    // A tick takes 30 s to come.
    let unseen: Vec<_> = all.filter(|it| !check.seen.contains(it) && it != "events/tick").collect();
    assert_eq!(unseen, [""; 0]);

    let event =
        json!({ "runId": "r", "sessionKey": KEY, "agentId": null, "seq": 1, "state": "final" });
    assert!(check.validate("events/chat", &event).is_err_and(|it| it.contains("stopReason")));
    assert!(check.validate("methods/health/params", &json!({ "extra": 1 })).is_err());
}

fn sessions_and_runs(check: &mut Check) {
    let rig = Rig::with(Profile { controls: Controls::ConfigOptions, ..Profile::default() });
    assert!(
        rig.outside("git").args(["init", "-q"]).arg(rig.path("repo")).status().unwrap().success()
    );
    rig.configure(json!({ "acp": { "cwd": rig.path("repo") } }));
    let gateway = rig.serve();
    let (mut socket, _) = tokio_tungstenite::tungstenite::connect(&gateway.url).unwrap();
    let challenge: Value = socket.read().unwrap().to_text().unwrap().parse().unwrap();
    check.holds("events/connect.challenge", &challenge["payload"]);
    let mut listener = check.connect(&gateway, &["tool-events", "approvals"]);
    let mut watcher = check.connect(&gateway, &["session-watch"]);
    let mut caller = check.connect(&gateway, &["own-runs"]);
    let client = &mut gateway.link();
    let session = json!({ "sessionKey": KEY });
    check.call(&mut watcher, "sessions.watch", session.clone());

    let work = [busy_turn(), vec![Step::Shell("echo x >a.png".into()), Step::say("done")]].concat();
    check.exchange(&mut caller, "agent", turn("work", KEY, &script(&work)), 2);
    let asking =
        script(&[Step::write("note.txt"), Step::Fail(json!({ "code": 1, "message": "no" }))]);
    check.call(client, "chat.send", turn("ask", KEY, &asking));
    let id = client.event("plugin.approval.requested")["id"].take();
    check.call(client, "plugin.approval.list", json!({}));
    check.call(client, "agent.wait", json!({ "runId": "ask", "timeoutMs": 0 }));
    check.call(client, "plugin.approval.resolve", json!({ "id": id, "decision": "deny" }));
    check.call(client, "plugin.approval.waitDecision", json!({ "id": id }));
    check.call(client, "agent.wait", json!({ "runId": "ask" }));
    hold(client, KEY, Step::AwaitCancel);
    assert_ne!(check.call(&mut watcher, "sessions.watch", session.clone())["runs"], json!([]));
    check.call(client, "chat.abort", session.clone());

    let request = json!({ "title": "t", "description": "d", "pluginId": "p", "twoPhase": true, "timeoutMs": 1 });
    check.exchange(client, "plugin.approval.request", request, 2);
    let question = json!({ "questionId": "q", "header": "h", "question": "Which?" });
    let id =
        check.call(client, "question.request", json!({ "questions": [question] }))["id"].take();
    check.call(client, "question.list", json!({}));
    check.call(client, "question.waitAnswer", json!({ "id": id, "timeoutMs": 0 }));
    check.call(
        client,
        "question.resolve",
        json!({ "id": id, "answers": { "answers": { "q": ["A"] } } }),
    );

    rig.record_notes(KEY);
    let history = check.call(client, "chat.history", session.clone());
    let kinds = history["messages"].as_array().unwrap().iter().filter_map(|it| it["kind"].as_str());
    assert_eq!(
        Vec::from_iter(kinds.collect::<BTreeSet<_>>()),
        ["changes", "command", "decision", "notice", "plan", "problem"]
    );
    assert_eq!(
        check.call(client, "sessions.diff", session.clone())["diff"]["filePatches"][0]["path"],
        "a.png"
    );
    let created = check.call(client, "sessions.create", json!({ "agentId": "scripted" }));
    for (method, params) in [
        ("sessions.get", session),
        (
            "chat.message",
            json!({ "sessionKey": KEY, "position": history["messages"][0]["position"] }),
        ),
        ("sessions.list", json!({ "includeDerivedTitles": true, "includeActivity": true })),
        ("sessions.resolve", json!({ "key": KEY })),
        ("sessions.image", json!({ "sessionKey": KEY, "path": "a.png" })),
        (
            "sessions.setOption",
            json!({ "sessionKey": created["key"], "option": "model", "value": "small" }),
        ),
        ("sessions.reset", json!({ "key": KEY })),
        ("auth.ticket", json!({ "token": gateway.token })),
    ] {
        check.call(client, method, params);
    }
    for method in
        ["agents.list", "agents.startable", "commands.list", "health", "status", "doctor.run"]
    {
        check.call(client, method, json!({}));
    }
    check.holds("error", &client.refusal("sessions.resolve", json!({ "label": "none" })));
    // The gateway has a handler for exactly the methods that the protocol names.
    let named: Vec<_> =
        check.schema["methods"].as_object().unwrap().keys().filter(|it| *it != "connect").collect();
    assert_eq!(listener.hello["features"]["methods"].take(), json!(named));
    check.finish(gateway, [listener, watcher, caller]);
}

fn chats(check: &mut Check) {
    let (rig, chat, dm) = (Rig::new(), FakeChat::start(Platform::Telegram), Place::direct(1));
    rig.configure(
        json!({ "channels": { "telegram": chat.config() }, "acp": { "defaultAgent": "scripted" } }),
    );
    let gateway = rig.serve().connected();
    let client = &mut gateway.link();
    let listener = check.connect(&gateway, &["tool-events"]);
    chat.ask(1, &dm, "hello", "drover pairing approve");
    let code = check.call(client, "pairing.list", json!({}))["requests"][0]["code"].take();
    check.call(client, "pairing.approve", json!({ "code": code }));
    chat.expect(&dm, "You are in");
    chat.ask(1, &dm, "hi", "echo: hi");
    let message = check.call(client, "messages.wait", json!({ "after": 0 }))["messages"][0].take();
    let key = &message["route"]["sessionKey"];
    check.call(
        client,
        "messages.attachments",
        json!({ "sessionKey": key, "runId": message["runId"] }),
    );
    check.call(client, "routes.list", json!({}));
    check.call(client, "channels.status", json!({}));
    check.call(client, "routes.send", json!({ "sessionKey": key, "message": "Sent" }));

    for text in ["Retried", "Discarded"] {
        chat.trouble(text, Trouble::Refuse, 1);
        check.call(client, "routes.send", json!({ "sessionKey": key, "message": text }));
    }
    let first = check.call(client, "deliveries.list", json!({ "limit": 1 }));
    let second =
        check.call(client, "deliveries.list", json!({ "limit": 1, "offset": first["nextOffset"] }));
    assert_eq!(
        (&second["deliveries"][0]["text"], &second["nextOffset"]),
        (&json!("Discarded"), &Value::Null)
    );
    check.call(client, "deliveries.retry", json!({ "id": first["deliveries"][0]["id"] }));
    check.call(client, "deliveries.discard", json!({ "id": second["deliveries"][0]["id"] }));
    let person = json!({ "channel": "telegram", "accountId": "default", "id": "1" });
    check.call(client, "pairing.remove", person);
    check.finish(gateway, [listener]);
}

fn the_page(check: &mut Check) {
    let rig = Rig::new();
    crate::worktrees::make_repository(&rig);
    let gateway = rig.serve();
    let watcher = check.connect(&gateway, &["session-watch"]);
    let page = &mut Browser::log_in(&gateway, &gateway.token).connect(&gateway);
    let work = script(&[Step::Shell("echo x >one; echo x >two".into())]);
    let start = json!({ "agentId": "scripted", "cwd": rig.path("repo"), "worktree": true, "message": work, "idempotencyKey": "r" });
    let key = check.call(page, "sessions.create", start)["key"].take();
    page.call("agent.wait", json!({ "runId": "r" }));
    let worktree = check.call(page, "worktrees.list", json!({}))["worktrees"][0]["name"].take();
    let other =
        Browser::log_in(&gateway, &gateway.token).connect(&gateway).hello["auth"]["device"].take();
    for (method, params) in [
        ("sessions.search", json!({ "words": "repo" })),
        ("sessions.look", json!({ "sessionKey": key })),
        ("sessions.rename", json!({ "sessionKey": key, "label": "New" })),
        ("sessions.undoFile", json!({ "sessionKey": key, "paths": ["one"] })),
        ("worktrees.discard", json!({ "name": worktree })),
        ("worktrees.list", json!({})),
        ("worktrees.restore", json!({ "name": worktree })),
        ("worktrees.merge", json!({ "name": worktree })),
        ("projects.complete", json!({ "path": "/" })),
        ("push.subscribe", json!({ "subscription": null })),
        ("devices.revoke", json!({ "name": other })),
        ("jobs.add", json!({ "name": "n", "every": "1d", "message": "hi", "agent": "scripted" })),
        ("jobs.edit", json!({ "id": "n", "edit": { "permissions": "approve-all" } })),
        ("jobs.run", json!({ "id": "n", "idempotencyKey": "now" })),
        ("jobs.list", json!({})),
        ("jobs.runs", json!({ "id": "n" })),
        ("jobs.remove", json!({ "id": "n" })),
        ("jobs.reload", json!({})),
        ("usage.report", json!({ "since": "30d", "by": "agent" })),
    ] {
        check.call(page, method, params);
    }
    for method in ["sessions.markRead", "projects.list", "devices.link", "devices.list", "push.key"]
    {
        check.call(page, method, json!({}));
    }
    check.finish(gateway, [watcher]);
}

fn shutdowns(check: &mut Check) {
    for method in ["gateway.stop", "gateway.restart"] {
        let rig = Rig::new();
        let gateway = rig.serve();
        check.call(&mut gateway.link(), method, json!({}));
        gateway.process().expect_err("gateway stopped");
        if method == "gateway.restart" {
            gateway.process().expect_err("gateway ready");
        }
    }
}

fn tasks(check: &mut Check) {
    let bench = Bench::new();
    let gateway = bench.serve();
    let client = &mut gateway.link();
    let listener = check.connect(&gateway, &["tool-events"]);
    let task = bench.model.script([Move::Linger("busy".into())]);
    client.ask(MAIN, &bench.model.script([Move::call("sessions_spawn", json!({ "task": task }))]));
    client.ask(MAIN, "/btw why?");
    let summary = check.call(client, "status", json!({}))["tasks"].take();
    assert_eq!(
        json!([summary["total"], summary["active"], summary["byRuntime"]]),
        json!([1, 1, { "subagent": 1 }])
    );
    let id = check.call(client, "tasks.list", json!({}))["tasks"][0]["taskId"].take();
    check.call(client, "tasks.cancel", json!({ "taskId": id }));
    client.event_where("task", |it| it["task"]["status"] == "cancelled");
    check.finish(gateway, [listener]);
}
