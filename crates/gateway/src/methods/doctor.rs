//! `doctor.run`: the document of `drover doctor --json`, as the gateway sees things.

use serde::Deserialize;
use serde_json::json;

use super::{Call, Handled, Reply};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunParams {
    /// Whether to start each installed harness, which takes seconds. Without it, none is listed.
    probe: Option<bool>,
}

pub async fn run(call: Call, RunParams { probe }: RunParams) -> Handled {
    let chat = call.state.chat.clone();
    Ok(Reply::later(async move { Ok(json!(chat.examine(probe.unwrap_or_default()).await)) }))
}
