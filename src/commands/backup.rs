//! `drover backup` and `drover restore`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Subcommand;
use drover_backup::Restored;
use drover_config::expand_home;
use drover_domain::{Failure, FailureKind};
use drover_gateway::Running;
use serde_json::json;

use crate::cli::Context;
use crate::output;

/// Beyond the gateway's time to drain.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// Save the sessions, the config and the keys to one file
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  drover backup\n  drover backup --output ~/drover.tar.gz")]
pub struct Args {
    #[command(subcommand)]
    _action: Option<Action>,
    /// A new file, or a folder for one [default: backups in the state folder]
    #[arg(long, short, global = true, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Make a backup (the default)
    Create,
}

/// Go back to a backup. A running gateway finishes its turns and starts again
#[derive(clap::Args)]
pub struct RestoreArgs {
    /// What `drover backup` wrote
    file: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

pub async fn create(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let paths = &context.paths;
    let store = drover_app::open_store(&context.paths).await?;
    let name = jiff::Timestamp::now().strftime("drover-%Y%m%dT%H%M%S%.3fZ.tar.gz").to_string();
    let file = match args.output.as_deref().map(absolute).transpose()? {
        Some(folder) if folder.is_dir() => folder.join(name),
        Some(file) => file,
        None => paths.backups().join(name),
    };
    for link in drover_backup::create(&store, paths, &file).await? {
        output::warn(&format!(
            "{} is a link. What it leads to is not in the backup.",
            link.display()
        ));
    }
    if !context.config.path().starts_with(paths.state()) {
        output::warn("The config is outside the state folder, and so not in the backup.");
    }
    output::note("The backup holds your tokens and keys. Keep it private.");
    let file = file.to_string_lossy();
    if args.json {
        output::json(&json!({ "path": file }))
    } else {
        output::text(&format!("{file}\n"))
    }
    .map(|()| ExitCode::SUCCESS)
}

pub async fn restore(args: RestoreArgs, context: Context) -> Result<ExitCode, Failure> {
    // A broken config may be the very reason for this.
    let drain = context.config.load().map(|it| it.config).unwrap_or_default().gateway.drain_seconds;
    if Running::find(&context.paths).is_some() {
        output::note(&format!(
            "The gateway gets {drain} s to finish its turns, and then starts again."
        ));
    }
    let timeout = STOP_TIMEOUT + Duration::from_secs(drain.into());
    let Restored { earlier, pairings } =
        drover_backup::restore(&context.paths, &absolute(&args.file)?, timeout).await?;
    if pairings > 0 {
        output::warn("Those who were paired then are let in again. Check `drover pairing list`.");
    }
    let earlier = earlier.to_string_lossy();
    if args.json {
        output::json(&json!({ "ok": true, "earlier": earlier }))
    } else {
        output::text(&format!("Restored. What it replaced is in {earlier}.\n"))
    }
    .map(|()| ExitCode::SUCCESS)
}

fn absolute(path: &Path) -> Result<PathBuf, Failure> {
    std::path::absolute(expand_home(path)).map_err(|error| {
        FailureKind::Usage.because(format!("{} is no path: {error}.", path.display()))
    })
}
