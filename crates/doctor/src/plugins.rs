use drover_config::{Gate, Plugins};
use drover_domain::text::list;
use drover_engine::ConfigSnapshot;
use serde_json::json;

use crate::{Check, Status, shell};

/// A plugin that is off by name is no fault. One that a list leaves out may have been forgotten.
pub fn check(snapshot: &ConfigSnapshot) -> Vec<Check> {
    let plugins = &snapshot.config.plugins;
    let installed = snapshot.config.installed.iter().map(|plugin| plugin.id.as_str());
    let mut on = Vec::new();
    let mut off = Vec::new();
    let mut checks = Vec::new();
    for id in Plugins::BUILT_IN.into_iter().chain(installed) {
        // Few want the other runtimes, and an agent that needs one has a check of its own.
        let is_expected = id == "acpx" || !Plugins::BUILT_IN.contains(&id);
        match (plugins.gate(id), plugins.blocker(id)) {
            (None, _) => on.push(id),
            (Some(Gate::NotAllowed), Some(advice)) if is_expected => {
                let message = format!("It is off. To turn it on, {advice}.");
                let fix = opening(plugins, id);
                checks.push(Check { fix, ..Status::Warn.of(format!("plugins.{id}"), message) });
            }
            _ => off.push(id),
        }
    }
    let has_namesake = |id: &&str| id.parse().is_ok_and(|it| snapshot.harnesses.knows(&it));
    let remark = if off.iter().any(has_namesake) && on.contains(&"acpx") {
        " The coding agents of those names need only acpx."
    } else {
        ""
    };
    let named = |ids: Vec<&str>| if ids.is_empty() { "none".to_owned() } else { list(ids) };
    let summary = format!("On: {}. Not in use: {}.{remark}", named(on), named(off));
    checks.insert(0, Status::Ok.of("plugins", summary));
    checks
}

/// The command that opens the gate which holds this plugin back.
pub fn opening(plugins: &Plugins, id: &str) -> Option<String> {
    Some(match plugins.gate(id)? {
        Gate::AllOff => shell::set("plugins.enabled", "true"),
        Gate::SwitchedOff | Gate::NotAskedFor => {
            shell::set(&format!("plugins.entries.{id}.enabled"), "true")
        }
        Gate::Denied => {
            let others: Vec<_> =
                plugins.deny.iter().filter(|it| !it.eq_ignore_ascii_case(id)).collect();
            shell::set("plugins.deny", &json!(others).to_string())
        }
        Gate::NotAllowed => shell::set(&format!("plugins.allow[{}]", plugins.allow.len()), id),
    })
}
