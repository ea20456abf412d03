//! What is particular to iMessage: its database, its echoes, and a Mac that is elsewhere.

use std::path::Path;

use drover_testkit::Sshd;
use drover_testkit::agent::{Profile, Step};
use drover_testkit::chat::imessage::{ITSELF, Mac};
use drover_testkit::chat::{Attached, Place, Platform, Trouble};
use jiff::SignedDuration;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{DM, GROUP, MEMBER, OWNER, Office, STRANGER};
use crate::gateway::holds;

const IMESSAGE: Platform = Platform::IMessage;
const SELF: Place = Place::direct(ITSELF);
const NOW: SignedDuration = SignedDuration::ZERO;
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// Runs each named function with the current imsg, and with 0.9.0.
macro_rules! on_both_versions {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn current() {
                super::$test(super::office(|_| {}));
            }

            #[test]
            fn old() {
                super::$test(super::office(|mac| mac.is_old = true));
            }
        }
    )*};
}

on_both_versions!(
    what_was_there_before_the_first_start_is_history,
    a_restored_database_replays_nothing_and_misses_nothing,
    a_database_that_is_replaced_under_the_watch_is_noticed,
    a_long_backlog_and_a_burst_lose_nothing,
    a_lost_answer_is_settled_by_the_chats_history,
    a_chat_with_oneself_is_answered_once_and_does_not_loop,
    a_mac_that_denies_access_is_explained_and_tried_again,
    a_file_is_read_only_within_the_allowed_folders,
);

fn office(set_up: impl FnOnce(&mut Mac)) -> Office {
    let office = Office::closed(IMESSAGE, Profile::default());
    office.rig.configure(json!({ "messages": { "queue": { "mode": "followup" } } }));
    office.mac(set_up);
    office
}

impl Office {
    fn mac<T>(&self, change: impl FnOnce(&mut Mac) -> T) -> T {
        self.chat.with(|world| change(&mut world.mac))
    }

    /// The parameters of the last `send`.
    fn last_send(&self) -> Value {
        self.chat.with(|world| {
            world.requests.iter().rfind(|it| it["method"] == "send").unwrap()["body"].clone()
        })
    }

    fn send_to(&self, target: &str, text: &str) -> drover_testkit::Finished {
        self.rig.drover(&["message", "send", "--target", target, "-m", text])
    }
}

fn write(mac: &mut Mac, ago: SignedDuration, user: u64, place: &Place, text: &str) {
    let row = mac.row_from(ago, user, place, text);
    mac.insert(row);
}

fn what_was_there_before_the_first_start_is_history(mut office: Office) {
    office.mac(|mac| {
        write(mac, NOW, OWNER, &DM, "just before");
        write(mac, DAY, OWNER, &GROUP, "a later row of an earlier day");
    });
    office.start();
    office.stop(Signal::KILL);
    office.chat.say(OWNER, &GROUP, "the first");
    office.start();
    office.chat.expect(&GROUP, "echo: the first");
    office.mac(|mac| write(mac, DAY, OWNER, &DM, "flushed by Apple"));
    office.ask(&DM, "the second", "echo: the second");
    assert_eq!(office.rig.prompts(), ["the first", "the second"]);
}

fn a_restored_database_replays_nothing_and_misses_nothing(mut office: Office) {
    office.start();
    let key = office.spawn(&GROUP, "--bind here");
    office.ask(&DM, "seen", "echo: seen");
    office.stop(Signal::TERM);

    // Longer than before, in another order, and with other guids for its chats.
    office.chat.say(OWNER, &DM, "one");
    office.mac(|mac| {
        let mut rows: Vec<_> = mac.rows.iter().rev().cloned().collect();
        for row in rows.iter_mut().filter(|row| row["is_group"] == true) {
            row["chat_guid"] = "any;+;chat1001".into();
        }
        rows.extend((0..30).map(|_| mac.row_from(DAY, OWNER, &DM, "from the backup")));
        mac.replace(rows);
    });
    office.start();
    office.chat.expect(&DM, "echo: one");
    office.stop(Signal::TERM);

    // Shorter than before, with what is new in its first rows.
    office.mac(|mac| mac.replace(Vec::new()));
    office.chat.say(OWNER, &DM, "two");
    office.start();
    office.chat.expect(&DM, "echo: two");
    assert_eq!(office.session(&GROUP), key, "the group's binding went with its number");
    assert_eq!(office.rig.prompts(), ["seen", "one", "two"]);
    assert_eq!(office.chat.visible(&GROUP).len(), 2);
}

