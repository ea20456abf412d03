use drover_testkit::agent::{Profile, Step};
use drover_testkit::chat::Platform;
use drover_testkit::model::{Move, StrictModel};
use serde_json::{Value, json};

use crate::chats::shipping::labels;
use crate::chats::{DM, GROUP, MEMBER, OWNER, Office};
use crate::gateway::holds;
use crate::native::{adopt, bridge};

fn adding() -> Value {
    json!({ "action": "add", "name": "deps", "cron": "0 7 * * 1-5", "message": "Update the dependencies" })
}

fn jobs(office: &Office) -> Vec<Value> {
    office.rig.drover(&["cron", "--json"]).ok().json()["jobs"].as_array().unwrap().clone()
}

fn on_a_model(profile: &str) -> (StrictModel, Office) {
    let (model, office) =
        (StrictModel::start(), Office::closed(Platform::Telegram, Profile::default()));
    adopt(&office.rig, &model);
    office.rig.configure(json!({ "acp": { "permissionMode": profile } }));
    (model, office.started())
}

#[test]
fn an_owner_confirms_each_job_whatever_the_profile() {
    let (model, office) = on_a_model("approve-all");
    for (button, count) in [("Deny", 0), ("Allow once", 1)] {
        let card = office.ask(
            &DM,
            &model.script([Move::call("cron", adding()), Move::say("Over.")]),
            "Add the job “deps”",
        );
        holds(
            &card.text,
            &[
                "A job runs with nobody there.",
                "When: At 07:00",
                "Next: ",
                "Update the dependencies",
            ],
        );
        assert_eq!((labels(&card), jobs(&office).len()), (vec!["Allow once", "Deny"], 0));
        office.chat.press(OWNER, &card, button);
        office.chat.expect(&DM, "Over.");
        assert_eq!(jobs(&office).len(), count);
    }
    assert_eq!(jobs(&office)[0]["permissions"], "approve-sandboxed");
    office.ask(&DM, &model.script([Move::call("cron", json!({ "action": "list" }))]), "nextRuns");
    let removal = model.script([Move::call("cron", json!({ "action": "remove", "name": "deps" }))]);
    office.chat.press(OWNER, &office.ask(&DM, &removal, "Remove the job “deps”"), "Allow once");
    office.chat.expect(&DM, "\"done\"");
    assert_eq!(jobs(&office).len(), 0);
}

#[test]
fn a_job_has_no_more_rights_than_its_turn_and_a_guest_can_make_none() {
    let (model, office) = on_a_model("approve-reads");
    office.chat.ask(
        MEMBER,
        &GROUP,
        &model.script([Move::call("cron", adding())]),
        "There is no tool \"cron\"",
    );
    let card = office.ask(&DM, &model.script([Move::call("cron", adding())]), "Add the job");
    office.chat.press(OWNER, &card, "Allow once");
    office.chat.expect(&DM, "\"added\"");
    assert_eq!(jobs(&office)[0]["permissions"], "approve-reads");
    let mut wrong = adding();
    wrong["cron"] = json!("* * * * * *");
    office.ask(&DM, &model.script([Move::call("cron", wrong)]), "at most once a minute");
}

#[test]
fn a_coding_agent_has_it_through_the_bridge() {
    let office =
        Office::closed(Platform::Telegram, Profile { http_mcp: true, ..Profile::default() });
    office.rig.configure(json!({ "acp": { "openClawToolsMcpBridge": true } }));
    let office = office.started();
    let (gate, open) = office.rig.gate();
    office.run(&DM, &[Step::say("held"), gate]);
    office.chat.expect_preview(&DM, "held");
    let server = office.rig.journal.params_of("session/new")[0]["mcpServers"][0].take();
    let answer = std::thread::spawn(move || bridge::call(&server, "cron", &adding()));
    office.chat.press(OWNER, &office.chat.expect(&DM, "Add the job “deps”"), "Allow once");
    holds(answer.join().unwrap(), &["added"]);
    open();
    assert_eq!(jobs(&office)[0]["project"], json!(office.rig.path("repo")));
}
