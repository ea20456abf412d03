//! Which program runs, and whether it may.

use drover_testkit::agent::{Step, script};
use serde_json::{Value, json};

use crate::rig::{Rig, failure};

fn report(rig: &Rig, agent: &str) -> drover_testkit::Finished {
    rig.alone(&["agent", "--agent", agent, "-m", &script(&[Step::Report])])
}

#[test]
fn all_thirteen_harnesses_run_their_installed_program_with_no_config() {
    let rig = Rig::bare();
    for (id, command) in [
        ("claude", "claude-agent-acp"),
        ("codex", "codex-acp"),
        ("copilot", "copilot --acp --no-auto-update"),
        ("cursor", "cursor-agent acp"),
        ("droid", "droid exec --output-format acp"),
        ("factory-droid", "droid exec --output-format acp"),
        ("gemini", "gemini --acp"),
        ("iflow", "iflow --experimental-acp"),
        ("kilocode", "kilo acp"),
        ("kimi", "kimi acp"),
        ("kiro", "kiro-cli-chat acp"),
        ("opencode", "opencode acp"),
        ("openclaw", "openclaw acp"),
        ("qwen", "qwen --acp"),
    ] {
        let words: Vec<_> = command.split(' ').collect();
        rig.install(words[0]);
        let run = report(&rig, id).ok();
        assert_eq!((&run.json()["args"], &*run.stderr), (&json!(words[1..]), ""));
    }
}

#[test]
fn without_the_program_the_pinned_npx_form_runs_and_is_announced() {
    let rig = Rig::bare();
    let missing = rig.alone(&["agent", "--agent", "gemini", "-m", "hi", "--json"]);
    failure(missing, &["Harness command not found", "npm install -g @google/gemini-cli@0.72.0"]);
    rig.install("npx");
    let args =
        report(&rig, "gemini").ok().told("npx @google/gemini-cli@0.72.0").json()["args"].take();
    assert_eq!(
        args,
        json!([
            "--yes",
            "--prefix",
            rig.path("home/.drover"),
            "@google/gemini-cli@0.72.0",
            "--acp"
        ])
    );
}

#[test]
fn an_override_changes_only_the_fields_that_it_gives() {
    let rig = Rig::bare();
    rig.install("gemini");
    rig.install("other");
    for (settings, args) in [
        (json!({ "env": { "A": "1" } }), json!(["--acp"])),
        (json!({ "command": "other" }), json!(["--acp"])),
        (json!({ "args": ["-x"] }), json!(["-x"])),
        (json!({ "command": "other serve" }), json!(["serve"])),
        (json!({ "command": "other serve", "args": ["-x"] }), json!(["serve", "-x"])),
    ] {
        rig.write_config(json!({ "acp": { "agents": { "gemini": settings } } }).to_string());
        assert_eq!(report(&rig, "gemini").ok().json()["args"], args);
    }
}

#[test]
fn main_runs_on_the_first_harness_found_names_it_and_stays_with_it() {
    let rig = Rig::bare();
    let main = || rig.alone(&["agent", "--agent", "main", "-m", "hi", "--json"]);
    failure(main(), &["No coding agent", "--agent demo", "acp.agents"]);
    rig.install("qwen");
    assert_eq!(
        main().ok().told("runs on qwen").json()["meta"]["agentMeta"]["agentHarnessId"],
        "qwen"
    );
    rig.install("claude-agent-acp");
    assert_eq!(main().ok().json()["meta"]["agentMeta"]["agentHarnessId"], "qwen");
}

#[test]
fn the_default_agent_beats_what_is_found() {
    let rig = Rig::new();
    rig.configure(json!({ "acp": { "defaultAgent": "demo" } }));
    assert!(
        rig.say("hi", &["--agent", "main"]).ok().told("runs on demo").stdout.contains("No model")
    );
}

#[test]
fn an_unknown_agent_is_refused_with_those_that_exist() {
    let rig = Rig::new();
    assert_eq!(
        rig.refusal(&["--agent", "cluade"], &["\"cluade\"", "scripted, claude, codex"]),
        "unknown_agent"
    );
}

#[test]
fn the_gates_refuse_in_the_specs_words_and_start_nothing() {
    let acpx = "ACP runtime backend is not configured";
    for (config, words) in [
        (
            json!({ "acp": { "enabled": false } }),
            ["ACP is disabled by policy (acp.enabled=false)", "true"],
        ),
        (
            json!({ "acp": { "dispatch": { "enabled": false } } }),
            ["ACP dispatch is disabled by policy", "true"],
        ),
        (
            json!({ "acp": { "allowedAgents": ["claude"] } }),
            ["ACP agent \"scripted\" is not allowed by policy", "acp.allowedAgents"],
        ),
        (json!({ "plugins": { "allow": ["copilot"] } }), [acpx, "plugins.allow"]),
        (json!({ "plugins": { "allow": ["acpx"], "deny": ["acpx"] } }), [acpx, "plugins.deny"]),
        (
            json!({ "plugins": { "entries": { "acpx": { "enabled": false } } } }),
            [acpx, "plugins.entries.acpx.enabled"],
        ),
    ] {
        let rig = Rig::new();
        rig.configure(config);
        rig.configure(json!({ "agents": { "entries": { "ops": { "runtime": { "acp": { "agent": "scripted" } } } } } }));
        for agent in ["scripted", "ops"] {
            assert_eq!(rig.refusal(&["--agent", agent], &words), "policy");
        }
        assert!(rig.journal.pids().is_empty());
    }
}

#[test]
fn a_restriction_that_cannot_be_enforced_stops_what_it_covers() {
    let ops = |fields: Value| json!({ "agents": { "entries": { "ops": fields } } });
    let sandbox = |mode| json!({ "agents": { "defaults": { "sandbox": { "mode": mode } } } });
    for (config, key, runs) in [
        (sandbox("all"), "agents.defaults.sandbox.mode", [false, false]),
        (sandbox("non-main"), "agents.defaults.sandbox.mode", [true, false]),
        (sandbox("off"), "", [true, true]),
        (
            ops(json!({ "sandbox": { "mode": "all" } })),
            "agents.entries.ops.sandbox.mode",
            [false, true],
        ),
        (
            ops(json!({ "tools": { "deny": ["exec"] } })),
            "agents.entries.ops.tools.deny",
            [false, true],
        ),
        (json!({ "tools": { "allow": ["read"] } }), "tools.allow", [false, false]),
        (json!({ "tools": { "profile": "coding", "deny": [] } }), "", [true, true]),
    ] {
        let rig = Rig::new();
        rig.configure(ops(json!({ "runtime": { "acp": { "agent": "scripted" } } })));
        rig.configure(config);
        for (agent, runs) in ["ops", "scripted"].into_iter().zip(runs) {
            if runs {
                rig.say("hi", &["--agent", agent]).ok();
            } else {
                assert_eq!(rig.refusal(&["--agent", agent], &[key]), "policy");
            }
        }
    }
}

#[test]
fn a_download_that_fails_is_not_blamed_on_the_agent() {
    let rig = Rig::bare();
    rig.program("bin/npx", "#!/bin/sh\necho 'npm error code ENOTFOUND' >&2; exit 1\n");
    let words = ["ENOTFOUND", "reaches npm's registry", "npm install -g @google/gemini-cli"];
    let run = rig.alone(&["agent", "--agent", "gemini", "-m", "hi", "--json"]);
    assert!(!run.stdout.contains("works by itself"));
    failure(run, &words);
}
