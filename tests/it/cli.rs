//! Arguments, output shapes, exit statuses and signals.

use drover_testkit::Watched;
use drover_testkit::agent::{Profile, Step};
use rustix::process::Signal;
use serde_json::json;

use crate::rig::{Rig, failure};

#[test]
fn the_demo_needs_nothing_and_says_that_no_model_is_behind_it() {
    let rig = Rig::bare();
    let run = rig.alone(&["agent", "--agent", "demo", "-m", "hello"]).ok();
    assert!(run.stdout.contains("No model is behind it") && run.stdout.contains("> hello"));
    crate::worktrees::make_repository(&rig);
    // The second time, word of the undo comes before the message.
    for _ in 0..2 {
        let mut terminal = Watched::at_terminal(rig.turn("write", &["--agent", "demo"]));
        terminal.expect_err("Allow?");
        terminal.send("y\n");
        terminal.finish().ok();
        assert!(rig.read("repo/drover-demo.txt").contains("demo agent"));
        rig.drover(&["sessions", "undo"]).ok();
    }
}

#[test]
fn the_json_result_has_openclaws_shape_and_warnings_stay_on_stderr() {
    let rig = Rig::new();
    rig.configure(json!({ "broadcast": { "strategy": "parallel" } }));
    let flags = ["--json", "--local", "--run-id", "r", "--session-id", "s"];
    let mut result = rig.say("hi", &flags).ok().told("broadcast").json();
    assert!(result["meta"]["durationMs"].take().is_u64());
    let expected = json!({
        "runId": "r",
        "status": "ok",
        "payloads": [{ "text": "echo: hi", "mediaUrl": null }],
        "meta": {
            "durationMs": null, "aborted": false, "stopReason": "stop",
            "finalAssistantVisibleText": "echo: hi", "transport": "embedded",
            "agentMeta": {
                "sessionId": "s", "sessionKey": "agent:scripted:explicit:s", "agentId": "scripted",
                "provider": "scripted", "model": null, "agentHarnessId": "scripted",
                "usage": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0 },
            },
        },
    });
    assert_eq!(result, expected);
}

#[test]
fn wrong_usage_exits_2_with_one_document() {
    let rig = Rig::new();
    for (args, words) in [
        (&["--agent", "demo"][..], "--message"),
        (&["-m", "hi"], "--agent"),
        (&["--agent", "demo", "-m", " \n"], "empty"),
        (
            &["--agent", "demo", "-m", "a", "--message-file", "b"],
            "Use either --message or --message-file, not both.",
        ),
        (&["--agent", "../x", "-m", "hi"], "not a valid agent id"),
        (&["--session-key", "agent:x", "-m", "hi"], "agent:<agent-id>:<session-key>"),
        (&["--agent", "demo", "-m", "hi", "--timeout", "soon"], "--timeout"),
        (&["--agent", "demo", "-m", "hi", "--permissions", "yolo"], "approve-all"),
        (&["--agent", "demo", "-m", "hi", "--frobnicate"], "--frobnicate"),
    ] {
        let document =
            rig.drover(&[&["agent", "--json"], args].concat()).exited(2).told(words).json();
        assert_eq!(json!([document["ok"], document["error"]["code"]]), json!([false, "usage"]));
    }
    let lines = rig.drover(&["agent", "--stream-json"]).exited(2).json_lines();
    assert_eq!(json!([lines.len(), lines[0]["type"], lines[0]["ok"]]), json!([1, "result", false]));
}

#[test]
fn a_message_reaches_the_agent_as_it_was_less_a_bom() {
    let rig = Rig::new();
    let text = "- first\r\n\n  $(second) `日本` \n";
    rig.write("repo/task.md", format!("\u{feff}{text}"));
    rig.say(text, &[]).ok();
    rig.drover(&["agent", "--agent", "scripted", "--message-file", "task.md"]).ok();
    let mut piped =
        Watched::piped(rig.command(&["agent", "--agent", "scripted", "--message-file", "-"]));
    piped.send(text);
    piped.finish().ok();
    let sent: Vec<_> = rig
        .journal
        .params_of("session/prompt")
        .iter()
        .map(|it| it["prompt"][0]["text"].clone())
        .collect();
    assert_eq!(sent, [text; 3]);
}

