//! What an agent asks by itself, and what else it offers by ACP.

use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::chat::Platform;
use rustix::process::Signal;
use serde_json::json;

use super::{DM, OWNER, Office, on_every_platform};
use crate::gateway::holds;
use crate::rig::Rig;

on_every_platform!(an_agents_question_is_answered_by_a_button_or_in_words);

/// As Claude's adapter asks.
fn question() -> Step {
    let options = ["Red", "Green"].map(|it| json!({ "const": it.to_lowercase(), "title": it }));
    let properties = json!({
        "question_0": { "type": "string", "title": "Colour", "oneOf": options },
        "question_0_custom": { "type": "string", "title": "Other" },
    });
    let schema = json!({ "type": "object", "properties": properties });
    Step::Call(
        "elicitation/create".into(),
        json!({ "mode": "form", "message": "Which colour?", "requestedSchema": schema }),
    )
}

fn an_agents_question_is_answered_by_a_button_or_in_words(platform: Platform) {
    let office = Office::open(platform);
    office.run(&DM, &[question()]);
    office.chat.press(OWNER, &office.chat.expect(&DM, "Your next message answers this"), "Green");
    office.chat.expect(&DM, "accept");
    office.run(&DM, &[question()]);
    office.chat.expect(&DM, "Your next message answers this");
    office.ask(&DM, "teal, please", "accept");
    let contents: Vec<_> =
        office.rig.journal.answers().iter().map(|it| it["content"].clone()).collect();
    assert_eq!(
        contents,
        [json!({ "question_0": "green" }), json!({ "question_0_custom": "teal, please" })]
    );
}

#[test]
fn an_agents_question_outlasts_a_kill_and_ends_with_a_stop() {
    let mut office = Office::open(Platform::Telegram);
    office.run(&DM, &[question()]);
    let card = office.chat.expect(&DM, "Which colour?");
    office.settle();
    office.stop(Signal::KILL);
    office.start();
    office.chat.press(OWNER, &card, "Red");
    office.chat.expect(&DM, "accept");
    assert_eq!((office.rig.prompts().len(), office.rig.journal.pids().len()), (1, 1));

    office.run(&DM, &[question()]);
    let card = office.chat.expect(&DM, "Your next message answers this");
    office.ask(&DM, "/stop", "Cancelled");
    office.chat.expect_edit(&card, "no longer asked");
    assert_eq!(office.rig.journal.answers()[1], json!({ "action": "cancel" }));
}

#[test]
fn qwens_question_gets_the_answer_and_is_no_request_for_permission() {
    let office = Office::open(Platform::Telegram);
    let asked = json!([{ "header": "Parts", "question": "Which?", "multiSelect": true, "options": [{ "label": "A" }, { "label": "B" }] }]);
    let call = json!({ "toolCallId": "q", "kind": "think", "_meta": { "qwenQuestions": asked } });
    let options = json!([{ "optionId": "proceed_once", "name": "Submit", "kind": "allow_once" }]);
    office.run(
        &DM,
        &[Step::Call(
            "session/request_permission".into(),
            json!({ "toolCall": call, "options": options }),
        )],
    );
    office.chat.expect(&DM, "To choose several");
    office.ask(&DM, "2, 1", "proceed");
    assert_eq!(office.rig.journal.answers()[0]["answers"], json!({ "0": "B, A" }));
}

#[test]
fn with_nobody_to_ask_the_agent_goes_on() {
    let rig = Rig::new();
    let run = rig.run(&[question()], &[]).ok();
    assert_eq!(run.stdout, "{\"action\":\"decline\"}\n");
    holds(run.stderr, &["nobody can be asked"]);
}

#[test]
fn a_fork_keeps_the_history_and_the_profile_and_leaves_its_source_alone() {
    let office =
        Office::closed(Platform::Telegram, Profile { can_fork: true, ..Profile::default() })
            .started();
    office.ask(&DM, "/fork", "no conversation to fork yet");
    office.ask(&DM, "quince", "echo: quince");
    office.ask(&DM, "/permissions deny-all", "deny-all");
    office.ask(&DM, "/fork other way", "Forked");
    office.ask(&DM, "medlar", "echo: medlar");
    office.ask(&DM, &script(&[Step::Recall, Step::write("a")]), "permissionMode is deny-all");
    office.chat.expect(&DM, "quince|medlar");
    office.ask(&DM, "/unfocus", "no longer bound");
    assert_eq!(
        office.ask(&DM, &script(&[Step::say("is "), Step::Recall]), "is quince").text,
        "is quince"
    );

    let office = Office::open(Platform::Telegram);
    office.ask(&DM, "quince", "echo: quince");
    office.ask(&DM, "/fork", "scripted cannot fork a conversation");
}

#[test]
fn a_boolean_option_is_set_as_one() {
    let options =
        vec![json!({ "id": "fast", "name": "Fast", "type": "boolean", "currentValue": false })];
    let office =
        Office::closed(Platform::Telegram, Profile { options, ..Profile::default() }).started();
    office.ask(&DM, "/acp set fast perhaps", "on, off");
    office.chat.say(OWNER, &DM, "/acp set fast true");
    office.ask(&DM, "hi", "echo: hi");
    let set = office.rig.journal.params_of("session/set_config_option");
    assert_eq!((&set[0]["type"], &set[0]["value"]), (&json!("boolean"), &json!(true)));
}

#[test]
fn an_answer_that_a_form_has_no_place_for_is_asked_for_again() {
    let office = Office::open(Platform::Telegram);
    let schema = json!({ "type": "object", "properties": { "port": { "type": "integer" } } });
    let form = json!({ "mode": "form", "message": "Which port?", "requestedSchema": schema });
    office.run(&DM, &[Step::Call("elicitation/create".into(), form)]);
    office.chat.expect(&DM, "Your next message answers this");
    office.ask(&DM, "port 8080", "takes only a number");
    office.ask(&DM, "8080", "accept");
    assert_eq!(
        office.rig.journal.answers(),
        [json!({ "action": "accept", "content": { "port": 8080 } })]
    );
}
