//! CLI backends: local programs that answer as models do, each a runtime of its own.
//!
//! `claude` keeps a Claude CLI running between turns, with its own tools off. `plain` starts any
//! other program once for each message. Both start a `process`, and keep their state in `stored`.

mod claude;
mod plain;
mod process;
mod stored;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use drover_config::{CliBackend as Settings, create_private};
use drover_domain::text::excerpt;
use drover_domain::{
    AgentId, Failure, FailureKind, FolderSettings, HarnessId, ProcessOwner, Trust, WorkerSpec,
};
use drover_folder_settings::{Agent, Scan};
use drover_models::{Model, Models};
use drover_process::{Environment, Lease};
use drover_runtime::{Runtime, RuntimeConversation};
use drover_tools::ToolContext;

use self::stored::StoredCliState;

const NO_TOOLS: &str = "In this conversation you have no tools: you cannot read or change files, or run commands. Say so when a request needs them.";

#[derive(Clone)]
pub struct CliBackend {
    id: HarnessId,
    settings: Arc<Settings>,
    tool_context: Arc<ToolContext>,
}

impl CliBackend {
    pub fn all(tool_context: &Arc<ToolContext>) -> impl Iterator<Item = Arc<dyn Runtime>> {
        tool_context.config.agents.cli_backends().map(|(id, settings)| {
            Arc::new(Self {
                id,
                settings: Arc::new(settings),
                tool_context: Arc::clone(tool_context),
            }) as _
        })
    }

    /// The whole name of one of its settings.
    fn key(&self, name: &str) -> String {
        format!("{}.{}.{name}", Settings::KEY, self.id)
    }

    fn environment(&self) -> Environment {
        let Settings { env, clear_env, .. } = &*self.settings;
        let passed = if self.settings.is_claude() { claude::VARIABLES } else { &[] };
        let inherited = self.tool_context.helpers.env.allowlisted(passed);
        let kept = inherited.iter().filter(|(name, _)| !clear_env.iter().any(|it| *name == &**it));
        let mut all: Environment = kept.collect();
        env.iter().for_each(|(name, value)| all.set(name, value));
        all
    }

    fn program(&self) -> Result<PathBuf, Failure> {
        if self.settings.is_claude() { claude::check(self) } else { plain::check(self) }?;
        let command = self.settings.command.as_deref().unwrap_or(Path::new(claude::COMMAND));
        self.environment().find_program(command, Path::new("/")).ok_or_else(|| {
            FailureKind::Launch.because(format!(
                "{} needs the program {}, which was not found. Install it, or set {} to its path.",
                self.id,
                command.display(),
                self.key("command")
            ))
        })
    }

    /// Where it runs: away from the workspace, whose files could tell it to run commands.
    fn folder(&self, agent: &AgentId) -> Result<PathBuf, Failure> {
        let folder = self.tool_context.paths.agent(agent).join("cli").join(self.id.as_str());
        create_private(&folder).map_err(|error| {
            FailureKind::Storage
                .because(format!("Cannot create {}: {error}. Fix that.", folder.display()))
        })?;
        Ok(folder)
    }

    /// Whether it can only talk and call the bridge, and so runs away from the workspace.
    fn is_harmless(&self) -> bool {
        self.settings.is_claude() || self.settings.text_only
    }

    /// The coding agent that it is, if it runs in the workspace and its command names one.
    fn agent(&self) -> Option<&'static Agent> {
        let command = self.settings.command.as_deref().filter(|_| !self.is_harmless())?;
        Agent::named_in(&format!("{} {}", command.display(), self.settings.args.join(" ")))
    }

    /// Its arguments are the user's, so Drover has no way to leave any of this out.
    fn scan(&self, folder: &Path) -> Scan {
        let scan = self.agent().map(|it| it.scan(folder, &self.environment()));
        scan.unwrap_or_default().all_unavoidable()
    }

    /// The program's own id for it.
    fn model_id(&self, model: &Model) -> Result<String, Failure> {
        let aliases = &self.settings.model_aliases;
        match aliases.iter().find(|(name, _)| name.eq_ignore_ascii_case(&model.id)) {
            Some((_, own)) => Ok(own.clone()),
            None if is_plain_word(&model.id) => Ok(model.id.clone()),
            None => Err(FailureKind::UnsupportedOption.because(format!(
                "{:?} is no model's id. Name one that {} has.",
                excerpt(&model.id, 80),
                self.id
            ))),
        }
    }

    /// For a process that belongs to no session.
    fn lease(&self) -> Result<Lease, Failure> {
        let locks = self.tool_context.paths.locks();
        Lease::unique(&locks, "helper-").map(|(lease, _)| lease).map_err(|error| {
            FailureKind::Storage.because(format!(
                "Cannot take a lock in {}: {error}. Check that folder.",
                locks.display()
            ))
        })
    }

    /// The program's own words, fit to be shown.
    fn quote(&self, words: &str) -> String {
        let words = self.tool_context.config.redactor.clean(self.environment().redact(words));
        drover_domain::text::abridge(words.trim().trim_end_matches('.'), 1500).into_owned()
    }

    fn lost_session(&self) -> Failure {
        FailureKind::SessionLoad.because(format!(
            "{} no longer has this conversation. Start afresh with /new (--new in a script).",
            self.id
        ))
    }
}

/// Whether it can be an argument without passing for a flag.
fn is_plain_word(word: &str) -> bool {
    (1..=256).contains(&word.len()) && !word.starts_with('-') && !word.contains(char::is_control)
}

/// Where a process runs, and for whom.
struct Site {
    cwd: PathBuf,
    trust: Trust,
    owner: ProcessOwner,
}

#[async_trait]
impl Runtime for CliBackend {
    fn id(&self) -> &str {
        self.id.as_str()
    }

    fn reports_tools(&self) -> bool {
        false
    }

    fn check(&self, agent: &AgentId) -> Result<String, Failure> {
        let tools = if self.settings.bundle_mcp {
            "with Drover's tools"
        } else if self.settings.is_claude() || self.settings.text_only {
            "text only"
        } else {
            plain::check_limits(self, agent, self.tool_context.config.acp.permission_mode)?;
            "with whatever tools it has"
        };
        Ok(format!("{}, {tools}", self.program()?.display()))
    }

    fn folder_settings(&self, folder: &Path) -> FolderSettings {
        self.scan(folder).into()
    }

    fn is_trusted_by_agent(&self, folder: &Path) -> bool {
        self.agent().is_some_and(|it| it.trusts(folder, &self.environment()))
    }

    async fn open(&self, spec: &WorkerSpec) -> Result<Box<dyn RuntimeConversation>, Failure> {
        let backend = self.clone();
        let stored = StoredCliState::open(spec).await?;
        self.program()?;
        let is_claude = self.settings.is_claude();
        let cwd = if self.is_harmless() { self.folder(&spec.agent)? } else { spec.cwd.clone() };
        let site = Site { cwd, trust: spec.trust, owner: spec.process_owner.clone() };
        Ok(if is_claude {
            Box::new(claude::ClaudeConversation::new(backend, site, stored))
        } else {
            Box::new(plain::PlainConversation { backend, site, stored })
        })
    }

    async fn ask(
        &self,
        _: &Models,
        agent: &AgentId,
        model: &Model,
        prompt: &str,
    ) -> Result<String, Failure> {
        let lease = self.lease()?;
        let site = Site { cwd: self.folder(agent)?, trust: Trust::Trusted, owner: lease.owner() };
        if self.settings.is_claude() {
            claude::ask(self, &site, model, prompt).await
        } else {
            plain::ask(self, &site, model, prompt).await
        }
    }
}
