use std::num::NonZeroU64;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Tools {
    /// The set of tools to begin with. The default, `full`, has all. `coding` lacks `message`.
    /// `messaging` has only `message` and the session tools that do not spawn. `minimal` has only
    /// `session_status`.
    pub profile: Option<ToolProfile>,
    /// Tools to add to the profile, written as in `allow`.
    pub also_allow: Vec<String>,
    /// The only tools that are left. Each entry is a tool's name, `group:<name>` or a plugin's id,
    /// and `*` stands for any text. An empty list sets no limit.
    pub allow: Vec<String>,
    /// Tools to take away, written as in `allow`.
    pub deny: Vec<String>,
    /// Further limits for some models, by `provider` or `provider/model`.
    pub by_provider: IndexMap<String, ToolFilter>,
    /// Further limits for sessions that have a sandbox.
    pub sandbox: ScopedTools,
    /// Further limits for subagents.
    pub subagents: ScopedTools,
    /// OpenClaw's limits for single senders. Drover cannot enforce them, so it refuses to run a
    /// session that this key covers.
    pub tools_by_sender: Option<Value>,
    pub exec: Exec,
    pub fs: Files,
    pub media: super::Media,
    pub loop_detection: LoopDetection,
    /// Lets the model search for tools in place of being shown them all. `tools` gives it three
    /// tools that search, describe and call. `directory` also lists every name in the prompt.
    /// `code` or `true` gives it one tool that runs JavaScript. Unless this is set, `tools` applies
    /// once there are many tools.
    pub tool_search: Option<Toggle<SearchMode>>,
    /// With `true` or `always`, the model calls every tool from JavaScript that it writes. With
    /// `auto`, only a model whose `compat.codeMode` asks for it does.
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
    /// A set of tools to which these sessions are limited, as in `tools.profile`.
    pub profile: Option<ToolProfile>,
    /// Tools to add to that profile.
    pub also_allow: Vec<String>,
    /// The only tools that are left, written as in `tools.allow`.
    pub allow: Vec<String>,
    /// Tools to take away, written as in `tools.allow`.
    pub deny: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct ScopedTools {
    /// The limits that hold for these sessions, besides the general ones.
    pub tools: ToolFilter,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Exec {
    /// Any value but `full` takes away the `exec` tool, which runs commands.
    pub security: Option<String>,
    /// With `sandbox`, only sessions that have a sandbox get the `exec` tool. With `node`, none
    /// does.
    pub host: Option<String>,
    /// With `always`, a person must allow each command, whatever the permission profile is. The
    /// other values leave that to the profile.
    pub ask: Option<Ask>,
    /// How many seconds a command may run at most. Unless this is set, the model chooses, and the
    /// limit is 1800 if it does not.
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
    /// Set this to `true` to have the file tools refuse a path outside the workspace, where they
    /// would otherwise ask.
    pub workspace_only: Option<bool>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct LoopDetection {
    /// Whether Drover refuses a tool call that keeps repeating with the same result. The default is
    /// `true`.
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
    Full {
        /// Set this to `false` to turn the feature off.
        enabled: Option<bool>,
        /// The mode, which you can also write in place of this object.
        mode: Option<Mode>,
    },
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
    /// Which sessions the session tools can see. `self` is the session itself, `tree` adds its
    /// descendants, `agent` adds its agent's other sessions, and `all`, the default, adds those of
    /// other agents.
    pub visibility: Option<Visibility>,
}

/// Which sessions a session can see. A greater value sees more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    #[serde(rename = "self")]
    Own,
    /// The session also sees its descendants.
    Tree,
    /// The session also sees all others of its agent.
    Agent,
    All,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct AgentToAgent {
    /// Set this to `false` to hide other agents' sessions from the session tools.
    pub enabled: Option<bool>,
    /// The ids of the agents that may see each other's sessions. Both agents must be listed. An
    /// empty list sets no limit.
    pub allow: Vec<String>,
}

/// The sandbox of Drover's own tools.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct AgentSandbox {
    /// Which sessions get the sandbox: none (`off`, the default), all but the agent's main session
    /// (`non-main`), or `all`.
    pub mode: Option<SandboxedSessions>,
    /// Who shares one private folder: one `session`, all sessions of an `agent` (the default), or
    /// all sessions (`shared`).
    pub scope: Option<SandboxScope>,
    /// What the tools may do in the workspace. With `none`, the default, they cannot see it, and
    /// with `ro` they can read it; in both cases they work in a private folder. With `rw` they work
    /// in the workspace.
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
