//! A request to spawn, checked against every limit and filled in with its defaults. It has no effect.

use std::path::PathBuf;

use drover_config::ModelChoice;
use drover_delivery::check_thread_spawns;
use drover_domain::chat::{Address, Asker};
use drover_domain::text::{excerpt, list};
use drover_domain::{
    AgentId, Backend, Failure, HarnessId, RunId, Session, SessionKey, TaskId, TaskRuntime,
    TaskSpec, Tidying, Wanted,
};
use drover_engine::Child;
use drover_tools::ToolError;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{NO_SANDBOX, check_acp, harnesses, may_be_subagent};
use crate::caller::ToolCaller;

const USUAL_DEPTH: u32 = 5;
const MAX_LABEL_CHARS: usize = 64;
pub const KEPT_TASK_CHARS: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    task: String,
    runtime: Option<Runtime>,
    agent_id: Option<String>,
    #[serde(alias = "taskName")]
    label: Option<String>,
    cwd: Option<String>,
    /// Give it its own git worktree and branch
    worktree: Option<bool>,
    model: Option<String>,
    thinking: Option<String>,
    run_timeout_seconds: Option<u64>,
    /// Bind it to a new thread of this chat
    #[serde(default)]
    thread: bool,
    /// session needs thread
    mode: Option<Mode>,
    cleanup: Option<Cleanup>,
    sandbox: Option<Sandbox>,
    /// fork shows it this conversation
    context: Option<Context>,
    resume_session_id: Option<String>,
    stream_to: Option<StreamTo>,
    #[schemars(skip)]
    expects_completion_message: Option<bool>,
}

macro_rules! words {
    ($($name:ident { $($word:ident),* })*) => {
        $(#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
        #[serde(rename_all = "lowercase")]
        enum $name { $($word),* })*
    };
}

words! {
    Runtime { Subagent, Acp }
    Mode { Run, Session }
    Cleanup { Keep, Delete }
    Sandbox { Inherit, Require }
    Context { Isolated, Fork }
    StreamTo { Parent }
}

pub struct Order {
    pub spec: TaskSpec,
    pub child: Child,
    pub message: String,
    /// As the call names them.
    pub cwd: Option<PathBuf>,
    pub worktree: bool,
    pub thinking: Option<String>,
    /// The parent's folder.
    pub inherited: PathBuf,
    /// The chat in which it is to get a thread.
    pub thread_in: Option<(Address, Asker)>,
    pub is_forked: bool,
    pub is_streamed: bool,
}

impl Order {
    pub async fn check(params: Params, caller: &ToolCaller) -> Result<Self, ToolError> {
        let parent = caller.session().await?;
        let is_acp = params.runtime == Some(Runtime::Acp);
        let depth = caller.ancestors(&parent.session).await?.len() + 1;
        let limit = caller
            .config()
            .agents
            .subagents(caller.agent(), |it| it.max_spawn_depth)
            .unwrap_or(USUAL_DEPTH);
        let depth = u32::try_from(depth).ok().filter(|it| *it <= limit).ok_or_else(|| {
            format!("Children may be {limit} deep (subagents.maxSpawnDepth). Do this yourself.")
        })?;
        params.check_itself()?;
        let (agent_id, child) =
            if is_acp { acp_child(&params, caller)? } else { subagent(&params, caller)? };
        let label = params.label.as_deref().map(|it| {
            it.split_whitespace().collect::<Vec<_>>().join(" ").replace(char::is_control, "")
        });
        let label =
            label.filter(|it| !it.is_empty()).map(|it| excerpt(&it, MAX_LABEL_CHARS).into_owned());
        let is_forked = params.context == Some(Context::Fork);
        let record = if is_forked {
            caller.store().retell(parent.row).await.map_err(Failure::from)? + "\n\nYour task:\n"
        } else {
            String::new()
        };
        let tidying = match (params.mode, params.cleanup) {
            (None | Some(Mode::Session), _) if params.thread => Tidying::CloseWhenUnbound,
            (_, None | Some(Cleanup::Keep)) if !is_acp && !params.thread => Tidying::Keep,
            _ => Tidying::Close,
        };
        let spec = TaskSpec {
            id: TaskId::random(),
            runtime: if is_acp { TaskRuntime::Acp } else { TaskRuntime::Subagent },
            agent_id,
            parent: caller.key().clone(),
            child,
            run_id: RunId::random(),
            requester_run_id: caller.request.run_id.clone(),
            wakes_parent: params.expects_completion_message != Some(false),
            label,
            task: excerpt(&params.task, KEPT_TASK_CHARS).into_owned(),
            depth,
            tidying,
        };
        let named = params.cwd.as_deref().filter(|it| !it.trim().is_empty());
        let named = named.map(|name| folder(name, caller)).transpose()?.flatten();
        // Such a child can write in its folder, so that must be one in which its parent can.
        let workspace = &caller.turn_tools.toolbox.workspace;
        let is_penned =
            workspace.is_sandboxed() && (is_acp || caller.turn_tools.toolbox.passes_sandbox_on);
        Ok(Self {
            child: settings(&params, caller, &spec, &parent.session).await?,
            spec,
            message: record + &params.task,
            cwd: named.or(is_penned.then(|| workspace.root().to_owned())),
            thinking: params.thinking.map(|it| it.to_lowercase()).filter(|it| !it.is_empty()),
            worktree: params.worktree == Some(true),
            inherited: parent.session.cwd,
            thread_in: params.thread.then(|| chat_for_a_thread(caller)).transpose()?,
            is_forked,
            is_streamed: is_acp && params.stream_to.is_some(),
        })
    }
}

