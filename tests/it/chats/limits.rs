//! An agent whose account has reached its usage limit.

use drover_testkit::agent::{Step, script};
use drover_testkit::chat::Platform;
use jiff::{SignedDuration, Timestamp};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::background::sdk_message;
use super::{DM, OWNER, Office};
use crate::gateway::holds;
use crate::rig::{Rig, failure};

/// As Gemini fails.
fn limited_for(seconds: u32) -> Step {
    let message = format!("You have exhausted your quota. Suggested retry after {seconds}s.");
    Step::Fail(json!({ "code": 429, "message": message }))
}

fn state(office: &Office, state: &str) -> Step {
    sdk_message(office, json!({ "subtype": "session_state_changed", "state": state }))
}

#[test]
fn it_is_said_once_messages_are_held_and_resume_goes_first_even_after_a_restart() {
    let mut office = Office::open(Platform::Telegram);
    let (gate, open) = office.rig.gate();
    office.run(&DM, &[Step::say("held"), gate, limited_for(0)]);
    office.chat.expect_preview(&DM, "held");
    office.chat.say(OWNER, &DM, "waiting");
    office.ask(&DM, "/status", "1 waiting");
    open();
    let notice = office.chat.expect(&DM, "usage limit");
    holds(&notice.text, &["exhausted your quota", "It resets at", "One message is held"]);
    office.stop(Signal::KILL);
    office.start();
    office.ask(&DM, "/status", "State: idle, 1 waiting");
    assert_eq!((office.rig.prompts().len(), office.times_said(&DM, "It resets at")), (1, 1));

    let said = office.chat.visible(&DM).len();
    office.chat.press(OWNER, &notice, &notice.buttons[0].0);
    office.chat.expect(&DM, "echo: waiting");
    holds(&office.rig.prompts()[1], &["cut short"]);
    assert!(office.chat.visible(&DM)[said..].iter().all(|it| !it.contains("It resets at")));
}

#[test]
fn stop_cancels_a_resumption_that_was_set() {
    let office = Office::open(Platform::Telegram);
    office.rig.configure(json!({ "agents": { "defaults": { "resumeAfterLimit": true } } }));
    office.run(&DM, &[limited_for(7200)]);
    let notice = office.chat.expect(&DM, "the turn will go on then");
    office.ask(&DM, "/status", "State: resumes at");
    office.chat.press(OWNER, &notice, "Stop");
    office.chat.wait("the buttons' end", |world| {
        world.messages[notice.serial].buttons.is_empty().then_some(())
    });
    office.ask(&DM, "other", "echo: other");
    assert_eq!(office.rig.prompts()[1..], ["other"]);
}

#[test]
fn a_background_turn_spoils_no_resumption() {
    let office = Office::open(Platform::Telegram);
    office.ask(&DM, "hi", "echo: hi");
    let state = |it| state(&office, it);
    let (gate, open) = office.rig.gate();
    office
        .run(&DM, &[limited_for(7200), gate, state("running"), Step::say("Woken."), state("idle")]);
    let notice = office.chat.expect(&DM, "usage limit");
    open();
    office.chat.expect(&DM, "Woken.");
    office.chat.press(OWNER, &notice, &notice.buttons[0].0);
    office.chat.expect(&DM, "The turn will go on at");
    office.ask(&DM, "/continue", "cut short");
}

#[test]
fn a_background_turn_can_meet_a_limit() {
    let office = Office::open(Platform::Telegram);
    office.ask(&DM, "hi", "echo: hi");
    let state = |it| state(&office, it);

    let resets_at = (Timestamp::now() + SignedDuration::from_hours(1)).as_second();
    let limit = json!({ "rate_limit_info": { "status": "rejected", "resetsAt": resets_at } });
    let (gate, open) = office.rig.gate();
    let later = [gate, state("running"), sdk_message(&office, limit), state("idle")];
    office.run(&DM, &[&[Step::say("Started."), Step::end("end_turn")], &later[..]].concat());
    office.chat.expect(&DM, "Started.");
    open();
    holds(
        &office.chat.expect(&DM, "The agent has reached a usage limit").buttons[0].0,
        &["Resume at"],
    );
}

