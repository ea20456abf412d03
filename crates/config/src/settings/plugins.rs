use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Acp, Codex, Copilot};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Plugins {
    /// Set this to `false` to turn every plugin off.
    enabled: Option<bool>,
    /// The ids of the only plugins that may be on. An empty list sets no limit.
    pub allow: Vec<String>,
    /// The ids of plugins that are off.
    pub deny: Vec<String>,
    pub load: Load,
    /// Each plugin's settings, by its id. An installed plugin takes `enabled`, `config` and `env`.
    pub(crate) entries: Entries,
    /// The plugins whose entry turns them off.
    #[serde(skip)]
    pub(crate) switched_off: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Load {
    /// Folders to load as plugins, besides the installed ones.
    pub paths: Vec<PathBuf>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(crate) struct Entries {
    /// Drover's ACP client, which runs coding agents.
    pub acpx: AcpxEntry,
    /// The Codex runtime.
    pub codex: CodexEntry,
    /// The Copilot runtime.
    pub copilot: CopilotEntry,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(crate) struct CodexEntry {
    /// Set this to `true` to run OpenAI's models on Codex. Unless it is set, only a model whose
    /// `agentRuntime` names Codex runs there, and with `false` none does.
    enabled: Option<bool>,
    pub config: Codex,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(crate) struct CopilotEntry {
    /// Set this to `false` to turn the Copilot runtime off.
    enabled: Option<bool>,
    pub config: Copilot,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(crate) struct AcpxEntry {
    /// Set this to `false` to refuse every turn on a coding agent.
    enabled: Option<bool>,
    /// Another place for the keys of `acp`, which OpenClaw's configs use. Where both set a key,
    /// `acp` wins.
    pub config: Acp,
}

impl Plugins {
    /// The ids of OpenClaw's plugins that need no installing.
    pub const BUILT_IN: [&str; 3] = ["acpx", Codex::ID, "copilot"];

    /// The first gate that holds a plugin back.
    pub fn gate(&self, id: &str) -> Option<Gate> {
        let lists = |names: &[String]| names.iter().any(|name| name.eq_ignore_ascii_case(id));
        [
            (Gate::AllOff, self.enabled == Some(false)),
            (Gate::Denied, lists(&self.deny)),
            (Gate::NotAllowed, !self.allow.is_empty() && !lists(&self.allow)),
            (Gate::SwitchedOff, lists(&self.switched_off)),
            (Gate::NotAskedFor, id == Codex::ID && self.entries.codex.enabled.is_none()),
        ]
        .into_iter()
        .find_map(|(gate, is_shut)| is_shut.then_some(gate))
    }

    /// What to change so that a plugin may run, if the gates hold it back.
    pub fn blocker(&self, id: &str) -> Option<String> {
        Some(match self.gate(id)? {
            Gate::AllOff => "set plugins.enabled to true".to_owned(),
            Gate::Denied => format!("remove \"{id}\" from plugins.deny"),
            Gate::NotAllowed => {
                let package =
                    self.allow.iter().find(|name| name.starts_with(&format!("@openclaw/{id}")));
                let hint = package
                    .map(|name| format!(" (\"{name}\" is its npm name, which does not count)"));
                format!("add \"{id}\" to plugins.allow{}", hint.unwrap_or_default())
            }
            Gate::SwitchedOff | Gate::NotAskedFor => {
                format!("set plugins.entries.{id}.enabled to true")
            }
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    AllOff,
    Denied,
    NotAllowed,
    SwitchedOff,
    /// It is off by default, and nothing is said of it.
    NotAskedFor,
}
