//! What is particular to WhatsApp's Cloud API.

use std::io::{Read, Write};

use drover_testkit::agent::{Profile, Step};
use drover_testkit::chat::whatsapp::{APP_SECRET, VERIFY_TOKEN, envelope, signature};
use drover_testkit::chat::{Place, Platform};
use drover_testkit::{http_get, http_post};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{DM, MEMBER, OWNER, Office};
use crate::gateway::holds;

const NUMBER: &str = "15555550001";

fn text(id: &str, from: Value, body: &str, seconds_ago: i64) -> Value {
    let time = jiff::Timestamp::now().as_second() - seconds_ago;
    let mut message = json!({ "id": id, "timestamp": time.to_string(), "type": "text", "text": { "body": body } });
    message
        .as_object_mut()
        .unwrap()
        .extend(serde_json::from_value::<serde_json::Map<_, _>>(from).unwrap());
    message
}

fn from_owner(id: &str, body: &str, seconds_ago: i64) -> Value {
    text(id, json!({ "from": NUMBER }), body, seconds_ago)
}

fn post(office: &Office, header: &str, body: &Value) -> u16 {
    http_post(&format!("http://{}/whatsapp", office.chat.webhook_address()), header, body)
        .unwrap()
        .0
}

fn deliver(office: &Office, messages: &[Value]) -> u16 {
    let body = envelope(json!({ "messages": messages }));
    post(office, &signature(APP_SECRET, &body), &body)
}

#[test]
fn the_webhook_answers_only_the_right_token_and_signature() {
    let office = Office::open(Platform::WhatsApp);
    let address = office.chat.webhook_address();
    let verify = |token| {
        http_get(
            &address,
            &format!("/whatsapp?hub.mode=subscribe&hub.verify_token={token}&hub.challenge=4%3C2"),
        )
        .unwrap()
    };
    assert_eq!(
        [verify(VERIFY_TOKEN), verify("other"), verify("")],
        [(200, "4<2".to_owned()), (403, String::new()), (403, String::new())]
    );
    assert_eq!(http_get(&address, "/healthz").unwrap().0, 404);

    let forged = envelope(json!({ "messages": [from_owner("wamid.forged", "forged", 0)] }));
    for header in [
        &signature("other", &forged),
        &signature(APP_SECRET, &json!({})),
        "X-Hub-Signature-256: sha256=",
        "X: y",
    ] {
        assert_eq!(post(&office, header, &forged), 401, "{header}");
    }
    // It is refused with not a byte of the body sent.
    let (mut stream, mut answer) = (std::net::TcpStream::connect(&address).unwrap(), String::new());
    write!(stream, "POST /whatsapp HTTP/1.1\r\nHost: a\r\nContent-Length: 5000000\r\n\r\n")
        .unwrap();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 413"), "{answer}");

    let mut foreign =
        envelope(json!({ "messages": [from_owner("wamid.foreign", "to another number", 0)] }));
    foreign["entry"][0]["changes"][0]["value"]["metadata"]["phone_number_id"] = "7".into();
    assert_eq!(post(&office, &signature(APP_SECRET, &foreign), &foreign), 200);
    office.ask(&DM, "real", "echo: real");
    assert_eq!(office.rig.prompts(), ["real"]);
}

#[test]
fn with_a_blank_secret_nothing_listens_and_sending_still_works() {
    for key in ["appSecret", "verifyToken"] {
        let office = Office::closed(Platform::WhatsApp, Profile::default());
        office.channel(json!({ key: " " }));
        let gateway = office.rig.serve();
        gateway.process().expect_in_log(&format!("channels.whatsapp.{key}"));
        assert!(http_get(&office.chat.webhook_address(), "/whatsapp").is_err());
        office.rig.say("out", &["--to", "+15555550001", "--deliver"]).ok();
        assert_eq!(office.chat.visible(&DM), ["echo: out"]);
    }
}

#[test]
fn repeated_and_disordered_webhooks_give_one_turn_each_even_across_a_crash() {
    let mut office = Office::open(Platform::WhatsApp);
    office.rig.configure(json!({ "messages": { "queue": { "mode": "followup" } } }));
    let [one, two, three] =
        [("one", 9), ("two", 6), ("three", 3)].map(|(it, age)| from_owner(it, it, age));
    assert_eq!(deliver(&office, &[three.clone(), two.clone()]), 200);
    assert_eq!(deliver(&office, &[two.clone(), one.clone(), one.clone()]), 200);
    office.chat.expect(&DM, "echo: one");
    office.stop(Signal::KILL);
    office.start();
    assert_eq!(deliver(&office, &[one, two, three]), 200);
    office.ask(&DM, "four", "echo: four");
    assert_eq!(office.rig.prompts(), ["two", "three", "one", "four"]);
}

