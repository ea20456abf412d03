//! `drover agent`: one run, from the arguments to the exit status.

mod args;
mod message;
mod report;

use std::process::ExitCode;

use drover_domain::{Failure, FailureKind, RunId};

pub use self::args::{Args, Command, profiles};
pub use self::report::report;
use crate::cli::Context;
use crate::client::{Client, Invocation, Purpose, Transport};
use crate::output;
use crate::signals::Signals;
use crate::terminal::{Keyboard, View};

pub async fn run(mut args: Args, context: Context) -> Result<ExitCode, Failure> {
    args.settle(&context).await?;
    let signals = Signals::listen()?.with_last_resort();
    let succeeded = Box::pin(run_and_report(&args, context, &signals)).await;
    Ok(match (succeeded, signals.exit_status()) {
        (Ok(true), _) => ExitCode::SUCCESS,
        (Ok(false), status) => ExitCode::from(status.unwrap_or(1)),
        (Err(failure), status) => {
            let usual = output::fail(&failure, args.format());
            status.map_or(usual, ExitCode::from)
        }
    })
}

/// Returns whether all that was asked for happened.
async fn run_and_report(args: &Args, context: Context, signals: &Signals) -> Result<bool, Failure> {
    let message = tokio::select! {
        message = message::read(args) => message?,
        () = signals.first() => {
            return Err(FailureKind::Interrupted.because("Stopped before the message was read."));
        }
    };
    let id = args.run_id.clone().unwrap_or_else(RunId::random);
    let keyboard = Keyboard::find(args.reads_stdin());
    let params = args.params(id.clone(), message, keyboard.is_some());
    let mut invocation =
        Invocation::new(id, params, signals.clone(), View::new(args.format(), keyboard))?;
    let transport = match (args.local, args.no_fallback) {
        (true, _) => Transport::Embedded,
        (false, true) => Transport::Gateway,
        (false, false) => Transport::Either,
    };
    let mut client = Client::new(context, transport, Purpose::OneRun)?;
    let run = client.run(&mut invocation).await;
    client.close().await;
    invocation.view.paragraph("");
    if !args.reads_stdin() && message::has_piped_input() {
        output::warn(
            "The input on stdin was not read. `drover run` adds it to the prompt, and `--message-file -` makes it the message.",
        );
    }
    report(&run?, invocation.view, args.format())
}
