use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Secret;
use crate::expand_home;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Copilot {
    /// The Copilot CLI, if it is not on the PATH or where `drover plugins install` put it.
    pub cli_path: Option<PathBuf>,
    /// Further variables for the CLI.
    pub env: IndexMap<String, String>,
    /// One state folder for the CLI, in place of one for each agent.
    pub copilot_home: Option<PathBuf>,
    /// `true` uses the CLI's own login though there is a token, and `false` never uses it.
    pub use_logged_in_user: Option<bool>,
    /// It comes before auth profiles and variables.
    pub git_hub_token: Option<Secret>,
    /// The CLI's own compaction.
    pub infinite_session_config: Option<InfiniteSessions>,
    /// Commands for the SDK's own callbacks.
    pub hooks_config: IndexMap<Callback, CallbackCommand>,
    pub permission_policy: PermissionPolicy,
    /// Off unless set.
    pub enable_session_telemetry: bool,
    /// `false` leaves only plugins' tools.
    pub include_core_tools: Option<bool>,
    /// When not empty, only these tools are bridged.
    pub tools_allow: Vec<String>,
    /// How long a CLI outlasts its last turn; 600 unless set.
    pub idle_timeout_seconds: Option<NonZeroU64>,
    /// The config's, in which callbacks run.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct InfiniteSessions {
    #[serde(skip_serializing_if = "Option::is_none")]
    enabled: Option<bool>,
    /// The share of the context at which compaction begins, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    background_compaction_threshold: Option<f64>,
    /// The share at which the turn waits for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    buffer_exhaustion_threshold: Option<f64>,
}

/// The config has the SDK's names for them, and the CLI the variants' own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all(serialize = "camelCase"))]
pub enum Callback {
    #[serde(rename(deserialize = "onPreToolUse"))]
    PreToolUse,
    #[serde(rename(deserialize = "onPreMcpToolCall"))]
    PreMcpToolCall,
    #[serde(rename(deserialize = "onPostToolUse"))]
    PostToolUse,
    #[serde(rename(deserialize = "onPostToolUseFailure"))]
    PostToolUseFailure,
    #[serde(rename(deserialize = "onUserPromptSubmitted"))]
    UserPromptSubmitted,
    #[serde(rename(deserialize = "onSessionStart"))]
    SessionStart,
    #[serde(rename(deserialize = "onSessionEnd"))]
    SessionEnd,
    #[serde(rename(deserialize = "onErrorOccurred"))]
    ErrorOccurred,
}

impl std::fmt::Display for Callback {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object with a `command`")]
pub struct CallbackCommand {
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    /// 15000 unless set.
    pub timeout_ms: Option<NonZeroU64>,
}

/// For what the CLI itself asks leave to do.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object with an `allow` list")]
pub struct PermissionPolicy {
    /// Kinds such as `read`, `write`, `shell`, `url`, `mcp`, `memory` or `hook`. All others are rejected.
    pub allow: Vec<String>,
}

impl Copilot {
    pub const KEY: &str = "plugins.entries.copilot.config";

    pub(crate) fn anchor(&mut self, base: &Path) {
        for path in [&mut self.cli_path, &mut self.copilot_home].into_iter().flatten() {
            *path = base.join(expand_home(path));
        }
        base.clone_into(&mut self.folder);
    }

    /// What runs outside any sandbox, or says what does.
    pub(crate) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let words = self.hooks_config.values().flat_map(|it| it.args.iter().chain([&it.command]));
        let scripts = words.map(|word| self.folder.join(word)).filter(|it| it.is_file());
        self.cli_path.iter().chain(&self.copilot_home).cloned().chain(scripts)
    }
}
