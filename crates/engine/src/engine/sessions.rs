//! Stopping runs, and changing, resetting and closing sessions.

use std::sync::Arc;
use std::time::Duration;

use drover_domain::{Failure, FailureKind, Notice, Returned, RunId, SessionKey};
use tokio::sync::oneshot;

use super::Engine;
use crate::actor::Message;
use crate::change::Change;
use crate::control::{Action, Control};
use crate::job::Job;
use crate::request::TurnRequest;
use crate::routing::Route;
use crate::run::Run;
use crate::stops::StopScope;

/// A turn that waits for a slow reader cannot save, and must not hold up a command for that.
const SAVE_TIMEOUT: Duration = Duration::from_secs(2);

impl Engine {
    /// Whether another process holds the session's lock.
    pub fn is_held_elsewhere(&self, key: &SessionKey) -> bool {
        !self.sessions.has_actor(key) && self.services.locks.holder(key).is_some()
    }

    /// Stops those of these runs that wait or have their turn. Their outcomes follow.
    pub fn cancel(&self, ids: &[RunId]) {
        // The newest first, or one could start as the one before it stops.
        for run in self.oldest_first(ids).iter().rev() {
            run.cancel.cancel();
            self.sessions.send(run.key(), Message::Recheck);
        }
    }

    /// The messages that these runs hand back as they end. Call it before cancelling them.
    pub fn returned_by(&self, ids: &[RunId]) -> impl Future<Output = Vec<Returned>> + use<> {
        let mut runs = self.oldest_first(ids);
        runs.retain(|run| run.may_return_messages());
        async move {
            let mut returned = Vec::new();
            for run in runs {
                returned.extend_from_slice(&run.ended().await.returned);
            }
            returned
        }
    }

    fn oldest_first(&self, ids: &[RunId]) -> Vec<Arc<Run>> {
        let mut runs: Vec<_> = ids.iter().filter_map(|id| self.runs.get(id)).collect();
        runs.sort_by_key(|run| run.row);
        runs
    }

    /// Stops all of a session's runs, and the work that they began elsewhere. Returns those runs.
    pub async fn stop(&self, key: &SessionKey) -> Result<Vec<RunId>, Failure> {
        let runs = self.runs_in(Some(key));
        self.cancel(&runs);
        self.services.stops.announce(key, StopScope::Session).await?;
        Ok(runs)
    }

    /// Has the session's running turn store what it has said so far, so that an entry which is added to
    /// the transcript next comes after that.
    pub async fn save_transcript(&self, key: &SessionKey) {
        for run in
            self.runs.matching(|run| run.key() == key && run.profile.in_force.borrow().is_some())
        {
            let saved = run.saved.notified();
            run.save.notify_one();
            tokio::select! {
                () = saved => {}
                _ = run.ended() => {}
                () = tokio::time::sleep(SAVE_TIMEOUT) => {}
            }
        }
    }

    /// Changes a session, creating it if need be. Returns what the user should know.
    pub async fn change(
        &self,
        request: TurnRequest,
        change: Change,
    ) -> Result<Vec<Notice>, Failure> {
        let route = self.route(&request).await?;
        if !change.needs_agent() {
            match self.store().session(&route.key).await? {
                Some(stored) => return self.change_at_once(stored, change).await,
                // The session's first turn may be starting, and goes before the change is stored.
                None => drop(self.pass_to_runs(&route.key, &change)),
            }
        }
        let mut notices = Vec::new();
        if change == Change::ResetOptions {
            notices = self.restore_usual_profile(&route.key).await?;
        }
        let job = Job { change: Some(change), ..Job::new(request, route, self.snapshot(), None) };
        notices.extend(self.control(job, Action::Change).await?);
        Ok(notices)
    }

    /// Stops the session's runs and its worker, and begins a new conversation under its key.
    pub async fn reset(&self, route: Route) -> Result<(), Failure> {
        self.stop(&route.key).await?;
        self.control(Job::without_message(route, self.snapshot()), Action::Reset).await.map(drop)
    }

    /// Stops the session's runs and its worker, and frees its key. Returns what became of its worktree.
    pub async fn close(&self, route: Route) -> Result<Vec<Notice>, Failure> {
        self.stop(&route.key).await?;
        self.control(Job::without_message(route, self.snapshot()), Action::Close).await
    }

    /// Ends the session's worker once its turns are done. The next turn starts another.
    pub async fn release(&self, route: Route) -> Result<(), Failure> {
        self.control(Job::without_message(route, self.snapshot()), Action::Release).await.map(drop)
    }

    async fn control(&self, job: Job, action: Action) -> Result<Vec<Notice>, Failure> {
        let (done, answer) = oneshot::channel();
        let key = job.route.key.clone();
        self.sessions.send(&key, Message::Control(Box::new(Control { job, action, done })));
        answer.await.unwrap_or_else(|_| {
            Err(FailureKind::Interrupted.because("Drover is stopping. Send that again later."))
        })
    }
}
