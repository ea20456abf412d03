//! All that is OpenClaw's spelling rather than a setting of ours: its second homes for our keys,
//! the keys that we know and ignore, and those that we may not ignore.

use drover_domain::{AgentId, Failure, FailureKind, HarnessId, SessionKey};
use serde::Deserialize;
use serde_json::Value;

use crate::path::Step;
use crate::settings::SandboxMode;
use crate::source::Node;
use crate::{Acp, Config, Diagnostic, KeyPath};

const ACPX_CONFIG: &[&str] = &["plugins", "entries", "acpx", "config"];

#[rustfmt::skip]
const AGENT_KEYS: &[&str] = &[
    "agentDir", "compaction", "contextPruning", "contextTokens", "groupChat", "heartbeat",
    "humanDelay", "identity", "imageModel", "maxConcurrent", "memorySearch", "model", "models",
    "params", "sandbox", "skills", "skipBootstrap", "subagents", "tools", "userTimezone",
    "verboseDefault",
];
#[rustfmt::skip]
const ACP_KEYS: &[&str] = &[
    "fallbacks", "openClawToolsMcpBridge", "pluginToolsMcpBridge",
    "probeAgent", "stateDir",
];
/// Of the many, those that could be taken for a slip.
#[rustfmt::skip]
const CHAT_KEYS: &[&str] = &[
    "*", "actions", "agentId", "commands", "direct", "dms", "mode", "slug", "timeoutSeconds", "tools", "userToken",
];
/// Keys under `channels` that take something away.
pub const CHAT_RESTRICTIONS: [&str; 4] = ["direct", "groupChannels", "tools", "toolsBySender"];

/// OpenClaw's keys under `parent` that have no effect here. `*` stands for any.
#[rustfmt::skip]
pub fn ignored_keys(parent: &KeyPath) -> &'static [&'static str] {
    let steps: Vec<_> = parent.steps().iter().map(|step| step.as_key().unwrap_or("")).collect();
    match steps.as_slice() {
        [] => &[
            "$schema", "approvals", "audio", "auth", "broadcast",
            "browser", "canvasHost", "cli", "cron", "diagnostics",
            "discovery", "env", "hooks", "logging", "mcp", "media", "memory",
            "meta", "models", "nodeHost", "secrets", "skills", "talk", "telemetry", "tools", "ui",
            "update", "web", "wizard",
        ],
        ["acp"] | ["plugins", "entries", "acpx", "config"] => ACP_KEYS,
        ["agents", "defaults"] | ["agents", "list" | "entries", _] => AGENT_KEYS,
        ["agents", "defaults", "subagents"] | ["gateway" | "messages" | "commands" | "channels"]
        | ["gateway", "controlUi"] | ["plugins", "entries"] | ["acp", "stream"] | ["accessGroups", _]
        | ["session", "threadBindings"] => &["*"],
        ["channels", ..] => CHAT_KEYS,
        ["gateway", "auth"] => &["allowTailscale", "rateLimit", "trustedProxy"],
        ["plugins"] => &["installs", "load", "slots"],
        ["session"] => &[
            "agentToAgent", "idleMinutes", "mainKey", "maintenance",
            "reset", "resetByChannel", "resetByType", "resetTriggers", "scope", "sendPolicy",
            "store",
        ],
        _ => &[],
    }
}

/// Ignored keys whose misspelling would lift a restriction in silence.
pub const GUARDED_KEYS: [&str; 2] = ["sandbox", "tools"];
/// The same, for the keys within those.
pub const GUARDED_INNER_KEYS: [&str; 8] =
    ["mode", "profile", "allow", "deny", "exec", "security", "host", "workspaceOnly"];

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
    let (agents, entries) = (&mut config.agents, KeyPath::of(&["agents", "entries"]));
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

/// A setting that would confine an agent, and that we cannot enforce.
#[derive(Debug, Clone)]
pub struct Restriction {
    /// `None` covers every agent.
    agent: Option<AgentId>,
    kind: Kind,
    setting: Diagnostic,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Sandbox,
    NonMainSandbox,
    /// An agent's own `off`, which lifts the default.
    NoSandbox,
    ToolPolicy,
}

