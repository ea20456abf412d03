//! Chats with no threads, edits or menu, and in groups, no buttons.

use drover_testkit::agent::{Profile, Step};
use drover_testkit::chat::Platform;
use rustix::process::Signal;
use serde_json::json;

use super::{DM, GROUP, MEMBER, OWNER, Office, on_plain_platforms};
use crate::gateway::holds;

on_plain_platforms!(
    an_owners_number_answers_a_request_and_needs_no_mention,
    a_number_never_answers_a_later_request_than_it_was_meant_for,
    a_turn_has_no_preview_and_its_request_is_not_sent_again_after_a_crash,
    a_thread_is_refused_and_the_chat_itself_can_be_bound,
    a_number_in_the_config_matches_however_it_is_spaced,
    bare_digits_in_a_list_for_all_channels_are_no_phone_number,
);

fn an_owners_number_answers_a_request_and_needs_no_mention(platform: Platform) {
    let office = Office::open(platform);
    office.run(&GROUP, &[Step::write("a.txt")]);
    let card = office.chat.expect(&GROUP, "Permission needed");
    holds(&card.text, &["a.txt", "1. Allow once\n2. Always this session\n3. Deny"]);
    office.channel(json!({ "requireMention": true }));
    office.chat.ask(MEMBER, &GROUP, "1", "Only an owner");
    assert!(!office.rig.path("repo/a.txt").exists());

    office.ask(&GROUP, " 1. ", "<allow_once>");
    holds(office.chat.expect(&GROUP, "This was allowed by").text, &[&office.name(OWNER)]);
    assert_eq!(
        (office.rig.read("repo/a.txt"), office.rig.prompts().len()),
        ("new\n".to_owned(), 1)
    );
}

fn a_number_never_answers_a_later_request_than_it_was_meant_for(platform: Platform) {
    let office = Office::open(platform);
    office.rig.configure(json!({ "messages": { "queue": { "mode": "followup" } } }));
    office.run(&GROUP, &[Step::write("first.txt")]);
    office.chat.expect(&GROUP, "1. Allow once");
    office.ask(&GROUP, "/stop", "✗ This was");
    office.run(&GROUP, &[Step::write("second.txt")]);
    office.chat.expect(&GROUP, "4. Allow once");
    office.chat.say(OWNER, &GROUP, "1");
    office.ask(&GROUP, "6", "<reject_once>");
    office.chat.expect(&GROUP, "echo: 1");
    assert!(!office.rig.path("repo/second.txt").exists());

    office.run(&GROUP, &[Step::write("third.txt")]);
    office.chat.expect(&GROUP, "1. Allow once");
}

fn a_turn_has_no_preview_and_its_request_is_not_sent_again_after_a_crash(platform: Platform) {
    let mut office = Office::open(platform);
    office.run(&DM, &[Step::say("editing"), Step::write("a.txt")]);
    let card = office.chat.expect(&DM, "Permission needed");
    // The request is on record by the time that something sent after it has arrived.
    office.ask(&DM, "/status", "State: ");
    office.settle();
    assert_eq!(office.chat.visible(&DM).len(), 3);
    office.stop(Signal::KILL);
    office.start();
    office.chat.press(OWNER, &card, "Allow once");
    office.chat.expect(&DM, "<allow_once>");
    let cards = office.chat.visible(&DM).into_iter().filter(|it| it.contains("Permission needed"));
    assert_eq!((cards.count(), office.rig.prompts().len()), (1, 1));
}

fn a_thread_is_refused_and_the_chat_itself_can_be_bound(platform: Platform) {
    let (office, name) = (Office::open(platform), platform.name());
    office.ask(
        &GROUP,
        "/acp spawn scripted --thread auto",
        &format!("Thread bindings are unavailable for {name}."),
    );
    office.ask(
        &GROUP,
        "/acp spawn scripted --thread here",
        &format!("inside an active {name} thread"),
    );
    assert!(office.rig.journal.pids().is_empty());
    let key = office.spawn(&GROUP, "--bind here");
    assert_eq!((office.session(&GROUP), office.session(&DM)), (key, "agent:main:main".to_owned()));
}

fn a_number_in_the_config_matches_however_it_is_spaced(platform: Platform) {
    let (office, name) = (Office::bare(platform, Profile::default()), platform.name());
    office.channel(json!({ "dmPolicy": "allowlist", "allowFrom": [15_555_550_001u64], "groups": { platform.chat_id(&GROUP): {} } }));
    let binding = |id: &str| json!({ "type": "acp", "agentId": "scripted", "match": { "channel": name, "peer": { "id": id } } });
    office.rig.configure(json!({
        "commands": { "ownerAllowFrom": ["+1 (555) 555-0001"] },
        "bindings": [binding("\u{202a}+1 555\u{a0}555.0001\u{202c}"), binding(&platform.chat_id(&GROUP))],
    }));
    let office = office.started();
    let keys = [office.session(&DM), office.session(&GROUP)];
    assert!(keys[0] != keys[1] && keys.iter().all(|it| it.contains(":acp:binding:")), "{keys:?}");
    office.spawn(&DM, "--bind here");
    office.rig.say("hello", &["--to", "+1 555 555 0001", "--deliver"]).ok();
    office.chat.expect(&DM, "echo: hello");
}

fn bare_digits_in_a_list_for_all_channels_are_no_phone_number(platform: Platform) {
    let office = Office::open(platform);
    office.rig.configure(json!({ "commands": { "ownerAllowFrom": [15_555_550_001u64] } }));
    office.ask(&DM, "/acp spawn scripted", "commands.ownerAllowFrom");
    let qualified = format!("{}:15555550001", platform.name());
    office.rig.configure(json!({ "commands": { "ownerAllowFrom": [qualified] } }));
    office.spawn(&DM, "");
}
