//! What every adapter must do, whatever its platform does to it.

use drover_testkit::agent::{Profile, Step};
use drover_testkit::chat::{OTHER_BOT, Place, Platform, TOKEN, Trouble};
use rustix::process::Signal;
use serde_json::json;

use super::{DM, GROUP, MEMBER, OWNER, Office, on_every_platform, on_full_platforms};
use crate::gateway::holds;

on_every_platform!(
    a_message_is_answered_once_where_it_was_written,
    what_is_delivered_twice_runs_once,
    bots_echoes_and_unknown_events_start_nothing,
    a_rate_limit_is_waited_out_and_holds_up_no_other_chat,
    a_send_whose_answer_is_lost_is_never_repeated_unmarked,
    a_send_that_may_not_have_arrived_is_sent_again,
    a_refused_part_is_named_and_waits_for_a_retry_while_the_rest_goes_on,
    a_dropped_link_comes_back_and_loses_nothing,
    what_was_written_during_downtime_is_answered_in_order,
    a_wrong_token_stops_the_channel_until_it_is_put_right,
    a_wrong_setup_stops_the_channel_and_names_the_fix,
);
on_full_platforms!(native_commands_are_registered_and_work,);

fn a_message_is_answered_once_where_it_was_written(platform: Platform) {
    let office = Office::open(platform);
    let thread = office.chat.thread(&GROUP);
    for place in [&DM, &GROUP, &thread] {
        office.ask(place, "a < b && c 日本語", "echo");
        if platform != Platform::IMessage {
            office.chat.wait("typing", |world| world.typing.contains(place).then_some(()));
        }
        assert_eq!(office.chat.visible(place), ["echo: a < b && c 日本語"]);
    }
    assert_eq!(office.rig.prompts(), ["a < b && c 日本語"; 3]);
    assert_eq!(office.rig.sessions().len(), 3);
}

fn what_is_delivered_twice_runs_once(platform: Platform) {
    let mut office = Office::open(platform);
    office.chat.mention(OWNER, &DM, "once");
    office.chat.deliver_last_again();
    office.chat.expect(&DM, "echo: once");
    office.stop(Signal::TERM);
    office.start();
    office.chat.deliver_last_again();
    office.ask(&DM, "then", "echo: then");
    assert_eq!(office.rig.prompts(), ["once", "then"]);
}

fn bots_echoes_and_unknown_events_start_nothing(platform: Platform) {
    let office = Office::closed(platform, Profile::default()).started();
    office.channel(json!({ "dmPolicy": "open", "allowFrom": ["*"], "groupAllowFrom": ["*"] }));
    office.chat.mention(OTHER_BOT, &GROUP, "from a bot");
    office
        .chat
        .inject(json!({ "t": "SOMETHING_NEW", "type": "something_new", "d": 1, "new_kind": [] }));
    office.chat.inject(json!({ "t": "MESSAGE_CREATE", "type": "message", "d": { "id": [] }, "message": { "chat": 7 } }));
    office.ask(&GROUP, "first", "echo: first");
    office.ask(&GROUP, "second", "echo: second");
    assert_eq!(office.rig.prompts(), ["first", "second"]);
}

fn a_rate_limit_is_waited_out_and_holds_up_no_other_chat(platform: Platform) {
    let (office, other) = (Office::open(platform), Place::direct(MEMBER));
    office.chat.trouble("stuck", Trouble::ApplyThenHang, 1);
    office.ask(&GROUP, "stuck", "echo: stuck");
    office.chat.trouble("slowed", Trouble::RateLimit, 2);
    office.chat.say(OWNER, &DM, "slowed");
    office.chat.say(OWNER, &DM, "behind");
    office.chat.ask(MEMBER, &other, "elsewhere", "echo: elsewhere");
    office.chat.expect(&DM, "echo: behind");
    assert_eq!(office.chat.visible(&DM), ["echo: slowed", "echo: behind"]);
}

fn a_send_whose_answer_is_lost_is_never_repeated_unmarked(platform: Platform) {
    let office = Office::open(platform);
    office.chat.trouble("lost", Trouble::ApplyThenDrop, 1);
    office.chat.say(OWNER, &DM, "lost");
    office.ask(&DM, "next", "echo: next");
    let repeat = (platform == Platform::Telegram).then_some("(possible repeat)\necho: lost");
    assert_eq!(
        office.chat.visible(&DM),
        [Some("echo: lost"), repeat, Some("echo: next")].into_iter().flatten().collect::<Vec<_>>()
    );
}

fn a_send_that_may_not_have_arrived_is_sent_again(platform: Platform) {
    let office = Office::open(platform);
    office.chat.trouble("unlucky", Trouble::ServerError, 2);
    let answer = office.ask(&DM, "unlucky", "echo: unlucky");
    let has_history = matches!(platform, Platform::Discord | Platform::Slack);
    assert_eq!(answer.text.starts_with("(possible repeat)"), !has_history);
    office.settle();
    assert_eq!(office.chat.visible(&DM).len(), 2);
}

