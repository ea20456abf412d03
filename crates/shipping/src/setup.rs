//! The scripts that begin and end a worktree's use.

use std::time::Duration;

use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind, Notice, escape};
use drover_engine::StepContext;

use crate::runner::{Launch, Ran, Runner, span};
use crate::scripts::{Script, Scripts};
use crate::steps::scripts;
use crate::work::Work;

/// Whoever closes the session waits for it.
const TEARDOWN_TIMEOUT: Duration = Duration::from_mins(1);

/// Runs the set-up, unless that very command has run here. One that fails is not tried again by
/// itself: the agent may well mend it, so this returns a report for the agent.
pub async fn ensure(runner: &Runner, context: &StepContext<'_>) -> Result<Option<String>, Failure> {
    let StepContext { store, worktree, progress, .. } = context;
    let (work, scripts) = (Work::of(store, worktree).await?, scripts(context).await?);
    let command = scripts.setup.as_ref().map(|it| it.command.clone()).unwrap_or_default();
    if work.setup.as_ref() == Some(&command) {
        return Ok(None);
    }
    work.notices.into_iter().for_each(|it| progress(it));
    let mut report = None;
    match (&scripts.setup, scripts.warning) {
        (Some(script), _) => report = run(runner, context, script).await?,
        (None, Some(warning)) => progress(Notice::warning(warning)),
        (None, None) => suggestion(context).into_iter().for_each(|it| progress(it)),
    }
    Work::edit(store, worktree, |work| (work.setup, work.notices) = (Some(command), Vec::new()))
        .await?;
    Ok(report)
}

async fn run(
    runner: &Runner,
    context: &StepContext<'_>,
    script: &Script,
) -> Result<Option<String>, Failure> {
    let (progress, command) = (&context.progress, shown(script));
    progress(Notice::info(format!("Setting up: {command}")));
    let ran = match runner.run(context, Launch::of("The set-up", script, context)).await {
        Err(refusal) if refusal.kind == FailureKind::Policy => {
            progress(Notice::warning(refusal.message));
            return Ok(None);
        }
        ran => ran?,
    };
    let Some(problem) = &ran.problem else {
        progress(Notice::info(format!("Set up in {}.", span(ran.took))));
        return Ok(None);
    };
    let next = "The agent is told, and goes on. /scripts setup <command> has it run again.";
    progress(Notice::warning(format!("The set-up, {command}, {problem}. {next}{}", details(&ran))));
    Ok(Some(format!(
        "[This worktree's set-up, `{}`, {problem}. {}",
        script.command,
        ran.for_agent()
    )))
}

fn suggestion(context: &StepContext<'_>) -> Option<Notice> {
    let (file, setup, _) = Scripts::usual_in(&context.session.cwd)?;
    Some(Notice::warning(format!(
        "This project has no set-up, so its worktrees begin with nothing installed. It has {file}, so this may fit: /scripts setup {setup}"
    )))
}

pub async fn tear_down(runner: &Runner, context: &StepContext<'_>) -> Result<(), Failure> {
    let StepContext { store, worktree, .. } = context;
    let Some(script) = scripts(context).await?.teardown else { return Ok(()) };
    if Work::of(store, worktree).await?.setup.is_none() {
        return Ok(());
    }
    let launch = Launch::of("The teardown", &script, context);
    let ran = runner
        .run(context, Launch { timeout: TEARDOWN_TIMEOUT.min(launch.timeout), ..launch })
        .await?;
    if let Some(problem) = &ran.problem {
        (context.progress)(Notice::warning(format!(
            "The teardown, {}, {problem}.{}",
            shown(&script),
            details(&ran)
        )));
    }
    Work::forget_setup(store, worktree).await
}

pub fn shown(script: &Script) -> String {
    format!("`{}`", escape::line(&excerpt(script.command.trim(), 100)))
}

fn details(ran: &Ran) -> String {
    let lines = [ran.last_lines()].into_iter().chain(ran.blocked.iter().cloned());
    lines.filter(|it| !it.is_empty()).flat_map(|it| ["\n".to_owned(), it]).collect()
}