fn a_database_that_is_replaced_under_the_watch_is_noticed(office: Office) {
    office.channel(json!({ "silenceSeconds": 1 }));
    let office = office.started();
    office.ask(&DM, "before", "echo: before");
    office.mac(|mac| mac.replace(mac.rows.clone()));
    office.ask(&DM, "after", "echo: after");
    assert_eq!(office.rig.prompts(), ["before", "after"]);
}

fn a_long_backlog_and_a_burst_lose_nothing(mut office: Office) {
    let flood = |office: &Office, rows: usize, word: &str| {
        office.mac(|mac| {
            for number in 0..=rows {
                let (user, text) = match number % (rows / 2) {
                    0 => (OWNER, format!("{word} {number}")),
                    _ => (STRANGER, "noise".to_owned()),
                };
                write(mac, NOW, user, &GROUP, &text);
            }
        });
    };
    office.start();
    flood(&office, 300, "live");
    office.chat.expect(&GROUP, "echo: live 300");
    office.stop(Signal::TERM);
    flood(&office, 600, "missed");
    office.start();
    office.chat.expect(&GROUP, "echo: missed 600");
    assert_eq!(
        office.rig.prompts(),
        ["live 0", "live 150", "live 300", "missed 0", "missed 300", "missed 600"]
    );
    office.mac(|mac| assert_eq!(mac.overflows, usize::from(!mac.is_old)));
}

#[expect(clippy::needless_pass_by_value, reason = "the others of its list need to own theirs")]
fn a_lost_answer_is_settled_by_the_chats_history(office: Office) {
    for (place, target) in [(DM, "+15555550001"), (GROUP, "chat_identifier:chat1001")] {
        office.chat.say(MEMBER, &place, "now the chat exists");
        office.chat.trouble("same", Trouble::ApplyThenDrop, 1);
        office.send_to(target, "same").ok();
        // The first must not be taken for the second.
        office.chat.trouble("same", Trouble::ServerError, 1);
        office.send_to(target, "same").ok();
        assert_eq!(office.chat.visible(&place), ["same", "(possible repeat)\nsame"]);
    }
    office.chat.trouble("forbidden", Trouble::Refuse, 1);
    office.send_to("+15555550001", "forbidden").exited(1).told("Privacy & Security, Automation");
}

fn a_chat_with_oneself_is_answered_once_and_does_not_loop(mut office: Office) {
    office.channel(json!({ "allowFrom": [IMESSAGE.user_id(ITSELF), IMESSAGE.user_id(OWNER)] }));
    office.rig.write("repo/a.txt", "a");
    office.start();
    for (text, has_no_twins) in [("hi", false), ("echo: hi", false), ("alone", true)] {
        office.mac(|mac| mac.has_no_twins = has_no_twins);
        office.chat.ask(ITSELF, &SELF, text, &format!("echo: {text}"));
    }
    office.mac(|mac| mac.has_no_twins = false);

    // The gateway stops between a row and its twin, and another process sends meanwhile.
    let mut twin = office.mac(|mac| mac.row_from(NOW, ITSELF, &SELF, "split"));
    office.chat.inject(twin.clone());
    office.chat.expect(&SELF, "echo: split");
    office.settle();
    office.stop(Signal::KILL);
    (twin["guid"], twin["is_from_me"]) = ("twin".into(), false.into());
    office.chat.inject(twin);
    let target = IMESSAGE.user_id(ITSELF);
    office
        .rig
        .drover(&["message", "send", "--target", &target, "-m", "news", "--media", "a.txt"])
        .ok();
    office.start();
    office.chat.ask(ITSELF, &SELF, "last", "echo: last");
    assert_eq!(office.rig.prompts(), ["hi", "echo: hi", "alone", "split", "last"]);
}

