//! What the web page needs of the gateway. The page itself is tested in a browser, under `page/test`.

use drover_testkit::agent::Step;
use drover_testkit::chat::{FakeChat, Place, Platform, Trouble};
use drover_testkit::model::Move;
use drover_testkit::{GatewayClient, Watched, http_get};
use serde_json::json;

use super::{KEY, hold, holds, token};
use crate::native::{Bench, MAIN};
use crate::rig::Rig;

#[test]
fn every_file_that_the_page_imports_is_served_and_all_are_under_300_kb() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let (base, mut seen) =
        (url::Url::parse("http://page/").unwrap(), std::collections::HashMap::new());
    let mut wanted = Vec::from(
        ["/", "/styles/base.css", "/styles/frame.css", "/styles/conversation.css", "/main.js"]
            .map(|path| base.join(path).unwrap()),
    );
    while let Some(url) = wanted.pop() {
        let (status, text) = http_get(gateway.address(), url.path()).unwrap();
        assert_eq!(status, 200, "{url}");
        let code =
            text.lines().filter(|line| !line.contains("@import") && !line.contains("import("));
        let imports = code
            .flat_map(|line| line.split(['"', '\'']))
            .filter(|it| (it.starts_with("./") || it.starts_with("../")) && it.ends_with("js"));
        wanted.extend(imports.map(|it| url.join(it).unwrap()).filter(|it| !seen.contains_key(it)));
        seen.insert(url, text.len());
    }
    assert!(seen.len() > 25 && seen.values().sum::<usize>() < 300_000, "{seen:?}");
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
    let code = link.call("pairing.list", json!({}))["requests"][0]["code"].take();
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
