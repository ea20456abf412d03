//! `drover cron`. It changes jobs in the database itself, and then tells a running gateway.

mod args;

use std::process::ExitCode;

use clap::Subcommand;
use drover_app::App;
use drover_domain::{
    CommandAnswer, Failure, FailureKind, JobEdit, JobReport, JobRun, JobRunState, RunId,
};
use drover_gateway::Running;
use drover_jobs::{Draft, Jobs, Maker, words};
use drover_protocol::methods::JobsReload;
use drover_protocol::{JobResponse, NoParams, OWN_RUNS};
use serde_json::json;

use self::args::JobFlags;
use crate::cli::Context;
use crate::endpoint::Overrides;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  drover cron add --name deps --cron \"0 7 * * 1-5\" --ship --message \"Update the dependencies\"
  drover cron add --name later --at 20m --message \"Run the slow tests\"
  drover cron runs deps";

/// Have agents work on a schedule
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List the jobs (the default)
    #[command(alias = "ls")]
    List {
        /// Disabled jobs are always listed
        #[arg(long, hide = true)]
        all: bool,
    },
    /// Make a job, and show its next three runs
    #[command(alias = "create")]
    Add(Box<JobFlags>),
    /// Change what the flags name, and keep the rest
    Edit {
        job: String,
        #[command(flatten)]
        flags: Box<JobFlags>,
    },
    /// Show one job
    #[command(alias = "get")]
    Show { job: String },
    /// Run a job now, outside its schedule
    Run {
        job: String,
        /// Wait for its end, and fail if the run does
        #[arg(long)]
        wait: bool,
    },
    /// List the runs of a job, or of all jobs, labels and webhooks
    Runs {
        job: Option<String>,
        /// The same as JOB
        #[arg(long, hide = true, conflicts_with = "job")]
        id: Option<String>,
        /// How many to list
        #[arg(long, default_value_t = 20)]
        limit: u32,
    },
    /// Have a disabled or paused job go on
    Enable { job: String },
    /// Keep a job from running on its schedule
    Disable { job: String },
    /// Remove a job. The sessions of its runs stay
    #[command(alias = "remove", alias = "delete")]
    Rm { job: String },
    /// Sum up the last 24 hours
    Digest,
}

struct Cron<'a> {
    context: &'a Context,
    jobs: &'a Jobs,
    json: bool,
}

pub async fn run(Args { action, json }: Args, context: Context) -> Result<ExitCode, Failure> {
    // Only a gateway knows the requests that wait.
    if matches!(action, Some(Action::Digest)) {
        return super::agent::command("/cron digest", json, context).await;
    }
    let work = async |app: &App| {
        let cron = Cron { context: &context, jobs: app.dispatcher.services().runner.jobs(), json };
        Box::pin(cron.carry_out(app, action)).await
    };
    context.with_app(work).await
}

