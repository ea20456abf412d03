//! What a stop does to the messages that wait, and what becomes of many of them.

use drover_testkit::agent::{Profile, Step};
use drover_testkit::chat::Platform;
use serde_json::json;

use super::{DM, GROUP, MEMBER, OWNER, Office, on_every_platform};
use crate::gateway::holds;

on_every_platform!(a_waiting_message_is_handed_back_whole);

/// Starts a turn in the owner's chat, which has reached the agent and now waits at this step.
fn hold(office: &Office, step: Step) {
    let mut link = office.gateway().link();
    office.run(&DM, &[Step::say("held "), step]);
    link.event_where("chat", |it| it["deltaText"] == "held ");
}

fn a_waiting_message_is_handed_back_whole(platform: Platform) {
    let office = Office::open(platform);
    hold(&office, Step::AwaitCancel);
    let message = format!("{}the end", "word ".repeat(120));
    office.chat.say(OWNER, &DM, &message);
    office.ask(&DM, "/stop", "Cancelled 2 turns");
    let returned = office.chat.expect(&DM, "Stopped before this reached the agent");
    assert!(returned.text.ends_with(&message) && office.rig.prompts().len() == 1, "{returned:?}");
    if platform.is_full() {
        office.chat.press(OWNER, &returned, "Send again");
        office.chat.expect(&DM, &format!("echo: {message}"));
        office.chat.press(OWNER, &returned, "Send again");
        office.chat.expect_toast("already been sent");
    }
}

#[test]
fn a_message_that_joined_a_stopped_turn_is_handed_back_to_its_sender_alone() {
    let office =
        Office::closed(Platform::Telegram, Profile { can_steer: true, ..Profile::default() })
            .started();
    let mut link = office.gateway().link();
    office.run(&GROUP, &[Step::say("held "), Step::AwaitCancel]);
    link.event_where("chat", |it| it["deltaText"] == "held ");
    office.chat.say(OWNER, &GROUP, "and add tests");
    link.event_where("chat", |it| it["stopReason"] == "steered");
    office.ask(&GROUP, "/stop", "Cancelled the turn");
    let returned = office.chat.expect(&GROUP, "may not have acted on this:\nand add tests");
    office.chat.press(MEMBER, &returned, "Send again");
    office.chat.expect_toast("Only the one who wrote");
    office.chat.press(OWNER, &returned, "Send again");
    office.chat.expect(&GROUP, "echo: and add tests");
}

#[test]
fn a_stop_overtakes_a_message_whose_agent_is_starting() {
    for stop in ["/acp cancel", "/stop"] {
        let office = Office::closed(Platform::Telegram, Profile::default());
        let peer = json!({ "channel": "telegram", "peer": { "id": "-1001" } });
        office.rig.configure(
            json!({ "bindings": [{ "type": "acp", "agentId": "scripted", "match": peer }] }),
        );
        let (starting, office) = (office.rig.slow_start(), office.started());
        office.chat.say(OWNER, &GROUP, "first");
        let held = starting();
        office.chat.say(OWNER, &GROUP, "second");
        office.ask(&GROUP, stop, "Cancelled 2 turns");
        for message in ["first", "second"] {
            office.chat.expect(&GROUP, &format!("reached the agent:\n{message}"));
        }
        drop(held);
        office.ask(&GROUP, "third", "echo: third");
        assert_eq!(office.rig.prompts(), ["third"]);
    }
}

#[test]
fn a_stop_does_not_wait_for_a_spawn() {
    let office = Office::open(Platform::Telegram);
    hold(&office, Step::AwaitCancel);
    let starting = office.rig.slow_start();
    office.chat.say(OWNER, &DM, "/acp spawn scripted");
    let held = starting();
    office.ask(&DM, "/stop", "Cancelled the turn");
    drop(held);
    office.chat.expect(&DM, "Spawned");
}

#[test]
fn thirty_long_messages_during_a_turn_all_arrive_whole_and_in_order() {
    let office = Office::open(Platform::Telegram);
    let (gate, open) = office.rig.gate();
    hold(&office, gate);
    let messages: Vec<_> =
        (0..30).map(|number| format!("{number:02} {}", "x".repeat(297))).collect();
    for message in &messages {
        office.chat.say(OWNER, &DM, message);
    }
    holds(office.ask(&DM, "/status", "State: ").text, &["30 waiting"]);
    open();
    office.chat.expect(&DM, "echo: 29 ");
    assert_eq!(office.rig.prompts().split_off(1), messages);
    assert!(office.chat.visible(&DM).iter().all(|it| !it.contains("Not run")));
}

#[test]
fn a_message_is_sent_again_to_the_session_that_it_was_for() {
    let office = Office::open(Platform::Telegram);
    office.spawn(&DM, "--bind here --label two");
    hold(&office, Step::AwaitCancel);
    office.chat.say(OWNER, &DM, "for two");
    office.ask(&DM, "/unfocus", "no longer bound");
    office.ask(&DM, "/acp cancel two", "Cancelled 2 turns");
    office.chat.press(OWNER, &office.chat.expect(&DM, "reached the agent:\nfor two"), "Send again");
    holds(office.chat.expect(&DM, "echo: for two").text, &["From two ("]);
}

#[test]
fn a_stop_for_a_session_that_is_being_spawned_leaves_the_one_before_it_running() {
    let office = Office::open(Platform::Telegram);
    hold(&office, Step::AwaitCancel);
    let starting = office.rig.slow_start();
    office.chat.say(OWNER, &DM, "/acp spawn scripted --bind here");
    let held = starting();
    office.chat.say(OWNER, &DM, "do it");
    office.ask(&DM, "/stop", "reached the agent:\ndo it");
    drop(held);
    office.chat.expect(&DM, "Nothing is running for scripted in repo");
    office.ask(&DM, "/acp status agent:main:main", "State: running");
    assert_eq!(office.rig.prompts().len(), 1);
}

#[test]
fn a_message_that_joined_a_turn_is_handed_back_after_a_crash() {
    let mut office =
        Office::closed(Platform::Telegram, Profile { can_steer: true, ..Profile::default() })
            .started();
    let mut link = office.gateway().link();
    hold(&office, Step::AwaitCancel);
    office.chat.say(OWNER, &DM, "and add tests");
    link.event_where("chat", |it| it["stopReason"] == "steered");
    office.cut_power();
    office.start();
    office.chat.expect(&DM, "may not have acted on this:\nand add tests");
}
