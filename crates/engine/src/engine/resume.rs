//! What becomes of the runs, requests and hosts that an earlier gateway has left.

use std::collections::HashSet;
use std::sync::Arc;

use drover_domain::{EventSeq, Failure, FailureKind, Outcome, SessionKey, Status};
use drover_host::{Dismissal, HostFolder};
use drover_process::Lease;
use drover_store::{AdoptedTurn, RequestRow, UnfinishedTurn};
use futures_util::future::try_join_all;
use jiff::Timestamp;

use super::Engine;
use super::late_answers::run_of;
use crate::actor::Message;
use crate::decisions::LateRequest;
use crate::history::{History, path_of};
use crate::limits::Hold;
use crate::locks::Role;
use crate::order::Order;
use crate::queued_run::{QueuedRun, Takeover};
use crate::recovery::{LeftTurns, interrupted, recover};
use crate::request::TurnRequest;
use crate::routing::Route;
use crate::run::Run;
use crate::stored_request::StoredRequest;

impl Engine {
    /// Goes on with the turns that were running, and queues the runs that never reached a harness.
    /// Returns all of those runs. Their requests are open again by then.
    pub async fn resume_left_runs(&self) -> Result<Vec<Arc<Run>>, Failure> {
        self.follow_late_requests();
        self.services.locks.sweep().await;
        let LeftTurns { waiting, detached, offered, .. } =
            recover(self.store(), &self.services.paths).await?;
        let takeovers = self.adopt_running(detached, offered).await?;
        let waiting =
            try_join_all(waiting.into_iter().map(|turn| self.adopt_waiting(turn))).await?;
        let waiting: Vec<_> = waiting.into_iter().flatten().collect();
        self.remove_journals_but(&takeovers);
        let mut idle = HostFolder::sessions(&self.services.paths.hosts());
        idle.retain(|key| takeovers.iter().all(|it| it.queued.run.key() != key));
        // A request is shown where its run came from, so the run must be known first.
        let all = takeovers.iter().flat_map(Takeover::runs).chain(&waiting);
        let runs: Vec<_> =
            all.map(|it| Arc::clone(&it.run)).inspect(|run| self.runs.list(run)).collect();
        for row in self.store().open_requests().await? {
            self.reopen(row, &takeovers).await?;
        }
        for takeover in takeovers {
            self.take_over(takeover);
        }
        for key in &idle {
            self.sessions.send(key, Message::TakeOver(None));
        }
        for queued in waiting {
            drop(self.enqueue(queued));
        }
        Ok(runs)
    }

    /// With no gateway, ends the agent that a session has in a host, and records what it had done.
    pub(super) async fn settle_detached(
        &self,
        key: &SessionKey,
        dismissal: Dismissal,
    ) -> Result<(), Failure> {
        let paths = &self.services.paths;
        let folder = HostFolder::of(&paths.hosts(), key);
        let has_journals = || paths.journals().read_dir().is_ok_and(|mut it| it.next().is_some());
        if self.owner().role == Role::Gateway
            || !(folder.exists() || has_journals())
            || Lease::signature(&paths.gateway_lock()).is_some()
        {
            return Ok(());
        }
        if !drover_host::dismiss(&folder, dismissal).await {
            return Err(FailureKind::Busy.because(format!(
                "The agent of {key} is still at work on a turn of a gateway that has stopped. Start \
                 `drover gateway` to go on with that turn, or end it with `drover gateway stop`."
            )));
        }
        let LeftTurns { mut detached, mut offered, .. } = recover(self.store(), paths).await?;
        detached.retain(|it| it.key == *key);
        offered.retain(|it| it.key == *key);
        for takeover in self.adopt_running(detached, offered).await? {
            let run = Arc::clone(&takeover.queued.run);
            // This process has its own message to show, and follows only that.
            takeover.runs().for_each(|it| self.runs.list(&it.run));
            self.sessions.send(key, Message::TakeOver(Some(Box::new(takeover))));
            run.ended().await;
        }
        if folder.exists() && !self.sessions.has_actor(key) {
            self.sessions.send(key, Message::TakeOver(None));
        }
        Ok(())
    }

