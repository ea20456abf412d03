use std::time::SystemTime;

use drover_testkit::agent::{Step, script};
use rustix::process::Signal;
use serde_json::json;

use super::{Project, step};
use crate::gateway::holds;
use crate::rig::{Rig, failure};

#[test]
fn a_turn_counts_its_changes_and_diff_shows_them_or_the_sessions() {
    let project = Project::new();
    project.shell("echo mine >>b");
    assert_eq!(project.say("hi", &[]).ok().stderr, "");
    assert_eq!(project.act("diff").ok().told("No turn has changed a file").stdout, "");
    project
        .edit("echo one >a; echo new >c; echo noise >build.log", &[])
        .told("Changed 2 files (+2 -1).");
    project.shell("echo mine >>b");
    project.edit("echo two >>c", &[]).told("Changed 1 file (+1 -0).");
    project.say("hi", &[]).ok();

    let last = project.act("diff").ok().told("c +1 -0").stdout;
    assert!(last.ends_with(" new\n+two\n") && !last.contains("+one"), "{last}");
    holds(project.say("/acp diff --all", &[]).ok().stdout, &["Changed 2 files (+3 -1).", "+one"]);
    holds(
        project
            .act(&format!("show {}", project.sessions()[0]["key"].as_str().unwrap()))
            .ok()
            .stdout,
        &["Changed 1 file"],
    );
    project.write("patch", project.act("diff --all").ok().stdout);
    assert_eq!(
        project.shell("git apply -R ../patch; git status --short; cat build.log"),
        " M b\nnoise\n"
    );
}

#[test]
fn the_agent_is_told_of_an_undo_once_and_not_of_one_that_was_reversed() {
    let project = Project::new();
    let gateway = project.serve();
    project.edit("echo one >a", &[]);
    holds(project.say("/acp undo", &[]).ok().stdout, &["1 file: a", "/redo reverses"]);
    holds(project.say("/acp redo", &[]).ok().stdout, &["Redid"]);
    project.say("first", &[]).ok();
    project.act("undo").ok();
    for message in ["/review", "second", "third"] {
        project.say(message, &[]).ok();
    }
    project.act("redo").ok();
    project.say("fourth", &[]).ok();
    drop(gateway);

    let prompts = project.prompts();
    assert_eq!([&prompts[1], &prompts[2], &prompts[4]], ["first", "/review", "third"]);
    holds(&prompts[3], &["The user has undone", "Files affected: a.", "]\n\nsecond"]);
    holds(&prompts[5], &["The user has put back", "]\n\nfourth"]);
    assert!(project.transcript().iter().any(|it| it["content"] == "second"));
}

#[test]
fn there_is_an_end_to_undo_and_a_new_change_ends_redo() {
    let project = Project::new();
    failure(project.act("undo --json"), &["No session works in"]);
    project.edit("echo one >a", &[]);
    failure(project.act("redo --json"), &["nothing to redo"]);
    project.undo_and_tell(&[]);
    failure(project.act("undo --json"), &["nothing to undo"]);
    project.edit("echo two >b", &[]);
    failure(project.act("redo --json"), &["nothing to redo"]);
    project.say("/acp undo --hard", &[]).exited(1).told("Cannot read --hard");
}

#[test]
fn what_git_ignores_is_never_undone_though_the_rules_change() {
    let project = Project::new();
    project.shell("echo mine >old.log; echo kept >tracked.log; git add -f tracked.log; echo env >>.git/info/exclude");
    project.shell("mkdir -p ~/.config/git; echo '*.swp' >~/.config/git/ignore");
    let before = project.tree();
    project
        .edit("echo b >.gitignore; echo x >b; echo x >tracked.log; echo x >env; echo x >a.swp", &[])
        .told("Changed 3 files");
    project.act("undo").ok();
    project.shell("rm env a.swp");
    assert_eq!(project.tree(), before);
}

#[test]
fn a_file_that_is_tracked_though_ignored_is_recorded_again_once_it_is_back() {
    let project = Project::new();
    project.shell("mkdir out; echo out/ >>.gitignore; echo x | tee x.log >out/kept; git add -f x.log out/kept");
    project.edit("rm x.log out/kept", &[]);
    for verb in ["undo", "redo", "undo"] {
        holds(project.act(verb).ok().stdout, &["2 files"]);
    }
    project.say("go on", &[]).ok();
    project.edit("echo y | tee x.log >out/kept", &[]).told("Changed 2 files");
}

#[test]
fn a_session_in_a_subfolder_undoes_only_there() {
    let project = Project::new();
    project.shell("mkdir deep");
    project
        .edit("echo one >c; echo one >../a", &["--cwd", "deep", "--session-key", "k"])
        .told("Changed 1 file");
    holds(project.act("undo agent:scripted:k").ok().stdout, &["deep/c"]);
    assert_eq!(project.shell("cat a; ls deep"), "one\n");
}