impl Params {
    fn check_itself(&self) -> Result<(), &'static str> {
        match self {
            _ if self.task.trim().is_empty() => Err("The task is empty."),
            Self { mode: Some(Mode::Session), thread: false, .. } => Err(
                "mode=\"session\" requires thread=true, so that the session stays bound to a conversation.",
            ),
            Self { worktree: Some(true), resume_session_id: Some(id), .. }
                if !id.trim().is_empty() =>
            {
                Err("A resumed conversation stays in its folder. Leave out worktree.")
            }
            _ => Ok(()),
        }
    }

    fn agent(&self) -> Result<Option<AgentId>, String> {
        self.agent_id
            .as_deref()
            .filter(|it| !it.trim().is_empty())
            .map(str::parse)
            .transpose()
            .map_err(|error| format!("{error}."))
    }
}

fn acp_child(params: &Params, caller: &ToolCaller) -> Result<(AgentId, SessionKey), ToolError> {
    let snapshot = caller.engine().snapshot();
    let config = caller.config();
    check_acp(&snapshot, &caller.turn_tools.toolbox, caller.turn_tools.model.as_ref())?;
    if params.run_timeout_seconds.is_some_and(|it| it > 0) {
        return Err("An ACP task takes no runTimeoutSeconds; agents.defaults.subagents.runTimeoutSeconds limits it. Leave it out.".into());
    } else if !caller.request.sender.is_owner {
        return Err("Only an owner's turn may spawn ACP sessions (commands.ownerAllowFrom). Use the runtime subagent.".into());
    }
    let choices = || list(harnesses(&snapshot));
    let default = config.acp.default_agent.as_ref().and_then(|it| it.as_str().parse().ok());
    let agent = params.agent()?.or(default).ok_or_else(|| {
        format!("Give an agentId, one of {}; acp.defaultAgent is not set.", choices())
    })?;
    if !snapshot.harnesses.knows(&HarnessId::from(&agent))
        && config.agents.get(&agent).and_then(drover_config::Agent::backend) != Some(Backend::Acp)
    {
        return Err(format!("\"{agent}\" is no ACP harness. Use one of {}.", choices()).into());
    }
    let toolbox = &caller.turn_tools.toolbox;
    if config.acp_sandbox(&snapshot.harness_named_by(&agent), toolbox.passes_sandbox_on).is_none() {
        if toolbox.workspace.is_sandboxed() {
            return Err(NO_SANDBOX.into());
        } else if params.sandbox == Some(Sandbox::Require) {
            return Err("sessions_spawn sandbox=\"require\" is unsupported for runtime=\"acp\" while acp.sandbox.mode is off. Use the runtime subagent.".into());
        }
    }
    Ok((agent.clone(), SessionKey::spawned(agent)))
}

