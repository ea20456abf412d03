//! Requests that nobody answers at once.

use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::chat::{Place, Platform, Trouble};
use drover_testkit::{FalseClock, Served};
use rustix::process::Signal;
use serde_json::json;

use super::{DM, MEMBER, OWNER, Office};
use crate::gateway::holds;

const KEY: &str = "agent:scripted:page";

/// One whose owner has written before, so that their chat is known.
fn office() -> Office {
    let office = Office::open(Platform::Telegram);
    office.settle();
    office
}

#[test]
fn a_request_from_the_page_goes_to_the_owners_chat_when_no_client_is_connected() {
    let office = office();
    let (mut link, (gate, open)) = (office.gateway().link(), office.rig.gate());
    let run = link.chat(KEY, &script(&[gate, Step::write("a.txt")]));
    drop(link);
    open();
    let card = office.chat.expect(&DM, "Permission needed");
    holds(&card.text, &["From scripted in repo"]);
    office.chat.press(OWNER, &card, "Allow once");
    assert_eq!(office.gateway().link().call("agent.wait", json!({ "runId": run }))["status"], "ok");
    assert!(office.rig.path("repo/a.txt").exists());
}

#[test]
fn a_request_in_a_guests_direct_chat_goes_to_the_owners() {
    let (office, guests) = (office(), Place::direct(MEMBER));
    office.chat.say(MEMBER, &guests, &script(&[Step::write("a.txt")]));
    office.chat.press(OWNER, &office.chat.expect(&DM, "Permission needed"), "Deny");
    office.chat.expect(&guests, "<reject_once>");
}

#[test]
fn a_script_fails_at_once_unless_it_asks_to_wait() {
    let office = office();
    office.rig.run(&[Step::write("a.txt")], &[]).exited(1).told("--wait-for-approval");
    let turn = office.rig.start(&[Step::write("a.txt")], &["--wait-for-approval"]);
    office.chat.press(OWNER, &office.chat.expect(&DM, "Permission needed"), "Allow once");
    assert_eq!(turn.finish().ok().stdout, "<allow_once>\n");
}

#[test]
fn a_card_that_cannot_be_sent_now_is_sent_later() {
    let office = office();
    office.chat.trouble("Permission needed", Trouble::Refuse, 1);
    office.run(&DM, &[Step::write("a.txt")]);
    office.chat.press(OWNER, &office.chat.expect(&DM, "Permission needed"), "Allow once");
    office.chat.expect(&DM, "<allow_once>");
}

#[test]
fn an_answer_after_the_agent_has_given_up_resumes_the_session_once() {
    let mut office = office();
    let call = json!({ "title": "Run the migration", "kind": "execute", "rawInput": { "command": "migrate" } });
    office.run(&DM, &[Step::AskAndGoOn(call), Step::Withdraw, Step::say("I gave up.")]);
    let card = office.chat.expect(&DM, "Permission needed");
    office.chat.expect(&DM, "I gave up.");
    office.stop(Signal::INT);
    office.start();
    office.chat.press(OWNER, &card, "Deny");
    holds(office.chat.expect(&DM, "It is denied").text, &["migrate"]);
    office.chat.press(OWNER, &card, "Allow once");
    office.settle();
    assert_eq!(office.rig.prompts().len(), 2);
}

#[test]
fn a_newer_message_closes_a_request_whose_agent_has_given_up() {
    let office = office();
    let call = json!({ "title": "Run it", "kind": "execute", "rawInput": { "command": "it" } });
    office.run(&DM, &[Step::AskAndGoOn(call), Step::Withdraw, Step::say("I gave up.")]);
    let card = office.chat.expect(&DM, "Permission needed");
    office.chat.expect(&DM, "I gave up.");
    office.ask(&DM, "never mind", "echo: never mind");
    assert!(office.chat.expect_edit(&card, "This was cancelled").buttons.is_empty());
}

#[test]
#[ignore = "needs libfaketime; run cargo xtask ci"]
fn a_request_waits_for_days_with_one_reminder() {
    let mut office = office();
    office.run(&DM, &[Step::write("a.txt")]);
    let card = office.chat.expect(&DM, "Permission needed");
    office.settle();
    let clock = FalseClock::new(&office.rig.path("clock"));
    for days in ["+3d", "+30d"] {
        office.stop(Signal::KILL);
        let mut drover = office.rig.command(&[]);
        clock.give_date_to(&mut drover);
        clock.set(days);
        office.gateway = Some(Served::start(drover, &office.rig.path("home/.drover")).connected());
        office.chat.wait("the reminder", |world| {
            world.messages.iter().find(|it| it.text.contains("still waiting")).map(drop)
        });
        office.settle();
    }
    office.chat.press(OWNER, &card, "Allow once");
    office.chat.expect(&DM, "<allow_once>");
    assert_eq!(office.times_said(&DM, "still waiting"), 1);
}

#[test]
#[ignore = "needs libfaketime; run cargo xtask ci"]
fn after_a_sleep_the_link_is_made_anew_and_no_timer_has_run_out() {
    let mut office = Office::closed(Platform::Discord, Profile::default());
    office.rig.configure(json!({ "agents": { "defaults": { "timeoutSeconds": 3600 } } }));
    let (clock, mut drover) = (FalseClock::new(&office.rig.path("clock")), office.rig.command(&[]));
    clock.give_date_to(&mut drover);
    office.gateway = Some(Served::start(drover, &office.rig.path("home/.drover")).connected());
    let (gate, open) = office.rig.gate();
    office.run(&DM, &[Step::say("before "), gate, Step::say("after")]);
    office.chat.expect_preview(&DM, "before");
    clock.set("+8h");
    office.gateway().process().expect_err("the machine has slept");
    office.gateway().process().expect_err("channel connected");
    open();
    assert_eq!(office.chat.expect(&DM, "before after").text, "before after");
}
