use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::expand_home;
use crate::settings::Secret;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Copilot {
    /// The Copilot CLI, if it is neither on the `PATH` nor where `drover plugins install` put it.
    pub cli_path: Option<PathBuf>,
    /// Further environment variables for the Copilot CLI.
    pub env: IndexMap<String, String>,
    /// One folder for the Copilot CLI's state. Unless this is set, each agent has its own.
    pub copilot_home: Option<PathBuf>,
    /// Whether to use the Copilot CLI's own login. With `true` it is used even where there is a
    /// token, and with `false` it never is.
    pub use_logged_in_user: Option<bool>,
    /// The GitHub token to use. It comes before auth profiles and environment variables.
    pub git_hub_token: Option<Secret>,
    /// How the Copilot CLI compacts a long conversation.
    pub infinite_session_config: Option<InfiniteSessions>,
    /// Commands to run at the Copilot SDK's callbacks, by the callback's name, such as
    /// `onPreToolUse`.
    pub hooks_config: IndexMap<Callback, CallbackCommand>,
    /// How to answer the permission requests that the Copilot CLI makes for itself.
    pub permission_policy: PermissionPolicy,
    /// Set this to `true` to turn on the Copilot CLI's telemetry for sessions.
    pub enable_session_telemetry: bool,
    /// Set this to `false` to give the model only the tools of plugins.
    pub include_core_tools: Option<bool>,
    /// The names of the only tools that the model is given. An empty list sets no limit.
    pub tools_allow: Vec<String>,
    /// How many seconds a Copilot CLI keeps running after its last turn. The default is 600.
    pub idle_timeout_seconds: Option<NonZeroU64>,
    /// The config's folder, in which callbacks run.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct InfiniteSessions {
    /// Whether the Copilot CLI compacts a conversation by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    enabled: Option<bool>,
    /// How full the context window is, from 0 to 1, when compaction begins in the background.
    #[serde(skip_serializing_if = "Option::is_none")]
    background_compaction_threshold: Option<f64>,
    /// How full the context window is, from 0 to 1, when the turn waits for compaction to finish.
    #[serde(skip_serializing_if = "Option::is_none")]
    buffer_exhaustion_threshold: Option<f64>,
}

/// A callback of the Copilot SDK. It is read by the SDK's name, and written by the CLI's.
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

/// The command that runs at this callback.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object with a `command`")]
pub struct CallbackCommand {
    /// The program to run.
    pub command: String,
    /// The program's arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// How many milliseconds the program may take. The default is 15000.
    pub timeout_ms: Option<NonZeroU64>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object with an `allow` list")]
pub struct PermissionPolicy {
    /// The kinds of request to allow, such as `read`, `write`, `shell`, `url`, `mcp`, `memory` or
    /// `hook`. Any other is denied.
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
