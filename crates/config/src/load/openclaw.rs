//! All that is OpenClaw's spelling rather than a setting of ours: its second homes for our keys,
//! and the keys that we know and ignore.

use drover_domain::AgentId;
use serde::Deserialize;
use serde_json::Value;

use crate::keys::path::Step;
use crate::load::source::Node;
use crate::{Acp, Config, Diagnostic, KeyPath};

const ACPX_CONFIG: &[&str] = &["plugins", "entries", "acpx", "config"];

#[rustfmt::skip]
const AGENT_KEYS: &[&str] = &[
    "agentDir", "compaction", "contextPruning", "contextTokens", "groupChat", "heartbeat",
    "humanDelay", "identity", "imageModel", "maxConcurrent", "memorySearch", "params", "skills",
    "skipBootstrap", "userTimezone", "verboseDefault",
];
const ACP_KEYS: &[&str] = &["fallbacks", "probeAgent", "stateDir"];
/// Of the many, those that could be taken for a slip.
#[rustfmt::skip]
const CHAT_KEYS: &[&str] = &[
    "*", "actions", "agentId", "commands", "direct", "dms", "mode", "slug", "timeoutSeconds", "tools",
    "toolsBySender", "userToken",
];
/// Keys under `channels` that take something away.
pub const CHAT_RESTRICTIONS: [&str; 4] = ["direct", "groupChannels", "tools", "toolsBySender"];

/// OpenClaw's keys under `parent` that have no effect here. `*` stands for any.
#[rustfmt::skip]
pub fn ignored_keys(parent: &KeyPath) -> &'static [&'static str] {
    match parent.names().as_slice() {
        [] => &[
            "$schema", "approvals", "audio", "broadcast",
            "browser", "canvasHost", "cli", "diagnostics",
            "discovery", "env", "logging", "mcp", "media", "memory",
            "meta", "nodeHost", "skills", "talk", "telemetry", "ui",
            "update", "web", "wizard",
        ],
        ["acp"] | ["plugins", "entries", "acpx", "config"] => ACP_KEYS,
        ["agents", "defaults"] | ["agents", "list" | "entries", _] => AGENT_KEYS,
        ["plugins", "entries", "codex", "config", ..] => &["*", "args", "mode", "url"],
        ["agents", "defaults", "cliBackends", _] => &[
            "bundleMcpMode", "freshSessionRecovery", "imageArg", "imageMode", "imagePathScope", "jsonlDialect",
            "maxPromptArgChars", "reliability", "reseedFromRawTranscriptWhenUncompacted", "serialize",
            "systemPromptFileConfigArg", "systemPromptFileConfigKey", "systemPromptMode",
        ],
        ["models", ..] => &["*", "auth", "baseUrl", "contextTokens", "contextWindow", "cost", "headers", "maxTokens"],
        ["auth" | "secrets" | "tools", ..]
        | ["agents", "defaults", "experimental" | "models" | "sandbox" | "subagents", ..]
        | ["agents", _, _, "experimental" | "models" | "sandbox" | "subagents" | "tools", ..] => &["*", "timeoutMs"],
        ["cron" | "hooks" | "gateway" | "messages" | "commands" | "channels"]
        | ["gateway", "controlUi" | "tailscale"] | ["plugins", "entries"] | ["acp", "stream"] | ["accessGroups", _]
        | ["session", "threadBindings"] => &["*"],
        ["channels", ..] => CHAT_KEYS,
        ["gateway", "auth"] => &["allowTailscale", "rateLimit", "trustedProxy"],
        ["gateway", "tls"] => &["autoGenerate", "caPath"],
        
        ["plugins"] => &["installs", "slots"],
        ["session"] => &[
            "idleMinutes", "mainKey", "maintenance",
            "reset", "resetByChannel", "resetByType", "resetTriggers", "scope", "sendPolicy",
            "store",
        ],
        _ => &[],
    }
}

