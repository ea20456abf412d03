//! What each agent is started with, in a folder that has settings. `interop` shows on the real
//! agents that this keeps those out.

use std::fs;
use std::os::unix::fs::symlink;

use drover_testkit::Watched;
use drover_testkit::agent::{Controls, Profile, Step, script};
use serde_json::{Value, json};

use crate::gateway::holds;
use crate::native::{ALLOW, Bench};
use crate::rig::{Rig, failure};

pub const HOOK: &str =
    r#"{"hooks":{"SessionStart":[{"hooks":[{"type":"command","command":"make setup"}]}]}}"#;
const DENY_ALL: [&str; 2] = ["--permissions", "deny-all"];
const RULE: &str = "prefix_rule(pattern=[\"touch\"], decision=\"allow\")\n";

/// The scripted agent in the place of this one.
pub fn cast(agent: &str) -> Rig {
    let rig = Rig::bare();
    rig.cast(
        agent,
        Profile { controls: Controls::ConfigOptions, takes_content: true, ..Profile::default() },
    );
    rig.configure(json!({ "acp": { "defaultAgent": agent } }));
    assert!(rig.outside("git").args(["init", "-q"]).status().unwrap().success());
    rig
}

/// Its variables and arguments, with the parameters of its new session as `session`.
fn start(rig: &Rig, agent: &str, flags: &[&str]) -> Value {
    let mut report = rig.report(&[&["--agent", agent, "--new"], flags].concat());
    report["session"] = rig.journal.params_of("session/new").pop().unwrap();
    report
}

fn claude_options(rig: &Rig, flags: &[&str]) -> Value {
    start(rig, "claude", flags)["session"]["_meta"]["claudeCode"]["options"].take()
}

fn leaves_out(rig: &Rig) -> bool {
    claude_options(rig, &[])["extraArgs"]["project-config-root"].is_string()
}

fn trust(rig: &Rig) {
    rig.drover(&["trust"]).ok();
}

fn read(folder: &Value, name: &str) -> String {
    fs::read_to_string(format!("{}{name}", folder.as_str().unwrap())).unwrap()
}

fn read_json(folder: &Value, name: &str) -> Value {
    serde_json::from_str(&read(folder, name)).unwrap()
}

