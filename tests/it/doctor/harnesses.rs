use drover_testkit::agent::{Controls, Profile};
use drover_testkit::{GatewayClient, Watched};
use rustix::process::Signal;
use serde_json::json;

use super::{examine, fault, faults, healthy};
use crate::gateway::holds;
use crate::rig::scripted_agent;

fn able() -> Profile {
    let login = Some("api_key".to_owned());
    Profile {
        controls: Controls::ConfigOptions,
        can_steer: true,
        takes_content: true,
        login,
        ..Profile::default()
    }
}

#[test]
fn the_table_holds_what_each_agent_said_and_no_prompt_is_sent() {
    let rig = healthy(able());
    rig.cast("plain", Profile { cannot_load: true, ..Profile::default() });
    let report = examine(&rig);
    assert!(faults(&report).is_empty(), "{report:#}");
    assert_eq!(
        report["harnesses"],
        json!([
            {
                "id": "scripted", "version": "1.2.3", "login": "yes", "resume": true, "steering": true, "images": true,
                "models": ["small", "large", "gpt-5.4"], "modes": ["auto", "default", "plan"], "error": null,
            },
            {
                "id": "plain", "version": "1.2.3", "login": "unknown", "resume": false, "steering": false,
                "images": false, "models": [], "modes": [], "error": null,
            },
        ])
    );
    holds(
        rig.alone(&["doctor"]).ok().stdout,
        &[
            "scripted  1.2.3    yes      yes     yes       yes     3       auto, default, plan\n",
            "All is well.",
        ],
    );
    assert!(rig.prompts().is_empty() && !rig.path("home/.drover/drover.db").exists());
    assert_eq!(
        rig.journal.params_of("session/new")[0]["cwd"],
        json!(rig.path("home/.drover/probe"))
    );
}

#[test]
fn agents_start_side_by_side_and_a_terminal_shows_which_are_left() {
    let rig = healthy(Profile::default());
    let (fifo, agent) = (rig.fifo(), scripted_agent());
    // Neither gets past its first line without the other.
    for (name, meet) in [("gemini", "read _ <"), ("qwen", "echo >")] {
        let text = format!(
            "#!/bin/sh\n{meet} '{}'\nSCRIPTED_AGENT={{}} exec '{}'\n",
            fifo.display(),
            agent.display()
        );
        rig.program(&format!("bin/{name}"), &text);
    }
    let mut command = rig.command(&["doctor"]);
    command.env("PATH", rig.path("bin"));
    let screen = Watched::at_terminal(command);
    screen.expect_out("0 of 3 done; waiting for scripted, gemini, qwen");
    screen.expect_out("All is well.");
    holds(screen.finish().ok().stdout, &["gemini    1.2.3    yes", "qwen      1.2.3    yes"]);
}

#[test]
fn an_agent_that_is_logged_out_dies_or_hangs_gets_its_cause_and_its_command() {
    let rig = healthy(Profile::default());
    let refusal = json!({ "code": -32000, "message": "Authentication required" });
    rig.cast("codex", Profile { login: Some("none".into()), ..Profile::default() });
    rig.cast(
        "gemini",
        Profile { fails_at: Some(("session/new".into(), refusal)), ..Profile::default() },
    );
    rig.program("bin/qwen", "#!/bin/sh\necho 'no such module' >&2; exit 3\n");
    let report = examine(&rig);
    assert_eq!(fault(&report, "harnesses.codex", "fail", "not logged in"), "codex login");
    assert_eq!(fault(&report, "harnesses.gemini", "fail", "GEMINI_API_KEY"), "gemini");
    // The config does not count on this one.
    holds(
        fault(&report, "harnesses.qwen", "warn", "no such module"),
        &["npm install -g @qwen-code/"],
    );
    let logins: Vec<_> = report["harnesses"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (&it["login"], it["error"].is_string()))
        .collect();
    assert_eq!(
        json!(logins),
        json!([["unknown", false], ["no", true], ["no", true], ["unknown", true]])
    );

    let rig = healthy(Profile { hangs_at: Some("initialize".into()), ..Profile::default() });
    rig.configure(json!({ "acp": { "timeoutSeconds": 1 } }));
    fault(&examine(&rig), "harnesses.scripted", "fail", "hung at initialize");
}

