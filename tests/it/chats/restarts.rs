//! What a chat sees of a turn whose gateway is replaced.

use drover_testkit::agent::{Profile, Step};
use drover_testkit::chat::Platform;
use rustix::process::Signal;
use serde_json::json;

use super::{DM, OWNER, Office, on_every_platform, on_full_platforms};

on_full_platforms!(the_preview_goes_on_and_its_old_button_stops_the_turn);
on_every_platform!(an_old_card_is_answered_and_always_outlasts_the_gateway);

fn the_preview_goes_on_and_its_old_button_stops_the_turn(platform: Platform) {
    let mut office = Office::open(platform);
    let (gate, open) = office.rig.gate();
    office.run(&DM, &[Step::say("before "), gate, Step::say("after"), Step::AwaitCancel]);
    let preview = office.chat.expect_preview(&DM, "before");
    // The preview is on record by the time that something sent after it has arrived.
    office.settle();
    office.stop(Signal::KILL);
    office.start();
    open();
    assert_eq!(office.chat.expect_preview(&DM, "before after").serial, preview.serial);
    office.chat.press(OWNER, &preview, "Stop");
    office.chat.expect(&DM, "The turn was cancelled.");
    assert_eq!(office.rig.prompts().len(), 1);
}

fn an_old_card_is_answered_and_always_outlasts_the_gateway(platform: Platform) {
    let mut office = Office::open(platform);
    office.rig.configure(json!({ "gateway": { "drainSeconds": 0 } }));
    office.run(&DM, &[Step::write("a.txt")]);
    let card = office.chat.expect(&DM, "Permission needed");
    office.settle();
    for signal in [Signal::TERM, Signal::KILL] {
        office.stop(signal);
        office.start();
    }
    office.chat.press(OWNER, &card, "Always this session");
    office.chat.expect(&DM, "<allow_once>");
    office.chat.expect_edit(&card, "was allowed");

    office.cut_power();
    office.start();
    office.run(&DM, &[Step::write("b.txt"), Step::say("unasked")]);
    office.chat.expect(&DM, "unasked");
    let cards = office
        .chat
        .with(|world| world.messages.iter().filter(|it| it.text.contains("@@ -1 +1 @@")).count());
    assert!(cards <= 1 && office.rig.path("repo/b.txt").exists());
}

#[test]
fn a_message_joins_a_turn_that_has_outlived_its_gateway() {
    let profile = Profile { can_steer: true, ..Profile::default() };
    let mut office = Office::closed(Platform::Telegram, profile).started();
    office.run(&DM, &[Step::say("held "), Step::AwaitSteering]);
    office.chat.expect_preview(&DM, "held");
    office.stop(Signal::KILL);
    office.chat.say(OWNER, &DM, "and add tests");
    office.start();
    office.chat.expect(&DM, "steered: and add tests");
    assert_eq!(office.rig.prompts().len(), 1);
}
