use std::path::PathBuf;
use std::sync::Arc;

use drover_domain::{AgentId, PermissionProfile, RunId, SessionId};

/// Which session a caller means. With nothing set, it is the default agent's main one.
#[derive(Debug, Clone, Default)]
pub struct Selector {
    pub agent: Option<AgentId>,
    pub key: Option<String>,
    pub id: Option<SessionId>,
    /// A recipient, from whom `session.dmScope` derives a key.
    pub to: Option<String>,
}

#[derive(Debug, Clone)]
pub struct TurnRequest {
    pub run_id: RunId,
    pub selector: Selector,
    pub message: Arc<str>,
    /// Where the caller stands, for agents that have no folder of their own.
    pub caller_dir: Option<PathBuf>,
    pub cwd: Option<PathBuf>,
    /// Begin a new conversation under the same key.
    pub fresh: bool,
    /// For this run.
    pub model: Option<String>,
    pub permissions: Option<PermissionProfile>,
    /// 0 is unlimited.
    pub timeout_seconds: Option<u64>,
    /// For the session from now on.
    pub thinking: Option<String>,
    pub verbose: Option<bool>,
    /// Whether the caller will put permission requests to a person.
    pub attended: bool,
}

impl TurnRequest {
    pub fn new(selector: Selector, message: impl Into<Arc<str>>) -> Self {
        Self {
            run_id: RunId::random(),
            selector,
            message: message.into(),
            caller_dir: None,
            cwd: None,
            fresh: false,
            model: None,
            permissions: None,
            timeout_seconds: None,
            thinking: None,
            verbose: None,
            attended: false,
        }
    }
}
