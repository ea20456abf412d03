//! The native Codex runtime. Codex runs the model's loop and its own tools, and keeps the thread; the
//! approvals, the hooks and the transcript stay ours.
//!
//! A `conversation` has one `server`, in which it loads its thread with a `setup` on some `account`.
//! A `turn` follows that thread. Codex gets an `offer` of our tools, and calls our hooks through the
//! `relay`. `stored` is all that Drover keeps. `threads` and `side_question` work without a session.

mod account;
mod conversation;
mod faults;
mod items;
mod offer;
mod relay;
mod server;
mod setup;
mod side_question;
mod stored;
mod threads;
mod turn;
mod wire;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use drover_config::{Codex as Settings, Config, Gate};
use drover_domain::{
    AgentId, Failure, FailureKind, FolderSettings, Ownership, Threads, WorkerSpec,
};
use drover_folder_settings::agents;
use drover_models::{Api, Model, Models};
use drover_process::Environment;
use drover_runtime::{Runtime, RuntimeConversation};
use drover_tools::{RuntimeLimits, ToolContext};

use self::conversation::CodexConversation;
pub use self::relay::relay_if_asked;

/// The release that this runtime is tested with.
const PACKAGE: &str = "@openai/codex@0.172.0";
const ID: &str = Settings::ID;
const FAST: &str = "fast";

#[derive(Clone)]
pub struct Codex {
    pub models: Arc<Models>,
    pub tool_context: Arc<ToolContext>,
}

impl Codex {
    fn config(&self) -> &Config {
        &self.tool_context.config
    }

    /// A model that names this runtime needs no more than that the plugin is not held back.
    fn check_gate(&self) -> Result<(), Failure> {
        let plugins = &self.config().plugins;
        match plugins.blocker(ID).filter(|_| plugins.gate(ID) != Some(Gate::NotAskedFor)) {
            Some(fix) => Err(FailureKind::Policy
                .because(format!("The Codex runtime is off. To turn it on, {fix}."))),
            None => Ok(()),
        }
    }

    /// Drover's variables and the config's, which say where the user's settings are.
    fn users_environment(&self) -> Environment {
        let mut env = self.tool_context.helpers.env.clone();
        self.config().codex().app_server.env.iter().for_each(|(name, value)| env.set(name, value));
        env
    }

    fn program(&self) -> Result<PathBuf, Failure> {
        let set = self.config().codex().app_server.command.as_deref();
        let found = self
            .tool_context
            .helpers
            .env
            .find_program(set.unwrap_or(Path::new(ID)), Path::new("/"));
        found.ok_or_else(|| {
            let key = format!("{}.appServer.command", Settings::KEY);
            FailureKind::Launch.because(match set {
                Some(path) => format!(
                    "{key} names {}, which is no program. Correct it, or remove it.",
                    path.display()
                ),
                None => {
                    format!("Codex is not installed. Run `npm install -g {PACKAGE}`, or set {key}.")
                }
            })
        })
    }
}

#[async_trait]
impl Runtime for Codex {
    fn id(&self) -> &str {
        ID
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["codex-app-server"]
    }

    fn owns(&self) -> Option<Ownership> {
        Some(Ownership {
            provider: Settings::PROVIDER,
            runtime: ID,
            session_key: ID,
            profile_prefix: "openai:",
        })
    }

    fn takes(&self, model: &Model) -> Result<bool, Failure> {
        self.check_gate()?;
        if model.api != Api::Responses {
            return Err(FailureKind::Config.because(format!(
                "Codex speaks only {}, and {} has {}. Set models.providers.{}.api, or remove its agentRuntime.",
                Api::Responses.name(),
                model.name(),
                model.api.name(),
                model.provider
            )));
        }
        Ok(true)
    }

    fn limits(&self) -> RuntimeLimits {
        let deny = self.config().codex().codex_dynamic_tools_exclude.clone();
        RuntimeLimits { deny, ..RuntimeLimits::default() }
    }

    fn switches(&self) -> &'static [&'static str] {
        &[FAST]
    }

    fn threads(self: Arc<Self>) -> Option<Arc<dyn Threads>> {
        Some(self)
    }

    fn check(&self, _: &AgentId) -> Result<String, Failure> {
        self.check_gate()?;
        Ok(format!("{} app-server", self.program()?.display()))
    }

    fn folder_settings(&self, folder: &Path) -> FolderSettings {
        agents::CODEX.scan(folder, &self.users_environment()).into()
    }

    fn is_trusted_by_agent(&self, folder: &Path) -> bool {
        agents::CODEX.trusts(folder, &self.users_environment())
    }

    async fn open(&self, spec: &WorkerSpec) -> Result<Box<dyn RuntimeConversation>, Failure> {
        Ok(Box::new(CodexConversation::open(self.clone(), spec).await?))
    }

    async fn ask(
        &self,
        _: &Models,
        agent: &AgentId,
        model: &Model,
        prompt: &str,
    ) -> Result<String, Failure> {
        self.answer_side_question(agent, model, None, prompt).await
    }
}
