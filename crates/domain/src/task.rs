//! Work that one session has handed to another.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::excerpt;
use crate::{AgentId, FailureKind, RunId, SessionKey, Status, TaskId, escape};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    #[serde(flatten)]
    pub spec: TaskSpec,
    pub status: TaskStatus,
    /// What the child said, and why it did not finish.
    pub result: Option<String>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<Timestamp>,
}

/// All that is settled when a task is made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskSpec {
    #[serde(rename = "taskId")]
    pub id: TaskId,
    pub runtime: TaskRuntime,
    pub agent_id: AgentId,
    #[serde(rename = "requesterSessionKey")]
    pub parent: SessionKey,
    #[serde(rename = "childSessionKey")]
    pub child: SessionKey,
    /// The child's first turn.
    pub run_id: RunId,
    /// The parent's turn that made it.
    pub requester_run_id: RunId,
    pub wakes_parent: bool,
    pub label: Option<String>,
    /// The start of what the child was asked.
    pub task: String,
    /// 1 for the child of a session that is no child.
    pub depth: u32,
    pub tidying: Tidying,
}

impl TaskSpec {
    pub fn title(&self) -> String {
        let words = self.label.as_ref().unwrap_or(&self.task).split_whitespace();
        escape::line(&excerpt(&words.collect::<Vec<_>>().join(" "), 60)).into_owned()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TaskRuntime {
    Subagent,
    Acp,
}

impl TaskRuntime {
    pub fn name(self) -> &'static str {
        match self {
            Self::Subagent => "subagent",
            Self::Acp => "acp",
        }
    }
}

/// What becomes of the child's session once the task has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tidying {
    Keep,
    Close,
    CloseWhenUnbound,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    Queued,
    Running,
    Succeeded,
    Failed,
    TimedOut,
    Cancelled,
    /// The process that ran it ended first.
    Lost,
}

impl TaskStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
            Self::Lost => "lost",
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

impl From<&Status> for TaskStatus {
    fn from(last: &Status) -> Self {
        match last {
            Status::Completed { .. } => Self::Succeeded,
            Status::Cancelled => Self::Cancelled,
            Status::TimedOut { .. } => Self::TimedOut,
            Status::Failed(failure) if failure.kind == FailureKind::Interrupted => Self::Lost,
            Status::Failed(_) => Self::Failed,
        }
    }
}
