//! `drover status`: how things stand, at a glance. It starts nothing, and needs no gateway.

use std::process::ExitCode;

use drover_domain::{Failure, FailureKind};
use drover_protocol::methods::Status;
use drover_protocol::{OWN_RUNS, ProbeParams, SessionInfo, SessionsSummary, StatusResponse};
use drover_store::SessionQuery;
use serde::Serialize;

use crate::cli::Context;
use crate::endpoint::Overrides;
use crate::output;

const RECENT: u32 = 5;

/// Show the gateway, the channels and the latest sessions at a glance
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    connection: Overrides,
}

#[derive(Serialize)]
struct Document {
    #[serde(flatten)]
    source: Source,
    config: ConfigState,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Source {
    Gateway {
        #[serde(flatten)]
        status: Box<StatusResponse>,
        gateway: Reachable,
    },
    /// The part of the gateway's `status` that can be told without it.
    Stored {
        runtime_version: &'static str,
        channel_summary: Vec<String>,
        sessions: SessionsSummary,
        gateway: Unreachable,
    },
}

#[derive(Serialize)]
struct Reachable {
    reachable: bool,
    url: String,
}

#[derive(Serialize)]
struct Unreachable {
    reachable: bool,
    error: String,
}

#[derive(Serialize)]
struct ConfigState {
    path: String,
    exists: bool,
    valid: bool,
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let source = match args.connection.connect(&context, &[OWN_RUNS]).await {
        Ok((mut client, url)) => Source::Gateway {
            status: Box::new(client.call::<Status>(&ProbeParams::default()).await?),
            gateway: Reachable { reachable: true, url },
        },
        Err(failure) if failure.kind == FailureKind::Gateway => stored(&context, failure).await?,
        Err(failure) => return Err(failure),
    };
    let path = context.config.path();
    let config = ConfigState {
        path: path.to_string_lossy().into_owned(),
        exists: path.exists(),
        valid: context.config.load().is_ok(),
    };
    let document = Document { source, config };
    if args.json { output::json(&document) } else { output::text(&in_words(&document)) }?;
    Ok(ExitCode::SUCCESS)
}

async fn stored(context: &Context, absence: Failure) -> Result<Source, Failure> {
    let path = context.paths.database();
    let (recent, count) = if path.exists() {
        let store = drover_app::open_store(&context.paths).await?;
        store.sessions(SessionQuery { limit: RECENT, ..<_>::default() }).await?
    } else {
        (Vec::new(), 0)
    };
    let accounts = context.config.load().into_iter().flat_map(|it| it.config.accounts.into_keys());
    Ok(Source::Stored {
        runtime_version: env!("CARGO_PKG_VERSION"),
        channel_summary: accounts.map(|account| format!("{account}: offline")).collect(),
        sessions: SessionsSummary {
            path: path.to_string_lossy().into_owned(),
            count,
            recent: recent.iter().map(SessionInfo::new).collect(),
        },
        gateway: Unreachable { reachable: false, error: absence.message },
    })
}

fn in_words(Document { source, config }: &Document) -> String {
    let (version, gateway_rows, channels, sessions) = match source {
        Source::Gateway { status, gateway } => (
            status.runtime_version.as_str(),
            gateway_rows(status, &gateway.url),
            &status.channel_summary,
            &status.sessions,
        ),
        Source::Stored { runtime_version, channel_summary, sessions, gateway } => {
            let row = ("Gateway", gateway.error.trim_start_matches("Gateway ").to_owned());
            (*runtime_version, vec![row], channel_summary, sessions)
        }
    };
    let remark = match (config.valid, config.exists) {
        (false, _) => " is not valid; `drover doctor` says why",
        (true, false) => " does not exist, so defaults apply",
        (true, true) => "",
    };
    let mut rows =
        vec![("Version", version.to_owned()), ("Config", format!("{}{remark}", config.path))];
    rows.extend(gateway_rows);
    rows.push((
        "Channels",
        if channels.is_empty() { "none".to_owned() } else { channels.join(", ") },
    ));
    rows.push(("Sessions", sessions.count.to_string()));

    let session = |it: &SessionInfo| {
        vec![String::new(), it.key.to_string(), it.harness.to_string(), it.status.clone()]
    };
    output::table(rows.into_iter().map(|(name, value)| vec![name.to_owned(), value]))
        + &output::table(sessions.recent.iter().map(session))
}

fn gateway_rows(status: &StatusResponse, url: &str) -> Vec<(&'static str, String)> {
    let StatusResponse { pid, active_runs, live_workers, pending_approvals, tasks, .. } = status;
    let state = if status.draining { "draining" } else { "running" };
    let minutes = status.uptime_ms / 60_000;
    let hint = if *pending_approvals == 0 { "" } else { "; see `drover approvals`" };
    vec![
        (
            "Gateway",
            format!("{state} at {url} (pid {pid}, up {} h {} min)", minutes / 60, minutes % 60),
        ),
        ("Work", format!("runs {active_runs}, workers {live_workers}, tasks {}", tasks.active)),
        ("Approvals", format!("{pending_approvals} open{hint}")),
    ]
}
