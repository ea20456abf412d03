//! `drover agent`: one turn, from the arguments to the exit status.

mod args;
mod conversation;
mod fallback;
mod family;
mod local;
mod message;
mod remote;
mod report;
mod view;

use std::process::ExitCode;

pub use args::{Args, profiles};
pub use conversation::Conversation;
use drover_chat::Destination;
use drover_config::{Invalid, Loaded};
use drover_domain::{Failure, FailureKind, RunId};
use drover_protocol::{AgentParams, Fallback};

use self::remote::Remote;
use self::report::Ending;
use self::view::View;
use crate::cli::Context;
use crate::output;
use crate::signals::Signals;
use crate::terminal::Keyboard;

/// One invocation, whichever way it is run.
struct Turn {
    id: RunId,
    params: AgentParams,
    context: Context,
    /// A gateway has its own, so a fault in this one matters only to a run in this process.
    config: Result<Loaded, Invalid>,
    destination: Option<Destination>,
    signals: Signals,
    view: View,
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let (format, signals) = (args.format(), Signals::listen()?.with_last_resort());
    let ending = async {
        let message = tokio::select! {
            message = message::read(&args) => message?,
            () = signals.first() => {
                return Err(FailureKind::Interrupted.because("Stopped before the message was read."));
            }
        };
        let (id, keyboard) =
            (args.run_id.clone().unwrap_or_else(RunId::random), Keyboard::find(args.reads_stdin()));
        let params = args.params(id.clone(), message, keyboard.is_some());
        let mut turn = Turn {
            id,
            destination: drover_gateway::destination(&params)?,
            params,
            config: context.config.load(),
            context,
            signals: signals.clone(),
            view: View::new(format, keyboard),
        };
        let ending =
            if args.local { turn.run_here(None).await } else { Box::pin(turn.run(&args)).await };
        turn.view.paragraph("");
        report::report(&ending?, turn.view, format)
    };
    Ok(match (Box::pin(ending).await, signals.exit_status()) {
        (Ok(true), _) => ExitCode::SUCCESS,
        (Ok(false), status) => ExitCode::from(status.unwrap_or(1)),
        (Err(failure), status) => {
            let usual = output::fail(&failure, format);
            status.map_or(usual, ExitCode::from)
        }
    })
}

impl Turn {
    async fn run(&mut self, args: &Args) -> Result<Ending, Failure> {
        let paths = self.context.paths.clone();
        if let Ok(loaded) = &mut self.config {
            loaded.config = self.context.with_token(std::mem::take(&mut loaded.config))?;
        }
        match remote::run(self).await? {
            Remote::Ended(ending) => Ok(ending),
            Remote::Abandoned(gateway) => {
                Box::pin(self.take_back(gateway, !args.no_fallback)).await
            }
            Remote::NeverAccepted(_) if self.signals.exit_status().is_some() => {
                Err(FailureKind::Interrupted.because("Stopped before a gateway took the turn."))
            }
            Remote::NeverAccepted(cause) if args.no_fallback => {
                let cause = cause.unwrap_or_else(|| crate::endpoint::absent(&paths));
                Err(FailureKind::Gateway.because(format!(
                    "{cause} Start one with `drover gateway`, or leave out --no-fallback."
                )))
            }
            Remote::NeverAccepted(cause) => {
                let was_expected = drover_gateway::has_ever_run(&paths);
                if let Some(cause) = cause.or(was_expected.then(|| crate::endpoint::absent(&paths)))
                {
                    output::warn(&format!(
                        "{cause} Running the turn in this process, as --local does."
                    ));
                }
                self.run_here(Some(Fallback::NEVER_ACCEPTED)).await
            }
        }
    }
}
