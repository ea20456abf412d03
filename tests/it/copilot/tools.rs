use drover_testkit::Watched;
use drover_testkit::chat::{Attached, FakeChat, Place, Platform};
use drover_testkit::model::Move;
use serde_json::{Value, json};

use super::{bench, provide, set};
use crate::gateway::holds;
use crate::native::{ALLOW, MAIN, hooks};

fn write(path: &str) -> Move {
    Move::call("write", json!({ "path": path, "content": "new" }))
}

#[test]
fn the_model_is_offered_our_tools_and_none_of_copilots() {
    let bench = bench();
    let sorted = || bench.tools().into_iter().collect::<std::collections::BTreeSet<_>>();
    let bridged = sorted();
    holds(
        bench.result("create", json!({ "path": bench.path("repo/a"), "file_text": "x" })),
        &["does not exist"],
    );
    assert!(!bench.path("repo/a").exists());
    set(&bench, json!({ "toolsAllow": ["read", "group:runtime"] }));
    assert_eq!(Vec::from_iter(sorted()), ["exec", "process", "read"]);
    set(&bench, json!({ "includeCoreTools": false }));
    assert_eq!(sorted().len(), 0);
    provide(&bench, json!({ "agentRuntime": { "id": "openclaw" } }));
    assert_eq!(bridged, sorted());
}

#[test]
fn a_write_waits_for_approval_and_a_hook_with_the_whole_context_can_block_it() {
    let bench = bench();
    hooks(
        &bench,
        "wall",
        &[(
            "before_tool_call",
            r#"tee event | grep -q secret && echo '{"block":true,"blockReason":"walled off"}'; true"#,
        )],
    );
    let gateway = bench.serve();
    let (mut link, mut reviewer) = (gateway.link(), gateway.reviewer());
    let run = link.chat(MAIN, &bench.model.script([write("note")]));
    let request = reviewer.event("plugin.approval.requested");
    assert!(!bench.path("repo/note").exists());
    bench.drover(&["approvals", "allow", request["id"].as_str().unwrap()]).ok();
    link.reply(&run);
    assert_eq!(bench.read("repo/note"), "new");

    let event: Value = bench.read("home/.drover/plugins/wall/event").parse().unwrap();
    let context =
        ["runId", "sessionKey", "senderIsOwner", "model", "modelApi"].map(|key| event[key].clone());
    assert_eq!(Value::from(context), json!([run, MAIN, true, "one", "openai-completions"]));
    holds(
        link.ask(MAIN, &bench.model.script([write("secret")])),
        &["Blocked by the plugin wall: walled off"],
    );
    assert!(!bench.path("repo/secret").exists());
}

