//! Who waits for a checkpoint. Our git is held back, so that the order of things shows.

use std::fs::{self, File};

use drover_testkit::agent::{Controls, Profile, Step, script};
use rustix::process::Signal;
use serde_json::json;

use super::{Project, step};
use crate::gateway::holds;
use crate::rig::{Rig, failure};

/// Each git that starts while this lives waits for its end, and leaves its command in `calls`.
pub struct HeldGit {
    fifo: std::path::PathBuf,
    _writer: File,
}

impl HeldGit {
    pub fn new(rig: &Rig) -> Self {
        let (fifo, calls) = (rig.path("held"), rig.path("calls"));
        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, 0o600.into()).unwrap();
        let real = super::shell(rig, "PATH=${PATH#*:} command -v git");
        let lines =
            format!("cat {} 2>/dev/null\necho \"$1\" >>{}", fifo.display(), calls.display());
        rig.program("bin/git", &format!("#!/bin/sh\n{lines}\nexec {} \"$@\"\n", real.trim()));
        Self { _writer: File::options().read(true).write(true).open(&fifo).unwrap(), fifo }
    }
}

impl Drop for HeldGit {
    fn drop(&mut self) {
        fs::remove_file(&self.fifo).unwrap();
    }
}

const CLAUDE: [&str; 4] = ["--agent", "claude", "--permissions", "approve-reads"];

/// Too large to be worth waiting for, and with a commit since its last snapshot, so that the next needs git.
fn large() -> Project {
    let project = Project::new();
    project.shell("mkdir many; cd many; seq 3000 | xargs touch");
    project.edit("true", &[]);
    project.shell("git commit -q --allow-empty -m more");
    project
}

#[test]
fn an_agent_that_asks_has_its_prompt_at_once_and_its_leave_after_the_snapshot() {
    let project = Project::new();
    project.cast("claude", Profile { controls: Controls::ConfigOptions, ..Profile::default() });
    let held = HeldGit::new(&project);
    let gateway = project.serve();
    assert_eq!(project.say("talk", &CLAUDE).ok().stdout, "echo: talk\n");

    let ask = Step::ask(json!({ "title": "Run", "kind": "execute" }));
    let run = project
        .start(&[ask, step("echo one >a")], &[&CLAUDE[..], &["--wait-for-approval"]].concat());
    run.expect_err("Waiting for `drover approvals");
    let (mut link, id) = (gateway.link(), project.open_approval());
    link.call("plugin.approval.resolve", json!({ "id": id, "decision": "allow-once" }));
    run.expect_err("Recording the files");
    assert_eq!(project.read("repo/a"), "a\n");
    drop(held);
    run.finish().ok().told("Changed 1 file");
    project.act("undo").ok();
    assert_eq!(project.read("repo/a"), "a\n");
}

#[test]
fn what_slips_in_before_the_snapshot_is_named_and_no_other_turn_is_undone_in_its_place() {
    let project = large();
    let held = HeldGit::new(&project);
    let run = project.start(&[step("echo one >a; rm many/7"), Step::say("written")], &[]);
    run.expect_out("written");
    drop(held);
    run.finish().ok().told("Changed 2 files");
    failure(
        project.act("undo --json"),
        &["before the checkpoint was ready, and so left alone: a, many/7"],
    );
}

#[test]
fn an_early_edit_is_noticed_although_another_sessions_snapshot_has_taken_it_in() {
    let project = large();
    let held = HeldGit::new(&project);
    let (gate, open) = project.gate();
    let other = project.start(&[Step::say("held"), gate], &["--session-key", "other"]);
    other.expect_out("held");
    let run = project.start(&[step("echo one >a"), Step::say("written")], &[]);
    run.expect_out("written");
    drop(held);
    run.finish().ok().told("Changed 1 file");
    open();
    other.finish().ok();
}

#[test]
fn talk_in_a_large_folder_leaves_no_checkpoint_in_the_way() {
    let project = large();
    let ask = Step::ask(json!({ "title": "Run", "kind": "execute" }));
    project.run(&[ask, step("echo one >a")], &["--permissions", "approve-all"]).ok();
    project.say("hello", &["--new"]).ok();
    holds(project.act("rewind").ok().stdout.lines().next().unwrap(), &["Changed 1 file"]);
}

#[test]
fn a_gateway_that_is_killed_before_the_snapshot_leaves_it_to_the_next() {
    let project = large();
    let held = HeldGit::new(&project);
    let gateway = project.serve();
    let (gate, open) = project.gate();
    let steps = [step("echo early >a"), Step::say("written"), gate, Step::write("b")];
    let run = project.start(&steps, &["--permissions", "approve-all"]);
    run.expect_out("written");
    gateway.end(Signal::KILL);
    drop(held);
    let _gateway = project.serve();
    open();
    run.finish().ok();
    holds(project.act("undo").ok().stdout, &["1 file: b", "was ready, and so left alone: a"]);
}

#[test]
fn a_turn_that_only_talks_in_an_unchanged_folder_starts_no_git() {
    let project = Project::new();
    project.edit("echo one >a", &[]);
    project.say("settle", &[]).ok();
    drop(HeldGit::new(&project));
    project.say(&script(&[Step::say("talk")]), &[]).ok();
    assert!(!project.path("calls").exists(), "{}", project.read("calls"));
    project.edit("echo two >a", &[]);
    assert!(!project.read("calls").contains("status"), "{}", project.read("calls"));
}

#[test]
fn a_snapshot_that_is_cut_short_leaves_no_draft_and_no_prompt_waits_for_it_again() {
    let project = Project::new();
    project.shell("head -c 100000 /dev/urandom >data");
    let (real, fifo) = (project.shell("command -v git"), project.fifo());
    let draft = format!(
        "mkdir -p $GIT_DIR/objects/pack; : >$GIT_DIR/objects/pack/tmp_pack_x; : >{}; exec sleep 600",
        fifo.display()
    );
    let shim =
        format!("#!/bin/sh\nif [ $1 = status ]; then {draft}; fi\nexec {} \"$@\"\n", real.trim());
    project.program("bin/git", &shim);
    let run = project.start(&[Step::say("never")], &[]);
    fs::read(&fifo).unwrap();
    run.signal(Signal::INT);
    run.finish().exited(130);
    assert_eq!(project.shell("find ~/.drover/checkpoints -name 'tmp_*'"), "");
    assert_eq!(project.say("talk", &[]).ok().stderr, "");
}
