//! Drover's own agent: a provider's model, called in a loop with Drover's tools.
//!
//! What the model has been sent is its `memory`, which `compaction` keeps within the context.

mod compaction;
mod memory;
mod turn;

use async_trait::async_trait;
use drover_domain::{AgentId, Failure, NativeSessionId, StopReason, WorkerSpec};
use drover_runtime::{Attempt, AttemptError, Runtime, RuntimeConversation};

use self::memory::Memory;
use self::turn::NativeTurn;

pub struct Native;

#[async_trait]
impl Runtime for Native {
    /// OpenClaw's, since configs and scripts know it by that.
    fn id(&self) -> &'static str {
        "openclaw"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["drover", "pi"]
    }

    fn has_only_our_tools(&self) -> bool {
        true
    }

    fn check(&self, _: &AgentId) -> Result<String, Failure> {
        Ok("built in".to_owned())
    }

    async fn open(&self, spec: &WorkerSpec) -> Result<Box<dyn RuntimeConversation>, Failure> {
        Ok(Box::new(Memory::open(spec).await?))
    }
}

#[async_trait]
impl RuntimeConversation for Memory {
    fn id(&self) -> &NativeSessionId {
        &self.id
    }

    async fn take(&mut self, attempt: &mut Attempt<'_>) -> Result<StopReason, AttemptError> {
        NativeTurn::run(attempt, self).await
    }
}
