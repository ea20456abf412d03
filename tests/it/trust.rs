//! Who is asked to trust a folder, and what the answer covers.

use drover_testkit::Watched;
use serde_json::json;

use crate::folder_settings::{HOOK, cast};
use crate::gateway::holds;
use crate::rig::Rig;
use crate::worktrees::make_repository;

const SETTINGS: &str = ".claude/settings.json";

fn cloned() -> Rig {
    let rig = cast("claude");
    rig.write(&format!("repo/{SETTINGS}"), HOOK);
    rig
}

/// Whether the newest agent was started with its folder's settings.
pub fn took_the_settings(rig: &Rig) -> bool {
    let params = rig.journal.params_of("session/new").pop().unwrap();
    params["_meta"]["claudeCode"]["options"].get("extraArgs").is_none()
}

fn is_trusted(rig: &Rig, flags: &[&str]) -> bool {
    let run = rig.say("hi", &[&["--agent", "claude", "--new"], flags].concat()).ok();
    assert_eq!(run.stderr.contains("`drover trust "), !took_the_settings(rig), "{}", run.stderr);
    took_the_settings(rig)
}

#[test]
fn a_terminal_is_asked_once_whatever_it_answers() {
    for (answer, has_gateway) in [("y\n", false), ("\n", false), ("y\n", true), ("n\n", true)] {
        let rig = cloned();
        let _gateway = has_gateway.then(|| rig.serve());
        let turn = || Watched::at_terminal(rig.turn("hi", &["--agent", "claude", "--new"]));
        let mut first = turn();
        for words in ["Trust the folder", SETTINGS, "make setup", "Trust it?"] {
            first.expect_out(words);
        }
        assert_eq!(rig.journal.pids(), [0; 0]);
        first.send(answer);
        first.finish().ok();
        assert_eq!(took_the_settings(&rig), answer == "y\n");
        assert!(!turn().finish().ok().stdout.contains("Trust it?"));
        assert_eq!(took_the_settings(&rig), answer == "y\n");
    }
}

#[test]
fn no_profile_answers_for_the_person_and_a_script_decides_nothing() {
    let rig = cloned();
    assert!(!is_trusted(&rig, &["--permissions", "approve-all"]));
    assert_eq!(rig.drover(&["trust", "--list", "--json"]).ok().json(), json!({ "folders": [] }));
}

#[test]
fn the_page_is_asked_and_a_stop_decides_nothing() {
    let (rig, key) = (cloned(), "agent:claude:page");
    rig.configure(json!({ "acp": { "cwd": rig.path("repo") } }));
    // The bridge wraps the harness, and must not hide what that finds.
    rig.configure(json!({ "acp": { "openClawToolsMcpBridge": true } }));
    let gateway = rig.serve();
    let mut page = gateway.reviewer();
    let run = page.chat(key, "hi");
    page.event("plugin.approval.requested");
    page.call("chat.abort", json!({ "sessionKey": key }));
    assert_eq!(page.ending(&run)["state"], "aborted");
    page.event("plugin.approval.resolved");

    let run = page.chat(key, "again");
    let asked = page.event("plugin.approval.requested");
    holds(&asked["request"]["description"], &[SETTINGS, "make setup"]);
    page.call("plugin.approval.resolve", json!({ "id": asked["id"], "decision": "allow-always" }));
    assert_eq!(page.reply(&run), "echo: again");
    assert!(took_the_settings(&rig));
}

#[test]
fn trust_covers_subfolders_and_worktrees_but_no_other_repository() {
    let rig = cloned();
    make_repository(&rig);
    assert!(!is_trusted(&rig, &["--worktree"]));
    rig.drover(&["trust"]).ok();
    assert!(is_trusted(&rig, &["--worktree"]));

    rig.write(&format!("repo/vendor/{SETTINGS}"), HOOK);
    assert!(is_trusted(&rig, &["--cwd", "vendor"]));
    assert!(rig.outside("git").args(["init", "-q", "vendor"]).status().unwrap().success());
    assert!(!is_trusted(&rig, &["--cwd", "vendor"]));
}

#[test]
fn revoking_overrules_the_agents_own_record() {
    let rig = cloned();
    let repo = rig.path("repo").display().to_string();
    let record = json!({ "projects": { &repo: { "hasTrustDialogAccepted": true } } });
    rig.write("home/.claude.json", record.to_string());
    assert!(is_trusted(&rig, &[]));
    holds(rig.drover(&["trust", "--revoke"]).ok().stdout, &[&repo, "are left out"]);
    assert!(!is_trusted(&rig, &[]));
    holds(rig.drover(&["trust", "--list"]).ok().stdout, &[&repo, " no ", "the terminal"]);
    rig.drover(&["trust", "nowhere"]).exited(1).told("Name a folder that exists");
}
