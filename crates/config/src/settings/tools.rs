use std::num::NonZeroU64;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Drover's own tools. An ACP agent has its own, which this cannot limit.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Tools {
    /// The set to begin with; `full` unless set.
    pub profile: Option<ToolProfile>,
    /// Added to the profile.
    pub also_allow: Vec<String>,
    /// When not empty, only these are left: names, `group:<name>` or plugins, with `*` for any text.
    pub allow: Vec<String>,
    /// These are taken away.
    pub deny: Vec<String>,
    /// Further limits, by `provider` or `provider/model`.
    pub by_provider: IndexMap<String, ToolFilter>,
    /// Further limits in a sandbox.
    pub sandbox: ScopedTools,
    /// Further limits for subagents.
    pub subagents: ScopedTools,
    /// This version cannot enforce it, so what it covers does not run.
    pub tools_by_sender: Option<Value>,
    pub exec: Exec,
    pub fs: Files,
    pub loop_detection: Switch,
    /// Unless set, it turns on when there are many tools.
    pub tool_search: Option<Toggle<SearchMode>>,
    pub code_mode: Option<Toggle<CodeMode>>,
    pub sessions: SessionTools,
    pub agent_to_agent: AgentToAgent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolProfile {
    Minimal,
    Messaging,
    Coding,
    Full,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ToolFilter {
    pub profile: Option<ToolProfile>,
    pub also_allow: Vec<String>,
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct ScopedTools {
    pub tools: ToolFilter,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Exec {
    /// Anything but `full` takes the tool away.
    pub security: Option<String>,
    /// `sandbox` takes the tool away outside one, and `node` everywhere.
    pub host: Option<String>,
    /// `always` asks a person whatever the permission profile.
    pub ask: Option<Ask>,
    /// The longest that a command may run. Unless set, the model chooses, or else it is 1800.
    #[serde(alias = "timeoutSec")]
    pub timeout_seconds: Option<NonZeroU64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Ask {
    Off,
    OnMiss,
    Always,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Files {
    /// The file tools refuse any path outside the workspace, rather than ask.
    pub workspace_only: Option<bool>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Switch {
    pub enabled: Option<bool>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected true, false, a mode, or an object with `enabled` and `mode`"
)]
pub enum Toggle<Mode> {
    Plain(bool),
    Mode(Mode),
    Full { enabled: Option<bool>, mode: Option<Mode> },
}

impl<Mode> Toggle<Mode> {
    /// `None` when it is off.
    pub fn mode_or(self, usual: Mode) -> Option<Mode> {
        match self {
            Self::Plain(false) | Self::Full { enabled: Some(false), .. } => None,
            Self::Mode(mode) | Self::Full { mode: Some(mode), .. } => Some(mode),
            Self::Plain(true) | Self::Full { .. } => Some(usual),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SearchMode {
    /// Three tools that search, describe and call.
    Tools,
    /// One tool that does the same from JavaScript.
    Code,
    /// The three, and a list of all names in the prompt.
    Directory,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CodeMode {
    /// For the models whose `compat.codeMode` prefers it.
    Auto,
    #[serde(alias = "only")]
    Always,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct SessionTools {
    /// Which sessions the session tools can see; `all` unless set.
    pub visibility: Option<Visibility>,
}

/// The greater sees more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    #[serde(rename = "self")]
    Own,
    /// Also its descendants.
    Tree,
    /// Also all of its agent's.
    Agent,
    All,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct AgentToAgent {
    /// `false` hides other agents' sessions.
    pub enabled: Option<bool>,
    /// When not empty, both agents must be listed.
    pub allow: Vec<String>,
}

/// Confines the tools of a model runtime. An ACP agent that it covers does not start.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct AgentSandbox {
    pub mode: Option<SandboxedSessions>,
    /// Who shares one private folder; `agent` unless set.
    pub scope: Option<SandboxScope>,
    /// What it has of the agent's workspace; `none` unless set.
    pub workspace_access: Option<WorkspaceAccess>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxedSessions {
    Off,
    NonMain,
    All,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxScope {
    Session,
    #[default]
    Agent,
    Shared,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkspaceAccess {
    #[default]
    #[serde(rename = "none")]
    Hidden,
    #[serde(rename = "ro")]
    Read,
    #[serde(rename = "rw")]
    Write,
}
