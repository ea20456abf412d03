//! The handshake: a client's `connect`, and the gateway's answer.

use drover_domain::AgentId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Scope;

/// The first request of a connection. It is no [`Method`](crate::Method), as it needs no scope.
pub const CONNECT: &str = "connect";

/// The capability of a client that wants a `turn` event for each step of the runs that it starts or
/// waits for, and nothing about any other.
pub const OWN_RUNS: &str = "own-runs";
/// The capability of a client that wants `sessions.changed` in place of every run's `chat` and `agent` events.
pub const SESSION_WATCH: &str = "session-watch";
/// The capability of a client that wants the `tool` stream of `agent` events.
pub const TOOL_EVENTS: &str = "tool-events";
/// The capability of a client that shows approvals, so that turns wait for it.
pub const PLUGIN_APPROVALS: &str = "plugin-approvals";

/// The gateway ignores any further fields, such as the scopes that a client would like.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConnectParams {
    pub min_protocol: u32,
    pub max_protocol: u32,
    #[serde(default)]
    pub client: ClientInfo,
    #[serde(default)]
    pub caps: Vec<String>,
    pub auth: Option<Credentials>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[serde(default)]
pub struct ClientInfo {
    /// What the client calls itself, which proves nothing.
    pub id: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// One half of a device's login, whose other half is in a cookie.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_key: Option<String>,
    /// A token, or a ticket for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// Another name for `token`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
}

/// The answer to `connect`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    pub r#type: HelloType,
    pub protocol: u32,
    pub server: ServerInfo,
    pub features: Features,
    pub snapshot: Snapshot,
    pub auth: Authorization,
    pub policy: Policy,
}

impl Hello {
    /// Whether the connection's token has this scope.
    pub fn allows(&self, wanted: Scope) -> bool {
        self.auth.scopes.iter().any(|scope| scope.includes(wanted))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HelloType {
    HelloOk,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerInfo {
    pub version: String,
    pub conn_id: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Features {
    pub methods: Vec<String>,
    pub events: Vec<String>,
    pub capabilities: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// Always empty.
    pub presence: Vec<Value>,
    /// Always empty; the method `health` has the content.
    pub health: Map<String, Value>,
    pub state_version: StateVersion,
    pub uptime_ms: u64,
    pub config_path: String,
    pub state_dir: String,
    pub session_defaults: SessionDefaults,
}

/// Both counters are always 0.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StateVersion {
    pub presence: u32,
    pub health: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionDefaults {
    pub default_agent_id: AgentId,
    pub main_key: String,
    pub main_session_key: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Authorization {
    /// `token`, or `none` where the gateway needs no token.
    pub method: String,
    pub role: String,
    pub scopes: Vec<Scope>,
    /// The token that a ticket stood for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_token: Option<String>,
    /// The device that has logged in, if it is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<drover_domain::DeviceName>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// The size of the largest frame, in bytes.
    pub max_payload: usize,
    /// How much may wait unread before the client is disconnected.
    pub max_buffered_bytes: usize,
    pub tick_interval_ms: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AuthTicketParams {
    /// The token of this connection.
    pub token: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuthTicketResponse {
    /// Stands for the token in one `connect`, within 5 minutes.
    pub ticket: String,
}