    /// The same, also in mid-turn.
    pub async fn end_detached_in(&self, key: &SessionKey) -> Result<(), Failure> {
        Box::pin(self.settle_detached(key, Dismissal::EvenInTurn)).await
    }

    /// The same for every session. Returns how many turns had been left.
    pub async fn end_detached(&self) -> Result<usize, Failure> {
        let paths = &self.services.paths;
        drover_host::dismiss_all(&paths.hosts()).await;
        let turns = recover(self.store(), paths).await?.detached;
        let keys: HashSet<_> = turns
            .iter()
            .map(|it| it.key.clone())
            .chain(HostFolder::sessions(&paths.hosts()))
            .collect();
        try_join_all(keys.iter().map(|key| self.end_detached_in(key))).await?;
        Ok(turns.len())
    }

    fn take_over(&self, takeover: Takeover) {
        takeover.runs().for_each(|it| drop(self.runs.publish(&it.run)));
        let key = takeover.queued.run.key().clone();
        self.sessions.send(&key, Message::TakeOver(Some(Box::new(takeover))));
    }

    async fn adopt_running(
        &self,
        detached: Vec<UnfinishedTurn>,
        offered: Vec<UnfinishedTurn>,
    ) -> Result<Vec<Takeover>, Failure> {
        let takeovers =
            try_join_all(detached.into_iter().map(|turn| self.adopt_detached(turn))).await?;
        let mut takeovers: Vec<_> = takeovers.into_iter().flatten().collect();
        for turn in offered {
            let Some((order, adopted)) = self.adopt(&turn).await? else { continue };
            match takeovers
                .iter_mut()
                .find(|it| *it.queued.run.key() == turn.key && it.offered.is_none())
            {
                Some(takeover) => takeover.offered = Some(renumbered(order, &turn, &adopted)),
                None => self.fail(turn, interrupted()).await?,
            }
        }
        Ok(takeovers)
    }

    async fn adopt_detached(&self, turn: UnfinishedTurn) -> Result<Option<Takeover>, Failure> {
        let Some((mut order, AdoptedTurn { session, saved_records, .. })) =
            self.adopt(&turn).await?
        else {
            return Ok(None);
        };
        // The session has been made, and its folder chosen.
        order.request = TurnRequest {
            fresh: false,
            worktree: false,
            cwd: None,
            caller_dir: None,
            ..order.request
        };
        order.is_resumed = true;
        let mut queued = QueuedRun::new(order, turn.row, session.as_ref().map(|it| &it.session));
        let (run, paths) = (Arc::clone(&queued.run), self.services.paths.clone());
        let replayed =
            tokio::task::spawn_blocking(move || History::replay(&run, &paths, saved_records)).await;
        match (replayed.unwrap_or_else(|panic| Err(panic.into())), session) {
            (Ok(history), Some(session)) => {
                tracing::info!(run = %turn.run_id, "going on with a turn that was running");
                // A worker that has to be started anew gets the profile that the turn had.
                queued.order.request.permissions = Some(history.permissions);
                Ok(Some(Takeover { queued, history, session, offered: None }))
            }
            (replayed, _) => {
                tracing::error!(run = %turn.run_id, error = ?replayed.err(), "a running turn's journal or session is damaged");
                self.fail(turn, interrupted()).await.map(|()| None)
            }
        }
    }

    async fn adopt_waiting(&self, turn: UnfinishedTurn) -> Result<Option<QueuedRun>, Failure> {
        let Some((order, adopted)) = self.adopt(&turn).await? else { return Ok(None) };
        if order.request.is_background() {
            // Its host says again that the agent is at work.
            return Ok(self.store().forget_unsent(turn.row).await.map(|()| None)?);
        }
        tracing::info!(run = %turn.run_id, "resuming a run that was waiting");
        let last = match &adopted.session {
            Some(stored) => self.store().last_turn(stored.row).await.ok().flatten(),
            None => None,
        };
        let hold = last
            .filter(|it| it.outcome.ended_at >= adopted.admitted_at)
            .and_then(|it| Hold::after(&it.outcome));
        // The run needs no policy: the turn that it meant to join or to stop is over.
        Ok(Some(QueuedRun { policy: None, hold, ..renumbered(order, &turn, &adopted) }))
    }