fn a_refused_part_is_named_and_waits_for_a_retry_while_the_rest_goes_on(platform: Platform) {
    let mut office = Office::open(platform);
    office.chat.trouble("second", Trouble::Refuse, 1);
    office.channel(json!({ "textChunkLimit": 200 }));
    let paragraph = |name| Step::Say(format!("{name} {}\n\n", "x".repeat(150)));
    office.run(&DM, &["first", "second", "third"].map(paragraph));
    office.chat.expect(&DM, "A part of this answer was not sent.");
    office.ask(&DM, "after", "echo: after");
    office.stop(Signal::TERM);
    office.start();
    office.ask(&DM, "later", "echo: later");
    let failed = office.deliveries().remove(0);
    assert_eq!(
        [&failed["status"], &failed["sent"], &failed["parts"]],
        [&json!("failed"), &json!(2), &json!(3)]
    );
    holds(office.rig.drover(&["deliveries"]).ok().stdout, &["failed", "2 of 3 sent", "first"]);

    office.rig.drover(&["deliveries", "retry", &failed["id"].to_string()]).ok();
    let starts: Vec<_> = office
        .chat
        .visible(&DM)
        .iter()
        .filter_map(|it| {
            ["first", "second", "third", "echo:"].into_iter().find(|word| it.starts_with(word))
        })
        .collect();
    assert_eq!(starts, ["first", "third", "echo:", "echo:", "second"]);
    assert!(office.deliveries().iter().all(|it| it["status"] == "pending"));
}

fn a_dropped_link_comes_back_and_loses_nothing(platform: Platform) {
    let office = Office::open(platform);
    office.ask(&DM, "before", "echo: before");
    office.chat.drop_link();
    office.ask(&DM, "meanwhile", "echo: meanwhile");
    office.ask(&DM, "after", "echo: after");
    assert_eq!(office.rig.prompts(), ["before", "meanwhile", "after"]);
    let logins = office.chat.with(|world| {
        world.requests.iter().filter(|it| it["method"] == "GET /gateway/bot").count()
    });
    assert_eq!(
        logins,
        usize::from(platform == Platform::Discord),
        "Discord's session was not resumed"
    );
}

fn what_was_written_during_downtime_is_answered_in_order(platform: Platform) {
    let mut office = Office::open(platform);
    office.rig.configure(json!({ "messages": { "queue": { "mode": "followup" } } }));
    office.ask(&DM, "before", "echo: before");
    office.stop(Signal::TERM);
    let places = [DM, GROUP, office.chat.thread(&Place::group(2))];
    for text in ["one", "two", "three"] {
        for place in &places {
            office.chat.say(OWNER, place, text);
        }
    }
    office.start();
    for place in &places {
        office.chat.expect(place, "echo: three");
        assert!(
            office
                .chat
                .visible(place)
                .ends_with(&["echo: one", "echo: two", "echo: three"].map(String::from))
        );
    }
    assert_eq!(office.rig.prompts().len(), 10);
}

fn native_commands_are_registered_and_work(platform: Platform) {
    let office = Office::open(platform);
    office.chat.command(OWNER, &GROUP, "/acp spawn scripted --bind here --label a & b");
    office.chat.expect(&GROUP, "Bound this chat");
    office.chat.command(OWNER, &GROUP, "/status");
    office.chat.expect(&GROUP, "Session: a & b");
    let menu = office.chat.with(|world| world.menu.join(" "));
    assert_eq!(
        menu,
        if platform == Platform::Slack {
            ""
        } else {
            "status project task race ship worktrees check fix merge keep discard restore scripts cron spend sessions agent plan permissions diff undo rewind redo rename close fork new reset stop continue focus unfocus queue model think verbose compact btw side subagents approve deny login start help acp"
        }
    );
}

fn stopped(office: &mut Office) -> String {
    let process = office.gateway.insert(office.rig.serve()).process();
    process.expect_in_log("channel stopped");
    let status = office.rig.drover(&["channels", "status", "--json"]).ok().json();
    assert_eq!(status["accounts"][0]["state"], "stopped");
    assert_eq!(office.rig.say("hi", &["--no-fallback"]).ok().stdout, "echo: hi\n");
    status["accounts"][0]["lastError"].as_str().unwrap().to_owned()
}

fn a_wrong_token_stops_the_channel_until_it_is_put_right(platform: Platform) {
    let mut office = Office::closed(platform, Profile::default());
    // iMessage has no token, and its way in is a program.
    let (key, wrong, word) = match platform {
        Platform::IMessage => ("cliPath", "/no/imsg", "clipath"),
        Platform::WhatsApp => ("accessToken", "1:the-wrong-secret", "token"),
        _ => ("botToken", "1:the-wrong-secret", "token"),
    };
    office.channel(json!({ key: wrong }));
    holds(stopped(&mut office).to_lowercase(), &[&format!("channels.{}.", platform.name()), word]);
    office.channel(office.chat.config());
    office.gateway().process().expect_in_log("channel connected");
    office.ask(&DM, "now", "echo: now");
    let log = office.gateway.take().unwrap().end(Signal::TERM).stderr;
    assert!(!log.contains("wrong-secret") && !log.contains(TOKEN), "{log}");
}

fn a_wrong_setup_stops_the_channel_and_names_the_fix(platform: Platform) {
    let mut office = Office::closed(platform, Profile::default());
    office.chat.with(|world| world.is_misconfigured = true);
    let fix = match platform {
        Platform::Telegram => "deleteWebhook",
        Platform::Discord => "Message Content intent",
        Platform::Slack => "connections:write",
        Platform::WhatsApp => "phoneNumberId",
        Platform::IMessage => "imsg 0.9.0 or later",
    };
    holds(stopped(&mut office), &[fix]);
    holds(office.rig.drover(&["channels"]).ok().stdout, &["stopped", fix]);
}
