//! `status` and `call`, for scripts.

use std::time::Duration;

use drover_domain::{Failure, FailureKind};
use drover_protocol::methods::Status;
use drover_protocol::{
    AcceptanceStatus, Client, ClientError, Frame, OWN_RUNS, ProbeParams, StatusResponse,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cli::Context;
use crate::endpoint::Overrides;
use crate::output;

/// Call one of the protocol's methods and print its payload
#[derive(clap::Args)]
pub struct Call {
    /// Such as health, sessions.list or chat.send
    method: String,
    /// A JSON object
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = |text: &str| text.parse::<Value>())]
    params: Value,
    /// After an answer that only accepts the request, wait for the last one
    #[arg(long)]
    expect_final: bool,
    /// Give up after this long
    #[arg(long, value_name = "MS")]
    timeout: Option<u64>,
    /// Print JSON also on failure
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    connection: Overrides,
}

pub async fn call(call: Call, context: &Context) -> Result<(), Failure> {
    let (mut client, _) = call.connection.connect(context, &[OWN_RUNS]).await?;
    let timeout = call.timeout.map_or(Duration::MAX, Duration::from_millis);
    let payload =
        tokio::time::timeout(timeout, answer(&mut client, &call)).await.map_err(|_| {
            FailureKind::Gateway
                .because("The gateway did not answer in time. Allow more with --timeout.")
        })?;
    output::json(&payload?)
}

async fn answer(client: &mut Client, call: &Call) -> Result<Value, ClientError> {
    let mut payload = client.call_by_name(&call.method, &call.params).await?;
    let is_accepted = |status: &Value| {
        AcceptanceStatus::deserialize(status).ok() == Some(AcceptanceStatus::Accepted)
    };
    while call.expect_final && payload.get("status").is_some_and(is_accepted) {
        if let Frame::Response { response, .. } = client.next().await? {
            payload = response.into_result()?;
        }
    }
    Ok(payload)
}

#[derive(Serialize)]
struct StatusDocument {
    #[serde(flatten)]
    status: StatusResponse,
    ok: bool,
    url: String,
}

pub async fn status(connection: &Overrides, context: &Context, json: bool) -> Result<(), Failure> {
    let (mut client, url) = connection.connect(context, &[OWN_RUNS]).await?;
    let status = client.call::<Status>(&ProbeParams::default()).await?;
    if json {
        return output::json(&StatusDocument { status, ok: true, url });
    }
    output::text(&format!(
        "The gateway is {} at {url} (pid {}, version {}, up {} s).\n\
         Sessions: {}\nActive runs: {}\nWorkers: {}\nOpen approvals: {}\n",
        if status.draining { "draining" } else { "running" },
        status.pid,
        status.runtime_version,
        status.uptime_ms / 1000,
        status.sessions.count,
        status.active_runs,
        status.live_workers,
        status.pending_approvals,
    ))
}
