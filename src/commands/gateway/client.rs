//! `status` and `call`, for scripts.

use std::time::Duration;

use drover_domain::{Failure, FailureKind};
use drover_protocol::{Acceptance, Client, ClientError, Frame, OWN_RUNS};
use serde_json::{Value, json};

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
    let patience = call.timeout.map_or(Duration::MAX, Duration::from_millis);
    let payload =
        tokio::time::timeout(patience, answer(&mut client, &call)).await.map_err(|_| {
            FailureKind::Gateway
                .because("The gateway did not answer in time. Allow more with --timeout.")
        })?;
    output::json(&payload?)
}

async fn answer(client: &mut Client, call: &Call) -> Result<Value, ClientError> {
    let mut payload = client.call(&call.method, &call.params).await?;
    while call.expect_final && payload.get("status").is_some_and(|it| it == Acceptance::ACCEPTED) {
        if let Frame::Response { response, .. } = client.next().await? {
            payload = response.into_result()?;
        }
    }
    Ok(payload)
}

pub async fn status(connection: &Overrides, context: &Context, json: bool) -> Result<(), Failure> {
    let (mut client, url) = connection.connect(context, &[OWN_RUNS]).await?;
    let mut status = client.call("status", ()).await?;
    if let Value::Object(fields) = &mut status {
        fields.extend([("ok".to_owned(), json!(true)), ("url".to_owned(), json!(url))]);
    }
    if json {
        return output::json(&status);
    }
    let field = |pointer| status.pointer(pointer).unwrap_or(&Value::Null);
    output::text(&format!(
        "The gateway is {} at {url} (pid {}, version {}, up {} s).\n\
         Sessions: {}\nActive runs: {}\nWorkers: {}\nOpen approvals: {}\n",
        if field("/draining") == true { "draining" } else { "running" },
        field("/pid"),
        field("/runtimeVersion").as_str().unwrap_or_default(),
        field("/uptimeMs").as_u64().unwrap_or_default() / 1000,
        field("/sessions/count"),
        field("/activeRuns"),
        field("/liveWorkers"),
        field("/pendingApprovals"),
    ))
}