fn subagent(params: &Params, caller: &ToolCaller) -> Result<(AgentId, SessionKey), ToolError> {
    let agent = params.agent()?.unwrap_or_else(|| caller.agent().clone());
    if !may_be_subagent(caller, &agent) {
        return Err(format!("\"{agent}\" is not among the agents that may be spawned as subagents (subagents.allowAgents). A coding agent needs the runtime acp.").into());
    }
    let key = SessionKey::subagent(agent.clone());
    let toolbox = &caller.turn_tools.toolbox;
    let needs_sandbox =
        params.sandbox == Some(Sandbox::Require) || toolbox.workspace.is_sandboxed();
    if needs_sandbox
        && !toolbox.passes_sandbox_on
        && caller.config().confinement(&key, &agent).is_none()
    {
        return Err(
            format!("This child must be sandboxed, and \"{agent}\" has no sandbox.mode.").into()
        );
    }
    Ok((agent, key))
}

async fn settings(
    params: &Params,
    caller: &ToolCaller,
    spec: &TaskSpec,
    parent: &Session,
) -> Result<Child, ToolError> {
    let config = caller.config();
    let is_acp = spec.runtime == TaskRuntime::Acp;
    let agents = &config.agents;
    let agent = &spec.agent_id;
    let usual_model = agents
        .subagents(agent, |it| it.model.as_ref())
        .and_then(ModelChoice::primary)
        .map(|it| Wanted::explicit(it, "subagents.model"));
    let inherited = caller
        .turn_tools
        .model
        .as_ref()
        .filter(|_| !is_acp && *agent == parent.agent)
        .map(|it| Wanted::explicit(it.name(), "the parent's model"));
    let named = params.model.as_ref().filter(|it| !it.trim().is_empty());
    let model = named.map(|it| Wanted::explicit(it, "the model")).or(usual_model).or(inherited);
    let of_model = || {
        let chosen = model.as_ref().map(|it| &*it.value).or_else(|| agents.get(agent)?.model())?;
        agents.model_entries(agent).find(|(name, _)| *name == chosen)?.1.params.thinking.clone()
    };
    let own_profile = config
        .acp
        .agents
        .get(&caller.engine().snapshot().harness_named_by(agent))
        .filter(|_| is_acp)
        .and_then(|it| it.permission_mode);
    let resume = params
        .resume_session_id
        .as_deref()
        .filter(|it| is_acp && !it.trim().is_empty())
        .map(str::parse)
        .transpose();
    // A label names one session, and a model cannot know which are taken.
    let mut label = spec.label.clone();
    if let Some(wanted) = &spec.label
        && caller.store().session_by_label(wanted).await.map_err(Failure::from)?.is_some()
    {
        label = Some(format!("{wanted} {}", spec.id));
    }
    Ok(Child {
        parent: parent.key.clone(),
        label,
        thinking: agents.subagents(agent, |it| it.thinking.clone()).or_else(of_model),
        model,
        permissions: own_profile.into_iter().fold(caller.turn_tools.toolbox.permissions, Ord::max),
        timeout_seconds: params
            .run_timeout_seconds
            .filter(|_| !is_acp)
            .or(agents.subagents(caller.agent(), |it| it.run_timeout_seconds)),
        sandbox: caller.turn_tools.toolbox.passes_sandbox_on,
        resume: resume.map_err(|error| format!("{error}."))?,
    })
}

/// `None` for the parent's own.
fn folder(name: &str, caller: &ToolCaller) -> Result<Option<PathBuf>, ToolError> {
    let workspace = &caller.turn_tools.toolbox.workspace;
    match workspace.readable(name)? {
        path if !workspace.is_sandboxed() => Ok(Some(path)),
        path if path == workspace.root() => Ok(None),
        _ => Err("A sandboxed session cannot choose its child's cwd. Leave it out.".into()),
    }
}

fn chat_for_a_thread(caller: &ToolCaller) -> Result<(Address, Asker), ToolError> {
    let (at, asker) = caller.request.audience().ok_or("Thread bindings are unavailable here, since this turn came from no chat. Leave out thread.")?;
    if !caller.request.sender.is_owner {
        return Err("Only an owner's turn may bind a thread. Leave out thread.".into());
    }
    check_thread_spawns(
        &caller.config().thread_bindings(&at.account),
        at.account.channel.as_str(),
    )?;
    Ok((at.parent().unwrap_or_else(|| at.clone()), asker.clone()))
}
