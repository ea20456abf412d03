//! What the web page needs of the gateway. The page itself is tested in a browser, under `page/test`.

use drover_testkit::agent::Step;
use drover_testkit::chat::{FakeChat, Place, Platform, Trouble};
use drover_testkit::model::Move;
use drover_testkit::{GatewayClient, Watched, http_get, http_whole};
use serde_json::json;

use super::{KEY, hold, holds, token};
use crate::native::{Bench, MAIN};
use crate::rig::Rig;

#[test]
fn a_file_of_the_page_comes_with_its_type_compressed_and_not_again_while_it_is_the_same() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let get = |path: &str, header: &str| {
        http_whole(gateway.address(), &format!("GET {path} HTTP/1.0\r\n{header}\r\n\r\n")).unwrap()
    };
    let (_, head, plain) = get("/main.js", "Accept: */*");
    assert_eq!(plain, include_str!("../../../page/src/main.js"));
    holds(&head, &["content-type: text/javascript"]);
    holds(get("/main.js", "Accept-Encoding: br, gzip").1, &["content-encoding: gzip"]);
    let etag = head.lines().find_map(|it| it.strip_prefix("etag: ")).unwrap();
    let again = ["/main.js", "/app.js"].map(|it| get(it, &format!("If-None-Match: {etag}")).0);
    assert_eq!(again, [304, 200]);
    assert_eq!(http_get(gateway.address(), "/../Cargo.toml").unwrap().0, 404);
}

#[test]
fn the_browser_is_given_a_private_file_and_no_secret() {
    let rig = Rig::new();
    let (gateway, fifo) = (rig.serve(), rig.fifo());
    rig.program("bin/xdg-open", &format!("#!/bin/sh\necho \"$*\" > '{}'\n", fifo.display()));
    let mut command = rig.command(&["dashboard"]);
    command.env("DISPLAY", ":0");
    let link = Watched::piped(command).finish().ok().stdout;
    let file = std::path::PathBuf::from(rig.read("gate").trim());
    assert_eq!(
        std::os::unix::fs::PermissionsExt::mode(&file.metadata().unwrap().permissions()) & 0o077,
        0
    );
    holds(std::fs::read_to_string(file).unwrap(), &[link.split('&').next().unwrap()]);
    assert!(!link.contains(&gateway.token));
}

#[test]
fn a_ticket_gives_no_more_than_its_makers_token_and_dies_with_it() {
    let rig = Rig::new();
    let (gateway, reader) = (rig.serve(), token(&rig, "reader", "read"));
    let mut link = GatewayClient::connect(&gateway.url, &reader, &[]);
    holds(
        link.refusal("auth.ticket", json!({ "token": gateway.token })),
        &["only for the token of this connection"],
    );
    let [first, second] = [(); 2].map(|()| {
        link.call("auth.ticket", json!({ "token": reader }))["ticket"].as_str().unwrap().to_owned()
    });
    let mut page = GatewayClient::connect(&gateway.url, &first, &[]);
    for method in [
        "sessions.create",
        "sessions.setOption",
        "sessions.image",
        "tasks.cancel",
        "pairing.list",
        "pairing.approve",
        "deliveries.retry",
        "deliveries.discard",
        "sessions.markRead",
        "sessions.rename",
        "sessions.undoFile",
        "projects.list",
        "projects.complete",
        "worktrees.list",
        "worktrees.merge",
        "devices.revoke",
        "pairing.remove",
        "jobs.list",
        "jobs.add",
        "jobs.edit",
        "jobs.remove",
        "jobs.run",
        "jobs.runs",
        "jobs.reload",
        "usage.report",
    ] {
        holds(page.refusal(method, json!({})), &["MISSING_SCOPE"]);
    }
    rig.drover(&["gateway", "token", "revoke", "reader"]).ok();
    holds(
        GatewayClient::open(&gateway.url).refusal("connect", GatewayClient::greeting(&second)),
        &["AUTH_TOKEN_MISMATCH"],
    );
}

