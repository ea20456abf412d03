use std::path::Path;

use drover_testkit::agent::{Step, script};
use serde_json::json;

use super::{Project, in_worktree, step, tree};
use crate::gateway::holds;

#[test]
fn two_agents_change_one_repository_at_once_and_both_branches_merge() {
    let project = Project::new();
    project
        .shell("echo stashed >a; git stash -q; echo mine >notes; git add notes; echo more >>notes");
    let before = project.tree();
    let (gate, open) = project.gate();
    let first = project.start(
        &[step("echo one >a"), Step::say("held"), gate, step("git commit -qam one")],
        &in_worktree("one"),
    );
    first.expect_out("held");
    project.edit("grep -qx a a; test ! -e notes; echo two >b; echo new >c", &in_worktree("two"));
    project.merge("one").exited(1).told("is running");
    open();
    first.finish().ok().told("Changed 1 file");
    assert_eq!(project.tree(), before);

    holds(
        project.say("/acp merge", &["--session-key", "one"]).ok().stdout,
        &["into main", "1 file changed"],
    );
    holds(project.merge("two").ok().stdout, &["2 files changed", "got a commit first"]);
    holds(project.merge("two").ok().stdout, &["nothing to merge"]);
    assert_eq!(
        project
            .shell("cat a b c; git status --short; git stash list | wc -l; git fsck --no-dangling"),
        "one\ntwo\nnew\nAM notes\n1\n"
    );
    project.edit("test -z \"$(git status --short)\"; echo again >b", &["--session-key", "two"]);
    project.merge("two").ok();
    assert_eq!(project.read("repo/b"), "again\n");
}

#[test]
fn a_merge_that_cannot_be_made_changes_nothing() {
    let project = Project::new();
    project.edit("echo one >a; git commit -qam one; echo one >b; echo one >c", &in_worktree("k"));
    let own = project.worktree("k", "path");
    let state = || {
        let mut git = project.git_files();
        git.retain(|path, _| !path.starts_with("objects") && !path.ends_with("ORIG_HEAD"));
        (project.tree(), tree(Path::new(&own)), git)
    };
    for (obstacle, words, removal) in [
        ("echo mine >b", "overwrite uncommitted work", "git checkout -q b"),
        ("echo mine >c", "overwrite uncommitted work", "rm c"),
        ("git checkout -qb other", "no longer on main", "git checkout -q main"),
        ("touch .git/index.lock", "index.lock", "rm .git/index.lock"),
        ("echo mine >a; git commit -qam mine", "It conflicts with main in a.", ""),
    ] {
        project.shell(obstacle);
        let before = state();
        project.merge("k").exited(1).told("was not merged").told(words);
        assert!(state() == before, "{obstacle}");
        project.shell(removal);
    }
    project.edit("git merge -q -X ours main", &in_worktree("k"));
    project.merge("k").ok();
    assert_eq!(project.shell("cat a b c; git status --short"), "one\none\none\n");
}

#[test]
fn closing_and_pruning_never_delete_unmerged_work() {
    let project = Project::new();
    let works = [
        ("committed", "echo x >one; git add one; git commit -qm one"),
        ("changed", "echo x >a"),
        ("untracked", "echo x >two"),
        (
            "detached",
            "git checkout -q --detach; echo x >three; git add three; git commit -qm three",
        ),
        ("unwatched", "git update-index --assume-unchanged b; echo x >b"),
    ];
    for (key, work) in works {
        project.edit(work, &in_worktree(key));
        holds(
            project.say("/acp close", &["--session-key", key]).ok().stdout,
            &["Its worktree is kept"],
        );
    }
    project.edit("echo noise >build.log", &in_worktree("idle"));
    project.say("hi", &in_worktree("open")).ok();
    holds(project.say("/acp close", &["--session-key", "idle"]).ok().stdout, &["was removed"]);
    let pruned = || project.drover(&["worktrees", "prune"]).ok().stdout;
    assert_eq!(pruned().matches("Kept").count(), 6);
    holds(
        project.drover(&["worktrees", "list"]).ok().stdout,
        &["1 unmerged commit", "1 uncommitted file"],
    );

    for (key, _) in &works[..4] {
        project.drover(&["worktrees", "merge", &project.worktree(key, "name")]).ok();
    }
    assert_eq!(project.shell("cat one a two three"), "x\nx\nx\nx\n");
    assert_eq!(pruned().matches("Removed").count(), 4);
    let (path, branch) =
        (project.worktree("unwatched", "path"), project.worktree("unwatched", "branch"));
    project.shell(&format!("git worktree remove --force {path}; git branch -qD {branch}"));
    holds(pruned(), &["Removed", "it is in use"]);
    assert_eq!(project.shell("git branch | wc -l; git worktree list | wc -l"), "2\n2\n");
}

