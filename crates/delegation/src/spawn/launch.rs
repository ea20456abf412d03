//! The task is recorded first, so that whatever a crash leaves of the rest has an owner.

use drover_domain::chat::ReplyTo;
use drover_domain::text::excerpt;
use drover_domain::{
    Failure, FailureKind, RunId, TaskId, TaskRuntime, TaskSpec, TaskStatus, Tidying,
};
use drover_engine::{Arrival, Change, Lane, Route, Selector, TurnRequest, find_session};
use serde_json::{Value, json};

use super::order::{KEPT_TASK_CHARS, Order};
use crate::caller::ToolCaller;

const USUAL_CHILDREN: u32 = 5;

async fn open_task(caller: &ToolCaller, spec: TaskSpec) -> Result<(), Failure> {
    let limit = caller.config().agents.subagents(caller.agent(), |it| it.max_children_per_agent);
    caller.delegator.open_task(spec, caller.request.clone(), limit.unwrap_or(USUAL_CHILDREN)).await
}

/// A message to a child whose task has ended is a task of its own, so that its answer comes back.
pub async fn follow_up(
    caller: ToolCaller,
    earlier: TaskSpec,
    message: String,
) -> Result<RunId, Failure> {
    let mut request =
        caller.request.delegate(&earlier.child, message, caller.turn_tools.toolbox.permissions);
    request.arrival = Arrival::Task;
    request.lane = Lane::Background;
    let task = excerpt(&request.message, KEPT_TASK_CHARS).into_owned();
    let run_id = request.run_id.clone();
    let spec = TaskSpec {
        id: TaskId::random(),
        run_id,
        requester_run_id: caller.request.run_id.clone(),
        wakes_parent: true,
        task,
        ..earlier
    };
    open_task(&caller, spec.clone()).await?;
    let route = Route { key: spec.child.clone(), agent: spec.agent_id.clone() };
    if let Err(failure) = caller.engine().submit(request, route).await {
        caller.delegator.give_up_task(&spec, TaskStatus::Failed, &failure.message).await?;
        return Err(failure);
    }
    Ok(spec.run_id)
}

impl Order {
    pub async fn launch(self, caller: ToolCaller) -> Result<Value, Failure> {
        let engine = caller.engine();
        let spec = self.spec.clone();
        open_task(&caller, spec.clone()).await?;
        let started = self.start(&caller).await;
        if let Err(failure) = &started {
            caller.delegator.give_up_task(&spec, TaskStatus::Failed, &failure.message).await?;
            engine.close(Route { key: spec.child, agent: spec.agent_id }).await?;
        } else if caller
            .store()
            .task(spec.id.as_str())
            .await?
            .is_some_and(|it| it.status == TaskStatus::Cancelled)
        {
            engine.cancel(&[spec.run_id]);
        }
        started
    }

    async fn start(self, caller: &ToolCaller) -> Result<Value, Failure> {
        let engine = caller.engine();
        let spec = &self.spec;
        let is_twin = spec.runtime == TaskRuntime::Subagent && spec.agent_id == *caller.agent();
        let request = TurnRequest {
            cwd: self.cwd.or(is_twin.then(|| self.inherited.clone())),
            caller_dir: Some(self.inherited),
            thinking: self.thinking,
            worktree: self.worktree,
            sender: caller.request.sender.clone(),
            ..TurnRequest::new(Selector::of(&spec.child), "")
        };
        let notices = engine.change(request, Change::Delegate(Box::new(self.child))).await?;
        let session = find_session(caller.store(), &spec.child.to_string()).await?.session;
        if let Some(tool) = caller.gain_in(&session).filter(|_| is_twin) {
            return Err(FailureKind::Policy.because(format!("On that model the child would have {tool}, which this session is denied. Leave out model.")));
        }

        let mut request = caller.request.delegate(
            &spec.child,
            self.message,
            caller.turn_tools.toolbox.permissions,
        );
        request.run_id = spec.run_id.clone();
        request.arrival = Arrival::Task;
        request.lane = Lane::Background;
        if let Some((chat, asker)) = self.thread_in {
            let address = caller
                .outbox()
                .bind_new_thread(&chat, &spec.title(), &spec.child, &request.sender.name)
                .await?;
            request.reply_to = Some(ReplyTo { address, asker: Some(asker) });
        }
        let log = self.is_streamed.then(|| {
            engine
                .snapshot()
                .paths
                .agent(&spec.agent_id)
                .join(format!("sessions/{}.acp-stream.jsonl", session.id))
        });
        request.delegation.iter_mut().for_each(|it| it.stream_log.clone_from(&log));
        engine.submit(request, Route::of(&session)).await?;
        let branch = engine.folders().branch_at(&session.cwd).filter(|_| self.worktree);
        let mut result = json!({
            "worktree": branch.map(|branch| json!({ "path": session.cwd, "branch": branch })),
            "status": "accepted", "childSessionKey": spec.child, "runId": spec.run_id, "taskId": spec.id,
            "mode": if spec.tidying == Tidying::CloseWhenUnbound { "session" } else { "run" },
            "context": if self.is_forked { "fork" } else { "isolated" }, "expectsCompletionMessage": spec.wakes_parent,
            "resolvedModel": session.model, "streamLogPath": log,
            "note": spec.wakes_parent.then_some("Its result will come to you as a message. Do not poll for it."),
            "notices": Some(notices.into_iter().map(|it| it.text).collect::<Vec<_>>()).filter(|it| !it.is_empty()),
        });
        result.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
        Ok(result)
    }
}
