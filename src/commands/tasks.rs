//! `drover tasks`: the work that agents have handed to other sessions.

use std::process::ExitCode;

use clap::Subcommand;
use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind, Task, TaskStatus};
use drover_store::{Store, TaskQuery};
use serde_json::json;

use crate::cli::Context;
use crate::output::{self, Format};

/// List, show and cancel the work that agents have delegated
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover tasks\n  drover tasks show 3fa85f645717\n  drover tasks cancel 3fa85f645717"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// List only the tasks of this runtime
    #[arg(long, global = true, value_parser = ["subagent", "acp"])]
    runtime: Option<String>,
    /// List only the tasks in this state
    #[arg(long, global = true, value_parser = ["queued", "running", "succeeded", "failed", "timed_out", "cancelled", "lost"])]
    status: Option<String>,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List those of the last week, the newest first (the default)
    List,
    /// Show one with its result
    Show {
        /// Its id, its run's id or its session's key
        task: String,
    },
    /// Stop one; its parent is told
    Cancel { task: String },
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let store = drover_app::open_store(&context.paths).await?;
    let format = Format::json_if(args.json);
    match args.action.unwrap_or(Action::List) {
        Action::List => {
            let mut tasks = store.tasks(TaskQuery::default()).await?;
            let fits = |wanted: &Option<String>, name| wanted.as_ref().is_none_or(|it| it == name);
            tasks.retain(|it| {
                fits(&args.runtime, it.spec.runtime.name()) && fits(&args.status, it.status.name())
            });
            list(&tasks, format)
        }
        Action::Show { task } => show(&find(&store, &task).await?, format),
        Action::Cancel { task } => {
            let found = find(&store, &task).await?;
            if found.status == TaskStatus::Queued {
                // It may be waiting for a gateway, which would start it before it looks at its tasks.
                store.withdraw(&found.spec.run_id).await?;
            }
            if !store.cancel_task(&found.spec.id).await? && !found.status.is_open() {
                return Err(FailureKind::Input.because(format!(
                    "The task {} has already ended: {}.",
                    found.spec.id,
                    found.status.name()
                )));
            }
            show(&find(&store, &task).await?, format)
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

async fn find(store: &Store, name: &str) -> Result<Task, Failure> {
    store.task(name).await?.ok_or_else(|| {
        FailureKind::Input.because(format!(
            "There is no task {:?}. `drover tasks` lists them.",
            excerpt(name, 80)
        ))
    })
}

fn list(tasks: &[Task], format: Format) -> Result<(), Failure> {
    if format == Format::Json {
        return output::json(&json!({ "count": tasks.len(), "tasks": tasks }));
    } else if tasks.is_empty() {
        output::note("There are no tasks.");
        return Ok(());
    }
    let header = ["ID", "STATUS", "RUNTIME", "AGENT", "CREATED", "TASK"].map(str::to_owned).into();
    let row = |Task { spec, status, created_at, .. }: &Task| {
        vec![
            spec.id.to_string(),
            status.name().into(),
            spec.runtime.name().into(),
            spec.agent_id.to_string(),
            output::local(*created_at),
            spec.title(),
        ]
    };
    output::text(&output::table([header].into_iter().chain(tasks.iter().map(row))))
}

fn show(task: &Task, format: Format) -> Result<(), Failure> {
    if format == Format::Json {
        return output::json(task);
    }
    let Task { spec, status, result, .. } = task;
    let result = result.as_ref().map(|text| format!("\n{text}\n")).unwrap_or_default();
    output::text(&format!(
        "Task: {}\nStatus: {}\nParent: {}\nSession: {}\nAsked: {}\n{result}",
        spec.id,
        status.name(),
        spec.parent,
        spec.child,
        spec.task
    ))
}
