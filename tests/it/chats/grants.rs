//! Answers that cover more than one call, denials with a reason, and plans.

use drover_testkit::agent::{Controls, Profile, Step};
use drover_testkit::chat::{Place, Platform, Said};
use serde_json::{Value, json};

use super::{DM, MEMBER, OWNER, Office};
use crate::gateway::holds;

fn ask(call: Value) -> Step {
    Step::Ask { call, offers: vec!["allow_once".into(), "reject_once".into()] }
}

fn run(command: &str) -> Step {
    let input = json!({ "command": command, "description": format!("Run {command}") });
    ask(json!({ "title": command, "kind": "execute", "rawInput": input }))
}

#[track_caller]
fn tap(office: &Office, words: &str, button: &str) -> Said {
    let card = office.chat.expect(&DM, words);
    office.chat.press(OWNER, &card, button);
    card
}

#[test]
fn five_edits_and_five_test_runs_take_two_taps() {
    let office = Office::open(Platform::Telegram);
    let round = |it| [Step::write(&format!("file{it}")), run(&format!("npx mocha {it}.js --bail"))];
    office.run(&DM, &(0..5).flat_map(round).chain([Step::say("Green.")]).collect::<Vec<_>>());
    tap(&office, "Permission needed in repo", "Always this session");
    let card = tap(&office, "“Always” covers npx mocha …", "Always this session");
    assert!(!card.text.contains("description"), "{}", card.text);
    assert_eq!(office.chat.expect(&DM, "Green.").text.matches("<allow_once>").count(), 10);

    for command in
        ["npx mocha; rm x", "npx mocha $(rm x)", "npx mocha >x", "A=1 npx mocha", "npx other"]
    {
        office.run(&DM, &[run(command)]);
        tap(&office, &format!("\n{command}"), "Deny");
        office.chat.expect(&DM, "<reject_once>");
    }
}

#[test]
fn a_projects_grant_outlasts_its_session_is_no_guests_and_can_be_revoked() {
    let (office, guests) = (Office::open(Platform::Telegram), Place::direct(MEMBER));
    office.run(&DM, &[run("npm test"), run("make all")]);
    tap(&office, "covers npm test …", "Always this project");
    tap(&office, "covers make all …", "Always this session");
    office.chat.expect(&DM, "<allow_once>");
    office.ask(&DM, "/permissions", "1. npm test …, in this project");
    office.ask(&DM, "/new", "Started");
    office.run(&DM, &[run("npm test -- a"), run("make all")]);
    tap(&office, "covers make all …", "Deny");
    office.chat.expect(&DM, "<allow_once>\n\n<reject_once>");

    office.chat.say(MEMBER, &guests, &drover_testkit::agent::script(&[run("npm test")]));
    tap(&office, "covers npm test …", "Deny");
    office.chat.expect(&guests, "<reject_once>");

    office.chat.press(
        OWNER,
        &office.ask(&DM, "/permissions", "Always allowed"),
        "Revoke npm test …",
    );
    office.chat.expect(&DM, "Revoked.");
    office.run(&DM, &[run("npm test")]);
    tap(&office, "covers npm test …", "Deny");
    office.chat.expect(&DM, "<reject_once>");
}

#[test]
fn the_rest_of_a_turn_ends_with_that_turn() {
    let office = Office::open(Platform::Telegram);
    office.run(&DM, &[run("a | b"), run("c; d"), Step::write("file")]);
    let card = tap(&office, "Permission needed", "Rest of this turn");
    office.chat.expect(&DM, "<allow_once>\n\n<allow_once>\n\n<allow_once>");
    office.chat.expect_edit(&card, "with the rest of its turn");
    office.run(&DM, &[run("c; d")]);
    tap(&office, "\nc; d", "Deny");
    office.chat.expect(&DM, "<reject_once>");
}

#[test]
fn a_denials_reason_reaches_the_agent_once() {
    let office = Office::open(Platform::Telegram);
    office.run(&DM, &[run("npm install")]);
    office.chat.expect(&DM, "Permission needed");
    office.chat.say(OWNER, &DM, "/deny dead end: Please use Yarn.");
    holds(
        office.chat.expect(&DM, "echo: [The user has denied").text,
        &["npm install", "Please use Yarn."],
    );
    office.settle();
    assert_eq!(office.rig.prompts().len(), 2);
}

#[test]
fn a_plan_is_shown_whole_and_its_approval_can_cover_its_edits_but_no_other_plan() {
    let office = Office::open(Platform::Telegram);
    let steps: Vec<_> = (1..=40).map(|it| format!("{it}. Take **step {it}** with care.")).collect();
    let plan = || {
        ask(
            json!({ "title": "Ready?", "kind": "switch_mode", "rawInput": { "plan": steps.join("\n") } }),
        )
    };
    office.run(&DM, &[plan(), Step::write("file"), plan()]);
    let card = tap(&office, "The agent's plan", "Go, allow edits");
    holds(&card.text, &["1. Take step 1 with care.\n", "40. Take step 40 with care."]);
    tap(&office, "The agent's plan", "Keep planning");
    office.chat.expect(&DM, "<allow_once>\n\n<allow_once>\n\n<reject_once>");
}

#[test]
fn plan_sets_the_agents_mode_or_sends_nothing() {
    let profile = Profile { controls: Controls::ConfigOptions, ..Profile::default() };
    let office = Office::closed(Platform::Telegram, profile).started();
    office.ask(&DM, "/plan add a cart", "echo: add a cart");
    office.ask(&DM, "/acp status", "Mode: plan");
    office.ask(&DM, "/plan off.", "no longer");
    assert!(!office.ask(&DM, "/acp status", "Mode: ").text.contains("Mode: plan"));

    let office = Office::open(Platform::Telegram);
    office.ask(&DM, "/plan add a cart", "has no mode for planning");
    assert!(office.rig.prompts().is_empty());
}

#[test]
fn a_direct_chat_sees_the_last_line_of_a_running_command_and_a_group_does_not() {
    let office = Office::open(Platform::Telegram);
    let content =
        json!([{ "type": "content", "content": { "type": "text", "text": "one\n3 passing\n" } }]);
    let tool = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "npm test", "kind": "execute", "status": "in_progress", "content": content });
    for place in [DM, super::GROUP] {
        office.run(&place, &[Step::Update(tool.clone()), Step::AwaitCancel]);
        assert_eq!(
            office.chat.expect_preview(&place, "npm test").text.contains("3 passing"),
            place == DM
        );
        office.ask(&place, "/stop", "Cancelled");
    }
}
