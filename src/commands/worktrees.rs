use std::process::ExitCode;

use clap::Subcommand;
use drover_domain::Failure;
use drover_engine::WorktreeReport;
use drover_workspace::MergeOrder;
use serde_json::json;

use super::agent;
use crate::cli::Context;
use crate::output;

/// List, merge, discard or prune the git worktrees of sessions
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
        /// The message of each commit that the merge makes
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "pr")]
        message: Option<String>,
        /// Make one commit of all the work
        #[arg(long)]
        squash: bool,
        /// Merge its pull request instead, and then remove it
        #[arg(long)]
        pr: bool,
        /// Do that although its checks have not all passed
        #[arg(long, requires = "pr")]
        force: bool,
    },
    /// Close a worktree's sessions and remove it; it can be restored for 14 days
    Discard {
        /// Its name or branch, or its session
        target: String,
    },
    /// Bring a discarded worktree back
    Restore { name: String },
    /// Remove those that no open session uses and that hold nothing unmerged
    Prune,
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let folders = context.system().folders(drover_app::open_store(&context.paths).await?);
    let reports = match &args.action {
        None | Some(Action::List) => folders.worktrees().await,
        Some(Action::Prune) => folders.prune_worktrees().await,
        Some(Action::Discard { target }) => {
            return agent::command(&format!("/discard “{target}”"), args.json, context).await;
        }
        Some(Action::Restore { name }) => {
            return agent::command(&format!("/restore “{name}”"), args.json, context).await;
        }
        Some(Action::Merge { target, squash, pr: true, force, .. }) => {
            let force = if *force { " --force" } else { "" };
            let squash = if *squash { " --squash" } else { "" };
            return agent::command(
                &format!("/merge “{target}” --pr{squash}{force}"),
                args.json,
                context,
            )
            .await;
        }
        Some(Action::Merge { target, message, squash, .. }) => {
            let order = MergeOrder {
                message: message.clone().filter(|it| !it.trim().is_empty()),
                squashes: *squash,
            };
            let message = folders.merge(&folders.find_worktree(target).await?, &order).await?;
            if args.json {
                output::json(&json!({ "ok": true, "message": message }))?;
            } else {
                output::text(&format!("{message}\n"))?;
            }
            return Ok(ExitCode::SUCCESS);
        }
    };
    let (kept, discarded) = (folders.kept_files().await, folders.discarded());
    if args.json {
        let discarded: Vec<_> = discarded
            .iter()
            .map(|it| json!({ "name": it.worktree.name, "until": it.until() }))
            .collect();
        output::json(&json!({ "worktrees": reports, "kept": kept, "discarded": discarded }))?;
        return Ok(ExitCode::SUCCESS);
    }
    if reports.is_empty() {
        output::note("There are no worktrees. `drover agent --worktree` gives a new session one.");
    } else if matches!(args.action, Some(Action::Prune)) {
        output::text(&reports.iter().map(fate).collect::<String>())?;
    } else {
        output::text(&table(&reports))?;
    }
    for it in &discarded {
        let (name, until) = (&it.worktree.name, it.until().strftime("%Y-%m-%d"));
        output::text(&format!(
            "{name} is discarded. `drover worktrees restore {name}` brings it back until {until}.\n"
        ))?;
    }
    let names =
        || reports.iter().map(|it| &it.name).chain(discarded.iter().map(|it| &it.worktree.name));
    for it in kept.iter().filter(|it| names().all(|name| *name != it.name)) {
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