#[test]
fn a_watcher_who_comes_in_mid_turn_gets_what_was_and_then_what_follows() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let (mut link, mut watcher) =
        (gateway.link(), GatewayClient::connect(&gateway.url, &gateway.token, &["session-watch"]));
    let run = hold(&mut link, KEY, Step::AwaitCancel);
    let snapshot = watcher.call("sessions.watch", json!({ "sessionKey": KEY }));
    assert_eq!(
        [&snapshot["runs"][0]["runId"], &snapshot["runs"][0]["steps"]],
        [&json!(run), &json!([{ "type": "text", "text": "held " }])]
    );
    link.ask("agent:scripted:other", "not for the watcher");
    link.call("chat.abort", json!({ "sessionKey": KEY }));
    let next = watcher.event("session.step");
    assert_eq!(
        [&next["runId"], &next["step"]["type"], &next["step"]["reply"]],
        [run.as_str(), "ended", "held "]
    );
}

#[test]
fn a_message_for_a_closed_or_replaced_session_starts_no_other() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    link.ask(KEY, "hi");
    let id = link.call("chat.history", json!({ "sessionKey": KEY }))["sessionId"].take();
    let send = |run: &str| json!({ "sessionKey": KEY, "sessionId": id, "message": "/new", "idempotencyKey": run });
    link.call("chat.send", send("first"));
    link.reply("first");
    assert_eq!(link.call("chat.send", send("first"))["status"], "ok");
    holds(link.refusal("chat.send", send("second")), &["closed or replaced"]);

    let key = link.call("sessions.create", json!({ "agentId": "scripted" }))["key"].take();
    link.ask(key.as_str().unwrap(), "/acp close");
    link.call("chat.send", json!({ "sessionKey": key, "message": "hi", "idempotencyKey": "late" }));
    assert_eq!(link.call("agent.wait", json!({ "runId": "late" }))["status"], "error");
    let option = json!({ "sessionKey": key, "option": "model", "value": "large" });
    holds(link.refusal("sessions.setOption", option), &["Unable to resolve"]);
    assert_eq!(link.call("sessions.list", json!({}))["totalCount"], 1);
}

#[test]
fn a_turn_is_unread_unless_it_was_stopped_or_watched_and_only_an_owner_reads_it() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let is_unread = |link: &mut GatewayClient| {
        link.call("chat.history", json!({ "sessionKey": KEY }))["sessionInfo"]["overview"]["isUnread"]
            == true
    };
    let look = json!({ "sessionKey": KEY });
    link.ask(KEY, "hi");
    super::guest(&rig, &gateway).call("sessions.look", look.clone());
    assert!(is_unread(&mut link));
    link.call("sessions.look", look.clone());
    assert!(!is_unread(&mut link));

    let run = hold(&mut link, KEY, Step::AwaitCancel);
    link.call("chat.abort", look);
    link.ending(&run);
    assert!(!is_unread(&mut link));
    link.call(
        "agent",
        json!({ "sessionKey": KEY, "message": "hi", "idempotencyKey": "seen", "attended": true }),
    );
    link.call("agent.wait", json!({ "runId": "seen" }));
    assert!(!is_unread(&mut link));
}

#[test]
fn a_start_that_is_repeated_gives_one_session_and_one_prompt() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let params = json!({ "agentId": "scripted", "message": "once", "idempotencyKey": "first", "label": "Mine" });
    // As a try that its gateway did not outlast.
    link.call(
        "sessions.create",
        json!({ "agentId": "scripted", "idempotencyKey": "early", "label": "Early" }),
    );
    link.call("sessions.create", json!({ "agentId": "scripted", "idempotencyKey": "early", "label": "Early", "message": "late" }));
    link.call("agent.wait", json!({ "runId": "early" }));
    let calls = [(); 2].map(|()| link.send("sessions.create", params.clone()));
    let [first, second] = calls.map(|id| link.payload(&id)["key"].take());
    link.call("agent.wait", json!({ "runId": "first" }));
    assert_eq!((first, rig.sessions().len(), rig.prompts().len()), (second, 2, 2));
}

