use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::expand_home;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Codex {
    pub app_server: AppServer,
    /// The names of Drover's tools that Codex is not offered.
    pub codex_dynamic_tools_exclude: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct AppServer {
    /// The Codex CLI, if it is not `codex` on the `PATH`.
    pub command: Option<PathBuf>,
    /// Further environment variables for Codex, and for the commands that it runs.
    pub env: IndexMap<String, String>,
    /// Codex's own sandbox under the profile `approve-all`. The default is `workspace-write`. Under
    /// the other profiles it is always `read-only`.
    pub sandbox: Option<CodexSandbox>,
    /// When Codex asks for permission. With `untrusted` it asks before every command. With `never`
    /// it does not ask, and stays in its sandbox.
    pub approval_policy: Option<CodexAsking>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CodexSandbox {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CodexAsking {
    Untrusted,
    #[serde(alias = "on-failure")]
    OnRequest,
    Never,
}

impl Codex {
    /// Of the plugin, and of its runtime.
    pub const ID: &str = "codex";
    pub const KEY: &str = "plugins.entries.codex.config";
    /// Whose models the plugin takes, and Codex's own login pays for.
    pub const PROVIDER: &str = "openai";

    pub(crate) fn anchor(&mut self, base: &Path) {
        self.app_server.command =
            self.path().map(|it| base.join(expand_home(&it))).or(self.app_server.command.take());
    }

    /// The command, unless it is a bare name.
    pub(crate) fn path(&self) -> Option<PathBuf> {
        self.app_server.command.clone().filter(|it| it.components().count() > 1)
    }
}
