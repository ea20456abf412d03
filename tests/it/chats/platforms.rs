//! What only one platform has.

use drover_testkit::agent::{Step, script};
use drover_testkit::chat::{Attached, Place, Platform, SPACE};
use serde_json::{Value, json};

use super::{DM, GROUP, OWNER, Office, STRANGER, on_full_platforms};

on_full_platforms!(a_forwarded_message_reaches_the_agent_and_is_no_command,);

/// A direct message of the owner's, with these further fields.
fn inject(office: &Office, fields: Value) {
    let mut message = match office.chat.platform {
        Platform::Telegram => {
            json!({ "message_id": 9000, "chat": { "id": OWNER, "type": "private" }, "from": { "id": OWNER } })
        }
        Platform::Discord => {
            json!({ "id": "9000", "channel_id": "500001", "author": { "id": "1" } })
        }
        _ => json!({ "type": "message", "channel": "D1", "user": "U1", "ts": "1.000001" }),
    };
    let Value::Object(fields) = fields else { unreachable!() };
    message.as_object_mut().unwrap().extend(fields);
    office.chat.inject(match office.chat.platform {
        Platform::Telegram => json!({ "message": message }),
        Platform::Discord => json!({ "t": "MESSAGE_CREATE", "d": message }),
        _ => message,
    });
}

fn a_forwarded_message_reaches_the_agent_and_is_no_command(platform: Platform) {
    let (office, theirs) = (Office::open(platform), "/acp spawn scripted");
    inject(
        &office,
        match platform {
            Platform::Telegram => {
                json!({ "text": theirs, "forward_origin": { "type": "hidden_user" } })
            }
            Platform::Discord => {
                json!({ "message_snapshots": [{ "message": { "content": theirs } }] })
            }
            _ => {
                json!({ "attachments": [{ "text": "a preview" }, { "is_share": true, "text": theirs }] })
            }
        },
    );
    office.chat.expect(&DM, "echo: [Forwarded]");
    assert_eq!(office.rig.prompts(), [format!("[Forwarded]\n> {theirs}")]);
}

#[test]
fn a_telegram_message_keeps_its_lists_tables_and_links() {
    let office = Office::open(Platform::Telegram);
    let paragraph = |text| json!({ "type": "paragraph", "text": text });
    let list = json!({ "type": "list", "items": [{ "label": "1.", "blocks": [paragraph(json!("one"))] }] });
    let table = json!({ "type": "table", "cells": [[{ "text": "a" }, { "text": "b" }]] });
    let start = paragraph(json!(["Fix ", { "type": "bold", "text": "these" }]));
    inject(&office, json!({ "rich_message": { "blocks": [start, list, table] } }));
    office.chat.expect(&DM, "echo: Fix these");
    let link = json!({ "type": "text_link", "url": "https://example.com/1" });
    inject(&office, json!({ "message_id": 9001, "text": "see this", "entities": [link] }));
    office.chat.expect(&DM, "echo: see this");
    assert_eq!(
        office.rig.prompts(),
        ["Fix these\n1. one\na | b", "see this\n[Link: https://example.com/1]"]
    );
}

#[test]
fn on_discord_the_bots_own_role_mentions_it_and_no_other_does() {
    let office = Office::open(Platform::Discord);
    office.channel(json!({ "requireMention": true }));
    office.chat.say(OWNER, &GROUP, "<@&1001> for another bot");
    office.ask(&GROUP, "<@&1000> for you", "echo: for you");
    assert_eq!(office.rig.prompts(), ["for you"]);
}

#[test]
fn a_slack_command_is_not_run_where_its_answer_could_not_be_seen() {
    let (office, colleague) = (Office::open(Platform::Slack), Place::direct(STRANGER));
    office.chat.with(|world| world.foreign = vec![GROUP, colleague.clone()]);
    for place in [GROUP, colleague] {
        office.chat.command(OWNER, &place, "/acp spawn scripted");
        office.chat.expect_toast("Nothing was run");
    }
    office.settle();
    assert!(office.rig.sessions().is_empty());
}

#[test]
fn a_file_of_which_slack_gives_only_the_id_arrives() {
    let office = Office::open(Platform::Slack);
    let file =
        Attached { name: "a.txt".into(), media_type: "text/plain".into(), bytes: "shared".into() };
    office.chat.attach(STRANGER, &GROUP, "", file);
    let files = json!([{ "id": "0", "file_access": "check_file_info" }]);
    inject(&office, json!({ "text": script(&[Step::ReadFiles]), "files": files }));
    office.chat.expect(&DM, "shared");
}