#[test]
fn an_answer_that_returns_by_the_macs_other_handle_starts_nothing() {
    let office = office(|_| {}).started();
    office.ask(&DM, "hi", "echo: hi");
    office.channel(json!({ "allowFrom": [IMESSAGE.user_id(ITSELF), IMESSAGE.user_id(OWNER)] }));
    office.mac(|mac| {
        let mut twin = mac.row_from(NOW, ITSELF, &SELF, "echo: hi");
        twin["is_from_me"] = false.into();
        twin["destination_caller_id"] = IMESSAGE.user_id(OWNER).into();
        mac.insert(twin);
    });
    // Another person may well say what we said.
    office.ask(&DM, "echo: hi", "echo: echo: hi");
    assert_eq!(office.rig.prompts(), ["hi", "echo: hi"]);
}

fn a_mac_that_denies_access_is_explained_and_tried_again(mut office: Office) {
    office.mac(|mac| mac.lacks_disk_access = true);
    office.gateway.insert(office.rig.serve()).process().expect_in_log("give Full Disk Access");
    office.mac(|mac| mac.lacks_disk_access = false);
    office.gateway().process().expect_in_log("channel connected");
    office.ask(&DM, "now", "echo: now");
}

fn a_file_is_read_only_within_the_allowed_folders(office: Office) {
    let (office, folder) = (office.started(), |office: &Office| office.mac(Mac::folder));
    let (allowed, outside) =
        (folder(&office).join("Attachments"), office.rig.write("else/a.txt", "a"));
    std::fs::create_dir(&allowed).unwrap();
    std::os::unix::fs::symlink(&outside, allowed.join("link.txt")).unwrap();
    std::os::unix::fs::symlink(office.rig.path("else"), allowed.join("way")).unwrap();
    std::fs::write(allowed.join("large"), vec![0; (1 << 20) + 1]).unwrap();
    office.channel(json!({ "mediaMaxMb": 1 }));
    let attach = |path: &Path, words: &str| {
        office.mac(|mac| {
            let mut row = mac.row_from(NOW, OWNER, &DM, "\u{fffc}");
            row["attachments"] =
                json!([{ if mac.is_old { "original_path" } else { "path" }: path }]);
            mac.insert(row);
        });
        office.chat.expect(&DM, words);
    };
    let climbing = allowed.join("../../..").join(outside.strip_prefix("/").unwrap());
    for path in [&outside, &climbing, &allowed.join("way/a.txt")] {
        attach(path, "outside channels.imessage.attachmentRoots");
    }
    attach(&allowed.join("link.txt"), "It is a link");
    attach(&allowed.join("large"), "larger than 1 MiB");
    attach(Path::new("a.txt"), "no usable path");
    assert!(office.rig.prompts().is_empty());

    let file =
        Attached { name: "a.txt".into(), media_type: "text/plain".into(), bytes: "a".into() };
    office.chat.attach(OWNER, &DM, "", file);
    office.chat.expect(&DM, "echo: [Attached: a.txt]");
    office.channel(json!({ "includeAttachments": false }));
    attach(&allowed.join("large"), "only with channels.imessage.includeAttachments");
}

#[test]
fn tapbacks_and_the_like_start_nothing() {
    let office = office(|_| {}).started();
    office.mac(|mac| {
        for (text, key, value) in [
            ("Liked “hi”", "is_reaction", json!(true)),
            ("", "is_reaction", json!(false)),
            ("in no chat", "chat_identifier", Value::Null),
            (
                "https://example.com",
                "attachments",
                json!([{ "path": "/a.pluginPayloadAttachment" }]),
            ),
        ] {
            let mut row = mac.row_from(NOW, OWNER, &DM, text);
            row[key] = value;
            mac.insert(row);
        }
    });
    // A bare link is a piece, which its comment joins.
    office.ask(&DM, "last", "last");
    assert_eq!(office.chat.visible(&DM), ["echo: https://example.com\nlast"]);
}

