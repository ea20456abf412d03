//! `tasks.*`: work that one agent has handed to another.

use drover_domain::Task;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TasksListResponse {
    /// How many tasks this page holds.
    pub count: usize,
    /// The newest first.
    pub tasks: Vec<Task>,
    /// The `offset` of the next page, if there is one.
    pub next_offset: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TasksCancelParams {
    pub task_id: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TasksCancelResponse {
    /// False if the task had ended already.
    pub cancelled: bool,
}