#[test]
fn tasks_are_listed_and_cancelled() {
    let bench = Bench::new();
    let gateway = bench.serve();
    let mut link = gateway.link();
    let task = bench.model.script([Move::Linger("busy".into())]);
    link.ask(MAIN, &bench.model.script([Move::call("sessions_spawn", json!({ "task": task }))]));
    let id = link.call("tasks.list", json!({}))["tasks"][0]["taskId"].take();
    assert_eq!(link.call("tasks.cancel", json!({ "taskId": id })), json!({ "cancelled": true }));
    link.event_where("task", |it| it["task"]["status"] == "cancelled");
}

#[test]
fn a_pairing_is_approved_and_a_failed_delivery_is_tried_again() {
    let (rig, chat, dm) = (Rig::new(), FakeChat::start(Platform::Telegram), Place::direct(1));
    rig.configure(
        json!({ "channels": { "telegram": chat.config() }, "acp": { "defaultAgent": "scripted" } }),
    );
    let gateway = rig.serve().connected();
    let mut link = gateway.link();
    chat.ask(1, &dm, "hello", "drover pairing approve");
    let mut listed = link.call("pairing.list", json!({}));
    assert_eq!(listed["needsOwner"], true);
    let code = listed["requests"][0]["code"].take();
    assert_eq!(link.call("pairing.approve", json!({ "code": code }))["owner"], true);
    chat.expect(&dm, "You are in");
    holds(link.refusal("pairing.approve", json!({ "code": code })), &["No pairing request"]);

    chat.trouble("Precious", Trouble::Refuse, 1);
    rig.drover(&[
        "message",
        "send",
        "--channel",
        "telegram",
        "--target",
        &Platform::Telegram.chat_id(&dm),
        "-m",
        "Precious",
    ])
    .exited(1);
    let failed = link.call("deliveries.list", json!({}))["deliveries"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["status"] == "failed")
        .unwrap()["id"]
        .clone();
    assert_eq!(link.call("deliveries.retry", json!({ "id": failed }))["status"], "sent");
    chat.expect(&dm, "Precious");
}

#[test]
fn a_file_with_a_message_reaches_the_model_under_a_harmless_name() {
    let bench = Bench::new();
    let gateway = bench.serve();
    let (mut link, upload) = (
        gateway.link(),
        |content| json!([{ "type": "file", "fileName": "../../a b.txt", "content": content }]),
    );
    let send = |content| json!({ "sessionKey": MAIN, "message": "see", "idempotencyKey": "r", "attachments": upload(content) });
    holds(link.refusal("chat.send", send("not base64!")), &["not base64"]);
    link.call("chat.send", send("cXVpbmNl"));
    holds(link.reply("r"), &["/media/", "/_.._a_b.txt]\nquince"]);
}

#[test]
fn the_page_promises_an_owner_only_where_a_pairing_makes_one() {
    let (rig, chat) = (Rig::new(), FakeChat::start(Platform::Telegram));
    rig.configure(json!({ "channels": { "telegram": chat.config() } }));
    let gateway = rig.serve().connected();
    let mut link = gateway.link();
    let mut let_in = |user| {
        chat.ask(user, &Place::direct(user), "hello", "drover pairing approve");
        let listed = link.call("pairing.list", json!({}));
        let code = &listed["requests"][0]["code"];
        let approved = link.call("pairing.approve", json!({ "code": code }));
        [listed["needsOwner"] == true, approved["owner"] == true]
    };
    assert_eq!([let_in(1), let_in(2)], [[true; 2], [false; 2]]);
    rig.drover(&["pairing", "revoke", "telegram", &Platform::Telegram.user_id(1)]).ok();
    assert_eq!(let_in(3), [false; 2]);
}
