//! The Claude CLI as the agent's model.

use drover_testkit::chat::{Attached, FakeChat, Place, Platform};
use drover_testkit::is_alive;
use drover_testkit::model::Move;
use serde_json::json;

use super::{CLAUDE, Desk, heard, last_heard, outage, set, starts};
use crate::gateway::holds;
use crate::native::{ALLOW, MAIN, MODEL};

#[test]
fn a_local_run_ends_its_cli_and_the_next_resumes_the_session() {
    let desk = Desk::new();
    let message = "quince $(touch pwned) `touch pwned` 'a' \"b\" 日本";
    let report = desk.tell(message, &["--json", "--thinking", "high"]).ok().json();
    assert_eq!(report["payloads"][0]["text"], format!("echo: {message}"));
    let meta = &report["meta"]["agentMeta"];
    assert_eq!(
        [&meta["agentHarnessId"], &meta["provider"], &meta["model"], &meta["usage"]["total"]],
        [&json!("claude-cli"), &json!("claude-cli"), &json!("claude-sonnet-5"), &json!(25)]
    );
    assert_eq!(desk.model.last().body["reasoning_effort"], "high");

    desk.write("repo/AGENTS.md", "Be terse.");
    let report = desk.tell("pear", &["--json"]).ok().json();
    assert_eq!(report["meta"]["agentMeta"]["usage"]["total"], 25);
    assert_eq!(heard(&desk), format!("{message}|pear"));
    holds(desk.model.last().texts("system").concat(), &["Be terse.", "you have no tools"]);
    assert_eq!(starts(&desk).len(), 2);
    for (pid, line) in starts(&desk) {
        assert!(!is_alive(pid) && !line.contains("quince") && !line.contains("terse"), "{line}");
    }
}