pub fn restrictions(config: &Config, value: &Value, source: &Node) -> Vec<Restriction> {
    let defaults = KeyPath::of(&["agents", "defaults"]);
    let own = config.agents.entries.iter().map(|(id, agent)| (Some(id), agent.path.clone()));
    let mut found = Vec::new();
    for (agent, owner) in own.chain([(None, defaults), (None, KeyPath::default())]) {
        let mut add = |kind, path| {
            let setting = source.diagnose(path, "this version of Drover cannot enforce it");
            found.push(Restriction { agent: agent.cloned(), kind, setting });
        };
        let (sandbox, tools) = (owner.key("sandbox"), owner.key("tools"));
        let mode = sandbox
            .find(value)
            .and_then(|it| if it.is_object() { it.get("mode") } else { Some(it) });
        match mode.map(Value::as_str) {
            None => {}
            Some(Some("off")) => add(Kind::NoSandbox, sandbox),
            Some(Some("non-main")) => add(Kind::NonMainSandbox, sandbox.key("mode")),
            Some(_) => add(Kind::Sandbox, sandbox.key("mode")),
        }
        for (keys, harmless) in TOOL_POLICY {
            let path = tools.join(KeyPath::of(keys).steps());
            if path.find(value).is_some_and(|policy| !is_harmless(policy, harmless)) {
                add(Kind::ToolPolicy, path);
            }
        }
    }
    found
}

/// The keys under `tools` that take something away, and the values with which they do not.
const TOOL_POLICY: [(&[&str], &[&str]); 6] = [
    (&["profile"], &["full", "coding"]),
    (&["allow"], &["*"]),
    (&["deny"], &[]),
    (&["exec", "security"], &["full"]),
    (&["exec", "host"], &["auto", "gateway"]),
    (&["fs", "workspaceOnly"], &[]),
];

fn is_harmless(policy: &Value, harmless: &[&str]) -> bool {
    match policy {
        Value::Null | Value::Bool(false) => true,
        Value::String(word) => harmless.contains(&word.as_str()),
        Value::Array(items) => items.iter().all(|item| is_harmless(item, harmless)),
        _ => false,
    }
}

impl Config {
    fn restrictions_on(&self, agent: &AgentId) -> impl Iterator<Item = &Restriction> {
        self.restrictions.iter().filter(move |it| it.agent.as_ref().is_none_or(|id| id == agent))
    }

    fn sandbox_of(&self, key: &SessionKey, agent: &AgentId) -> Option<&Restriction> {
        let nearest = self.restrictions_on(agent).find(|it| it.kind != Kind::ToolPolicy);
        nearest.filter(|it| {
            it.kind == Kind::Sandbox || (it.kind == Kind::NonMainSandbox && !key.is_main())
        })
    }

    /// Whether the config would have this session in OpenClaw's sandbox.
    pub fn is_sandboxed(&self, key: &SessionKey, agent: &AgentId) -> bool {
        self.sandbox_of(key, agent).is_some()
    }

    /// Refuses a session that the config would have confined in a way that we cannot.
    pub fn check_restrictions(
        &self,
        key: &SessionKey,
        agent: &AgentId,
        harness: &HarnessId,
    ) -> Result<(), Failure> {
        let own_mode = self.acp.agents.get(harness).and_then(|settings| settings.sandbox.mode);
        if own_mode.or(self.acp.sandbox.mode) == Some(SandboxMode::Workspace) {
            let owner = own_mode.map_or("acp".to_owned(), |_| format!("acp.agents.{harness}"));
            return Err(FailureKind::Policy.because(format!(
                "{owner}.sandbox.mode asks for a sandbox, and this version of Drover has none. \
                 {harness} was not started. Set it to \"off\" to run unconfined."
            )));
        }
        let policy = || self.restrictions_on(agent).find(|it| it.kind == Kind::ToolPolicy);
        match self.sandbox_of(key, agent).or_else(policy) {
            Some(Restriction { setting, .. }) => Err(FailureKind::Policy.because(format!(
                "The config restricts the agent \"{agent}\", so it was not started:\n  {setting}\n\
                 Remove that setting to run without it; acp.permissionMode limits what an agent may do."
            ))),
            None => Ok(()),
        }
    }
}
