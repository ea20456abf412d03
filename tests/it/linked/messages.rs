use drover_testkit::agent::{Step, script};
use drover_testkit::linked::{ACCOUNT, Chat, GROUP_ID, Letter, Named, number, opaque_id, wa};
use serde_json::json;

use super::{DM, MEMBER, OWNER, Office, STRANGER};

const OWN_CHAT: Chat = Chat::Direct(ACCOUNT);

fn with_context(from: u64, text: &str, about: wa::ContextInfo) -> Letter {
    let text = wa::message::ExtendedTextMessage {
        text: Some(text.to_owned()),
        context_info: about.into(),
        ..Default::default()
    };
    let content = wa::Message { extended_text_message: text.into(), ..Default::default() };
    Letter { content, ..Letter::new(from, Chat::Group, "") }
}

fn mention(from: u64, of: u64, text: &str) -> Letter {
    let text = format!("@{} {text}", opaque_id(of).trim_end_matches("@lid"));
    with_context(
        from,
        &text,
        wa::ContextInfo { mentioned_jid: vec![opaque_id(of)], ..Default::default() },
    )
}

fn reply(from: u64, to: &str, text: &str) -> Letter {
    let (stanza_id, participant) = (Some(to.to_owned()), Some(opaque_id(ACCOUNT)));
    with_context(from, text, wa::ContextInfo { stanza_id, participant, ..Default::default() })
}

fn carrying(content: wa::Message) -> Letter {
    Letter { content, ..Letter::new(OWNER, DM, "") }
}

#[test]
fn a_person_is_one_sender_by_either_id() {
    let office = Office::open();
    office.rig.configure(json!({ "session": { "dmScope": "per-peer" } }));
    office.service.say(STRANGER, "let me in");
    for (named, text) in [(Named::Both, "a 日本語"), (Named::Opaque, "b"), (Named::Number, "c")]
    {
        office.service.write(Letter { named, ..Letter::new(OWNER, DM, text) });
        office.service.expect(DM, &format!("echo: {text}"));
    }
    office.service.with(drover_testkit::linked::World::deliver_last_again);
    office.service.ask(OWNER, &script(&[Step::say("**done**")]), "*done*");
    assert_eq!(office.service.visible(DM), ["echo: a 日本語", "echo: b", "echo: c", "*done*"]);
    assert_eq!(office.rig.sessions().len(), 1);
    office.service.ask(OWNER, "/acp status", &number(OWNER));
    office.service.wait("typing, and the phone left its notifications", |world| {
        (world.typing.contains(&DM) && world.presence == "unavailable").then_some(())
    });
    assert!(office.service.visible(Chat::Direct(STRANGER)).is_empty());
}

#[test]
fn a_group_is_answered_at_a_mention_or_a_reply() {
    let (mut office, group) = (Office::linked(), Chat::Group);
    let owner = format!("whatsapp:{}", number(ACCOUNT));
    office.rig.configure(json!({ "commands": { "ownerAllowFrom": [owner] } }));
    office.start();
    office.service.write(Letter::new(OWNER, group, "chatter"));
    office.service.write(mention(OWNER, MEMBER, "for another"));
    office.service.write(mention(STRANGER, ACCOUNT, "from a stranger"));
    office.service.write(reply(OWNER, "3A00", "to what the account's owner typed"));
    office.service.write(Letter { id: Some("SAME".into()), ..mention(OWNER, ACCOUNT, "named") });
    let answer = office.service.expect(group, "echo: named");
    let answered = reply(MEMBER, &answer.id, "answered");
    office.service.write(Letter { id: Some("SAME".into()), ..answered });
    office.service.expect(group, "echo: answered");
    office.service.write(Letter::new(ACCOUNT, group, "/acp status"));
    office.service.expect(group, &format!("whatsapp:group:{GROUP_ID}"));
    assert_eq!(office.rig.prompts(), ["named", "answered"]);
}

#[test]
fn a_quotation_an_edit_and_a_voice_note_arrive() {
    let office = Office::open();
    let theirs = Letter::new(MEMBER, Chat::Group, "/stop it").content;
    let about = wa::ContextInfo {
        mentioned_jid: vec![opaque_id(ACCOUNT)],
        participant: Some(opaque_id(MEMBER)),
        quoted_message: theirs.into(),
        ..Default::default()
    };
    office.service.write(with_context(OWNER, "why?", about));
    office.service.expect(Chat::Group, "why?");
    let prompt = office.rig.prompts().pop().unwrap();
    assert!(prompt.contains("[In reply to]\n> /stop it"), "{prompt}");

    office.service.write(Letter { id: Some("FIRST".into()), ..Letter::new(OWNER, DM, "pear") });
    office.service.expect(DM, "echo: pear");
    let change = wa::message::ProtocolMessage {
        key: wa::MessageKey { id: Some("FIRST".into()), ..Default::default() }.into(),
        edited_message: Letter::new(OWNER, DM, "quince").content.into(),
        ..Default::default()
    };
    office
        .service
        .write(carrying(wa::Message { protocol_message: change.into(), ..Default::default() }));
    assert!(office.service.expect(DM, "quince").text.contains("has edited"));

    let file = office.service.document("voice.ogg", b"spoken");
    let note = wa::message::AudioMessage {
        ptt: Some(true),
        seconds: Some(3600),
        direct_path: file.direct_path,
        media_key: file.media_key,
        file_sha256: file.file_sha256,
        file_enc_sha256: file.file_enc_sha256,
        file_length: file.file_length,
        ..Default::default()
    };
    office.rig.configure(json!({ "tools": { "media": { "models": [{ "command": "cat" }] } } }));
    office
        .service
        .write(carrying(wa::Message { audio_message: note.into(), ..Default::default() }));
    office.service.expect(DM, "longer than 15 minutes");
    assert_eq!(office.rig.prompts().len(), 3);
}