#[test]
fn nothing_is_downloaded_and_nothing_forbidden_is_started() {
    let rig = healthy(Profile::default());
    for name in ["npx", "claude", "qwen"] {
        rig.program(
            &format!("bin/{name}"),
            &format!("#!/bin/sh\n: > '{}'\n", rig.path("ran").display()),
        );
    }
    rig.configure(json!({ "acp": {
        "allowedAgents": ["scripted", "claude", "gemini", "fetched", "missing"],
        "agents": {
            "scripted": { "sandbox": { "mode": "workspace" } },
            "fetched": { "command": "npx -y some-agent" }, "missing": { "command": "no-such-program" },
        },
    } }));
    let report = examine(&rig);
    holds(
        fault(&report, "harnesses.claude", "warn", "may download"),
        &["npm install -g @agentclientprotocol/claude-agent-acp@"],
    );
    fault(&report, "harnesses.scripted", "fail", "asks for a sandbox");
    fault(&report, "harnesses.missing", "fail", "no-such-program");
    assert_eq!(report["harnesses"], json!([]));
    assert!(!rig.path("ran").exists() && rig.journal.pids().is_empty());
}

#[test]
fn a_signal_ends_the_agents_and_leaves_no_lock() {
    let rig = healthy(Profile::default());
    let fifo = rig.fifo();
    rig.program(
        "bin/qwen",
        &format!("#!/bin/sh\necho $$ > '{}'\nread _; read _\n", fifo.display()),
    );
    let mut command = rig.command(&["doctor", "--json"]);
    command.env("PATH", rig.path("bin"));
    let doctor = Watched::piped(command);
    let pid = std::fs::read_to_string(fifo).unwrap().trim().parse().unwrap();
    doctor.signal(Signal::INT);
    assert_eq!(doctor.finish().exited(130).json()["ok"], false);
    assert!(!drover_testkit::is_alive(pid));
    assert_eq!(rig.path("home/.drover/locks").read_dir().unwrap().count(), 0);
}

#[test]
fn the_gateway_and_the_chat_command_give_the_same_checks_to_the_owner_alone() {
    let rig = healthy(able());
    let mut command = rig.command(&[]);
    command.env("PATH", rig.path("bin"));
    let gateway = drover_testkit::Served::start(command, &rig.path("home/.drover"));
    let (mut owner, key) = (gateway.link(), "agent:scripted:chat");
    assert_eq!(owner.call("doctor.run", json!({}))["harnesses"], json!([]));
    assert!(rig.journal.pids().is_empty());
    assert_eq!(owner.call("doctor.run", json!({ "probe": true })), examine(&rig));
    holds(
        owner.ask(key, "/acp doctor"),
        &["ACP backend acpx: ready", "✓ scripted", "✓ store: ", "✓ port: The gateway is running"],
    );

    let token =
        rig.drover(&["gateway", "token", "create", "guest", "--scopes", "write"]).ok().stdout;
    let mut guest = GatewayClient::connect(&gateway.url, token.trim(), &[]);
    holds(guest.refusal("doctor.run", json!({})), &["operator.admin"]);
    assert!(!guest.ask(key, "/acp doctor").contains(".drover"));

    rig.write_config("{ acp: ");
    let report = owner.call("doctor.run", json!({}));
    fault(&report, "config", "fail", "drover.json5");
    fault(&report, "config", "warn", "last good config");
}

#[test]
fn a_session_lists_the_models_and_modes_that_its_agent_offers() {
    let rig = healthy(able());
    rig.say("hi", &[]).ok();
    let session = &rig.sessions()[0];
    assert_eq!(session["availableModels"], json!(["small", "large", "gpt-5.4"]));
    assert_eq!(session["availableModes"], json!(["auto", "default", "plan"]));

    let bench = crate::native::Bench::new();
    bench.tell("hi", &[]).ok();
    let session = &bench.sessions()[0];
    assert_eq!(session["availableModels"], json!(["lab/one", "lab/two", "lab/small"]));
    assert_eq!(session["availableModes"], json!([]));
}
