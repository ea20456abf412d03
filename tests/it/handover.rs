//! Conversations that move between an agent's own program and Drover.

use std::path::PathBuf;

use drover_testkit::agent::{Controls, Profile, Step};
use serde_json::json;

use crate::gateway::holds;
use crate::rig::Rig;

const CLAUDE: &[&str] = &["--agent", "claude"];

fn rig(can_list: bool) -> Rig {
    let rig = Rig::bare();
    rig.cast(
        "claude",
        Profile { can_list, controls: Controls::ConfigOptions, ..Profile::default() },
    );
    rig
}

/// As the agent's own program would have left it.
fn begun_at_the_terminal(rig: &Rig, id: &str, folder: &str, words: &str) -> PathBuf {
    let cwd = rig.write(&format!("{folder}/file"), "").with_file_name("");
    let cwd: PathBuf = cwd.components().collect();
    let saved = json!({ "history": [words], "model": "", "cwd": cwd });
    rig.write(&format!("agent/{id}.session"), saved.to_string());
    cwd
}

#[test]
fn a_conversation_comes_from_the_terminal_and_goes_back() {
    let rig = rig(true);
    let folder = begun_at_the_terminal(&rig, "abcdef-1", "it's here", "the\nquince");
    begun_at_the_terminal(&rig, "abcdef-2", "repo", "the medlar");
    let _gateway = rig.serve();
    let send = |message: &str| rig.say(message, CLAUDE);

    let listed = send("/acp sessions --native claude").ok().stdout;
    holds(listed, &["- abcdef-1\n  the quince (", "- abcdef-2", "--resume <id>"]);
    let listed = send(&format!("/acp sessions --native claude --cwd \"{}\"", folder.display()));
    assert!(!listed.ok().stdout.contains("medlar"));

    send("/acp spawn claude --resume abcdef").exited(1).told("Several conversations begin with");
    send("/acp spawn claude --resume `abcdef-1` --bind here").ok();
    assert_eq!(rig.recall(CLAUDE), "the\nquince");
    assert_eq!(rig.report(CLAUDE)["cwd"], json!(folder));
    assert!(!send("/acp sessions --native claude").ok().stdout.contains("abcdef-1"));
    send("/acp spawn claude --resume abcdef-1").exited(1).told("has that conversation already");

    let command = format!("\ncd \"{}\" && claude --resume abcdef-1\n", folder.display());
    holds(send("/acp handoff").ok().stdout, &[&command]);
    assert!(!rig.journal.pids().into_iter().any(drover_testkit::is_alive));
    begun_at_the_terminal(&rig, "abcdef-1", "it's here", "the sloe");
    assert_eq!(rig.recall(CLAUDE), "the sloe");
}

#[test]
fn an_agent_that_lists_nothing_resumes_by_its_whole_id() {
    let rig = rig(false);
    let folder = begun_at_the_terminal(&rig, "known-id", "other", "the quince");
    let send = |message: &str| rig.say(message, CLAUDE);
    send("/acp sessions --native claude").exited(1).told("does not list its conversations");
    send("/acp sessions --native").exited(1).told("Name a harness");
    send("/acp spawn claude --resume latest").exited(1).told("Give its whole id");
    send("/acp spawn claude --resume unknown-id --bind here").exited(1).told("no such session");
    assert!(rig.sessions().is_empty());

    send(&format!("/acp spawn claude --resume known-id --bind here --cwd {}", folder.display()))
        .ok();
    assert_eq!(rig.recall(CLAUDE), "the quince");
}

#[test]
fn only_an_idle_conversation_is_handed_off() {
    let rig = Rig::new();
    let _gateway = rig.serve();
    rig.say("/acp spawn scripted --bind here", &[]).ok();
    rig.say("/acp handoff", &[]).exited(1).told("nothing to hand over");

    let (gate, open) = rig.gate();
    let turn = rig.start(&[Step::say("begun"), gate], &[]);
    turn.expect_out("begun");
    rig.say("/acp handoff", &[]).exited(1).told("A turn is running");
    open();
    turn.finish().ok();
    holds(
        rig.say("/acp handoff", &[]).ok().stdout,
        &["does not know the command that resumes scripted"],
    );
}
