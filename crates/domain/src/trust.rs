//! Folder trust: whether a folder's own files may run programs or allow calls without asking.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trust {
    Trusted,
    /// The agent runs without the folder's settings. Instructions such as `AGENTS.md` still load.
    Untrusted,
}

impl Trust {
    /// What to tell someone who has just decided this.
    pub fn confirmation(self, folder: &Path) -> String {
        let effect = match self {
            Self::Trusted => "take effect",
            Self::Untrusted => "are left out",
        };
        format!(
            "From the next turn on, the hooks, servers and allow rules in {} {effect}.",
            crate::escape::line(&folder.to_string_lossy())
        )
    }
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
