use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use drover_config::{Config, Confinement, StatePaths};
use drover_domain::{
    AgentId, Failure, FailureKind, PermissionProfile, SessionId, SessionKey, WorkerSpec,
};
use drover_hooks::Hooks;
use drover_process::Helpers;
use drover_sandbox::{Sandbox, absence};

use crate::commands::{self, Shell};
use crate::sandbox::ToolSandbox;
use crate::{ModelFacts, PolicyScope, Tool, ToolEvents, Workspace, files, policy};

static BUILT_IN: LazyLock<Vec<Arc<Tool>>> =
    LazyLock::new(|| files::tools().into_iter().chain(commands::tools()).map(Arc::new).collect());

/// A source of further tools. It is asked at each turn.
#[async_trait]
pub trait ToolProvider: Send + Sync {
    async fn offer(&self, toolbox: &Toolbox, model: Option<&ModelFacts>) -> Offer;
}

#[derive(Default)]
pub struct Offer {
    pub tools: Vec<Arc<Tool>>,
    /// Why some are missing.
    pub warnings: Vec<String>,
}

/// What all the toolboxes of one config share.
pub struct ToolContext {
    pub config: Arc<Config>,
    pub paths: StatePaths,
    pub helpers: Helpers,
    pub hooks: Hooks,
    pub providers: Vec<Box<dyn ToolProvider>>,
}

/// One session's tools, and the processes that they have started.
pub struct Toolbox {
    pub tool_context: Arc<ToolContext>,
    pub agent: AgentId,
    pub key: SessionKey,
    pub session: SessionId,
    pub permissions: PermissionProfile,
    pub workspace: Workspace,
    /// Whether its children get a sandbox whatever the config says of them.
    pub passes_sandbox_on: bool,
    pub tool_events: ToolEvents,
    pub(crate) shell: Shell,
}

impl Toolbox {
    /// Fails if the config asks for a limit that cannot be had.
    pub async fn open(
        tool_context: &Arc<ToolContext>,
        spec: &WorkerSpec,
        tool_events: ToolEvents,
    ) -> Result<Arc<Self>, Failure> {
        let config = &tool_context.config;
        let agent = &spec.agent;
        if config.tool_settings(agent).any(|it| it.tools_by_sender.is_some()) {
            return Err(FailureKind::Policy.because("This version of Drover cannot enforce tools.toolsBySender, so nothing was run. Remove that setting to run without it."));
        }
        if let Some(policy) = spec.sandbox.as_ref().filter(|it| it.is_optional()) {
            let machine = Sandbox::check_machine(&tool_context.helpers).await;
            machine.map_err(|error| absence(&policy.setting, &error))?;
        }
        let sandbox = config
            .confinement(&spec.key, agent)
            .or(spec.sandbox.as_ref().map(Confinement::like))
            .map(|it| ToolSandbox::prepare(tool_context, spec, it))
            .transpose()?;
        let is_workspace_only =
            config.tool_settings(agent).find_map(|it| it.fs.workspace_only) == Some(true);
        let workspace =
            Workspace::new(&spec.cwd, &tool_context.paths, sandbox.as_ref(), is_workspace_only);
        let shell = Shell::new(&tool_context.helpers, spec.process_owner.clone(), sandbox);
        shell.check().await?;
        Ok(Arc::new(Self {
            tool_context: Arc::clone(tool_context),
            agent: agent.clone(),
            key: spec.key.clone(),
            session: spec.session.clone(),
            permissions: spec.permissions,
            workspace,
            passes_sandbox_on: spec.sandbox.is_some(),
            tool_events,
            shell,
        }))
    }

    pub fn config(&self) -> &Config {
        &self.tool_context.config
    }

    pub(crate) fn policy_scope<'a>(&'a self, model: Option<&'a str>) -> PolicyScope<'a> {
        PolicyScope {
            agent: &self.agent,
            key: &self.key,
            model,
            is_sandboxed: self.workspace.is_sandboxed(),
        }
    }

    /// A file or command tool that this session is denied and `other` is not. `None` stands for an ACP
    /// agent, which has them all.
    pub fn gain_in(
        &self,
        model: Option<&ModelFacts>,
        other: Option<PolicyScope<'_>>,
    ) -> Option<&'static str> {
        let config = self.config();
        let name = model.map(ModelFacts::name);
        let is_gain = |tool: &&Arc<Tool>| {
            // Another model may be on a runtime with no such limits.
            let is_withheld = model.is_some_and(|it| !it.limits.admit(tool))
                && other.is_none_or(|it| it.model != name.as_deref());
            (is_withheld || !policy::allows(config, self.policy_scope(name.as_deref()), tool))
                && other.is_none_or(|it| policy::allows(config, it, tool))
        };
        BUILT_IN.iter().find(is_gain).map(|tool| tool.name())
    }

    /// Every tool, before any policy.
    pub(crate) async fn offer(&self, model: Option<&ModelFacts>) -> Offer {
        let mut all = Offer { tools: BUILT_IN.clone(), warnings: Vec::new() };
        for provider in &self.tool_context.providers {
            let Offer { tools, warnings } = provider.offer(self, model).await;
            all.tools.extend(tools);
            all.warnings.extend(warnings);
        }
        all
    }

    /// Returns once all that it started has ended.
    pub async fn close(&self) {
        self.shell.end(|_| true).await;
    }
}
