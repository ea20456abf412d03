//! `drover mcp serve`: a gateway's chats and permission requests, as MCP tools.

use std::process::ExitCode;

use clap::{Subcommand, ValueEnum};
use drover_domain::Failure;

use crate::cli::Context;
use crate::endpoint::Overrides;

/// Give an MCP client the gateway's chats and permission requests
#[derive(clap::Args)]
#[command(after_help = "Example:\n  claude mcp add drover -- drover mcp serve")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Overrides,
}

#[derive(Subcommand)]
enum Action {
    /// Be an MCP server on stdin and stdout
    Serve {
        /// Also push each chat message as a Claude Code channel notification; auto is on
        #[arg(long, value_name = "MODE", default_value = "auto")]
        claude_channel_mode: Mode,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Mode {
    Auto,
    On,
    Off,
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let Action::Serve { claude_channel_mode } = args.action;
    let gateway = args.connection.keep(context).await?;
    drover_bridges::mcp::serve(gateway, claude_channel_mode != Mode::Off).await?;
    Ok(ExitCode::SUCCESS)
}
