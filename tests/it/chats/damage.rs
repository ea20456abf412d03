//! One damaged record fails its own message, and holds up nothing else.

use drover_testkit::agent::Step;
use drover_testkit::chat::Platform;
use rustix::process::Signal;

use super::{DM, OWNER, Office};

#[test]
fn a_waiting_turn_whose_request_does_not_parse_fails_and_its_chat_is_told() {
    let mut office = Office::open(Platform::Telegram);
    office.run(&DM, &[Step::say("held"), Step::AwaitCancel]);
    office.chat.expect_preview(&DM, "held");
    for message in ["broken", "sound"] {
        office.chat.say(OWNER, &DM, message);
    }
    office.ask(&DM, "/status", "2 waiting");
    office.cut_power();
    let changed = office
        .rig
        .database()
        .execute("UPDATE turns SET request = '{' WHERE message = 'broken'", []);
    assert_eq!(changed, Ok(1));
    office.start();
    office.chat.expect(&DM, "“broken”\nThis message is damaged");
    office.chat.expect(&DM, "echo: sound");
}

#[test]
fn a_damaged_item_in_the_inbox_or_the_outbox_holds_up_no_other() {
    let mut office = Office::open(Platform::Telegram);
    office.ask(&DM, "one", "echo: one");
    office.stop(Signal::TERM);
    let damage = "INSERT INTO inbox (run_id, address, sender, message, at) SELECT 'r', address, sender, '{', at FROM inbox;
                  INSERT INTO outbox (address, letter, awaited, created_at, queued_at) SELECT address, '{', 0, 0, 0 FROM outbox LIMIT 1";
    office.rig.database().execute_batch(damage).unwrap();
    office.start();
    office.ask(&DM, "two", "echo: two");
    office.chat.expect(&DM, "damaged in Drover's database, and was not run");
    office.chat.expect(&DM, "damaged in Drover's database, and cannot be sent");
}

#[test]
fn a_tasks_result_reaches_the_chat_when_its_parent_cannot_be_woken() {
    let mut office = Office::open(Platform::Telegram);
    office.ask(&DM, "one", "echo: one");
    office.stop(Signal::TERM);
    let spec = serde_json::json!({
        "taskId": "t", "runtime": "acp", "agentId": "scripted", "requesterSessionKey": "agent:main:main",
        "childSessionKey": "agent:scripted:acp:c", "runId": "r", "requesterRunId": "p", "wakesParent": true,
        "task": "count", "depth": 1, "tidying": "keep",
    });
    let task = "INSERT INTO tasks (id, parent, child, run_id, spec, owner, durable, wake, stage, status, result, created_at)
                VALUES ('t', 'agent:main:main', 'agent:scripted:acp:c', 'r', ?, 'gone', 1, '{', 'ended', 'succeeded', 'forty-two', 0)";
    office.rig.database().execute(task, [spec.to_string()]).unwrap();
    office.start();
    assert!(office.chat.expect(&DM, "was not told").text.contains("forty-two"));
}
