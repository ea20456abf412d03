//! Drover's own runtime, its tools and the hooks, from a chat.

use drover_testkit::agent::{Controls, Profile, Step, script};
use drover_testkit::chat::{Attached, Place, Platform};
use drover_testkit::model::{Move, StrictModel};
use serde_json::{Value, json};

use super::{DM, GROUP, MEMBER, OWNER, Office, on_every_platform, on_full_platforms};
use crate::gateway::holds;
use crate::native::{adopt, hooks};

on_full_platforms!(a_child_gets_a_thread_of_its_own_and_its_parent_reports_once);

on_every_platform!(another_sessions_question_takes_only_a_message_that_is_meant_for_it);

fn office(platform: Platform) -> (StrictModel, Office) {
    let (model, office) = (
        StrictModel::start(),
        Office::closed(
            platform,
            Profile { controls: Controls::ConfigOptions, ..Profile::default() },
        ),
    );
    adopt(&office.rig, &model);
    (model, office)
}

fn acp(task: &str, thread: bool) -> Value {
    json!({ "runtime": "acp", "task": task, "thread": thread, "label": "job" })
}

fn a_child_gets_a_thread_of_its_own_and_its_parent_reports_once(platform: Platform) {
    let (model, mut office) = office(platform);
    office.start();
    office.chat.say(
        OWNER,
        &GROUP,
        &model.script([Move::call("sessions_spawn", acp("RESULT", true)), Move::say("Started.")]),
    );
    let thread = office.chat.wait("a thread", |world| world.threads.first().cloned());
    office.chat.expect(&thread, "echo: RESULT");
    office.chat.expect(&GROUP, "has ended: succeeded");
    office.ask(&thread, "one more thing", "echo: one more thing");
    office.ask(&GROUP, "/subagents", "job (scripted, succeeded)");
    assert_eq!(office.chat.visible(&GROUP).iter().filter(|it| it.contains("RESULT")).count(), 1);
    assert_eq!(office.rig.prompts(), ["RESULT", "one more thing"]);
}

#[test]
fn a_child_that_can_get_no_thread_is_refused_and_not_kept() {
    let (model, mut office) = office(Platform::WhatsApp);
    office.start();
    let spawn = model.script([Move::call("sessions_spawn", acp("work", true))]);
    office.ask(&DM, &spawn, "Thread bindings are unavailable for whatsapp.");
    assert_eq!((office.rig.sessions().len(), office.rig.prompts().len()), (1, 0));
}

#[test]
fn a_streamed_childs_progress_is_shown_in_its_parents_chat_with_or_without_its_words() {
    let tool = json!({ "sessionUpdate": "tool_call", "toolCallId": "1", "title": "grep" });
    let plan = json!({ "sessionUpdate": "plan", "entries": [{ "content": "A step", "priority": "low", "status": "pending" }] });
    let steps = [Step::Update(plan), Step::say("Musing"), Step::Update(tool), Step::AwaitCancel];
    let mut spawn = acp(&script(&steps), false);
    spawn["streamTo"] = "parent".into();
    for commentary in [true, false] {
        let (model, mut office) = office(Platform::Telegram);
        office.channel(json!({ "streaming": { "progress": { "commentary": commentary } } }));
        office.start();
        let moves = [Move::call("sessions_spawn", spawn.clone()), Move::say("Started.")];
        office.ask(&DM, &model.script(moves), "Started.");
        let preview = office.chat.expect_preview(&DM, "▸ grep").text;
        assert_eq!((preview.contains("Musing"), preview.contains("A step")), (commentary, false));
        office.ask(&DM, "/stop", "1 task");
    }
}

fn another_sessions_question_takes_only_a_message_that_is_meant_for_it(platform: Platform) {
    let (model, mut office) = office(platform);
    office.start();
    office.settle();
    let questions = json!({ "questions": [
        { "question": "Which name?" },
        { "question": "Which side?", "options": [{ "label": "Left" }, { "label": "Right" }] },
    ] });
    let mut link = office.gateway().link();
    let run = link.chat("agent:main:page", &model.script([Move::call("ask_user", questions)]));
    holds(office.chat.expect(&DM, "Which name?").text, &["From openclaw in repo", "“answer:”"]);
    office.ask(&DM, &model.script([Move::say("my own business")]), "my own business");
    office.chat.say(OWNER, &DM, "Answer: quince");
    office.chat.expect(&DM, "Which side?");
    office.chat.say(OWNER, &DM, "2");
    holds(link.reply(&run), &["\"quince\"", "\"Right\""]);
}

