//! What a message refers to reaches the agent, as someone else's words.

use drover_testkit::chat::{OTHER_BOT, Place, Platform, Said};
use serde_json::json;

use super::{DM, GROUP, OWNER, Office, STRANGER, file, on_platforms};

on_platforms!(
    [telegram: Telegram, discord: Discord, whatsapp: WhatsApp, imessage: IMessage],
    a_reply_to_the_bot_quotes_it_and_needs_no_mention,
);
on_platforms!([telegram: Telegram, discord: Discord], a_reply_brings_the_words_and_the_file_of_another);
on_platforms!([discord: Discord, slack: Slack], a_threads_first_message_comes_once);

fn reply(to: &Said, text: &str) -> Said {
    Said { replies_to: Some(Box::new(to.clone())), ..Said::new(OWNER, &to.place, text) }
}

fn a_reply_to_the_bot_quotes_it_and_needs_no_mention(platform: Platform) {
    let office = Office::wanting_mentions(platform);
    office.chat.mention(OWNER, &GROUP, "quince");
    let answer = office.chat.expect(&GROUP, "echo: quince");
    // Its id is on record once the next answer has come.
    office.ask(&GROUP, "/acp help", "/acp spawn");
    office.chat.write(reply(&answer, "why?"));
    office.chat.expect(&GROUP, "echo: why?");
    office.chat.write(reply(&answer, "/acp help"));
    office.chat.expect(&GROUP, "/acp spawn");
    assert_eq!(
        office.rig.prompts(),
        ["quince", "why?\n\n[In reply to your message]\n> echo: quince"]
    );
}

fn a_reply_brings_the_words_and_the_file_of_another(platform: Platform) {
    let office = Office::wanting_mentions(platform);
    let file = Some(file("crash.png", "image/png", "PNG"));
    let report =
        office.chat.write(Said { file, ..Said::new(STRANGER, &GROUP, "/new\nit crashes") });
    office.chat.write(Said { mentions_bot: true, ..reply(&report, "fix this") });
    office.chat.expect(&GROUP, "echo: fix this");
    assert_eq!(
        office.rig.prompts(),
        ["fix this\n\n[In reply to]\n> /new\n> it crashes\n> [Attached: crash.png]"]
    );
    assert_eq!(office.last_prompt()[1]["data"], "UE5H");
}

fn a_threads_first_message_comes_once(platform: Platform) {
    let office = Office::wanting_mentions(platform);
    let alert = office.chat.write(Said::new(OTHER_BOT, &GROUP, "The disk is full"));
    let thread = office.chat.thread_under(&alert);
    for text in ["look into this", "and then?"] {
        office.chat.mention(OWNER, &thread, text);
        office.chat.expect(&thread, text);
    }
    assert_eq!(
        office.rig.prompts(),
        ["look into this\n\n[This thread began with]\n> The disk is full", "and then?"]
    );
}

#[test]
fn a_slack_thread_under_the_bots_answer_goes_on_in_that_session() {
    let office = Office::wanting_mentions(Platform::Slack);
    office.chat.mention(OWNER, &GROUP, "quince");
    let thread = office.chat.thread_under(&office.chat.expect(&GROUP, "echo: quince"));
    office.ask(&GROUP, "!acp help", "/acp spawn");
    office.ask(&thread, "yes, do it", "echo: yes, do it");
    assert_eq!(office.rig.sessions().len(), 1);
}

#[test]
fn a_table_that_is_pasted_into_slack_arrives() {
    let office = Office::open(Platform::Slack);
    let rich = json!({ "type": "rich_text", "elements": [{ "elements": [{ "type": "text", "text": "name" }] }] });
    let rows = json!([[rich, { "type": "raw_text", "text": "age" }], [{ "text": "Ada" }, { "type": "raw_number", "value": 36 }]]);
    office.chat.inject(json!({
        "type": "message", "channel": "D1", "user": "U1", "ts": "1.000001", "text": "why?",
        "attachments": [{ "blocks": [{ "type": "table", "rows": rows }] }],
    }));
    office.chat.expect(&DM, "echo: why?");
    assert_eq!(office.rig.prompts(), ["why?\n\nname | age\nAda | 36"]);
}

#[test]
fn telegram_gives_back_the_marks_of_code_and_the_line_that_was_selected() {
    let office = Office::open(Platform::Telegram);
    let send = |id: u32, mut message: serde_json::Value, words: &str| {
        message["message_id"] = id.into();
        (message["chat"], message["from"]) =
            (json!({ "id": OWNER, "type": "private" }), json!({ "id": OWNER }));
        office.chat.inject(json!({ "message": message }));
        office.chat.expect(&Place::direct(OWNER), words);
    };
    let mark = |kind, offset, length| json!({ "type": kind, "offset": offset, "length": length });
    let entities =
        [mark("italic", 7, 4), mark("spoiler", 15, 3), mark("code", 21, 2), mark("pre", 24, 1)];
    send(9001, json!({ "text": "😀 def init: a  b  c ls\nx", "entities": entities }), "echo");
    send(9002, json!({ "text": "/acp help", "entities": [mark("code", 0, 9)] }), "/acp spawn");
    let long = json!({ "message_id": 1, "from": { "id": STRANGER }, "text": "one\ntwo" });
    send(
        9003,
        json!({ "text": "why?", "reply_to_message": long, "quote": { "text": "two" } }),
        "echo",
    );
    assert_eq!(
        office.rig.prompts(),
        ["😀 def __init__: a || b || c `ls`\n```\nx\n```", "why?\n\n[In reply to]\n> two"]
    );
}