impl Cron<'_> {
    async fn carry_out(&self, app: &App, action: Option<Action>) -> Result<ExitCode, Failure> {
        let jobs = self.jobs;
        let caller_dir = std::env::current_dir().and_then(|it| it.canonicalize()).ok();
        let folder =
            caller_dir.clone().filter(|it| app.engine.snapshot().workspaces.find(it).is_some());
        let maker = Maker { caller_dir, ..Maker::owner() };
        let switched = |enabled| JobEdit { enabled: Some(enabled), ..JobEdit::default() };
        match action {
            None | Some(Action::List { .. } | Action::Digest) => {
                self.list(&jobs.list(0, u32::MAX).await?)
            }
            Some(Action::Add(flags)) => {
                let mut edit = flags.into_edit()?;
                edit.project =
                    edit.project.or(folder.and_then(|it| it.into_os_string().into_string().ok()));
                self.changed("Added", jobs.add(&edit, maker).await?).await
            }
            Some(Action::Edit { job, flags }) => {
                self.changed("Changed", jobs.edit(&job, &flags.into_edit()?, &maker).await?).await
            }
            Some(Action::Enable { job }) => {
                self.changed("Enabled", jobs.edit(&job, &switched(true), &maker).await?).await
            }
            Some(Action::Disable { job }) => {
                self.changed("Disabled", jobs.edit(&job, &switched(false), &maker).await?).await
            }
            Some(Action::Show { job }) => {
                self.show("The job", Draft { job: jobs.find(&job).await?, notices: Vec::new() })
            }
            Some(Action::Run { job, wait }) => return self.run_now(&job, wait).await,
            Some(Action::Runs { job, id, limit }) => {
                self.runs(&jobs.runs(job.or(id).as_deref(), limit).await?)
            }
            Some(Action::Rm { job }) => {
                let name = jobs.remove(&job).await?.spec.name;
                tell_gateway(self.context).await;
                self.print(&json!({ "ok": true, "removed": name }), &format!("Removed “{name}”.\n"))
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }

    fn print(&self, document: &impl serde::Serialize, text: &str) -> Result<(), Failure> {
        if self.json { output::json(document) } else { output::text(text) }
    }

    async fn changed(&self, verb: &str, mut draft: Draft) -> Result<(), Failure> {
        if !tell_gateway(self.context).await && draft.job.due_at.is_some() {
            draft.notices.push(words::NO_GATEWAY.to_owned());
        }
        self.show(verb, draft)
    }

    fn show(&self, verb: &str, Draft { job, notices }: Draft) -> Result<(), Failure> {
        let job = self.jobs.report(&job);
        let details = CommandAnswer::from(words::details(&job));
        let text = format!("{verb} “{}”.\n{details}\nMessage: {}\n", job.name, job.message);
        let response = JobResponse { job, notices };
        self.print(&response, &text)?;
        response.notices.iter().for_each(|it| output::warn(it));
        Ok(())
    }

    fn list(&self, jobs: &[JobReport]) -> Result<(), Failure> {
        if jobs.is_empty() && !self.json {
            output::note("There are no jobs. `drover cron add --help` says how to make one.");
            return Ok(());
        }
        let row = |job: &JobReport| {
            let last = job.last_run.as_ref().map(|it| it.state.name()).unwrap_or_default();
            vec![job.name.clone(), words::outlook(job), last.to_owned(), job.when.clone()]
        };
        let header = ["NAME", "NEXT", "LAST", "WHEN"].map(str::to_owned).into();
        self.print(
            &json!({ "jobs": jobs }),
            &output::table([header].into_iter().chain(jobs.iter().map(row))),
        )?;
        if Running::find(&self.context.paths).is_none()
            && jobs.iter().any(|it| !it.next_runs.is_empty())
        {
            output::warn(words::NO_GATEWAY);
        }
        Ok(())
    }

    fn runs(&self, runs: &[JobRun]) -> Result<(), Failure> {
        if runs.is_empty() && !self.json {
            output::note("Nothing has run yet.");
            return Ok(());
        }
        let row = |run: &JobRun| {
            let unknown = if run.session_key.is_some() { "unknown" } else { "" };
            let cost = run.cost_usd.map_or(unknown.to_owned(), |it| it.to_string());
            vec![
                output::local(run.slot),
                run.name.clone(),
                run.state.name().to_owned(),
                cost,
                words::result(run, 120),
            ]
        };
        let header = ["SLOT", "JOB", "STATE", "COST", "RESULT"].map(str::to_owned).into();
        self.print(
            &json!({ "runs": runs }),
            &output::table([header].into_iter().chain(runs.iter().map(row))),
        )
    }

    async fn run_now(&self, job: &str, waits: bool) -> Result<ExitCode, Failure> {
        self.jobs.find(job).await?;
        if Running::find(&self.context.paths).is_none() {
            return Err(FailureKind::Gateway.because(words::NO_GATEWAY));
        }
        let mut run = self.jobs.run_now(job, &RunId::random()).await?;
        tell_gateway(self.context).await;
        if !waits {
            let text =
                format!("“{}” is beginning. `drover cron runs` shows how it ends.\n", run.name);
            return self.print(&run, &text).map(|()| ExitCode::SUCCESS);
        }
        output::note(&format!("Waiting for “{}”. It goes on if you stop waiting.", run.name));
        run = self.jobs.await_end(&run.run_id).await?;
        self.print(
            &run,
            &format!("{}: {}\n", run.state.name(), run.note.as_deref().unwrap_or_default()),
        )?;
        Ok(if run.state == JobRunState::Ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Returns whether one is running.
pub async fn tell_gateway(context: &Context) -> bool {
    if Running::find(&context.paths).is_none() {
        return false;
    }
    let told = async {
        let mut client = Overrides::connect_here(context, &[OWN_RUNS]).await?;
        Ok::<_, Failure>(client.call::<JobsReload>(&NoParams {}).await?)
    };
    if let Err(failure) = told.await {
        output::warn(&format!(
            "The gateway could not be told, and will see this within 15 minutes. {failure}"
        ));
    }
    true
}
