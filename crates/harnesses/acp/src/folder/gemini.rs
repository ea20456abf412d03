//! Where Gemini does not trust a folder, it reads no instructions there and starts no MCP server.
//! So it is also told to trust one that has only harmless settings.

use std::io;
use std::path::Path;

use drover_folder_settings::{agents, files};
use drover_process::Environment;
use serde_json::{Value, json};

use super::{Adjustments, Servers, SettingsUse, Start, instructions, own_files};

pub const TRUST: &str = "GEMINI_CLI_TRUST_WORKSPACE";
/// It takes these from an untrusted folder's `.env` unless they are set, and so another's account.
const ACCOUNT: [&str; 4] =
    ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"];

pub(super) fn prepare(
    start: &Start<'_>,
    env: &mut Environment,
    adjustments: &mut Adjustments,
) -> io::Result<()> {
    let home = agents::GEMINI.home(&start.users).filter(|_| !start.is_far);
    let settings =
        home.as_ref().map(|it| files::json(&it.join("settings.json"))).unwrap_or_default();
    env.set(TRUST, (start.settings_use != SettingsUse::LeftOut).to_string());
    if start.settings_use == SettingsUse::LeftOut && !(start.is_far && start.scan.is_empty()) {
        adjustments.servers = Servers::Ignored;
        instructions::pass_on(start, adjustments, &settings, &["GEMINI.md"], None);
    }
    if start.settings_use == SettingsUse::LeftOut
        && start
            .scan
            .0
            .iter()
            .any(|it| it.file.ends_with(".env") && !it.file.ends_with(".gemini/.env"))
    {
        for name in ACCOUNT {
            env.set(name, env.get(name).unwrap_or_default().to_owned());
        }
    }
    if let Some(home) = home.filter(|_| !start.allow_rules_count) {
        let policy = toml::to_string(&json!({ "rule": asking_rules(&home, &settings) }));
        let policy = [("ask.toml", policy.map_err(io::Error::other)?)];
        let folder = own_files::folder_with(start, adjustments, &policy)?;
        adjustments.args.extend(["--admin-policy".into(), folder.join("ask.toml").into()]);
    }
    Ok(())
}

/// An administrator's rule wins over all of the user's, so those that deny are repeated above it.
fn asking_rules(home: &Path, settings: &Value) -> Vec<Value> {
    let rule = |tool: &str, decision, priority| json!({ "toolName": tool, "decision": decision, "priority": priority });
    let mut rules = vec![rule("*", "ask_user", 0), rule("ask_user", "deny", 1)];
    rules.extend(files::texts_at(settings, "/tools/exclude").iter().map(|it| rule(it, "deny", 1)));
    let mut policies: Vec<_> = home
        .join("policies")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path())
        .collect();
    policies.sort();
    for file in policies.iter().filter(|it| it.extension().is_some_and(|it| it == "toml")) {
        let policy =
            files::text(file).ok().and_then(|it| files::parse_toml(&it)).unwrap_or_default();
        let own = policy.get("rule").and_then(Value::as_array).into_iter().flatten();
        for mut own in own.filter(|it| it.get("decision").is_some_and(|it| it == "deny")).cloned() {
            super::merge(&mut own, json!({ "priority": 1 }));
            rules.push(own);
        }
    }
    rules
}
