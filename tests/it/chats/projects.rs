//! Working from a chat without a path or a key.

use std::path::PathBuf;

use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::chat::{Place, Platform};
use rustix::process::Signal;
use serde_json::json;

use super::{DM, GROUP, MEMBER, OWNER, Office, on_every_platform};
use crate::gateway::holds;

on_every_platform!(a_first_message_waits_for_its_project_also_across_a_restart);

/// One with no workspace in its config, and with these repositories below its root.
fn office(platform: Platform, repositories: &[&str]) -> Office {
    let office = Office::closed(platform, Profile::default());
    for name in repositories {
        office.rig.write(&format!("code/{name}/.git/keep"), "");
    }
    office.rig.drover(&["config", "unset", "acp.cwd"]).ok();
    office.rig.configure(json!({ "projects": { "roots": [office.rig.path("code")] } }));
    office.started()
}

fn folder_of(office: &Office) -> PathBuf {
    office.ask(&DM, "where", "echo: where");
    office.rig.sessions()[0]["cwd"].as_str().unwrap().into()
}

fn a_first_message_waits_for_its_project_also_across_a_restart(platform: Platform) {
    let mut office = office(platform, &["shop", "express"]);
    holds(office.ask(&DM, "fix the test", "Which project").text, &["express, shop"]);
    assert!(office.rig.prompts().is_empty());
    office.stop(Signal::TERM);
    office.start();
    office.ask(&DM, "/project EXP", "Now in express, with scripted. Your message has gone");
    office.chat.expect(&DM, "echo: fix the test");
    office.ask(&DM, "/status", "Project: express");
    assert_eq!(office.rig.prompts(), ["fix the test"]);
}

#[test]
fn each_project_keeps_its_conversation_and_nothing_shows_a_path_or_a_key() {
    let office = office(Platform::Telegram, &["shop", "express"]);
    let start = office.ask(&DM, "/start", "/help lists");
    office.chat.press(OWNER, &start, "shop");
    office.ask(&DM, "first words", "echo: first words");
    office.chat.press(OWNER, &start, "express");
    office.ask(&DM, "other words", "echo: other words");

    let list = office.ask(&DM, "/project", "This chat works in express.");
    assert_eq!(list.buttons[0].0, "express");
    office.chat.press(OWNER, &list, "shop");
    office.chat.expect(&DM, "“first words” goes on");
    assert_eq!(office.ask(&DM, &script(&[Step::Recall]), "first").text, "first words");
    office.ask(&DM, "/close", "scripted in shop");
    let root = office.rig.path("").display().to_string();
    assert!(
        office.chat.visible(&DM).iter().all(|it| !it.contains(&root) && !it.contains("agent:"))
    );

    assert_eq!(folder_of(&office), office.rig.path("code/shop"));
    office.ask(&DM, "/acp spawn scripted --bind here", "in shop)");
    office.ask(&DM, "/acp spawn scripted --bind here --cwd expr", "in express)");
    office.ask(&DM, "/acp spawn scripted --cwd ~/code/expres", "Did you mean express?");
}

#[test]
fn a_reply_goes_to_the_session_of_the_message_that_it_answers() {
    let office = office(Platform::Telegram, &["shop", "express"]);
    office.ask(&DM, "/project shop", "Now in");
    let earlier = office.ask(&DM, "about the shop", "echo: about the shop");
    office.ask(&DM, "/project express", "Now in");
    let reply = |id: u32, text: &str| {
        let (chat, from) = (json!({ "id": OWNER, "type": "private" }), json!({ "id": OWNER }));
        let answered = json!({ "message_id": earlier.id(Platform::Telegram).parse::<i64>().unwrap(), "from": { "id": 900 } });
        office.chat.inject(json!({ "message": { "message_id": id, "chat": chat, "from": from, "text": text, "reply_to_message": answered } }));
    };
    reply(9000, &script(&[Step::Recall]));
    holds(office.chat.expect(&DM, "From scripted").text, &["about the shop"]);
    assert_eq!(folder_of(&office), office.rig.path("code/express"));
    office.ask(&DM, "/close shop", "Closed");
    reply(9001, "more");
    office.chat.expect(&DM, "session is closed, so this was not sent");
}

#[test]
fn a_name_that_fits_several_or_none_changes_nothing() {
    let office = office(Platform::Telegram, &["work/api", "play/api", "shop"]);
    let several = office.ask(&DM, "/project api", "Several projects");
    assert_eq!(
        several.buttons.iter().map(|it| &it.0).collect::<Vec<_>>(),
        ["play/api", "work/api"]
    );
    office.ask(
        &DM,
        "/project shpo",
        "Did you mean another?\nChoose with /project <part of a name>: shop",
    );
    office.ask(&DM, "/project quince", "No project is called “quince”");
    assert!(office.rig.sessions().is_empty());

    std::fs::remove_dir_all(office.rig.path("code/play")).unwrap();
    office.chat.press(OWNER, &several, "play/api");
    office.chat.expect(&DM, "no such folder");
}

