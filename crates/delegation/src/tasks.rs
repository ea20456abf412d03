//! Opening a task, and ending one before its child has.

use drover_domain::{Failure, FailureKind, Task, TaskId, TaskSpec, TaskStatus};
use drover_engine::{Arrival, Selector, TurnRequest};
use drover_hooks::Hook;
use drover_store::NewTask;
use serde_json::json;

use crate::delegator::Delegator;

impl Delegator {
    /// Ends an open task, which stops its child and wakes its parent. `false` if it had ended.
    pub async fn cancel_task(&self, task: &Task) -> Result<bool, Failure> {
        let was_open = self.store().cancel_task(&task.spec.id).await?;
        self.changed.notify_one();
        Ok(was_open)
    }

    /// Records a task, before its child exists. Its end is told in a turn like `parent`.
    pub(crate) async fn open_task(
        &self,
        spec: TaskSpec,
        parent: TurnRequest,
        limit: u32,
    ) -> Result<(), Failure> {
        let wake = spec.wakes_parent.then(|| TurnRequest {
            run_id: spec.id.wake_run(),
            selector: Selector::of(&spec.parent),
            arrival: Arrival::Task,
            cwd: None,
            fresh: false,
            worktree: false,
            thinking: None,
            verbose: None,
            sandbox: None,
            attachments: Vec::new(),
            first_run: Some(parent.first_run().clone()),
            ..parent
        });
        let id = spec.id.clone();
        let wake = wake.and_then(|it| serde_json::to_string(&it).ok());
        let task =
            NewTask { spec, owner: self.owner().to_owned(), is_durable: self.is_gateway(), wake };
        if !self.store().open_task(task, limit).await? {
            return Err(FailureKind::Busy.because(format!("This session has {limit} open tasks, which is subagents.maxChildrenPerAgent. Wait for one to end.")));
        }
        self.changed.notify_one();
        self.publish_task(&id, Hook::SubagentSpawned).await
    }

    /// Ends a task without a word to its parent.
    pub(crate) async fn give_up_task(
        &self,
        task: &TaskSpec,
        status: TaskStatus,
        why: &str,
    ) -> Result<(), Failure> {
        self.store().give_up_task(&task.id, status, why.to_owned()).await?;
        self.changed.notify_one();
        self.publish_task(&task.id, Hook::SubagentEnded).await
    }

    pub(crate) async fn publish_task(&self, id: &TaskId, hook: Hook) -> Result<(), Failure> {
        if let Some(task) = self.store().task(id.as_str()).await? {
            self.engine().snapshot().hooks.observe(hook, || {
                drover_hooks::event(&task.spec.agent_id, &task.spec.parent, None, json!(task))
            });
            let _ = self.events.send(task);
        }
        Ok(())
    }
}
