//! The commands that start, join or stop a turn.

use drover_delegation::Stopped;
use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind, QueueMode, RunId, Status, StopReason};
use drover_engine::{
    Arrival, Route, Submission, TurnRequest, find_session, resumption, unresolved,
};
use jiff::Timestamp;

use super::{Intent, Text, Work, forward};
use crate::binding::SessionBinding;
use crate::context::Context;
use crate::sessions::MAX_LABEL_CHARS;
use crate::table::{Command, needs_owner};
use crate::words;

const AT_RESET: &str = "at-reset";

pub async fn cancel(context: &Context, target: &str) -> Text {
    // A session that the config binds would be started just to be found.
    let key = &match &context.binding {
        Some(SessionBinding::Configured(route, _)) if target.is_empty() => route.key.clone(),
        _ => context.target(target).await?.key,
    };
    let engine = context.engine();
    if engine.runs_in(Some(key)).is_empty() && engine.is_held_elsewhere(key) {
        return Err(FailureKind::Busy.because(
            "Another process holds that session. Stop its turn there: with Ctrl-C, or for the gateway, \
             with this command without --local.",
        ));
    }
    let unplaced = if target.is_empty() { super::projects::hand_back(context).await? } else { 0 };
    let name = context.describe(key).await;
    let Stopped { runs, tasks } = context.services.delegator.stop(key).await?;
    for run in &runs {
        engine.outcome_of(run).await?;
    }
    let turns = match runs.len() + unplaced + context.origin.as_ref().map_or(0, |it| it.overtaken) {
        0 if tasks == 0 => {
            let said = engine.end_commands(key).await?.pop();
            return Ok(said.map_or_else(|| format!("Nothing is running for {name}."), |it| it.text));
        }
        0 => None,
        1 => Some("the turn".to_owned()),
        count => Some(format!("{count} turns")),
    };
    let tasks = (tasks > 0).then(|| format!("{tasks} task{}", if tasks == 1 { "" } else { "s" }));
    Ok(format!(
        "Cancelled {} of {name}.",
        turns.into_iter().chain(tasks).collect::<Vec<_>>().join(" and ")
    ))
}

/// `/new` with a message.
pub async fn afresh(context: &Context, message: &str) -> Result<Intent, Failure> {
    let engine = context.engine();
    let route = Box::pin(super::projects::placed(context)).await?;
    engine.cancel(&engine.runs_in(Some(&route.key)));
    let request = TurnRequest { fresh: true, ..forward(context, &route, message.into()) };
    Ok(Intent::Prompt(Box::new(request), route))
}

pub async fn resume(context: &Context, command: &Command, text: &str) -> Result<Intent, Failure> {
    let (before, flags) = words::until_flag(text);
    let (is_at_reset, target) = match words::flag(flags) {
        None => (false, text),
        Some((AT_RESET, after)) => (true, if after.is_empty() { before.trim() } else { after }),
        Some((other, _)) => {
            return Err(command.misused(&format!("There is no option --{}.", excerpt(other, 40))));
        }
    };
    if !target.is_empty() && !context.request.sender.is_owner {
        return Err(needs_owner("/continue with a session's name", &context.request.sender));
    }
    let engine = context.engine();
    let route = context.target(target).await?;
    if engine.has_turn(&route.key) {
        let message = "A turn is under way. Send /continue after it.";
        return Err(FailureKind::Busy.because(message));
    }
    let prompt = match context.stored(&route).await? {
        Some(stored) => engine.store().unfinished_prompt(stored.row).await?,
        None => None,
    };
    let prompt = prompt.ok_or_else(|| {
        FailureKind::Input.because("There is no interrupted turn. Send a message.")
    })?;
    let start = if is_at_reset { engine.limit_reset(&route.key).await? } else { Timestamp::now() };
    let request = TurnRequest {
        not_before: Some(start),
        ..forward(context, &route, resumption(&prompt).into())
    };
    Ok(Intent::Prompt(Box::new(request), route))
}

pub async fn steer(context: &Context, command: &Command, text: &str) -> Result<Intent, Failure> {
    let (route, instruction) = match words::flag(text) {
        Some(("session", rest)) => split_target(context, rest).await?,
        _ => (context.current().await?, text),
    };
    if instruction.is_empty() {
        return Err(command.misused("The instruction is missing."));
    }
    if context.engine().runs_in(Some(&route.key)).is_empty() {
        return Ok(Intent::prompt(context, route, instruction.into()));
    }
    // The command is answered at once; if the instruction must wait, it is a run of its own.
    let request = TurnRequest {
        run_id: RunId::random(),
        arrival: Arrival::Chat { channel: context.channel().into(), mode: Some(QueueMode::Steer) },
        attended: false,
        ..forward(context, &route, instruction.into())
    };
    Ok(Intent::Answer(Work::Steer(Box::new(request), route)))
}

pub async fn join_turn(context: &Context, request: TurnRequest, route: Route) -> Text {
    let name = context.describe(&route.key).await;
    let id = request.run_id.clone();
    let mut ended = None;
    if let Submission::Accepted(run) = context.engine().submit(request, route).await? {
        ended = run.into_run().queued().await;
    }
    match ended.as_ref().map(|outcome| &outcome.status) {
        Some(Status::Completed { reason: StopReason::Steered }) => {
            Ok(format!("Steered the running turn of {name}."))
        }
        Some(Status::Failed(failure)) => Err(failure.clone()),
        _ => Ok(format!(
            "The turn of {name} cannot take input in mid-turn, or answers elsewhere, so this is queued as run {id}."
        )),
    }
}

/// Labels may hold spaces, so the longest run of words that names a session is the target.
async fn split_target<'a>(context: &Context, text: &'a str) -> Result<(Route, &'a str), Failure> {
    let ends = std::iter::successors(words::first(text), |(_, rest)| words::first(rest));
    let rests: Vec<_> = ends.map(|(_, rest)| rest).take(MAX_LABEL_CHARS / 2).collect();
    for rest in rests.into_iter().rev() {
        // The start of a label could take in words of the instruction, so only a whole name counts here.
        let name = words::phrase(text.strip_suffix(rest).unwrap_or(text));
        if find_session(context.engine().store(), name).await.is_ok() {
            return Ok((context.target(name).await?, rest));
        }
    }
    let (name, rest) = words::first(text).ok_or_else(|| unresolved(""))?;
    Ok((context.target(name).await?, rest))
}
