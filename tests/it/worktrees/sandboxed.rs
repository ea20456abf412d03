//! Our own git runs outside the sandbox, on what an agent has left inside it.

use drover_testkit::agent::Step;
use serde_json::json;

use super::{Project, in_worktree, step};
use crate::gateway::holds;
use crate::rig::{Rig, scripted_agent};

/// As `opencode` too, whose settings files get stand-ins. A journal would hold another namespace's pids.
fn confined(hide: &[&str]) -> Project {
    let (project, agent) =
        (Project::on(Rig::bare()), json!({ "command": scripted_agent(), "args": [] }));
    project.configure(json!({ "acp": {
        "agents": { "scripted": agent, "opencode": agent }, "sandbox": { "hide": hide },
    } }));
    project
}

fn flags(key: &str) -> [&str; 4] {
    ["--sandbox", "--worktree", "--session-key", key]
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn two_sandboxed_agents_commit_undo_and_merge_side_by_side() {
    let project = confined(&[]);
    let gateway = project.serve();
    let pipe = |key| format!("{}/pipe.log", project.worktree(key, "path"));
    let work = [
        step("echo one >a; git commit -qam one; mkfifo pipe.log"),
        Step::say("held"),
        Step::Await("pipe.log".into()),
        step("echo more >>a; git commit -qam more"),
    ];
    let first = project.start(&work, &flags("one"));
    first.expect_out("held");

    let escape = format!("if echo x >{}; then exit 1; fi", project.path("repo/a").display());
    project.edit(&format!("{escape}; echo two >b; git commit -qam two"), &flags("two"));
    project.edit("echo wrong >c", &flags("two")).told("Changed 1 file");
    holds(project.undo_and_tell(&flags("two")), &["1 file: c"]);
    project.merge("two").ok();
    holds(project.say("/acp close", &flags("two")).ok().stdout, &["was removed"]);
    project.say("hi", &flags("three")).ok();

    std::fs::write(pipe("one"), "").unwrap();
    first.finish().ok().told("Changed 1 file (+2 -1)");
    project.merge("one").ok();
    project.edit("git commit -q --allow-empty -m alive", &flags("one"));
    drop(gateway);
    assert_eq!(
        project.shell("cat a b; git status --short; ls; test ! -e .git/commondir"),
        "one\nmore\ntwo\na\nb\n"
    );
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn stand_ins_are_neither_counted_nor_undone_nor_merged() {
    let project = confined(&[]);
    project.shell(
        "mkdir deep; touch deep/file; echo '!*.json' >>.gitignore; git add -A; git commit -qm deep",
    );
    let gateway = project.serve();
    let (gate, open) = project.gate();
    let beside = project.start(
        &[Step::say("held"), gate, step("echo x >deep/.opencode/x")],
        &["--session-key", "beside"],
    );
    beside.expect_out("held");
    // The scripted agent writes without asking, which OpenCode does only under this profile.
    let opencode = ["--agent", "opencode", "--permissions", "approve-all"];
    let deep = [&opencode[..], &["--sandbox", "--cwd", "deep"]].concat();
    assert_eq!(project.edit("test -s opencode.json -a -d .git", &deep).stderr, "");
    open();
    beside.finish().ok().told("Changed 1 file");
    project.act("undo agent:scripted:beside").ok();
    project.edit("echo one >file", &deep).told("Changed 1 file");
    holds(project.undo_and_tell(&deep), &["1 file: deep/file"]);
    project.edit("test -s opencode.json -a -d .opencode -a -d .git", &deep);

    let away = [flags("k"), opencode].concat();
    project.edit("test -s opencode.json; echo one >a", &away).told("Changed 1 file");
    holds(project.say("/acp merge", &away).ok().stdout, &["1 file changed"]);
    holds(project.drover(&["worktrees"]).ok().stdout, &["nothing unmerged"]);
    drop(gateway);
    assert_eq!(project.shell("git ls-files; git status --short"), ".gitignore\na\nb\ndeep/file\n");
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn the_stand_in_for_a_repository_is_not_taken_for_one() {
    let project = confined(&[]);
    project.shell("rm -r .git");
    let _gateway = project.serve();
    assert_eq!(project.edit("test -d .git; echo one >a", &["--sandbox"]).stderr, "");
    project.act("undo").exited(1).told("not in a git repository");
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn what_is_hidden_is_not_copied_shown_or_merged() {
    let project = confined(&[".env", "keys"]);
    project.shell("mkdir keys; echo SECRET >keys/tracked.log; git add -f keys; git commit -qm keys; echo SECRET >.env; echo SECRET >keys/new");
    let (gateway, key) = (project.serve(), ["--sandbox", "--session-key", "home"]);
    let steps = [
        step("ln -s .env link; mkfifo pipe.log"),
        Step::say("held"),
        Step::Await("pipe.log".into()),
    ];
    let run = project.start(&steps, &key);
    run.expect_out("held");
    project.shell("echo SECRET2 | tee -a .env keys/new keys/tracked.log >pipe.log");
    run.finish().ok().told("Changed 1 file");
    assert!(!project.act("diff").ok().stdout.contains("SECRET"));
    project.act("undo").ok();
    assert_eq!(project.read("repo/.env"), "SECRET\nSECRET2\n");

    project.shell("git checkout -q keys");
    project.edit("test ! -e keys; echo one >a; echo planted >.env", &flags("k"));
    holds(project.merge("k").ok().stdout, &["1 file changed"]);
    project.edit("git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:a),keys/tracked.log; git commit -qm swap", &flags("k"));
    project.merge("k").exited(1).told("keys/tracked.log, which sandbox.hide keeps");
    drop(gateway);
    let copies = project.shell("for it in ~/.drover/checkpoints/*; do git --git-dir=$it cat-file --batch-all-objects --batch | tr -cd '[:print:]'; done; grep -r SECRET ~/.drover/worktrees || true");
    assert!(copies.contains("*.log") && !copies.contains("SECRET"), "{copies}");
}

/// Every program that git can be set to run, in the repository at hand.
fn plant(project: &Project) -> String {
    let alarm = project.program(
        "bin/alarm",
        &format!("#!/bin/sh\necho \"$0 $*\" >>{}\n", project.path("rang").display()),
    );
    format!(
        "for key in core.fsmonitor core.pager diff.external diff.x.textconv diff.x.command filter.x.clean filter.x.smudge merge.x.driver gpg.program
         do git config $key {alarm}; done
         for key in commit.gpgSign merge.verifySignatures merge.renormalize submodule.recurse; do git config $key true; done
         hooks=$(git rev-parse --git-path hooks); mkdir -p $hooks
         for hook in post-index-change reference-transaction post-checkout post-merge pre-commit pre-merge-commit pre-auto-gc
         do ln -s {alarm} $hooks/$hook; done",
        alarm = alarm.display()
    )
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn our_git_runs_nothing_that_an_agent_planted_in_a_nested_repository_or_submodule() {
    let project = confined(&[]);
    let nest = format!(
        "git init -q sub; cd sub; echo '* filter=x diff=x' >.gitattributes; echo x >file; git add -A; git commit -qm x; cd ..
         git config -f .gitmodules submodule.sub.path sub; git config -f .gitmodules submodule.sub.ignore none; git add -A; git commit -qm sub
         cd sub; {}; echo y >file; cp -a . ../loose",
        plant(&project)
    );
    let gateway = project.serve();
    project.shell("git clone -q . ~/clone");
    let clone = project.path("home/clone").display().to_string();
    for flags in [&["--sandbox", "--cwd", &clone][..], &flags("k")] {
        project.edit(&nest, flags).told("Changed 5 files");
        project.edit("echo z >sub/file", flags).told("Changed 1 file");
        project.say("/acp diff --all", flags).ok();
        project.undo_and_tell(flags);
    }
    project.edit("rm -rf loose; echo one >a", &flags("k"));
    project.merge("k").ok();
    holds(project.say("/acp close", &flags("k")).ok().stdout, &["is kept"]);
    project.drover(&["worktrees", "prune"]).ok();
    drop(gateway);
    assert!(!project.path("rang").exists(), "{}", project.read("rang"));
    project.shell(&format!(
        "cd {}; git status; test -s {}",
        project.worktree("k", "path"),
        project.path("rang").display()
    ));
}

/// The user's own hooks and filters may run scripts of the workspace, which an agent can edit.
#[test]
fn our_git_runs_nothing_that_the_repository_names() {
    let project = Project::new();
    project.shell("echo 'b filter=x\n* diff=x\na merge=x' >.gitattributes; git add -A; git commit -qm attributes");
    project.edit("echo one >c", &in_worktree("early"));
    project.shell(&format!("echo mine >a; git commit -qam mine; {}; touch b", plant(&project)));

    project.edit("echo x >b", &[]);
    project.act("diff").ok();
    project.act("undo").ok();
    project.merge("early").ok();
    project.edit("echo theirs >a", &in_worktree("early"));
    project.merge("early").exited(1).told("conflicts");
    project.edit("echo x >b", &in_worktree("late"));
    project.merge("late").exited(1).told("A git filter applies to b");
    project.say("hi", &in_worktree("idle")).ok();
    holds(project.say("/acp close", &in_worktree("idle")).ok().stdout, &["was removed"]);
    assert!(!project.path("rang").exists(), "{}", project.read("rang"));
    project.shell("git status; test -s ../rang");
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_link_planted_in_the_repository_stops_a_merge() {
    let project = confined(&[]);
    let victim = project.write("home/victim", "");
    let redirect = format!(
        "echo one >a; ln -sf {} $(git rev-parse --git-common-dir)/logs/HEAD",
        victim.display()
    );
    project.edit(&redirect, &flags("k"));
    project.merge("k").exited(1).told("logs/HEAD is a link");
    assert_eq!(project.read("home/victim"), "");
}
