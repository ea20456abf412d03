use std::sync::Arc;

use drover_config::{Config, StatePaths};
use drover_domain::chat::Channels;
use drover_domain::{AgentId, HarnessId, Harnesses, Runtimes};
use drover_hooks::Hooks;
use drover_workspace::Workspaces;

/// A config, and all that it makes.
pub struct ConfigSnapshot {
    pub config: Arc<Config>,
    pub paths: StatePaths,
    pub harnesses: Arc<dyn Harnesses>,
    pub runtimes: Arc<dyn Runtimes>,
    pub hooks: Hooks,
    pub channels: Channels,
    pub workspaces: Workspaces,
}

impl ConfigSnapshot {
    /// Whether `agent` is only a harness id, with no configured agent of that name.
    pub(crate) fn is_bare_harness(&self, agent: &AgentId) -> bool {
        self.config.agents.get(agent).is_none() && self.harnesses.knows(&HarnessId::from(agent))
    }
}
