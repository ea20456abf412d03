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
