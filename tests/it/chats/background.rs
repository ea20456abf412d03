//! What an agent does after its turn has ended.

use drover_testkit::agent::Step;
use drover_testkit::chat::Platform;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{DM, OWNER, Office};
use crate::worktrees::make_repository;

/// Returns what lets the agent go on with `later`, after its turn has had its answer.
fn work_later(office: &Office, later: &[Step]) -> impl FnOnce() + use<> {
    let (gate, open) = office.rig.gate();
    office.run(&DM, &[&[Step::say("Started."), Step::end("end_turn"), gate], later].concat());
    office.chat.expect(&DM, "Started.");
    open
}

/// As Claude tells of itself. The session must have had a turn.
pub fn sdk_message(office: &Office, message: Value) -> Step {
    let session = office.rig.sessions()[0]["harnessSessionId"].take();
    let mut line = json!({ "jsonrpc": "2.0", "method": "_claude/sdkMessage" });
    line["params"]["sessionId"] = session;
    line["params"]["message"] = message;
    Step::Raw(line.to_string())
}

/// Leaves the agent idle, with a command running.
fn start_server(office: &Office) {
    office.ask(&DM, "hi", "echo: hi");
    let tasks = json!({ "subtype": "background_tasks_changed", "tasks": [{ "description": "npm run dev" }] });
    office.run(&DM, &[sdk_message(office, tasks), Step::say("Serving.")]);
    office.chat.expect(&DM, "Serving.");
}

#[test]
fn a_running_command_outlasts_a_restart_and_stop_ends_it_by_name() {
    let mut office = Office::open(Platform::Telegram);
    start_server(&office);
    let hosts = office.rig.hosts();
    office.stop(Signal::TERM);
    office.start();
    assert_eq!((office.rig.hosts(), hosts.len()), (hosts.clone(), 1));
    office.chat.say(OWNER, &DM, "/stop");
    office.chat.expect(&DM, "npm run dev");
    office.rig.await_agents_end();
    office.ask(&DM, "/stop", "Nothing is running");
}

#[test]
fn a_command_that_is_ended_for_want_of_a_gateway_is_named_by_the_next() {
    let mut office = Office::open(Platform::Telegram);
    office.rig.configure(json!({ "gateway": { "detachMinutes": 0 } }));
    start_server(&office);
    office.stop(Signal::KILL);
    office.rig.await_agents_end();
    office.start();
    office.chat.expect(&DM, "npm run dev");
}

#[test]
fn an_agent_that_works_on_after_a_stop_is_allowed_nothing_more() {
    let office = Office::open(Platform::Telegram);
    office.rig.configure(json!({ "acp": { "permissionMode": "approve-all" } }));
    let tool = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Run the tests", "kind": "execute", "status": "in_progress" });
    work_later(&office, &[Step::Update(tool), Step::AwaitCancel, Step::write("late")])();
    office.chat.press(OWNER, &office.chat.expect_preview(&DM, "Run the tests"), "Stop");
    office.chat.expect(&DM, "The turn was cancelled.");
    office.ask(&DM, "next", "echo: next");
    assert!(!office.rig.path("repo/late").exists());
}

#[test]
fn it_gets_one_preview_one_answer_a_request_and_a_checkpoint() {
    let office = Office::open(Platform::Telegram);
    make_repository(&office.rig);
    work_later(&office, &[Step::Count(100), Step::write("fixed"), Step::say(" Fixed.")])();
    office.chat.expect_preview(&DM, "99");
    office.chat.press(OWNER, &office.chat.expect(&DM, "Permission needed"), "Allow once");
    assert!(office.chat.expect(&DM, "Fixed.").text.starts_with("0 1 2 "));
    office.chat.expect(&DM, "Changed 1 file");
    office.ask(&DM, "/acp undo", "1 file: fixed");
    assert_eq!(office.times_said(&DM, " 50 "), 1);
    assert_eq!(office.rig.prompts().len(), 1);
}

#[test]
fn the_profile_allows_its_edit_also_if_it_began_with_no_gateway() {
    let mut office = Office::open(Platform::Telegram);
    office.rig.configure(json!({ "acp": { "permissionMode": "approve-all" } }));
    let open = work_later(&office, &[Step::write("fixed")]);
    office.settle();
    office.stop(Signal::KILL);
    open();
    office.start();
    office.chat.expect(&DM, "<allow_once>");
    assert!(office.rig.path("repo/fixed").exists());
}

#[test]
fn a_message_waits_for_it_and_stop_ends_it() {
    let office = Office::open(Platform::Telegram);
    let tool = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Run the tests", "kind": "execute", "status": "in_progress" });
    work_later(&office, &[Step::Update(tool), Step::AwaitCancel])();
    office.chat.expect_preview(&DM, "Run the tests");
    office.chat.say(OWNER, &DM, "next");
    office.ask(&DM, "/status", "1 waiting");
    office.chat.press(OWNER, &office.chat.expect_preview(&DM, "Run the tests"), "Stop");
    office.chat.expect(&DM, "The turn was cancelled.");
    office.chat.expect(&DM, "echo: next");
}
