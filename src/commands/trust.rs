//! `drover trust`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueHint;
use drover_config::expand_home;
use drover_domain::{Failure, FailureKind, Trust};
use drover_store::TrustDecision;
use serde_json::{Value, json};

use crate::cli::Context;
use crate::output;

/// Let a folder's own hooks, MCP servers, plugins and allow rules take effect
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover trust\n  drover trust ~/code/shop --revoke\n  drover trust --list"
)]
pub struct Args {
    /// It covers the folders below it, but no other repository [default: this repository]
    #[arg(value_hint = ValueHint::DirPath)]
    folder: Option<PathBuf>,
    /// Leave them out again, even if the agent's own program trusts the folder
    #[arg(long)]
    revoke: bool,
    /// List what has been decided, and change nothing
    #[arg(long, conflicts_with_all = ["folder", "revoke"])]
    list: bool,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let folders = context.system().folders(drover_app::open_store(&context.paths).await?);
    if args.list {
        return list(&folders.trust_decisions().await?, args.json).map(|()| ExitCode::SUCCESS);
    }
    let named = expand_home(args.folder.as_deref().unwrap_or(".".as_ref()));
    let folder = match named.canonicalize().and_then(|it| it.read_dir().map(|_| it)) {
        Ok(here) if args.folder.is_none() => folders.trust_scope(&here),
        Ok(folder) => folder,
        // A new clone in the place of a deleted one would inherit its trust.
        Err(_) if args.revoke && named.is_absolute() && !named.exists() => {
            named.components().collect()
        }
        Err(error) => {
            let message = format!(
                "Cannot decide on {}: {error}. Name a folder that exists.",
                named.display()
            );
            return Err(FailureKind::Input.because(message));
        }
    };
    let trust = if args.revoke { Trust::Untrusted } else { Trust::Trusted };
    folders.decide_trust(&folder, trust, "the terminal").await?;
    if args.json {
        let folder = folder.to_string_lossy();
        output::json(&json!({ "ok": true, "folder": folder, "trusted": !args.revoke }))?;
    } else {
        output::text(&format!("{}\n", trust.confirmation(&folder)))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn list(decisions: &[TrustDecision], as_json: bool) -> Result<(), Failure> {
    if as_json {
        let row = |TrustDecision { folder, trust, by, at }: &TrustDecision| {
            let trusted = *trust == Trust::Trusted;
            let at = at.as_millisecond();
            json!({ "folder": folder, "trusted": trusted, "by": by, "at": at })
        };
        return output::json(&json!({ "folders": decisions.iter().map(row).collect::<Value>() }));
    } else if decisions.is_empty() {
        output::note("Nothing has been decided yet. `drover trust` trusts this repository.");
        return Ok(());
    }
    let header = ["FOLDER", "TRUSTED", "BY", "SINCE"].map(str::to_owned);
    let row = |TrustDecision { folder, trust, by, at }: &TrustDecision| {
        let trusted = if *trust == Trust::Trusted { "yes" } else { "no" };
        [folder.display().to_string(), trusted.to_owned(), by.clone(), output::local(*at)]
    };
    output::text(&output::table(
        [header].into_iter().chain(decisions.iter().map(row)).map(Vec::from),
    ))
}
