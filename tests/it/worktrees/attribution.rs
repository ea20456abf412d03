//! Undo takes back what the turn did, and nothing that the user or git did beside it.

use drover_testkit::agent::Step;

use super::{Project, step};
use crate::gateway::holds;
use crate::rig::failure;

#[test]
fn an_undo_that_finds_nothing_to_do_says_so_and_uses_no_turn_up() {
    let project = Project::new();
    project.edit("echo earlier >b", &[]);
    project.edit("echo one >a", &[]);
    project.shell("git stash -q");
    failure(project.act("undo --json"), &["Nothing was undone", "Already as before the turn: a"]);
    failure(project.act("redo --json"), &["nothing to redo"]);
    project.shell("git stash pop -q");
    holds(project.act("undo").ok().stdout, &["1 file: a"]);
    assert_eq!(project.shell("cat a b"), "a\nearlier\n");
}

#[test]
fn what_a_checkout_or_a_stash_wrote_during_the_turn_is_named_and_left() {
    for (preparation, meanwhile) in [
        (
            "git checkout -qb other; echo mine >b; echo mine >new; git add -A; git commit -qm x; git checkout -q main",
            "git checkout -q other",
        ),
        ("echo mine >b; echo mine >new; git stash -qu", "git stash pop -q"),
        (
            "git checkout -qb other; echo mine >b; echo mine >new; git add -A; git commit -qm x; git checkout -q main; git config core.logAllRefUpdates false; rm -r .git/logs",
            "git merge -q other",
        ),
    ] {
        let project = Project::new();
        project.shell(preparation);
        project.edit_beside(&[step("echo one >a")], meanwhile).told("Changed 1 file");
        project.act("diff").ok().told("not shown: b, new");
        holds(
            project.act("undo").ok().stdout,
            &["1 file: a", "during the turn, and so left alone: b, new"],
        );
        assert_eq!(project.shell("cat a b new"), "a\nmine\nmine\n", "{meanwhile}");
        project.act("redo").ok();
        holds(project.act("undo --force").ok().stdout, &["3 files"]);
    }
}

#[test]
fn an_agent_that_only_edits_has_changed_only_what_it_reported() {
    let project = Project::new();
    let edit = Step::write(project.path("repo/a").to_str().unwrap());
    project.edit_beside(&[edit], "echo mine >b").told("Changed 1 file");
    assert_eq!(project.edit_beside(&[], "echo mine >>b").stderr, "");
    holds(project.act("undo").ok().stdout, &["1 file: a", "reported, and so left alone: b"]);
    assert_eq!(project.shell("cat a b"), "a\nmine\nmine\n");
}

#[test]
fn what_was_written_or_deleted_long_after_a_crash_is_the_users() {
    let project = Project::new();
    project.shell("mkdir deep; echo x >deep/old");
    project.crash_after("echo half >a");
    project.shell("echo mine >b; rm deep/old");
    holds(
        project.act("undo").ok().stdout,
        &["1 file: a", "left alone: b", "cut off, and so left alone: deep/old"],
    );
    assert_eq!(project.shell("cat a b; ls deep"), "a\nmine\n");
    project.act("redo").ok();
    // The agent may have deleted it, and the user only have added another file to its folder.
    holds(project.act("undo --force").ok().stdout, &["2 files: a, deep/old", "left alone: b"]);
}

#[test]
fn a_denied_call_or_an_edit_elsewhere_claims_no_file_of_the_users() {
    let project = Project::new();
    project.edit("echo earlier >c", &[]);
    let elsewhere = Step::write(project.path("home/a").to_str().unwrap());
    assert_eq!(project.edit_beside(&[elsewhere], "echo mine >a").stderr, "");
    let (gate, open) = project.gate();
    let steps = [Step::ask(serde_json::json!({ "title": "make", "kind": "execute" })), gate];
    let run = project.start(&steps, &["--permissions", "deny-all"]);
    run.expect_out("reject");
    project.shell("echo mine >b");
    open();
    assert!(!run.finish().ok().stderr.contains("Changed"));
    holds(project.act("undo").ok().stdout, &["1 file: c"]);
}

