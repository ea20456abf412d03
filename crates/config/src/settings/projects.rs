use std::path::PathBuf;

use drover_domain::AgentId;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Projects {
    /// Folders that hold your code. Each git repository up to three levels below one is a project,
    /// named after its folder.
    pub roots: Vec<PathBuf>,
    /// Further projects, by a name of your choice.
    pub entries: IndexMap<String, ProjectEntry>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(expecting = "an object")]
pub struct ProjectEntry {
    /// The project's folder.
    pub path: PathBuf,
    /// The agent that a chat gets when it chooses this project. The default is the chat's own.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub agent: Option<AgentId>,
}
