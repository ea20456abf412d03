//! A parent that is stopped takes its tasks with it. Their ends would otherwise wake a session that is
//! no longer waiting for them.

use std::sync::Arc;

use drover_domain::{Failure, RunId, SessionKey, Task, TaskStatus};
use drover_engine::{Stop, StopScope};
use drover_store::TaskQuery;

use crate::delegator::Delegator;

/// What the stop of a session has ended.
pub struct Stopped {
    pub runs: Vec<RunId>,
    /// How many tasks the session was still waiting for.
    pub tasks: usize,
}

impl Delegator {
    /// As [`Engine::stop`](drover_engine::Engine::stop), and it also counts the tasks.
    pub async fn stop(&self, key: &SessionKey) -> Result<Stopped, Failure> {
        // A store that cannot be read must not keep the runs from being stopped.
        let tasks = self.tasks_of(key, true).await.map_or(0, |it| it.len());
        Ok(Stopped { runs: self.engine().stop(key).await?, tasks })
    }

    /// Returns when one of these sessions is stopped, reset or closed, from this call on.
    pub(crate) fn stop_of(&self, keys: [SessionKey; 2]) -> impl Future<Output = ()> + use<> {
        let mut stops = self.stopped_sessions.subscribe();
        async move { while stops.recv().await.is_ok_and(|key| !keys.contains(&key)) {} }
    }

    pub(crate) fn follow_stops(self: &Arc<Self>) {
        let this = Arc::clone(self);
        let mut stops = self.engine().stops();
        self.engine().spawn_follower(async move {
            while let Some(stop) = stops.recv().await {
                // Each has a task of its own, since stopping a child announces a further stop.
                this.engine().spawn_follower(Arc::clone(&this).take_stop(stop));
            }
        });
    }

    async fn take_stop(self: Arc<Self>, stop: Stop) {
        if stop.scope == StopScope::Session {
            let _ = self.stopped_sessions.send(stop.key.clone());
        }
        if let Err(failure) = self.cancel_tasks(&stop).await {
            stop.fail(failure);
        }
    }

    async fn cancel_tasks(&self, Stop { key, scope, .. }: &Stop) -> Result<(), Failure> {
        let is_covered = |task: &Task| match scope {
            StopScope::Run(run) => task.spec.requester_run_id == *run,
            StopScope::Session | StopScope::EarlierTurns => true,
        };
        for Task { spec, .. } in self.tasks_of(key, true).await?.into_iter().filter(is_covered) {
            self.give_up_task(&spec, TaskStatus::Cancelled, "Its parent was stopped.").await?;
            self.engine().stop(&spec.child).await?;
        }
        let all = self.tasks_of(key, false).await?.into_iter().filter(is_covered);
        self.engine().cancel(&all.map(|task| task.spec.id.wake_run()).collect::<Vec<_>>());
        Ok(())
    }

    async fn tasks_of(&self, parent: &SessionKey, awaited: bool) -> Result<Vec<Task>, Failure> {
        Ok(self.store().tasks(TaskQuery { parent: Some(parent.clone()), awaited }).await?)
    }
}