#[test]
fn a_message_file_that_cannot_be_used_is_refused_by_name() {
    let rig = Rig::new();
    let send =
        |name| rig.drover(&["agent", "--agent", "scripted", "--json", "--message-file", name]);
    rig.write("repo/latin.txt", b"caf\xe9");
    rig.write("repo/utf16.txt", b"h\0i\0");
    rig.write("repo/large.txt", "x".repeat((4 << 20) + 1));
    failure(send("latin.txt"), &["Message file must be valid UTF-8: latin.txt"]);
    failure(send("utf16.txt"), &["Message file must be valid UTF-8: utf16.txt"]);
    failure(send("large.txt"), &["4 MiB", "large.txt"]);
    failure(send("/dev/zero"), &["4 MiB", "/dev/zero"]);
    failure(send("missing.txt"), &["missing.txt", "No such file"]);
    assert!(rig.journal.pids().is_empty());
    rig.write("repo/limit.txt", "x".repeat(4 << 20));
    send("limit.txt").ok();
}

#[test]
fn a_signal_cancels_the_turn_and_keeps_what_was_said() {
    let rig = Rig::new();
    for (signal, code, last) in
        [(Signal::INT, 130, Step::AwaitCancel), (Signal::TERM, 143, Step::Hang)]
    {
        let run = rig.start(&[Step::Daemon, Step::say("so far"), last], &["--stream-json"]);
        run.expect_out("so far");
        run.signal(signal);
        let result = run.finish().exited(code).json_lines().pop().unwrap();
        let seen =
            json!([result["status"], result["meta"]["aborted"], result["payloads"][0]["text"]]);
        assert_eq!(seen, json!(["aborted", true, "so far"]));
    }
    assert_eq!(rig.journal.params_of("session/cancel").len(), 2);
    assert_eq!(rig.sessions()[0]["status"], "aborted");
}

#[test]
fn a_signal_while_the_agent_starts_gives_one_document_and_no_session() {
    let rig = Rig::bare();
    rig.cast("scripted", Profile { hangs_at: Some("initialize".into()), ..Profile::default() });
    let run = Watched::piped(rig.turn("hi", &["--agent", "main", "--json"]));
    run.expect_err("runs on scripted");
    run.signal(Signal::TERM);
    assert_eq!(run.finish().exited(143).json()["status"], "aborted");
    assert!(rig.sessions().is_empty());
}

#[test]
fn a_delivery_fails_with_a_reason_after_the_turn_has_run() {
    let rig = Rig::new();
    for (flags, reason) in [
        (&[][..], "channel_resolved_to_internal"),
        (
            &["--reply-channel", "slack", "--reply-to", "#reports", "--reply-account", "work"],
            "unknown_channel",
        ),
        (&["--channel", "telegram", "--reply-to", "-1001234"], "unknown_channel"),
    ] {
        let result = rig
            .say("hi", &[&["--deliver", "--json"], flags].concat())
            .exited(1)
            .told("not delivered")
            .json();
        let expected = json!({
            "requested": true, "attempted": false, "status": "failed", "succeeded": false, "error": true, "reason": reason,
        });
        assert_eq!(
            (&result["deliveryStatus"], &result["payloads"][0]["text"]),
            (&expected, &json!("echo: hi"))
        );
    }
    rig.refusal(&["--deliver", "--channel", "nope"], &["unknown channel: nope"]);
    assert_eq!(rig.journal.params_of("session/prompt").len(), 3);
}

#[test]
fn no_fallback_fails_without_a_gateway() {
    let rig = Rig::new();
    rig.refusal(&["--no-fallback"], &["gateway"]);
    assert!(rig.journal.pids().is_empty());
}

#[test]
fn help_has_examples_and_completions_know_the_flags() {
    let rig = Rig::bare();
    assert!(rig.drover(&["agent", "--help"]).ok().stdout.contains("Examples:"));
    for shell in ["bash", "zsh", "fish"] {
        assert!(rig.drover(&["completions", shell]).ok().stdout.contains("message-file"));
    }
    assert!(!rig.path("home/.drover").exists());
}

#[test]
fn a_flag_is_not_taken_for_the_message() {
    let rig = Rig::new();
    rig.say("--local", &[]).exited(2).told("the value is missing");
    assert_eq!(rig.say("--- a/file", &[]).ok().stdout, "echo: --- a/file\n");
}
