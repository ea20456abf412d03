use std::path::PathBuf;

use drover_domain::{AgentId, HarnessId};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::acp::Backend;
use crate::KeyPath;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Agents {
    pub defaults: AgentDefaults,
    /// Agents, each with an `id`.
    pub(crate) list: Vec<Agent>,
    /// Agents by id.
    #[schemars(with = "IndexMap<String, Agent>")]
    pub(crate) entries: IndexMap<AgentId, Agent>,
}

impl Agents {
    pub fn get(&self, id: &AgentId) -> Option<&Agent> {
        self.entries.get(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &AgentId> {
        self.entries.keys()
    }

    /// The one marked `default`, else the first, else `main`.
    pub fn default_id(&self) -> AgentId {
        let marked = self.entries.iter().find(|(_, agent)| agent.default);
        marked.or(self.entries.first()).map_or_else(AgentId::main, |(id, _)| id.clone())
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct AgentDefaults {
    /// The folder for agents that name none. A harness id used as an agent ignores it.
    pub workspace: Option<PathBuf>,
    /// How long a turn may take; 0 is unlimited.
    pub timeout_seconds: u64,
    /// The thinking level, applied where the agent offers it.
    pub thinking_default: Option<String>,
    pub subagents: Subagents,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Subagents {
    /// How many background turns may run at once; 8 unless set. A change takes a restart.
    pub max_concurrent: Option<std::num::NonZeroU16>,
}

impl Default for AgentDefaults {
    fn default() -> Self {
        Self {
            workspace: None,
            timeout_seconds: 600,
            thinking_default: None,
            subagents: Subagents::default(),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Agent {
    #[schemars(with = "Option<String>")]
    pub(crate) id: Option<AgentId>,
    /// Whether this agent takes sessions that name none.
    default: bool,
    /// A name for people.
    name: Option<String>,
    /// Where it works. `runtime.acp.cwd` comes first, then `cwd`, then this.
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) cwd: Option<PathBuf>,
    model: Option<Model>,
    pub thinking_default: Option<String>,
    pub(crate) runtime: Runtime,
    /// Where in the config this agent stands.
    #[serde(skip)]
    pub path: KeyPath,
}

impl Agent {
    pub fn model(&self) -> Option<&str> {
        match self.model.as_ref()? {
            Model::Id(id) => Some(id),
            Model::Primary { primary } => primary.as_deref(),
        }
    }

    pub fn harness(&self) -> Option<&HarnessId> {
        self.runtime.acp.agent.as_ref()
    }

    /// Its folder, and the key that says so.
    pub fn folder(&self) -> Option<(&PathBuf, String)> {
        [
            (&self.runtime.acp.cwd, "runtime.acp.cwd"),
            (&self.cwd, "cwd"),
            (&self.workspace, "workspace"),
        ]
        .into_iter()
        .find_map(|(folder, key)| Some((folder.as_ref()?, format!("{}.{key}", self.path))))
    }

    /// A one-shot agent begins a new conversation with every turn.
    pub fn is_oneshot(&self) -> bool {
        self.runtime.acp.mode == Some(SessionMode::Oneshot)
    }
}

/// One of the harness's own model ids, with or without `provider/`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a model id, or an object with `primary`")]
enum Model {
    Id(String),
    Primary { primary: Option<String> },
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(crate) struct Runtime {
    #[serde(rename = "type")]
    kind: Option<RuntimeKind>,
    pub acp: AcpRuntime,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum RuntimeKind {
    Acp,
    Embedded,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(crate) struct AcpRuntime {
    /// The harness. Without it: the one named like the agent, else `acp.defaultAgent`.
    #[schemars(with = "Option<String>")]
    agent: Option<HarnessId>,
    backend: Option<Backend>,
    mode: Option<SessionMode>,
    pub cwd: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum SessionMode {
    Persistent,
    /// Every turn begins a new conversation.
    Oneshot,
}
