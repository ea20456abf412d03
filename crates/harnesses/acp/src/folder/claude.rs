//! Claude runs a folder's hooks, helpers and MCP servers whenever it has no terminal, and takes its
//! allow rules only if its own program was told to trust it.

use std::io;

use drover_folder_settings::{files, repository};
use drover_process::Environment;
use serde_json::{Value, json};

use super::{Adjustments, Servers, SettingsUse, Start, merge, own_files};
use crate::launch::Purpose;

pub(super) fn prepare(
    start: &Start<'_>,
    env: &mut Environment,
    adjustments: &mut Adjustments,
) -> io::Result<()> {
    let mut options = match start.settings_use {
        SettingsUse::Trusted if start.allow_rules_count => {
            rules(start, ["allow", "additionalDirectories"])
        }
        SettingsUse::Trusted => Value::Null,
        // It reloads settings that change. The hook holds that off until the watch ends the process.
        SettingsUse::Harmless => {
            let refusal = json!([{ "type": "command", "command": "exit 2" }]);
            let hook =
                json!({ "matcher": "project_settings|local_settings|skills", "hooks": refusal });
            json!({ "settings": { "hooks": { "ConfigChange": [hook] } } })
        }
        SettingsUse::LeftOut if start.is_far && start.request.purpose != Purpose::Session => {
            json!({ "settingSources": ["user"] })
        }
        SettingsUse::LeftOut if start.is_far => {
            env.set("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1");
            json!({ "settingSources": ["user"], "additionalDirectories": [start.cwd.to_string_lossy()] })
        }
        // As a flag, which a Claude that does not know it refuses. It would ignore an option.
        SettingsUse::LeftOut => {
            let empty = own_files::folder_with(start, adjustments, &[])?;
            adjustments.servers = Servers::StartedInAnotherFolder;
            json!({ "extraArgs": { "project-config-root": empty.to_string_lossy() } })
        }
    };
    if start.settings_use == SettingsUse::LeftOut {
        merge(&mut options, rules(start, ["deny", "ask"]));
    }
    if !start.allow_rules_count {
        // A rule to ask wins over any that allows, and loses to any that denies.
        let sandbox = json!({ "autoAllowBashIfSandboxed": false });
        merge(
            &mut options,
            json!({ "settings": { "permissions": { "ask": ["*"] }, "sandbox": sandbox } }),
        );
    }
    if !options.is_null() {
        adjustments.meta = json!({ "claudeCode": { "options": options } });
    }
    Ok(())
}

/// These lists of the folder's `permissions`, as options.
fn rules(start: &Start<'_>, lists: [&str; 2]) -> Value {
    let folder = &*start.request.cwd;
    let mut options = Value::Null;
    let top = repository(folder).filter(|top| *top != folder);
    let own = ["settings.json", "settings.local.json"].map(|name| (folder, name));
    for (place, name) in own.into_iter().chain(top.map(|top| (top, "settings.local.json"))) {
        let settings = files::json(&place.join(".claude").join(name));
        for list in lists {
            let rules = files::texts_at(&settings, &format!("/permissions/{list}"));
            if !rules.is_empty() {
                merge(&mut options, json!({ "settings": { "permissions": { list: rules } } }));
            }
        }
    }
    options
}
