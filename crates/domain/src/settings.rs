use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::PermissionProfile;

/// What commands have set for a session. Turns only read this, so it can change while one runs,
/// and it outlasts a reset.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SessionSettings {
    pub label: Option<String>,
    pub spawned_by: Option<String>,
    /// The session closes itself after one turn.
    pub oneshot: bool,
    /// Whether each turn begins a new conversation, whatever its agent's `mode` says.
    pub forgetful: Option<bool>,
    /// Its folder was chosen for it, and is not chosen again when it starts afresh.
    pub keeps_folder: bool,
    /// Where it worked before a command moved it, and returns to when its options are reset.
    pub first_folder: Option<PathBuf>,
    /// It runs in a sandbox even where the config asks for none.
    pub sandbox: bool,
    /// The coding agent that a command has chosen in place of its agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub harness: Option<crate::HarnessId>,
    pub model: Option<String>,
    pub mode: Option<String>,
    pub permissions: Option<PermissionProfile>,
    pub timeout_seconds: Option<u64>,
    /// The agent's other options, by their own ids.
    pub others: BTreeMap<String, String>,
    pub queue: QueueSettings,
}

/// What happens to messages that arrive during a turn. Unset fields come from the config.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QueueSettings {
    pub mode: Option<QueueMode>,
    pub debounce_ms: Option<u32>,
    pub cap: Option<u32>,
    pub drop: Option<DropPolicy>,
}

impl QueueSettings {
    pub fn or(self, other: Self) -> Self {
        Self {
            mode: self.mode.or(other.mode),
            debounce_ms: self.debounce_ms.or(other.debounce_ms),
            cap: self.cap.or(other.cap),
            drop: self.drop.or(other.drop),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum QueueMode {
    /// Join the running turn if the agent can take that, else wait.
    #[default]
    Steer,
    /// One later turn each.
    Followup,
    /// One later turn for all.
    Collect,
    /// Stop the running turn, and run the newest message.
    Interrupt,
}

/// What gives way when the queue is full.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DropPolicy {
    /// The oldest message, of which the next one carries a line.
    Summarize,
    /// The oldest message.
    Old,
    /// The newest message is refused.
    #[default]
    New,
}
