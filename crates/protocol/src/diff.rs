//! `sessions.diff`: what turns have changed in a session's workspace.

use std::path::PathBuf;

use drover_domain::{FileChanges, RunId, SessionId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionsDiffParams {
    pub session_key: String,
    /// Without it, the diff covers the whole session.
    pub run_id: Option<RunId>,
    /// A session that has had the key earlier.
    pub session_id: Option<SessionId>,
    /// Only these files, each with all its lines, and only in `filePatches`.
    pub paths: Option<Vec<PathBuf>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionsUndoFileParams {
    pub session_key: String,
    pub session_id: Option<SessionId>,
    /// As in a diff. A renamed file has two.
    pub paths: Vec<PathBuf>,
    /// The file goes back to before this turn. Without it, to before the session's first.
    pub run_id: Option<RunId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionsDiffResponse {
    /// Null if no file has changed.
    pub diff: Option<WorkspaceDiff>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceDiff {
    pub changes: FileChanges,
    pub files: Vec<LineCount>,
    /// Files that changed too, but were too large, unreadable or always changing.
    pub unrecorded: Vec<String>,
    /// Files that changed before the turn's first snapshot had them.
    pub early: Vec<String>,
    /// Files that changed meanwhile, and may be someone else's work.
    pub doubtful: Vec<String>,
    /// The changes as `git diff` prints them.
    pub patch: String,
    /// The content of `patch`, file by file.
    pub file_patches: Vec<FilePatch>,
    /// Whether `patch` and `filePatches` end early, at their limit.
    pub is_cut: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LineCount {
    pub path: String,
    pub insertions: u64,
    pub deletions: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FilePatch {
    /// The path from the top of the repository.
    pub path: String,
    pub renamed_from: Option<String>,
    pub is_new: bool,
    pub is_deleted: bool,
    pub is_binary: bool,
    /// The file's mode in octal, if that has changed.
    pub new_mode: Option<String>,
    pub hunks: Vec<Hunk>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hunk {
    /// The line that begins with `@@`.
    pub header: String,
    pub blocks: Vec<LineBlock>,
}

/// Neighbouring lines of one kind.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LineBlock {
    pub kind: LineKind,
    /// The lines without their first character, which `kind` stands for, and without their line feed.
    pub lines: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LineKind {
    Context,
    Added,
    Removed,
    /// Git's remark that the file ends without a line feed.
    Remark,
}