#[test]
fn no_project_is_remembered_and_stop_hands_a_waiting_message_back() {
    let office = office(Platform::Telegram, &["shop"]);
    office.ask(&DM, "never mind", "Which project");
    holds(office.ask(&DM, "/stop", "Stopped before this reached").text, &["never mind"]);
    office.chat.press(OWNER, &office.ask(&DM, "one", "Which project"), "No project");
    office.chat.expect(&DM, "echo: one");
    office.ask(&DM, "two", "echo: two");
    assert_eq!(office.rig.prompts(), ["one", "two"]);
}

#[test]
fn with_no_project_known_the_owner_is_told_where_the_agent_works() {
    let office = office(Platform::Telegram, &[]);
    office.ask(&DM, "one", "an empty folder of its own");
    office.ask(&DM, "two", "two");
    assert_eq!(office.times_said(&DM, "an empty folder"), 1);
}

#[test]
fn a_guest_neither_sees_nor_chooses_a_project() {
    let (office, guests) = (office(Platform::Telegram, &["shop"]), Place::direct(MEMBER));
    office.chat.ask(MEMBER, &guests, "hi", "echo: hi");
    office.chat.ask(MEMBER, &guests, "/start", "/help lists");
    office.chat.ask(MEMBER, &guests, "/help", "/status");
    assert!(
        office
            .chat
            .visible(&guests)
            .iter()
            .all(|it| !it.contains("shop") && !it.contains("/project"))
    );
    for command in ["/project", "/sessions shop"] {
        office.chat.ask(MEMBER, &guests, command, "needs the owner");
    }
    office.ask(&GROUP, "hi", "echo: hi");
    office.ask(&GROUP, "/start", "/help lists");
    for command in ["/project", "/project shpo", "/sessions"] {
        office.ask(&GROUP, command, "your direct chat");
    }
    assert!(office.chat.visible(&GROUP).iter().all(|it| !it.contains("shop")));
    office.ask(&GROUP, "/project shop", "Everyone who may write here");
}

#[test]
fn a_command_acts_on_the_session_that_the_next_prompt_goes_to_or_on_none() {
    let office = office(Platform::Telegram, &["shop", "shop-admin"]);
    office.ask(&DM, "/permissions strict", "strict");
    office.ask(&DM, "/project shop-admin", "Now in");
    office.ask(&DM, "/project shop", "Now in shop,");
    office.ask(&DM, "/permissions", "Profile: strict");
    office.ask(&DM, "/acp cwd shop-admin", "Set cwd");
    office.ask(&DM, "/project shop", "Now in shop,");
    assert_eq!(folder_of(&office), office.rig.path("code/shop"));
    office.ask(&DM, "/close", "Closed");
    for command in ["/undo", "/close", "/new", "/permissions deny-all"] {
        office.ask(&DM, command, "This chat has no open session");
    }
    office.ask(&DM, "/close shop", "was closed");
}

#[test]
fn a_waiting_message_is_handed_back_when_the_chat_goes_elsewhere() {
    let office = office(Platform::Telegram, &["shop"]);
    office.ask(&DM, "delete it all", "Which project");
    office.ask(&DM, "/acp spawn scripted --bind here", "Stopped before this reached");
    office.ask(&DM, "/project shop", "Now in shop");
    assert_eq!(folder_of(&office), office.rig.path("code/shop"));
    assert_eq!(office.rig.prompts(), ["where"]);
}

#[test]
fn sessions_are_listed_by_title_found_by_their_words_and_chosen_by_a_button() {
    let office = office(Platform::Telegram, &["shop", "express"]);
    office.ask(&DM, "/project shop", "Now in");
    office.ask(&DM, "mend the Crème brûlée recipe", "echo:");
    office.ask(&DM, "/project express", "Now in");
    let title = json!({ "sessionUpdate": "session_info_update", "title": "Routing table" });
    office.ask(&DM, &script(&[Step::Update(title), Step::say("routed")]), "routed");

    let list = office.ask(
        &DM,
        "/sessions",
        "Routing table (this chat)\nexpress · scripted · just now · idle",
    );
    office.chat.press(OWNER, &list, "mend the Crème brûlée recipe");
    office.chat.expect(&DM, "Bound this chat to scripted in shop.");
    office.ask(&DM, "/rename Dessert", "now called “Dessert”");
    office.ask(&DM, "/focus express", "Bound this chat to scripted in express.");
    office.ask(&DM, "/close dess", "“Dessert”");
    holds(office.ask(&DM, "/sessions CREME brul", "Dessert").text, &["closed", "Crème brûlée"]);
    office.chat.press(OWNER, &list, "mend the Crème brûlée recipe");
    office.chat.expect(&DM, "was closed");
}