#[test]
fn sms_is_neither_taken_nor_sent_unless_it_is_asked_for() {
    let theirs = Place::direct(MEMBER);
    for has_merged_chats in [false, true] {
        let office =
            office(|mac| (mac.sms_users, mac.has_merged_chats) = (vec![MEMBER], has_merged_chats));
        let office = office.started();
        office.mac(|mac| mac.failing_statuses = has_merged_chats.into());
        office.chat.say(MEMBER, &theirs, "by SMS");
        office.ask(&DM, "by iMessage", "echo: by iMessage");
        office.send_to("+15555550002", "hi").exited(1).told("has no iMessage");
        office.send_to("sms:+15555550002", "on purpose").ok();

        office.gateway().process().expect_in_log("channels.imessage.service");
        office.channel(json!({ "service": "auto" }));
        office.gateway().process().expect_err("channel connected");
        office.chat.ask(MEMBER, &theirs, "again", "echo: again");
        assert_eq!(office.last_send()["service"], "sms");
        assert_eq!(office.chat.visible(&theirs), ["on purpose", "echo: again"]);
    }
}

#[test]
fn a_chat_is_bound_and_reached_by_each_of_its_names() {
    let office = office(|_| {});
    let places = [Place::direct(MEMBER), GROUP, Place::group(2), Place::group(3)];
    let names = [
        "+1 555 555 0002",
        "chat_id:1001",
        "chat_guid:iMessage;+;chat1002",
        "chat_identifier:chat1003",
    ];
    let binding = |id| json!({ "type": "acp", "agentId": "scripted", "match": { "channel": "imessage", "peer": { "id": id } } });
    office.rig.configure(json!({ "bindings": names.map(binding) }));
    let (office, mut keys) = (office.started(), std::collections::BTreeSet::new());
    for (place, name) in places.iter().zip(names) {
        office.chat.ask(MEMBER, place, "hi", "echo: hi");
        let key = office.rig.sessions()[0]["key"].to_string();
        assert!(key.contains(":acp:binding:"), "{key}");
        keys.insert(key);
        office.send_to(&format!("imessage:{name}"), "by name").ok();
        office.chat.expect(place, "by name");
    }
    assert_eq!(keys.len(), 4);
    assert_eq!(office.session(&DM), "agent:main:main");

    office.send_to("chat_id:99", "hi").exited(1).told("unknown chat_id");
    office.send_to("chat_identifier:chat99", "hi").exited(1).told("`imsg chats` lists them");
    office.send_to("Ann Lee", "hi").exited(1).told("invalid_delivery_target");
    office.channel(json!({ "region": "us", "sendTransport": "applescript" }));
    office.send_to("(555) 555-0001", "at home").ok();
    let expected = json!({ "text": "at home", "transport": "applescript", "to": "5555550001", "service": "imessage", "region": "US" });
    assert_eq!(office.last_send(), expected);
}

#[test]
fn a_group_is_let_in_by_its_number_and_calls_the_bot_by_name() {
    let (office, other) = (Office::bare(IMESSAGE, Profile::default()), Place::group(2));
    office.channel(json!({
        "name": "Rex", "allowFrom": [IMESSAGE.user_id(OWNER)], "groupAllowFrom": ["chat_id:1001", "1002"],
        "groups": { "1001": {}, "1002": {} },
    }));
    let office = office.started();
    office.chat.say(STRANGER, &other, "@rex not here");
    office.chat.say(STRANGER, &GROUP, "rex is a fine name");
    office.chat.ask(STRANGER, &GROUP, "Rex, hello", "echo: hello");
    office.mac(|mac| {
        for (author, text) in [(OWNER, "to another"), (ITSELF, "in reply")] {
            let mut row = mac.row_from(NOW, STRANGER, &GROUP, text);
            row["thread_originator_guid"] = "earlier".into();
            row["reply_to_sender"] = IMESSAGE.user_id(author).into();
            mac.insert(row);
        }
    });
    office.chat.expect(&GROUP, "echo: in reply");
    assert_eq!(office.rig.prompts(), ["hello", "in reply"]);
}

