use std::path::PathBuf;
use std::time::Duration;

use drover_domain::chat::ChatKind;
use drover_domain::{AgentId, ChannelId};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::settings::agents::SessionMode;
use crate::settings::agents::acp::Backend;
use crate::settings::{DmScope, GroupScope, Id};

/// One rule, which gives the chats that it matches to an agent.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct Binding {
    /// With `route`, the default, the rule chooses the agent. With `acp`, it also binds one chat to
    /// a session of its own.
    #[serde(default, rename = "type")]
    pub kind: BindingKind,
    /// The agent that gets the messages.
    #[schemars(with = "String")]
    pub agent_id: AgentId,
    /// The chats that the rule covers. Every key that you give here must match.
    #[serde(rename = "match")]
    pub covers: Match,
    /// For a `route` rule, which of its chats share a session.
    #[serde(default)]
    pub session: Scopes,
    /// For an `acp` rule, the settings of the bound session. They come before the agent's
    /// `runtime.acp`.
    #[serde(default)]
    pub acp: BoundSession,
    /// A note for yourself, which Drover ignores.
    #[serde(default, rename = "comment")]
    _comment: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BindingKind {
    /// The rule chooses the agent.
    #[default]
    Route,
    /// The rule binds one chat to a session of its own.
    Acp,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct Match {
    /// The channel, such as `telegram`.
    #[schemars(with = "String")]
    pub channel: ChannelId,
    /// The id of an account on that channel, or `*` for any. Unless this is set, only the default
    /// account matches.
    pub account_id: Option<String>,
    pub peer: Option<PeerMatch>,
    /// The id of a Discord server.
    pub guild_id: Option<Id>,
    /// The id of a Slack workspace.
    pub team_id: Option<Id>,
    /// The ids of Discord roles. The sender must have at least one of them.
    #[serde(default)]
    pub roles: Vec<Id>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(expecting = "an object")]
pub struct PeerMatch {
    /// The kind of chat: `direct`, `group` or `channel`.
    #[schemars(with = "Option<String>")]
    pub kind: Option<ChatKind>,
    /// The id of a chat, a thread or a user, or `*` for any. A Telegram topic is
    /// `<chat>:topic:<id>`.
    pub id: Id,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Scopes {
    /// Replaces `session.dmScope` for these chats.
    pub dm_scope: Option<DmScope>,
    /// Replaces `session.groupScope` for these chats.
    pub group_scope: Option<GroupScope>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct BoundSession {
    /// With `persistent` the session keeps its conversation. With `oneshot`, every turn begins a
    /// new one.
    mode: Option<SessionMode>,
    /// A name for the session.
    pub label: Option<String>,
    /// The folder in which the session works.
    pub cwd: Option<PathBuf>,
    /// Another place for `acp.backend`. It has no effect.
    backend: Option<Backend>,
}

impl BoundSession {
    /// Whether each turn begins a new conversation, if it says.
    pub fn is_oneshot(&self) -> Option<bool> {
        self.mode.map(|mode| mode == SessionMode::Oneshot)
    }
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ThreadBindings {
    /// Set this to `false` to let no command bind a chat or a thread to a session.
    pub enabled: Option<bool>,
    /// Set this to `false` to refuse `/acp spawn --thread`.
    #[serde(alias = "spawnAcpSessions")]
    pub spawn_sessions: Option<bool>,
    /// A binding ends after this many hours without a turn, and with 0 or less it never does.
    /// Unless this is set, a thread's binding ends after 24 hours and a whole chat's never.
    idle_hours: Option<f64>,
    /// A binding ends this many hours after it was made. With 0, the default, or less it never
    /// does.
    max_age_hours: Option<f64>,
}

impl ThreadBindings {
    pub fn or(self, other: Self) -> Self {
        Self {
            enabled: self.enabled.or(other.enabled),
            spawn_sessions: self.spawn_sessions.or(other.spawn_sessions),
            idle_hours: self.idle_hours.or(other.idle_hours),
            max_age_hours: self.max_age_hours.or(other.max_age_hours),
        }
    }

    pub fn idle_limit(&self, is_thread: bool) -> Option<Duration> {
        hours(self.idle_hours.or(is_thread.then_some(24.0))?)
    }

    pub fn age_limit(&self) -> Option<Duration> {
        hours(self.max_age_hours?)
    }
}

fn hours(hours: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(hours * 3600.0).ok().filter(|limit| !limit.is_zero())
}
