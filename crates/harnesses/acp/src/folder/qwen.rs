//! Qwen trusts every folder unless a setting makes it ask, and only its system settings win over
//! the user's. Where it does not trust one, it reads no instructions there and starts no MCP server.

use std::io;
use std::path::PathBuf;

use drover_folder_settings::{Kind, agents, files};
use drover_process::Environment;
use serde_json::{Map, Value, json};

use super::{Adjustments, Servers, SettingsUse, Start, instructions, merge, own_files};

const SETTINGS: &str = "QWEN_CODE_SYSTEM_SETTINGS_PATH";
const DEFAULTS: &str = "QWEN_CODE_SYSTEM_DEFAULTS_PATH";
const ADMINISTRATORS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/QwenCode/settings.json"
} else {
    "/etc/qwen-code/settings.json"
};
/// A skill can allow these too. Its rules have no word for all tools.
const ASKED: [&str; 3] = ["Bash", "Edit", "Write"];

pub(super) fn prepare(
    start: &Start<'_>,
    env: &mut Environment,
    adjustments: &mut Adjustments,
) -> io::Result<()> {
    if start.is_far {
        return Ok(());
    }
    let folder = &start.request.cwd;
    let users = agents::QWEN.home(&start.users).map(|it| files::json(&it.join("settings.json")));
    let users = users.unwrap_or_default();
    let folders = files::json(&folder.join(".qwen/settings.json"));
    let administrators = PathBuf::from(env.get(SETTINGS).unwrap_or(ADMINISTRATORS.as_ref()));
    // Without a version it would rewrite the file.
    let mut system = json!({ "$version": 4 });
    merge(&mut system, files::json(&administrators));
    let is_left_out = start.settings_use == SettingsUse::LeftOut;
    merge(&mut system, json!({ "security": { "folderTrust": { "enabled": is_left_out } } }));
    if is_left_out {
        let list = |name| files::texts_at(&folders, &format!("/permissions/{name}"));
        merge(&mut system, json!({ "permissions": { "deny": list("deny"), "ask": list("ask") } }));
        adjustments.servers = Servers::Ignored;
        let names = ["QWEN.md", "AGENTS.md", ".qwen/QWEN.local.md"];
        instructions::pass_on(start, adjustments, &users, &names, Some(".qwen/rules"));
    }
    // It waits for a second approval of each of a folder's servers, but not of those in a flag.
    let mut servers = Map::new();
    if start.settings_use == SettingsUse::Trusted && start.scan.has(Kind::Server) {
        for settings in [&files::json(&folder.join(".mcp.json")), &folders] {
            let own = settings.get("mcpServers").and_then(Value::as_object);
            servers.extend(own.cloned().unwrap_or_default());
        }
    }
    let has_servers = !servers.is_empty();
    let servers = json!({ "mcpServers": servers });
    if !start.allow_rules_count {
        let rules = [&users, &folders, &servers].into_iter().flat_map(allow_rules);
        let asked: Vec<_> = ASKED.map(str::to_owned).into_iter().chain(rules).collect();
        merge(&mut system, json!({ "permissions": { "ask": asked } }));
    }

    let files = [
        ("settings.json", system.to_string()),
        ("trustedFolders.json", json!({ "/": "DO_NOT_TRUST" }).to_string()),
        ("servers.json", servers.to_string()),
    ];
    let own = own_files::folder_with(start, adjustments, &files)?;
    if env.get(DEFAULTS).is_none() {
        env.set(DEFAULTS, administrators.with_file_name("system-defaults.json"));
    }
    env.set(SETTINGS, own.join("settings.json"));
    if is_left_out {
        env.set("QWEN_CODE_TRUSTED_FOLDERS_PATH", own.join("trustedFolders.json"));
    }
    if has_servers {
        adjustments.args.extend(["--mcp-config".into(), own.join("servers.json").into()]);
    }
    Ok(())
}

/// A rule to ask wins over the same one to allow.
fn allow_rules(settings: &Value) -> Vec<String> {
    let servers = settings.get("mcpServers").and_then(Value::as_object).into_iter().flatten();
    let lists = ["/permissions/allow", "/tools/allowed"].map(|it| files::texts_at(settings, it));
    lists.into_iter().flatten().chain(servers.map(|(name, _)| format!("mcp__{name}"))).collect()
}
