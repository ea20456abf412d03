//! `drover gateway`: run one, or ask one.

mod client;
mod control;
mod service;
mod token;

pub use self::service::Service;

use std::cell::Cell;
use std::process::ExitCode;
use std::time::Duration;

use clap::Subcommand;
use drover_app::App;
use drover_config::Bind;
use drover_domain::{Failure, FailureKind};
use drover_engine::{Role, ShutdownMode};
use drover_gateway::{Gateway, Shutdown};
use drover_service::ConfigWatch;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::cli::Context;
use crate::endpoint::Overrides;
use crate::output::Format;
use crate::signals::{Replacement, Signals, TERMINATED};

const OPEN_FILES: u64 = 65_536;
const RESTORE_POLL: Duration = Duration::from_secs(1);

/// Keep agents warm and serve many sessions at once
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    listen: Listen,
}

const EXAMPLES: &str = "\
Examples:
  drover gateway
  drover gateway install
  drover gateway status
  drover gateway restart
  drover gateway token create dashboard --scopes read
  drover gateway call sessions.list --params '{\"limit\": 5}'";

#[derive(clap::Args, Default)]
pub struct Listen {
    /// 0 takes any free one [default: gateway.port, else 18770]
    #[arg(long)]
    port: Option<u16>,
    /// loopback, lan or an IP address [default: gateway.bind, else loopback]
    #[arg(long, value_name = "ADDRESS")]
    bind: Option<Bind>,
}

#[derive(Subcommand)]
enum Action {
    /// Run it in the foreground (the default)
    Run(Listen),
    /// Say whether it is running, and how busy; exits with 1 if it is not
    #[command(alias = "health")]
    Status {
        /// Print one JSON document
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        connection: Overrides,
    },
    Call(client::Call),
    Token(token::Args),
    /// Start it anew, as after an upgrade; running turns go on
    Restart {
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Stop it, and end every turn and agent
    Stop {
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    #[command(flatten)]
    Service(service::Action),
}

impl Args {
    pub fn format(&self) -> Format {
        Format::json_if(match &self.action {
            Some(
                Action::Status { json, .. }
                | Action::Restart { json }
                | Action::Stop { json }
                | Action::Call(client::Call { json, .. }),
            ) => *json,
            _ => false,
        })
    }

    pub fn serves(&self) -> bool {
        matches!(self.action, None | Some(Action::Run(_)))
    }
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    match args.action.unwrap_or(Action::Run(args.listen)) {
        Action::Run(listen) => Box::pin(serve(listen, context)).await,
        Action::Status { json, connection } => client::status(&connection, &context, json).await,
        Action::Call(call) => client::call(call, &context).await,
        Action::Restart { json } => control::restart(&context, json).await,
        Action::Stop { json } => Box::pin(control::stop(&context, json)).await,
        Action::Service(action) => service::run(action, &context).await,
        Action::Token(args) => token::run(args, &context),
    }
    .map(|()| ExitCode::SUCCESS)
}

pub async fn serve(Listen { port, bind }: Listen, context: Context) -> Result<(), Failure> {
    let (signals, replacement) = (Signals::listen()?, Replacement::watch()?);
    // Once an upgrade has replaced the file, this process no longer knows its path.
    let program = service::this_program()?;
    let system = context.system();
    allow_many_files();
    let (watch, config) =
        ConfigWatch::start(context.config.clone().with_runner(Some(system.secret_runner())))?;
    let config_path = watch.path().to_owned();
    let gateway = Gateway::bind(&system.paths, &config, bind, port).await?;
    let helpers = system.helpers.clone();
    let app = App::start(system, config, Role::Gateway, Some(watch)).await?;
    let shutdown = Shutdown::default();
    let is_restored = Cell::new(false);
    let follow_signals = signals.for_each(|status| {
        shutdown.order(if status == TERMINATED {
            ShutdownMode::KeepTurns
        } else {
            ShutdownMode::EndTurns
        });
    });
    let follow_restore = async {
        while !drover_backup::is_restoring(&context.paths) {
            tokio::time::sleep(RESTORE_POLL).await;
        }
        tracing::info!("a restore is waiting; starting again");
        is_restored.set(true);
        shutdown.order(ShutdownMode::EndTurns);
    };
    let follow = async {
        tokio::join!(follow_signals, follow_restore);
        std::future::pending().await
    };
    let served = tokio::select! {
        served = gateway.serve(app.dispatcher.clone(), helpers, config_path, shutdown.clone()) => served,
        never = follow => never,
    };
    if shutdown.mode() == Some(ShutdownMode::EndTurns) {
        // A restart or a SIGTERM that came first may have left agents in their hosts.
        drover_host::dismiss_all(&context.paths.hosts()).await;
    }
    app.shutdown().await;
    let starts_again =
        is_restored.get() || shutdown.mode().is_none_or(|it| it == ShutdownMode::Restart);
    if served.is_ok() && starts_again && replacement.begin() {
        let error = drover_process::start_over(&program);
        return Err(FailureKind::Internal
            .because(format!("The gateway could not start again: {error}. Start it by hand.")));
    }
    served
}

/// The usual soft limit of 1024 would do for some 150 agents.
fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(OPEN_FILES, |it| it.min(OPEN_FILES));
    if current.is_some_and(|it| it < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
