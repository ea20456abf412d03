use drover_testkit::agent::Step;
use drover_testkit::chat::{Platform, Said};
use serde_json::json;

use super::{DM, GROUP, MEMBER, OWNER, Office, STRANGER, on_every_platform, on_full_platforms};
use crate::gateway::holds;

on_every_platform!(a_question_takes_a_button_or_the_next_message,);
on_full_platforms!(only_an_owners_press_counts_and_it_counts_once,);

fn labels(card: &Said) -> Vec<&str> {
    card.buttons.iter().map(|(label, _)| label.as_str()).collect()
}

fn only_an_owners_press_counts_and_it_counts_once(platform: Platform) {
    let office = Office::open(platform);
    let (thread, file) = (office.chat.thread(&GROUP), office.rig.path("repo/a.txt"));
    office.run(&thread, &[Step::write("a.txt")]);
    let card = office.chat.expect(&thread, "Permission needed");
    assert_eq!(
        labels(&card),
        ["Allow once", "Always this session", "Always this project", "Rest of this turn", "Deny"]
    );
    holds(&card.text, &["a.txt", "-old\n+new"]);
    for user in [MEMBER, STRANGER] {
        office.chat.press(user, &card, "Allow once");
        office.chat.expect_toast("Only an owner");
    }
    office.chat.ask(MEMBER, &thread, "/approve", "needs the owner");
    assert!(!file.exists());

    office.chat.press(OWNER, &card, "Allow once");
    office.chat.expect(&thread, "<allow_once>");
    let settled =
        office.chat.expect_edit(&card, &format!("allowed by User1 ({})", office.name(OWNER)));
    assert_eq!((labels(&settled).len(), office.rig.read("repo/a.txt")), (0, "new\n".to_owned()));
    office.chat.press(OWNER, &card, "Deny");
    office.chat.expect_toast("no longer open");
}

#[test]
fn always_covers_the_next_edit_and_a_typed_answer_settles_its_own_chats_request() {
    let office = Office::open(Platform::Telegram);
    office.run(&DM, &[Step::write("a.txt"), Step::write("b.txt")]);
    office.run(
        &GROUP,
        &[Step::ask(
            json!({ "kind": "execute", "rawInput": { "command": "rm -r <a> \u{202e}&& ls" } }),
        )],
    );
    let (edit, command) =
        (office.chat.expect(&DM, "a.txt"), office.chat.expect(&GROUP, "rm -r <a> \\u{202e}&& ls"));

    office.ask(&GROUP, "/Deny.", "Denied: rm -r");
    office.chat.expect(&GROUP, "<reject_once>");
    office.chat.expect_edit(&command, "denied by");
    office.ask(&GROUP, "/approve", "No such request");
    office.ask(&DM, "/approve always", "Allowed");
    office.chat.expect_edit(&edit, "for this session");
    office.chat.expect(&DM, "<allow_once>");
    assert_eq!(office.rig.read("repo/b.txt"), "new\n");
}

#[test]
fn a_request_ends_with_its_turn_and_a_long_command_is_shown_to_its_end() {
    let office = Office::open(Platform::Discord);
    let command = format!("{}&& the-end", "echo a; ".repeat(400));
    office.run(&DM, &[Step::ask(json!({ "kind": "execute", "rawInput": { "command": command } }))]);
    let card = office.chat.expect(&DM, "the-end");
    office.ask(&DM, "/stop", "Cancelled the turn");
    assert!(office.chat.expect_edit(&card, "cancelled").buttons.is_empty());
}

#[test]
fn with_no_owner_a_request_waits_for_the_terminal() {
    let office = Office::open(Platform::Telegram);
    office.rig.configure(json!({ "commands": { "ownerAllowFrom": ["discord:1"] } }));
    office.run(&DM, &[Step::write("a.txt")]);
    let card = office.chat.expect(&DM, "Permission needed");
    holds(card.text, &["commands.ownerAllowFrom", "`drover approvals`"]);
    let id = office.rig.open_approval();
    office.rig.drover(&["approvals", "allow", &id]).ok();
    office.chat.expect(&DM, "<allow_once>");
}

fn a_question_takes_a_button_or_the_next_message(platform: Platform) {
    let office = Office::open(platform);
    let (key, mut link) = (office.spawn(&GROUP, "--bind here"), office.gateway().link());
    let question = |id| json!({ "questionId": id, "header": "Choose", "question": format!("Which {id}?"), "options": [{ "label": "Red" }, { "label": "Blue" }] });
    let asked = link.call(
        "question.request",
        json!({ "sessionKey": key, "questions": Vec::from(["first", "second", "third"].map(question)) }),
    );

    let card = office.chat.expect(&GROUP, "Which first?");
    office.chat.press(OWNER, &card, "Blue");
    office.chat.expect(&GROUP, "Which second?");
    office.chat.ask(MEMBER, &GROUP, "not my call", "echo: not my call");
    office.ask(&GROUP, "1", "Which third?");
    office.chat.say(OWNER, &GROUP, "a deep green");
    let answers = link.call("question.waitAnswer", json!({ "id": asked["id"] }));
    assert_eq!(
        answers["answers"]["answers"],
        json!({ "first": ["Blue"], "second": ["Red"], "third": ["a deep green"] })
    );
    assert!(office.chat.expect_edit(&card, "answered: Blue").buttons.is_empty());
    assert_eq!(office.rig.prompts(), ["not my call"]);
}
