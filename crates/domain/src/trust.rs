//! Folder trust: whether a folder's own files may run programs or allow calls without asking.

use std::path::PathBuf;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    Trusted,
    /// The agent runs without the folder's settings. Instructions such as `AGENTS.md` still load.
    Untrusted,
}

/// What a folder's files would have one harness do unasked.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FolderSettings {
    /// Empty when there is nothing to ask about.
    pub found: Vec<FolderSetting>,
    /// Whether the agent has no way to start there without them.
    pub are_unavoidable: bool,
}

/// One hook, MCP server, plugin, allow rule or endpoint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FolderSetting {
    pub file: PathBuf,
    /// A phrase such as `runs "make setup" at SessionStart`. It quotes the file, so it is a
    /// stranger's text.
    pub effect: String,
}