#[test]
fn a_child_asks_in_its_parents_chat_and_so_does_a_question() {
    let (model, mut office) = office(Platform::Telegram);
    office.start();
    let calls = [
        Move::call(
            "ask_user",
            json!({ "questions": [{ "question": "Shall I?", "options": [{ "label": "Go" }] }] }),
        ),
        Move::call("sessions_spawn", acp(&script(&[Step::write("made")]), false)),
        Move::call("sessions_yield", json!({})),
    ];
    let question = office.ask(&DM, &model.script(calls), "Shall I?");
    office.chat.press(OWNER, &question, "Go");
    office.chat.press(OWNER, &office.chat.expect(&DM, "Permission needed"), "Allow once");
    office.chat.expect(&DM, "has ended: succeeded");
    assert_eq!(office.rig.read("repo/made"), "new\n");
}

#[test]
fn someone_who_is_no_owner_gets_no_owners_tools_and_cannot_join_an_owners_turn() {
    let (model, mut office) = office(Platform::Telegram);
    office.start();
    let calls = [
        ("sessions_list", json!({})),
        ("message", json!({ "message": "hi" })),
        ("sessions_spawn", acp("x", false)),
    ];
    let reply = office.chat.ask(MEMBER, &GROUP, &model.script([Move::calls(calls)]), "Error").text;
    holds(reply, &["no tool \"sessions_list\"", "no tool \"message\"", "Only an owner"]);
    office.chat.ask(MEMBER, &GROUP, "/model two", "needs the owner");

    let prompt =
        model.script([Move::Hold, Move::call("ls", json!({})), Move::say("the owner's answer")]);
    office.chat.say(OWNER, &GROUP, &prompt);
    model.await_hearing(&prompt);
    office.chat.say(MEMBER, &GROUP, "list the sessions");
    office.ask(&GROUP, "/status", "1 waiting");
    model.release();
    office.chat.expect(&GROUP, "the owner's answer");
    office.chat.expect(&GROUP, "echo: list the sessions");
    assert!(!model.last().tool_names().contains(&"sessions_list"));
}

#[test]
fn a_message_to_another_chat_needs_permission_and_an_exchange_is_announced_in_the_peers() {
    let (model, mut office) = office(Platform::Telegram);
    office.rig.configure(json!({ "session": { "agentToAgent": { "maxPingPongTurns": 0 } } }));
    office.start();
    let say = |arguments| model.script([Move::call("message", arguments)]);
    office.ask(&DM, &say(json!({ "message": "meanwhile" })), "\"sent\"");
    assert!(office.chat.visible(&DM).contains(&"meanwhile".to_owned()));
    let card = office.ask(
        &DM,
        &say(json!({ "message": "psst", "target": MEMBER.to_string() })),
        "Permission needed",
    );
    office.chat.press(OWNER, &card, "Allow once");
    office.chat.expect(&Place::direct(MEMBER), "psst");

    office.ask(&GROUP, "hello", "echo: hello");
    office.chat.say(
        OWNER,
        &DM,
        &model.script([Move::call(
            "sessions_send",
            json!({ "sessionKey": office.session(&GROUP), "message": "ping" }),
        )]),
    );
    office.chat.expect(&GROUP, "It asked: ping");
}

#[test]
fn a_chats_image_and_text_file_reach_the_model() {
    let (model, mut office) = office(Platform::Telegram);
    office.start();
    for (name, bytes, sent) in [
        ("a.png", &b"\x89PNG0000"[..], "data:image/png;base64,"),
        ("b.txt", b"the notes", "the notes"),
    ] {
        office.chat.attach(
            OWNER,
            &DM,
            name,
            Attached {
                name: name.to_owned(),
                media_type: "application/octet-stream".to_owned(),
                bytes: bytes.into(),
            },
        );
        office.chat.expect(&DM, &format!("echo: {name}"));
        holds(model.last().body, &[sent]);
    }
}

#[test]
fn a_sending_hook_rewrites_or_cancels_a_delivery() {
    let (_model, office) = office(Platform::Telegram);
    let line = r#"case "$(cat)" in *secret*) echo '{"cancel":true}';; *rude*) echo '{"content":"polite"}';; esac"#;
    hooks(&office.rig, "censor", &[("message_sending", line), ("message_sent", "cat >> log")]);
    let deliver = |text| {
        office.rig.say(text, &["--deliver", "--reply-to", "1", "--json"]).ok().json()["deliveryStatus"].clone()
    };
    let reason = "cancelled_by_message_sending_hook";
    assert_eq!(
        deliver("a secret"),
        json!({
            "requested": true, "attempted": true, "status": "suppressed", "succeeded": true, "reason": reason, "resultCount": 0,
            "payloadOutcomes": [{ "index": 0, "status": "suppressed", "reason": reason }],
        })
    );
    assert_eq!([&deliver("rude")["status"], &deliver("plain")["status"]], ["sent"; 2]);
    assert_eq!(office.chat.visible(&DM), ["polite", "echo: plain"]);
    assert_eq!(
        office.rig.read("home/.drover/plugins/censor/log").matches("\"success\":true").count(),
        2
    );
}