#[test]
fn a_spawned_session_keeps_its_worktree_across_a_reset_and_a_restart() {
    let project = Project::new();
    project.shell("mkdir deep; echo x >deep/file; git add deep; git commit -qm deep");
    let (gateway, chat) = (project.serve(), "agent:main:main");
    let spawn = format!(
        "/acp spawn scripted --worktree --bind here --label Login bug! --cwd {}",
        project.path("repo/deep").display()
    );
    holds(gateway.link().ask(chat, &spawn), &["on the branch drover/login-bug-"]);
    gateway.link().ask(chat, "/new");
    drop(gateway);

    let gateway = project.serve();
    let mut link = gateway.link();
    link.ask(chat, &script(&[step("echo y >>file")]));
    assert_eq!(project.read("repo/deep/file"), "x\n");
    holds(link.ask(chat, "/acp status"), &["Worktree branch: drover/login-bug-"]);
    holds(link.ask(chat, "/acp merge"), &["Merged"]);
    holds(link.ask(chat, "/acp close"), &["was removed"]);
    assert_eq!(project.shell("cat deep/file; git branch"), "x\ny\n* main\n");
}

#[test]
fn undo_in_the_repository_means_its_latest_session_also_in_a_worktree() {
    let project = Project::new();
    project.edit("echo home >a", &[]);
    project.edit("echo away >b", &in_worktree("k"));
    holds(project.act("undo").ok().stdout, &["1 file: b"]);
    assert_eq!(project.read("repo/a"), "home\n");
}

#[test]
fn a_worktree_that_cannot_be_had_or_used_leaves_nothing() {
    let project = Project::new();
    project.say("hi", &[]).ok();
    project.refusal(&["--worktree"], &["only a new one gets a worktree", "--new"]);
    project.shell("mkdir fresh");
    project.refusal(&["--worktree", "--new", "--cwd", "fresh"], &["not in the last commit"]);
    project.configure(json!({ "acp": { "agents": { "broken": { "command": "false" } } } }));
    project.say("hi", &["--worktree", "--agent", "broken"]).exited(1);
    project.say("/acp merge", &[]).exited(1).told("This session has no worktree.");
    assert!(project.worktrees().is_empty());
    assert_eq!(project.shell("git branch; git worktree list | wc -l"), "* main\n1\n");
}

#[test]
fn uncommitted_work_merges_in_a_sparse_partial_clone_and_with_a_separate_git_folder() {
    for preparation in [
        "mkdir out; echo far >out/x; git add -A; git commit -qm out; git config uploadpack.allowFilter true
         git clone -q --filter=blob:none --sparse file://$PWD ~/part; rm -rf .git out; mv ~/part/.git .
         git remote set-url origin ~/gone",
        "git init -q --separate-git-dir ~/store",
    ] {
        let project = Project::new();
        project.shell(preparation);
        project.edit("echo one >a", &in_worktree("one"));
        project.merge("one").ok();
        assert_eq!(project.shell("cat a; git diff --name-only HEAD~"), "one\na\n", "{preparation}");
    }
}
