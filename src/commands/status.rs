//! `drover status`: how things stand, at a glance. It starts nothing, and needs no gateway.

use std::process::ExitCode;

use drover_domain::{Failure, FailureKind};
use drover_protocol::{OWN_RUNS, SessionInfo};
use drover_store::SessionQuery;
use serde_json::{Value, json};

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

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let mut status = match args.connection.connect(&context, &[OWN_RUNS]).await {
        Ok((mut client, url)) => {
            let mut status = client.call("status", ()).await?;
            add(&mut status, "gateway", json!({ "reachable": true, "url": url }));
            status
        }
        Err(failure) if failure.kind == FailureKind::Gateway => stored(&context, failure).await?,
        Err(failure) => return Err(failure),
    };
    let (path, is_valid) = (context.config.path(), context.config.load().is_ok());
    let config =
        json!({ "path": path.to_string_lossy(), "exists": path.exists(), "valid": is_valid });
    add(&mut status, "config", config);
    if args.json { output::json(&status) } else { output::text(&in_words(&status)) }?;
    Ok(ExitCode::SUCCESS)
}

fn add(status: &mut Value, name: &str, value: Value) {
    status.as_object_mut().map(|fields| fields.insert(name.to_owned(), value));
}

/// The part of the gateway's `status` that can be told without it.
async fn stored(context: &Context, absence: Failure) -> Result<Value, Failure> {
    let (path, mut recent, mut count) = (context.paths.database(), Vec::new(), 0);
    if path.exists() {
        let store = drover_app::open_store(&context.paths).await?;
        (recent, count) = store.sessions(SessionQuery { limit: RECENT, ..<_>::default() }).await?;
    }
    let accounts = context.config.load().into_iter().flat_map(|it| it.config.accounts.into_keys());
    Ok(json!({
        "runtimeVersion": env!("CARGO_PKG_VERSION"),
        "channelSummary": accounts.map(|account| format!("{account}: offline")).collect::<Value>(),
        "sessions": {
            "path": path.to_string_lossy(), "count": count,
            "recent": recent.iter().map(SessionInfo::new).collect::<Vec<_>>(),
        },
        "gateway": { "reachable": false, "error": absence.message },
    }))
}

fn in_words(status: &Value) -> String {
    let field = |pointer: &str| status.pointer(pointer).unwrap_or(&Value::Null);
    let text = |pointer: &str| field(pointer).as_str().unwrap_or_default();
    let items = |pointer: &str| field(pointer).as_array().into_iter().flatten();
    let config = match (field("/config/valid") == true, field("/config/exists") == true) {
        (false, _) => " is not valid; `drover doctor` says why",
        (true, false) => " does not exist, so defaults apply",
        (true, true) => "",
    };
    let mut rows = vec![
        ("Version", text("/runtimeVersion").to_owned()),
        ("Config", format!("{}{config}", text("/config/path"))),
    ];
    if field("/gateway/reachable") == true {
        let state = if field("/draining") == true { "draining" } else { "running" };
        let minutes = field("/uptimeMs").as_u64().unwrap_or_default() / 60_000;
        let (url, pid) = (text("/gateway/url"), field("/pid"));
        let (runs, agents, tasks) =
            (field("/activeRuns"), field("/liveWorkers"), field("/tasks/active"));
        let hint = if field("/pendingApprovals") == 0 { "" } else { "; see `drover approvals`" };
        rows.extend([
            (
                "Gateway",
                format!("{state} at {url} (pid {pid}, up {} h {} min)", minutes / 60, minutes % 60),
            ),
            ("Work", format!("runs {runs}, workers {agents}, tasks {tasks}")),
            ("Approvals", format!("{} open{hint}", field("/pendingApprovals"))),
        ]);
    } else {
        rows.push(("Gateway", text("/gateway/error").trim_start_matches("Gateway ").to_owned()));
    }
    let channels = drover_domain::text::list(items("/channelSummary").filter_map(Value::as_str));
    rows.push(("Channels", if channels.is_empty() { "none".to_owned() } else { channels }));
    rows.push(("Sessions", field("/sessions/count").to_string()));

    let session = |row: &Value| {
        let cell = |name| row.get(name).and_then(Value::as_str).unwrap_or_default().to_owned();
        vec![String::new(), cell("key"), cell("harness"), cell("status")]
    };
    output::table(rows.into_iter().map(|(name, value)| vec![name.to_owned(), value]))
        + &output::table(items("/sessions/recent").map(session))
}
