//! The command line as a whole: subcommands, and what all of them share.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use drover_config::{ConfigFile, IfMissing, Places, expand_home};
use drover_domain::{Failure, FailureKind};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::commands::{agent, config, sessions};
use crate::output::{self, Format};

/// Run coding agents from a terminal or a script.
#[derive(Parser)]
#[command(name = "drover", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    /// The config file [default: drover.json5 in the state folder] [env: DROVER_CONFIG_PATH]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  drover agent --agent demo -m hello
  drover agent --agent claude -m \"fix the failing test\"
  drover sessions";

#[derive(Subcommand)]
enum Command {
    Agent(Box<agent::Args>),
    Sessions(sessions::Args),
    Config(config::Args),
    /// Print a shell's completion script
    #[command(alias = "completion", after_help = "Example:\n  source <(drover completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(name = drover_app::demo::SUBCOMMAND, hide = true)]
    DemoAgent,
}

/// Where the state and the config are.
pub struct Context {
    pub places: Places,
    pub config: ConfigFile,
}

impl Context {
    fn new(flag: Option<PathBuf>) -> Result<Self, Failure> {
        let places = Places::from_environment()
            .map_err(|error| FailureKind::Config.because(error.to_string()))?;
        let variable = std::env::var_os("DROVER_CONFIG_PATH").filter(|path| !path.is_empty());
        let (path, if_missing) = match (flag, variable) {
            (Some(path), _) => (path, IfMissing::Fail),
            (None, Some(path)) => (path.into(), IfMissing::Warn),
            (None, None) => (places.config(), IfMissing::UseDefaults),
        };
        Ok(Self { places, config: ConfigFile::new(&expand_home(&path), if_missing) })
    }
}

pub fn run() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return usage(&error),
    };
    start_logging();
    let format = match &cli.command {
        Command::Agent(args) => args.format(),
        Command::Sessions(args) => Format::json_if(args.json),
        Command::Config(args) => args.format(),
        Command::Completions { .. } | Command::DemoAgent => Format::Text,
    };
    let context = || Context::new(cli.config);
    let result = match cli.command {
        Command::Agent(args) => context().and_then(|context| block_on(agent::run(*args, context))),
        Command::Sessions(args) => {
            context().and_then(|context| block_on(sessions::run(args, context)))
        }
        Command::Config(args) => context().and_then(|context| config::run(args, &context.config)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "drover", &mut script);
            output::write(&script).map(|()| ExitCode::SUCCESS)
        }
        Command::DemoAgent => block_on(async {
            drover_app::demo::serve().await;
            Ok(ExitCode::SUCCESS)
        }),
    };
    result.unwrap_or_else(|failure| output::fail(&failure, format))
}

/// The command runs on this thread and the engine on another, so that a reader who blocks our
/// output cannot hold up a timeout or a signal.
fn block_on(command: impl Future<Output = Result<ExitCode, Failure>>) -> Result<ExitCode, Failure> {
    let runtime = (tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build())
    .map_err(|error| FailureKind::Internal.because(format!("Drover could not start: {error}.")))?;
    let result = runtime.block_on(command);
    // A read of stdin cannot be interrupted, and must not keep the process alive.
    runtime.shutdown_background();
    result
}

/// A script that asked for JSON gets its one document even when the arguments do not parse.
fn usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    let format = std::env::args_os().find_map(|arg| match arg.to_str()? {
        "--json" => Some(Format::Json),
        "--stream-json" => Some(Format::StreamJson),
        _ => None,
    });
    let message = error.to_string();
    let failure = FailureKind::Usage.because(message.trim_start_matches("error: ").trim_end());
    output::fail_quietly(&failure, format.unwrap_or(Format::Text))
}

fn start_logging() {
    let Ok(filter) = std::env::var("DROVER_LOG") else { return };
    match filter.parse::<Targets>() {
        Ok(targets) => {
            let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
            let _ = tracing::subscriber::set_global_default(
                tracing_subscriber::registry().with(layer).with(targets),
            );
        }
        Err(error) => {
            output::warn(&format!("DROVER_LOG is ignored ({error}). Try DROVER_LOG=debug."));
        }
    }
}
