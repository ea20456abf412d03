//! Which tools a session has. Each layer of the config can only take away.

use std::sync::Arc;

use drover_config::{Config, ToolProfile, Tools, near_miss};
use drover_domain::text::list;
use drover_domain::{AgentId, SessionKey};
use wildmatch::WildMatch;

use crate::{Group, RuntimeLimits, Tool};

/// The facts about a session by which the config's layers choose its tools.
#[derive(Clone, Copy)]
pub struct PolicyScope<'a> {
    pub agent: &'a AgentId,
    pub key: &'a SessionKey,
    /// `provider/model`.
    pub model: Option<&'a str>,
    pub is_sandboxed: bool,
}

/// OpenClaw's, whose tools Drover does not have.
const OTHER_GROUPS: [&str; 6] = ["agents", "media", "memory", "nodes", "ui", "web"];
const GROUPS: [&str; 7] =
    ["automation", "fs", "messaging", "openclaw", "plugins", "runtime", "sessions"];

/// A slip in a deny list would leave the tool there, without a word.
pub fn slips(config: &Config, agent: &AgentId, tools: &[Arc<Tool>]) -> Vec<String> {
    let slip = |entry: &String| {
        let entry = entry.trim().to_lowercase();
        let meant = match entry.strip_prefix("group:") {
            Some(group) if GROUPS.contains(&group) || OTHER_GROUPS.contains(&group) => return None,
            Some(_) => format!("one of the groups {}", list(GROUPS)),
            None if tools.iter().any(|tool| names_it(&entry, tool)) => return None,
            None => near_miss(&entry, tools.iter().map(|tool| tool.name()))?.to_owned(),
        };
        Some(format!("tools.deny has {entry:?}, which takes nothing away; did you mean {meant}?"))
    };
    config.tool_settings(agent).flat_map(|it| &it.deny).filter_map(slip).collect()
}

pub fn allows(config: &Config, policy_scope: PolicyScope<'_>, tool: &Tool) -> bool {
    let PolicyScope { agent, key, model, is_sandboxed } = policy_scope;
    let layers = config.tool_settings(agent);
    let is_named = |names: &[String]| names.iter().any(|name| names_it(name, tool));
    let passes = |allow: &[String], also: &[String], deny: &[String]| {
        // A patch can do all that an edit can, and more.
        let edits = tool.name() == "apply_patch"
            && deny.iter().any(|name| name.trim().eq_ignore_ascii_case("edit"));
        !is_named(deny) && !edits && (allow.is_empty() || is_named(allow) || is_named(also))
    };

    let in_profile =
        layers.clone().find_map(|it| it.profile).is_none_or(|profile| holds(profile, tool));
    let mut allowed = in_profile || layers.clone().any(|it| is_named(&it.also_allow));
    let mut has_sandbox_pass = false;
    let mut has_subagent_pass = false;
    for layer in layers {
        allowed &= passes(&layer.allow, &layer.also_allow, &layer.deny)
            && (tool.group != Group::Commands || may_run_commands(layer, is_sandboxed));
        let is_for = |name: &str| {
            model.is_some_and(|it| {
                [Some(it), it.split('/').next()]
                    .into_iter()
                    .flatten()
                    .any(|own| own.eq_ignore_ascii_case(name))
            })
        };
        let for_model =
            layer.by_provider.iter().filter(|(key, _)| is_for(key)).map(|(_, filter)| filter);
        let sandbox = &layer.sandbox.tools;
        let subagent = &layer.subagents.tools;
        for filter in for_model
            .chain(is_sandboxed.then_some(sandbox))
            .chain(key.is_subagent().then_some(subagent))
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
        && (!key.is_subagent() || tool.group != Group::Messaging || has_subagent_pass)
        && (!key.is_subagent() || tool.group != Group::Automation)
}

impl RuntimeLimits {
    pub(crate) fn admit(&self, tool: &Tool) -> bool {
        (!self.only_plugins || matches!(tool.group, Group::Plugin(_)))
            && (self.allow.is_empty() || self.allow.iter().any(|name| names_it(name, tool)))
            && !self.deny.iter().any(|name| names_it(name, tool))
    }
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
        (Group::Files, "apply_patch") => &["group:fs", "write"],
        (Group::Files, _) => &["group:fs"],
        (Group::Commands, _) => &["group:runtime", "exec", "bash"],
        (Group::Sessions, _) => &["group:sessions", "group:openclaw"],
        (Group::Messaging, _) => &["group:messaging", "group:openclaw"],
        (Group::Automation, _) => &["group:automation", "group:openclaw"],
        (Group::Plugin(id), _) => &["group:plugins", id],
        (Group::Control, _) => &[],
    };
    let pattern = WildMatch::new_case_insensitive(entry.trim());
    pattern.matches(tool.name())
        || others.iter().any(|other| other.eq_ignore_ascii_case(entry.trim()))
}
