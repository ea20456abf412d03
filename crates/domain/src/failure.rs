use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Why something could not be done. The message names the cause and the next step.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// For a [`FailureKind::UsageLimit`], when it ends, if the agent or provider has said so.
    #[serde(default, rename = "resetsAt", skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The request contradicts itself or is incomplete.
    Usage,
    /// A message, folder or session that the request names cannot be used.
    Input,
    Config,
    /// The config forbids it.
    Policy,
    /// The caller lacks the right.
    Forbidden,
    /// The gateway could not be reached, or stopped answering.
    Gateway,
    UnknownAgent,
    /// The agent's program is missing or would not start.
    Launch,
    /// The agent is logged out, or its provider takes no key of ours.
    Auth,
    /// The agent could not bring back a stored conversation.
    SessionLoad,
    /// The agent does not offer the model, thinking level or mode.
    UnsupportedOption,
    /// The agent asked for permission and nobody could answer.
    PermissionUnavailable,
    /// The agent, or the model behind it, reported an error.
    Agent,
    /// The account's allowance is used up, for now or until someone pays.
    UsageLimit,
    /// A budget of the config is used up, and nobody could be asked for more.
    Budget,
    AgentExited,
    /// The sandbox that only a profile wants cannot be had here, for a reason that no agent can cause.
    NoSandbox,
    /// A file that the agent's sandbox guards was replaced from outside, so the agent was ended.
    Unguarded,
    /// The project's check has failed.
    Check,
    /// A forge, or the remote repository, has refused or did not answer.
    Forge,
    /// The agent did not answer a control call, or broke the protocol.
    AgentUnresponsive,
    /// Too much is already waiting.
    Busy,
    /// Drover itself ended before the turn did, or lost the machine that ran it.
    Interrupted,
    Storage,
    #[serde(other)]
    Internal,
}

impl FailureKind {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { kind: self, message: message.into(), resets_at: None }
    }
}

impl Failure {
    /// The engine adds the time to the message, and what can be done.
    pub fn usage_limit(message: impl Into<String>, resets_at: Option<Timestamp>) -> Self {
        Self { resets_at, ..FailureKind::UsageLimit.because(message) }
    }
}

impl From<crate::InvalidKey> for Failure {
    fn from(error: crate::InvalidKey) -> Self {
        FailureKind::Usage.because(error.to_string())
    }
}