#[test]
fn an_email_address_is_a_handle_in_any_letter_case() {
    let office = office(|_| {});
    office.channel(json!({ "groupAllowFrom": ["Ann@Example.com"] }));
    let office = office.started();
    office.mac(|mac| {
        let mut row = mac.row_from(NOW, STRANGER, &GROUP, "hi");
        row["sender"] = "ann@example.COM".into();
        mac.insert(row);
    });
    office.chat.expect(&GROUP, "echo: hi");
}

#[test]
fn with_no_gateway_the_mac_is_probed_and_written_to_and_nothing_is_left() {
    let office = office(|_| {});
    let doctor = || office.rig.drover(&["doctor"]).stdout;
    holds(doctor(), &["It connects as Messages on the Mac."]);
    office.send_to("+15555550001", "hi").ok();
    office.chat.wait("imsg's end", |world| (!world.is_connected()).then_some(()));
    assert_eq!(office.rig.path("home/.drover/locks").read_dir().unwrap().count(), 0);

    office.channel(json!({ "remoteHost": "mac -p 2222" }));
    holds(doctor(), &["takes one host", "drover config set channels.imessage.remoteHost"]);
}

#[test]
#[ignore = "needs sshd; run cargo xtask ci"]
fn over_ssh_texts_and_files_go_both_ways_and_nothing_stays_behind() {
    let mut office =
        Office::closed(IMESSAGE, Profile { takes_content: true, ..Profile::default() });
    let home = office.rig.write("far/.bashrc", "echo Welcome").with_file_name("");
    let sshd = Sshd::start(&home, format!("{}bin:/usr/bin:/bin", home.display()).as_ref());
    let ssh = format!("#!/bin/sh\nexec /usr/bin/ssh -F '{}' \"$@\"\n", sshd.client_config());
    office.rig.program("bin/ssh", &ssh);
    let roots = [office.mac(Mac::folder).join("Att*")];
    office.channel(json!({
        "cliPath": "", "remoteHost": Sshd::HOST, "attachmentRoots": [], "remoteAttachmentRoots": roots,
    }));
    office.send_to("+15555550001", "hi").exited(1).told("Install imsg on the Mac");
    office.rig.program(
        "far/bin/imsg",
        &format!(
            "#!/bin/sh\nexec '{}' \"$@\"\n",
            drover_testkit::program("scripted-imsg").display()
        ),
    );
    office.start();

    let (name, bytes) =
        ("-a 'b' $(touch ran) \\ é.bin", (0..=255).cycle().take(300_000).collect::<Vec<u8>>());
    let file = Attached { name: name.into(), media_type: String::new(), bytes: bytes.clone() };
    office.chat.attach(OWNER, &DM, "$(touch ran) 'it'", file.clone());
    office.chat.expect(&DM, "echo: $(touch ran) 'it'");
    let prompt = office.rig.journal.params_of("session/prompt").pop().unwrap();
    let uri: url::Url = prompt["prompt"][1]["uri"].as_str().unwrap().parse().unwrap();
    assert!(std::fs::read(uri.to_file_path().unwrap()).unwrap() == bytes);

    office.rig.write(&format!("repo/{name}"), &bytes);
    office.run(&DM, &[Step::Say(format!("MEDIA:{name}"))]);
    assert!(office.chat.expect(&DM, "").file.as_ref() == Some(&file));
    let copy = office.last_send();
    office.settle();
    assert!(!Path::new(copy["file"].as_str().unwrap()).parent().unwrap().exists());

    // Killed while a file is lent to a send that hangs.
    office.chat.trouble(name, Trouble::ApplyThenHang, 1);
    office.run(&DM, &[Step::Say(format!("MEDIA:{name}"))]);
    office.chat.expect(&DM, "");
    let copy = office.last_send();
    let copy = Path::new(copy["file"].as_str().unwrap());
    assert!(copy.exists());
    office.stop(Signal::KILL);
    sshd.await_no_process();
    assert!(!copy.exists() && !home.join("ran").exists());

    sshd.become_a_stranger();
    office
        .gateway
        .insert(office.rig.serve())
        .process()
        .expect_in_log("Log in to the Mac with `ssh`");
}
