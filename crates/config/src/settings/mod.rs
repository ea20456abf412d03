//! The settings themselves. Their doc comments become the descriptions in the schema.

mod acp;
mod agents;
mod bindings;
mod channels;
mod gateway;

use std::collections::BTreeMap;

use drover_domain::chat::Account;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use acp::{Acp, HarnessSettings, McpServer, McpTransport, NonInteractive, SandboxMode, Stream};
pub use agents::{Agent, Agents};
pub use bindings::{Binding, BindingKind, Match};
pub(crate) use channels::Channels;
pub use channels::{
    AccessGroup, AccountSettings, Commands, DmPolicy, GroupPolicy, Id, Rules, ThreadBindings,
};
pub use gateway::{AuthMode, Bind, Gateway, Messages};

use crate::openclaw::Restriction;

/// Drover's config. Every key is optional.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Config {
    /// Coding agents that speak the Agent Client Protocol.
    pub acp: Acp,
    pub access_groups: IndexMap<String, AccessGroup>,
    pub agents: Agents,
    pub bindings: Vec<Binding>,
    /// Chat platforms.
    channels: Channels,
    /// Who may give commands in a chat.
    pub commands: Commands,
    pub gateway: Gateway,
    pub messages: Messages,
    pub plugins: Plugins,
    pub session: SessionSettings,
    #[serde(skip)]
    pub(crate) restrictions: Vec<Restriction>,
    /// The enabled ones under `channels`, each with all that it inherits.
    #[serde(skip)]
    pub accounts: BTreeMap<Account, AccountSettings>,
}

impl Config {
    pub fn thread_bindings(&self, account: &Account) -> ThreadBindings {
        let own = self.accounts.get(account).map(|it| it.thread_bindings);
        own.unwrap_or_default().or(self.session.thread_bindings)
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Secret(pub String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("(secret)")
    }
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
    pub group_scope: GroupScope,
    /// One name for a person's several `<channel>:<user id>`, which takes their place in a key.
    identity_links: IndexMap<String, Vec<Id>>,
    /// What channels have unless they say otherwise.
    thread_bindings: ThreadBindings,
}

impl SessionSettings {
    /// The name of a direct conversation's session, within its agent.
    pub fn direct_name(&self, scope: DmScope, channel: &str, account: &str, peer: &str) -> String {
        let full = format!("{channel}:{peer}");
        let linked = self
            .identity_links
            .iter()
            .find(|(_, ids)| ids.iter().any(|id| id.0.eq_ignore_ascii_case(&full)));
        let peer = linked.map_or(peer, |(name, _)| name).to_lowercase();
        match scope {
            DmScope::Main => "main".to_owned(),
            DmScope::PerPeer => format!("direct:{peer}"),
            DmScope::PerChannelPeer => format!("{channel}:direct:{peer}"),
            DmScope::PerAccountChannelPeer => format!("{channel}:{account}:direct:{peer}"),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GroupScope {
    #[default]
    PerGroup,
    /// Groups share the main session.
    Main,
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
