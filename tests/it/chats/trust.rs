//! The card that asks whether a folder is trusted.

use drover_testkit::agent::Profile;
use drover_testkit::chat::{Place, Platform};
use serde_json::json;

use super::{DM, GROUP, MEMBER, OWNER, Office, on_every_platform};
use crate::folder_settings::HOOK;
use crate::gateway::holds;
use crate::trust::took_the_settings;

on_every_platform!(the_owner_is_asked_once_and_can_take_it_back);

fn in_a_clone(platform: Platform) -> Office {
    let office = Office::closed(platform, Profile::default());
    office.rig.cast("claude", Profile::default());
    office.rig.configure(json!({ "acp": { "defaultAgent": "claude" } }));
    office.rig.write("repo/.claude/settings.json", HOOK);
    office.started()
}

fn the_owner_is_asked_once_and_can_take_it_back(platform: Platform) {
    let office = in_a_clone(platform);
    let card = office.ask(&DM, "one", "Trust the folder");
    holds(&card.text, &[".claude/settings.json", "make setup"]);
    office.chat.press(OWNER, &card, "Trust this folder");
    office.chat.expect(&DM, "echo: one");
    office.ask(&DM, "/new two", "echo: two");
    assert!(took_the_settings(&office.rig));

    office.ask(&DM, "/acp trust --revoke", "are left out");
    office.ask(&DM, "/new three", "echo: three");
    assert!(!took_the_settings(&office.rig));
    office.ask(&DM, "/acp status", "Folder trust: withheld by");
}

#[test]
fn a_guest_is_not_asked_and_cannot_decide() {
    let (office, guest) = (in_a_clone(Platform::Telegram), Place::direct(MEMBER));
    office.chat.ask(MEMBER, &guest, "hello", "echo: hello");
    assert!(!took_the_settings(&office.rig));
    office.chat.ask(MEMBER, &guest, "/acp trust", "needs the owner");

    let card = office.chat.ask(MEMBER, &GROUP, "one", "Trust the folder");
    office.chat.press(MEMBER, &card, "Trust this folder");
    office.chat.expect_toast("owner");
    office.chat.press(OWNER, &card, "Do not trust");
    office.chat.expect(&GROUP, "echo: one");
    assert!(!took_the_settings(&office.rig));
}
