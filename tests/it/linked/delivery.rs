use drover_testkit::Watched;
use drover_testkit::linked::{Chat, GROUP_ID, Letter, Trouble, number};
use rustix::process::{Resource, Signal};
use serde_json::json;

use super::{DM, FOLDER, MEMBER, OWNER, Office, fails};
use crate::starved;

#[test]
fn a_message_is_acknowledged_only_once_it_is_stored() {
    let mut office = Office::open();
    let store = rusqlite::Connection::open(office.rig.path("home/.drover/drover.db")).unwrap();
    let fail =
        "CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT RAISE(FAIL, 'no room'); END";
    store.execute_batch(fail).unwrap();
    office.service.say(OWNER, "precious");
    // Once as it arrives, and once from the backlog, when it can no longer be decrypted.
    office.logs("no room");
    office.logs("no room");
    office.stop(Signal::KILL);
    assert_eq!(office.service.with(|world| world.unacknowledged()), 1);

    store.execute_batch("DROP TRIGGER full").unwrap();
    office.start();
    office.service.expect(DM, "echo: precious");
    office.service.ask(OWNER, "next", "echo: next");
    office.service.wait("the receipts", |world| (world.unacknowledged() == 0).then_some(()));
    assert_eq!(office.rig.prompts(), ["precious", "next"]);
}

#[test]
fn keys_that_a_crash_has_set_back_lose_no_message_either_way() {
    for owner_writes_first in [true, false] {
        let mut office = Office::open();
        office.service.with(|world| world.expects_retries = true);
        office.service.ask(OWNER, "one", "echo: one");
        office.stop(Signal::INT);
        let keys = office.rig.path(FOLDER).join("keys.db");
        let open = || rusqlite::Connection::open(&keys).unwrap();
        let earlier = office.rig.path("earlier.db");
        open().execute("VACUUM INTO ?", [earlier.to_str()]).unwrap();
        office.start();
        office.service.ask(OWNER, "two", "echo: two");
        office.stop(Signal::INT);
        open().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        std::fs::copy(earlier, &keys).unwrap();

        office.start();
        if !owner_writes_first {
            office.send(&number(OWNER), "news").ok();
            office.service.expect(DM, "news");
        }
        office.service.ask(OWNER, "three", "echo: three");
        assert_eq!(office.rig.prompts(), ["one", "two", "three"]);
        assert!(office.service.with(|world| !world.retries.is_empty()));
    }
}

#[test]
fn a_message_that_meets_a_full_disk_stays_readable() {
    let mut office = Office::linked();
    office.gateway = Some(starved::serve(&office.rig).connected());
    office.service.ask(OWNER, "before", "echo: before");
    let lift = starved::limit(office.gateway.as_ref().unwrap(), Resource::Fsize, 0);
    office.service.say(OWNER, "precious");
    // Once as it arrives, and once instead of the next connection.
    office.logs("cannot be kept");
    office.logs("cannot be kept");

    lift();
    office.service.expect(DM, "echo: precious");
    office.service.ask(OWNER, "next", "echo: next");
    assert_eq!(office.rig.prompts(), ["before", "precious", "next"]);
}

#[test]
fn commands_send_with_no_gateway_and_leave_the_backlog_to_it() {
    let mut office = Office::linked();
    office.channel(&json!({ "requireMention": false }));
    for text in ["one", "two"] {
        office.service.say(OWNER, text);
        office.service.write(Letter::new(MEMBER, Chat::Group, text));
    }
    let to = ["message", "send", "-m", "at once", "--to"];
    let senders = [number(OWNER), number(MEMBER), GROUP_ID.to_owned()]
        .map(|target| Watched::piped(office.rig.command(&[&to[..], &[&target]].concat())));
    for (sender, chat) in senders.into_iter().zip([DM, Chat::Direct(MEMBER), Chat::Group]) {
        sender.finish().ok();
        assert_eq!(office.service.visible(chat), ["at once"]);
    }
    office.rig.say("alone", &["--to", "+1 555 555 0121", "--deliver"]).ok();
    assert_eq!(office.service.with(|world| world.unacknowledged()), 4);

    office.start();
    office.service.expect(DM, "echo: two");
    office.service.expect(Chat::Group, "echo: two");
    assert_eq!(office.service.visible(DM), ["at once", "echo: alone", "echo: one", "echo: two"]);
    assert_eq!(office.service.visible(Chat::Group), ["at once", "echo: one", "echo: two"]);
}

#[test]
fn commands_send_through_a_running_gateway() {
    let office = Office::open();
    let connections = office.service.with(|world| world.connections);
    office.send(&format!("user:{}", number(OWNER)), "relayed").ok();
    let deliver = ["--to", &number(OWNER), "--deliver"];
    office.rig.say("there", &deliver).ok();
    office.rig.say("here", &[&deliver[..], &["--local", "--session-key", "apart"]].concat()).ok();
    assert_eq!(office.service.visible(DM), ["relayed", "echo: there", "echo: here"]);
    assert_eq!(office.service.with(|world| world.connections), connections);
}

#[test]
fn a_send_with_no_answer_is_traced_by_its_receipt_or_repeated_with_its_id() {
    let office = Office::open();
    let trouble = |trouble| office.service.with(|world| world.troubles.push_back(trouble));
    trouble(Trouble::LoseAnswer { with_receipt: true });
    office.service.ask(OWNER, "traced", "echo: traced");
    office.service.ask(OWNER, "between", "echo: between");
    trouble(Trouble::LoseAnswer { with_receipt: false });
    let first = office.service.ask(OWNER, "lost", "echo: lost");
    assert_eq!(office.service.expect(DM, "(possible repeat)\necho: lost").id, first.id);
    trouble(Trouble::Refuse(503));
    office.service.ask(OWNER, "later", "echo: later");
    assert_eq!(
        office.service.visible(DM),
        [
            "echo: traced",
            "echo: between",
            "echo: lost",
            "(possible repeat)\necho: lost",
            "echo: later"
        ]
    );
}

#[test]
fn a_send_that_cannot_arrive_fails_with_the_cause() {
    let office = Office::linked();
    fails(office.send("+15555550199", "hi"), &["+15555550199 is not on WhatsApp"]);
    fails(office.send("1203630000@g.us", "hi"), &["not in the group"]);
    fails(office.send("US.13491208655", "hi"), &["cannot write to"]);
    office.service.with(|world| world.troubles.push_back(Trouble::Refuse(463)));
    fails(office.send(&number(OWNER), "hi"), &["they must write first"]);
    assert!(office.service.with(|world| world.received.is_empty()));
}
