//! An account that its platform turns away, a webhook that strangers crowd, and a device that is lost to push.

use drover_testkit::agent::Profile;
use drover_testkit::chat::whatsapp::{APP_SECRET, envelope, signature};
use drover_testkit::chat::{FakeChat, Place, Platform};
use drover_testkit::http_post;
use rustix::process::Signal;
use serde_json::json;

use super::{DM, MEMBER, OWNER, Office, on_every_platform};
use crate::gateway::devices::{Browser, KEYS};
use crate::gateway::holds;
use crate::gateway::strangers::{crowd, is_waiting};

on_every_platform!(an_account_that_has_stopped_comes_back_once_its_platform_lets_it,);

#[test]
fn a_conflict_with_another_poller_is_waited_out() {
    let mut office = Office::open(Platform::Telegram);
    office.chat.with(|world| world.conflicts = 1);
    office.ask(&DM, "before", "echo: before");
    office.chat.wait("the conflict", |world| (world.conflicts == 0).then_some(()));
    office.ask(&DM, "after", "echo: after");
    let log = office.gateway.take().unwrap().end(Signal::TERM).stderr;
    assert!(log.contains("409 Conflict") && !log.contains("channel stopped"), "{log}");
}

fn an_account_that_has_stopped_comes_back_once_its_platform_lets_it(platform: Platform) {
    let mut office = Office::closed(platform, Profile::default());
    office.chat.with(|world| world.is_misconfigured = true);
    office.gateway.insert(office.rig.serve()).process().expect_in_log("channel stopped");
    office.chat.with(|world| world.is_misconfigured = false);
    office.gateway().process().expect_in_log("channel connected");
    office.ask(&DM, "back", "echo: back");
}

#[test]
fn the_owner_is_told_once_on_an_account_that_works_and_so_are_the_clients() {
    let (mut office, other) =
        (Office::closed(Platform::Slack, Profile::default()), FakeChat::start(Platform::Telegram));
    office.rig.configure(json!({ "channels": { "telegram": other.config() } }));
    office.rig.configure(json!({
        "channels": { "telegram": { "dmPolicy": "allowlist", "allowFrom": ["2", "1"] } },
        "commands": { "ownerAllowFrom": [office.name(OWNER), "telegram:1"] },
    }));
    office.start();
    office.ask(&DM, "here", "echo: here");
    let mut client = office.gateway().link();

    office.chat.with(|world| world.is_misconfigured = true);
    office.chat.drop_link();
    holds(other.expect(&DM, "slack:default is not working").text, &["connections:write"]);
    client.event_where("health", |it| it["channels"]["slack"]["state"] == "stopped");
    (0..2).for_each(|_| office.gateway().process().expect_err("channel stopped"));
    other.ask(OWNER, &DM, "/acp help", "/acp spawn");
    assert_eq!(other.visible(&DM).iter().filter(|it| it.contains("not working")).count(), 1);
    assert_eq!(other.visible(&Place::direct(MEMBER)), [""; 0]);
    drop(office);
}

#[test]
fn strangers_who_never_finish_their_calls_do_not_keep_meta_from_the_webhook() {
    let office = Office::open(Platform::WhatsApp);
    let address = office.chat.webhook_address();
    let strangers = [("1000000", 40), ("100", 600)].map(|(length, count)| {
        let head = "POST /whatsapp HTTP/1.1\r\nHost: a\r\nX-Hub-Signature-256: sha256=00";
        crowd(&address, &format!("{head}\r\nContent-Length: {length}\r\n\r\n{{"), count)
    });
    for size in [0, 100_000] {
        let mut body = envelope(json!({ "messages": [] }));
        body["padding"] = "x".repeat(size).into();
        let signature = signature(APP_SECRET, &body);
        let answer = http_post(&format!("http://{address}/whatsapp"), &signature, &body);
        assert_eq!(answer.unwrap().0, 200);
    }
    assert!(is_waiting(strangers[1].last().unwrap()));
}

#[test]
fn the_owner_is_told_when_a_devices_subscription_has_ended() {
    let office = Office::open(Platform::Telegram);
    let gateway = office.gateway();
    let mut page = Browser::log_in(gateway, &gateway.token).connect(gateway);
    let keys = json!({ "p256dh": KEYS[0], "auth": KEYS[1] });
    page.call(
        "push.subscribe",
        json!({ "subscription": { "endpoint": "https://push.invalid/a", "keys": keys } }),
    );
    // No test has a public push service to answer 410. A key that does not work ends it in the same way.
    let db = rusqlite::Connection::open(office.rig.path("home/.drover/drover.db")).unwrap();
    let spoil =
        "UPDATE push_subscriptions SET subscription = json_set(subscription, '$.key', json('[]'))";
    assert_eq!(db.execute(spoil, []).unwrap(), 1);

    assert_eq!(page.call("push.key", json!({}))["isSubscribed"], true);
    page.chat("agent:scripted:away", "hello");
    let told = office.chat.expect(&DM, "gets no more notifications").text;
    assert!(told.contains(page.hello["auth"]["device"].as_str().unwrap()), "{told}");
    gateway.process().expect_in_log("no more notifications are sent");
    assert_eq!(page.call("push.key", json!({}))["isSubscribed"], false);
}
