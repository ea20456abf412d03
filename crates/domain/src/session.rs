use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    AgentId, HarnessId, NativeSessionId, SessionId, SessionKey, SessionOptions, SessionSettings,
};

/// All that is needed to continue a conversation in a new process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Session {
    pub key: SessionKey,
    pub id: SessionId,
    pub agent: AgentId,
    pub backend: Backend,
    pub harness: HarnessId,
    pub cwd: PathBuf,
    pub native_id: Option<NativeSessionId>,
    /// Whether the agent ever answered. Until then it may not have saved the conversation.
    pub answered: bool,
    pub model: Option<String>,
    pub options: SessionOptions,
    pub settings: SessionSettings,
}

/// The two families of harnesses. An id may stand for one in each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Acp,
    /// A runtime that is given a provider's model, and Drover's tools.
    Model,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Acp => "acp",
            Self::Model => "model",
        }
    }
}

/// Names one session for good, whatever later happens to its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SessionRow(pub i64);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredSession {
    pub row: SessionRow,
    pub session: Session,
    /// `false` once another session has taken over its key.
    pub current: bool,
    /// One of the constants below, or the [`Status::name`](crate::Status::name) of the last turn.
    pub status: String,
    pub tokens: u64,
    /// Whether its last turn has ended with nobody there to see it.
    pub is_unread: bool,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl StoredSession {
    pub const RUNNING: &str = "running";
    /// No turn has run in it yet.
    pub const NEW: &str = "new";
    pub const CLOSED: &str = "closed";
}
