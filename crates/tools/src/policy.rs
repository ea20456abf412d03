//! Which tools a session has. Each layer of the config can only take away.

use drover_config::{ToolProfile, Tools};
use wildmatch::WildMatch;

use crate::{Group, ModelFacts, Tool, Toolbox};

pub fn allows(toolbox: &Toolbox, model: Option<&ModelFacts>, tool: &Tool) -> bool {
    let (layers, is_sandboxed) =
        (toolbox.config().tool_settings(&toolbox.agent), toolbox.workspace.is_sandboxed());
    let is_named = |names: &[String]| names.iter().any(|name| names_it(name, tool));
    let passes = |allow: &[String], also: &[String], deny: &[String]| {
        !is_named(deny) && (allow.is_empty() || is_named(allow) || is_named(also))
    };

    let in_profile =
        layers.clone().find_map(|it| it.profile).is_none_or(|profile| holds(profile, tool));
    let mut allowed = in_profile || layers.clone().any(|it| is_named(&it.also_allow));
    let (mut has_sandbox_pass, mut has_subagent_pass) = (false, false);
    for layer in layers {
        allowed &= passes(&layer.allow, &layer.also_allow, &layer.deny)
            && (tool.group != Group::Commands || may_run_commands(layer, is_sandboxed));
        let is_for = |key: &str| {
            model.is_some_and(|it| {
                key.eq_ignore_ascii_case(&it.provider)
                    || key.eq_ignore_ascii_case(&format!("{}/{}", it.provider, it.id))
            })
        };
        let for_model =
            layer.by_provider.iter().filter(|(key, _)| is_for(key)).map(|(_, filter)| filter);
        let (sandbox, subagent) = (&layer.sandbox.tools, &layer.subagents.tools);
        for filter in for_model
            .chain(is_sandboxed.then_some(sandbox))
            .chain(toolbox.key.is_subagent().then_some(subagent))
        {
            allowed &= passes(&filter.allow, &filter.also_allow, &filter.deny)
                && (filter.profile.is_none_or(|it| holds(it, tool))
                    || is_named(&filter.also_allow));
        }
        has_sandbox_pass |= is_named(&sandbox.allow) || is_named(&sandbox.also_allow);
        has_subagent_pass |= is_named(&subagent.allow) || is_named(&subagent.also_allow);
    }
    // These act outside a sandbox, and a subagent answers to its parent alone.
    let reaches_out = matches!(tool.group, Group::Plugin(_) | Group::Messaging);
    allowed
        && (!is_sandboxed || !reaches_out || has_sandbox_pass)
        && (!toolbox.key.is_subagent() || tool.group != Group::Messaging || has_subagent_pass)
}

fn may_run_commands(Tools { exec, .. }: &Tools, is_sandboxed: bool) -> bool {
    let has_host = match exec.host.as_deref() {
        None | Some("auto" | "gateway") => true,
        Some(host) => host == "sandbox" && is_sandboxed,
    };
    has_host && exec.security.as_deref().is_none_or(|it| it == "full")
}

fn holds(profile: ToolProfile, tool: &Tool) -> bool {
    match profile {
        ToolProfile::Minimal => tool.name() == "session_status",
        ToolProfile::Messaging => {
            matches!(tool.group, Group::Messaging | Group::Sessions)
                && !["sessions_spawn", "sessions_yield"].contains(&tool.name())
        }
        ToolProfile::Coding => tool.group != Group::Messaging,
        ToolProfile::Full => true,
    }
}

fn names_it(entry: &str, tool: &Tool) -> bool {
    // What is said of a tool holds for those that could do the same in its place.
    let others: &[&str] = match (&tool.group, tool.name()) {
        (Group::Files, "apply_patch") => &["group:fs", "write", "edit"],
        (Group::Files, _) => &["group:fs"],
        (Group::Commands, _) => &["group:runtime", "exec", "bash"],
        (Group::Sessions, _) => &["group:sessions", "group:openclaw"],
        (Group::Messaging, _) => &["group:messaging", "group:openclaw"],
        (Group::Plugin(id), _) => &["group:plugins", id],
        (Group::Control, _) => &[],
    };
    let pattern = WildMatch::new_case_insensitive(entry.trim());
    pattern.matches(tool.name())
        || others.iter().any(|other| other.eq_ignore_ascii_case(entry.trim()))
}
