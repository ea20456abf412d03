//! A message that its sender edits. imsg reports no edits.

use drover_testkit::agent::Step;
use drover_testkit::chat::{Platform, Said};
use serde_json::json;

use super::{DM, GROUP, OWNER, Office, on_platforms};

on_platforms!(
    [telegram: Telegram, discord: Discord, slack: Slack, whatsapp: WhatsApp],
    an_edit_replaces_a_message_that_waits,
    a_later_edit_is_a_correction_and_never_a_command,
    an_edit_that_adds_the_mention_runs_the_message_once,
);

fn an_edit_replaces_a_message_that_waits(platform: Platform) {
    let office = Office::open(platform);
    office.rig.configure(json!({ "messages": { "queue": { "mode": "followup" } } }));
    let (gate, open) = office.rig.gate();
    office.run(&DM, &[gate, Step::say("done")]);
    let waiting = office.chat.write(Said::new(OWNER, &DM, "read sr/main.rs"));
    office.settle();
    office.chat.edit(&waiting, |it| it.text = "read src/main.rs".into());
    office.settle();
    open();
    office.chat.expect(&DM, "echo: read");
    office.ask(&DM, "last", "echo: last");
    assert_eq!(office.rig.prompts()[1..], ["read src/main.rs", "last"]);
}

fn a_later_edit_is_a_correction_and_never_a_command(platform: Platform) {
    let office = Office::open(platform);
    let said = office.chat.write(Said::new(OWNER, &DM, "use port 80"));
    office.chat.expect(&DM, "echo: use port 80");
    // A reaction or a link's preview is reported as an edit too.
    office.chat.edit(&said, |_| {});
    office.settle();
    office.chat.edit(&said, |it| it.text = "use port 8080".into());
    office.chat.deliver_last_again();
    office.chat.expect(&DM, "use port 8080");
    office.chat.edit(&said, |it| it.text = "/new".into());
    office.chat.expect(&DM, "An edit runs no command.");
    let prompts = office.rig.prompts();
    assert!(prompts.len() == 2 && prompts[1].starts_with("[The sender has edited"), "{prompts:?}");
}

fn an_edit_that_adds_the_mention_runs_the_message_once(platform: Platform) {
    let office = Office::wanting_mentions(platform);
    let said = office.chat.write(Said::new(OWNER, &GROUP, "run the tests"));
    office.settle();
    office.chat.edit(&said, |it| it.mentions_bot = true);
    office.chat.expect(&GROUP, "echo: run the tests");
    office.chat.edit(&said, |_| {});
    office.chat.mention(OWNER, &GROUP, "last");
    office.chat.expect(&GROUP, "echo: last");
    assert_eq!(office.rig.prompts(), ["run the tests", "last"]);
}

#[test]
fn an_edit_of_a_message_that_is_forgotten_or_older_than_the_upgrade_repeats_nothing() {
    let office = Office::open(Platform::Telegram);
    let said = office.chat.write(Said::new(OWNER, &DM, "drop the table"));
    office.chat.expect(&DM, "echo: drop");
    office.rig.database().execute("UPDATE inbox SET digest = ''", []).unwrap();
    office.chat.edit(&said, |_| {});
    office.settle();
    office.rig.database().execute("DELETE FROM inbox WHERE message IS NULL", []).unwrap();
    office.chat.edit(&said, |it| it.micros -= 15 * 24 * 3600 * 1_000_000);
    office.ask(&DM, "last", "echo: last");
    assert_eq!(office.rig.prompts(), ["drop the table", "last"]);
}

#[test]
fn a_waiting_message_is_edited_again_after_a_restart() {
    let mut office = Office::open(Platform::Telegram);
    office.rig.configure(json!({ "messages": { "queue": { "mode": "followup" } } }));
    let (gate, open) = office.rig.gate();
    office.run(&DM, &[office.rig.tell_gate(), gate, Step::say("done")]);
    office.rig.await_gate();
    let waiting = office.chat.write(Said::new(OWNER, &DM, "fix a"));
    office.settle();
    office.chat.edit(&waiting, |it| it.text = "fix a and delete b".into());
    office.settle();
    office.stop(rustix::process::Signal::KILL);
    office.start();
    office.chat.edit(&waiting, |it| it.text = "fix a and keep b".into());
    office.ask(&DM, "/queue", "followup");
    open();
    office.chat.expect(&DM, "echo: fix");
    assert_eq!(office.rig.prompts()[1..], ["fix a and keep b"]);
}

#[test]
fn an_edit_makes_no_command_of_chatter_and_no_turn_of_one_picture_of_an_album() {
    let office = Office::wanting_mentions(Platform::Telegram);
    let said = office.chat.write(Said::new(OWNER, &GROUP, "chatter"));
    office.settle();
    office.chat.edit(&said, |it| it.text = "/new".into());
    office.chat.expect(&GROUP, "An edit runs no command.");

    let picture = |text| Said {
        file: Some(super::file("a.png", "image/png", "picture")),
        is_in_album: true,
        ..Said::new(OWNER, &GROUP, text)
    };
    let first = office.chat.write(picture("compare these"));
    office.chat.write(picture(""));
    office.chat.ask(OWNER, &GROUP, "/acp help", "/acp spawn");
    office.chat.edit(&first, |it| it.mentions_bot = true);
    office.chat.expect(&GROUP, "Send them again with the mention.");
    assert!(office.rig.prompts().is_empty());
}

#[test]
fn a_mention_that_is_added_while_the_message_is_in_the_inbox_counts() {
    let office = Office::wanting_mentions(Platform::Slack);
    let held = office.rig.path("held");
    rustix::fs::mkfifoat(rustix::fs::CWD, &held, 0o600.into()).unwrap();
    office.rig.configure(
        json!({ "tools": { "media": { "models": [{ "command": "cat", "args": [held] }] } } }),
    );
    let thread = office.chat.thread_under(&office.chat.write(Said::new(OWNER, &GROUP, "topic")));
    let file = Some(super::file("voice.ogg", "audio/ogg", "sound"));
    office.chat.write(Said {
        file,
        voice_seconds: Some(1),
        mentions_bot: true,
        ..Said::new(OWNER, &thread, "")
    });
    let said = office.chat.write(Said::new(OWNER, &thread, "run the tests"));
    office.settle();
    office.chat.edit(&said, |it| it.mentions_bot = true);
    office.settle();
    std::fs::write(held, "hello").unwrap();
    office.chat.expect(&thread, "run the tests");
}
