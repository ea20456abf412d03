//! A turn that an earlier gateway has left. An agent in a host has gone on meanwhile, and a runtime
//! of ours goes on from its stored history.

use std::sync::atomic::Ordering;

use drover_domain::text::is_slash_command;
use drover_domain::{Backend, FailureKind, Session, Status, StoredSession, Usage};
use jiff::Timestamp;
use tokio::time::Instant;

use super::Turn;
use super::active::Dispatched;
use super::checkpoint::Checkpoint;
use super::prepare::Preparation;
use super::steering::Steering;
use crate::decisions::LateRequest;
use crate::history::{History, Record};
use crate::hosts::{self, Rejoined};
use crate::live_session::{LiveSession, LockedSession};
use crate::locks::Role;
use crate::queued_run::QueuedRun;
use crate::recovery::interrupted;
use crate::stored_request::StoredRequest;

/// A turn may be what makes Drover crash.
const MAX_CRASHES: u8 = 3;
/// A turn may also restart Drover on purpose, again and again.
const MAX_TAKEOVERS: u8 = 10;

impl Turn {
    /// Returns the session if its worker can take another turn.
    pub async fn take_over(
        mut self,
        mut steering: Steering,
        mut history: History,
        StoredSession { row, session, .. }: StoredSession,
        offered: Option<QueuedRun>,
    ) -> Option<LockedSession> {
        let age = Timestamp::now().duration_since(history.began_at).try_into().unwrap_or_default();
        self.started = Instant::now().checked_sub(age).unwrap_or(self.started);
        let Self { services, run, .. } = &self;
        history.add(run, Record::Resumed);
        run.was_joined.store(!history.joined.is_empty(), Ordering::Relaxed);
        steering
            .take_over(offered, services.store.joined_messages(run.row).await.unwrap_or_default());
        let mut dispatched =
            Dispatched { session, row, checkpoint: Checkpoint::default(), history };
        let _lane = services.pool.enter(self.order.request.lane).await;
        let worker = match dispatched.session.backend {
            Backend::Acp => Box::pin(self.rejoin_agent(&mut dispatched)).await,
            Backend::Model => Box::pin(self.restart_runtime(&mut dispatched)).await,
        };
        let locked = match worker {
            Ok(mut locked) => {
                locked.live.row = Some(row);
                Box::pin(self.follow(&mut steering, locked, dispatched)).await
            }
            Err(_) if self.lifecycle.cutoff.is_cancelled() && self.lifecycle.keeps_turns() => {
                dispatched.history.add(run, Record::Left);
                None
            }
            Err(status) => {
                Box::pin(self.conclude_without_worker(&mut steering, dispatched, status)).await
            }
        };
        steering.finish().await;
        locked
    }

    async fn rejoin_agent(&self, dispatched: &mut Dispatched) -> Result<LockedSession, Status> {
        let rejoining = hosts::rejoin(
            &self.services,
            &self.lifecycle,
            self.run.key(),
            dispatched.history.signal,
        );
        let Rejoined { mut locked, idle_since, .. } = rejoining.await.map_err(Status::Failed)?;
        // What has been written since the turn ended is someone else's work.
        let ended_at = idle_since.filter(|it| *it > dispatched.history.began_at);
        self.reopen_checkpoint(dispatched, &mut locked.live, ended_at).await;
        Ok(locked)
    }

    /// If the first snapshot was not there yet, it is taken now, and knows which files it is late for.
    async fn reopen_checkpoint(
        &self,
        dispatched: &mut Dispatched,
        live: &mut LiveSession,
        ended_at: Option<Timestamp>,
    ) {
        let Self { services, order, run, sink, .. } = self;
        let Dispatched { session, checkpoint, history, .. } = dispatched;
        *checkpoint = Checkpoint::due(services, order, session, live.sandbox.clone()).await;
        checkpoint.reopen(services, run.row, ended_at).await;
        if !live.worker.has_only_our_tools() {
            checkpoint.begin(services, run.row, session, sink, Some(history.began_at)).await;
        }
    }

    async fn restart_runtime(&self, dispatched: &mut Dispatched) -> Result<LockedSession, Status> {
        let Self { services, lifecycle, order, run, sink, .. } = self;
        let history = &dispatched.history;
        if let Some(status) = history.stop.clone() {
            return Err(status);
        } else if services.owner.role == Role::OneShot
            || history.takeovers > MAX_TAKEOVERS
            || is_slash_command(&order.request.message)
        {
            return Err(Status::Failed(interrupted()));
        } else if history.crashes >= MAX_CRASHES {
            return Err(Status::Failed(FailureKind::Interrupted.because(format!(
                "Drover has crashed {MAX_CRASHES} times during this turn, so it was not taken up again. It may \
                 have changed files. See `drover logs`, and send /continue to resume it."
            ))));
        }
        let (preparation, lease) =
            Preparation::begin(services, lifecycle, order, sink, None).await?;
        let (mut locked, plan) =
            preparation.worker(lease, run.row).await.map_err(|it| it.status)?;
        dispatched.session = Session { answered: dispatched.session.answered, ..plan.session };
        self.reopen_checkpoint(dispatched, &mut locked.live, None).await;
        Ok(locked)
    }

    /// Nobody knows when the agent last wrote, so its checkpoint stays open, as after any crash.
    async fn conclude_without_worker(
        &self,
        steering: &mut Steering,
        mut dispatched: Dispatched,
        status: Status,
    ) -> Option<LockedSession> {
        let decisions = &self.services.decisions;
        let history = &mut dispatched.history;
        let status = history.stop.clone().unwrap_or(status);
        let approvals =
            history.asked.values().map(|it| StoredRequest::Approval(Box::new(it.clone())));
        let questions = history.open_questions.values();
        let questions = questions.map(|it| StoredRequest::Questions(Box::new(it.clone())));
        for request in approvals.chain(questions).collect::<Vec<_>>() {
            let id = request.id().clone();
            decisions.add_late(LateRequest {
                request,
                turn: self.run.request().clone(),
                route: self.order.route.clone(),
            });
            if history.stop.is_some() || status == Status::Cancelled {
                decisions.cancel(&id);
            }
            history
                .add(&self.run, Record::Outlasted(id))
                .into_iter()
                .for_each(|it| self.run.log.append(it));
        }

        self.conclude(steering, None, dispatched, status, Usage::default()).await
    }
}
