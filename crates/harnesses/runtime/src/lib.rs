//! What the runtimes on a provider's model share, so that they cannot drift apart.
//!
//! `choice` gives a model its [`Runtime`]. A `worker` runs each turn as a task, in which one model
//! after another makes an [`Attempt`]. All that a runtime adds is how a [`RuntimeConversation`]
//! takes one. A fallback may be on another runtime, so a worker has `conversations`, one on each
//! runtime, and each gets a `recap` of the turns that the others took.

mod attachments;
mod attempt;
mod choice;
mod conversations;
mod recap;
mod records;
mod system_prompt;
mod worker;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use drover_domain::{
    AgentId, Failure, FolderSettings, NativeSessionId, Ownership, StopReason, Threads, WorkerSpec,
};
use drover_models::{Message, Model, Models, Request};
use drover_tools::RuntimeLimits;

pub use self::attempt::{Attempt, AttemptError, Choice, ModelInput};
pub use self::choice::ModelRuntimes;
pub use self::recap::Missed;
pub use self::records::{Unloadable, call_note};

/// The system prompt of [`Runtime::ask`].
pub const SIDE_QUESTION_PROMPT: &str = "Answer briefly. You have no tools.";

#[async_trait]
pub trait Runtime: Send + Sync {
    fn id(&self) -> &str;

    fn aliases(&self) -> &'static [&'static str] {
        &[]
    }

    fn owns(&self) -> Option<Ownership> {
        None
    }

    /// Whether it takes a model that the config gives it. The built-in runtime has the others.
    fn takes(&self, _: &Model) -> Result<bool, Failure> {
        Ok(true)
    }

    /// Whether each of its tool calls is among the turn's events.
    fn reports_tools(&self) -> bool {
        true
    }

    /// Whether all that its model can do goes through the shared wrapper.
    fn has_only_our_tools(&self) -> bool {
        false
    }

    fn limits(&self) -> RuntimeLimits {
        RuntimeLimits::default()
    }

    /// The options that a session can turn `on` and `off`, besides its model and thinking level.
    fn switches(&self) -> &'static [&'static str] {
        &[]
    }

    fn threads(self: Arc<Self>) -> Option<Arc<dyn Threads>> {
        None
    }

    /// How it would be started, in words, or why it could not be.
    fn check(&self, agent: &AgentId) -> Result<String, Failure>;

    /// As [`Harness::folder_settings`](drover_domain::Harness::folder_settings).
    fn folder_settings(&self, _folder: &Path) -> FolderSettings {
        FolderSettings::default()
    }

    fn is_trusted_by_agent(&self, _folder: &Path) -> bool {
        false
    }

    async fn open(&self, spec: &WorkerSpec) -> Result<Box<dyn RuntimeConversation>, Failure>;

    /// One answer, with no tools and in no conversation. The provider gives it, unless the runtime does.
    async fn ask(
        &self,
        models: &Models,
        agent: &AgentId,
        model: &Model,
        prompt: &str,
    ) -> Result<String, Failure> {
        let messages = [Message::user(prompt)];
        let request = Request {
            system: SIDE_QUESTION_PROMPT,
            messages: &messages,
            tools: &[],
            thinking: None,
            conversation: None,
        };
        let answer = models.call(agent, model, request)?.finish().await;
        Ok(answer.map_err(|error| error.failure)?.said.text)
    }
}

/// One conversation on one runtime.
#[async_trait]
pub trait RuntimeConversation: Send {
    fn id(&self) -> &NativeSessionId;

    /// It returns soon after a cancel, and leaves the conversation fit for another. If it fails
    /// without [`Attempt::has_output`], it has had no effect, and another model gets the message.
    async fn take(&mut self, attempt: &mut Attempt<'_>) -> Result<StopReason, AttemptError>;

    async fn close(&mut self) {}
}