#[test]
fn calls_whose_order_matters_keep_it() {
    let bench = bench();
    let append = |number| ("exec", json!({ "command": format!("echo {number} >> log") }));
    let calls = (1..=5).map(append).chain([("read", json!({ "path": "log" }))]);
    let reply = bench.play([Move::calls(calls)], &ALLOW).ok().stdout;
    assert_eq!(bench.read("repo/log"), "1\n2\n3\n4\n5\n");
    holds(reply, &["5"]);
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn the_shared_surface_and_the_sandbox_apply() {
    let bench = bench();
    bench.configure(json!({ "tools": { "codeMode": true }, "agents": { "defaults": { "sandbox": { "mode": "all", "workspaceAccess": "ro" } } } }));
    let code = format!(
        "return await tools.call('exec', {{ command: 'touch {}' }})",
        bench.path("repo/a").display()
    );
    holds(bench.result("exec", json!({ "code": code })), &["Read-only file system"]);
    assert!(!bench.model.last().tool_names().contains(&"write"));
}

#[test]
fn a_parent_yields_and_is_woken_once_even_from_behind_tool_search() {
    for hides in [false, true] {
        let bench = bench();
        bench.configure(
            json!({ "tools": { "toolSearch": if hides { json!("tools") } else { json!(false) } } }),
        );
        let call = |name, args: Value| {
            if hides {
                Move::call("tool_call", json!({ "id": name, "args": args }))
            } else {
                Move::call(name, args)
            }
        };
        let task = bench.model.script([Move::say("CHILD-OK")]);
        let reply = bench
            .play(
                [
                    call("sessions_spawn", json!({ "task": task })),
                    call("sessions_yield", json!({})),
                ],
                &ALLOW,
            )
            .ok()
            .stdout;
        assert_eq!(
            (reply.matches("CHILD-OK").count(), &bench.tasks()[0]["status"]),
            (1, &json!("succeeded")),
            "{reply}"
        );
    }
}

#[test]
fn the_sdks_own_callbacks_run_commands_and_a_broken_guard_denies() {
    let bench = bench();
    let deny = r#"cat > input; echo '{"permissionDecision":"deny","permissionDecisionReason":"not today"}'"#;
    for (line, words) in [(deny, "not today"), ("exit 3", "exit status: 3")] {
        let callbacks = json!({ "onPreToolUse": { "command": "sh", "args": ["-c", line] } });
        set(
            &bench,
            json!({ "hooksConfig": callbacks, "enableSessionTelemetry": true, "infiniteSessionConfig": { "enabled": false } }),
        );
        holds(bench.play([write("note")], &ALLOW).ok().stdout, &[words]);
    }
    holds(bench.read("home/.drover/input"), &[r#""toolName":"write""#]);
    assert!(!bench.path("repo/note").exists());
}

#[test]
fn a_message_that_a_callback_blocks_fails_at_once_and_never_reaches_the_model() {
    let bench = bench();
    let line = r#"test -e open || echo '{"decision":"block","reason":"not today"}'"#;
    set(
        &bench,
        json!({ "hooksConfig": { "onUserPromptSubmitted": { "command": "sh", "args": ["-c", line] } } }),
    );
    bench.tell("quince", &[]).exited(1).told("blocked the message: not today");
    bench.write("home/.drover/open", "");
    bench.tell("pear", &[]).ok();
    assert!(!super::heard(&bench).contains("quince"));
}

#[test]
fn an_image_that_a_tool_reads_reaches_the_model() {
    let bench = bench();
    bench.write("repo/dot.png", include_bytes!("dot.png"));
    bench.play([Move::call("read", json!({ "path": "dot.png" }))], &[]).ok();
    holds(&bench.model.last().body, &["data:image/png;base64,"]);
}

fn question(bench: &crate::native::Bench) -> String {
    bench.model.script([Move::call(
        "ask_user",
        json!({ "question": "Which colour?", "choices": ["Red", "Blue"] }),
    )])
}

#[test]
fn in_a_chat_a_question_is_answered_by_a_button_a_number_or_free_text_and_a_picture_is_seen() {
    let (bench, chat, dm) = (bench(), FakeChat::start(Platform::Telegram), Place::direct(1));
    bench.configure(json!({ "channels": { "telegram": chat.config() } }));
    bench.configure(json!({ "channels": { "telegram": { "allowFrom": [Platform::Telegram.user_id(1)] } }, "messages": { "queue": { "debounceMs": 0 } } }));
    bench.configure(json!({ "commands": { "ownerAllowFrom": [format!("telegram:{}", Platform::Telegram.user_id(1))] } }));
    let _gateway = bench.serve().connected();
    let ask = || chat.ask(1, &dm, &question(&bench), "Which colour?");
    chat.press(1, &ask(), "Blue");
    chat.expect(&dm, "User selected: Blue");
    for (typed, told) in [("1", "User selected: Red"), ("Mauve", "User responded: Mauve")] {
        ask();
        chat.ask(1, &dm, typed, told);
    }
    let card = ask();
    chat.ask(1, &dm, "/stop", "cancelled");
    chat.expect_edit(&card, "✗");

    chat.attach(
        1,
        &dm,
        "look",
        Attached {
            name: "dot.png".into(),
            media_type: "image/png".into(),
            bytes: include_bytes!("dot.png").into(),
        },
    );
    chat.expect(&dm, "look");
    holds(&bench.model.last().body, &["data:image/png;base64,"]);
}

#[test]
fn a_question_is_put_to_the_terminal_or_says_that_nobody_is_there() {
    let bench = bench();
    holds(bench.tell(&question(&bench), &[]).ok().stdout, &["Nobody is there to ask"]);
    let mut run = Watched::at_terminal(bench.main_turn(&question(&bench), &[]));
    run.expect_err("Your answer:");
    run.send("blue\n");
    run.expect_out("User selected: Blue");
    run.finish().ok();
}

#[test]
fn a_callback_that_says_ask_has_a_person_decide_whatever_the_profile() {
    let bench = bench();
    let ask = r#"echo '{"permissionDecision":"ask","permissionDecisionReason":"look first"}'"#;
    set(
        &bench,
        json!({ "hooksConfig": { "onPreToolUse": { "command": "sh", "args": ["-c", ask] } } }),
    );
    bench.configure(json!({ "acp": { "permissionMode": "approve-all" } }));
    let gateway = bench.serve();
    let (mut link, mut reviewer) = (gateway.link(), gateway.reviewer());
    for (decision, is_written) in [("deny", false), ("allow", true)] {
        let run = link.chat(MAIN, &bench.model.script([write("note")]));
        let request = reviewer.event("plugin.approval.requested");
        holds(&request, &["look first", "note"]);
        bench.drover(&["approvals", decision, request["id"].as_str().unwrap()]).ok();
        link.ending(&run);
        assert_eq!(bench.path("repo/note").exists(), is_written);
    }
}
