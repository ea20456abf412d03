//! `drover race`: the command `/race`, in this folder, with a wait for the ranking.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint;
use drover_domain::{AgentId, Failure};

use super::{agent, projects};
use crate::cli::Context;

/// Give one task to several agents, each in a worktree, and rank them by the project's check
#[derive(clap::Args)]
#[command(after_help = "Example:\n  drover race --agents claude,codex \"fix the failing test\"")]
pub struct Args {
    /// What the agents are to do
    #[arg(required = true)]
    prompt: Vec<String>,
    /// Two to five agents
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    agents: Vec<AgentId>,
    /// Work on this folder or project
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    cwd: Option<PathBuf>,
    /// Begin from this branch [default: that of the checkout]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let folder = projects::locate(&context, args.cwd.as_deref()).await?;
    let folder = folder.or(std::env::current_dir().ok()).unwrap_or_default();
    let agents: Vec<_> = args.agents.iter().map(AgentId::as_str).collect();
    let base = args.base.map(|it| format!(" --base “{it}”")).unwrap_or_default();
    let (agents, folder, prompt) = (agents.join(","), folder.display(), args.prompt.join(" "));
    let text = format!("/race --wait --agents {agents} --project “{folder}”{base} -- {prompt}");
    agent::command(&text, args.json, context).await
}
