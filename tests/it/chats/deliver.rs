//! `drover agent --deliver` and `drover message send`.

use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::chat::{FakeChat, Place, Platform, Trouble};
use serde_json::{Value, json};

use super::{DM, GROUP, MEMBER, OWNER, Office, on_every_platform};
use crate::gateway::holds;

on_every_platform!(
    a_reply_is_delivered_with_and_without_a_gateway,
    a_message_and_a_file_are_sent_with_no_agent
);

/// Checks that the exit status fits it.
#[track_caller]
fn status(office: &Office, message: &str, flags: &[&str]) -> Value {
    let run = office.rig.say(message, &[&["--deliver", "--json"], flags].concat());
    let document = run.json();
    let status = document["deliveryStatus"].clone();
    if office.gateway.is_some() {
        assert_eq!(document["result"]["deliveryStatus"], status);
    }
    run.exited(i32::from(status["succeeded"] != true));
    status
}

fn a_reply_is_delivered_with_and_without_a_gateway(platform: Platform) {
    let mut office = Office::closed(platform, Profile::default());
    let (channel, thread) = (platform.name(), office.chat.thread(&GROUP));
    let within = thread.thread.as_ref().map(|id| format!(":thread:{id}")).unwrap_or_default();
    let target = format!("channel:{}{within}", platform.chat_id(&thread));
    let sent = json!({
        "requested": true, "attempted": true, "status": "sent", "succeeded": true, "resultCount": 1,
        "payloadOutcomes": [{ "index": 0, "status": "sent", "resultCount": 1 }],
    });
    assert_eq!(
        status(&office, "local", &["--local", "--reply-channel", channel, "--reply-to", &target]),
        sent
    );
    assert_eq!(office.chat.visible(&thread), ["echo: local"]);

    office.start();
    let flags = [
        "--channel",
        channel,
        "--to",
        &format!("user:{}", platform.user_id(OWNER)),
        "--run-id",
        "once",
    ];
    assert_eq!(
        [status(&office, "remote", &flags), status(&office, "remote", &flags)],
        [sent.clone(), sent]
    );
    assert_eq!(office.chat.visible(&DM), ["echo: remote"]);
}

#[test]
fn with_no_target_a_reply_goes_to_the_sessions_own_chat() {
    let office = Office::open(Platform::Telegram);
    let key = office.spawn(&GROUP, "--bind here");
    office.ask(&DM, "hi", "echo: hi");
    office.chat.ask(MEMBER, &Place::direct(MEMBER), "hi", "echo: hi");
    assert_eq!(status(&office, "bound", &["--session-key", &key])["status"], "sent");
    assert_eq!(
        status(&office, "last", &["--agent", "main", "--channel", "last"])["status"],
        "sent"
    );
    office.chat.expect(&GROUP, "echo: bound");
    office.chat.expect(&DM, "echo: last");
}

#[test]
fn a_delivery_that_cannot_be_tried_says_why_and_the_turn_still_runs() {
    let office = Office::closed(Platform::Telegram, Profile::default());
    for (flags, reason) in [
        (&["--channel", "slack", "--reply-to", "C1"][..], "unknown_channel"),
        (&["--reply-to", "1", "--reply-account", "other"], "unknown_channel"),
        (&["--channel", "webchat"], "channel_resolved_to_internal"),
        (&["--channel", "telegram"], "no_delivery_target"),
        (&["--reply-to", "telegram:../x"], "invalid_delivery_target"),
    ] {
        let expected = json!({ "requested": true, "attempted": false, "status": "failed", "reason": reason, "succeeded": false, "error": true });
        assert_eq!(status(&office, "hi", flags), expected);
    }
    assert_eq!(office.rig.prompts().len(), 5);
}

