//! Which harnesses exist under one config, and which of them policy lets run.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use drover_config::{Config, StatePaths, near_miss};
use drover_domain::text::list;
use drover_domain::{Failure, FailureKind, Harness, HarnessId, Harnesses, Probe, SandboxPolicy};
use drover_process::{Command, Helpers};
use drover_sandbox::{Confiner, Sandbox};

use crate::catalogue::{self, Program, Row};
use crate::launch::AcpHarness;

/// What every harness shares.
pub(crate) struct AcpContext {
    pub config: Arc<Config>,
    pub paths: StatePaths,
    pub helpers: Helpers,
}

pub struct AcpHarnesses(Arc<AcpContext>);

impl AcpHarnesses {
    pub fn new(config: Arc<Config>, paths: StatePaths, helpers: Helpers) -> Self {
        Self(Arc::new(AcpContext { config, paths, helpers }))
    }

    fn row(&self, id: &HarnessId) -> Option<&'static Row> {
        let custom = || self.0.config.acp.agents.contains_key(id).then_some(&catalogue::CUSTOM);
        catalogue::find(id.as_str()).or_else(custom)
    }

    /// Limits that were meant for a built-in harness must not be lost to a slip in its name.
    fn check_spelling(&self) -> Result<(), Failure> {
        let custom = self.0.config.acp.agents.iter().filter(|(id, settings)| {
            settings.command.is_none() && catalogue::find(id.as_str()).is_none()
        });
        for (id, _) in custom {
            if let Some(meant) = near_miss(id.as_str(), catalogue::ROWS.iter().map(|row| row.id)) {
                return Err(FailureKind::Config.because(format!(
                    "acp.agents.{id} is no built-in harness and has no command; did you mean acp.agents.{meant}?"
                )));
            }
        }
        Ok(())
    }

    fn harness(&self, id: &HarnessId) -> Result<AcpHarness, Failure> {
        self.check()?;
        let row = self.row(id).ok_or_else(|| {
            FailureKind::UnknownAgent.because(format!(
                "Unknown harness \"{id}\". Use one of {}, or add it under acp.agents.",
                list(self.ids())
            ))
        })?;
        if !self.is_allowed(id) {
            return Err(FailureKind::Policy.because(format!(
                "ACP agent \"{id}\" is not allowed by policy. Use one of {}, or add it to \
                 acp.allowedAgents.",
                list(&self.0.config.acp.allowed_agents)
            )));
        }
        Ok(AcpHarness { id: id.clone(), row, context: Arc::clone(&self.0) })
    }

    fn is_allowed(&self, id: &HarnessId) -> bool {
        let allowed = &self.0.config.acp.allowed_agents;
        allowed.is_empty() || allowed.iter().any(|other| canonical(other) == canonical(id))
    }

    fn is_installed(&self, id: &HarnessId, row: &Row) -> bool {
        let has = |program| self.0.helpers.env.find_program(program, Path::new("/")).is_some();
        (self.0.config.acp.agents.get(id))
            .is_some_and(|settings| settings.command.is_some() || settings.launcher.is_some())
            || matches!(row.program, Program::Named(program) if has(program))
            || row.vendor_cli.is_some_and(|cli| has(cli) && has("npx"))
    }
}

#[async_trait]
impl Confiner for AcpHarnesses {
    async fn confine(
        &self,
        id: &HarnessId,
        settings: &SandboxPolicy,
        command: &mut Command,
    ) -> Result<Arc<Sandbox>, Failure> {
        let row = self.row(id).filter(|it| it.sandbox_needs.is_some());
        let row = row.unwrap_or(&catalogue::CUSTOM);
        let harness = AcpHarness { id: id.clone(), row, context: Arc::clone(&self.0) };
        harness.make_script_sandbox(settings, command).await
    }
}

fn canonical(id: &HarnessId) -> &str {
    catalogue::find(id.as_str()).map_or(id.as_str(), |row| row.id)
}

impl Harnesses for AcpHarnesses {
    fn check(&self) -> Result<(), Failure> {
        let config = &self.0.config;
        let refusal = if !config.acp.enabled {
            "ACP is disabled by policy (acp.enabled=false). Set it to true.".to_owned()
        } else if let Some(fix) = config.plugins.blocker("acpx") {
            format!("ACP runtime backend is not configured: {fix}.")
        } else {
            return self.check_spelling();
        };
        Err(FailureKind::Policy.because(refusal))
    }

    fn ids(&self) -> Vec<HarnessId> {
        let custom =
            self.0.config.acp.agents.keys().filter(|id| catalogue::find(id.as_str()).is_none());
        custom
            .cloned()
            .chain(catalogue::ROWS.iter().filter_map(|row| row.id.parse().ok()))
            .collect()
    }

    fn canonical(&self, id: &HarnessId) -> HarnessId {
        let has_settings = self.0.config.acp.agents.contains_key(id);
        canonical(id).parse().ok().filter(|_| !has_settings).unwrap_or_else(|| id.clone())
    }

    fn knows(&self, id: &HarnessId) -> bool {
        self.row(id).is_some()
    }

    fn get(&self, id: &HarnessId) -> Result<Arc<dyn Harness>, Failure> {
        Ok(Arc::new(self.harness(id)?))
    }

    fn probe(&self, id: &HarnessId) -> Result<Box<dyn Probe>, Failure> {
        Ok(Box::new(self.harness(id)?))
    }

    fn installed(&self) -> Vec<HarnessId> {
        let usable = |id: &HarnessId| {
            self.is_allowed(id)
                && self.row(id).is_some_and(|row| row.automatic && self.is_installed(id, row))
        };
        self.ids().into_iter().filter(usable).collect()
    }

    fn first_usable(&self) -> Result<HarnessId, Failure> {
        self.check()?;
        self.installed().into_iter().next().ok_or_else(|| {
            FailureKind::Launch.because(
                "No coding agent that may run was found on PATH. Any of these will do:\n  \
                 - install Claude Code, Codex, Gemini CLI, OpenCode, Qwen Code or Copilot CLI\n  \
                 - name one, as in `--agent claude`, and it is fetched with npx\n  \
                 - set a provider's key, such as ANTHROPIC_API_KEY, for Drover's own agent\n  \
                 - add your own under acp.agents in the config\n  \
                 - try Drover without one: `--agent demo`",
            )
        })
    }
}
