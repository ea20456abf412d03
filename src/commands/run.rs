//! `drover run`: `drover agent` for everyday use, with nothing to name but the prompt.

use std::process::ExitCode;

use drover_domain::Failure;

use super::agent;
use crate::cli::Context;

/// Run one turn in this folder, with any piped input added to the prompt
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("timeout", |it| it.help("Stop the turn after this long [default: no limit]")))]
pub struct Args {
    /// What the agent is to do, or a command such as /help
    #[arg(conflicts_with_all = ["message", "message_file"])]
    prompt: Vec<String>,
    #[command(flatten)]
    pub turn: agent::Args,
}

const EXAMPLES: &str = "\
Examples:
  drover run \"fix the failing test\"
  git diff | drover run --agent codex \"review this\"";

pub async fn run(Args { prompt, mut turn }: Args, context: Context) -> Result<ExitCode, Failure> {
    turn.message = turn.message.or_else(|| (!prompt.is_empty()).then(|| prompt.join(" ")));
    turn.is_everyday = true;
    agent::run(turn, context).await
}
