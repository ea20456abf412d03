//! `/cron` and `/spend`.

use drover_doctor::Status;
use drover_domain::text::excerpt;
use drover_domain::{
    AnswerBlock, CommandAnswer, Failure, FailureKind, Grouping, JobEdit, JobReport, JobState,
    Workplace,
};
use drover_engine::Role;
use drover_jobs::{Draft, Jobs, Maker, words as job_words};
use drover_usage::Since;

use super::{Answer, task};
use crate::context::Context;
use crate::table::Command;
use crate::words;

const LISTED: u32 = 20;
const WITH_BUTTONS: usize = 4;
const SHOWN_RUNS: u32 = 10;
const EXAMPLE: &str = "/cron add --name deps --cron \"0 7 * * 1-5\" --ship Update the dependencies";

pub async fn cron(context: &Context, command: &Command, text: &str) -> Answer {
    let jobs = context.services.runner.jobs();
    let (action, rest) = words::first(text).unwrap_or(("list", ""));
    let name = words::phrase(rest);
    match action.to_lowercase().trim_end_matches('.') {
        "list" => list(jobs).await,
        "add" => {
            let draft = jobs.add(&parse(command, rest)?, Box::pin(maker(context)).await?).await?;
            Ok(described(context, "Added", draft))
        }
        "edit" => {
            let (name, flags) = words::until_flag(rest);
            let draft =
                jobs.edit(name, &parse(command, flags)?, &Box::pin(maker(context)).await?).await?;
            Ok(described(context, "Changed", draft))
        }
        "runs" => runs(jobs, Some(name).filter(|it| !it.is_empty())).await,
        "digest" => jobs.digest().await,
        "leaving" => Box::pin(leaving(context)).await,
        "show" | "run" | "enable" | "disable" | "rm" | "remove" if name.is_empty() => {
            Err(command.misused("Name the job; /cron lists them."))
        }
        "show" => Ok(described(
            context,
            "The job",
            Draft { job: jobs.find(name).await?, notices: Vec::new() },
        )),
        "run" if context.engine().owner().role != Role::Gateway => {
            Err(FailureKind::Gateway.because(job_words::NO_GATEWAY))
        }
        "run" => Ok(format!(
            "“{}” is beginning.",
            jobs.run_now(name, &context.request.run_id).await?.name
        )
        .into()),
        switch @ ("enable" | "disable") => {
            let report = jobs.report(&jobs.set_enabled(name, switch == "enable").await?);
            Ok(match report.state {
                JobState::Enabled => format!(
                    "“{}” is enabled. Its next run: {}.",
                    report.name,
                    job_words::outlook(&report)
                ),
                _ => format!(
                    "“{}” is disabled. /cron enable {} has it go on.",
                    report.name, report.id
                ),
            }
            .into())
        }
        "rm" | "remove" => Ok(format!("Removed “{}”.", jobs.remove(name).await?.spec.name).into()),
        other => Err(command.misused(&format!("There is no /cron {}.", excerpt(other, 40)))),
    }
}

/// The flags come first, so that the message can hold anything.
fn parse(command: &Command, text: &str) -> Result<JobEdit, Failure> {
    let (mut edit, mut rest) = (JobEdit::default(), text);
    while let Some((name, after)) = words::flag(rest) {
        let (value, beyond) = words::first(after).unwrap_or_default();
        let (name, given) = (name.to_lowercase(), Some(value.to_owned()));
        let unfit = |why: String| command.misused(&format!("Cannot read --{name}: {why}."));
        rest = beyond;
        match name.as_str() {
            "name" => edit.name = given,
            "at" => edit.at = given,
            "every" => edit.every = given,
            "cron" => (edit.cron, rest) = expression(after),
            "tz" => edit.tz = given,
            "project" => edit.project = given,
            "model" => edit.model = given,
            "thinking" => edit.thinking = given,
            "agent" => edit.agent = Some(value.parse().map_err(|it| unfit(format!("{it}")))?),
            "permissions" => {
                edit.permissions = Some(value.parse().map_err(|it| unfit(format!("{it}")))?);
            }
            "worktree" => {
                (edit.workplace, rest) = (edit.workplace.or(Some(Workplace::Worktree)), after);
            }
            "no-worktree" => (edit.workplace, rest) = (Some(Workplace::Folder), after),
            "ship" => (edit.workplace, rest) = (Some(Workplace::Draft), after),
            "message" => {
                return Ok(JobEdit { message: Some(words::phrase(after).to_owned()), ..edit });
            }
            _ => return Err(command.misused(&format!("Cannot read --{}.", excerpt(&name, 40)))),
        }
    }
    Ok(JobEdit {
        message: Some(words::phrase(rest).to_owned()).filter(|it| !it.is_empty()),
        ..edit
    })
}

