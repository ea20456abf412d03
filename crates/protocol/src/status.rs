//! The methods that describe the gateway: its state, agents, channels and commands.

use std::collections::BTreeMap;

use drover_domain::chat::Account;
use drover_domain::{AccountId, AgentId, ChannelId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::SessionInfo;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ProbeParams {
    /// OpenClaw's clients send this. It has no effect, as the state is always current.
    #[serde(alias = "includeChannelSummary")]
    pub probe: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentsListResponse {
    pub default_id: AgentId,
    pub ownership: String,
    pub selection_required: bool,
    pub main_key: String,
    pub scope: String,
    pub agents: Vec<AgentRow>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentRow {
    pub id: AgentId,
    /// The same as `id`.
    pub agent_id: AgentId,
    pub workspace: Option<String>,
    pub model: AgentModel,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentModel {
    pub primary: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentsStartableResponse {
    /// The permission profile that each has unless a session is given another.
    pub permissions: BTreeMap<String, drover_domain::PermissionProfile>,
    /// What a session can be started on: the config's agents, then the installed harnesses.
    pub agents: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandsListParams {
    /// List only what works in this session, and add its agent's own commands.
    pub session_key: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandsListResponse {
    pub commands: Vec<CommandRow>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandRow {
    /// Such as `/acp spawn`.
    pub name: String,
    pub arguments: String,
    pub summary: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChannelsStatusResponse {
    pub ts: i64,
    pub accounts: Vec<AccountRow>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccountRow {
    pub channel: ChannelId,
    pub account_id: AccountId,
    pub state: AccountState,
    /// What the bot is called on its channel.
    pub name: Option<String>,
    pub last_error: Option<String>,
    pub configured: bool,
    pub running: bool,
    pub connected: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AccountState {
    Connecting,
    Connected,
    /// The account's owner must put something right. It is still tried from time to time.
    Stopped,
    /// No gateway is running. Only the command line says this.
    #[schemars(skip)]
    Offline,
}

impl AccountState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::Stopped => "stopped",
            Self::Offline => "offline",
        }
    }
}

impl AccountRow {
    pub fn new(
        account: Account,
        state: AccountState,
        name: Option<String>,
        last_error: Option<String>,
    ) -> Self {
        Self {
            channel: account.channel,
            account_id: account.id,
            state,
            name,
            last_error,
            configured: true,
            running: matches!(state, AccountState::Connecting | AccountState::Connected),
            connected: state == AccountState::Connected,
        }
    }

    pub fn account(&self) -> Account {
        Account { channel: self.channel.clone(), id: self.account_id.clone() }
    }
}

/// The answer to `health`, and the event of that name.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthResponse {
    /// False once the gateway has begun to stop.
    pub ok: bool,
    pub ts: i64,
    pub duration_ms: u64,
    pub channel_order: Vec<String>,
    /// Each channel's default account, or without one its first.
    pub channels: BTreeMap<String, AccountRow>,
    pub default_agent_id: AgentId,
    pub agents: Vec<AgentRow>,
    pub sessions: SessionsSummary,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionsSummary {
    /// The database's path.
    pub path: String,
    pub count: u64,
    pub recent: Vec<SessionInfo>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatusResponse {
    pub runtime_version: String,
    pub pid: u32,
    pub uptime_ms: u64,
    /// Whether the gateway is stopping, and takes no new run.
    pub draining: bool,
    pub heartbeat: Heartbeat,
    pub channel_summary: Vec<String>,
    pub sessions: SessionsSummary,
    pub tasks: TasksSummary,
    pub active_runs: usize,
    pub live_workers: usize,
    pub connections: usize,
    pub pending_approvals: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    pub default_agent_id: AgentId,
    /// Always empty.
    pub agents: Vec<Value>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TasksSummary {
    pub total: u32,
    pub active: u32,
    pub by_status: BTreeMap<String, u32>,
    pub by_runtime: BTreeMap<String, u32>,
}

/// `stale`: what a client has read of this subject may be out of date.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "subject", rename_all = "lowercase")]
pub enum StaleEvent {
    /// Another process has changed sessions, or all were marked as read.
    Sessions,
    /// Jobs, or their runs.
    Jobs,
    /// Chat accounts, pairings, deliveries or devices.
    System,
}