    /// `None` if another process has the turn, or if it is damaged and has now failed.
    async fn adopt(&self, turn: &UnfinishedTurn) -> Result<Option<(Order, AdoptedTurn)>, Failure> {
        let Some(mut adopted) = self.store().adopt(turn, self.owner().name.clone()).await? else {
            return Ok(None);
        };
        let request = match serde_json::from_str(&adopted.request) {
            Ok(request) => {
                TurnRequest { message: std::mem::take(&mut adopted.message).into(), ..request }
            }
            Err(error) => {
                tracing::error!(run = %turn.run_id, %error, "a stored turn's request is damaged");
                let unsent = FailureKind::Interrupted
                    .because("This message is damaged in Drover's database, and never reached the agent. Send it again.");
                return self
                    .fail(turn.clone(), if turn.can_wait { unsent } else { interrupted() })
                    .await
                    .map(|()| None);
            }
        };
        if turn.can_wait {
            // A session that cannot be read fails its turn, which reads it again.
            adopted.session = self.store().session(&turn.key).await.ok().flatten();
        }
        let route = Route { key: turn.key.clone(), agent: turn.agent.clone() };
        let order = Order::new(
            request,
            route,
            self.snapshot(),
            adopted.session.as_ref().map(|it| &it.session),
        );
        Ok(Some((order, adopted)))
    }

    async fn fail(&self, turn: UnfinishedTurn, failure: Failure) -> Result<(), Failure> {
        let outcome = Outcome::bare(turn.run_id, turn.key, turn.agent, Status::Failed(failure));
        Ok(self
            .store()
            .finish(turn.row, Arc::new(Outcome { session_id: turn.session, ..outcome }), None)
            .await?)
    }

    /// Opens a stored request again, unless its turn's journal shows that it was settled.
    async fn reopen(&self, row: RequestRow, takeovers: &[Takeover]) -> Result<(), Failure> {
        let RequestRow { id, request, run_id, key, agent, turn_request } = row;
        let request = serde_json::from_str::<StoredRequest>(&request).ok();
        let turn = turn_request.and_then(|it| serde_json::from_str::<TurnRequest>(&it).ok());
        let history =
            takeovers.iter().find(|it| *it.queued.run.id() == run_id).map(|it| &it.history);
        let is_awaited = history.is_some_and(|it| it.awaits(&id));
        let is_late = history.is_none_or(|it| it.outlasted.contains(&id))
            && self.store().turn_state(&run_of(&id)).await?.is_none();
        match (request, turn) {
            (Some(request @ StoredRequest::Prior(_)), _) if let Some(run) = self.run(&run_id) => {
                self.decisions().open(request);
                // The run asks the same again, unless the folder has changed.
                let this = self.clone();
                self.spawn(async move {
                    run.ended().await;
                    this.decisions().cancel(&id);
                });
            }
            (Some(request), _) if is_awaited => self.decisions().open(request),
            (Some(request), Some(turn))
                if is_late && !matches!(request, StoredRequest::Prior(_)) =>
            {
                self.decisions().open_late(LateRequest {
                    request,
                    turn,
                    route: Route { key, agent },
                });
            }
            _ => self.store().close_request(&id).await?,
        }
        Ok(())
    }

    fn remove_journals_but(&self, takeovers: &[Takeover]) {
        let paths = &self.services.paths;
        let kept: HashSet<_> =
            takeovers.iter().map(|it| path_of(paths, it.queued.run.id())).collect();
        for file in paths.journals().read_dir().into_iter().flatten().flatten().map(|it| it.path())
        {
            if !kept.contains(&file) {
                let _ = std::fs::remove_file(file);
            }
        }
    }
}

/// A run whose log begins anew.
fn renumbered(order: Order, turn: &UnfinishedTurn, adopted: &AdoptedTurn) -> QueuedRun {
    let queued = QueuedRun::new(order, turn.row, adopted.session.as_ref().map(|it| &it.session));
    // A reader may come back with a number from the earlier gateway, which is far below the time.
    queued.run.log.start_after(EventSeq(Timestamp::now().as_millisecond().unsigned_abs()));
    queued
}
