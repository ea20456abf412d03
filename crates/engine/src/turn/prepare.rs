//! All that comes before the prompt. A turn that fails here has left its session as it was.

use std::collections::HashSet;
use std::time::Duration;

use drover_domain::{
    Failure, FailureKind, Notice, Pace, PermissionProfile, Session, SessionRow, Status, WorkerSpec,
};
use drover_process::Lease;

use super::feed::Feed;
use crate::engine::Shared;
use crate::live::{Held, Live};
use crate::plan::{Lineage, Plan, plan};
use crate::recover;
use crate::run::Job;

/// A file lock cannot be awaited and cancelled, so it is tried again at this pace.
const LOCK_RETRY: Duration = Duration::from_millis(25);

/// The dispatch is committed, and the prompt is the next thing to happen.
pub struct Ready {
    pub session: Session,
    pub row: SessionRow,
    pub lineage: Lineage,
    pub permissions: PermissionProfile,
}

pub struct Preparation<'a> {
    shared: &'a Shared,
    job: &'a Job,
    feed: &'a mut Feed,
    /// Kept here rather than in a future, so that it can be closed when that is cut short.
    live: Option<Box<Live>>,
}

impl<'a> Preparation<'a> {
    pub async fn run(
        shared: &'a Shared,
        job: &'a Job,
        feed: &'a mut Feed,
        held: Option<Held>,
    ) -> Result<(Held, Ready), Status> {
        let halt = feed.halt.clone();
        let (live, lease) = held.map(|held| (held.live, held.lease)).unzip();
        let mut this = Self { shared, job, feed, live };
        let lease = if let Some(lease) = lease {
            lease
        } else {
            halt.race("another run held the session", this.take_session()).await?
        };
        let (mut live, plan) =
            match halt.race("the agent was starting", this.prepare_worker(&lease)).await {
                Ok(prepared) => prepared,
                Err(status) => return Err(this.abandon(status).await),
            };
        match this.dispatch(plan).await {
            Ok(ready) => {
                live.row = Some(ready.row);
                Ok((Held { live, lease }, ready))
            }
            Err(failure) => {
                Err(Self { live: Some(live), ..this }.abandon(Status::Failed(failure)).await)
            }
        }
    }

    async fn abandon(self, status: Status) -> Status {
        if let Some(live) = self.live {
            live.close(self.shared, Pace::Hurried).await;
        }
        status
    }

    async fn take_session(&mut self) -> Result<Lease, Failure> {
        let key = &self.job.receipt.route.key;
        let mut told = false;
        loop {
            if let Some(lease) = self.shared.locks.session(key).await? {
                if lease.was_abandoned() {
                    recover(&self.shared.store, &self.shared.places).await?;
                }
                return Ok(lease);
            }
            if !std::mem::replace(&mut told, true) {
                let text = format!(
                    "The session {key} is busy with another run. Waiting for it to finish."
                );
                self.feed.notice(Notice::info(text)).await;
            }
            tokio::time::sleep(LOCK_RETRY).await;
        }
    }

    async fn prepare_worker(&mut self, lease: &Lease) -> Result<(Box<Live>, Plan), Failure> {
        let mut plan =
            plan(self.job, self.shared.store.session(&self.job.receipt.route.key).await?)?;
        for notice in std::mem::take(&mut plan.notices) {
            self.feed.notice(notice).await;
        }
        let unfit = |live: &mut Box<Live>| {
            live.row.map(Lineage::Continues) != Some(plan.lineage)
                || live.cwd != plan.session.cwd
                || live.permissions != plan.options.permissions
                || !live.catch_up()
        };
        if let Some(live) = self.live.take_if(unfit) {
            live.close(self.shared, Pace::Patient).await;
        }
        let live = match self.live.take() {
            Some(live) => live,
            None => Box::new(self.open(&plan, lease).await?),
        };
        let live = self.live.insert(live);

        let own_model = live.worker.state().model;
        for notice in live.worker.configure(&plan.options).await? {
            self.feed.notice(notice).await;
        }
        live.catch_up();
        live.publish_aside(self.shared).await;

        let (state, session) = (live.worker.state(), &mut plan.session);
        let displaced = session.options.displaced_model.take().or(own_model);
        session.options.displaced_model = displaced.filter(|_| self.job.request.model.is_some());
        session.native_id = Some(state.native_id);
        let lost = || FailureKind::Internal.because("A bug in Drover lost the agent's process.");
        Ok((self.live.take().ok_or_else(lost)?, plan))
    }

    async fn open(&mut self, plan: &Plan, lease: &Lease) -> Result<Live, Failure> {
        let Plan { harness, session, options, .. } = plan;
        if let Some(notice) = harness.announcement() {
            self.feed.notice(notice).await;
        }
        let spec = WorkerSpec {
            agent: session.agent.clone(),
            cwd: session.cwd.clone(),
            resume: session.native_id.clone(),
            permissions: options.permissions,
            custody: lease.custody(),
        };
        let worker = match harness.open(spec.clone()).await {
            // Most agents save a conversation only once they have answered in it.
            Err(failure) if failure.kind == FailureKind::SessionLoad && !session.answered => {
                let text = "The agent never answered in this session and has not kept it, so it starts anew.";
                self.feed.notice(Notice::warning(text)).await;
                harness.open(WorkerSpec { resume: None, ..spec }).await
            }
            opened => opened,
        }?;
        Ok(Live {
            worker,
            key: session.key.clone(),
            row: None,
            cwd: session.cwd.clone(),
            permissions: options.permissions,
            grants: HashSet::new(),
            aside: String::new(),
        })
    }

    /// Not raced against a halt: the turn must know whether this was committed.
    async fn dispatch(&mut self, plan: Plan) -> Result<Ready, Failure> {
        let Plan { session, lineage, options, .. } = plan;
        let existing = if let Lineage::Continues(row) = lineage { Some(row) } else { None };
        let row =
            self.shared.store.dispatch(self.job.receipt.row, existing, session.clone()).await?;
        Ok(Ready { session, row, lineage, permissions: options.permissions })
    }
}
