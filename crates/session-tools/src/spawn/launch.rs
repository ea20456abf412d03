//! The task is recorded first, so that whatever a crash leaves of the rest has an owner.

use drover_domain::chat::ReplyTo;
use drover_domain::{Failure, TaskRuntime, TaskStatus, Tidying};
use drover_engine::{
    Arrival, Change, Lane, Route, Selector, Submission, TurnRequest, find_session,
};
use serde_json::{Value, json};

use super::order::Order;
use crate::Caller;

const USUAL_CHILDREN: u32 = 5;

impl Order {
    pub async fn launch(self, caller: Caller) -> Result<Value, Failure> {
        let (engine, spec) = (caller.engine(), self.spec.clone());
        let limit = caller
            .config()
            .agents
            .subagents(caller.agent(), |it| it.max_children_per_agent)
            .unwrap_or(USUAL_CHILDREN);
        engine
            .open_task(spec.clone(), self.wakes_parent.then(|| caller.request.clone()), limit)
            .await?;
        let started = self.start(&caller).await;
        if let Err(failure) = &started {
            engine.give_up_task(&spec, TaskStatus::Failed, &failure.message).await?;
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

    async fn start(self, caller: &Caller) -> Result<Value, Failure> {
        let (engine, spec) = (caller.engine(), &self.spec);
        let is_twin = spec.runtime == TaskRuntime::Subagent && spec.agent_id == *caller.agent();
        let request = TurnRequest {
            cwd: self.cwd.or(is_twin.then(|| self.inherited.clone())),
            caller_dir: Some(self.inherited),
            thinking: self.thinking,
            sender: caller.request.sender.clone(),
            ..TurnRequest::new(Selector::of(&spec.child), "")
        };
        let notices = engine.change(request, Change::Delegate(Box::new(self.child))).await?;
        let session = find_session(caller.store(), &spec.child.to_string()).await?.session;

        let mut request =
            caller.request.delegate(&spec.child, self.message, caller.kit.toolbox.permissions);
        (request.run_id, request.arrival, request.lane) =
            (spec.run_id.clone(), Arrival::Task, Lane::Background);
        if let Some((chat, asker)) = self.thread_in {
            let address = caller
                .chat
                .bind_new_thread(&chat, &spec.title(), &spec.child, &request.sender.name)
                .await?;
            request.reply_to = Some(ReplyTo { address, asker: Some(asker) });
        }
        let log = self.is_streamed.then(|| {
            engine
                .setup()
                .places
                .agent(&spec.agent_id)
                .join(format!("sessions/{}.acp-stream.jsonl", session.id))
        });
        request.delegation.iter_mut().for_each(|it| it.stream_log.clone_from(&log));
        if let Submission::Accepted(run) = engine.submit(request, Route::of(&session)).await? {
            caller.chat.follow(run);
        }
        let mut result = json!({
            "status": "accepted", "childSessionKey": spec.child, "runId": spec.run_id, "taskId": spec.id,
            "mode": if spec.tidying == Tidying::CloseWhenUnbound { "session" } else { "run" },
            "context": if self.is_forked { "fork" } else { "isolated" }, "expectsCompletionMessage": self.wakes_parent,
            "resolvedModel": session.model, "streamLogPath": log,
            "note": self.wakes_parent.then_some("Its result will come to you as a message. Do not poll for it."),
            "notices": Some(notices.into_iter().map(|it| it.text).collect::<Vec<_>>()).filter(|it| !it.is_empty()),
        });
        result.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
        Ok(result)
    }
}
