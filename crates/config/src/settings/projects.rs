use std::num::NonZeroU32;
use std::path::PathBuf;

use drover_domain::AgentId;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::load::source::{BOM, json5};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Projects {
    /// Folders that hold your code. Each git repository up to three levels below one is a project,
    /// named after its folder.
    pub roots: Vec<PathBuf>,
    /// Further projects, by a name of your choice.
    pub entries: IndexMap<String, ProjectEntry>,
    /// How many times in a row a failed check goes back to the agent. The default is 2.
    pub check_retries: u8,
    /// How many seconds a set-up, a check or a git hook may take. The default is 1800.
    pub timeout_seconds: NonZeroU32,
}

impl Default for Projects {
    fn default() -> Self {
        const TIMEOUT: NonZeroU32 = NonZeroU32::new(1800).unwrap();
        Self {
            roots: Vec::new(),
            entries: IndexMap::new(),
            check_retries: 2,
            timeout_seconds: TIMEOUT,
        }
    }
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
    /// The shell command that makes a new worktree ready, such as `npm ci`. It takes the place of
    /// that in the repository's `.drover.json5`, and an empty one turns that off.
    pub setup: Option<String>,
    /// The shell command that checks the work in a worktree, such as `npm test`.
    pub check: Option<String>,
    /// The shell command that runs when the last session in a worktree is closed.
    pub teardown: Option<String>,
    /// Has a label on one of the project's issues begin a task, which ends in a draft pull request.
    pub issues: Option<super::IssueTrigger>,
}

/// What a repository's `.drover.json5` holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
pub struct RepositoryScripts {
    pub setup: Option<String>,
    pub check: Option<String>,
    pub teardown: Option<String>,
}

impl RepositoryScripts {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parsed =
            jsonc_parser::parse_to_ast(text.trim_start_matches(BOM), &<_>::default(), &json5());
        let Some(value) = parsed.map_err(|it| it.to_string())?.value else {
            return Ok(Self::default());
        };
        serde_json::from_value(value.into()).map_err(|it| it.to_string())
    }
}