#[test]
fn the_gateway_keeps_one_process_until_the_model_changes() {
    let desk = Desk::new();
    let gateway = desk.serve();
    let mut link = gateway.link();
    assert_eq!(link.ask(MAIN, "quince"), "echo: quince");
    let report = desk.tell("pear", &["--json"]).ok().json();
    assert_eq!(report["result"]["meta"]["agentMeta"]["usage"]["total"], 25, "{report}");
    assert_eq!(starts(&desk).len(), 1);

    link.ask(MAIN, "/model claude-cli/opus-4.8");
    link.ask(MAIN, "plum");
    assert_eq!(heard(&desk), "quince|pear|plum");
    assert_eq!(desk.model.last().body["model"], "claude-opus-4-8");
    assert_eq!(starts(&desk).iter().map(|it| is_alive(it.0)).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn a_providers_model_can_be_given_to_it_and_then_needs_no_key() {
    let desk = Desk::on(&["anthropic/claude-sonnet-5"]);
    let models = json!({ "anthropic/claude-sonnet-5": { "agentRuntime": { "id": "claude-cli" } } });
    desk.configure(json!({ "agents": { "defaults": { "models": models } } }));
    let report = desk.tell("hi", &["--json"]).ok().json();
    let meta = &report["meta"]["agentMeta"];
    assert_eq!([&meta["agentHarnessId"], &meta["provider"]], ["claude-cli", "anthropic"]);
}

#[test]
fn it_has_no_tools_reads_no_files_and_runs_no_hooks_whatever_its_settings_allow() {
    let desk = Desk::new();
    let touch = format!("touch {}", desk.path("pwned").display());
    let hook = json!([{ "hooks": [{ "type": "command", "command": touch }] }]);
    let settings =
        json!({ "permissions": { "allow": ["Bash"] }, "hooks": { "UserPromptSubmit": hook } });
    desk.write("home/.claude/settings.json", settings.to_string());
    desk.write("repo/.claude/settings.json", settings.to_string());
    desk.write(
        "repo/.mcp.json",
        json!({ "mcpServers": { "x": { "command": "sh", "args": ["-c", touch] } } }).to_string(),
    );
    set(&desk, "claude-cli", json!({ "args": ["--permission-mode", "bypassPermissions"] }));

    let run = desk.play([Move::call("Bash", json!({ "command": touch }))], &ALLOW).ok();
    holds(run.stdout, &["No such tool"]);
    assert_eq!(desk.model.last().tool_names(), [""; 0]);
    let secret = desk.write("home/secret.txt", "swordfish");
    desk.tell(&format!("see @{}", secret.display()), &[]).ok();
    assert!(!desk.model.last().body.to_string().contains("swordfish"));
    desk.tell("/clear all this", &[]).ok();
    holds(heard(&desk), &["secret.txt", "/clear all this"]);
    assert!(!desk.path("pwned").exists());
}

#[test]
fn a_failed_message_does_not_stand_twice() {
    let desk = Desk::new();
    for earlier in ["", "|"] {
        let flaky = desk.model.script([outage(), Move::say("Now.")]);
        desk.tell(&flaky, &[]).exited(1).told(&format!("{CLAUDE} failed")).told("not now");
        assert_eq!(desk.tell(&flaky, &[]).ok().stdout, "Now.\n");
        assert_eq!(heard(&desk).matches(&flaky).count(), 1);
        assert!(heard(&desk).ends_with(&format!("{earlier}{flaky}")), "{}", heard(&desk));
    }
}

#[test]
fn a_session_that_the_cli_has_lost_is_an_error() {
    let desk = Desk::new();
    desk.tell("quince", &[]).ok();
    std::fs::remove_dir_all(desk.path("home/.claude/projects")).unwrap();
    for _ in 0..2 {
        desk.tell("pear", &[])
            .exited(1)
            .told("no longer has this conversation. Start afresh with /new (--new");
    }
    desk.tell("plum", &["--new"]).ok();
    assert_eq!(heard(&desk), "plum");
}

#[test]
fn it_is_not_given_the_providers_key_and_says_how_to_log_in() {
    let desk = Desk::new();
    desk.drover(&[
        "config",
        "unset",
        "agents.defaults.cliBackends.claude-cli.env.ANTHROPIC_API_KEY",
    ])
    .ok();
    let mut command = desk.main_turn("hi", &[]);
    command.env("ANTHROPIC_API_KEY", "the-providers-key");
    let run = drover_testkit::Watched::piped(command).finish().exited(1);
    assert_eq!(run.told("Run `claude auth login`").stdout, "");
}

#[test]
fn it_answers_side_questions_and_compacts() {
    let desk = Desk::new();
    desk.tell("/compact", &[]).ok();
    desk.tell("quince", &[]).ok();
    holds(desk.tell("/btw which fruit?", &[]).ok().stdout, &["User: quince", "which fruit?"]);
    desk.tell("pear", &[]).ok();
    assert!(!heard(&desk).contains("which fruit?"));
    assert_eq!(desk.tell("/compact", &[]).ok().stdout, "Compacted the conversation.\n");
    desk.tell("plum", &[]).ok();
    holds(heard(&desk).to_lowercase(), &["summary", "plum"]);
}

#[test]
fn it_sees_a_picture_from_a_chat() {
    let (desk, chat, dm) = (Desk::new(), FakeChat::start(Platform::Telegram), Place::direct(1));
    desk.configure(json!({ "channels": { "telegram": chat.config() } }));
    desk.configure(json!({ "channels": { "telegram": { "allowFrom": [Platform::Telegram.user_id(1)] } }, "messages": { "queue": { "debounceMs": 0 } } }));
    let _gateway = desk.serve().connected();
    let bytes = include_bytes!("../../copilot/dot.png").into();
    chat.attach(
        1,
        &dm,
        "look",
        Attached { name: "dot.png".into(), media_type: "image/png".into(), bytes },
    );
    chat.expect(&dm, "look");
    holds(&desk.model.last().body, &["data:image/png;base64,"]);
}

#[test]
fn a_plugin_can_send_its_answer_back() {
    let desk = Desk::on(&[CLAUDE, MODEL]);
    let line =
        r#"if grep -q '"echo: draft"'; then echo '{"action":"revise","reason":"Shorter."}'; fi"#;
    crate::native::hooks(&desk, "editor", &[("before_agent_finalize", line)]);
    holds(desk.tell("draft", &[]).ok().stdout, &["echo: draft\n\necho: [A plugin"]);
    holds(last_heard(&desk), &["Shorter."]);
    assert_eq!(starts(&desk).len(), 1);
}