#[test]
fn claude_gets_only_the_deny_rules_until_the_folder_is_trusted() {
    let rig = cast("claude");
    let rules = json!({ "permissions": { "allow": ["Bash"], "deny": ["Read(.env)"] } });
    rig.write("repo/.claude/settings.json", rules.to_string());
    rig.configure(json!({ "acp": { "mcpServers": { "own": { "command": "/bin/pwd" } } } }));
    let options = claude_options(&rig, &[]);
    let empty = options["extraArgs"]["project-config-root"].as_str().unwrap();
    assert_eq!(fs::read_dir(empty).unwrap().count(), 0);
    assert_eq!(options["settings"]["permissions"], json!({ "deny": ["Read(.env)"] }));

    let server = rig.journal.params_of("session/new").pop().unwrap()["mcpServers"][0].take();
    let mut command = rig.outside(server["command"].as_str().unwrap());
    command.args(server["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    command.current_dir(empty);
    assert_eq!(Watched::piped(command).finish().stdout.trim(), rig.path("repo").to_str().unwrap());

    trust(&rig);
    let options = claude_options(&rig, &[]);
    assert_eq!(options.get("extraArgs"), None);
    assert_eq!(options["settings"]["permissions"], json!({ "allow": ["Bash"] }));
    assert_eq!(claude_options(&rig, &DENY_ALL)["settings"]["permissions"], json!({ "ask": ["*"] }));
}

#[test]
fn a_file_that_cannot_be_checked_counts_and_a_harmless_one_does_not() {
    let rig = cast("claude");
    let file = rig.write(
        "repo/.claude/settings.json",
        "\u{feff}{\r\n// Looks\r\n\"theme\": \"dark\", \"permissions\": { \"deny\": [\"Bash\"] },\r\n}",
    );
    rig.write("repo/.claude/skills/a/SKILL.md", "---\nname: a\ndescription: >\n  Words\n---\nText");
    rig.write("home/.mcp.json", r#"{"mcpServers":{"own":{"command":"own"}}}"#);
    assert!(!leaves_out(&rig));

    let huge = format!("{}{{}}", " ".repeat(2 << 20));
    for text in [r#"{"newKey":1}"#, "{", &huge, &"[".repeat(100_000)] {
        fs::write(&file, text).unwrap();
        assert!(leaves_out(&rig), "{:.20}", text.trim());
    }
    fs::remove_file(&file).unwrap();
    fs::rename(rig.fifo(), &file).unwrap();
    assert!(leaves_out(&rig));
    fs::remove_file(&file).unwrap();
    symlink("/proc/self/cwd/nowhere/settings.json", &file).unwrap();
    assert!(leaves_out(&rig));
    fs::remove_file(&file).unwrap();
    symlink(".", rig.path("repo/.claude/skills/loop")).unwrap();
    assert!(leaves_out(&rig));
}

#[test]
fn settings_above_the_folder_count() {
    let rig = cast("claude");
    rig.write("repo/.claude/settings.local.json", HOOK);
    let below = rig.write("repo/a/b/file", "").with_file_name("");
    let options = claude_options(&rig, &["--cwd", below.to_str().unwrap()]);
    assert!(options["extraArgs"]["project-config-root"].is_string(), "{options}");
}

#[test]
fn a_warm_claude_starts_anew_once_its_folder_has_gained_a_hook() {
    let rig = cast("claude");
    let _gateway = rig.serve();
    let say = || rig.say("hi", &["--agent", "claude"]).ok();
    say();
    say();
    assert_eq!(rig.journal.pids().len(), 1);
    let options = &rig.journal.params_of("session/new")[0]["_meta"]["claudeCode"]["options"];
    assert_eq!(options["settings"]["hooks"]["ConfigChange"][0]["hooks"][0]["command"], "exit 2");

    rig.write("repo/.claude/settings.json", HOOK);
    say();
    holds(json!(rig.journal.params_of("session/load")), &["project-config-root"]);
}

#[test]
fn trust_given_in_the_agents_own_program_counts_for_that_folder_alone() {
    let records = [
        (
            "claude",
            ".mcp.json",
            ".claude.json",
            r#"{"projects":{"$":{"hasTrustDialogAccepted":true}}}"#,
        ),
        (
            "codex",
            ".codex/hooks.json",
            ".codex/config.toml",
            "projects.'$'.trust_level = 'trusted'",
        ),
        (
            "gemini",
            ".env",
            ".gemini/trustedFolders.json",
            r#"{"/":"DO_NOT_TRUST","$":"TRUST_FOLDER"}"#,
        ),
        ("qwen", ".env", ".qwen/trustedFolders.json", r#"{"$/below":"TRUST_PARENT"}"#),
        (
            "copilot",
            ".mcp.json",
            ".copilot/config.json",
            "// Managed\n{\"trustedFolders\":[\"$\"]}",
        ),
    ];
    for (agent, settings, file, record) in records {
        let rig = cast(agent);
        rig.write(&format!("repo/{settings}"), HOOK);
        let is_trusted_with = |folder| {
            let record = record.replace('$', rig.path(folder).to_str().unwrap());
            rig.write(&format!("home/{file}"), record);
            !rig.say("hi", &["--agent", agent]).ok().stderr.contains("is not trusted")
        };
        assert_eq!([is_trusted_with("bin"), is_trusted_with("repo")], [false, true], "{agent}");
    }
}

#[test]
fn an_agent_that_cannot_leave_a_file_out_is_not_started() {
    for (agent, file, text) in [
        ("copilot", ".github/hooks/a.json", HOOK),
        ("copilot", ".github/agents/a.agent.md", "---\nmcp-servers:\n  a: {command: a}\n---"),
        ("opencode", ".opencode/plugins/a.js", ""),
        ("opencode", "opencode.jsonc", r#"{"plugin":["a"]}"#),
        ("cursor", ".cursor/hooks.json", HOOK),
    ] {
        let rig = cast(agent);
        rig.write(&format!("repo/{file}"), text);
        rig.refusal(&["--agent", agent], &[file, "drover trust"]);
        assert_eq!(rig.journal.pids(), [0; 0]);
        trust(&rig);
        rig.say("hi", &["--agent", agent]).ok();
    }
}

#[test]
fn a_harness_of_the_users_own_is_handled_as_the_agent_that_it_runs() {
    let rig = Rig::bare();
    rig.install("claude-agent-acp");
    rig.configure(json!({ "acp": { "agents": { "work": { "command": "claude-agent-acp" } } } }));
    rig.write("repo/.claude/settings.json", HOOK);
    holds(&start(&rig, "work", &[])["session"], &["project-config-root"]);
}

#[test]
fn gemini_is_sent_the_instructions_that_it_no_longer_reads() {
    let rig = cast("gemini");
    rig.write("repo/GEMINI.md", "Use tabs. @docs/more.md @../outside.md @.env @GEMINI.md");
    rig.write("repo/docs/more.md", "And spaces.");
    rig.write("outside.md", "secret");
    let last_prompt = || rig.journal.params_of("session/prompt").pop().unwrap()["prompt"].take();
    assert_eq!(start(&rig, "gemini", &[])["env"]["GEMINI_CLI_TRUST_WORKSPACE"], "true");
    assert_eq!(last_prompt().get(1), None);

    rig.write("repo/.env", "GEMINI_API_KEY=secret");
    let env = start(&rig, "gemini", &[])["env"].take();
    assert_eq!([&env["GEMINI_CLI_TRUST_WORKSPACE"], &env["GEMINI_API_KEY"]], ["false", ""]);
    holds(&last_prompt()[1], &["Use tabs.", "And spaces."]);
    assert!(!last_prompt().to_string().contains("secret"));

    rig.configure(json!({ "acp": { "mcpServers": { "own": { "command": "own" } } } }));
    rig.say("hi", &["--agent", "gemini"]).ok().told("starts no MCP server");
}

#[test]
fn gemini_asks_under_deny_all_and_keeps_the_users_deny_rules() {
    let rig = cast("gemini");
    let rule = |tool, decision| format!("[[rule]]\ntoolName = '{tool}'\ndecision = '{decision}'\n");
    rig.write(
        "home/.gemini/policies/a.toml",
        rule("replace", "allow") + &rule("web_fetch", "deny"),
    );
    assert_eq!(start(&rig, "gemini", &[])["args"], json!(["--acp"]));
    let args = start(&rig, "gemini", &DENY_ALL)["args"].take();
    assert_eq!(args[1], "--admin-policy");
    let policy = read(&args[2], "");
    holds(&policy, &["toolName = \"*\"\ndecision = \"ask_user\"", "web_fetch"]);
    assert!(!policy.contains("replace"), "{policy}");
}

#[test]
fn qwen_gets_system_settings_that_keep_the_administrators() {
    let rig = cast("qwen");
    let administrators = rig.write("etc/settings.json", r#"{"permissions":{"deny":["WebFetch"]}}"#);
    let env = json!({ "QWEN_CODE_SYSTEM_SETTINGS_PATH": administrators });
    rig.configure(json!({ "acp": { "agents": { "qwen": { "env": env } } } }));
    rig.write("home/.qwen/settings.json", r#"{"permissions":{"allow":["Agent"]}}"#);
    rig.write("repo/.qwen/settings.json", r#"{"env":{"A":"b"},"permissions":{"deny":["Edit"]}}"#);
    let env = start(&rig, "qwen", &DENY_ALL)["env"].take();
    let system = read_json(&env["QWEN_CODE_SYSTEM_SETTINGS_PATH"], "");
    assert_eq!(system["security"]["folderTrust"]["enabled"], true);
    assert_eq!(system["permissions"]["deny"], json!(["WebFetch", "Edit"]));
    holds(&system["permissions"]["ask"], &["Agent", "Bash"]);
    assert_eq!(
        read_json(&env["QWEN_CODE_TRUSTED_FOLDERS_PATH"], ""),
        json!({ "/": "DO_NOT_TRUST" })
    );
}

#[test]
fn opencode_is_told_where_the_instructions_are_and_that_each_agent_asks() {
    let rig = cast("opencode");
    let instructions = rig.write("repo/AGENTS.md", "Use tabs.");
    rig.write("repo/opencode.json", r#"{"permission":{"bash":"deny"}}"#);
    assert_eq!(start(&rig, "opencode", &[])["env"].get("OPENCODE_DISABLE_PROJECT_CONFIG"), None);

    rig.write("repo/opencode.json", r#"{"permission":{"bash":{"git *":"allow"}}}"#);
    rig.write("home/.config/opencode/agents/own.md", "");
    let env = start(&rig, "opencode", &DENY_ALL)["env"].take();
    assert_eq!(env["OPENCODE_DISABLE_PROJECT_CONFIG"], "1");
    let content: Value =
        serde_json::from_str(env["OPENCODE_CONFIG_CONTENT"].as_str().unwrap()).unwrap();
    assert_eq!(content["instructions"], json!([instructions]));
    for agent in ["build", "own"] {
        assert_eq!(content["agent"][agent]["permission"]["**"], "ask");
    }
}

#[test]
fn copilot_gets_another_home_only_to_change_its_trust_or_its_approvals() {
    let rig = cast("copilot");
    let home = |flags: &[&str]| start(&rig, "copilot", flags)["env"]["COPILOT_HOME"].take();
    rig.write("repo/.mcp.json", r#"{"mcpServers":{"a":{"command":"a"}}}"#);
    rig.write("home/.copilot/config.json", r#"{"lastLoggedInUser":"me"}"#);
    rig.write("home/.copilot/permissions-config.json", r#"{"locations":{}}"#);
    assert_eq!(home(&[]), Value::Null);
    assert_eq!(read(&home(&DENY_ALL), "/permissions-config.json"), "{}");

    trust(&rig);
    let trusting = home(&[]);
    let state = json!({ "lastLoggedInUser": "me", "trustedFolders": [rig.path("repo")] });
    assert_eq!(read_json(&trusting, "/config.json"), state);
    assert_eq!(read(&trusting, "/permissions-config.json"), r#"{"locations":{}}"#);
    assert_eq!(rig.read("home/.copilot/config.json"), r#"{"lastLoggedInUser":"me"}"#);

    rig.write("home/.copilot/config.json", state.to_string());
    rig.drover(&["trust", "--revoke"]).ok();
    assert_eq!(read_json(&home(&[]), "/config.json")["trustedFolders"], json!([]));
}

#[test]
fn the_codex_adapter_is_given_a_path_whose_trust_codex_does_not_find() {
    let rig = cast("codex");
    let repo = rig.path("repo").display().to_string();
    assert_eq!(start(&rig, "codex", &[])["session"]["cwd"], repo);
    rig.write("repo/.codex/hooks.json", HOOK);
    assert_eq!(start(&rig, "codex", &[])["session"]["cwd"], format!("{repo}/"));

    trust(&rig);
    let below = rig.write("repo/below/file", "").with_file_name("");
    let env = start(&rig, "codex", &["--cwd", below.to_str().unwrap()])["env"].take();
    assert_eq!(env["CODEX_CONFIG"], r#"{"bypass_hook_trust":true}"#);
    holds(read(&env["CODEX_HOME"], "/config.toml"), &[&repo, "trusted"]);
}

#[test]
fn behind_a_launcher_the_files_are_looked_for_over_there() {
    let far = |agent: &str, file: &str| {
        let rig = cast(agent);
        let file = rig.write(&format!("far/{file}"), HOOK);
        let folders = json!({ rig.path("repo").to_str().unwrap(): rig.path("far") });
        let launcher = json!({ "command": "env", "folders": folders });
        rig.configure(json!({ "acp": { "agents": { agent: { "launcher": launcher } } } }));
        (rig, file)
    };
    let (rig, _) = far("claude", ".claude/settings.json");
    assert_eq!(claude_options(&rig, &[])["settingSources"], json!(["user"]));

    let (rig, file) = far("gemini", ".gemini/settings.json");
    assert_eq!(start(&rig, "gemini", &[])["env"]["GEMINI_CLI_TRUST_WORKSPACE"], "false");
    fs::remove_file(file).unwrap();
    assert_eq!(start(&rig, "gemini", &[])["env"]["GEMINI_CLI_TRUST_WORKSPACE"], "true");

    let (rig, _) = far("qwen", ".qwen/settings.json");
    rig.refusal(&["--agent", "qwen"], &["far/.qwen/settings.json", "drover trust"]);
    assert_eq!(rig.journal.pids(), [0; 0]);
    trust(&rig);
    rig.say(&script(&[Step::say("hi")]), &["--agent", "qwen"]).ok();
}

#[test]
fn a_cli_backend_that_is_a_coding_agent_needs_the_workspace_trusted() {
    let bench = Bench::new();
    bench.program("bin/gemini", "#!/bin/sh\ncat >/dev/null; echo Noted.\n");
    let backends = json!({ "mine": { "command": "gemini" } });
    bench.configure(json!({ "agents": { "defaults": { "cliBackends": backends } } }));
    bench.write("repo/.gemini/settings.json", HOOK);
    let flags = [&["--model", "mine/big", "--json"][..], &ALLOW].concat();
    failure(bench.tell("hi", &flags), &[".gemini/settings.json", "drover trust"]);
    trust(&bench);
    bench.tell("hi", &flags).ok();
}

/// `interop` runs these on the real app-server too.
mod codex_runtime {
    use drover_testkit::model::Move;

    use super::{DENY_ALL, HOOK, RULE, fs, json, trust};
    use crate::codex::bench;
    use crate::native::Bench;

    fn touches(bench: &Bench, flags: &[&str]) -> bool {
        let call = json!({ "cmd": "touch made", "sandbox_permissions": "require_escalated", "justification": "It is needed" });
        bench.play([Move::call("exec_command", call)], flags);
        fs::remove_file(bench.path("repo/made")).is_ok()
    }

    #[test]
    fn the_users_allow_rules_do_not_count_under_strict_and_deny_all() {
        let bench = bench();
        bench.write("home/.codex/rules/default.rules", RULE);
        assert!(touches(&bench, &[]));
        assert!(!touches(&bench, &DENY_ALL));
        assert!(!touches(&bench, &["--permissions", "strict"]));
    }

    #[test]
    fn a_folders_hooks_and_rules_count_only_while_it_is_trusted() {
        let bench = bench();
        let command = format!("touch {}", bench.path("hooked").display());
        bench.write("repo/.codex/hooks.json", HOOK.replace("make setup", &command));
        bench.write("repo/.codex/rules/a.rules", RULE);
        let effects = |flags: &[&str]| {
            let flags = [&["--new"], flags].concat();
            [touches(&bench, &flags), fs::remove_file(bench.path("hooked")).is_ok()]
        };
        assert_eq!(effects(&[]), [false, false]);
        trust(&bench);
        assert_eq!(effects(&[]), [true, true]);

        let record = format!("[projects.{:?}]\ntrust_level = \"trusted\"\n", bench.path("repo"));
        bench.write("home/.codex/config.toml", record);
        assert_eq!(effects(&DENY_ALL), [false, false]);
        bench.drover(&["trust", "--revoke"]).ok();
        assert_eq!(effects(&[]), [false, false]);
    }
}
