//! The port through which a feature beside the engine adds work to a session in a worktree: before a
//! turn, after it, and as runs of its own. A step holds the session's lock, so no turn overlaps it.

use std::sync::Arc;

use async_trait::async_trait;
use drover_config::Config;
use drover_domain::{CommandAnswer, Failure, Outcome, ProcessOwner, Progress, Session};
use drover_store::Store;
use drover_workspace::{Workspaces, Worktree};
use serde_json::Value;

use crate::folders::Folders;
use crate::request::TurnRequest;

/// Each of these futures is dropped if its run is stopped. After a restart, a step runs again from its
/// start.
#[async_trait]
pub trait Steps: Send + Sync {
    /// It runs before the agent starts. Returns what the agent must be told with its prompt.
    async fn before_turn(&self, context: &StepContext<'_>) -> Result<Option<String>, Failure>;

    /// Returns the run that is to follow the turn.
    async fn after_turn(
        &self,
        context: &StepContext<'_>,
        outcome: &Outcome,
    ) -> Result<Option<TurnRequest>, Failure>;

    /// Carries out what a request has as its `Cause::Step`.
    async fn run(&self, context: &StepContext<'_>, step: &Value) -> Result<StepEnd, Failure>;

    /// It runs when the last session in the worktree is closed, once its agent has ended.
    async fn after_close(&self, context: &StepContext<'_>) -> Result<(), Failure>;
}

pub struct StepContext<'a> {
    pub request: &'a TurnRequest,
    pub session: &'a Session,
    pub worktree: Worktree,
    pub config: &'a Arc<Config>,
    pub workspaces: &'a Workspaces,
    pub store: &'a Store,
    pub folders: &'a Folders,
    pub process_owner: ProcessOwner,
    pub progress: Progress,
}

pub struct StepEnd {
    pub answer: CommandAnswer,
    /// A failure that the answer explains.
    pub failure: Option<Failure>,
    pub next: Option<TurnRequest>,
}

impl From<CommandAnswer> for StepEnd {
    fn from(answer: CommandAnswer) -> Self {
        Self { answer, failure: None, next: None }
    }
}
