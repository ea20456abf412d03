use std::process::ExitCode;

use clap::Subcommand;
use drover_domain::Failure;
use drover_engine::WorktreeReport;
use serde_json::json;

use crate::cli::Context;
use crate::output;

/// List, merge or prune the git worktrees of sessions
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  drover worktrees\n  drover worktrees merge claude-1a2b3c4d")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List them (the default)
    List,
    /// Merge a worktree's work into your branch, or change nothing
    Merge {
        /// Its name or branch, or its session
        target: String,
    },
    /// Remove those that no open session uses and that hold nothing unmerged
    Prune,
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let folders = context.system().folders(drover_app::open_store(&context.paths).await?);
    let reports = match &args.action {
        None | Some(Action::List) => folders.worktrees().await,
        Some(Action::Prune) => folders.prune_worktrees().await,
        Some(Action::Merge { target }) => {
            let message = folders.merge(target).await?;
            if args.json {
                output::json(&json!({ "ok": true, "message": message }))?;
            } else {
                output::text(&format!("{message}\n"))?;
            }
            return Ok(ExitCode::SUCCESS);
        }
    };
    let kept = folders.kept_files().await;
    if args.json {
        output::json(&json!({ "worktrees": reports, "kept": kept }))?;
        return Ok(ExitCode::SUCCESS);
    }
    if reports.is_empty() {
        output::note("There are no worktrees. `drover agent --worktree` gives a new session one.");
    } else if matches!(args.action, Some(Action::Prune)) {
        output::text(&reports.iter().map(fate).collect::<String>())?;
    } else {
        output::text(&table(&reports))?;
    }
    for it in kept.iter().filter(|it| reports.iter().all(|report| report.name != it.name)) {
        output::text(&format!("{} was removed earlier. {it}\n", it.name))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn fate(report: &WorktreeReport) -> String {
    match report {
        WorktreeReport { name, kept: Some(kept), .. } => format!("Removed {name}. {kept}\n"),
        WorktreeReport { name, removed: true, .. } => format!("Removed {name}.\n"),
        WorktreeReport { name, in_use: true, .. } => format!("Kept {name}: it is in use.\n"),
        WorktreeReport { name, .. } => {
            format!("Kept {name}: {}.\n", report.state().trim_end_matches('.'))
        }
    }
}

fn table(reports: &[WorktreeReport]) -> String {
    let header = ["NAME", "SESSION", "IN USE", "REPOSITORY", "PATH", "WORK"].map(str::to_owned);
    let row = |it: &WorktreeReport| {
        let in_use = if it.in_use { "yes" } else { "no" }.to_owned();
        let [repository, path] = [&it.repository, &it.path].map(|it| it.display().to_string());
        [it.name.clone(), it.session_key.clone(), in_use, repository, path, it.state()]
    };
    output::table([header].into_iter().chain(reports.iter().map(row)).map(Vec::from))
}