#[test]
fn a_merge_that_stops_at_a_conflict_during_the_turn_is_left() {
    let project = Project::new();
    project.shell("git checkout -qb other; echo theirs | tee a >b; git commit -qam x; git checkout -q main; echo ours >a; git commit -qam y");
    project.edit_beside(&[step("echo one >z")], "! git merge -q other").told("Changed 1 file");
    holds(project.act("undo").ok().stdout, &["1 file: z", "left alone: a, b"]);
}

#[test]
fn a_version_that_only_the_index_had_stays_staged_and_a_locked_index_uses_nothing_up() {
    let project = Project::new();
    project.shell("git checkout -q --detach; echo staged >b; git add b; echo later >b");
    project.edit("echo one >a; git add a; git commit -qm 'fix the commit hook'", &[]);
    project.act("undo --file a").ok();
    for (verb, count) in [("undo", "1"), ("redo", "2"), ("undo", "1")] {
        project.shell("touch .git/index.lock");
        failure(project.act(&format!("{verb} --json")), &["has changed nothing", "index.lock"]);
        project.shell("rm .git/index.lock");
        project.act(verb).ok();
        let state = project.shell("git rev-list --count HEAD; git show :b; cat a b");
        assert_eq!(state, format!("{count}\nstaged\na\nlater\n"));
    }
}

#[test]
fn the_turns_commits_go_with_it_and_come_back() {
    let project = Project::new();
    project.shell("echo mine >c; git add c; echo mine >>b");
    let state = || project.shell("git log --format=%s; git status --short");
    let before = state();
    project.edit(
        "echo one >a; git commit -qm one a; echo two >d; git add d; git commit -qm two d",
        &[],
    );
    let (after, head) = (state(), project.shell("git rev-parse HEAD"));
    holds(project.act("undo").ok().stdout, &["2 files: a, d", "Took 2 commits off the branch"]);
    assert_eq!(state(), before);
    holds(project.act("redo").ok().stdout, &["Put 2 commits back"]);
    assert_eq!((state(), project.shell("git rev-parse HEAD")), (after.clone(), head));

    project.edit("git commit -qam 'only a commit'", &[]);
    holds(project.act("undo").ok().stdout, &["No file has changed", "Took 1 commit"]);
    assert_eq!(project.shell("git log --format=%s; cat b c"), "two\none\nfirst\nb\nmine\nmine\n");
    project.say("go on", &[]).ok();
    holds(project.prompts().last().unwrap(), &["The branch has lost 1 commit"]);
}

#[test]
fn a_commit_stays_if_it_is_pushed_built_upon_or_the_users() {
    let commit = "echo one >a; git commit -qam one";
    for (agents, meanwhile, afterwards, why) in [
        (
            commit,
            "",
            "git init -q --bare ~/far; git remote add far ~/far; git push -q far main",
            "pushed",
        ),
        (commit, "", "git commit -q --allow-empty -m mine", "has moved on"),
        (commit, "git commit -q --allow-empty -m mine", "", "more than the agent's own"),
        ("echo one >a", "git commit -qam mine", "", "more than the agent's own"),
        (
            "echo one >a; git log | grep commit",
            "git commit -qam mine",
            "",
            "more than the agent's own",
        ),
        (&format!("{commit}; git init -q --bare ~/far; git push -q ~/far main"), "", "", "pushed"),
        (commit, "", "git init -q --bare ~/far; git push -qu ~/far main", "pushed"),
    ] {
        let project = Project::new();
        project.edit_beside(&[step(agents)], meanwhile);
        project.shell(afterwards);
        let git = project.git_files();
        holds(project.act("undo").ok().stdout, &["1 file: a", "Commits and branches stay", why]);
        assert!(project.git_files() == git && project.read("repo/a") == "a\n", "{why}");
    }
}

#[test]
fn the_edits_of_an_agent_that_has_never_reported_a_tool_are_in_doubt() {
    let project = Project::new();
    project.run(&[Step::SilentShell("echo perhaps >a".into())], &[]).ok();
    failure(project.act("undo --json"), &["reported, and so left alone: a", "--force"]);
    holds(project.act("undo --force").ok().stdout, &["1 file: a"]);
}