#[test]
fn a_running_turn_holds_undo_back_and_another_sessions_work_is_spared() {
    let project = Project::new();
    let (gate, open) = project.gate();
    let slow =
        project.start(&[step("echo slow >a"), Step::say("held"), gate], &["--session-key", "slow"]);
    slow.expect_out("held");
    project.edit("echo quick >b", &["--session-key", "quick"]);
    failure(project.act("undo agent:scripted:quick --json"), &["agent:scripted:slow is running"]);
    open();
    slow.finish().ok();

    holds(
        project.act("undo agent:scripted:slow").ok().stdout,
        &["another session's work, and so left alone: b"],
    );
    assert_eq!(project.shell("cat a b"), "a\nquick\n");
    project.act("redo agent:scripted:slow").ok();
    project.act("undo agent:scripted:slow --force").ok();
    assert_eq!(project.shell("cat a b"), "a\nb\n");
}

#[test]
fn a_turn_that_was_cancelled_or_killed_can_be_undone() {
    let project = Project::new();
    for (signal, key) in [(Signal::INT, "cancelled"), (Signal::KILL, "killed")] {
        let steps = [step("echo half >a; echo half >b"), Step::say("held"), Step::AwaitCancel];
        let run = project.start(&steps, &["--session-key", key]);
        run.expect_out("held");
        run.signal(signal);
        run.finish();
        // It waits until the dead run's agent has let go of the session.
        project.say("hi", &["--session-key", key]).ok();
        project.act(&format!("undo agent:scripted:{key}")).ok();
        assert_eq!(project.shell("cat a b"), "a\nb\n", "{key}");
    }
}

#[test]
fn outside_git_it_is_unavailable_and_git_is_never_started() {
    let rig = Rig::new();
    rig.program("bin/git", &format!("#!/bin/sh\n: >{}\n", rig.path("started").display()));
    assert_eq!(rig.run(&[step("echo one >a"), Step::say("Done.")], &[]).ok().stderr, "");
    for verb in ["diff", "undo", "redo"] {
        failure(
            rig.drover(&["sessions", verb, "--json"]),
            &["unavailable", "not in a git repository"],
        );
        rig.say(&format!("/acp {verb}"), &[]).exited(1).told("unavailable");
    }
    rig.refusal(&["--worktree", "--new"], &["not in a git repository", "git init"]);
    assert!(!rig.path("started").exists() && !rig.path("home/.drover/checkpoints").exists());
}

#[test]
fn a_repository_can_turn_checkpoints_off_and_on_again() {
    let project = Project::new();
    project.shell("git config drover.checkpoints false");
    assert_eq!(project.edit("echo one >a", &[]).stderr, "");
    failure(project.act("undo --json"), &["drover.checkpoints"]);
    project.shell("git config --unset drover.checkpoints");
    project.edit("echo two >a", &[]).told("Changed 1 file");
}

#[test]
fn old_checkpoints_are_pruned_with_their_content() {
    let project = Project::new();
    project.edit("echo old >a", &["--run-id", "old"]);
    project.edit("echo middle >a", &[]);
    project.edit("echo recent >a", &[]);
    let vault = project.snapshot_repos().remove(0);
    let has_first_version = || {
        let line = format!(
            "git --git-dir={} cat-file -e $(git rev-parse HEAD:a) && echo yes || true",
            vault.display()
        );
        project.shell(&line) == "yes\n"
    };
    assert!(has_first_version());
    let db = rusqlite::Connection::open(project.path("home/.drover/drover.db")).unwrap();
    db.execute(
        "UPDATE checkpoints SET alive_at = 0 WHERE turn = (SELECT min(turn) FROM checkpoints)",
        [],
    )
    .unwrap();
    std::fs::File::open(vault.join("pruned"))
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();

    project.say("hi", &[]).ok();
    assert!(!has_first_version());
    project.act("undo").ok();
    project.act("undo").ok();
    failure(project.act("undo --json"), &["nothing to undo"]);
    assert_eq!(project.read("repo/a"), "old\n");
    let gateway = project.serve();
    let params = json!({ "sessionKey": project.sessions()[0]["key"], "runId": "old" });
    holds(gateway.link().refusal("sessions.diff", params), &["no longer kept"]);
}

#[test]
fn only_the_owner_sees_or_undoes_changes() {
    let project = Project::new();
    project.configure(json!({ "acp": { "cwd": project.path("repo") } }));
    let (gateway, key) = (project.serve(), "agent:scripted:chat");
    gateway.link().ask(key, &script(&[step("echo one >a")]));
    let mut guest = crate::gateway::guest(&project, &gateway);
    for verb in ["diff", "undo", "redo", "merge"] {
        holds(guest.rebuff(key, &format!("/acp {verb}")), &["owner"]);
    }
    holds(guest.rebuff(key, "/rewind"), &["owner"]);
    assert_eq!(guest.refusal("sessions.diff", json!({ "sessionKey": key }))["code"], "FORBIDDEN");
    let diff = gateway.link().call("sessions.diff", json!({ "sessionKey": key }));
    assert_eq!(diff["diff"]["files"], json!([{ "path": "a", "insertions": 1, "deletions": 1 }]));
}