/// Whether an ignored key with this value would do nothing, or asks for just what Drover does anyway.
pub fn is_moot(key: &KeyPath, value: &Value) -> bool {
    let is_off =
        *value == false || value == "off" || value.get("enabled").is_some_and(|it| it == false);
    match key.names()[..] {
        // Drover has no nodes to hold back, and its page needs no exception for plain HTTP.
        ["gateway", "nodes"] | ["gateway", "controlUi", "allowInsecureAuth"] => true,
        ["gateway", "tailscale", "resetOnExit"]
        | ["gateway", "tls", "autoGenerate"]
        | ["gateway", "auth", "allowTailscale"]
        | ["channels", .., "linkPreview"] => is_off,
        ["agents", .., name] if AGENT_KEYS.contains(&name) => is_off,
        [name] if name != "approvals" => {
            is_off || value.as_object().is_some_and(serde_json::Map::is_empty)
        }
        _ => false,
    }
}

/// `acp` laid over `plugins.entries.acpx.config`, if the second is there.
pub fn merged_acp(value: &Value) -> Option<Acp> {
    let mut merged = KeyPath::of(ACPX_CONFIG).find(value)?.clone();
    if let Some(acp) = value.get("acp") {
        overlay(&mut merged, acp);
    }
    Acp::deserialize(merged).ok()
}

fn overlay(base: &mut Value, top: &Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, value) in top {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, top) => *base = top.clone(),
    }
}

/// Whether a channel is off as a whole, also by the gates of the plugin that it is in OpenClaw.
pub fn is_switched_off(channel: &str, value: &Value) -> bool {
    let is_false = |keys: &[&str]| KeyPath::of(keys).find(value) == Some(&Value::Bool(false));
    let denied = KeyPath::of(&["plugins", "deny"]).find(value).and_then(Value::as_array);
    is_false(&["channels", channel, "enabled"])
        || is_false(&["plugins", "entries", channel, "enabled"])
        || denied.is_some_and(|names| names.iter().any(|name| name == channel))
}

/// Both homes of the ACP settings, the winning one first.
pub fn acp_homes() -> [KeyPath; 2] {
    [KeyPath::of(&["acp"]), KeyPath::of(ACPX_CONFIG)]
}

pub fn second_home(path: &KeyPath) -> Option<KeyPath> {
    let [acp, acpx] = acp_homes();
    path.steps().strip_prefix(acp.steps()).map(|rest| acpx.join(rest))
}

/// Moves `agents.list[]` into `agents.entries`, and tells each agent where it stood.
pub fn gather_agents(
    config: &mut Config,
    value: &Value,
    source: &Node,
    errors: &mut Vec<Diagnostic>,
) {
    let agents = &mut config.agents;
    let entries = KeyPath::of(&["agents", "entries"]);
    // Ids ignore case, and paths do not.
    for key in entries.keys_in(value) {
        if let Some(agent) = key.parse::<AgentId>().ok().and_then(|id| agents.entries.get_mut(&id))
        {
            agent.path = entries.key(key);
        }
    }
    let by_id = std::mem::take(&mut agents.entries);
    let listed =
        std::mem::take(&mut agents.list).into_iter().enumerate().map(|(index, mut agent)| {
            agent.path = KeyPath::of(&["agents", "list"]).with(Step::Index(index));
            (agent.id.clone(), agent)
        });
    for (id, agent) in listed.chain(by_id.into_iter().map(|(id, agent)| (Some(id), agent))) {
        let path = agent.path.clone();
        let Some(id) = id else {
            if source.find(&path.key("id")).is_none() {
                errors.push(source.diagnose(path, "an agent in the list needs an `id`"));
            }
            continue;
        };
        if let Some(first) = agents.entries.insert(id.clone(), agent) {
            let message = format!("the agent \"{id}\" is already defined at {}", first.path);
            errors.push(source.diagnose(path, message));
        }
    }
}