#[test]
fn ones_own_chat_works_and_nothing_echoes() {
    let office = Office::open();
    office.service.write(Letter::new(ACCOUNT, DM, "to a friend"));
    let answer = office.service.ask(ACCOUNT, "note", "echo: note");
    office.service.write(Letter { id: Some(answer.id), ..Letter::new(ACCOUNT, OWN_CHAT, "echo") });
    office.service.ask(ACCOUNT, "again", "echo: again");

    office.channel(&json!({ "selfChatMode": false }));
    office.logs("channel connected");
    office.service.say(ACCOUNT, "private");
    office.service.wait("its reading", |world| (world.unacknowledged() == 0).then_some(()));
    office.service.ask(OWNER, "last", "echo: last");
    assert_eq!(office.rig.prompts(), ["note", "again", "last"]);
}

#[test]
fn files_go_both_ways_within_the_limit() {
    let office = Office::open();
    let attach = |file: wa::message::DocumentMessage| {
        let content = wa::Message { document_message: file.into(), ..Default::default() };
        office.service.write(carrying(content));
    };
    let notes = office.service.document("notes.txt", "héllo".as_bytes());
    attach(wa::message::DocumentMessage { caption: Some("read it".into()), ..notes.clone() });
    office.service.expect(DM, "echo: read it");
    let prompt = office.rig.journal.params_of("session/prompt").pop().unwrap();
    assert_eq!(prompt["prompt"][1]["resource"]["text"], "héllo");

    office.channel(&json!({ "mediaMaxMb": 1 }));
    let big = office.service.document("big.txt", &vec![b'x'; (1 << 20) + 64]);
    attach(wa::message::DocumentMessage { file_length: Some(5), ..big });
    office.service.expect(DM, "big.txt was not passed on. It is larger than 1 MiB");
    for (path, words) in [("/v/gone.enc", "no longer has it"), (".invalid/v/0.enc", "not its own")]
    {
        attach(wa::message::DocumentMessage { direct_path: Some(path.into()), ..notes.clone() });
        office.service.expect(DM, words);
    }
    let (reaction, sticker) =
        (wa::message::ReactionMessage::default(), wa::message::StickerMessage::default());
    office
        .service
        .write(carrying(wa::Message { reaction_message: reaction.into(), ..Default::default() }));
    office
        .service
        .write(carrying(wa::Message { sticker_message: sticker.into(), ..Default::default() }));
    office.service.expect(DM, "nothing in that message");
    assert_eq!((office.rig.prompts().len(), office.service.visible(DM).len()), (1, 5));

    office.rig.write("repo/shot.png", b"\x89PNG");
    office.rig.write("repo/report.pdf", "%PDF");
    let files = ["--media", "shot.png", "--media", "report.pdf"];
    office.rig.drover(&[&["message", "send", "--to", &number(OWNER)], &files[..]].concat()).ok();
    let (photo, report) = (office.service.expect(DM, ""), office.service.expect(DM, "report.pdf"));
    assert_eq!(office.service.open(&*photo.content.image_message), b"\x89PNG");
    assert_eq!(office.service.open(&*report.content.document_message), b"%PDF");
}

#[test]
fn what_is_wrapped_forwarded_or_hidden_is_not_passed_over() {
    use wa::message_association::AssociationType::{HD_IMAGE_DUAL_UPLOAD, MEDIA_ALBUM};
    let office = Office::open();
    for (kind, text) in [(HD_IMAGE_DUAL_UPLOAD, "sharper"), (MEDIA_ALBUM, "of an album")] {
        let mut content = wa::Message::default();
        content.associated_child_message.get_or_insert_default().message =
            Letter::new(OWNER, DM, text).content.into();
        let about = content.message_context_info.get_or_insert_default();
        about.message_association.get_or_insert_default().association_type = Some(kind);
        office.service.write(carrying(content));
    }
    office.service.expect(DM, "echo: of an album");
    let forwarded = wa::ContextInfo { is_forwarded: Some(true), ..Default::default() };
    office.service.write(Letter { chat: DM, ..with_context(OWNER, "/status", forwarded) });
    office.service.expect(DM, "echo: [Forwarded]");
    office.service.with(|world| world.announce_view_once(OWNER));
    office.service.expect(DM, "nothing in that message");
    assert_eq!(office.rig.prompts(), ["of an album", "[Forwarded]\n> /status"]);
}

#[test]
fn the_phones_copy_of_a_message_outlasts_a_visit_and_nobody_else_can_send_one() {
    let mut office = Office::linked();
    office.service.write(Letter { from: STRANGER, ..Letter::copy_of(OWNER, "forged") });
    office.service.write(Letter::copy_of(OWNER, "recovered"));
    office.send(&number(MEMBER), "a visit").ok();
    office.start();
    office.service.expect(DM, "echo: recovered");
    office.service.ask(OWNER, "last", "echo: last");
    assert_eq!(office.rig.prompts(), ["recovered", "last"]);
}
