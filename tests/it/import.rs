//! `drover import openclaw`, on configs of our own writing.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use drover_testkit::agent::Step;
use drover_testkit::{Finished, Watched};
use serde_json::{Value, json};

use crate::gateway::holds;
use crate::rig::Rig;

const THEIRS: &str = "home/.openclaw/openclaw.json";
const OURS: &str = "home/.drover/drover.json5";

fn with(config: impl std::fmt::Display) -> Rig {
    let rig = Rig::bare();
    rig.write(THEIRS, config.to_string());
    rig
}

fn import(rig: &Rig, flags: &[&str]) -> Finished {
    rig.drover(&[&["import", "openclaw"], flags].concat())
}

fn written(rig: &Rig) -> Value {
    serde_json::from_str(rig.read(OURS).split_once('\n').unwrap().1).unwrap()
}

/// The keys under one heading of the report.
#[track_caller]
fn listed(run: &Finished, heading: &str) -> Vec<String> {
    let part = run.stdout.split("\n\n").find(|it| it.starts_with(heading));
    let lines = part.unwrap_or_else(|| panic!("no {heading:?} in {run:#?}")).lines().skip(1);
    let mut keys: Vec<_> =
        lines.map(|it| it.split_whitespace().next().unwrap().to_owned()).collect();
    keys.sort();
    keys
}

