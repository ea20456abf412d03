use std::net::TcpListener;

use drover_testkit::Watched;
use drover_testkit::agent::Profile;
use drover_testkit::chat::{FakeChat, Platform};
use serde_json::json;

use super::{assert_well, chmod, examine, fault, faults, healthy, obey};
use crate::gateway::holds;

#[test]
fn a_config_that_does_not_load_is_named_by_its_line_and_the_rest_is_still_checked() {
    let rig = healthy(Profile::default());
    rig.write_config("\u{feff}{\r\n  acp: {\r\n    defaultAgnet: 'x',\r\n  },\r\n}\r\n");
    chmod(&rig, "home/.drover/drover.json5", 0o666);
    let report = examine(&rig);
    let fix = fault(&report, "config", "fail", "defaultAgent");
    assert_eq!(fix, format!("${{EDITOR:-vi}} +3 {}", rig.config_file().display()));
    fault(&report, "files", "fail", "lets anyone change it");
    assert!(rig.journal.pids().is_empty());
}

#[test]
fn with_no_agent_at_all_it_points_to_onboarding() {
    let rig = healthy(Profile::default());
    rig.write_config("{ gateway: { port: 0 } }");
    assert_eq!(fault(&examine(&rig), "agents.main", "fail", "No coding agent"), "drover onboard");
    rig.write_config(
        "{ gateway: { port: 0 }, agents: { defaults: { model: 'anthropic/claude-x' } } }",
    );
    assert_eq!(
        fault(&examine(&rig), "agents.main", "fail", "no key"),
        "drover models auth add anthropic"
    );
}

#[test]
fn a_port_that_is_taken_and_an_open_door_are_fixed_by_their_commands() {
    let (rig, squatter) = (healthy(Profile::default()), TcpListener::bind("127.0.0.1:0").unwrap());
    rig.configure(json!({ "gateway": { "port": squatter.local_addr().unwrap().port() } }));
    obey(&rig, &fault(&examine(&rig), "port", "fail", "in use"));
    assert_well(&rig);
    rig.configure(json!({ "gateway": { "port": 0, "bind": "lan", "auth": { "mode": "none" } } }));
    obey(&rig, &fault(&examine(&rig), "port", "fail", "without a token"));
    assert!(!rig.read("home/.drover/drover.json5").contains("none"));
}

#[test]
fn a_wrong_gateway_token_is_a_fault() {
    let rig = healthy(Profile::default());
    let _gateway = rig.serve();
    let mut command = rig.command(&["doctor", "--json"]);
    command.env("DROVER_GATEWAY_TOKEN", "wrong").env("PATH", rig.path("bin"));
    let report = Watched::piped(command).finish().exited(1).json();
    holds(fault(&report, "port", "fail", "token mismatch"), &["$(drover gateway token)"]);
}

#[test]
fn each_gate_is_opened_by_its_command() {
    for plugins in [
        json!({ "allow": ["copilot"] }),
        json!({ "deny": ["it's", "ACPX"] }),
        json!({ "enabled": false }),
        json!({ "entries": { "acpx": { "enabled": false } } }),
    ] {
        let rig = healthy(Profile::default());
        rig.configure(json!({ "plugins": plugins, "acp": { "defaultAgent": "scripted" } }));
        obey(
            &rig,
            &fault(&examine(&rig), "agents.main", "fail", "ACP runtime backend is not configured"),
        );
        assert_eq!(examine(&rig)["harnesses"][0]["version"], "1.2.3");
    }
    let rig = healthy(Profile::default());
    rig.write("home/.drover/plugins/guard/drover.plugin.json", "{}");
    rig.configure(json!({ "plugins": { "allow": ["acpx"] } }));
    obey(&rig, &fault(&examine(&rig), "plugins.guard", "warn", "plugins.allow"));
    assert_well(&rig);
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn the_sandbox_is_tried_when_the_config_asks_for_one() {
    let rig = healthy(Profile::default());
    rig.configure(json!({ "agents": { "defaults": { "sandbox": { "mode": "non-main" } } } }));
    holds(fault(&examine(&rig), "sandbox", "fail", "not on the PATH"), &["install bubblewrap"]);
    rig.program(
        "bin/bwrap",
        "#!/bin/sh\necho 'No permissions to create new namespace' >&2; exit 1\n",
    );
    fault(&examine(&rig), "sandbox", "fail", "No permissions");
    rig.program("bin/bwrap", "#!/bin/sh\nexec /usr/bin/bwrap \"$@\"\n");
    holds(
        rig.alone(&["doctor"]).ok().stdout,
        &["✓ sandbox: agents.defaults.sandbox.mode asks for one, and it works."],
    );
}

#[test]
fn a_bots_token_is_shown_to_its_platform_and_never_printed() {
    for platform in [Platform::Telegram, Platform::Discord, Platform::Slack] {
        let (rig, chat, name) =
            (healthy(Profile::default()), FakeChat::start(platform), platform.name());
        let (id, mut settings) = (format!("channels.{name}:default"), chat.config());
        rig.configure(json!({ "channels": { name: settings } }));
        let report = examine(&rig);
        assert_eq!(faults(&report).len(), 1, "{report:#}");
        assert_eq!(fault(&report, "channels", "warn", "No gateway"), "drover gateway");
        holds(&report, &["It connects as "]);

        let gateway = rig.serve().connected();
        holds(rig.alone(&["doctor"]).ok().stdout, &[&format!("✓ {id}: It is connected.")]);
        holds(rig.alone(&["status"]).ok().stdout, &[&format!("{name}:default: connected")]);
        drop(gateway);

        let key = if settings["botToken"].is_string() { "botToken" } else { "token" };
        settings[key] = "1:wrong-secret".into();
        rig.configure(json!({ "channels": { name: settings } }));
        let report = examine(&rig);
        assert_eq!(
            fault(&report, &id, "fail", ""),
            format!("drover config set channels.{name}.{key} <token>")
        );
        assert!(!report.to_string().contains("wrong-secret"));
    }
}