/// One that is not in quotes is five words, unless it is a nickname such as `@daily`.
fn expression(text: &str) -> (Option<String>, &str) {
    let all = std::iter::successors(words::first(text), |(_, rest)| words::first(rest));
    let is_whole = words::first(text).is_some_and(|(it, _)| it.contains([' ', '@']));
    let fields: Vec<_> = all.take(if is_whole { 1 } else { 5 }).collect();
    let expr = fields.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(" ");
    (Some(expr), fields.last().map_or("", |(_, rest)| rest))
}

/// A job that is made in a conversation takes its project and its agent, and answers in its chat.
async fn maker(context: &Context) -> Result<Maker, Failure> {
    let (request, here) = (&context.request, context.stored_current().await?.map(|it| it.session));
    let folder = task::folder(context, None, here.as_ref()).await?;
    let agent = match &folder {
        Some(folder) => task::usual_agent(context, folder, here.as_ref()).await?,
        None => context.home.agent.clone(),
    };
    Ok(Maker {
        sender: request.sender.clone(),
        caller_dir: request.caller_dir.clone(),
        folder,
        agent: Some(agent),
        chat: request.reply_to.clone().filter(|it| it.origin().is_some()),
        ceiling: task::stricter_choice(here.as_ref()),
        needs_sandbox: task::needs_sandbox(context, here.as_ref()),
    })
}

fn described(context: &Context, verb: &str, Draft { job, notices }: Draft) -> CommandAnswer {
    let report = context.services.runner.jobs().report(&job);
    let is_unserved = context.engine().owner().role != Role::Gateway;
    let notices = notices.into_iter().chain(is_unserved.then(|| job_words::NO_GATEWAY.to_owned()));
    let answer = CommandAnswer::from(format!("{verb} “{}”.", report.name))
        .with_block(job_words::details(&report))
        .with_block(AnswerBlock::fields([(
            "Message",
            Some(excerpt(&report.message, 300).into_owned()),
        )]));
    with_buttons(notices.fold(answer, CommandAnswer::with_text), &report, "")
}

fn with_buttons(
    answer: CommandAnswer,
    JobReport { id, state, .. }: &JobReport,
    name: &str,
) -> CommandAnswer {
    let switch = if *state == JobState::Enabled { "Disable" } else { "Enable" };
    ["Run", switch].into_iter().fold(answer, |answer, verb| {
        answer.with_action(
            format!("{verb} {name}").trim_end(),
            format!("/cron {} {id}", verb.to_lowercase()),
        )
    })
}

async fn list(jobs: &Jobs) -> Answer {
    let reports = jobs.list(0, LISTED + 1).await?;
    if reports.is_empty() {
        return Ok(format!("There are no jobs. One is made like this:\n{EXAMPLE}").into());
    }
    let mut answer = CommandAnswer::default();
    for (index, report) in reports.iter().enumerate().take(LISTED as usize) {
        let last = report
            .last_run
            .as_ref()
            .map(|it| format!(" · last {}", it.state.name()))
            .unwrap_or_default();
        answer = answer.with_text(format!(
            "{}: {} · {}{last}",
            report.name,
            report.when,
            job_words::outlook(report)
        ));
        if index < WITH_BUTTONS {
            answer = with_buttons(answer, report, &report.name);
        }
    }
    if reports.len() > LISTED as usize {
        answer = answer.with_text("There are more, which `drover cron list` shows.");
    }
    Ok(answer.with_text(
        "/cron show, run, runs, edit, enable, disable and rm each take one of these names.",
    ))
}

async fn runs(jobs: &Jobs, name: Option<&str>) -> Answer {
    let lines: Vec<_> =
        jobs.runs(name, SHOWN_RUNS).await?.iter().map(job_words::run_line).collect();
    Ok(if lines.is_empty() { "Nothing has run yet.".to_owned() } else { lines.join("\n") }.into())
}

async fn leaving(context: &Context) -> Answer {
    let report = context.services.examine_leaving().await?;
    let is_fine = report.checks.iter().all(|it| it.status == Status::Ok);
    let verdict = match (report.ok, is_fine) {
        (false, _) => "Something would stop the work.",
        (true, false) => "The work can run, but look at the warnings.",
        (true, true) => "You can leave.",
    };
    let lines = report.checks.iter().map(ToString::to_string).chain([verdict.to_owned()]);
    Ok(lines.collect::<Vec<_>>().join("\n").into())
}

pub async fn spend(context: &Context, command: &Command, text: &str) -> Answer {
    let (mut by, mut since) = (Grouping::default(), Since::default());
    let is_filler =
        |word: &&str| ["by", "since"].contains(&word.trim_start_matches(['-', '—', '–']));
    for word in text.to_lowercase().split_whitespace().filter(|it| !is_filler(it)) {
        match word.parse() {
            Ok(grouping) => by = grouping,
            Err(_) => {
                since = word
                    .trim_end_matches('.')
                    .parse()
                    .map_err(|it: Failure| command.misused(&it.message))?;
            }
        }
    }
    let engine = context.engine();
    Ok(drover_usage::to_answer(
        &drover_usage::report(engine.store(), &engine.snapshot().config, since, by).await?,
    ))
}
