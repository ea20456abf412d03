//! What agents really send, and do not send.

use drover_testkit::agent::{Profile, Step};
use serde_json::json;

use crate::rig::{Rig, failure, with_short_limit};

#[test]
fn noise_unknown_updates_and_vendor_traffic_are_survived() {
    let rig = Rig::new();
    let steps = [
        Step::Raw("Welcome to the agent!".into()),
        Step::Raw(r#"{"id":3,"level":"info"}"#.into()),
        Step::Raw(r#"{"jsonrpc":"2.0","method":"_vendor/status","params":{}}"#.into()),
        Step::Raw(r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"other","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"not ours"}}}}"#.into()),
        Step::Update(json!({ "sessionUpdate": "from_the_future", "content": { "text": "no" } })),
        Step::Update(json!({ "sessionUpdate": "tool_call" })),
        Step::Update(json!(7)),
        Step::Request("craft/drainMidTurnQueue".into()),
        Step::Request("fs/write_text_file".into()),
        Step::end("a_new_reason"),
    ];
    assert_eq!(rig.run(&steps, &[]).ok().told("a_new_reason").stdout, "-32601-32601\n");
}

#[test]
fn a_skipped_line_is_logged() {
    let rig = Rig::new();
    let mut command =
        rig.turn(&drover_testkit::agent::script(&[Step::Raw("a banner".into())]), &[]);
    command.env("DROVER_LOG", "debug");
    drover_testkit::Watched::piped(command).finish().ok().told("a banner");
}

#[test]
fn a_control_call_that_is_never_answered_hits_its_deadline_and_is_named() {
    for method in ["initialize", "session/load"] {
        let run = with_short_limit(1, |seconds| {
            let rig = Rig::new();
            rig.say("first", &[]).ok();
            rig.cast("scripted", Profile { hangs_at: Some(method.into()), ..Profile::default() });
            rig.configure(
        json!({ "plugins": { "entries": { "acpx": { "config": { "timeoutSeconds": seconds } } } } }),
    );
            let run = rig.say("hi", &["--json"]);
            rig.journal.methods().iter().any(|it| it == method).then_some(run)
        });
        assert_eq!(failure(run, &[method, "acp.timeoutSeconds"]), "agent_unresponsive");
    }
}

#[test]
fn the_detail_of_a_generic_error_is_shown() {
    let rig = Rig::new();
    let error = json!({ "code": -32603, "message": "Internal error", "data": { "details": "quota is used up" } });
    assert_eq!(failure(rig.run(&[Step::Fail(error)], &["--json"]), &["quota is used up"]), "agent");
}

#[test]
fn a_logged_out_agent_says_how_to_log_in_and_costs_no_conversation() {
    let rig = Rig::bare();
    let claude = ["--agent", "claude"];
    rig.cast("claude", Profile::default());
    rig.say("first", &claude).ok();
    for method in ["session/new", "session/prompt"] {
        let error = json!({ "code": -32000, "message": "Authentication required" });
        rig.cast(
            "claude",
            Profile { fails_at: Some((method.into(), error)), ..Profile::default() },
        );
        assert_eq!(
            rig.refusal(&["--agent", "claude", "--new"], &["not logged in", "/login"]),
            "auth"
        );
    }
    rig.cast("claude", Profile::default());
    assert_eq!(rig.recall(&claude), "first");
}

#[test]
fn a_session_whose_first_prompt_was_refused_works_after_the_login() {
    let error = json!({ "code": -32000, "message": "Authentication required" });
    let rig = Rig::with(Profile {
        fails_at: Some(("session/prompt".into(), error)),
        ..Profile::default()
    });
    rig.refusal(&[], &["acp.agents.scripted.env"]);
    rig.cast("scripted", Profile::default());
    assert_eq!(rig.say("again", &[]).ok().told("starts anew").stdout, "echo: again\n");
}

#[test]
fn a_session_that_will_not_load_is_kept_and_never_replaced() {
    let rig = Rig::new();
    rig.say("first", &[]).ok();
    let before = (rig.sessions(), rig.transcript());
    let error = json!({ "code": -32603, "message": "Internal error", "data": "disk hiccup" });
    for (profile, cause) in [
        (
            Profile { fails_at: Some(("session/load".into(), error)), ..Profile::default() },
            "disk hiccup",
        ),
        (Profile { cannot_load: true, ..Profile::default() }, "cannot load sessions"),
    ] {
        rig.cast("scripted", profile);
        assert_eq!(rig.refusal(&[], &[cause, "--new"]), "session_load");
    }
    assert_eq!((rig.sessions(), rig.transcript()), before);
    assert_eq!(rig.journal.params_of("session/new").len(), 1);
    rig.cast("scripted", Profile::default());
    assert_eq!(rig.recall(&[]), "first");
}

#[test]
fn resume_and_close_are_used_where_advertised() {
    let rig = Rig::with(Profile { can_resume: true, ..Profile::default() });
    rig.say("first", &[]).ok();
    rig.say("second", &[]).ok();
    let second =
        ["initialize", "session/resume", "session/prompt", "session/close", "(end of input)"];
    assert_eq!(rig.journal.methods()[5..], second);
}

#[test]
fn another_protocol_version_is_refused_by_number() {
    let rig = Rig::with(Profile { protocol_version: Some(2), ..Profile::default() });
    rig.refusal(&[], &["version 2", "version 1"]);
}

#[test]
fn an_empty_turn_and_a_cut_reply_are_pointed_out() {
    let rig = Rig::new();
    assert_eq!(rig.run(&[], &[]).ok().told("no reply").stdout, "");
    let cut = rig.run(&[Step::say("a"), Step::end("max_tokens")], &["--json"]).ok().told("cut off");
    assert_eq!(cut.json()["meta"]["stopReason"], "length");
}

#[test]
fn a_message_of_30_megabytes_is_read() {
    let rig = Rig::new();
    assert_eq!(rig.run(&[Step::Large(30_000_000)], &[]).ok().stdout.len(), 30_000_001);
}

#[test]
fn a_line_that_never_ends_fails_its_turn() {
    let rig = Rig::new();
    assert_eq!(
        failure(rig.run(&[Step::EndlessLine], &["--json"]), &["64 MiB"]),
        "agent_unresponsive"
    );
}

#[test]
fn a_failure_that_an_agent_reports_as_text_is_no_success() {
    let rig = Rig::bare();
    let marker = json!({ "sessionUpdate": "session_info_update", "_meta": { "codex": { "threadStatus": { "type": "systemError" } } } });
    for (harness, steps) in [
        ("codex", vec![Step::Update(marker), Step::say("Error: 400 bad request")]),
        ("copilot", vec![Step::say("Error: 400 bad request")]),
    ] {
        rig.cast(harness, Profile::default());
        assert_eq!(
            failure(rig.run(&steps, &["--agent", harness, "--json"]), &["400 bad request"]),
            "agent"
        );
        rig.run(
            &[Step::say("Error: is a word"), Step::say(" like any other")],
            &["--agent", harness],
        )
        .ok();
    }
}

#[test]
fn mcp_servers_are_passed_on_with_every_start() {
    let rig = Rig::with(Profile { http_mcp: true, ..Profile::default() });
    let files = rig.program("bin/files-server", "");
    rig.configure(json!({
        "plugins": { "entries": { "acpx": { "config": { "mcpServers": {
            "files": { "command": "files-server", "args": ["-v"], "env": { "A": "1" } },
        } } } } },
        "acp": { "agents": { "scripted": { "mcpServers": {
            "web": { "url": "http://127.0.0.1:9/mcp", "headers": { "B": "2" } },
        } } } },
    }));
    rig.say("first", &[]).ok();
    rig.say("second", &[]).ok();
    let expected = json!([
        { "name": "files", "command": files, "args": ["-v"], "env": [{ "name": "A", "value": "1" }] },
        { "type": "http", "name": "web", "url": "http://127.0.0.1:9/mcp", "headers": [{ "name": "B", "value": "2" }] },
    ]);
    for method in ["session/new", "session/load"] {
        assert_eq!(rig.journal.params_of(method)[0]["mcpServers"], expected);
    }
    rig.cast("scripted", Profile::default());
    rig.refusal(&[], &["\"web\" over HTTP"]);
}

#[test]
fn a_failure_passes_neither_for_success_nor_for_a_missing_login() {
    let rig = Rig::new();
    failure(rig.run(&[Step::end("error")], &["--json"]), &["stop reason \"error\""]);
    for message in ["The server is overloaded", "Too many tokens", "Unknown key"] {
        let step = Step::Fail(json!({ "code": -32000, "message": message }));
        assert_eq!(failure(rig.run(&[step], &["--json"]), &[message]), "agent");
    }
}

#[test]
fn a_wrong_key_is_called_that_and_a_list_of_logins_is_not_printed() {
    let rig = Rig::bare();
    let refusal = |error| {
        let fails_at = Some(("session/new".into(), error));
        rig.cast("qwen", Profile { fails_at, ..Profile::default() });
        rig.say("hi", &["--agent", "qwen"]).exited(1).stderr
    };
    let wrong = refusal(json!({ "code": 401, "message": "Incorrect API key provided" }));
    assert!(wrong.contains("The key that qwen uses was refused"), "{wrong}");
    let data = json!({ "authMethods": [{ "id": "oauth" }] });
    let none =
        refusal(json!({ "code": -32000, "message": "Authentication required", "data": data }));
    assert!(none.contains("not logged in") && !none.contains('{'), "{none}");
}
