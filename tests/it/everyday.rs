//! `drover run`, projects and sessions by name at the terminal.

use drover_testkit::Watched;
use drover_testkit::agent::{Step, script};
use serde_json::{Value, json};

use crate::gateway::holds;
use crate::rig::Rig;
use crate::worktrees::make_repository;

fn rig() -> Rig {
    let rig = Rig::new();
    rig.configure(json!({ "acp": { "defaultAgent": "scripted" } }));
    rig
}

fn projects(rig: &Rig) -> Vec<String> {
    let listed = rig.drover(&["projects", "--json"]).ok().json()["projects"].take();
    listed.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn run_works_in_this_folder_on_the_default_agent_and_adds_piped_input() {
    let rig = rig();
    rig.configure(json!({ "acp": { "cwd": rig.path("home") } }));
    let mut piped = Watched::piped(rig.command(&["run", "review", "this"]));
    piped.send("+ a line\n");
    assert_eq!(piped.finish().ok().stdout, "echo: review this\n\n+ a line\n");
    let report: Value = rig.drover(&["run", &script(&[Step::Report])]).ok().json();
    assert_eq!((&report["cwd"], rig.sessions().len()), (&json!(rig.path("repo")), 1));
    rig.drover(&["run"]).exited(2).told("drover run \"fix the test\"");
}

#[test]
fn agent_warns_of_input_that_it_has_not_read() {
    let rig = rig();
    let mut piped = Watched::piped(rig.turn("review this", &[]));
    piped.send("+ a line\n");
    piped.finish().ok().told("stdin was not read");
    assert_eq!(rig.say("hi", &[]).ok().stderr, "");
}

#[test]
fn a_gateways_agent_gets_the_callers_toolchain_and_passed_variables_for_one_run() {
    let rig = rig();
    let _gateway = rig.serve();
    let seen = |flags: &[&str]| {
        let mut turn = rig.turn(&script(&[Step::Report]), flags);
        turn.env("VIRTUAL_ENV", "/venv").env("MINE", "quince-secret");
        let env = Watched::piped(turn).finish().ok().json()["env"].take();
        (json!([env["VIRTUAL_ENV"], env["MINE"], env["OTHER"]]), rig.journal.pids().len())
    };
    assert_eq!([seen(&[]), seen(&[])], [(); 2].map(|()| (json!(["/venv", null, null]), 1)));
    rig.say("hi", &["--env", "KEY=medlar-secret"]).ok();
    assert_eq!(
        seen(&["--env", "MINE", "--env", "OTHER=a=b"]).0,
        json!(["/venv", "quince-secret", "a=b"])
    );
    assert_eq!(seen(&[]).0, json!(["/venv", null, null]));
    let stored: String = rig
        .database()
        .query_one("SELECT group_concat(request) FROM turns", [], |it| it.get(0))
        .unwrap();
    assert!(!stored.contains("-secret"));
    rig.say("hi", &["--env", "UNSET"]).exited(2).told("no such variable");
    rig.say("hi", &["--env", "=a"]).exited(1).told("needs a name");
}

#[test]
fn a_near_miss_gets_a_suggestion() {
    let rig = rig();
    rig.drover(&["fix it"]).exited(2).told("drover run");
    rig.drover(&["agent", "-m", "hi"]).exited(2).told("drover run");
    rig.say("hi", &["--agent", "cluade"]).exited(1).told("Did you mean claude?");
    holds(rig.drover(&["--help"]).ok().stdout, &["Work:\n  run ", "Set up:", "  completions "]);
}

#[test]
fn diff_undo_and_redo_stand_by_themselves() {
    let rig = rig();
    make_repository(&rig);
    rig.drover(&["run", &script(&[Step::Shell("echo new >made".into())])]).ok();
    holds(rig.drover(&["diff"]).ok().stdout, &["+new"]);
    rig.drover(&["undo"]).ok();
    assert!(!rig.path("repo/made").exists());
    rig.drover(&["redo", "repo"]).ok();
    assert!(rig.path("repo/made").exists());
}

#[test]
fn projects_come_from_roots_entries_and_sessions_whatever_else_lies_there() {
    let rig = rig();
    for path in
        ["shop", "shop/vendored", "a/b/deep", "a/b/c/too-deep", ".hidden", "node_modules/it"]
    {
        rig.write(&format!("code/{path}/.git"), "");
    }
    std::os::unix::fs::symlink(rig.path("code"), rig.path("code/a/loop")).unwrap();
    rig.write("notes/a", "");
    rig.drover(&["projects", "add", "--root", "../code"]).ok();
    rig.drover(&["projects", "add", "../notes", "--name", "My notes"]).ok();
    rig.say("hi", &[]).ok();
    assert_eq!(projects(&rig), ["repo", "My notes", "deep", "shop"]);

    rig.drover(&["projects", "add", "../gone"]).exited(1).told("is no folder");
    rig.drover(&["projects", "remove", "shop"]).exited(1).told("projects.roots");
    rig.drover(&["projects", "remove", "my notes"]).ok();
    assert_eq!(projects(&rig), ["repo", "deep", "shop"]);
}

#[test]
fn a_script_names_a_project_in_whole() {
    let rig = rig();
    rig.write("code/express/.git", "");
    rig.configure(json!({ "projects": { "roots": [rig.path("code")] } }));
    assert_eq!(rig.report(&["--cwd", "express"])["cwd"], json!(rig.path("code/express")));
    for name in ["expr", "exprses", "../code/expres"] {
        rig.say("hi", &["--cwd", name]).exited(1).told("Did you mean express?");
    }
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn a_session_is_renamed_closed_and_found_by_the_start_of_its_label() {
    let rig = rig();
    let _gateway = rig.serve();
    for (key, label) in [("one", "login bug"), ("two", "login page")] {
        rig.say(key, &["--session-key", key]).ok();
        rig.drover(&["sessions", "rename", key, label]).ok();
    }
    rig.drover(&["sessions", "rename", "one", "Login Page"]).exited(1).told("is taken");
    let close = |name| Watched::at_terminal(rig.command(&["sessions", "close", name])).finish();
    holds(close("login").exited(1).stdout, &["login bug", "login page"]);
    // A script gives a whole name.
    rig.drover(&["sessions", "close", "login b"]).exited(1).told("Unable to resolve");
    assert_eq!(rig.sessions().len(), 2);
    close("login b").ok();
    rig.say("hi", &["--session-key", "one-more"]).ok();
    close("agent:scripted:one").exited(1);
    close("one-more").ok();
    assert_eq!(rig.sessions().len(), 1);
    holds(rig.drover(&["sessions", "show", "login bug"]).ok().stdout, &["echo: one"]);
}

#[test]
fn search_takes_no_syntax_and_covers_what_the_first_release_stored() {
    let rig = rig();
    rig.say("Größe of the naïve parser", &["--session-key", "old"]).ok();
    rig.downgrade_to_format_6();
    rig.say("another parser", &["--session-key", "new"]).ok();
    let found = |words: &str| {
        let found = rig.drover(&["sessions", "search", "--json", "--", words]).ok().json();
        found["found"].as_array().unwrap().len()
    };
    assert_eq!(["PARS", "naive GRÖßE", "naive another"].map(found), [2, 1, 0]);
    for syntax in ["naive OR another", "\"", "*", "reply:parser", "parser NOT", "NEAR(a b)", "^"] {
        assert_eq!(found(syntax), 0, "{syntax}");
    }
    assert_eq!(["-parser", "(parser", "parser\""].map(found), [2; 3]);

    rig.configure(json!({ "session": { "retention": { "maxTurns": 1 } } }));
    rig.drover(&["sessions", "cleanup"]).ok();
    assert_eq!(found("naive"), 0);
}

#[test]
fn a_reason_that_is_typed_with_a_denial_is_the_next_message() {
    let rig = rig();
    let mut terminal = Watched::at_terminal(rig.command(&["run", &script(&[Step::write("a")])]));
    terminal.expect_out("Allow?");
    terminal.send("No, use Yarn\n");
    terminal.expect_out("echo: I have denied that: use Yarn");
    terminal.finish().ok();
    assert_eq!(
        (rig.prompts().len(), rig.sessions().len(), rig.path("repo/a").exists()),
        (2, 1, false)
    );
}

#[test]
fn the_filters_of_tasks_need_no_subcommand() {
    let listed = Rig::new().drover(&["tasks", "--runtime", "acp", "--status", "running", "--json"]);
    assert_eq!(listed.ok().json()["count"], 0);
}
