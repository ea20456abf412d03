//! Drover's own agent: a provider's model, called in a loop with Drover's tools.
//!
//! A `worker` runs each `turn` as a task. What the model has been sent is its `memory`, which
//! `compaction` keeps within the context. `briefing` is the system prompt.

mod attachments;
mod briefing;
mod compaction;
mod memory;
mod turn;
mod worker;

use std::sync::Arc;

use async_trait::async_trait;
use drover_domain::{
    AgentId, Failure, FailureKind, Harness, HarnessId, Notice, Runtimes, Wanted, Worker, WorkerSpec,
};
use drover_models::{Message, Models, Request};
use drover_tools::Workshop;

use self::worker::NativeWorker;

/// The first is its id. It is OpenClaw's, since configs and scripts know it by that.
const NAMES: [&str; 3] = ["openclaw", "drover", "pi"];

#[derive(Clone)]
pub struct Native {
    models: Arc<Models>,
    workshop: Arc<Workshop>,
}

impl Native {
    pub fn new(workshop: Arc<Workshop>) -> Self {
        let models = Models::new(
            Arc::clone(&workshop.config),
            workshop.places.clone(),
            workshop.helpers.env.clone(),
        );
        Self { models: Arc::new(models), workshop }
    }
}

#[async_trait]
impl Runtimes for Native {
    fn knows(&self, agent: &AgentId, model: &str) -> bool {
        self.models.knows(agent, model)
    }

    fn models(&self, agent: &AgentId) -> Vec<String> {
        self.models.names(agent)
    }

    fn first_usable(&self, agent: &AgentId) -> Option<String> {
        self.models.first_usable(agent)
    }

    fn for_model(
        &self,
        agent: &AgentId,
        wanted: &Wanted,
    ) -> Result<(HarnessId, Arc<dyn Harness>), Failure> {
        let (model, [own, ..]) = (self.models.resolve(agent, wanted)?, NAMES);
        if let Some(other) = model.runtime.as_deref().filter(|id| !NAMES.contains(id)) {
            return Err(FailureKind::Config.because(format!(
                "agentRuntime.id is {other:?} for {}, and this version of Drover has no such runtime. Set it to \"{own}\", or remove it.",
                model.name()
            )));
        }
        let id = own
            .parse::<HarnessId>()
            .map_err(|error| FailureKind::Internal.because(error.to_string()))?;
        Ok((id, Arc::new(self.clone())))
    }

    async fn ask(&self, agent: &AgentId, model: &str, prompt: &str) -> Result<String, Failure> {
        let model = self.models.resolve(agent, &Wanted::preferred(model))?;
        let messages =
            [Message::user(drover_domain::text::abridge(prompt, compaction::room_in(&model)))];
        let request = Request {
            system: "Answer briefly. You have no tools.",
            messages: &messages,
            tools: &[],
            thinking: None,
            conversation: None,
        };
        let answer = self.models.call(agent, &model, request)?.finish().await;
        Ok(answer.map_err(|error| error.failure)?.said.text)
    }
}

#[async_trait]
impl Harness for Native {
    fn announcement(&self) -> Option<Notice> {
        None
    }

    fn check(&self) -> Result<String, Failure> {
        Ok("built in".to_owned())
    }

    fn is_tied_to_config(&self) -> bool {
        true
    }

    async fn open(&self, spec: WorkerSpec) -> Result<Box<dyn Worker>, Failure> {
        Ok(Box::new(NativeWorker::open(self.clone(), spec).await?))
    }
}
