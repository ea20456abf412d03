//! What one platform does otherwise than its documents lead one to think.

use drover_testkit::agent::{Profile, Step};
use drover_testkit::chat::{Place, Platform};
use drover_testkit::{FalseClock, Served};
use rustix::process::Signal;
use serde_json::json;

use super::{DM, GROUP, OWNER, Office, file};
use crate::gateway::holds;

#[test]
fn telegram_shows_the_address_of_a_local_link_and_names_its_own_limit_on_files() {
    let office = Office::open(Platform::Telegram);
    office.run(&DM, &[Step::say("Open [the server](http://localhost:5173/?a&b).")]);
    office.chat.expect(&DM, "Open the server (http://localhost:5173/?a&b).");
    office.channel(json!({ "mediaMaxMb": 50 }));
    office.chat.attach(OWNER, &DM, "", file("big.zip", "application/zip", vec![0; 21 << 20]));
    office.chat.expect(&DM, "larger than 20 MiB (the most that the platform gives to a bot)");
}

#[test]
fn telegrams_privacy_mode_is_named_when_it_keeps_mentions_away() {
    let office = Office::closed(Platform::Telegram, Profile::default());
    office.chat.with(|world| world.has_privacy_mode = true);
    office.channel(json!({ "groups": { "-1001": {} } }));
    let office = office.started();
    holds(office.rig.drover(&["channels"]).ok().stdout, &["-1001", "/setprivacy"]);
    office.chat.mention(OWNER, &GROUP, "lost");
    office.chat.command(OWNER, &GROUP, "/acp help");
    office.chat.expect(&GROUP, "/acp spawn");
    assert!(office.rig.prompts().is_empty());

    let joined = json!({ "chat": { "id": -1002, "type": "supergroup" }, "new_chat_member": { "status": "member" } });
    office.chat.inject(json!({ "my_chat_member": joined }));
    office.gateway().process().expect_in_log("-1002");
}

#[test]
fn a_file_that_whatsapp_refuses_is_named_and_the_next_arrives() {
    let office = Office::open(Platform::WhatsApp);
    office.rig.write("repo/build.zip", [0xff, 0]);
    office.rig.write("repo/shot.png", "PNG");
    office.chat.with(|world| world.is_unavailable_once = true);
    office.run(&DM, &[Step::say("Here.\nMEDIA:build.zip\nMEDIA:shot.png")]);
    office.chat.expect(&DM, "build.zip was not sent. WhatsApp says");
    office.chat.wait("the picture", |world| {
        world.messages.iter().find(|it| it.is_answer() && it.file.is_some()).map(drop)
    });
    assert_eq!(
        office.chat.visible(&DM)[0],
        "Here.",
        "a refusal with the status 500 was taken for a doubt"
    );
}

#[test]
fn an_iphones_photo_is_converted_on_the_mac() {
    let office = Office::wanting_mentions(Platform::IMessage);
    office.rig.program("bin/sips", "#!/bin/sh\ngrep -q HEIC \"$4\" && printf JPEG >\"$6\"\n");
    office.chat.attach(OWNER, &DM, "look", file("IMG_1.HEIC", "image/heic", "HEIC"));
    office.chat.expect(&DM, "echo: look");
    assert_eq!(
        office.last_prompt()[1],
        json!({ "type": "image", "data": "SlBFRw==", "mimeType": "image/jpeg" })
    );
    office.chat.attach(OWNER, &DM, "and", file("IMG_2.HEIC", "image/heic", "damaged"));
    office.chat.expect(&DM, "IMG_2.jpg was not passed on. The Mac could not convert it.");
}

#[test]
fn discord_logs_in_anew_when_a_resume_fails() {
    for code in [4003, 4000] {
        let office = Office::open(Platform::Discord);
        office.ask(&DM, "before", "echo: before");
        office.chat.with(|world| world.resume_refusal = Some(code));
        office.chat.drop_link();
        office.ask(&DM, "after", "echo: after");
    }
}

#[test]
fn discord_answers_where_it_cannot_see_and_adds_the_asker_to_a_thread() {
    let office = Office::open(Platform::Discord);
    office.chat.with(|world| world.foreign.push(Place::group(2)));
    office.chat.command(OWNER, &Place::group(2), "/status");
    office.chat.expect_toast("cannot see this channel");
    office.spawn(&GROUP, "--thread auto");
    office.chat.with(|world| assert_eq!(world.thread_members, [(world.threads[0].clone(), OWNER)]));
}

#[test]
fn slack_is_told_goodbye_and_a_bound_thread_is_read_after_a_downtime() {
    let mut office = Office::open(Platform::Slack);
    office.spawn(&GROUP, "--thread auto");
    office.stop(Signal::TERM);
    let thread = office
        .chat
        .wait("a close frame", |world| (world.goodbyes == 1).then(|| world.threads[0].clone()));
    // The thread's first message is then older than all that is caught up on.
    let sql = "UPDATE links SET first_at = ?1, heard_at = ?1";
    office.rig.database().execute(sql, [jiff::Timestamp::now().as_millisecond()]).unwrap();
    office.chat.say(OWNER, &thread, "first");
    office.start();
    office.chat.expect(&thread, "echo: first");
}

#[test]
#[ignore = "needs libfaketime; run cargo xtask ci"]
fn what_a_dead_slack_socket_takes_is_read_from_the_history() {
    let mut office = Office::closed(Platform::Slack, Profile::default());
    office.chat.with(|world| world.dead_sockets = 1);
    let (mut drover, clock) = (office.rig.command(&[]), FalseClock::new(&office.rig.path("clock")));
    clock.give_timers_to(&mut drover);
    office.gateway = Some(Served::start(drover, &office.rig.path("home/.drover")).connected());
    office.gateway().process().expect_in_log("After a sleep or a change of network");
    office.chat.say(OWNER, &DM, "/acp help");
    clock.hurry(office.gateway().process().pid(), 130, || office.chat.expect(&DM, "/acp spawn"));
}
