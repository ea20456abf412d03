//! `sessions_spawn` and `sessions_yield`. `order` checks a request, and `launch` carries it out.

mod launch;
mod order;

use std::fmt::Write;

use drover_domain::text::list;
use drover_domain::{AgentId, Backend, Failure, HarnessId, TaskRuntime, ToolCall};
use drover_engine::ConfigSnapshot;
use drover_store::TaskQuery;
use drover_tools::{Group, ModelFacts, Plan, Tool, ToolError, Toolbox};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use self::launch::follow_up;
use self::order::{Order, Params};
use crate::caller::{ToolCaller, ToolMaker, lists};

const DESCRIPTION: &str = "Start a child session on a task, in the background. Its result wakes you: do not poll, call sessions_yield.";
const NO_SANDBOX: &str = "Sandboxed sessions cannot spawn ACP sessions that run on the host; acp.sandbox.mode would confine them. Use the runtime subagent.";
const ONLY_FOR_ACP: [&str; 3] = ["runtime", "resumeSessionId", "streamTo"];

/// `acp` is given where ACP can be used.
pub fn tool(maker: &ToolMaker, acp: Option<&ConfigSnapshot>) -> Tool {
    let mut tool = maker.tool("sessions_spawn", DESCRIPTION, Group::Sessions, spawn).alone();
    if let Some(snapshot) = acp {
        let ids = list(harnesses(snapshot));
        tool.schema.description = format!(
            "{DESCRIPTION} When the user names a coding agent, such as Claude Code or Codex, use the runtime acp, with one of these as agentId: {ids}."
        );
        for threads in snapshot.runtimes.threads().iter().filter(|it| it.check_commands().is_ok()) {
            let _ = write!(
                tool.schema.description,
                " To bind this chat to {} or to one of its threads, use the tool {} instead, unless the user asks for ACP.",
                threads.title(),
                threads.id()
            );
        }
    } else if let Some(Value::Object(properties)) = tool.schema.parameters.get_mut("properties") {
        properties.retain(|name, _| !ONLY_FOR_ACP.contains(&name.as_str()));
    }
    tool
}

pub fn harnesses(snapshot: &ConfigSnapshot) -> Vec<HarnessId> {
    snapshot.harnesses.ids().into_iter().filter(|id| snapshot.harnesses.get(id).is_ok()).collect()
}

/// An ACP agent has tools of its own, so it must be no way around this session's limits.
pub fn check_acp(
    snapshot: &ConfigSnapshot,
    toolbox: &Toolbox,
    model: Option<&ModelFacts>,
) -> Result<(), ToolError> {
    let has_sandbox = |id| snapshot.config.acp_sandbox(id, toolbox.passes_sandbox_on).is_some();
    if toolbox.workspace.is_sandboxed() && !harnesses(snapshot).iter().any(has_sandbox) {
        return Err(NO_SANDBOX.into());
    } else if let Some(setting) = toolbox
        .config()
        .tool_restriction(&toolbox.agent)
        .or_else(|| Some(format!("The denial of {}", toolbox.gain_in(model, None)?)))
    {
        return Err(format!("{setting} restricts this agent, and an ACP agent cannot be held to that. Use the runtime subagent.").into());
    }
    Ok(snapshot.harnesses.check()?)
}

pub fn may_be_subagent(caller: &ToolCaller, id: &AgentId) -> bool {
    let agents = &caller.config().agents;
    let is_allowed = || {
        agents
            .subagents(caller.agent(), |it| it.allow_agents.as_deref())
            .is_some_and(|names| lists(names, id))
    };
    id == caller.agent()
        || (is_allowed() && agents.get(id).is_some_and(|it| it.backend() != Some(Backend::Acp)))
}

async fn spawn(params: Params, caller: ToolCaller) -> Result<Plan, ToolError> {
    let order = Order::check(params, &caller).await?;
    let kind = if order.spec.runtime == TaskRuntime::Acp { "" } else { "a subagent of " };
    let paths = order.cwd.iter().map(|it| it.display().to_string()).collect();
    let call = ToolCall {
        title: format!("Spawn {kind}{}: {}", order.spec.agent_id, order.spec.title()),
        paths,
        ..ToolCall::default()
    };
    // A child reads its own folder unasked.
    let leaves_the_workspace =
        order.cwd.as_ref().is_some_and(|it| !caller.turn_tools.toolbox.workspace.holds(it));
    let launch = async move {
        caller
            .delegator
            .clone()
            .spawn(order.launch(caller))
            .await
            .ok()
            .flatten()
            .ok_or("Drover is stopping.")?
            .map_err(ToolError::from)
    };
    Ok(Plan::new(call, launch).asking(leaves_the_workspace))
}

#[derive(Deserialize, JsonSchema)]
pub struct YieldParams {
    /// What to tell the user meanwhile
    acknowledgment: Option<String>,
}

#[expect(clippy::unused_async, reason = "every session tool has this signature")]
pub async fn wait(params: YieldParams, caller: ToolCaller) -> Result<Plan, ToolError> {
    Ok(Plan::free("Wait for the tasks", async move {
        let engine = caller.engine();
        let key = caller.key();
        let awaited = caller
            .store()
            .tasks(TaskQuery { parent: Some(key.clone()), awaited: true })
            .await
            .map_err(Failure::from)?;
        // A task that has ended already has its turn waiting behind this one.
        if awaited.iter().all(|it| !it.spec.wakes_parent) && engine.runs_in(Some(key)).len() < 2 {
            return Err(
                "No task is open, so nothing would wake you. Answer the user instead.".into()
            );
        }
        let _ = caller.turn_tools.yield_message.set(params.acknowledgment.unwrap_or_default());
        Ok(json!({ "status": "yielded", "note": "End your turn now." }))
    }))
}
