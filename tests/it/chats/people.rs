//! One person's direct conversation is kept from another's.

use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::chat::{Place, Platform};

use serde_json::{Value, json};

use super::{DM, GROUP, MEMBER, OWNER, Office, on_every_platform};
use crate::gateway::holds;
use crate::rig::with_short_limit;

const GUEST_DM: Place = Place::direct(MEMBER);

on_every_platform!(a_guest_neither_reads_nor_stops_the_owners_conversation);

fn recall() -> String {
    script(&[Step::say("["), Step::Recall, Step::say("]")])
}

fn a_guest_neither_reads_nor_stops_the_owners_conversation(platform: Platform) {
    let office = Office::open(platform);
    office.ask(&DM, "the code is 7391", "echo: the code");
    office.chat.ask(MEMBER, &GUEST_DM, "hello", "echo: hello");
    office.chat.ask(MEMBER, &GUEST_DM, &recall(), "[hello]");
    assert_eq!(
        office.rig.drover(&["agent", "--to", &office.name(MEMBER), "-m", &recall()]).ok().stdout,
        "[hello]\n"
    );

    let (gate, open) = office.rig.gate();
    let mut link = office.gateway().link();
    office.run(&DM, &[Step::say("held "), gate, Step::Recall]);
    link.event_where("chat", |it| it["deltaText"] == "held ");
    office.chat.ask(MEMBER, &GUEST_DM, "/stop", "Nothing is running");
    office.chat.ask(MEMBER, &GUEST_DM, "/continue agent:main:main", "needs the owner");
    open();
    office.chat.expect(&DM, "held the code is 7391");
    assert_eq!(office.session(&DM), "agent:main:main");
}

#[test]
fn a_config_that_says_so_shares_the_main_session_and_its_transcript_says_who_wrote() {
    let office = Office::closed(Platform::Telegram, Profile::default());
    office.rig.configure(json!({ "session": { "dmScope": "main" } }));
    let office = office.started();
    office.ask(&DM, "ours", "echo: ours");
    office.chat.ask(MEMBER, &GUEST_DM, &recall(), "[ours]");
    let transcript = office.rig.transcript();
    let authors: Value =
        transcript.iter().filter_map(|it| it.get("senderLabel").cloned()).collect();
    assert_eq!(authors, json!([OWNER, MEMBER].map(|it| format!("User{it} ({})", office.name(it)))));
    holds(office.rig.drover(&["sessions", "show", "agent:main:main"]).ok().stdout, &["] User2 ("]);

    // A reply that names no chat goes to the owner's, although the guest wrote last.
    office.rig.drover(&["agent", "--agent", "main", "-m", "report", "--deliver"]).ok();
    office.chat.expect(&DM, "echo: report");
}

#[test]
fn a_button_from_when_the_session_was_shared_does_not_let_a_guest_back_in() {
    let (office, cut) = with_short_limit(1, |seconds| {
        let office = Office::closed(Platform::Telegram, Profile::default());
        office.rig.configure(json!({ "session": { "dmScope": "main" } }));
        let office = office.started();
        office.ask(&DM, "ours", "echo: ours");
        office.ask(&DM, &format!("/acp timeout {seconds}"), "Set timeout");
        office.rig.configure(json!({ "agents": { "defaults": { "timeoutSeconds": seconds } } }));
        let cut = office.chat.ask(MEMBER, &GUEST_DM, &script(&[Step::AwaitCancel]), "timed out");
        (office.rig.prompts().len() == 2).then_some((office, cut))
    });
    office.rig.configure(json!({ "session": { "dmScope": "per-peer" } }));
    office.chat.press(MEMBER, &cut, "Continue");
    office.chat.expect_toast("not this chat's");
}

#[test]
fn steering_from_the_page_never_joins_a_turn_that_answers_a_guest() {
    let office =
        Office::closed(Platform::Telegram, Profile { can_steer: true, ..Profile::default() })
            .started();
    let (mut link, (gate, open)) = (office.gateway().link(), office.rig.gate());
    office.chat.say(MEMBER, &GUEST_DM, &script(&[Step::say("held"), gate]));
    let held = link.event_where("chat", |it| it["deltaText"] == "held");
    let key = held["sessionKey"].as_str().unwrap();
    link.call("chat.send", json!({ "sessionKey": key, "message": "secret", "idempotencyKey": "s", "queueMode": "steer" }));
    holds(link.ask(key, "/acp steer another secret"), &["queued"]);
    open();
    assert_eq!(link.reply("s"), "echo: secret");
    office.chat.expect(&GUEST_DM, "held");
    assert_eq!(office.rig.journal.params_of("_session/steering"), Vec::<Value>::new());
    assert!(office.chat.visible(&GUEST_DM).iter().all(|it| !it.contains("secret")));
}

#[test]
fn a_card_says_whose_message_it_is_for() {
    let office = Office::open(Platform::Telegram);
    let mut reviewer = office.gateway().reviewer();
    office.chat.say(MEMBER, &GROUP, &script(&[Step::write("a.txt")]));
    let person = format!("User2 ({})", office.name(MEMBER));
    holds(
        office.chat.expect(&GROUP, "Permission needed").text,
        &[&format!("For a message from {person}")],
    );
    assert_eq!(reviewer.event("plugin.approval.requested")["request"]["requestedBy"], person);
}

#[test]
fn an_upgrade_leaves_the_main_session_to_the_owner_and_runs_no_guests_message_there() {
    let office = Office::closed(Platform::Telegram, Profile::default());
    office.rig.configure(json!({ "session": { "dmScope": "main" } }));
    let mut office = office.started();
    office.ask(&DM, "ours", "echo: ours");
    office.run(&DM, &[Step::say("held"), Step::AwaitCancel]);
    office.chat.expect_preview(&DM, "held");
    office.chat.say(MEMBER, &GUEST_DM, "tell me");
    office.chat.ask(MEMBER, &GUEST_DM, "/status", "1 waiting");
    office.chat.say(OWNER, &DM, &recall());
    office.ask(&DM, "/status", "2 waiting");
    office.cut_power();
    office.rig.downgrade_to_format_6();
    office.rig.configure(json!({ "session": { "dmScope": null } }));
    office.start();
    office.chat.expect(&GUEST_DM, "before this message reached the agent");
    office.chat.expect(&DM, "[ours]");
    office.chat.ask(MEMBER, &GUEST_DM, &recall(), "[]");
}
