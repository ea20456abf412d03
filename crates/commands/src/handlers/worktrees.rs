//! Listing, keeping, discarding and restoring worktrees, and finding the one that a command means.

use drover_domain::{CommandAnswer, Failure, FailureKind, Session, escape};
use drover_engine::WorktreeReport;
use drover_shipping::Work;
use drover_workspace::Worktree;

use super::Answer;
use super::placement::Placement;
use crate::context::Context;
use crate::table::Command;
use crate::words;

const LISTED: usize = 20;
const WITH_BUTTONS: usize = 4;

/// By its own name or its session's. With no name it is the one in which the conversation works.
pub async fn named(context: &Context, text: &str) -> Result<Worktree, Failure> {
    let (name, engine) = (words::phrase(text), context.engine());
    if name.is_empty() {
        let found = engine.folders().find_worktree(&context.current_key().to_string()).await;
        return found.map_err(|_| {
            FailureKind::Input.because(
                "This session has no worktree. /task <prompt> begins one that has, and /worktrees lists those that you can name.",
            )
        });
    }
    let unknown = match engine.folders().find_worktree(name).await {
        Err(unknown) => unknown,
        found => return found,
    };
    let stored = context.find(name).await.ok();
    stored.and_then(|it| engine.snapshot().workspaces.worktree_at(&it.session.cwd)).ok_or(unknown)
}

pub async fn with_session(context: &Context, text: &str) -> Result<(Worktree, Session), Failure> {
    let worktree = named(context, text).await?;
    let session = context.services.shipping.session_in(&worktree).await?.ok_or_else(|| {
        let Worktree { name, path, .. } = &worktree;
        FailureKind::Input.because(format!(
            "No session is open in {name}. /project {} begins one.",
            path.display()
        ))
    })?;
    Ok((worktree, session))
}

pub async fn list(context: &Context) -> Answer {
    let (engine, workspaces) = (context.engine(), &context.engine().snapshot().workspaces);
    let (reports, discarded) = (engine.folders().worktrees().await, workspaces.discarded());
    if reports.is_empty() && discarded.is_empty() {
        return Ok("There are no worktrees. /task <prompt> begins one.".to_owned().into());
    }
    let mut answer = CommandAnswer::default();
    for (index, report) in reports.iter().enumerate().take(LISTED) {
        let (name, work) = (&report.name, engine.store().work::<Work>(&report.name).await?);
        answer = answer.with_text(line(context, report, &work));
        if index < WITH_BUTTONS {
            answer = match work.pull_url() {
                Some(_) => {
                    answer.with_action(format!("Merge {name}"), format!("/merge {name} --pr"))
                }
                None => answer.with_action(format!("Ship {name}"), format!("/ship {name}")),
            };
            answer = answer.with_action(format!("Discard {name}"), format!("/discard {name}"));
        }
    }
    if let more @ 1.. = reports.len().saturating_sub(LISTED) {
        answer = answer.with_text(format!("And {more} more, which `drover worktrees` lists."));
    }
    for gone in discarded.iter().rev().take(LISTED) {
        let (name, until) = (&gone.worktree.name, gone.until().strftime("%Y-%m-%d"));
        answer = answer.with_text(format!(
            "{name} is discarded. /restore {name} brings it back until {until}."
        ));
    }
    Ok(answer.with_text("/check, /ship, /merge and /discard each take one of these names."))
}

fn line(context: &Context, report: &WorktreeReport, work: &Work) -> String {
    let project = report.repository.file_name().unwrap_or_default().to_string_lossy();
    let key = report.session_key.parse().ok();
    let is_at_work = key.is_some_and(|key| !context.engine().runs_in(Some(&key)).is_empty());
    let check = work.has_passed().map(|it| if it { "check passed" } else { "check failed" });
    let facts = [
        Some(&*escape::line(&project)),
        is_at_work.then_some("at work").or(check),
        Some(&report.state()),
        work.pull_url(),
    ]
    .into_iter()
    .flatten()
    .collect::<Vec<_>>()
    .join(" · ");
    format!("{}: {facts}", report.name)
}

pub async fn keep(context: &Context, text: &str) -> Answer {
    let (worktree, shipping) = (named(context, text).await?, &context.services.shipping);
    let discarded = drover_domain::text::list(shipping.keep_winner(&worktree).await?);
    if let Some(session) = shipping.session_in(&worktree).await?
        && context.origin.is_some()
        && !context.is_in_group()
        && let Ok(placement) = Placement::choose(context, Some(true), None)
    {
        placement.bind(context, &session.key, "").await?;
    }
    let name = &worktree.name;
    let text = format!(
        "Kept {name}, and discarded {discarded}. /ship {name} ships it, and /merge {name} merges it here."
    );
    Ok(CommandAnswer::from(text)
        .with_action("Ship", format!("/ship {name}"))
        .with_action("Merge here", format!("/merge {name} --local")))
}

pub async fn discard(context: &Context, text: &str) -> Answer {
    context.services.shipping.discard(&named(context, text).await?).await
}

pub async fn restore(context: &Context, command: &Command, text: &str) -> Answer {
    if text.is_empty() {
        return Err(command.misused("Name one; /worktrees lists them."));
    }
    let (Worktree { name, path, .. }, warnings) =
        context.services.shipping.restore(words::phrase(text)).await?;
    let enter = format!("/project {}", path.display());
    let answer = CommandAnswer::from(format!("Restored {name}. To work in it, send {enter}"));
    Ok(warnings.into_iter().fold(answer, CommandAnswer::with_text).with_action("Work in it", enter))
}
