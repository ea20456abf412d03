//! Where a snapshot repo gets its content from, and how large it may grow.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Project, in_worktree};
use crate::gateway::holds;
use crate::rig::failure;

/// With files that are older than their index, as all but the newest of a repository are.
fn settled(preparation: &str) -> Project {
    let project = Project::new();
    project.shell(&format!("{preparation}\nfind . -path ./.git -prune -o -type f -exec touch -t 200001010000 {{}} +; git status"));
    project
}

fn seeds(repo: &Path) -> Vec<PathBuf> {
    let files =
        repo.join("objects/pack").read_dir().into_iter().flatten().map(|it| it.unwrap().path());
    files
        .filter(|it| it.extension().unwrap() == "keep")
        .map(|it| it.with_extension("pack"))
        .collect()
}

fn mebibytes(project: &Project) -> u64 {
    project.shell("du -sk ~/.drover/checkpoints | cut -f1").trim().parse::<u64>().unwrap() >> 10
}

#[test]
fn the_first_checkpoint_is_a_copy_that_worktrees_share_and_that_outlasts_the_repository() {
    let project = settled(
        "head -c 3000000 /dev/urandom >large; git add large; git commit -qm large; git gc -q",
    );
    project.edit("echo one >a", &in_worktree("one"));
    project.edit("echo two >a", &in_worktree("two"));
    let before = project.tree();
    project.edit("git gc -q --prune=now; rm -rf .git large a", &[]).told("Changed 2 files");

    let packs: Vec<_> = project.snapshot_repos().iter().flat_map(|it| seeds(it)).collect();
    assert_eq!(
        packs.iter().map(|it| it.metadata().unwrap().nlink()).collect::<Vec<_>>(),
        [3, 3, 3]
    );
    assert!(mebibytes(&project) < 4);
    project.act(&format!("undo {}", project.sessions()[0]["key"].as_str().unwrap())).ok();
    assert!(project.tree() == before);
}

#[test]
fn what_git_converts_or_overlooks_is_read_from_the_disk() {
    for preparation in [
        r"git config core.autocrlf true; printf 'x\r\n' >a; git commit -qam crlf; git config core.autocrlf false",
        "git config filter.up.clean 'tr a-z A-Z'; git config filter.up.smudge 'tr A-Z a-z'; echo 'a filter=up' >.gitattributes; echo secret >a; git add -A; git commit -qm filter",
        "git config filter.lfs.clean cksum; echo 'a filter=lfs' >.gitattributes; seq 99 >a; git add -A; git commit -qm pointer; rm .gitattributes",
        "git update-index --assume-unchanged a; echo z >a",
        "git update-index --skip-worktree a; echo z >a",
        "git rm -q --cached a; git add -N a",
        "git update-index --split-index",
        "mkdir in out; touch in/x out/x; git add -A; git commit -qm x; git sparse-checkout set --sparse-index in",
        "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm long",
        "echo 2 >b; git commit -qam 2; git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ~/part; rm -rf .git; mv ~/part/.git .",
        "rm .git/objects/$(git rev-parse HEAD:a | sed 's,..,&/,')",
    ] {
        let project = Project::new();
        project.shell(&format!("touch -t 200001010000 a b; git status; {preparation}"));
        project.shell("touch -t 203701010000 .git/index");
        let before = project.tree();
        project.edit("echo one >a; echo one >b", &[]).told("Changed 2 files");
        project.act("undo").ok();
        assert!(project.tree() == before, "{preparation}");
    }
}

#[test]
fn a_forged_object_in_the_repository_is_never_restored() {
    let object = |name| format!(".git/objects/$(git rev-parse HEAD:{name} | sed 's,..,&/,')");
    let project = settled(&format!("cp -f {} {}", object("b"), object("a")));
    project.edit("echo one >a", &[]);
    failure(project.act("undo --json"), &["has changed nothing", "damaged"]);
    assert_eq!(project.read("repo/a"), "one\n");
}

#[test]
#[ignore = "needs unshare and mount; run cargo xtask ci"]
fn a_state_folder_on_another_file_system_is_seeded_too() {
    let lines =
        r#"turn "$1"; drover sessions undo; cat a; ls ~/.drover/checkpoints/*/objects/pack"#;
    let run = settled("").on_small_disk("~/.drover/checkpoints", &["echo one >a"], lines);
    holds(run.stdout, &["1 file: a\na\n", ".keep"]);
}

#[test]
fn what_no_checkpoint_needs_is_freed() {
    let project = Project::new();
    project.shell("head -c 9000000 /dev/urandom >data");
    for number in 0..4 {
        project.shell(&format!("echo {number} >>data"));
        project.say("only talk", &[]).ok();
    }
    assert_eq!(mebibytes(&project), 8);
}

#[test]
fn past_the_limit_the_oldest_checkpoints_go_and_the_doctor_shows_the_size() {
    let project = Project::new();
    project.configure(json!({ "checkpoints": { "maxMegabytes": 4 } }));
    for number in 0..6 {
        project
            .edit("head -c 1000000 /dev/urandom >data", &["--run-id", &format!("turn-{number}")]);
    }
    assert!(mebibytes(&project) <= 4);
    let turns = project.act("rewind --json").ok().json()["turns"].take();
    assert_eq!((turns[0]["runId"].as_str(), turns.as_array().unwrap().len()), (Some("turn-5"), 3));
    failure(project.act("rewind --to turn-0 --json"), &["do not go back that far"]);
    project.act("rewind 3").ok();
    holds(project.drover(&["doctor"]).stdout, &["4 MiB of the 4 MiB in checkpoints.maxMegabytes"]);
}
