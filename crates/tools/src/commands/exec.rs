use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::{ToolCall, ToolKind};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::shell::{CommandEnd, CommandRequest, Process};
use crate::{Output, Plan, ToolError, TurnTools};

const USUAL_YIELD_MS: u64 = 60_000;
const USUAL_LIMIT_SECONDS: u64 = 1800;
/// One argument of a program can hold no more.
const MAX_COMMAND_BYTES: usize = 127 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    command: String,
    title: Option<String>,
    workdir: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Leave it running and return after this long (60000)
    yield_ms: Option<u64>,
    /// Return at once
    #[serde(default)]
    background: bool,
    /// Kill it after this long (1800)
    timeout_seconds: Option<u64>,
    /// Give it a terminal
    #[serde(default)]
    pty: bool,
    // OpenClaw's, for places to run that Drover does not have.
    #[schemars(skip)]
    elevated: Option<bool>,
    #[schemars(skip)]
    host: Option<String>,
    #[schemars(skip)]
    node: Option<String>,
}

pub async fn exec(params: Params, turn_tools: Arc<TurnTools>) -> Result<Plan, ToolError> {
    let toolbox = &turn_tools.toolbox;
    let workspace = &turn_tools.toolbox.workspace;
    let here = if workspace.is_sandboxed() { "sandbox" } else { "gateway" };
    if params.elevated == Some(true)
        || params.node.is_some()
        || params.host.is_some_and(|host| host != "auto" && host != here)
    {
        return Err(format!(
            "Commands run only here, in the {here}. Leave out elevated, host and node."
        )
        .into());
    } else if params.command.trim().is_empty() || params.command.len() > MAX_COMMAND_BYTES {
        return Err(format!(
            "A command is 1 byte to {} KiB. Write a long one to a file.",
            MAX_COMMAND_BYTES >> 10
        )
        .into());
    }
    let cwd = workspace.readable(params.workdir.as_deref().unwrap_or("."))?;
    let configured =
        toolbox.config().tool_settings(&toolbox.agent).find_map(|it| it.exec.timeout_seconds);
    let seconds = params
        .timeout_seconds
        .filter(|it| *it > 0)
        .into_iter()
        .chain(configured.map(Into::into))
        .min()
        .unwrap_or(USUAL_LIMIT_SECONDS);
    // Only what changes the command's effect, since an "always" covers exactly this.
    let mut input = json!({ "command": params.command, "workdir": (cwd != workspace.root()).then_some(&cwd), "env": Some(&params.env).filter(|it| !it.is_empty()) });
    input.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
    let call = ToolCall {
        title: params.title.unwrap_or_else(|| params.command.clone()),
        kind: ToolKind::Execute,
        command: Some(params.command.clone()),
        input,
        ..ToolCall::default()
    };
    let takes_input = params.background || params.pty || params.yield_ms.is_some();
    let foreground_time = match (turn_tools.find("process"), params.background) {
        (None, _) => Duration::MAX,
        (_, true) => Duration::ZERO,
        (_, false) => Duration::from_millis(params.yield_ms.unwrap_or(USUAL_YIELD_MS)),
    };
    let request = CommandRequest {
        command: params.command,
        cwd,
        env: params.env.into_iter().collect(),
        has_terminal: params.pty,
        limit: Duration::from_secs(seconds),
    };
    Ok(Plan::new(call, async move {
        let process = turn_tools.toolbox.shell.start(request)?;
        process.stdin.lock().await.take_if(|_| !takes_input);
        if process.wait(foreground_time).await.is_none() {
            process.leave_in_background();
        }
        Ok(report(&process))
    }))
}

/// What it has written since the last report, and how it stands.
pub fn report(process: &Process) -> Output {
    let ending = process.ending();
    let state = match ending {
        None => format!("[{}; its sessionId is {}]", process.state(), process.id),
        Some(_) => format!("[{}]", process.state()),
    };
    let text =
        format!("{}\n{state}", process.new_output().trim_end()).trim_start_matches('\n').to_owned();
    Output {
        text,
        images: Vec::new(),
        is_error: ending.is_some_and(|it| it != CommandEnd::Killed && !it.is_success()),
    }
}
