use std::path::PathBuf;

use clap::ValueHint;
use clap::builder::NonEmptyStringValueParser;

use drover_domain::{AgentId, Caller, Failure, FailureKind, PermissionProfile, SessionKey};
use drover_protocol::AgentParams;

use crate::commands::agent::profiles;

/// Talk with an agent at the terminal
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A configured agent, or a harness: claude, codex, gemini, demo, ... [default: the default agent]
    #[arg(long, value_name = "ID")]
    agent: Option<AgentId>,
    /// A key from `drover sessions`, or a name within the agent
    #[arg(long, alias = "session", value_name = "KEY")]
    session_key: Option<String>,
    /// Work in this folder
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    cwd: Option<PathBuf>,
    /// Start the session afresh
    #[arg(long)]
    pub new: bool,
    /// Let the agent write only in its folder; the session keeps it
    #[arg(long)]
    sandbox: bool,
    /// Begin by sending this
    #[arg(short, long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    pub message: Option<String>,
    /// One of the agent's models, for each turn of this chat
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// off, minimal, low, medium, high, or another level that the agent has; the session keeps it
    #[arg(long, value_name = "LEVEL", value_parser = NonEmptyStringValueParser::new())]
    thinking: Option<String>,
    /// How permission requests are answered in this chat [default: approve-reads]
    #[arg(long, value_name = "MODE", value_parser = profiles(), ignore_case = true)]
    permissions: Option<PermissionProfile>,
    /// Stop each turn after this long; 0 is unlimited [default: no limit]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
    /// Run in this process, even if there is a gateway
    #[arg(long)]
    pub local: bool,
}

const EXAMPLES: &str = "\
Examples:
  drover chat --agent demo
  drover chat --agent claude
  drover chat --session-key agent:main:main";

impl Args {
    pub async fn params(&self, context: &crate::cli::Context) -> Result<AgentParams, Failure> {
        let caller_dir = std::env::current_dir().ok();
        let cwd = crate::commands::projects::locate(context, self.cwd.as_deref()).await?;
        // Better now than after the first message has been typed.
        if let Some(cwd) = cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
            let message = format!("{} is not a folder. Give --cwd one that exists.", cwd.display());
            return Err(FailureKind::Input.because(message));
        }
        let (mut agent_id, mut session_key, mut cwd) =
            (self.agent.clone(), self.session_key.clone(), cwd);
        // With no session named, one who stands in a repository means that repository, as in `drover run`.
        let is_in_repository = |it: &&PathBuf| it.ancestors().any(|it| it.join(".git").exists());
        if let (None, None) = (&agent_id, &session_key)
            && let Some(folder) = cwd.as_ref().or(caller_dir.as_ref().filter(is_in_repository))
        {
            let agent = context.config.load()?.config.agents.default_id();
            let folder = folder.canonicalize().unwrap_or_else(|_| folder.clone());
            session_key = Some(SessionKey::for_directory(agent.clone(), &folder).to_string());
            (agent_id, cwd) = (Some(agent), Some(folder));
        }
        Ok(AgentParams {
            agent_id,
            session_key,
            model: self.model.clone(),
            thinking: self.thinking.clone(),
            permissions: self.permissions,
            sandbox: self.sandbox.then_some(true),
            timeout: self.timeout,
            caller: Some(Caller::Person),
            caller_env: Some(crate::commands::agent::toolchain()),
            cwd,
            caller_dir,
            ..AgentParams::default()
        })
    }
}
