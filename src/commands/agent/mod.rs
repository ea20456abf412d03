//! `drover agent`: one turn, from the arguments to the exit status.

mod args;
mod delivery;
mod message;
mod signals;
mod view;

use std::process::ExitCode;
use std::sync::Arc;

pub use args::Args;
use drover_app::{App, Host};
use drover_config::expand_home;
use drover_domain::{Failure, FailureKind, Outcome, RunId, Status, StopReason};
use drover_engine::{Selector, Submission, TurnRequest};
use drover_protocol::{DeliveryStatus, ErrorEnvelope, RunResult};
use serde_json::json;

use self::signals::Signals;
use self::view::View;
use crate::cli::Context;
use crate::output::{self, Format};
use crate::terminal::Keyboard;

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let (format, signals) = (args.format(), Signals::listen()?);
    let message = tokio::select! {
        message = message::read(&args) => message?,
        () = signals.clone().wait() => {
            output::fail(&FailureKind::Interrupted.because("Stopped before the message was read."), format);
            return Ok(signals.exit_status().map_or(ExitCode::FAILURE, ExitCode::from));
        }
    };
    let delivery = delivery::preflight(&args)?;
    if args.no_fallback {
        let message =
            "This version of Drover has no gateway, so --no-fallback cannot be met. Leave it out.";
        return Err(FailureKind::Input.because(message));
    }
    let loaded = context.config.load()?;
    super::config::warn(&loaded.warnings);

    let keyboard = Keyboard::find(args.reads_stdin());
    let request = request(args, message, keyboard.is_some());
    let run_id = request.run_id.clone();
    let app = App::start(Host::of_this_process(context.places), loaded.config).await?;
    let mut asides = app.engine.asides();

    let (mut view, outcome) = match app.engine.submit(request).await? {
        Submission::Accepted(mut run) => {
            let (engine, key, signal) = (app.engine.clone(), run.key().clone(), signals.clone());
            let canceller = tokio::spawn(async move {
                signal.wait().await;
                engine.cancel(&key, run_id);
            });
            let mut view = View::new(format, run.is_verbose(), keyboard);
            view.follow(&mut run, &app.engine).await;
            let outcome = run.outcome().await;
            canceller.abort();
            let _ = canceller.await;
            (view, outcome)
        }
        Submission::Finished(outcome) => {
            output::note(&format!(
                "The run {run_id} has already finished; this is its stored result."
            ));
            (View::new(format, false, None), outcome)
        }
        Submission::InFlight { key, agent } => {
            output::note(&format!(
                "The run {run_id} is still in flight, so it was not started again."
            ));
            format.document(&json!({ "runId": run_id, "status": "in_flight", "sessionKey": key, "agentId": agent }))?;
            return Ok(ExitCode::FAILURE);
        }
    };
    view.complete(&outcome.reply);
    app.shutdown().await;
    let asides: Vec<String> =
        std::iter::from_fn(|| asides.try_recv().ok()).map(|aside| aside.text).collect();
    for text in &asides {
        view.paragraph(text);
    }
    view.finish()?;

    let succeeded = report(&outcome, &asides, delivery, format)?;
    Ok(ExitCode::from(if succeeded { 0 } else { signals.exit_status().unwrap_or(1) }))
}

fn request(args: Args, message: String, attended: bool) -> TurnRequest {
    TurnRequest {
        run_id: args.run_id.unwrap_or_else(RunId::random),
        selector: Selector {
            agent: args.agent,
            key: args.session_key,
            id: args.session_id,
            to: args.to,
        },
        message: Arc::from(message),
        caller_dir: std::env::current_dir().ok(),
        cwd: args.cwd.map(|cwd| expand_home(&cwd)),
        fresh: args.new,
        model: args.model,
        permissions: args.permissions,
        timeout_seconds: args.timeout,
        thinking: args.thinking.map(|level| level.to_lowercase()),
        verbose: args.verbose.map(|switch| switch == args::Switch::On),
        attended,
    }
}

/// Says how the turn ended. Returns whether all that was asked for happened.
fn report(
    outcome: &Outcome,
    asides: &[String],
    delivery: Option<DeliveryStatus>,
    format: Format,
) -> Result<bool, Failure> {
    match &outcome.status {
        Status::Completed { reason: StopReason::Length } => {
            output::warn("The reply was cut off at the model's limit.");
        }
        Status::Completed { reason: StopReason::Refusal } => {
            output::warn("The model refused to go on.");
        }
        Status::Completed { reason: StopReason::Denied } => {
            output::note("The agent stopped after the denial.");
        }
        Status::Completed { .. } if outcome.reply.trim().is_empty() && asides.is_empty() => {
            output::note("The agent finished the turn with no reply.");
        }
        status => status.problem().into_iter().for_each(output::error),
    }
    if let Some(DeliveryStatus { reason, .. }) = &delivery {
        output::error(&format!(
            "The reply was not delivered ({reason}): this version has no chat channels."
        ));
    }
    let succeeded = outcome.status.problem().is_none() && delivery.is_none();
    let mut result = RunResult::new(outcome, asides);
    result.delivery_status = delivery;
    if let Status::Failed(failure) = &outcome.status {
        let mut envelope = ErrorEnvelope::new(failure);
        envelope.result = Some(result);
        format.document(&envelope)?;
    } else {
        format.document(&result)?;
    }
    Ok(succeeded)
}
