use std::path::PathBuf;

use drover_domain::{AgentId, HarnessId};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::acp::Backend;
use super::{AgentSandbox, CliBackend, ModelChoice, ModelEntry, Tools};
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

    /// The agent's own model, else the default one, and the key that says so.
    pub fn model_of(&self, id: &AgentId) -> Option<(&ModelChoice, String)> {
        let own = self
            .get(id)
            .and_then(|agent| Some((agent.model.as_ref()?, format!("{}.model", agent.path))));
        let default =
            self.defaults.model.as_ref().map(|model| (model, "agents.defaults.model".to_owned()));
        own.into_iter().chain(default).find(|(model, _)| model.primary().is_some())
    }

    /// By `provider/model`: the agent's own entries, then the default ones.
    pub fn model_entries(
        &self,
        id: &AgentId,
    ) -> impl Iterator<Item = (&String, &ModelEntry)> + use<'_> {
        self.get(id).into_iter().flat_map(|agent| &agent.models).chain(&self.defaults.models)
    }

    /// The built-in one, then those of the config.
    pub fn cli_backends(&self) -> impl Iterator<Item = (HarnessId, CliBackend)> {
        let own = &self.defaults.cli_backends;
        let claude = CliBackend::CLAUDE.parse::<HarnessId>().ok().map(|id| {
            let settings = own.get(&id).cloned().unwrap_or_default().into_claude();
            (id, settings)
        });
        let others = own.iter().filter(|(id, _)| id.as_str() != CliBackend::CLAUDE);
        claude.into_iter().chain(others.map(|(id, it)| (id.clone(), it.clone())))
    }

    pub fn cli_backend(&self, id: &str) -> Option<CliBackend> {
        self.cli_backends().find(|(own, _)| own.as_str() == id).map(|(_, it)| it)
    }

    /// A setting for the agent's children: its own, else the default.
    pub fn subagents<'a, T>(
        &'a self,
        id: &AgentId,
        field: impl Fn(&'a Subagents) -> Option<T>,
    ) -> Option<T> {
        self.get(id)
            .and_then(|agent| field(&agent.subagents))
            .or_else(|| field(&self.defaults.subagents))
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
    /// How long a turn may take; 0 is unlimited. Unless this is set, only a turn of `drover agent` has a limit, of 600.
    pub timeout_seconds: Option<u64>,
    /// How long an agent may be silent, with no tool running, before that is reported; 0 is for ever.
    pub silence_minutes: u32,
    /// The thinking level, applied where the agent offers it.
    pub thinking_default: Option<String>,
    /// With it, agents that name no harness run on Drover's own runtime.
    pub model: Option<ModelChoice>,
    models: IndexMap<String, ModelEntry>,
    /// Adds a CLI backend, or changes the given fields of `claude-cli`.
    #[schemars(with = "IndexMap<String, CliBackend>")]
    pub(crate) cli_backends: IndexMap<HarnessId, CliBackend>,
    pub sandbox: AgentSandbox,
    pub subagents: Subagents,
    pub experimental: Experimental,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Experimental {
    /// Few tools and short output. Unless set, it is on for small local models.
    pub local_model_lean: Option<bool>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Subagents {
    /// The other agents that it may spawn as subagents, or `*`.
    pub allow_agents: Option<Vec<String>>,
    /// How many open tasks one session may have; 5 unless set.
    pub max_children_per_agent: Option<u32>,
    /// How many generations of children there may be; 5 unless set.
    pub max_spawn_depth: Option<u32>,
    /// How long a child's turn may take; 0 is unlimited.
    pub run_timeout_seconds: Option<u64>,
    pub model: Option<ModelChoice>,
    pub thinking: Option<String>,
    /// How many background turns may run at once; 8 unless set. A change takes a restart.
    pub max_concurrent: Option<std::num::NonZeroU16>,
}

impl Default for AgentDefaults {
    fn default() -> Self {
        Self {
            workspace: None,
            timeout_seconds: None,
            silence_minutes: 30,
            thinking_default: None,
            model: None,
            models: IndexMap::new(),
            cli_backends: IndexMap::new(),
            sandbox: AgentSandbox::default(),
            subagents: Subagents::default(),
            experimental: Experimental::default(),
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
    pub name: Option<String>,
    /// Where it works. `runtime.acp.cwd` comes first, then `cwd`, then this.
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) cwd: Option<PathBuf>,
    model: Option<ModelChoice>,
    models: IndexMap<String, ModelEntry>,
    pub sandbox: AgentSandbox,
    /// Its limits add to those under `tools`, and its other settings win.
    pub tools: Tools,
    subagents: Subagents,
    pub experimental: Experimental,
    pub thinking_default: Option<String>,
    pub(crate) runtime: Runtime,
    /// Where in the config this agent stands.
    #[serde(skip)]
    pub path: KeyPath,
}

impl Agent {
    pub fn model(&self) -> Option<&str> {
        self.model.as_ref()?.primary()
    }

    /// What kind of runtime its settings ask for, if they do.
    pub fn backend(&self) -> Option<drover_domain::Backend> {
        match self.runtime.kind {
            Some(RuntimeKind::Embedded) => Some(drover_domain::Backend::Model),
            None if self.harness().is_none() => None,
            _ => Some(drover_domain::Backend::Acp),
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
