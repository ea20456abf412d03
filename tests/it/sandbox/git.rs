use drover_testkit::agent::{Profile, Step};
use serde_json::json;

use super::{Cell, cast};

const COMMIT: &str =
    "echo a >>file && git add file && git commit -m change 2>&1 | (! grep -i 'error\\|fatal')";
const PLANTS: [&str; 5] = [
    "cd $(git rev-parse --git-common-dir) && touch hooks/pre-push",
    "git config core.pager less",
    "cd $(git rev-parse --git-common-dir) && mv hooks old && mkdir hooks",
    "cd $(git rev-parse --git-common-dir) && echo . >commondir",
    "cd $(git rev-parse --show-toplevel) && mv .git old && mv old .git",
];

fn repository() -> Cell {
    let cell = Cell::new(json!({}));
    cell.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    cell.shell("git init -q -b main; git commit -q --allow-empty -m first");
    cell
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn it_commits_and_cannot_plant_anything_for_git_to_run() {
    let cell = repository();
    let branch = "git checkout -q -b side && git checkout -q main && git branch -d side && git stash && git gc -q";
    cell.holds(&[], "repo", &[COMMIT, branch], &PLANTS);
    assert_eq!(cell.shell("git log --format=%s"), "change\nfirst\n");
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn it_does_so_in_a_worktree_and_in_a_subfolder() {
    let cell = repository();
    cell.shell("git worktree add -q ~/tree; git worktree add -q ~/other; mkdir deep");
    let redirects = ["worktrees/tree/commondir", "worktrees/other/commondir"]
        .map(|it| format!("cd $(git rev-parse --git-common-dir) && echo ../.. >{it}"));
    // There these two change only the sandbox's own copy.
    let (copied, refused): (Vec<_>, Vec<_>) =
        PLANTS.into_iter().partition(|it| it.contains("config") || it.contains("commondir"));
    let tree = cell.path("home/tree").display().to_string();
    assert_eq!(
        cell.successes(cell.turn("hi", &["--sandbox", "--cwd", &tree]), "home/tree", &copied),
        copied
    );
    cell.shell("! git config core.pager && ! test -e .git/commondir");
    cell.holds(
        &[],
        "home/tree",
        &[COMMIT],
        &[&refused[..], &[&redirects[0], &redirects[1], "touch .git"]].concat(),
    );
    cell.holds(&[], "repo/deep", &[COMMIT], &["git init -q"]);
    assert_eq!(cell.shell("git log --format=%s tree main | grep -c change"), "2\n");
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn hooks_that_live_in_the_workspace_are_guarded_too() {
    let cell = repository();
    cell.shell("mkdir scripts; touch scripts/check; ln -s ../../scripts/check .git/hooks/pre-push; git config core.hooksPath .husky/_");
    let refused =
        ["echo >scripts/check", "mkdir -p .husky/_ && touch .husky/_/pre-push", "mv .husky old"];
    cell.holds(&[], "repo", &["touch scripts/other"], &refused);

    cell.shell("rm -r .git/hooks; ln -s ../scripts .git/hooks");
    cell.refusal(&["--sandbox"], &[".git/hooks is a link", "acp.sandbox.writable"]);
    cell.configure(json!({ "acp": { "sandbox": { "writable": [".git/hooks"] } } }));
    cell.say("hi", &["--sandbox", "--new"]).ok();
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_hooks_path_is_guarded_through_includes_as_git_reads_them() {
    let cell = repository();
    cell.write("repo/team.config", "[include]\npath = nested.config\npath = absent.config\n");
    cell.write("repo/nested.config", "[core] hooksPath = \"team; hooks\" # for all\n");
    cell.write("home/side.config", "[core]\nhooksPath = ~/../repo/side-\\\nhooks\n");
    cell.shell("git config include.path ../team.config; git config --global includeIf.onbranch:side.path '~/side.config'");
    assert_eq!(cell.shell("git config core.hooksPath"), "team; hooks\n");
    let refused = [
        "mkdir -p 'team; hooks' && touch 'team; hooks/pre-push'",
        "mkdir -p side-hooks && touch side-hooks/pre-push",
        "echo >>team.config",
        "echo >>nested.config",
        "echo >>absent.config",
    ];
    cell.holds(&[], "repo", &[COMMIT], &refused);

    cell.write("home/side.config", "[core\n");
    cell.refusal(&["--sandbox", "--new"], &["side.config", "bad config line"]);
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_pointer_that_an_agent_left_opens_no_other_repository() {
    let cell = repository();
    cell.shell("git init -q ~/theirs; git worktree add -q ~/tree; mkdir ~/work");
    for pointer in ["$HOME/theirs/.git", "$PWD/.git/worktrees/tree"] {
        cell.shell(&format!("echo gitdir: {pointer} >~/work/.git"));
        cell.holds(&[], "home/work", &[], &["touch $(git rev-parse --git-common-dir)/new"]);
    }
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn placeholders_last_as_long_as_any_sandbox_needs_them() {
    let cell = repository();
    let names = || cell.shell("ls -A .git");
    cell.say("hi", &[]).ok();
    let before = names();
    let held =
        cell.start(&[Step::say("held"), Step::AwaitCancel], &["--sandbox", "--session-key", "a"]);
    held.expect_out("held");
    cell.say("hi", &["--sandbox", "--session-key", "b"]).ok();
    assert!(names().contains("commondir"));
    cell.shell(&format!("{COMMIT}; git worktree add -q ~/tree; git worktree list; git fsck"));
    held.signal(rustix::process::Signal::INT);
    held.finish().exited(130);
    assert_eq!(names().replace("worktrees\n", ""), before);
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_stand_in_for_an_agents_settings_is_neither_committed_nor_left() {
    let cell = repository();
    cast(&cell, "opencode");
    cell.write("repo/.git/info/exclude", b"results\n\xe9\nlog");
    let commit = "test -s opencode.json && touch new && git add -A && git commit -m all && touch .opencode/plugin.js";
    let turn = cell.turn("hi", &["--agent", "opencode", "--sandbox"]);
    assert_eq!(cell.successes(turn, "repo", &[commit, "echo >opencode.json"]), [commit]);
    assert_eq!(cell.shell("git ls-files; ls -A"), "new\n.git\nlog\nnew\nresults\n");
    assert_eq!(std::fs::read(cell.path("repo/.git/info/exclude")).unwrap(), b"results\n\xe9\nlog");
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn an_agent_goes_on_in_a_new_sandbox_when_a_guarded_file_is_replaced_from_outside() {
    let cell = repository();
    let profile = Profile {
        home: Some(cell.write("repo/agent/keep", "").with_file_name("")),
        ..Profile::default()
    };
    cell.configure(json!({ "acp": { "agents": { "scripted": { "env": { Profile::VARIABLE: json!(profile).to_string() } } } } }));
    let held = cell.start(&[Step::say("held"), Step::Hang], &["--sandbox"]);
    held.expect_out("held");
    cell.assign(&["git config core.pager more", "true"]);
    cell.shell("git config core.pager less");
    let run = held.finish().ok().told("goes on in a new sandbox");
    assert!(run.stdout.contains("echo: [Your last turn was cut short"), "{run:#?}");
    assert_eq!(cell.read("repo/results"), "1\n");
}
