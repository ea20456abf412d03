//! What the runtimes on a provider's model share, so that they cannot drift apart.
//!
//! `choice` gives a model its [`Runtime`]. A `worker` runs each turn as a task, in which one model
//! after another makes an [`Attempt`]. All that a runtime adds is how a [`Conversation`] takes one.

mod attachments;
mod attempt;
mod briefing;
mod choice;
mod worker;

use async_trait::async_trait;
use drover_domain::{AgentId, Failure, NativeSessionId, Ownership, StopReason, WorkerSpec};
use drover_models::Model;
use drover_tools::RuntimeLimits;

pub use self::attempt::{Attempt, Brief, Choice, Cut};
pub use self::choice::ModelRuntimes;

#[async_trait]
pub trait Runtime: Send + Sync {
    fn id(&self) -> &'static str;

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

    fn limits(&self) -> RuntimeLimits {
        RuntimeLimits::default()
    }

    /// How it would be started, in words, or why it could not be.
    fn check(&self, agent: &AgentId) -> Result<String, Failure>;

    async fn open(&self, spec: &WorkerSpec) -> Result<Box<dyn Conversation>, Failure>;
}

#[async_trait]
pub trait Conversation: Send {
    fn id(&self) -> &NativeSessionId;

    /// It returns soon after a cancel, and leaves the conversation fit for another.
    async fn take(&mut self, attempt: &mut Attempt<'_>) -> Result<StopReason, Cut>;

    async fn close(&mut self) {}
}
