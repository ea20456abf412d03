//! `cron`. An owner confirms each change, and a job has no more rights than the turn that makes it.

use drover_delegation::ToolCaller;
use drover_domain::{
    Caller, CommandAnswer, Failure, Job, JobEdit, JobReport, PermissionProfile, ToolCall, Workplace,
};
use drover_jobs::{Draft, Jobs, Maker, words};
use drover_tools::{Plan, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

const LISTED: u32 = 50;
/// A chat's card shows no more, and nothing may be confirmed that was not shown.
const MAX_MESSAGE_CHARS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    action: Action,
    name: Option<String>,
    /// The prompt of each run, which has no memory of this conversation
    message: Option<String>,
    /// As "0 7 * * 1-5"; or give every, or at
    cron: Option<String>,
    /// As 2h
    every: Option<String>,
    /// Once, at an ISO time or after a delay such as 20m
    at: Option<String>,
    /// An IANA zone; the machine's unless given
    tz: Option<String>,
    /// Work in a worktree, and open a draft pull request
    ship: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Add,
    Remove,
    Enable,
    Disable,
}

pub async fn cron(params: Params, caller: ToolCaller) -> Result<Plan, ToolError> {
    let jobs = Jobs::new(caller.engine().clone());
    match params.action {
        Action::List => Ok(Plan::free("List the jobs", async move {
            Ok(jobs.list(0, LISTED).await?.iter().map(summary).collect::<Value>())
        })),
        // An editor may be set to allow all that it is asked.
        _ if caller.request.caller == Caller::Editor => {
            Err("A job cannot be confirmed from an editor. Tell the user to run `drover cron`."
                .into())
        }
        Action::Add => Box::pin(add(jobs, params, &caller)).await,
        action => {
            let job = jobs.find(params.name.as_deref().unwrap_or_default()).await?;
            Ok(change(jobs, &job, action))
        }
    }
}

async fn add(jobs: Jobs, params: Params, caller: &ToolCaller) -> Result<Plan, ToolError> {
    if params.message.as_ref().is_some_and(|it| it.chars().count() > MAX_MESSAGE_CHARS) {
        return Err(format!(
            "The owner must read the message, so keep it to {MAX_MESSAGE_CHARS} characters."
        )
        .into());
    }
    let (request, session) = (&caller.request, caller.session().await?.session);
    let workspaces = &caller.engine().snapshot().workspaces;
    // A turn in a worktree cannot write in the checkout, so neither can its job.
    let home =
        workspaces.worktree_at(&session.cwd).and_then(|_| workspaces.origin_of(&session.cwd));
    let apart = home.as_ref().map(|_| Workplace::Worktree);
    let edit = JobEdit {
        name: params.name,
        message: params.message,
        cron: params.cron,
        every: params.every,
        at: params.at,
        tz: params.tz,
        workplace: if params.ship == Some(true) { Some(Workplace::Draft) } else { apart },
        model: request.model.clone().or_else(|| session.settings.model.clone()),
        ..JobEdit::default()
    };
    let own: PermissionProfile = request.profile(caller.config(), &session);
    let switched = session.settings.harness.as_ref().and_then(|it| it.as_str().parse().ok());
    let maker = Maker {
        sender: request.sender.clone(),
        caller_dir: None,
        agent: switched.or(Some(session.agent.clone())),
        chat: request.reply_to.clone().filter(|it| it.origin().is_some()),
        ceiling: Some(own.max(caller.turn_tools.toolbox.permissions)),
        needs_sandbox: session.settings.sandbox
            || caller.config().confinement(&session.key, &session.agent).is_some(),
        folder: Some(home.unwrap_or(session.cwd)),
    };
    let Draft { job, notices } = jobs.draft(&edit, maker).await?;
    if jobs.find(&job.spec.name).await.is_ok() {
        return Err("A job has that name already. Choose another, or remove that one first.".into());
    }
    let report = jobs.report(&job);
    let call = shown("Add", &report);
    let saving = async move {
        jobs.save(job).await?;
        Ok(json!({ "added": summary(&report), "notices": notices }))
    };
    Ok(Plan::new(call, saving).confirmed(CONFIRMATION.to_owned()))
}

const CONFIRMATION: &str = "A job runs with nobody there.";

fn change(jobs: Jobs, job: &Job, action: Action) -> Plan {
    let (report, id) = (jobs.report(job), job.id.to_string());
    let verb = match action {
        Action::Remove => "Remove",
        Action::Enable => "Enable",
        _ => "Disable",
    };
    let changing = async move {
        let job = match action {
            Action::Remove => jobs.remove(&id).await,
            _ => jobs.set_enabled(&id, action == Action::Enable).await,
        };
        job.map(|it| json!({ "done": verb, "name": it.spec.name })).map_err(|it: Failure| it.into())
    };
    Plan::new(shown(verb, &report), changing).confirmed(CONFIRMATION.to_owned())
}

/// Every front end shows a call's command whole, so the job's details stand there.
fn shown(verb: &str, report: &JobReport) -> ToolCall {
    let details = format!("{}\n\n{}", CommandAnswer::from(words::details(report)), report.message);
    let title = format!("{verb} the job “{}”", report.name);
    ToolCall { title, command: Some(details), input: json!({}), ..ToolCall::default() }
}

fn summary(report: &JobReport) -> Value {
    let JobReport { name, state, when, next_runs, last_run, .. } = report;
    json!({ "name": name, "state": state, "when": when, "nextRuns": next_runs, "lastRun": last_run.as_ref().map(|it| it.state) })
}