/// Every file's name, size and time of change.
fn snapshot(rig: &Rig, folder: &str) -> String {
    let mut list = rig.outside("sh");
    list.args(["-ec", r#"ls -dlc --full-time "$0"; ls -ARlc --full-time "$0""#])
        .arg(rig.path(folder));
    Watched::piped(list).finish().ok().stdout
}

#[test]
fn includes_are_joined_and_what_has_no_effect_is_listed_and_the_result_runs() {
    let rig = with(
        "\u{feff}// mine\r\n{ meta: { lastTouchedVersion: '2026.9.6' }, acp: { $include: './parts/acp.json5' },\r\n\
         canvasHost: { enabled: false }, channels: { signal: { allowFrom: ['+1'] } }, env: { vars: { MY_KEY: 'hush-hush' } },\r\n\
         agents: { defaults: { heartbeat: { every: '5m' }, mediaMaxMb: 5, timeoutSeconds: 90 } }, }\r\n",
    );
    rig.write(
        "home/.openclaw/parts/acp.json5",
        "{ $include: 'more.json5', defaultAgent: 'gemini' }",
    );
    rig.write("home/.openclaw/parts/more.json5", "{ allowedAgents: ['gemini'] }");
    rig.write("home/.openclaw/.env", "OTHER=1");
    rig.install("gemini");
    let before = snapshot(&rig, "home/.openclaw");

    let dry = import(&rig, &["--dry-run"]).ok();
    assert!(!rig.path("home/.drover").exists());
    let run = import(&rig, &[]).ok();
    for run in [&dry, &run] {
        assert_eq!(listed(run, "Carried over"), ["acp", "agents"]);
        assert_eq!(
            listed(run, "Left out"),
            [
                "agents.defaults.heartbeat",
                "agents.defaults.mediaMaxMb",
                "canvasHost",
                "channels.signal",
                "env"
            ]
        );
        holds(&run.stdout, &["MY_KEY", ".openclaw/.env"]);
        assert!(!run.stdout.contains("hush") && run.stderr.is_empty(), "{run:#?}");
    }
    assert_eq!(
        written(&rig)["acp"],
        json!({ "allowedAgents": ["gemini"], "defaultAgent": "gemini" })
    );
    assert_eq!(rig.drover(&["config", "validate"]).ok().stderr, "");
    assert_eq!(rig.say("hi", &["--agent", "main"]).ok().stdout, "echo: hi\n");
    assert_eq!(snapshot(&rig, "home/.openclaw"), before);
}

#[test]
fn references_stay_as_written_whether_or_not_they_resolve_and_no_command_runs() {
    let rig = Rig::bare();
    let vault =
        rig.program("bin/vault", &format!("#!/bin/sh\ntouch '{}'\n", rig.path("ran").display()));
    let config = json!({
        "gateway": { "auth": { "token": "${GATEWAY_TOKEN}" } },
        "secrets": { "providers": { "vault": { "source": "exec", "command": vault } } },
        "channels": {
            "telegram": { "botToken": "${BOT_TOKEN}", "name": "$${LITERAL}" },
            "discord": { "token": { "source": "exec", "provider": "vault", "id": "discord" } },
            "slack": { "botToken": { "source": "store", "provider": "default", "id": "SLACK" } },
        },
    });
    rig.write(THEIRS, config.to_string());
    let mut command = rig.command(&["import", "openclaw"]);
    command.env("BOT_TOKEN", "the-real-secret");
    let run = Watched::piped(command).finish().ok();
    assert_eq!(written(&rig), config);
    assert_eq!(
        listed(&run, "To see to"),
        ["channels.slack.botToken", "gateway.auth", "gateway.auth.token"]
    );
    assert!(!run.stdout.contains("real-secret") && !rig.path("ran").exists());
    assert_eq!(fs::metadata(rig.config_file()).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_restriction_is_kept_and_pointed_out_and_what_was_refused_stays_refused() {
    let config = json!({
        "approvals": { "exec": { "enabled": true } },
        "session": { "sendPolicy": { "default": "deny" } },
        "commands": { "restart": false },
        "gateway": { "tls": { "enabled": true } },
        "plugins": { "entries": { "discord": { "enabled": false } } },
        "agents": { "defaults": { "sandbox": { "mode": "all", "docker": { "network": "none" } } } },
        "channels": {
            "telegram": { "botToken": "1:a", "dms": { "7": { "tools": { "deny": ["exec"] } } } },
            "discord": { "token": "b", "guilds": { "1": { "toolsBySender": {}, "channels": { "*": {}, "ops": { "enabled": false } } } } },
        },
    });
    let rig = with(&config);
    let run = import(&rig, &[]).ok();
    assert_eq!(written(&rig), config);
    assert_eq!(
        listed(&run, "NOT ENFORCED"),
        [
            "agents.defaults.sandbox.docker",
            "approvals",
            "channels.discord.guilds.1.toolsBySender",
            "channels.telegram.dms",
            "commands.restart",
            "session.sendPolicy"
        ]
    );
    assert_eq!(
        listed(&run, "To see to"),
        ["channels.discord.guilds.1.channels.ops", "channels.telegram"]
    );
    let accounts = rig.drover(&["channels", "--json"]).ok().json()["accounts"].clone();
    assert_eq!(accounts.as_array().unwrap().len(), 1);
    holds(&accounts[0]["lastError"], &["cannot enforce channels.telegram.dms.7.tools"]);
    rig.say("hi", &["--agent", "demo"]).exited(1).told("sandbox.mode restricts");
}

#[test]
fn what_cannot_be_taken_stops_the_import_until_it_is_skipped_by_name() {
    let rig = with(
        "{\n gateway: { bind: 'tailnet', port: 1234 },\n channels: { telegram: { dmPolcy: 'disabled' } } }",
    );
    let run = import(&rig, &[]).exited(1);
    holds(
        run.stderr,
        &["openclaw.json:2: gateway.bind", "openclaw.json:3: channels.telegram.dmPolcy", "--skip"],
    );
    import(&rig, &["--skip", "gateway.bond"]).exited(1).told("no key of OpenClaw's config");
    assert!(!rig.config_file().exists());
    let run = import(&rig, &["--skip", "gateway.bind", "--skip", "channels.telegram"]).ok();
    assert_eq!(listed(&run, "Left out"), ["channels.telegram", "gateway.bind"]);
    assert_eq!(written(&rig)["gateway"], json!({ "port": 1234 }));
}

#[test]
fn relative_paths_lead_where_they_led() {
    let rig = Rig::bare();
    let folder = "odd ${HOME} place";
    let config = json!({
        "secrets": { "providers": { "keys": { "source": "file", "path": "keys.json" } } },
        "channels": { "telegram": { "accounts": { "a": { "tokenFile": "./token" } } } },
        "gateway": { "auth": { "token": { "source": "file", "provider": "keys", "id": "/owner" } } },
        "bindings": [{ "agentId": "gemini", "match": { "channel": "slack" }, "acp": { "cwd": "bound" } }],
        "plugins": { "load": { "paths": ["ours", "theirs"] }, "entries": { "acpx": { "config": { "cwd": "code" } } } },
        "agents": {
            "defaults": { "workspace": "${HOME}/w" },
            "list": [{ "id": "gemini", "workspace": "~/w", "runtime": { "acp": { "cwd": "work" } } }],
        },
    });
    let file = |name, text: &str| rig.write(&format!("{folder}/{name}"), text);
    let from = file("openclaw.json", &config.to_string());
    fs::set_permissions(
        file("keys.json", r#"{"owner":"secret"}"#),
        fs::Permissions::from_mode(0o600),
    )
    .unwrap();
    for (name, text) in [
        ("token", "1:a"),
        ("work/x", ""),
        ("ours/drover.plugin.json", "{}"),
        ("theirs/index.js", ""),
    ] {
        file(name, text);
    }
    rig.write("home/code/x", "");
    rig.install("gemini");

    let run = import(&rig, &["--from", from.to_str().unwrap()]).ok();
    assert_eq!(listed(&run, "Made absolute").len(), 7);
    assert_eq!(listed(&run, "Left out"), ["plugins.load.paths"]);
    let ours = written(&rig);
    assert_eq!(
        (&ours["agents"]["defaults"]["workspace"], &ours["agents"]["list"][0]["workspace"]),
        (&json!("${HOME}/w"), &json!("~/w"))
    );
    assert_eq!(ours["plugins"]["entries"]["acpx"]["config"]["cwd"], json!(rig.path("home/code")));
    assert_eq!(rig.drover(&["config", "validate"]).ok().stderr, "");
    assert_eq!(
        rig.drover(&["channels", "--json"]).ok().json()["accounts"][0]["lastError"],
        Value::Null
    );
    holds(rig.drover(&["plugins"]).ok().stdout, &["ours"]);
    assert_eq!(
        rig.run(&[Step::Report], &["--agent", "gemini"]).ok().json()["cwd"],
        json!(rig.path(folder).join("work"))
    );
}

#[test]
fn a_config_is_replaced_only_by_force_and_then_a_copy_is_kept() {
    let (rig, mine) = (with("{ gateway: { port: 1 } }"), "// mine\n{}");
    rig.write_config(mine);
    import(&rig, &[]).exited(1).told("--force");
    holds(import(&rig, &["--dry-run", "--force"]).ok().stdout, &["Nothing was written"]);
    assert_eq!(rig.read(OURS), mine);
    let said = import(&rig, &["--force"]).ok().stdout;
    let copy = said.split_once("is now ").unwrap().1.split_once(".\n").unwrap().0;
    assert_eq!(
        (fs::read_to_string(copy).unwrap(), &written(&rig)["gateway"]["port"]),
        (mine.to_owned(), &json!(1))
    );
    assert_eq!(fs::metadata(rig.config_file()).unwrap().permissions().mode() & 0o777, 0o600);
    import(&rig, &[]).ok();
    assert_eq!(rig.path("home/.drover").read_dir().unwrap().count(), 2);
}

#[test]
fn nothing_is_written_among_openclaws_files_by_any_route() {
    let rig = with("{ gateway: { port: 1 } }");
    fs::create_dir(rig.path("home/.drover")).unwrap();
    symlink(rig.path(THEIRS), rig.config_file()).unwrap();
    let before = snapshot(&rig, "home/.openclaw");
    for flags in [
        &[][..],
        &["--config", "~/.openclaw/openclaw.json"],
        &["--config", "~/.openclaw/new/drover.json5"],
    ] {
        import(&rig, &[flags, &["--force"]].concat()).exited(1).told("where Drover never writes");
    }
    assert_eq!(snapshot(&rig, "home/.openclaw"), before);
}

#[test]
fn it_looks_where_openclaw_looks() {
    let rig = with("{ gateway: { port: 1 } }");
    for (name, value, file) in [
        ("OPENCLAW_CONFIG_PATH", "~/a.json", "home/a.json"),
        ("OPENCLAW_STATE_DIR", "~/b", "home/b/openclaw.json"),
        ("OPENCLAW_HOME", "~/c", "home/c/.openclaw/openclaw.json"),
        ("OPENCLAW_PROFILE", "d", "home/.openclaw-d/openclaw.json"),
    ] {
        let file = rig.write(file, "{ gateway: { port: 2 } }");
        let mut command = rig.command(&["import", "openclaw", "--dry-run"]);
        command.env(name, value);
        holds(
            Watched::piped(command).finish().ok().stdout,
            &[&format!("From {}\n", file.display())],
        );
    }
}

#[test]
fn a_newer_a_broken_and_a_missing_config_each_get_a_plain_message() {
    import(&Rig::bare(), &[]).exited(1).told("There is no ").told("--from");
    for (text, words) in [
        ("{ a: ", "not valid JSON5"),
        ("", "holds no settings"),
        ("[1]", "holds no settings"),
        ("{ $include: 'gone' }", "cannot include"),
    ] {
        let rig = with(text);
        import(&rig, &[]).exited(1).told(words);
        assert!(!rig.config_file().exists());
    }
    let rig = with(
        "{ meta: { lastTouchedVersion: '2026.10.1-beta.2' }, hologram: { size: 3 }, firewall: { denyHosts: ['a'] } }",
    );
    let run = import(&rig, &[])
        .ok()
        .told("from OpenClaw 2026.10.1-beta.2, and Drover knows the keys of 2026.9.6");
    assert_eq!(
        (listed(&run, "Left out"), listed(&run, "NOT ENFORCED")),
        (vec!["hologram".to_owned()], vec!["firewall".to_owned()])
    );
}

#[test]
fn agents_that_acpx_defines_come_along_unless_openclaw_has_its_own() {
    let own = json!({ "acpx": { "config": { "agents": { "both": { "command": "openclaws" } } } } });
    let rig = with(json!({ "plugins": { "entries": own } }));
    rig.install("helper");
    let agents = json!({
        "Words": { "argv": ["helper", "two words", "${HOME}"] },
        "line": { "command": "helper --acp" },
        "both": { "command": "acpxs" },
    });
    rig.write(
        "home/.acpx/config.json",
        format!("\u{feff}{}", json!({ "ttl": 1, "agents": agents })),
    );
    holds(import(&rig, &[]).ok().stdout, &["acp.agents.words", "from ~/.acpx/config.json"]);
    assert_eq!(rig.report(&["--agent", "words"])["args"], json!(["two words", "${HOME}"]));
    assert_eq!(rig.report(&["--agent", "line"])["args"], json!(["--acp"]));
    assert_eq!(written(&rig)["acp"]["agents"].get("both"), None);

    rig.write("home/.acpx/config.json", r#"{ "agents": { "odd": {} } }"#);
    holds(import(&rig, &["--dry-run"]).ok().stdout, &["are left out", "`argv` or a `command`"]);
}

#[test]
fn a_config_is_found_under_the_products_older_names() {
    for file in [".clawdbot/clawdbot.json", ".moltbot/moltbot.json", ".openclaw/clawdbot.json"] {
        let rig = Rig::bare();
        rig.write(&format!("home/{file}"), "{ acp: { defaultAgent: 'gemini' } }");
        holds(import(&rig, &[]).ok().stdout, &[file]);
        assert_eq!(written(&rig)["acp"]["defaultAgent"], "gemini");
    }
}

#[test]
fn pairings_come_along_and_only_a_lone_person_becomes_an_owner() {
    let rig = with(json!({ "channels": {
        "telegram": { "botToken": "1:a" },
        "discord": { "token": "a" },
        "slack": { "botToken": "xoxb-a", "appToken": "xapp-a", "dmPolicy": "allowlist", "allowFrom": ["U1"] },
    } }));
    let pairings = |channel, text| {
        rig.write(&format!("home/.openclaw/credentials/{channel}-allowFrom.json"), text)
    };
    pairings("telegram", "\u{feff}{ \"allowFrom\": [42, \"*\"] }");
    pairings("slack-default", r#"{ "allowFrom": ["U2"] }"#);
    pairings("whatsapp", "{ cut off");
    fs::create_dir(rig.path("home/.openclaw/state")).unwrap();
    let database = rusqlite::Connection::open(rig.path("home/.openclaw/state/openclaw.sqlite"));
    let rows = "CREATE TABLE channel_pairing_allow_entries (channel_key, account_id, entry);
        INSERT INTO channel_pairing_allow_entries VALUES ('discord', 'default', '7'), ('discord', 'default', '8')";
    database.unwrap().execute_batch(rows).unwrap();

    let run = import(&rig, &[]).ok().told("whatsapp-allowFrom.json cannot be read");
    holds(
        run.stdout,
        &[
            "Still paired: discord:7, discord:8, telegram:42\n",
            "drover config set commands.ownerAllowFrom",
        ],
    );
    assert_eq!(written(&rig)["commands"], Value::Null);

    let bot = json!({ "botToken": "1:a", "allowFrom": [42] });
    for (channels, owners) in [
        (json!({ "telegram": bot }), json!(["telegram:42"])),
        (json!({ "telegram": bot, "signal": { "allowFrom": ["+1"] } }), Value::Null),
        (json!({ "telegram": bot, "discord": { "token": "a", "allowFrom": ["7"] } }), Value::Null),
        (json!({ "whatsapp": { "allowFrom": ["+15555550123"] } }), Value::Null),
    ] {
        let rig = with(json!({ "channels": channels }));
        import(&rig, &[]).ok();
        assert_eq!(written(&rig)["commands"]["ownerAllowFrom"], owners, "{channels}");
    }
}

#[test]
fn what_cannot_touch_a_coding_agent_neither_stops_it_nor_warns() {
    for tools in [
        json!({ "profile": "coding", "deny": ["wiki_read", "wiki_write"] }),
        json!({ "profile": "coding", "allow": ["message", "read", "write", "apply_patch", "exec", "process"] }),
    ] {
        let gateway = json!({ "tailscale": { "mode": "off", "resetOnExit": false }, "nodes": { "denyCommands": ["sms.send"] } });
        let rig = with(json!({ "tools": tools, "gateway": gateway }));
        rig.install("gemini");
        holds(import(&rig, &[]).ok().stdout, &["The checks found nothing wrong"]);
        let run = rig.say("hi", &["--agent", "gemini"]).ok();
        assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("echo: hi\n", ""));
    }
}

#[test]
fn the_report_ends_with_what_will_not_run_and_its_fix() {
    let rig = with("{ acp: { defaultAgent: 'gemini' } }");
    let mut command = rig.command(&["import", "openclaw"]);
    command.env("PATH", rig.path("bin"));
    holds(
        Watched::piped(command).finish().ok().stdout,
        &["The checks found this", "npm install -g"],
    );
}
