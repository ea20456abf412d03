//! The Copilot SDK harness. The CLI runs the model's loop; the tools, approvals and transcript stay ours.
//!
//! `access` says on whose account a turn runs, which picks a `client` from the `pool`. A
//! `conversation` is loaded there, and a `turn` follows it. The user's own provider is reached
//! through a `proxy`. `stored` is all that Drover keeps of a conversation.

mod access;
mod callbacks;
mod client;
mod conversation;
mod events;
mod pool;
mod program;
mod proxy;
mod reply;
mod setup;
mod stored;
mod turn;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use drover_config::{Copilot as Settings, create_private};
use drover_domain::{AgentId, Failure, FailureKind, Ownership, WorkerSpec};
use drover_models::{GITHUB_COPILOT, Model, Models};
use drover_runtime::{Runtime, RuntimeConversation};
use drover_tools::{RuntimeLimits, ToolContext};

use self::conversation::CopilotConversation;
pub use self::pool::Pool;
pub use self::program::{Cli, PACKAGE};

const ID: &str = "copilot";
/// These have runtimes of their own, and stay there even when they are given to this one.
const NATIVE_PROVIDERS: [&str; 4] = ["anthropic", "google", "ollama", "openai"];

#[derive(Clone)]
pub struct Copilot {
    pub models: Arc<Models>,
    pub tool_context: Arc<ToolContext>,
    pub pool: Pool,
}

impl Copilot {
    fn settings(&self) -> &Settings {
        self.tool_context.config.copilot()
    }

    fn check_gate(&self) -> Result<(), Failure> {
        self.tool_context.config.plugins.blocker(ID).map_or(Ok(()), |fix| {
            Err(FailureKind::Policy
                .because(format!("The Copilot runtime is off. To turn it on, {fix}.")))
        })
    }

    fn program(&self) -> Result<PathBuf, Failure> {
        let ToolContext { config, paths, helpers, .. } = &*self.tool_context;
        Cli { config, paths, helpers }.find()
    }

    fn home(&self, agent: &AgentId) -> PathBuf {
        self.settings()
            .copilot_home
            .clone()
            .unwrap_or_else(|| self.tool_context.paths.agent(agent).join(ID))
    }

    fn writable_home(&self, agent: &AgentId) -> Result<PathBuf, Failure> {
        let home = self.home(agent);
        create_private(&home).and_then(|()| tempfile::tempfile_in(&home)).map_err(|error| {
            FailureKind::Config.because(format!(
                "The Copilot CLI cannot keep its state in {}: {error}. Fix that, or set {}.copilotHome.",
                home.display(),
                Settings::KEY
            ))
        })?;
        Ok(home)
    }
}

#[async_trait]
impl Runtime for Copilot {
    fn id(&self) -> &'static str {
        ID
    }

    fn owns(&self) -> Option<Ownership> {
        Some(Ownership {
            provider: GITHUB_COPILOT,
            runtime: ID,
            session_key: ID,
            profile_prefix: "github-copilot:",
        })
    }

    fn takes(&self, model: &Model) -> Result<bool, Failure> {
        if NATIVE_PROVIDERS.contains(&model.provider.as_str()) {
            return Ok(false);
        }
        self.check_gate()?;
        if model.provider != GITHUB_COPILOT {
            access::OwnProvider::check(model)?;
        }
        Ok(true)
    }

    fn has_only_our_tools(&self) -> bool {
        true
    }

    fn limits(&self) -> RuntimeLimits {
        let settings = self.settings();
        RuntimeLimits {
            only_plugins: settings.include_core_tools == Some(false),
            allow: settings.tools_allow.clone(),
            deny: Vec::new(),
        }
    }

    fn check(&self, agent: &AgentId) -> Result<String, Failure> {
        self.check_gate()?;
        let program = self.program()?;
        let home = self.writable_home(agent)?;
        let login = self
            .token(agent)?
            .map_or("its own login".to_owned(), |key| format!("the token in {}", key.source));
        Ok(format!("{}, with its state in {} and {login}", program.display(), home.display()))
    }

    async fn open(&self, spec: &WorkerSpec) -> Result<Box<dyn RuntimeConversation>, Failure> {
        Ok(Box::new(CopilotConversation::open(self.clone(), spec).await?))
    }
}