#[test]
fn a_telegram_group_that_gets_a_new_id_keeps_its_binding_its_access_and_its_answer() {
    let (office, new) = (Office::open(Platform::Telegram), Place::group(7));
    office.channel(json!({ "groups": { "-1001": {} } }));
    let (key, (gate, open)) = (office.spawn(&GROUP, "--bind here"), office.rig.gate());
    office.run(&GROUP, &[Step::say("under way"), gate]);
    office.chat.expect_preview(&GROUP, "under way");
    office.chat.with(|world| world.moved.insert(GROUP.chat, new.chat));
    open();
    office.chat.expect(&new, "under way");
    assert_eq!(office.session(&new), key);

    office.channel(json!({ "groups": { "-1002": {} } }));
    office.chat.inject(json!({ "message": { "chat": { "id": -1008, "type": "supergroup" }, "migrate_from_chat_id": -1002 } }));
    assert_eq!(office.session(&Place::group(8)), "agent:main:telegram:group:-1002");
}

#[test]
fn telegram_commands_for_other_bots_and_reply_chains_are_told_apart() {
    let office = Office::open(Platform::Telegram);
    office.chat.say(OWNER, &GROUP, "/stop@SomeOtherBot");
    office.ask(&DM, "/start", "/help lists");
    let (chat, from) = (json!({ "id": -1001, "type": "supergroup" }), json!({ "id": OWNER }));
    office.chat.inject(json!({ "message": { "message_id": 9000, "chat": chat, "from": from, "message_thread_id": 5, "text": "/acp@Drover_Test_Bot status" } }));
    office.chat.expect(&GROUP, "Session: agent:main:telegram:group:-1001\n");
    assert_eq!((office.chat.visible(&GROUP).len(), office.rig.prompts().len()), (1, 0));

    let topic = office.chat.thread(&DM);
    assert_eq!(
        office.session(&topic),
        format!("agent:main:main:topic:{}", topic.thread.as_ref().unwrap())
    );
}

#[test]
fn a_discord_thread_that_archived_itself_stays_bound() {
    let office = Office::open(Platform::Discord);
    let thread = office.chat.thread(&GROUP);
    let key = office.spawn(&thread, "--thread here");
    let about = json!({ "archived": true, "auto_archive_duration": 60, "archive_timestamp": "2100-01-01T00:00:00.000000+00:00" });
    let data = json!({ "id": thread.thread, "type": 11, "parent_id": "1001", "guild_id": SPACE.to_string(), "thread_metadata": about });
    office.chat.inject(json!({ "t": "THREAD_UPDATE", "d": data }));
    assert_eq!(office.session(&thread), key);
    office.chat.inject(json!({ "t": "THREAD_DELETE", "d": data }));
    assert_ne!(office.session(&thread), key);
}

#[test]
fn slack_takes_commands_in_threads_and_one_message_under_two_times() {
    let office = Office::open(Platform::Slack);
    let thread = office.chat.thread(&GROUP);
    office.ask(&thread, "!acp spawn scripted --thread here", "Spawned");
    office.ask(&thread, " /acp status", "Bound to");
    office.ask(&thread, "!important", "echo: !important");
    for ts in ["1.000001", "1.000002"] {
        office.chat.inject(json!({ "type": "message", "channel": "D1", "user": "U1", "text": "twin", "ts": ts, "client_msg_id": "same" }));
    }
    office.ask(&DM, "last", "echo: last");
    assert_eq!(office.rig.prompts(), ["!important", "twin", "last"]);
}

#[test]
fn slacks_file_token_goes_to_no_other_host() {
    let office = Office::open(Platform::Slack);
    let files = json!([{ "url_private": "https://slack.com.invalid/a.txt", "name": "a.txt" }]);
    office.chat.inject(json!({ "type": "message", "channel": "D1", "user": "U1", "ts": "1.000001", "files": files }));
    office.chat.expect(&DM, "an address that is not its own");
}

#[test]
fn a_slash_command_that_discord_has_shown_as_failed_does_not_run() {
    let office = Office::open(Platform::Discord);
    for (id, token, name) in [("9000", "expired", "late"), ("9001", "t", "timely")] {
        let command = json!({
            "id": id, "application_id": "77", "token": token, "type": 2, "channel_id": "500001",
            "user": { "id": "1" }, "data": { "name": name },
        });
        office.chat.inject(json!({ "t": "INTERACTION_CREATE", "d": command }));
    }
    office.chat.expect(&DM, "/timely");
    office.chat.wait("its echo", |world| (world.toasts == ["› /timely"]).then_some(()));
    assert_eq!(office.chat.visible(&DM).len(), 1);
}
