//! An agent whose login has expired.

use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::chat::{Place, Platform};
use serde_json::json;

use super::{DM, GROUP, MEMBER, OWNER, Office};
use crate::gateway::holds;
use crate::rig::{Rig, scripted_agent};

const CREDENTIALS: &str = "home/.claude/.credentials.json";

/// Its `claude` logs in as the real one does, with the code "right".
fn office() -> Office {
    let office = Office::closed(Platform::Telegram, Profile::default());
    let rig = &office.rig;
    rig.cast("claude", Profile::default());
    let text = format!(
        "#!/bin/sh\n[ \"$*\" = '--cli auth login --claudeai' ] || exec '{}'\n\
         printf 'Opening browser\\nVisit: https://login.example/a?b=c\\nPaste code here > '\n\
         read -r code\n[ \"$code\" = right ] || {{ echo 'Invalid code' >&2; exit 1; }}\n\
         echo new >'{}'\n",
        scripted_agent().display(),
        rig.write(CREDENTIALS, "old").display(),
    );
    let command = rig.program("bin/claude-agent", &text);
    rig.configure(json!({ "acp": { "defaultAgent": "claude", "agents": { "claude": { "command": command } } } }));
    office.started()
}

#[test]
fn an_owner_logs_in_by_a_link_and_the_warm_agent_is_replaced_with_its_conversation() {
    let office = office();
    office.ask(&DM, "one", "echo: one");
    let shown = office.ask(&DM, "/login", "https://login.example/a?b=c").text;
    holds(&shown, &["/login claude <code>"]);
    assert!(!shown.contains("Opening browser"));
    office.ask(&DM, "/login claude wrong", "Invalid code");
    office.ask(&DM, "/login claude right", "No login of claude waits");
    assert_eq!(office.rig.read(CREDENTIALS), "old");

    office.ask(&DM, "/login", "https://");
    office.ask(&DM, "/login claude right", "claude is logged in");
    assert_eq!(office.ask(&DM, &script(&[Step::Recall]), "one").text, "one");
    assert_eq!(office.rig.journal.pids().len(), 2);
    assert!(!json!(office.rig.transcript()).to_string().contains("claude right"));
}

#[test]
fn nobody_else_gets_a_link() {
    let office = office();
    let mut reader = office.gateway().link();
    office.ask(&DM, "/login", "https://login.example");
    assert!(!reader.event_where("chat", |it| it["state"] == "final").to_string().contains("https"));
    office.chat.ask(OWNER, &GROUP, "/login", "Others here could use the link");
    office.chat.ask(MEMBER, &Place::direct(MEMBER), "/login", "needs the owner");
    office.ask(&DM, "/login scripted", "offers no login by a link");
}

#[test]
fn an_agent_that_has_failed_to_log_in_is_not_kept() {
    let rig = Rig::new();
    let _gateway = rig.serve();
    rig.say("one", &[]).ok();
    let expired = Step::Fail(json!({ "code": -32000, "message": "Authentication required" }));
    rig.run(&[expired], &[]).exited(1);
    assert_eq!((rig.recall(&[]), rig.journal.pids().len()), ("one".to_owned(), 2));
}