#[test]
fn a_stricter_profile_ends_the_idle_agent_also_while_a_resumption_waits() {
    let office = Office::open(Platform::Telegram);
    office.rig.configure(json!({
        "acp": { "permissionMode": "approve-all" },
        "agents": { "defaults": { "resumeAfterLimit": true } },
    }));
    office.run(&DM, &[limited_for(7200)]);
    office.chat.expect(&DM, "the turn will go on then");
    office.ask(&DM, "/acp permissions strict", "strict");
    office.rig.await_agents_end();
    office.ask(&DM, "/status", "State: resumes at");
}

#[test]
fn an_old_stop_button_stops_nothing_that_came_later() {
    let office = Office::open(Platform::Telegram);
    office.run(&DM, &[limited_for(7200)]);
    let notice = office.chat.expect(&DM, "usage limit");
    office.ask(&DM, "other", "echo: other");
    office.chat.press(OWNER, &notice, "Stop");
    office.chat.expect_toast("has gone on since");
}

#[test]
fn the_setting_resumes_by_itself() {
    let office = Office::open(Platform::Telegram);
    office.rig.configure(json!({ "agents": { "defaults": { "resumeAfterLimit": true } } }));
    office.run(&DM, &[limited_for(0)]);
    office.chat.expect(&DM, "echo: [Your last turn was cut short");
}

#[test]
fn a_script_gets_a_code_and_the_time_from_each_agents_own_signal() {
    let rig = Rig::new();
    let in_an_hour = Timestamp::now() + SignedDuration::from_hours(1);
    rig.say("hi", &[]).ok();
    let session = rig.sessions()[0]["harnessSessionId"].take();
    let tell = |method, mut params: Value| {
        params["sessionId"] = session.clone();
        Step::Raw(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string())
    };
    let fail =
        |data| Step::Fail(json!({ "code": -32603, "message": "Internal error", "data": data }));
    let info = json!({ "status": "rejected", "resetsAt": in_an_hour.as_second() });
    let claude = [
        tell("_claude/sdkMessage", json!({ "message": { "rate_limit_info": info } })),
        fail(json!({ "errorKind": "rate_limit" })),
    ];
    let words = in_an_hour.strftime("Try again at %b %d, %Y %I:%M %p.").to_string();
    let codex = [fail(json!({ "codexErrorInfo": "usageLimitExceeded", "message": words }))];
    for steps in [&claude[..], &codex, &[limited_for(3600)]] {
        let run = rig.run(steps, &["--json"]);
        let resets_at =
            run.json()["error"]["resetsAt"].as_str().map(|it| it.parse::<Timestamp>().unwrap());
        assert!(resets_at.unwrap().duration_since(in_an_hour).abs().as_mins() < 5, "{run:#?}");
        assert_eq!(failure(run, &["usage limit", "It resets at"]), "usage_limit");
    }

    let event = json!({ "type": "session.error", "data": { "errorType": "quota" } });
    let copilot = [tell("github.com/copilot/sessionEvent", event), fail(json!({}))];
    assert_eq!(failure(rig.run(&copilot, &["--json"]), &["not known when"]), "usage_limit");
}

#[test]
fn what_a_tool_or_the_reply_says_is_no_limit() {
    let rig = Rig::new();
    let words = "429 Too Many Requests: usage limit reached. Suggested retry after 60s.";
    let content = json!([{ "type": "content", "content": { "type": "text", "text": words } }]);
    let tool = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "curl", "status": "failed", "content": content });
    let steps = [
        Step::Update(tool),
        Step::say(words),
        Step::Fail(json!({ "code": -32603, "message": words })),
    ];
    assert_eq!(failure(rig.say(&script(&steps), &["--json"]), &[]), "agent");
}

#[test]
fn retries_are_shown_while_they_happen() {
    let office = Office::open(Platform::Telegram);
    let error = json!({ "willRetry": true, "message": "Reconnecting... 2/5" });
    let retry =
        json!({ "sessionUpdate": "session_info_update", "_meta": { "codex": { "error": error } } });
    office.run(&DM, &[Step::Update(retry), Step::AwaitCancel]);
    office.chat.expect_preview(&DM, "trying again (2 of 5)");
    office.ask(&DM, "/stop", "");
}
