//! `drover usage`.

use std::process::ExitCode;

use drover_domain::{Failure, Grouping};
use drover_usage::Since;

use crate::cli::Context;
use crate::output;

/// Show the tokens and the money that turns have used
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  drover usage\n  drover usage --since 30d --by project")]
pub struct Args {
    /// How far back: a length such as 30d, a date, or today
    #[arg(long, value_name = "WHEN", default_value = "7d")]
    since: Since,
    /// What to sum up by: day, project, agent or job
    #[arg(long, value_name = "WHAT", default_value = "day")]
    by: Grouping,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

pub async fn run(Args { since, by, json }: Args, context: Context) -> Result<ExitCode, Failure> {
    let (store, config) =
        (drover_app::open_store(&context.paths).await?, context.config.load()?.config);
    let report = drover_usage::report(&store, &config, since, by).await?;
    if json {
        return output::json(&report).map(|()| ExitCode::SUCCESS);
    }
    let header = [&by.name().to_uppercase(), "TURNS", "TOKENS", "COST"].map(str::to_owned);
    let table =
        output::table([header].into_iter().chain(drover_usage::table(&report)).map(Vec::from));
    let notes: String = drover_usage::footnotes(&report).iter().flat_map(|it| [it, "\n"]).collect();
    let gap = if notes.is_empty() { "" } else { "\n" };
    output::text(&format!("Since {}\n{table}{gap}{notes}", report.since))
        .map(|()| ExitCode::SUCCESS)
}
