//! Which runtime a model gets.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use drover_config::CliBackend;
use drover_domain::text::{abridge, excerpt, list};
use drover_domain::{
    AgentId, Failure, FailureKind, FolderSettings, Harness, HarnessId, Notice, RuntimeReport,
    Runtimes, Threads, Wanted, Worker, WorkerSpec,
};
use drover_models::{Model, Models};
use drover_tools::ToolContext;

use crate::Runtime;
use crate::worker::ModelWorker;

#[derive(Clone)]
pub struct ModelRuntimes {
    pub models: Arc<Models>,
    pub tool_context: Arc<ToolContext>,
    pub built_in: Arc<dyn Runtime>,
    pub others: Vec<Arc<dyn Runtime>>,
}

pub struct ModelHarness {
    /// For the fallbacks.
    pub all: ModelRuntimes,
    pub runtime: Arc<dyn Runtime>,
}

impl ModelRuntimes {
    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<dyn Runtime>> {
        [&self.built_in].into_iter().chain(&self.others)
    }

    pub(crate) fn runtime_of(&self, model: &Model) -> Result<&Arc<dyn Runtime>, Failure> {
        let Some(name) = model.runtime.as_deref() else { return Ok(&self.built_in) };
        let mut named = self.all().filter(|it| it.id() == name || it.aliases().contains(&name));
        let runtime = named.next().ok_or_else(|| {
            FailureKind::Config.because(format!(
                "agentRuntime.id is {:?} for {}, and this version of Drover has no such runtime. Set it to one of {}, or remove it.",
                excerpt(name, 80),
                model.name(),
                list(self.all().map(|it| it.id()))
            ))
        })?;
        if named.next().is_some() {
            return Err(FailureKind::Config.because(format!(
                "{}.{name} has the name of one of Drover's own runtimes. Give it another.",
                CliBackend::KEY
            )));
        }
        Ok(if runtime.takes(model)? { runtime } else { &self.built_in })
    }
}

#[async_trait]
impl Runtimes for ModelRuntimes {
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
        let runtime = Arc::clone(self.runtime_of(&self.models.resolve(agent, wanted)?)?);
        let id = runtime
            .id()
            .parse::<HarnessId>()
            .map_err(|error| FailureKind::Internal.because(error.to_string()))?;
        Ok((id, Arc::new(ModelHarness { all: self.clone(), runtime })))
    }

    fn reports(&self, agent: &AgentId) -> Vec<RuntimeReport> {
        self.all()
            .map(|it| RuntimeReport {
                id: it.id().to_owned(),
                owns: it.owns(),
                readiness: it.check(agent),
            })
            .collect()
    }

    fn threads(&self) -> Vec<Arc<dyn Threads>> {
        self.all().filter_map(|it| Arc::clone(it).threads()).collect()
    }

    fn check_key(&self, agent: &AgentId, model: &str) -> Result<(), Failure> {
        let model = self.models.resolve(agent, &Wanted::preferred(model))?;
        self.models.keys_for(agent, &model).map(drop)
    }

    async fn try_sandbox(&self, setting: &str) -> Result<(), Failure> {
        self.tool_context.try_sandbox(setting).await
    }

    async fn ask(&self, agent: &AgentId, model: &str, prompt: &str) -> Result<String, Failure> {
        let model = self.models.resolve(agent, &Wanted::preferred(model))?;
        self.runtime_of(&model)?
            .ask(&self.models, agent, &model, &abridge(prompt, model.room()))
            .await
    }
}

#[async_trait]
impl Harness for ModelHarness {
    fn announcement(&self) -> Option<Notice> {
        None
    }

    fn check(&self) -> Result<String, Failure> {
        self.runtime.check(&self.all.tool_context.config.agents.default_id())
    }

    fn is_tied_to_config(&self) -> bool {
        true
    }

    fn folder_settings(&self, folder: &Path) -> FolderSettings {
        self.runtime.folder_settings(folder)
    }

    fn is_trusted_by_agent(&self, folder: &Path) -> bool {
        self.runtime.is_trusted_by_agent(folder)
    }

    async fn open(&self, spec: WorkerSpec) -> Result<Box<dyn Worker>, Failure> {
        Ok(Box::new(ModelWorker::open(self, spec).await?))
    }
}
