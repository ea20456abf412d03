//! The settings themselves. Their doc comments become the descriptions in the schema.

mod access;
mod acp;
mod agents;
mod bindings;
mod channels;
mod cli;
mod codex;
mod copilot;
mod gateway;
mod imessage;
mod launcher;
mod models;
mod plugins;
mod sandbox;
mod tools;

use std::collections::BTreeMap;

use drover_domain::Redactor;
use drover_domain::chat::Account;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use access::{AccessGroup, Commands, DmPolicy, GroupPolicy, Id, Rules};
pub use acp::{Acp, HarnessSettings, McpServer, McpTransport, NonInteractive, Stream};
pub use agents::{Agent, Agents};
pub use bindings::{Binding, BindingKind, Match, ThreadBindings};
pub use channels::{AccountSettings, CHANNELS};
pub use cli::{CliBackend, CliOutput, CliSessions, SystemPromptWhen};
pub use codex::{Codex, CodexAsking, CodexSandbox};
pub use copilot::{Callback, CallbackCommand, Copilot};
pub use gateway::{AuthMode, Bind, Gateway, Messages};
pub use imessage::{SendTransport, Service};
pub use launcher::{LauncherSettings, Way};
pub use models::{
    AuthProfiles, CatalogueMode, Compat, ModelChoice, ModelDefinition, ModelEntry, ModelParams,
    Models, Provider,
};
pub use plugins::{Gate, Plugins};
pub(crate) use sandbox::SandboxMode;
pub use tools::{
    AgentSandbox, Ask, CodeMode, SandboxScope, SandboxedSessions, SearchMode, ToolFilter,
    ToolProfile, Tools, Visibility, WorkspaceAccess,
};

use self::channels::Channels;
use crate::{ConfigFile, Plugin, Secrets};

/// Drover's config. Every key is optional.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Config {
    /// Coding agents that speak the Agent Client Protocol.
    pub acp: Acp,
    pub access_groups: IndexMap<String, AccessGroup>,
    pub agents: Agents,
    pub auth: AuthProfiles,
    pub bindings: Vec<Binding>,
    /// Chat platforms.
    channels: Channels,
    /// Who may give commands in a chat.
    pub commands: Commands,
    pub gateway: Gateway,
    pub messages: Messages,
    pub models: Models,
    pub plugins: Plugins,
    /// Where SecretRefs are looked up.
    pub secrets: Secrets,
    pub session: SessionSettings,
    pub tools: Tools,
    /// Every plugin that was found, on or off.
    #[serde(skip)]
    pub installed: Vec<Plugin>,
    /// Where it was loaded from.
    #[serde(skip)]
    pub file: Option<ConfigFile>,
    /// The files that it comes from, and the plugins and secret providers that it names.
    #[serde(skip)]
    pub trusted: Vec<std::path::PathBuf>,
    /// Knows each secret that the config holds or refers to.
    #[serde(skip)]
    pub redactor: Redactor,
    /// The providers as they were written, with a marker in place of each secret.
    #[serde(skip)]
    pub marked_providers: serde_json::Value,
    /// The enabled ones under `channels`, each with all that it inherits.
    #[serde(skip)]
    pub accounts: BTreeMap<Account, AccountSettings>,
}

impl Config {
    pub fn codex(&self) -> &Codex {
        &self.plugins.entries.codex.config
    }

    pub fn copilot(&self) -> &Copilot {
        &self.plugins.entries.copilot.config
    }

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

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct SessionSettings {
    /// Which direct conversations share a session. Unless this is set, owners share `main` and everyone else has a session of their own.
    pub dm_scope: Option<DmScope>,
    pub group_scope: GroupScope,
    /// One name for a person's several `<channel>:<user id>`, which takes their place in a key.
    identity_links: IndexMap<String, Vec<Id>>,
    /// What channels have unless they say otherwise.
    thread_bindings: ThreadBindings,
    pub agent_to_agent: Exchanges,
    pub retention: Retention,
}

/// How much is kept. With neither setting, everything is.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Retention {
    /// Turns that are older are deleted, and with them any session that is not bound and has no other.
    pub days: Option<std::num::NonZeroU16>,
    /// The same for all but this many of the newest turns.
    pub max_turns: Option<std::num::NonZeroU32>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Exchanges {
    /// How many further turns two sessions may take after a `sessions_send`; 5 unless set, at most 20.
    pub max_ping_pong_turns: Option<u8>,
}

impl SessionSettings {
    /// The name of a direct conversation's session, within its agent.
    pub fn direct_name(&self, scope: DmScope, channel: &str, account: &str, peer: &str) -> String {
        let is_peer = |id: &Id| {
            id.0.split_once(':').is_some_and(|(theirs, id)| {
                theirs.eq_ignore_ascii_case(channel) && drover_domain::chat::is_same_id(id, peer)
            })
        };
        let linked = self.identity_links.iter().find(|(_, ids)| ids.iter().any(is_peer));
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DmScope {
    Main,
    PerPeer,
    PerChannelPeer,
    PerAccountChannelPeer,
}
