//! The settings themselves. Their doc comments become the descriptions in the schema.

mod agents;
mod budgets;
mod chats;
mod checkpoints;
mod forges;
mod gateway;
mod jobs;
mod media;
mod plugins;
mod projects;
mod runtimes;
mod tools;

use std::collections::BTreeMap;

use drover_domain::Redactor;
use drover_domain::chat::Account;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use agents::acp::{Acp, HarnessSettings, McpServer, McpTransport, NonInteractive, Stream};
pub use agents::confinement::Confinement;
pub use agents::launcher::{LauncherKind, LauncherSettings};
pub(crate) use agents::sandbox::SandboxMode;
pub use agents::{Agent, Agents};
pub use budgets::Budgets;
pub use chats::access::{AccessGroup, Commands, DmPolicy, GroupPolicy, Id, Rules};
pub use chats::bindings::{Binding, BindingKind, Match, ThreadBindings};
pub use chats::channels::{AccountSettings, CHANNELS};
pub use chats::imessage::{SendTransport, Service};
pub use checkpoints::Checkpoints;
pub use forges::{ForgeKind, ForgeSettings};
pub use gateway::{AuthMode, Bind, Gateway, Messages, PublicOrigin, TailscaleMode, Tls};
pub use jobs::{Cron, IssueTrigger, Webhooks};
pub use media::{Media, MediaModel};
pub use plugins::{Gate, Plugins};
pub use projects::{ProjectEntry, Projects, RepositoryScripts};
pub use runtimes::cli::{CliBackend, CliOutput, CliSessions, SystemPromptWhen};
pub use runtimes::codex::{Codex, CodexAsking, CodexSandbox};
pub use runtimes::copilot::{Callback, CallbackCommand, Copilot};
pub use runtimes::models::{
    AuthProfiles, CatalogueMode, Compat, ModelChoice, ModelDefinition, ModelEntry, ModelParams,
    Models, Provider,
};
pub use runtimes::prices::listed_price;
pub use tools::{
    AgentSandbox, Ask, CodeMode, SandboxScope, SandboxedSessions, SearchMode, ToolFilter,
    ToolProfile, Tools, Visibility, WorkspaceAccess,
};

use crate::{ConfigFile, Plugin, Secrets};
use chats::channels::Channels;

/// Drover's config. Every key is optional.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Config {
    /// Settings for coding agents, which Drover talks to in the Agent Client Protocol (ACP).
    pub acp: Acp,
    /// Named sets of people. A list of user ids can name a whole set as `accessGroup:<name>`.
    pub access_groups: IndexMap<String, AccessGroup>,
    /// The agents that answer in sessions, and their defaults.
    pub agents: Agents,
    /// The order in which auth profiles are tried. `drover models auth` keeps the keys themselves.
    pub auth: AuthProfiles,
    /// Rules that say which agent, or which session, gets the messages of a chat.
    pub bindings: Vec<Binding>,
    /// Limits on what is spent. Work that reaches one pauses and asks.
    pub budgets: Budgets,
    /// The chat platforms that Drover connects to. Each takes the same keys, and uses those that
    /// apply to it.
    channels: Channels,
    /// The records of files from which a turn is undone.
    pub checkpoints: Checkpoints,
    /// Who the owners are, and who may give commands in a chat.
    pub commands: Commands,
    /// Settings for the jobs that `drover cron` makes.
    pub cron: Cron,
    /// The hosts on which pull requests are opened, by name. `github.com` needs no entry.
    pub forges: IndexMap<String, ForgeSettings>,
    /// The gateway, which serves chats, the page and clients.
    pub gateway: Gateway,
    /// The webhook by which another program gives an agent work.
    pub hooks: Webhooks,
    /// How incoming messages are handled.
    pub messages: Messages,
    /// The providers that serve models, besides or in place of the built-in ones.
    pub models: Models,
    /// Which plugins are on, and their settings. The ACP, Codex and Copilot runtimes count as
    /// plugins here.
    pub plugins: Plugins,
    /// The folders that an owner can choose by name, with `/project` or `--cwd`.
    pub projects: Projects,
    /// Where Drover looks up a SecretRef, which is `{ source, provider, id }` in place of a text.
    pub secrets: Secrets,
    /// Which chats share a session, and how long sessions are kept.
    pub session: SessionSettings,
    /// Drover's own tools, which the runtimes give to a model. A coding agent has tools of its own,
    /// which these keys cannot limit.
    pub tools: Tools,
    /// Every plugin that was found, on or off.
    #[serde(skip)]
    pub installed: Vec<Plugin>,
    /// The file that the config was loaded from.
    #[serde(skip)]
    pub file: Option<ConfigFile>,
    /// The paths that Drover obeys or runs: the config's files, and the plugins and programs that
    /// they name.
    #[serde(skip)]
    pub trusted: Vec<std::path::PathBuf>,
    /// Removes from a text each secret that the config holds or refers to.
    #[serde(skip)]
    pub redactor: Redactor,
    /// The providers as they were written, with a marker in place of each secret.
    #[serde(skip)]
    pub marked_providers: serde_json::Value,
    /// The enabled accounts under `channels`, each with all the settings that it inherits.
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
    /// Which direct chats share a session. With `main` all do. With the other values there is a
    /// session for each person, for each person on each channel, or for each person on each
    /// account. Unless this is set, owners share `main` and everyone else has a session of their
    /// own.
    pub dm_scope: Option<DmScope>,
    /// Whether each group has a session of its own (`per-group`, the default), or all groups use
    /// the agent's `main` session.
    pub group_scope: GroupScope,
    /// Joins one person's ids on several channels. Each key is a name of your choice, and its value
    /// lists that person's ids as `<channel>:<user id>`. Session keys then hold the name in place
    /// of the id.
    identity_links: IndexMap<String, Vec<Id>>,
    /// Limits on the bindings that commands make. An account's own `threadBindings` come first.
    thread_bindings: ThreadBindings,
    /// Limits on an exchange of messages between two sessions.
    pub agent_to_agent: Exchanges,
    /// How long turns are kept. With neither key set, they are kept for ever.
    pub retention: Retention,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Retention {
    /// Turns that are older than this many days are deleted. A session is deleted with its last
    /// turn, unless a chat is bound to it.
    pub days: Option<std::num::NonZeroU16>,
    /// Only this many of the newest turns are kept, counted over all sessions. Sessions are deleted
    /// as for `days`.
    pub max_turns: Option<std::num::NonZeroU32>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Exchanges {
    /// How many more turns two sessions may take in answering each other after a `sessions_send`.
    /// The default is 5, and the most is 20.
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
