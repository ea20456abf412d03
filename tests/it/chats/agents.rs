//! Commands that depend on the session's agent, and changing that agent.

use drover_testkit::agent::{Controls, Profile, Step, script};
use drover_testkit::chat::Platform;
use serde_json::json;

use super::{DM, OWNER, Office};
use crate::gateway::holds;
use crate::worktrees::make_repository;

fn office() -> Office {
    let office = Office::closed(
        Platform::Telegram,
        Profile { controls: Controls::ConfigOptions, ..Profile::default() },
    );
    office.rig.cast("codex", Profile::default());
    office.started()
}

#[test]
fn another_agent_is_told_what_it_has_missed_and_only_that() {
    let office = office();
    make_repository(&office.rig);
    office.ask(
        &DM,
        &script(&[Step::Shell("echo 1 >made".into()), Step::say("quince")]),
        "Changed 1 file",
    );
    office.ask(
        &DM,
        "/agent codex",
        "codex takes over, in the same folder. It gets the conversation",
    );
    office.ask(&DM, "go on", "go on");
    office.ask(&DM, "medlar", "echo: medlar");
    office.ask(&DM, "/status", "Agent: codex");
    office.ask(&DM, "/agent scripted", "scripted takes over");
    office.ask(&DM, "back again", "back again");

    let prompts = office.rig.prompts();
    holds(&prompts[1], &["you take over", "quince", "made +1 -0"]);
    assert!(prompts[1].ends_with("go on") && prompts[2] == "medlar", "{prompts:#?}");
    assert!(prompts[3].contains("medlar") && !prompts[3].starts_with("back"), "{prompts:#?}");
    assert!(
        prompts[3]
            .split_once("<conversation>")
            .unwrap()
            .1
            .trim_start()
            .lines()
            .next()
            .unwrap()
            .contains("go on")
    );
    assert_eq!(office.rig.journal.params_of("session/new").len(), 2);
    office.ask(&DM, "/agent nobody", "There is no agent “nobody”");
}

#[test]
fn a_change_of_agent_loosens_nothing() {
    let office = office();
    office.rig.configure(
        json!({ "acp": { "agents": { "codex": { "permissionMode": "approve-all" } } } }),
    );
    office.ask(&DM, "hi", "echo: hi");
    office.ask(&DM, "/agent codex", "takes over");
    office.ask(&DM, "/permissions", "Profile: approve-reads");
}

#[test]
fn a_usage_limit_offers_another_agent_which_takes_up_the_turn() {
    let office = office();
    office.run(&DM, &[Step::Fail(json!({ "code": 429, "message": "No quota." }))]);
    office.chat.press(OWNER, &office.chat.expect(&DM, "usage limit"), "Switch agent");
    office.chat.press(OWNER, &office.chat.expect(&DM, "Switch with"), "codex");
    office.chat.press(OWNER, &office.chat.expect(&DM, "codex takes over"), "Continue");
    office.chat.expect(&DM, "Your last turn was cut short");
    office.ask(&DM, "/status", "Agent: codex");
}

#[test]
fn the_menus_commands_are_never_prompts_and_help_names_the_agents_own() {
    let office = office();
    let listed = ["review", "status"].map(|name| json!({ "name": name, "description": "" }));
    let commands =
        json!({ "sessionUpdate": "available_commands_update", "availableCommands": listed });
    office.ask(&DM, &script(&[Step::Update(commands), Step::say("ready")]), "ready");
    assert!(!office.ask(&DM, "/help", "The agent's own: /review, //status").text.contains("/btw"));
    office.ask(&DM, "/btw why?", "cannot be asked a side question");
    office.ask(&DM, "/verbose", "Verbose: off");
    office.ask(&DM, "/think high", "Set thinking to high");
    let models = office.ask(&DM, "/model", "Model: ");
    office.chat.press(OWNER, &models, &models.buttons[0].0);
    office.chat.expect(&DM, &format!("Set model to {}", models.buttons[0].0));
    assert_eq!(office.rig.prompts().len(), 1);
    office.ask(&DM, "//status", "echo: /status");
}
