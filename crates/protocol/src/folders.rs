//! `projects.*` and `worktrees.*`: the folders in which sessions work.

use drover_domain::AgentId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectsListResponse {
    /// The most recently used first.
    pub projects: Vec<ProjectRow>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectRow {
    pub name: String,
    /// With `~` for the home folder.
    pub path: String,
    /// The agent that the config names for it.
    pub agent: Option<AgentId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ProjectsCompleteParams {
    /// The start of a path, beginning with `/` or `~`.
    pub path: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectsCompleteResponse {
    /// Up to 50 folders whose paths begin so.
    pub paths: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorktreesListResponse {
    pub worktrees: Vec<WorktreeRow>,
    pub discarded: Vec<DiscardedRow>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DiscardedRow {
    pub name: String,
    /// The last day on which it can be restored.
    pub until: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorktreeRow {
    pub name: String,
    pub branch: String,
    /// The checkout that it was made from, with `~` for the home folder.
    pub project: String,
    /// The branch that it is merged into.
    pub base: Option<String>,
    pub session_key: String,
    pub has_unmerged: bool,
    /// What is unmerged, in a few words.
    pub state: String,
    /// Whether its last check has passed. `None` if none has run.
    pub has_passed: Option<bool>,
    /// The page of its open pull request.
    pub pull_url: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WorktreeParams {
    pub name: String,
}

/// What was done, in a sentence or two.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct MessageResponse {
    pub message: String,
}
