//! What git ignores in a worktree outlasts it.

use std::path::{Path, PathBuf};

use drover_testkit::agent::script;
use serde_json::{Value, json};

use super::{Project, in_worktree, step, tree};
use crate::gateway::holds;

const REPORT: &str = "mkdir -p out; echo 1,2 >out/report.csv";

fn project() -> Project {
    let project = Project::new();
    project.shell(
        "printf '%s\\n' out/ .env .local node_modules target '*.pyc' env/ >>.gitignore
         mkdir rust; touch rust/Cargo.toml; git add -A; git commit -qm ignore
         echo same >.env; echo mine >.local",
    );
    project
}

fn kept(project: &Project) -> Value {
    project.drover(&["worktrees", "--json"]).ok().json()["kept"].take()
}

fn names(folder: &str) -> Vec<PathBuf> {
    tree(Path::new(folder)).into_keys().collect()
}

#[test]
fn closing_names_and_keeps_them_but_for_dependencies_and_copies() {
    let project = project();
    let work = format!(
        "{REPORT}; echo same >.env; echo ours >.local; ln -s {} out/link
         mkdir -p node_modules/a out/node_modules rust/target target __pycache__ env
         touch node_modules/a/b out/node_modules/c rust/target/d target/list __pycache__/e.pyc env/pyvenv.cfg",
        project.path("repo").display()
    );
    project.edit(&work, &in_worktree("k"));
    let (path, before) = (project.worktree("k", "path"), project.tree());
    let answer = project.say("/acp close", &["--session-key", "k"]).ok().stdout;
    let expected = [".local", "out/link", "out/report.csv", "target/list"];
    assert_eq!(names(&path), expected.map(PathBuf::from));
    holds(answer, &["4 files that git ignores", &expected.join(", "), &path]);
    assert_eq!(project.shell(&format!("cat {path}/out/report.csv")), "1,2\n");
    assert_eq!(project.shell("git branch; git worktree list | wc -l"), "* main\n1\n");
    assert_eq!((project.worktrees().len(), &kept(&project)[0]["files"]), (0, &json!(expected)));
    holds(project.drover(&["worktrees"]).ok().stdout, &["out/report.csv", &path]);

    let prune_after = |days| {
        project.shell(&format!("touch -d '{days} days ago' {path}.kept"));
        project.drover(&["worktrees", "prune"]).ok();
        Path::new(&path).exists()
    };
    assert_eq!([prune_after(13), prune_after(15)], [true, false]);
    assert_eq!((kept(&project), project.tree()), (json!([]), before));
    assert_eq!(project.shell("ls ~/.drover/worktrees"), "");
}

#[test]
fn a_prune_after_a_merge_keeps_them_and_they_stay_while_a_session_works_there() {
    let project = project();
    project.edit(&format!("{REPORT}; echo x >a"), &in_worktree("k"));
    let (path, name) = (project.worktree("k", "path"), project.worktree("k", "name"));
    project.say("/acp close", &["--session-key", "k"]).ok();
    project.drover(&["worktrees", "merge", &name]).ok();
    let answer = project.drover(&["worktrees", "prune"]).ok().stdout;
    assert_eq!(names(&path), [PathBuf::from("out/report.csv")]);
    holds(answer, &["Removed", "out/report.csv"]);

    project.say("hi", &["--session-key", "reader", "--cwd", &path]).ok();
    project.shell(&format!("touch -d '15 days ago' {path}.kept"));
    project.drover(&["worktrees", "prune"]).ok();
    assert!(Path::new(&path).exists(), "a session works there");
    project.say("/acp close", &["--session-key", "reader"]).ok();
    assert!(!Path::new(&path).exists());
}

#[test]
fn a_oneshot_session_leaves_them_where_it_wrote_them() {
    let project = project();
    let (gateway, chat) = (project.serve(), "agent:main:main");
    let (mut link, repo) = (gateway.link(), project.path("repo"));
    let flags = "--worktree --mode oneshot --bind here";
    link.ask(chat, &format!("/acp spawn scripted {flags} --cwd {}", repo.display()));
    let path = project.worktrees()[0]["path"].as_str().unwrap().to_owned();
    link.ask(chat, &script(&[step(REPORT)]));
    gateway.process().expect_err("that git ignores");
    assert_eq!(names(&path), [PathBuf::from("out/report.csv")]);
}

#[test]
fn a_removal_that_was_cut_short_is_finished_without_loss() {
    let project = project();
    project.edit(&format!("{REPORT}; echo x >a"), &in_worktree("k"));
    let path = project.worktree("k", "path");
    project.say("/acp close", &["--session-key", "k"]).ok();
    project.shell(&format!("cp {path}.json {path}.kept; rm {path}/.git {path}/a"));
    holds(project.drover(&["worktrees", "prune"]).ok().stdout, &["Removed", "out/report.csv"]);
    assert_eq!(project.shell(&format!("cat {path}/out/report.csv; git branch")), "1,2\n* main\n");
}
