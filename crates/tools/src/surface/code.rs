//! The tools that run JavaScript, from which the others are called.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use drover_domain::{ToolCall, ToolKind};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::interpreter::{Event, Interpreter};
use super::search::{Named, describe, search, unwrap_call};
use crate::{Group, Output, Plan, Tool, ToolError, TurnTools};

const API: &str = "The code is the body of an async function; return a result, or console.log. It has no files or network, only \
    `await tools.search(words)`, `tools.describe(name)`, and `tools.call(name, args)` or `tools.<name>(args)`, which gives the tool's text or throws.";
/// After this long, code mode tells the model to `wait`.
const FOREGROUND_TIME: Duration = Duration::from_secs(15);
const MAX_WAITING: usize = 4;

type Running = AbortOnDropHandle<Output>;

/// Those that the model has been told to wait for.
#[derive(Default)]
pub struct Scripts(Mutex<HashMap<String, Running>>);

impl Scripts {
    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

#[derive(Deserialize, JsonSchema)]
struct Script {
    code: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Wait {
    run_id: String,
}

pub fn search_tool() -> Vec<Arc<Tool>> {
    static TOOL: LazyLock<Arc<Tool>> = LazyLock::new(|| {
        let plan = |Script { code }, turn_tools| async move {
            Ok(Plan::new(shown(&code), async move { Ok(run(turn_tools, code).await) })
                .asking(false))
        };
        Arc::new(
            Tool::new(
                "tool_search_code",
                &format!("Find and call further tools from JavaScript. {API}"),
                Group::Control,
                plan,
            )
            .alone(),
        )
    });
    vec![Arc::clone(&TOOL)]
}

pub fn code_mode() -> Vec<Arc<Tool>> {
    static TOOLS: LazyLock<[Arc<Tool>; 2]> = LazyLock::new(|| {
        [
            Tool::new("exec", &format!("Run JavaScript. {API}"), Group::Control, exec).alone(),
            Tool::new("wait", "Wait for code that exec left running.", Group::Control, wait)
                .alone(),
        ]
        .map(Arc::new)
    });
    TOOLS.to_vec()
}

fn shown(code: &str) -> ToolCall {
    ToolCall {
        title: "Run JavaScript".to_owned(),
        kind: ToolKind::Think,
        input: json!({ "code": code }),
        ..ToolCall::default()
    }
}

async fn exec(Script { code }: Script, turn_tools: Arc<TurnTools>) -> Result<Plan, ToolError> {
    if turn_tools.scripts.0.lock().len() >= MAX_WAITING {
        return Err("Too much code is still running. Call wait first.".into());
    }
    let plan = Plan::new(shown(&code), async move {
        let mut running = AbortOnDropHandle::new(tokio::spawn(run(Arc::clone(&turn_tools), code)));
        if let Ok(ended) = tokio::time::timeout(FOREGROUND_TIME, &mut running).await {
            return Ok(ended.map_err(|error| error.to_string())?);
        }
        let id = uuid::Uuid::new_v4().simple().to_string();
        turn_tools.scripts.0.lock().insert(id.clone(), running);
        Ok(Output::from(
            json!({ "status": "waiting", "runId": id, "note": "Call wait; it is stopped if the turn ends first." }),
        ))
    });
    Ok(plan.asking(false))
}

async fn wait(Wait { run_id }: Wait, turn_tools: Arc<TurnTools>) -> Result<Plan, ToolError> {
    Ok(Plan::free("Wait for the JavaScript", async move {
        let running = turn_tools
            .scripts
            .0
            .lock()
            .remove(&run_id)
            .ok_or("No code is running with that runId.")?;
        Ok(running.await.map_err(|error| error.to_string())?)
    }))
}

/// Its calls are made one at a time, in the order in which it asked.
async fn run(turn_tools: Arc<TurnTools>, code: String) -> Output {
    let mut interpreter = Interpreter::start(code);
    loop {
        let (id, operation, params) = match interpreter.next().await {
            Event::Ended(result) => {
                return result.map_or_else(|problem| ToolError(problem).into(), Output::from);
            }
            Event::Request { id, operation, params } => (id, operation, params),
        };
        interpreter.answer(
            id,
            serve(&turn_tools, &operation, params).await.map_err(|ToolError(problem)| problem),
        );
    }
}

async fn serve(
    turn_tools: &Arc<TurnTools>,
    operation: &str,
    params: Value,
) -> Result<Value, ToolError> {
    let invalid = |error| format!("Invalid arguments: {error}.");
    match operation {
        "search" => Ok(search(turn_tools, &serde_json::from_value(params).map_err(invalid)?)),
        "describe" => {
            describe(turn_tools, &serde_json::from_value::<Named>(params).map_err(invalid)?.id)
        }
        _ => {
            let (name, params) = unwrap_call(params)?;
            let id = format!("call_{}", uuid::Uuid::new_v4().simple());
            let Output { text, is_error, .. } = turn_tools.call_nested(&id, &name, params).await;
            if is_error { Err(text.trim_start_matches("Error: ").into()) } else { Ok(text.into()) }
        }
    }
}
