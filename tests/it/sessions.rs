//! The store, the lock and `drover sessions`.

use std::os::unix::fs::PermissionsExt;

use drover_testkit::Watched;
use drover_testkit::agent::Step;
use rustix::process::Signal;
use serde_json::json;

use crate::rig::{Rig, failure, with_short_limit};

#[test]
fn a_conversation_continues_until_new_and_the_old_one_stays_readable() {
    let rig = Rig::new();
    rig.say("one", &[]).ok();
    rig.say("two", &[]).ok();
    assert_eq!(rig.recall(&[]), "one|two");
    let old = rig.sessions()[0]["sessionId"].as_str().unwrap().to_owned();
    rig.say("three", &["--new"]).ok();
    assert_eq!((rig.recall(&[]), rig.sessions().len()), ("three".to_owned(), 1));
    assert!(rig.drover(&["sessions", "show", &old]).ok().stdout.contains("> two\n\necho: two\n"));
}

#[test]
fn the_list_and_the_transcript_show_what_happened() {
    let rig = Rig::new();
    assert_eq!(rig.drover(&["sessions"]).ok().told("No sessions yet").stdout, "");
    rig.say("hi", &["--agent", "demo"]).ok();
    let stuck =
        Step::Update(json!({ "sessionUpdate": "tool_call", "toolCallId": "x", "title": "Stuck" }));
    let steps = [
        Step::say("Before"),
        Step::write("a.txt"),
        stuck,
        Step::Fail(json!({ "code": 1, "message": "Oops" })),
    ];
    rig.run(&steps, &["--session-key", "job", "--permissions", "approve-all"]).exited(1);

    let listed = rig.drover(&["sessions"]).ok().stdout;
    let first: Vec<_> = listed.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!((listed.lines().count(), &first[1..4]), (3, &["repo", "scripted", "error"][..]));
    let page = rig.drover(&["sessions", "--limit", "1", "--json"]).ok().json();
    assert_eq!(json!([page["count"], page["totalCount"], page["hasMore"]]), json!([1, 2, true]));
    assert_eq!(
        rig.drover(&["sessions", "list", "--agent", "demo", "--json"]).ok().json()["totalCount"],
        1
    );

    let shown = rig.drover(&["sessions", "show", "agent:scripted:job"]).ok().stdout;
    let expected = "Before\n  ✓ Write a.txt\n  ? Write a.txt: allowed by the approve-all profile\n<allow_once>\n  ✗ Stuck\n  ! scripted reported an error: Oops\n";
    assert!(shown.ends_with(expected), "{shown}");
    let roles: Vec<_> =
        rig.transcript().iter().map(|it| it["role"].as_str().unwrap().to_owned()).collect();
    assert_eq!(
        roles.join(" "),
        "user assistant assistant toolResult system assistant assistant toolResult system"
    );
    failure(
        rig.drover(&["sessions", "show", "nope", "--json"]),
        &["Unable to resolve session target: nope"],
    );
}

#[test]
fn a_second_run_waits_its_turn_and_says_so_while_other_sessions_go_on() {
    let rig = Rig::new();
    let (gate, open) = rig.gate();
    let first = rig.start(&[Step::say("first"), gate], &[]);
    first.expect_out("first");
    let second = Watched::piped(rig.turn("second", &[]));
    second.expect_err("busy with another run");
    assert_eq!(rig.sessions()[0]["hasActiveRun"], true);

    rig.say("elsewhere", &["--session-key", "other"]).ok();
    rig.say("impatient", &["--timeout", "1"]).exited(1).told("another run held the session");
    let interrupted = Watched::piped(rig.turn("interrupted", &[]));
    interrupted.expect_err("busy with another run");
    interrupted.signal(Signal::INT);
    interrupted.finish().exited(130);

    open();
    first.finish().ok();
    assert_eq!(second.finish().ok().stdout, "echo: second\n");
    assert_eq!(rig.recall(&[]), "second");
}

