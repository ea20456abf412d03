//! `drover devices`.

use std::process::ExitCode;

use clap::Subcommand;
use drover_domain::Failure;
use drover_domain::text::list;
use drover_gateway::Devices;
use drover_protocol::{DeviceRow, DevicesListResponse};
use jiff::Timestamp;
use serde_json::json;

use crate::cli::Context;
use crate::output::{self, Format};

/// List the browsers that are logged in to the page, or log one out
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  drover devices\n  drover devices revoke iphone")]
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
    /// Log one out at once, with any that it has added
    Revoke {
        /// Its name, or a start of that which fits no other
        name: String,
    },
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode, Failure> {
    let devices = Devices::of(&context.paths);
    if let Some(Action::Revoke { name }) = &args.action {
        let names = devices.revoke(name)?;
        for (index, name) in names.iter().enumerate() {
            let why = if index == 0 { "" } else { ", since it came in by that one's link" };
            output::note(&format!("{name} is logged out{why}."));
        }
        Format::json_if(args.json).document(&json!({ "ok": true, "revoked": names }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let devices = devices.rows(&context.with_token(context.config.load()?.config)?)?;
    if args.json {
        output::json(&DevicesListResponse { devices })?;
    } else if devices.is_empty() {
        output::note("No device is logged in. `drover dashboard --phone` gives a link for one.");
    } else {
        let header = ["NAME", "TOKEN", "SCOPES", "LOGGED IN", "LAST SEEN"].map(str::to_owned);
        output::text(&output::table(
            [header.into()].into_iter().chain(devices.into_iter().map(row)),
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn row(DeviceRow { name, token, scopes, created_at, seen_at }: DeviceRow) -> Vec<String> {
    let time = |ms| Timestamp::from_millisecond(ms).map(output::local).unwrap_or_default();
    let scopes = list(&scopes).replace("operator.", "");
    vec![name.to_string(), token, scopes, time(created_at), time(seen_at)]
}
