//! `chat.history` and `chat.message`. The store's own tests count what a page costs.

use drover_testkit::GatewayClient;
use drover_testkit::agent::{Step, script};
use serde_json::{Value, json};

use super::{KEY, holds};
use crate::bridges::prompts::busy_turn;
use crate::rig::Rig;

/// Makes every stored reply one whose JSON alone is larger than a frame, and returns its text.
/// JSON spells each control character with six bytes.
pub fn enlarge_reply(rig: &Rig) -> String {
    let text = "\u{1}\u{1}\u{1}é".repeat(1_400_000);
    let sql = "UPDATE transcript SET entry = ? WHERE entry ->> 'type' = 'assistant'";
    rig.database()
        .execute(sql, [json!({ "type": "assistant", "text": text }).to_string()])
        .unwrap();
    text
}

/// Makes a call whose answer must fit the gateway's own `maxPayload`.
fn call_within_frame(client: &mut GatewayClient, method: &str, params: Value) -> Value {
    client.send(method, params);
    loop {
        let frame = client.socket.read().unwrap().into_text().unwrap();
        assert!(frame.len() as u64 <= client.hello["policy"]["maxPayload"].as_u64().unwrap());
        let mut frame: Value = frame.parse().unwrap();
        if frame["type"] == "res" {
            assert_eq!(frame["error"], Value::Null);
            return frame["payload"].take();
        }
    }
}

/// Every page from the newest on, where each names the next in `next` for the parameter `by`.
fn pages(client: &mut GatewayClient, limit: u32, (by, next): (&str, &str)) -> Vec<Vec<Value>> {
    let mut params = json!({ "sessionKey": KEY, "limit": limit });
    let mut pages = Vec::new();
    loop {
        let mut page = call_within_frame(client, "chat.history", params.clone());
        pages.insert(0, serde_json::from_value(page["messages"].take()).unwrap());
        assert_eq!(page["hasMore"], !page[next].is_null());
        if page[next].is_null() {
            return pages;
        }
        params[by] = page[next].take();
    }
}

#[test]
fn pages_of_any_size_add_up_to_the_transcript_also_after_an_upgrade() {
    let rig = Rig::new();
    for _ in 0..2 {
        rig.run(&[busy_turn(), vec![Step::say("done")]].concat(), &["--session-key", KEY]).ok();
    }
    let before = rig.transcript();
    rig.downgrade_to_format_6();
    rig.record_notes(KEY);
    let whole = rig.transcript();
    assert_eq!((&whole[..10], whole.len()), (&before[..], 12));
    let fields = |it: &Value| {
        json!([it["role"], it["kind"], it["command"], it["senderLabel"], it["content"]])
    };
    assert_eq!(fields(&whole[10]), json!(["system", "command", "/weather", "ann", "Sunny"]));
    assert_eq!(fields(&whole[11]), json!(["system", "notice", null, null, "Undone"]));
    holds(
        rig.drover(&["sessions", "show", KEY]).ok().stdout,
        &["] ann\n> /weather\n\nSunny\n  * Undone\n"],
    );

    let gateway = rig.serve();
    let mut client = gateway.link();
    for way in [("cursor", "nextCursor"), ("offset", "nextOffset")] {
        for limit in [1, 2, 5, 12] {
            assert_eq!(pages(&mut client, limit, way).concat(), whole, "{way:?} {limit}");
        }
    }
    let short =
        client.call("chat.history", json!({ "sessionKey": KEY, "limit": 3, "maxChars": 2 }));
    assert_eq!(
        (&short["messages"][0]["content"][0]["text"], &short["totalMessages"]),
        (&json!("do…"), &json!(12))
    );
    holds(
        client.refusal("chat.history", json!({ "sessionKey": KEY, "cursor": "3" })),
        &["Begin again"],
    );
}

#[test]
fn a_cursor_holds_while_a_tool_call_ends_and_messages_are_added() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut client = gateway.link();
    client.ask(KEY, &script(&[busy_turn(), vec![Step::say("done")]].concat()));
    let set_status = |status| {
        let sql =
            "UPDATE transcript SET entry = json_set(entry, '$.status', ?) WHERE slot = 'tool:t'";
        rig.database().execute(sql, [status]).unwrap();
    };
    set_status("running");
    let newest = client.call("chat.history", json!({ "sessionKey": KEY, "limit": 1 }));
    set_status("completed");
    client.ask(KEY, "more");
    let earlier =
        client.call("chat.history", json!({ "sessionKey": KEY, "cursor": newest["nextCursor"] }));
    let roles: Value =
        earlier["messages"].as_array().unwrap().iter().map(|it| it["role"].clone()).collect();
    assert_eq!(roles, json!(["user", "system", "assistant", "toolResult"]));
    assert_eq!((&newest["totalMessages"], &earlier["totalMessages"]), (&json!(4), &json!(7)));
}

#[test]
fn pages_from_a_position_end_at_that_message() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut client = gateway.link();
    for message in ["one", "two", "three"] {
        client.ask(KEY, message);
    }
    let whole = rig.transcript();
    let mut params = json!({ "sessionKey": KEY, "from": whole[2]["position"], "limit": 3 });
    let newest = client.call("chat.history", params.clone());
    params["cursor"] = newest["nextCursor"].clone();
    let rest = client.call("chat.history", params);
    assert_eq!((&newest["messages"], &newest["hasMore"]), (&json!(whole[3..]), &json!(true)));
    assert_eq!((&rest["messages"], &rest["hasMore"]), (&json!(whole[2..3]), &json!(false)));

    let from = whole[5]["position"].as_i64().unwrap() + 1;
    let none = client.call("chat.history", json!({ "sessionKey": KEY, "from": from }));
    assert_eq!((&none["messages"], &none["totalMessages"]), (&json!([]), &json!(6)));
}

#[test]
fn no_page_passes_a_frame_and_a_larger_message_comes_in_slices() {
    let rig = Rig::new();
    rig.say("one", &["--session-key", KEY]).ok();
    let text = enlarge_reply(&rig);
    rig.say("two", &["--session-key", KEY]).ok();
    let gateway = rig.serve();
    let mut client = gateway.link();
    let messages = pages(&mut client, 1000, ("cursor", "nextCursor")).concat();
    let marks: Value = messages.iter().map(|it| it["truncated"].clone()).collect();
    assert_eq!(marks, json!([null, true, null, null]));
    let start = messages[1]["content"][0]["text"].as_str().unwrap().trim_end_matches('…');
    assert!(start.len() > 1000 && text.starts_with(start));

    let mut params = json!({ "sessionKey": KEY, "position": messages[1]["position"], "offset": 0 });
    let mut joined = String::new();
    while !params["offset"].is_null() {
        let mut slice = call_within_frame(&mut client, "chat.message", params.clone());
        joined += slice["json"].as_str().unwrap();
        params["offset"] = slice["nextOffset"].take();
    }
    assert!(joined.parse::<Value>().unwrap()["content"][0]["text"] == text);
    for (position, offset, words) in
        [(&json!(1), 0, "no message"), (&messages[0]["position"], 9999, "No slice")]
    {
        let params = json!({ "sessionKey": KEY, "position": position, "offset": offset });
        holds(gateway.link().refusal("chat.message", params), &[words]);
    }
}