#[test]
fn callers_who_open_a_new_state_folder_and_one_session_at_once_each_get_their_own_answer() {
    let rig = Rig::new();
    let runs: Vec<_> =
        (0..6).map(|number| Watched::piped(rig.turn(&number.to_string(), &[]))).collect();
    for (number, run) in runs.into_iter().enumerate() {
        assert_eq!(run.finish().ok().stdout, format!("echo: {number}\n"));
    }
    assert_eq!(rig.recall(&[]).split('|').count(), 6);
    assert_eq!(std::fs::read_dir(rig.path("home/.drover/locks")).unwrap().count(), 0);
}

#[test]
fn a_run_id_runs_once() {
    let rig = Rig::new();
    let (gate, open) = rig.gate();
    let flags = ["--run-id", "nightly-7", "--json"];
    let first = rig.start(&[Step::say("once"), gate], &["--run-id", "nightly-7"]);
    first.expect_out("once");
    assert_eq!(rig.say("again", &flags).exited(1).told("in flight").json()["status"], "in_flight");
    open();
    first.finish().ok();
    assert_eq!(rig.say("again", &flags).ok().json()["payloads"][0]["text"], "once");
    assert_eq!(rig.say("again", &flags[..2]).ok().told("stored result").stdout, "once\n");
    assert_eq!(rig.journal.params_of("session/prompt").len(), 1);
}

#[test]
fn a_turn_cut_off_by_a_crash_is_interrupted_and_never_replayed() {
    let rig = Rig::new();
    rig.say("first", &[]).ok();
    let run = rig.start(&[Step::say("editing"), Step::Hang], &["--run-id", "r"]);
    run.expect_out("editing");
    run.signal(Signal::KILL);
    run.finish();
    rig.await_agents_end();

    assert_eq!(rig.refusal(&["--run-id", "r"], &["may have changed files"]), "interrupted");
    assert_eq!(rig.journal.params_of("session/prompt").len(), 2);
    assert_eq!(rig.transcript().iter().filter(|it| it["kind"] == "problem").count(), 1);
    assert_eq!(rig.recall(&[]), "first");
}

#[test]
fn the_state_is_private() {
    let rig = Rig::bare();
    rig.say("hi", &["--agent", "demo"]).ok();
    let mode = |path| rig.path(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("home/.drover"), mode("home/.drover/drover.db")), (0o700, 0o600));
}

#[test]
fn a_newer_or_damaged_database_is_refused_and_left_as_it_is() {
    let rig = Rig::new();
    rig.say("hi", &[]).ok();
    let file = rig.path("home/.drover/drover.db");
    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let newer = std::fs::read(&file).unwrap();
    for (content, words) in
        [(newer, "newer Drover"), (b"not a database".repeat(99), "move it aside")]
    {
        std::fs::write(&file, &content).unwrap();
        assert_eq!(rig.refusal(&[], &["drover.db", words]), "storage");
        assert!(std::fs::read(&file).unwrap() == content);
    }
}

#[test]
fn a_state_folder_that_cannot_be_made_is_named() {
    let rig = Rig::bare();
    let mut command = rig.turn("hi", &["--agent", "demo", "--json"]);
    command.env("DROVER_STATE_DIR", rig.write("file", "").join("state"));
    failure(Watched::piped(command).finish(), &["file/state", "DROVER_STATE_DIR"]);
}

#[test]
fn a_fresh_start_that_hangs_leaves_the_old_conversation_and_all_lists_both() {
    let rig = with_short_limit(1, |seconds| {
        let rig = Rig::new();
        rig.say("first", &[]).ok();
        rig.run(&[Step::AwaitCancel], &["--new", "--timeout", &seconds.to_string()]).exited(1);
        (rig.prompts().len() == 2).then_some(rig)
    });
    assert_eq!(rig.recall(&[]), "first");
    assert_eq!(rig.drover(&["sessions", "--all", "--json"]).ok().json()["count"], 2);
    rig.drover(&["sessions", "--agent", "other"]).ok().told("other has no sessions");
}
