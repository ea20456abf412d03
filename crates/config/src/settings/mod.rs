//! The settings themselves. Their doc comments become the descriptions in the schema.

mod acp;
mod agents;
mod gateway;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use acp::{Acp, HarnessSettings, McpServer, McpTransport, NonInteractive, SandboxMode};
pub use agents::{Agent, Agents};
pub use gateway::{AuthMode, Bind, Gateway, Messages};

use crate::openclaw::Restriction;

/// Drover's config. Every key is optional.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Config {
    /// Coding agents that speak the Agent Client Protocol.
    pub acp: Acp,
    pub agents: Agents,
    pub gateway: Gateway,
    pub messages: Messages,
    pub plugins: Plugins,
    pub session: SessionSettings,
    #[serde(skip)]
    pub(crate) restrictions: Vec<Restriction>,
}

/// Gates for the parts that OpenClaw ships as plugins.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Plugins {
    /// `false` turns every plugin off.
    enabled: Option<bool>,
    /// When not empty, only these plugins are on.
    allow: Vec<String>,
    /// These plugins are off.
    deny: Vec<String>,
    pub(crate) entries: PluginEntries,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(crate) struct PluginEntries {
    /// The ACP runtime.
    pub acpx: AcpxEntry,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub(crate) struct AcpxEntry {
    enabled: Option<bool>,
    /// The same keys as under `acp`, which wins where both are set.
    pub config: Acp,
}

impl Plugins {
    /// What to change so that the ACP runtime may run, if the gates hold it back.
    pub fn acpx_blocker(&self) -> Option<&'static str> {
        let lists = |names: &[String]| names.iter().any(|name| name.eq_ignore_ascii_case("acpx"));
        if self.enabled == Some(false) {
            Some("set plugins.enabled to true")
        } else if lists(&self.deny) {
            Some("remove \"acpx\" from plugins.deny")
        } else if !self.allow.is_empty() && !lists(&self.allow) {
            Some("add \"acpx\" to plugins.allow")
        } else if self.entries.acpx.enabled == Some(false) {
            Some("set plugins.entries.acpx.enabled to true")
        } else {
            None
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct SessionSettings {
    /// Which direct conversations share a session.
    pub dm_scope: DmScope,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DmScope {
    #[default]
    Main,
    PerPeer,
    PerChannelPeer,
    PerAccountChannelPeer,
}
