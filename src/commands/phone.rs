//! `drover phone`: the command `/phone`, for the session that works in this folder.

use std::process::ExitCode;

use drover_domain::Failure;

use super::agent;
use super::sessions::changes::Target;
use crate::cli::Context;

/// Go on with a session in your chat
#[derive(clap::Args)]
#[command(after_help = "Example:\n  drover phone")]
pub struct Args {
    #[command(flatten)]
    pub target: Target,
}

pub async fn run(Args { target }: Args, context: Context) -> Result<ExitCode, Failure> {
    let store = drover_app::open_store(&context.paths).await?;
    let stored = target.find(&store, &context.system().folders(store.clone())).await?;
    agent::command(&format!("/phone {}", stored.session.id), target.json, context).await
}
