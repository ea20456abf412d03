//! Stopping runs, and changing, resetting and closing sessions.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::{Failure, FailureKind, Notice, Outcome, Returned, RunId, SessionKey};
use drover_host::Dismissal;
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::Engine;
use crate::actor::Message;
use crate::change::Change;
use crate::control::{Action, Control};
use crate::limits;
use crate::locks::Role;
use crate::order::Order;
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
        self.end_detached_in(key).await?;
        self.services.decisions.cancel_late(key, None);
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

    /// Whether the session works, or would begin, in a folder that nobody has chosen.
    pub async fn has_no_workspace(&self, route: &Route) -> Result<bool, Failure> {
        let session = self.store().session(&route.key).await?.map(|it| it.session);
        let order = Order::without_message(route.clone(), self.snapshot());
        Ok(crate::plan::has_no_workspace(&order, session.as_ref()))
    }

    /// The folder in which this request would begin a session, unless that is its agent's own.
    pub fn first_folder(&self, route: &Route, request: &TurnRequest) -> Option<PathBuf> {
        let order = Order::without_message(route.clone(), self.snapshot());
        crate::plan::first_folder(&Order { request: request.clone(), ..order })
    }

    /// Whether a run of the session has its turn, rather than waits for one.
    pub fn has_turn(&self, key: &SessionKey) -> bool {
        !self.runs.matching(|run| run.key() == key && run.is_running()).is_empty()
    }

    /// When the session can go on, if its last turn has met a usage limit whose end is known.
    pub async fn limit_reset(&self, key: &SessionKey) -> Result<Timestamp, Failure> {
        if self.owner().role != Role::Gateway {
            return Err(FailureKind::Usage.because(
                "Only a gateway can wait for a limit to reset. Start one with `drover gateway`, or \
                 send /continue later.",
            ));
        }
        let last = self.last_outcome(key).await?;
        let resets_at = last.and_then(|it| it.status.failure()?.resets_at);
        let unknown =
            "The last turn met no usage limit whose end is known. /continue resumes a turn now.";
        Ok(limits::resume_time(resets_at.ok_or_else(|| FailureKind::Input.because(unknown))?, 0))
    }

    /// The runs that end when a turn which has met a usage limit is given up: its resumption, and all
    /// that wait. `None` if the session has moved on.
    pub async fn runs_behind(
        &self,
        key: &SessionKey,
        limited: &RunId,
    ) -> Result<Option<Vec<RunId>>, Failure> {
        let resumption = limits::resumption_id(limited);
        let is_last = self.last_outcome(key).await?.is_some_and(|it| it.run_id == *limited);
        let runs = self
            .runs
            .matching(|run| run.key() == key && (!run.is_running() || *run.id() == resumption));
        Ok(is_last.then(|| runs.iter().map(|run| run.id().clone()).collect()))
    }

    async fn last_outcome(&self, key: &SessionKey) -> Result<Option<Outcome>, Failure> {
        let Some(stored) = self.store().session(key).await? else { return Ok(None) };
        Ok(self.store().last_turn(stored.row).await?.map(|it| it.outcome))
    }

    /// Changes a session, creating it if need be. Returns what the user should know.
    pub async fn change(
        &self,
        request: TurnRequest,
        change: Change,
    ) -> Result<Vec<Notice>, Failure> {
        let route = self.route(&request).await?;
        Box::pin(self.settle_detached(&route.key, Dismissal::IfIdle)).await?;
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
        let order =
            Order { change: Some(change), ..Order::new(request, route, self.snapshot(), None) };
        notices.extend(self.control(order, Action::Change).await?);
        Ok(notices)
    }

    /// Stops the session's runs and its worker, and begins a new conversation under its key.
    pub async fn reset(&self, route: Route) -> Result<(), Failure> {
        self.stop(&route.key).await?;
        self.control(Order::without_message(route, self.snapshot()), Action::Reset).await.map(drop)
    }

    /// Stops the session's runs and its worker, and frees its key. Returns what became of its worktree.
    pub async fn close(&self, route: Route) -> Result<Vec<Notice>, Failure> {
        self.stop(&route.key).await?;
        self.control(Order::without_message(route, self.snapshot()), Action::Close).await
    }

    /// Ends the session's worker once its turns are done. The next turn starts another.
    pub async fn release(&self, route: Route) -> Result<(), Failure> {
        self.control(Order::without_message(route, self.snapshot()), Action::Release)
            .await
            .map(drop)
    }

    /// Ends an idle worker that has commands running. Returns what the user should know, if it had any.
    pub async fn end_commands(&self, key: &SessionKey) -> Result<Vec<Notice>, Failure> {
        let stored = self.store().session(key).await?.filter(|_| self.sessions.has_actor(key));
        let Some(stored) = stored else { return Ok(Vec::new()) };
        let order = Order::without_message(Route::of(&stored.session), self.snapshot());
        self.control(order, Action::EndCommands).await
    }

    async fn control(&self, order: Order, action: Action) -> Result<Vec<Notice>, Failure> {
        let (done, answer) = oneshot::channel();
        let key = order.route.key.clone();
        self.sessions.send(&key, Message::Control(Box::new(Control { order, action, done })));
        answer.await.unwrap_or_else(|_| {
            Err(FailureKind::Interrupted.because("Drover is stopping. Send that again later."))
        })
    }
}
