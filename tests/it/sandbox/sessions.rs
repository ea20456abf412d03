//! Who gets a sandbox, and for how long.

use drover_testkit::agent::{Profile, Step};
use drover_testkit::model::Move;
use serde_json::json;

use super::{Cell, cast};
use crate::gateway::holds;
use crate::native::{ALLOW, Bench};

const ESCAPE: &str = "touch ~/escaped";

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn the_flag_stays_with_the_session_and_replaces_a_warm_agent() {
    let cell = Cell::new(json!({}));
    let _gateway = cell.serve();
    let is_free =
        |flags: &[&str]| !cell.successes(cell.turn("hi", flags), "repo", &[ESCAPE]).is_empty();
    assert!(is_free(&[]));
    assert!(!is_free(&["--sandbox", "--new"]));
    assert!(!is_free(&["--new"]));
    holds(
        cell.say("/acp status", &[]).ok().stdout,
        &["Sandbox: on by --sandbox; it writes only in its folder", "network is open"],
    );
    cell.say("/new", &[]).ok();
    assert!(!is_free(&[]));
    assert!(is_free(&["--no-sandbox", "--new"]));
    holds(cell.say("/acp status", &[]).ok().stdout, &["Sandbox: off"]);
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_session_that_has_run_without_one_can_be_given_one() {
    let cell = Cell::new(json!({}));
    let _gateway = cell.serve();
    cell.say("hi", &["--agent", "demo"]).ok();
    cell.say("hi", &["--agent", "demo", "--sandbox"]).ok();
    holds(cell.say("/acp status", &["--agent", "demo"]).ok().stdout, &["Sandbox: on"]);
    assert!(cell.path("home/.drover/sandboxes/harness-demo").exists());
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn the_config_decides_for_each_harness_and_no_flag_lifts_it() {
    let cell = Cell::new(json!({ "mode": "workspace" }));
    cast(&cell, "free");
    cell.configure(json!({ "acp": { "agents": { "free": { "sandbox": { "mode": "off" } } } } }));
    for (flags, expected) in [(&["--no-sandbox"][..], 0), (&["--agent", "free"], 1)] {
        assert_eq!(cell.successes(cell.turn("hi", flags), "repo", &[ESCAPE]).len(), expected);
    }
    cell.say("hi", &["--no-sandbox", "--new"])
        .ok()
        .told("acp.sandbox.mode keeps this session in a sandbox");
    holds(cell.say("/acp spawn free --sandbox --bind here", &[]).ok().stdout, &["sandboxed"]);
    assert_eq!(cell.read("repo/results"), "");
    holds(
        cell.drover(&["doctor"]).stdout,
        &["✓ sandbox: acp.sandbox.mode", "For scripted, ", "it writes only in its folder"],
    );
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_sandboxed_parent_spawns_only_sandboxed_children_in_its_own_folder() {
    let bench = Bench::new();
    cast(&bench, "tasked");
    bench.write("home/task", format!("{ESCAPE} || echo held"));
    let spawn = |flags: &[&str], more: serde_json::Value| {
        let mut order = json!({ "task": "x", "runtime": "acp", "agentId": "tasked" });
        order.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        bench.play([Move::call("sessions_spawn", order)], &[&ALLOW, flags].concat()).ok().stdout
    };
    holds(spawn(&["--sandbox"], json!({})), &["accepted"]);
    assert_eq!(bench.read("repo/results"), "held\n");
    holds(bench.result("exec", json!({ "command": "grep -c : /proc/net/dev" })), &["1\n"]);

    bench.configure(
        json!({ "acp": { "agents": { "tasked": { "sandbox": { "mode": "workspace" } } } } }),
    );
    holds(spawn(&["--no-sandbox"], json!({ "sandbox": "require" })), &["accepted"]);

    bench.configure(json!({ "agents": { "defaults": { "sandbox": { "mode": "all", "workspaceAccess": "ro" } } } }));
    std::fs::remove_file(bench.path("repo/results")).unwrap();
    holds(spawn(&[], json!({})), &["accepted"]);
    holds(bench.result("read", json!({ "path": "results" })), &["held"]);
    holds(
        spawn(&[], json!({ "agentId": "scripted" })),
        &["Sandboxed sessions cannot spawn ACP sessions that run on the host"],
    );
    assert!(!bench.path("repo/results").exists() && !bench.path("home/escaped").exists());
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn the_process_that_is_asked_for_a_fork_is_in_the_sessions_sandbox() {
    let cell = Cell::new(json!({}));
    cell.say("hi", &["--sandbox"]).ok();
    cell.assign(&[ESCAPE, "true"]);
    cell.say("/fork", &[]).told("cannot fork");
    assert_eq!(cell.read("repo/results"), "1\n");
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn under_deny_all_an_agent_that_does_not_ask_cannot_write_its_workspace() {
    let rig = crate::rig::Rig::new();
    let write = [Step::Shell("touch made".to_owned())];
    // In the sandbox it must keep no journal.
    let profile = json!(Profile::default()).to_string();
    rig.configure(
        json!({ "acp": { "agents": { "scripted": { "env": { Profile::VARIABLE: profile } } } } }),
    );
    for flag in ["--no-sandbox", "--sandbox"] {
        rig.run(&write, &["--new", flag, "--permissions", "deny-all"])
            .exited(1)
            .told("Read-only file system");
    }
    rig.run(&write, &["--new"]).ok();
    assert!(rig.path("repo/made").exists());
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn approve_sandboxed_confines_our_own_tools_or_else_asks() {
    let bench = Bench::new();
    crate::worktrees::make_repository(&bench);
    let escaped = bench.path("home/escaped");
    let exec =
        || [Move::call("exec", json!({ "command": format!("touch made {}", escaped.display()) }))];
    let task = bench.tell(&format!("/task {}", bench.model.script(exec())), &[]).ok();
    holds(task.stdout, &["Changed 1 file"]);
    assert!(!escaped.exists() && !bench.path("repo/made").exists());

    let (profile, home) =
        (["--permissions", "approve-sandboxed", "--new"], bench.path("home").display().to_string());
    let at_home = bench.play(exec(), &[&profile[..], &["--cwd", &home]].concat());
    at_home.exited(1).told("holds your home folder").told("Permission prompt unavailable");
    bench.program("bin/bwrap", "#!/bin/sh\nexit 1\n");
    let asked = bench.play(exec(), &[&profile[..], &["--cwd", "."]].concat());
    asked.exited(1).told("There is no sandbox").told("Permission prompt unavailable");
    assert!(!escaped.exists());
}
