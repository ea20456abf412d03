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

#[test]
fn a_direct_chats_menu_follows_its_session_and_leads_to_the_agents_own_commands() {
    let office = office();
    let names = ["security-review", "status", &"long".repeat(9)];
    let listed = names.map(|name| json!({ "name": name, "description": "" }));
    let commands =
        json!({ "sessionUpdate": "available_commands_update", "availableCommands": listed });
    office.ask(&DM, &script(&[Step::Update(commands), Step::say("ready")]), "ready");
    let menu = |has_own: bool| {
        office.chat.wait("the chat's menu", |world| {
            let menu = world.chat_menus.get(&OWNER.to_string())?.join(" ");
            (menu.ends_with("acp security_review") == has_own).then_some(menu)
        })
    };
    assert!(!menu(true).contains("btw"));
    office.ask(&DM, "/security_review now", "echo: /security-review now");
    office.spawn(&DM, "--bind here");
    menu(false);
}

#[test]
fn one_command_moves_the_terminals_conversation_to_the_chat() {
    let office = office();
    office.rig.drover(&["phone"]).exited(1).told("No session works in");
    office.rig.drover(&["run", "begun at the desk"]).ok();
    holds(office.rig.drover(&["phone"]).ok().stdout, &["goes on in your telegram chat"]);
    let greeting = office.chat.expect(&DM, "“begun at the desk” goes on here").text;
    holds(greeting, &["scripted in repo", "echo: begun at the desk"]);
    office.ask(&DM, &script(&[Step::Recall]), "begun at the desk");
    office.ask(&DM, "/phone", "This is a chat already");
    let spawned = office.ask(&DM, "/acp spawn scripted --bind here", "in repo)").text;
    let listed = office.ask(&DM, "/acp sessions", "(scripted").text;
    assert!(!(spawned + &listed).contains("agent:"), "{listed}");
}
