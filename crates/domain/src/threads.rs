//! The port of a runtime that keeps conversations of its own, which people list and bind chats to.

use std::path::PathBuf;

use async_trait::async_trait;

use crate::{AgentId, Failure, History, NativeSession, NativeSessionId};

/// With it come a family of chat commands and a tool, both named as the runtime is.
#[async_trait]
pub trait Threads: Send + Sync {
    /// The runtime's.
    fn id(&self) -> &'static str;

    /// What people call it.
    fn title(&self) -> &'static str;

    /// Fails while its commands are off.
    fn check_commands(&self) -> Result<(), Failure>;

    /// The `provider/model` that a person means by a bare id.
    fn full_name(&self, model: &str) -> String;

    /// The `provider/model` that it takes when it is told none.
    async fn usual_model(&self, agent: &AgentId) -> Result<String, Failure>;

    /// The newest first. `search` narrows them by title.
    async fn list(&self, agent: &AgentId, search: &str) -> Result<Vec<NativeSession>, Failure>;

    /// Fails for one that it does not have.
    async fn find(&self, agent: &AgentId, id: &NativeSessionId) -> Result<Thread, Failure>;

    /// The thread of a session's conversation, once that has one.
    async fn thread_of(
        &self,
        history: &dyn History,
        conversation: &NativeSessionId,
    ) -> Result<Option<NativeSessionId>, Failure>;

    /// Answers a question on a copy of the thread, with no tools. The thread never learns of it.
    async fn side_question(
        &self,
        agent: &AgentId,
        model: &str,
        thread: &NativeSessionId,
        question: &str,
    ) -> Result<String, Failure>;
}

/// What a thread last ran with.
pub struct Thread {
    pub cwd: Option<PathBuf>,
    pub model: Option<String>,
}