#[test]
fn suppressed_failed_partial_and_unknown_are_kept_apart() {
    let office = Office::closed(Platform::Telegram, Profile::default());
    let to = ["--reply-to", "1"];
    let silent = status(&office, &script(&[]), &to);
    assert_eq!(
        [&silent["status"], &silent["reason"], &silent["attempted"]],
        [&json!("suppressed"), &json!("no_visible_payload"), &json!(false)]
    );

    office.chat.trouble("blocked", Trouble::Refuse, 2);
    let failed = status(&office, "blocked", &to);
    assert_eq!(
        [&failed["status"], &failed["reason"], &failed["attempted"]],
        [&json!("failed"), &json!("platform_send"), &json!(true)]
    );
    holds(&failed["errorMessage"], &["bot was blocked by the user"]);
    let partial = status(
        &office,
        &script(&[Step::Large(4000), Step::Say(format!("\n\nblocked {}", "y".repeat(200)))]),
        &to,
    );
    let fields =
        ["status", "succeeded", "sentBeforeError", "resultCount"].map(|name| partial[name].clone());
    assert_eq!(fields, [json!("partial_failed"), json!("partial"), json!(true), json!(1)]);

    office.chat.trouble("unanswered", Trouble::ServerError, 9);
    holds(&status(&office, "unanswered", &to)["errorMessage"], &["may have arrived"]);
    assert_eq!(
        office.deliveries().iter().map(|it| it["status"].as_str().unwrap()).collect::<Vec<_>>(),
        ["failed", "failed", "unknown"]
    );
    office.rig.drover(&["deliveries", "retry", "99"]).exited(1).told("No delivery 99");
    office.rig.drover(&["deliveries", "discard", "--all"]).ok();
    assert!(office.deliveries().is_empty());
}

fn a_message_and_a_file_are_sent_with_no_agent(platform: Platform) {
    let (office, target) = (Office::closed(platform, Profile::default()), platform.chat_id(&GROUP));
    let send = |more: &[&str]| {
        office.rig.drover(&[&["message", "send", "--target", &target], more].concat())
    };
    office.rig.write("repo/chart.png", "pixels");
    let report = send(&["-m", "**Done**", "--media", "chart.png", "--json"]).ok().json();
    let (text, file) =
        (office.chat.expect(&GROUP, "Done"), office.chat.expect(&GROUP, "").file.unwrap());
    assert_eq!((&report["messageId"], &*file.bytes), (&json!(text.id(platform)), &b"pixels"[..]));

    send(&["--media", office.rig.write("secret", "x").to_str().unwrap()])
        .exited(1)
        .told("it is outside");
    send(&["-m", " "]).exited(2).told("empty");
    let absent = if platform.is_full() { "whatsapp" } else { "slack" };
    send(&["-m", "hi", "--channel", absent]).exited(1).told("unknown_channel");
    assert_eq!((office.chat.visible(&GROUP).len(), office.rig.journal.pids().len()), (2, 0));
}

#[test]
fn each_account_has_its_own_link_and_inherits_the_rest() {
    let (office, work) = (
        Office::closed(Platform::Telegram, Profile::default()),
        FakeChat::start(Platform::Telegram),
    );
    let mut own = work.config();
    own["tokenFile"] = json!(
        office
            .rig
            .write("token", format!("\u{feff}{}\r\n", own["botToken"].take().as_str().unwrap()))
    );
    office.channel(json!({ "accounts": { "work": own, "broken": {} } }));
    let office = office.started();
    work.ask(OWNER, &DM, "at work", "echo: at work");
    office.ask(&DM, "at home", "echo: at home");
    assert_eq!(
        status(&office, "sent", &["--reply-to", "1", "--reply-account", "work"])["status"],
        "sent"
    );
    let answers =
        |chat: &FakeChat| chat.visible(&DM).iter().filter(|it| it.starts_with("echo")).count();
    assert_eq!((answers(&work), answers(&office.chat)), (2, 1));
    holds(
        office.rig.drover(&["channels", "status"]).ok().stdout,
        &["channels.telegram.accounts.broken.botToken", "work     connected"],
    );
}

#[test]
fn a_recipient_may_be_a_group_with_a_negative_id_but_no_flag() {
    let office = Office::closed(Platform::Telegram, Profile::default());
    assert_eq!(status(&office, "hi", &["--to", "-1001"])["status"], "sent");
    assert_eq!(office.chat.visible(&GROUP), ["echo: hi"]);
    for flag in ["--to", "--reply-to"] {
        office.rig.say("hi", &[flag, "--deliver"]).exited(2).told("that is a flag");
    }
}

#[test]
fn a_slack_channel_may_be_given_by_its_name() {
    let office = Office::closed(Platform::Slack, Profile::default());
    office.chat.say(MEMBER, &GROUP, "now the app is in it");
    office.rig.write("repo/chart.png", "pixels");
    let report = script(&[Step::say("Done\nMEDIA:chart.png")]);
    assert_eq!(status(&office, &report, &["--reply-to", "#room-1001"])["resultCount"], 2);
    office.chat.expect(&GROUP, "Done");
    let failed = status(&office, "hi", &["--reply-to", "#reports"]);
    holds(&failed["errorMessage"], &["no channel named #reports"]);
}
