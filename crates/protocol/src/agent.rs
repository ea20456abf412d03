//! The `agent` method, as both ends see it.

use std::path::PathBuf;

use drover_domain::{AgentId, Caller, PermissionProfile, RunId, SessionId, SessionKey, TurnEvent};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// The capability of a client that wants a `turn` event for each step of the runs that it starts or
/// waits for, and nothing about any other.
pub const OWN_RUNS: &str = "own-runs";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct AgentParams {
    pub message: Option<String>,
    pub idempotency_key: Option<RunId>,
    pub agent_id: Option<AgentId>,
    pub session_key: Option<String>,
    pub session_id: Option<SessionId>,
    pub to: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<String>,
    /// In seconds; 0 is unlimited.
    pub timeout: Option<u64>,
    pub cwd: Option<PathBuf>,
    pub lane: Option<String>,

    pub deliver: Option<bool>,
    /// It has no effect: a delivery that fails is always reported beside the reply.
    pub best_effort_deliver: Option<bool>,
    pub channel: Option<String>,
    pub reply_channel: Option<String>,
    pub reply_to: Option<String>,
    pub reply_account_id: Option<String>,
    pub thread_id: Option<Value>,

    pub attachments: Option<Vec<Upload>>,
    /// Refused unless empty: no harness can take it.
    pub extra_system_prompt: Option<String>,
    /// Older clients send this. It has no effect.
    pub cleanup_bundle_mcp_on_run_end: Option<bool>,

    // The rest are Drover's own.
    pub caller_dir: Option<PathBuf>,
    pub fresh: Option<bool>,
    /// Give a new session a git worktree of its own.
    pub worktree: Option<bool>,
    pub permissions: Option<PermissionProfile>,
    pub verbose: Option<bool>,
    /// The session keeps it. `false` does not lift a sandbox that the config asks for.
    pub sandbox: Option<bool>,
    /// Whether the caller will put permission requests to a person.
    pub attended: Option<bool>,
    /// Only a script's turn has a time limit by default.
    pub caller: Option<Caller>,
}

/// A file that comes with a message.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Upload {
    pub file_name: Option<String>,
    pub mime_type: Option<String>,
    /// In base64.
    pub content: String,
}

/// The first answer to `agent`, with the status `accepted` or `in_flight`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Acceptance {
    pub run_id: Option<RunId>,
    pub status: String,
    pub session_key: Option<SessionKey>,
    pub agent_id: Option<AgentId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_at: Option<i64>,
    /// The timeout in force, in seconds; 0 is unlimited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<u64>,
    /// Whether the session wants progress shown.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub verbose: bool,
}

impl Acceptance {
    pub const ACCEPTED: &str = "accepted";
    pub const IN_FLIGHT: &str = "in_flight";

    pub fn in_flight(run: RunId, key: SessionKey, agent: AgentId) -> Self {
        Self {
            run_id: Some(run),
            status: Self::IN_FLIGHT.to_owned(),
            session_key: Some(key),
            agent_id: Some(agent),
            ..Self::default()
        }
    }
}

/// The payload of a `turn` event.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnUpdate {
    pub run_id: RunId,
    /// How many bytes of the reply came before. A client that was away sees its gap by this.
    pub offset: usize,
    pub event: TurnEvent,
}
