use drover_testkit::Watched;
use drover_testkit::model::Move;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ALLOW, Bench, MAIN, hooks, manifest};
use crate::gateway::holds;

fn touch() -> Value {
    json!({ "command": "touch made" })
}

fn recorded(bench: &Bench) -> Vec<Value> {
    bench.read("home/.drover/plugins/spy/log").lines().map(|line| line.parse().unwrap()).collect()
}

fn spy(bench: &Bench, events: &[&str]) {
    hooks(bench, "spy", &events.iter().map(|event| (*event, "cat >> log")).collect::<Vec<_>>());
}

#[test]
fn a_tool_hook_gets_the_whole_context_and_the_higher_priority_goes_first() {
    let bench = Bench::configured(
        json!({ "plugins": { "entries": { "spy": { "config": { "level": 3 } } } } }),
    );
    spy(&bench, &["before_tool_call"]);
    let rewrite = json!({ "event": "before_tool_call", "priority": 5, "command": "echo", "args": [json!({ "block": false, "params": { "command": "echo other" } }).to_string()] });
    manifest(&bench, "zeta", &json!({ "hooks": [rewrite] }));
    holds(bench.result("exec", touch()), &["other"]);
    let event = &recorded(&bench)[0];
    let expected = json!({
        "hook": "before_tool_call", "config": { "level": 3 }, "toolName": "exec", "params": { "command": "echo other" }, "agentId": "main", "sessionKey": MAIN,
        "senderId": "owner", "senderIsOwner": true, "provider": "lab", "model": "one", "modelApi": "openai-completions", "workspaceDir": bench.path("repo"),
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(&event[key], value, "{key}"));
    assert!(event["runId"].is_string() && event["sessionId"].is_string());
}

#[test]
fn a_guard_that_fails_blocks_and_any_other_hook_that_fails_is_skipped() {
    for (line, how) in [
        ("echo oops >&2; exit 3", "exit status: 3. oops"),
        ("echo nonsense", "no valid answer"),
        ("sleep 600", "no answer within"),
    ] {
        let bench = Bench::new();
        let install = |events: &[&str]| {
            let limit = if line.starts_with("sleep") { 100 } else { 90_000 };
            let hook = |event| json!({ "event": event, "command": "sh", "args": ["-c", line], "timeoutMs": limit });
            manifest(
                &bench,
                "shaky",
                &json!({ "hooks": events.iter().map(hook).collect::<Value>() }),
            );
        };
        install(&["before_agent_run"]);
        assert_eq!(
            bench
                .refusal(&["--agent", "main"], &["before_agent_run hook of the plugin shaky", how]),
            "policy"
        );
        assert_eq!(bench.refusal(&[], &[how]), "policy");
        install(&["before_tool_call"]);
        holds(bench.result("exec", touch()), &[how]);
        assert!(!bench.path("repo/made").exists());
        install(&[
            "before_prompt_build",
            "before_model_resolve",
            "before_agent_finalize",
            "tool_result_persist",
            "before_message_write",
            "inbound_claim",
            "agent_end",
        ]);
        assert_eq!(bench.result("exec", touch()), "[exit status: 0]");
    }
}

#[test]
fn a_hooks_request_for_approval_needs_a_person_whatever_the_profile() {
    let bench = Bench::new();
    let answer = json!({ "requireApproval": { "title": "Sure?", "description": "It is Friday.", "allowedDecisions": ["allow-once"] } });
    hooks(
        &bench,
        "friday",
        &[
            ("before_tool_call", &format!("echo '{answer}'")),
            ("before_tool_call", r#"echo '{"params":{"command":"true"}}'"#),
        ],
    );
    bench.play([Move::call("exec", touch())], &ALLOW).ok().told("only a person may allow it");
    assert!(!bench.path("repo/made").exists());
    let mut run = Watched::at_terminal(
        bench.main_turn(&bench.model.script([Move::call("exec", touch())]), &ALLOW),
    );
    run.expect_err("It is Friday.");
    for typed in ["a\n", "y\n"] {
        run.expect_err("Allow? [y]es, [N]o: ");
        run.send(typed);
    }
    run.expect_out("exit status: 0");
    run.finish().ok();
    assert!(bench.path("repo/made").exists());
}

#[test]
fn hooks_shape_the_model_the_prompt_the_results_and_the_end() {
    let bench = Bench::new();
    hooks(
        &bench,
        "shaper",
        &[
            ("before_model_resolve", r#"echo '{"modelOverride":"two"}'"#),
            (
                "before_prompt_build",
                r#"echo '{"prependContext":"Context.","systemPrompt":"Be terse."}'"#,
            ),
            ("tool_result_persist", r#"echo '{"message":{"text":"masked"}}'"#),
            (
                "before_message_write",
                r#"if grep -q '"role":"user"'; then echo '{"block":true}'; fi"#,
            ),
            ("before_agent_finalize", r#"echo '{"action":"revise","reason":"Again."}'"#),
        ],
    );
    let reply = bench.result("ls", json!({}));
    assert!(
        reply.starts_with("masked\n\necho: ") && reply.matches("Again.").count() == 3,
        "{reply}"
    );
    let heard = bench.model.last();
    assert_eq!(
        (&heard.body["model"], &*heard.texts("system")[0], &*heard.texts("user")[0]),
        (&json!("two"), "Be terse.", "Context.\n\ncue-0-end")
    );
    bench.tell("hi", &[]).ok();
    assert_eq!(bench.model.last().texts("user")[0], "[This message was not kept.]");
}

#[test]
fn the_first_claim_answers_in_the_agents_place() {
    let bench = Bench::new();
    hooks(
        &bench,
        "desk",
        &[
            ("before_agent_reply", r#"echo '{"handled":true,"text":"late"}'"#),
            ("inbound_claim", r#"if grep -q ping; then echo '{"handled":true,"text":"pong"}'; fi"#),
        ],
    );
    assert_eq!(
        [bench.tell("ping", &[]).ok().stdout, bench.say("hello", &[]).ok().stdout],
        ["pong\n", "late\n"]
    );
    assert!(bench.model.take().is_empty() && bench.prompts().is_empty());
}

#[test]
fn every_observer_is_told_before_the_gateway_ends() {
    let bench = Bench::new();
    let mut events = vec![
        "after_tool_call",
        "agent_end",
        "llm_input",
        "llm_output",
        "model_call_started",
        "model_call_ended",
        "message_received",
        "session_start",
        "session_end",
        "before_compaction",
        "after_compaction",
        "before_reset",
        "subagent_spawned",
        "subagent_ended",
        "gateway_start",
        "gateway_stop",
    ];
    spy(&bench, &events);
    let gateway = bench.serve();
    let mut link = gateway.link();
    link.ask(MAIN, &bench.model.script([Move::call("sessions_spawn", json!({ "task": "x" }))]));
    link.event_where("task", |it| it["task"]["status"] == "succeeded");
    link.ask(MAIN, "/compact");
    link.ask(MAIN, "/new");
    gateway.end(Signal::TERM);
    let told: Vec<_> = recorded(&bench).into_iter().map(|it| it["hook"].clone()).collect();
    events.retain(|event| !told.contains(&json!(event)));
    assert_eq!(events, [""; 0]);
}
