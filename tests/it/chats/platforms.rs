//! What only one platform has.

use drover_testkit::agent::Step;
use drover_testkit::chat::{Place, Platform, SPACE};
use serde_json::json;

use super::{DM, GROUP, OWNER, Office};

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
    office.ask(&DM, "/start", "/acp spawn");
    let (chat, from) = (json!({ "id": -1001, "type": "supergroup" }), json!({ "id": OWNER }));
    office.chat.inject(json!({ "message": { "message_id": 9000, "chat": chat, "from": from, "message_thread_id": 5, "text": "/status@Drover_Test_Bot" } }));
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
    office.ask(&thread, " /status", "Bound to");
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