#[test]
fn what_cannot_be_stored_is_not_acknowledged() {
    let office = Office::open(Platform::WhatsApp);
    let db = rusqlite::Connection::open(office.rig.path("home/.drover/drover.db")).unwrap();
    db.execute_batch(
        "CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT RAISE(FAIL, 'full'); END",
    )
    .unwrap();
    let message = from_owner("wamid.kept", "kept", 0);
    assert_eq!(deliver(&office, std::slice::from_ref(&message)), 503);
    db.execute_batch("DROP TRIGGER full").unwrap();
    office.chat.inject(envelope(json!({ "messages": [message] })));
    office.chat.expect(&DM, "echo: kept");
}

#[test]
fn a_tap_counts_once_and_an_answer_that_was_held_up_answers_nothing() {
    let office = Office::open(Platform::WhatsApp);
    office.run(&DM, &[Step::write("a.txt")]);
    let card = office.chat.expect(&DM, "Permission needed");
    assert_eq!(card.buttons.len(), 3);
    deliver(&office, &[from_owner("wamid.late", "/approve", 600)]);
    office.chat.expect(&DM, "No such request");
    office.chat.press(OWNER, &card, "Allow once");
    office.chat.expect(&DM, "<allow_once>");
    office.chat.press(OWNER, &card, "Deny");
    office.chat.expect(&DM, "no longer open");

    let command = "echo a; ".repeat(200);
    office.run(&DM, &[Step::ask(json!({ "kind": "execute", "rawInput": { "command": command } }))]);
    assert!(office.chat.expect(&DM, "Reply with a number").buttons.is_empty());
}

#[test]
fn a_closed_window_is_named_as_the_cause_whenever_its_status_comes() {
    let mut office = Office::closed(Platform::WhatsApp, Profile::default());
    office.chat.with(|world| world.is_window_closed = true);
    // With no gateway, nobody hears the status until later.
    office.rig.say("unheard", &["--local", "--to", "+15555550001", "--deliver"]).ok();
    office.start();
    office.gateway().process().expect_in_log("24-hour window");
    office
        .rig
        .say("heard", &["--to", "+15555550001", "--deliver"])
        .exited(1)
        .told("24-hour window");
    let failed = office.deliveries();
    assert_eq!(failed.len(), 2);

    office.chat.with(|world| world.is_window_closed = false);
    for delivery in failed {
        holds(delivery.to_string(), &["failed", "24-hour window"]);
        office.rig.drover(&["deliveries", "retry", &delivery["id"].to_string()]).ok();
    }
    assert_eq!(office.chat.visible(&DM), ["echo: unheard", "echo: heard"]);
}

#[test]
fn a_number_and_an_opaque_id_are_one_sender_whichever_comes_first() {
    let office = Office::open(Platform::WhatsApp);
    office.channel(json!({ "dmPolicy": "allowlist", "allowFrom": ["+15555550001", "US.2"] }));
    office.rig.configure(json!({ "session": { "dmScope": "per-channel-peer" } }));
    let (mut count, other) = (0, Place::direct(MEMBER));
    let mut session = |from: Value, place: &Place| {
        count += 1;
        deliver(&office, &[text(&format!("wamid.x{count}"), from, "hi", 0)]);
        office.chat.expect(place, "echo: hi");
        office.rig.sessions()[0]["key"].as_str().unwrap().rsplit(':').next().unwrap().to_owned()
    };
    let (both, opaque) =
        (json!({ "from": NUMBER, "from_user_id": "US.1" }), json!({ "from_user_id": "US.1" }));
    assert_eq!([session(both, &DM), session(opaque, &DM)], ["+15555550001"; 2]);
    let senders = [
        json!({ "from_user_id": "US.2" }),
        json!({ "from": "15555550002", "from_user_id": "US.2" }),
        json!({ "from": "15555550002" }),
    ];
    assert_eq!(senders.map(|from| session(from, &other)), ["us.2"; 3]);

    // Whoever gets that number next is not the person with the listed id.
    deliver(
        &office,
        &[text("wamid.heir", json!({ "from": "15555550002", "from_user_id": "US.3" }), "heir", 0)],
    );
    office.ask(&DM, "last", "echo: last");
    assert_eq!(office.rig.prompts(), ["hi", "hi", "hi", "hi", "hi", "last"]);
}

#[test]
fn a_forwarded_message_is_no_command() {
    let office = Office::open(Platform::WhatsApp);
    for mark in ["forwarded", "frequently_forwarded"] {
        let mut message = from_owner(&format!("wamid.{mark}"), "/status", 0);
        message["context"] = json!({ mark: true });
        office.chat.inject(envelope(json!({ "messages": [message] })));
        office.chat.expect(&DM, "echo: [Forwarded]");
    }
    assert_eq!(office.rig.prompts(), ["[Forwarded]\n> /status"; 2]);
}
