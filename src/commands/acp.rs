//! `drover acp`: a gateway's sessions, for an editor.

use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use drover_bridges::acp::{self, Options, Provenance, Target};
use drover_domain::{AgentId, Failure};

use crate::cli::Context;
use crate::endpoint::Overrides;
use crate::signals::Signals;

/// Serve the gateway's sessions to an editor, as an ACP agent on stdin and stdout
#[derive(clap::Args)]
#[command(after_help = "Examples, each as the agent's command in an editor:\n  \
    drover acp --agent claude\n  drover acp --session agent:main:main")]
pub struct Args {
    /// The agent of new sessions [default: the gateway's]
    #[arg(long, value_name = "ID", conflicts_with = "session_label")]
    agent: Option<AgentId>,
    /// Use this session [default: a new one for each of the editor's]
    #[arg(long, value_name = "KEY", conflicts_with = "session_label")]
    session: Option<String>,
    /// Use the session that has this label
    #[arg(long, value_name = "LABEL")]
    session_label: Option<String>,
    /// Fail if that session does not exist
    #[arg(long)]
    require_existing: bool,
    /// Start that session afresh whenever the editor asks for a new one
    #[arg(long)]
    reset_session: bool,
    /// Do not begin each prompt with the editor's folder
    #[arg(long)]
    no_prefix_cwd: bool,
    /// Mark prompts as the bridge's: meta in their run ids, meta+receipt also to the agent
    #[arg(long, value_name = "MODE", default_value = "off", value_parser = provenance())]
    provenance: Provenance,
    #[command(flatten)]
    connection: Overrides,
}

fn provenance() -> impl TypedValueParser<Value = Provenance> {
    PossibleValuesParser::new(["off", "meta", "meta+receipt"]).map(|mode| match mode.as_str() {
        "off" => Provenance::Off,
        "meta" => Provenance::Meta,
        _ => Provenance::Receipt,
    })
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let options = Options {
        agent: args.agent,
        target: Target {
            session_key: args.session,
            session_label: args.session_label,
            require_existing: args.require_existing,
            reset_session: args.reset_session,
        },
        prefix_cwd: !args.no_prefix_cwd,
        provenance: args.provenance,
    };
    let gateway = args.connection.keep(context).await?;
    let signals = Signals::listen()?.with_last_resort();
    acp::serve(gateway, options, signals.first()).await?;
    Ok(signals.exit_status().map_or(ExitCode::SUCCESS, ExitCode::from))
}
