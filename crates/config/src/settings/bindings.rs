use std::path::PathBuf;

use drover_domain::chat::ChatKind;
use drover_domain::{AgentId, ChannelId};
use schemars::JsonSchema;
use serde::Deserialize;

use super::acp::Backend;
use super::agents::SessionMode;
use super::{DmScope, GroupScope, Id};

/// Gives some conversations to an agent.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct Binding {
    #[serde(default, rename = "type")]
    pub kind: BindingKind,
    #[schemars(with = "String")]
    pub agent_id: AgentId,
    #[serde(rename = "match")]
    pub covers: Match,
    /// For a route: which of its conversations share a session.
    #[serde(default)]
    pub session: Scopes,
    /// For the type `acp`. It wins over the agent's `runtime.acp`.
    #[serde(default)]
    pub acp: BoundSession,
    #[serde(default, rename = "comment")]
    _comment: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BindingKind {
    /// Chooses the agent.
    #[default]
    Route,
    /// Binds one conversation to a session of its own.
    Acp,
}

/// Every field that is given must match.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct Match {
    #[schemars(with = "String")]
    pub channel: ChannelId,
    /// An account, or `*`. Without it, only the default one.
    pub account_id: Option<String>,
    pub peer: Option<PeerMatch>,
    pub guild_id: Option<Id>,
    pub team_id: Option<Id>,
    /// The sender must have one of these.
    #[serde(default)]
    pub roles: Vec<Id>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(expecting = "an object")]
pub struct PeerMatch {
    /// `direct`, `group` or `channel`.
    #[schemars(with = "Option<String>")]
    pub kind: Option<ChatKind>,
    /// A chat, a thread, `<chat>:topic:<id>`, a user, or `*`.
    pub id: Id,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Scopes {
    pub dm_scope: Option<DmScope>,
    pub group_scope: Option<GroupScope>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct BoundSession {
    mode: Option<SessionMode>,
    pub label: Option<String>,
    pub cwd: Option<PathBuf>,
    backend: Option<Backend>,
}

impl BoundSession {
    /// Whether each turn begins a new conversation, if it says.
    pub fn is_oneshot(&self) -> Option<bool> {
        self.mode.map(|mode| mode == SessionMode::Oneshot)
    }
}
