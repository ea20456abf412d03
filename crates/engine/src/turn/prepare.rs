//! All that comes before the prompt. A turn that fails here has left its session as it was, and a warm
//! agent running.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::{
    Backend, CallerVariables, Failure, FailureKind, Notice, Progress, Session, Shutdown, Status,
    Trust, WorkerSpec,
};
use drover_process::Lease;
use drover_store::TurnRow;
use serde_json::json;

use super::event_sink::EventSink;
use super::trust::{Standing, TrustCheck};
use crate::change::Change;
use crate::lifecycle::Lifecycle;
use crate::live_session::{LiveSession, LockedSession};
use crate::locks::{LOCK_RETRY, Role};
use crate::order::Order;
use crate::plan::{Lineage, Plan, plan};
use crate::recovery::recover;
use crate::services::Services;

/// More than a start says between two looks at them.
const PROGRESS_NOTICES: usize = 8;

pub struct Preparation<'a> {
    services: &'a Services,
    lifecycle: &'a Lifecycle,
    order: &'a Order,
    sink: &'a EventSink,
    /// Kept here rather than in a future, so that it can be closed when that is cut short.
    live: Option<Box<LiveSession>>,
    /// A folder in the worktree that was made for this order.
    new_worktree: Option<PathBuf>,
    /// Whether the worker is the one that the session had, with the options that it had.
    is_untouched: bool,
    turn: Option<TurnRow>,
}

/// Why an order did not get its worker.
pub struct Unprepared {
    pub status: Status,
    /// The session's warm worker, which may have work going on in the background.
    pub kept: Option<LockedSession>,
}

impl From<Status> for Unprepared {
    fn from(status: Status) -> Self {
        Self { status, kept: None }
    }
}

impl<'a> Preparation<'a> {
    /// Takes the session's lock, unless it is held already.
    pub async fn begin(
        services: &'a Services,
        lifecycle: &'a Lifecycle,
        order: &'a Order,
        sink: &'a EventSink,
        locked: Option<LockedSession>,
    ) -> Result<(Self, Lease), Status> {
        // An agent whose session another process has had since knows too little.
        let locked = locked.filter(|locked| !locked.lease.is_lost());
        let (live, lease) = locked.map(|locked| (locked.live, locked.lease)).unzip();
        let mut this = Self {
            services,
            lifecycle,
            order,
            sink,
            live,
            new_worktree: None,
            is_untouched: true,
            turn: None,
        };
        let lease = match lease {
            Some(lease) => lease,
            None => sink.stop.race("another run held the session", this.take_session()).await?,
        };
        Ok((this, lease))
    }

    /// Gets a worker with the order's options applied.
    pub async fn worker(
        self,
        lease: Lease,
        turn: TurnRow,
    ) -> Result<(LockedSession, Plan), Unprepared> {
        let (live, lease, plan) =
            Box::pin(Self { turn: Some(turn), ..self }.worker_if_due(lease)).await?;
        let lost = || {
            Status::Failed(
                FailureKind::Internal.because("A bug in Drover lost the agent's process."),
            )
        };
        Ok((LockedSession { live: live.ok_or_else(lost)?, lease }, plan))
    }

    /// The same, but a session that is being made goes without one if its machine may be long in
    /// coming, or its folder must be trusted first. Only a turn can show that wait and be stopped.
    pub async fn worker_if_due(
        mut self,
        lease: Lease,
    ) -> Result<(Option<Box<LiveSession>>, Lease, Plan), Unprepared> {
        let stop = &self.sink.stop;
        let status = match Box::pin(
            stop.race("the agent was starting", self.prepare_worker(&lease)),
        )
        .await
        {
            Ok((live, plan)) => return Ok((live, lease, plan)),
            Err(status) => status,
        };
        let services = self.services;
        let unused = self.new_worktree.take();
        let kept = self.live.take_if(|_| self.is_untouched);
        self.end_worker(Shutdown::Fast).await;
        if let Some(folder) = unused {
            services.folders.leave(&folder).await;
        }
        Err(Unprepared { status, kept: kept.map(|live| LockedSession { live, lease }) })
    }

    /// For an order that leaves the worker alone.
    pub fn unchanged(self, lease: Lease) -> Option<LockedSession> {
        self.live.map(|live| LockedSession { live, lease })
    }

    pub async fn end_worker(self, shutdown: Shutdown) {
        if let Some(live) = self.live {
            live.close(self.services, shutdown).await;
        }
    }

    /// `why` is as in [`LiveSession::retire`].
    pub async fn retire_worker(self, why: &str) {
        if let Some(live) = self.live {
            live.retire(self.services, why).await;
        }
    }

    /// Why the agent's start can wait for the first message, if it can. A sandboxed agent behind a
    /// launcher starts now, so that its refusal comes at once.
    fn reason_to_wait(&self, plan: &Plan, standing: &Standing) -> Result<Option<String>, Failure> {
        let has_launcher = self.order.snapshot.config.launcher_of(&plan.session).is_some();
        let is_new = self.order.change.as_ref().is_some_and(Change::creates);
        let is_moving = matches!(self.order.change, Some(Change::Folder(_)));
        let is_required = plan.sandbox.as_ref().is_some_and(|it| !it.is_optional());
        let is_task = matches!(self.order.change, Some(Change::Task { .. }));
        Ok(if is_task || (is_new && has_launcher && !is_required) {
            Some(format!("It starts {} with its first message.", plan.harness.check()?))
        } else {
            let text = "Its folder is not trusted yet. The next message asks for that, and starts the agent.";
            ((is_new || is_moving) && standing.bars_start()).then(|| text.to_owned())
        })
    }

    async fn take_session(&mut self) -> Result<Lease, Failure> {
        let key = &self.order.route.key;
        let mut told = false;
        loop {
            if let Some(lease) = self.services.locks.session(key).await? {
                if lease.was_abandoned() {
                    recover(&self.services.store, &self.services.paths).await?;
                }
                return self.services.locks.sign(lease, self.services.owner.role);
            }
            if self.services.owner.role == Role::OneShot
                && self.services.locks.holder(key) == Some(Role::Gateway)
            {
                return Err(FailureKind::Busy.because(format!(
                    "The gateway holds the session {key}. Leave out --local to run the turn there, \
                     or stop the gateway first."
                )));
            }
            if !std::mem::replace(&mut told, true) {
                let text = format!(
                    "The session {key} is busy with another run. Waiting for it to finish."
                );
                self.sink.notice(Notice::info(text)).await;
            }
            tokio::time::sleep(LOCK_RETRY).await;
        }
    }

    async fn prepare_worker(
        &mut self,
        lease: &Lease,
    ) -> Result<(Option<Box<LiveSession>>, Plan), Failure> {
        let mut plan = plan_with_hooks(self.services, self.order).await?;
        if self.order.request.worktree {
            self.move_to_worktree(&mut plan).await?;
        }
        self.apply_openings(&mut plan).await?;
        let missing = self.live.as_ref().and_then(|it| it.missing_sandbox.as_ref());
        if missing.is_some() && missing == plan.sandbox.as_ref() {
            plan.go_without_sandbox();
        }
        for notice in std::mem::take(&mut plan.notices) {
            self.sink.notice(notice).await;
        }
        let runtime = (plan.session.backend, plan.session.harness.clone());
        let is_in_place =
            |live: &LiveSession| live.cwd == plan.session.cwd && live.runtime == runtime;
        let check =
            TrustCheck { services: self.services, order: self.order, plan: &plan, turn: self.turn };
        let warm = self.live.as_deref().filter(|it| is_in_place(it)).map(|it| it.trust);
        let standing = Box::pin(check.run(warm, self.sink)).await?;
        let refusal = check.before_start(&standing);
        let for_agent = if refusal.is_ok() { self.before_turn(&plan, lease).await? } else { None };
        let is_unfit = |live: &LiveSession| {
            live.row.map(Lineage::Continues) != Some(plan.lineage)
                || !is_in_place(live)
                || live.permissions != plan.options.permissions
                || live.trust != standing.trust()
                || !live.has_sandbox_for(plan.sandbox.as_ref())
                || !live.variables.serve(&self.order.request.variables)
                || live
                    .config
                    .as_ref()
                    .is_some_and(|it| !Arc::ptr_eq(it, &self.order.snapshot.config))
                || standing.bars_start()
        };
        let why = match &mut self.live {
            Some(live) if is_unfit(live) => Some("this turn needs it started with other settings"),
            Some(live) => live.worker.is_stale().await.then_some("it had to be started anew"),
            None => None,
        };
        if let Some((why, live)) = why.and_then(|why| Some((why, self.live.take()?))) {
            live.retire(self.services, why).await;
        }
        let is_warm = self.live.is_some();
        self.is_untouched = false;
        let live = if let Some(live) = self.live.take() {
            live
        } else if let Some(text) = self.reason_to_wait(&plan, &standing)? {
            self.sink.notice(Notice::info(text)).await;
            return Ok((None, plan));
        } else {
            if let Some(notice) = refusal? {
                self.sink.notice(notice).await;
            }
            Box::new(Box::pin(self.open_or_ask(&mut plan, standing.trust(), lease)).await?)
        };
        let live = self.live.insert(live);
        let own_model = live.worker.state().model.or(plan.session.model.take());
        match live.worker.configure(&plan.options).await {
            Ok(notices) => {
                live.options = plan.options.clone();
                for notice in notices {
                    self.sink.notice(notice).await;
                }
            }
            Err(failure) => {
                self.is_untouched = is_warm && live.restore_options(own_model).await;
                return Err(failure);
            }
        }

        let state = live.worker.state();
        let session = &mut plan.session;
        let handover = &mut session.options.handover;
        *handover =
            handover.take().into_iter().chain(for_agent).reduce(|a, b| format!("{a}\n\n{b}"));
        let displaced = session.options.displaced_model.take().or(own_model);
        session.options.displaced_model = displaced
            .filter(|_| self.order.request.model.is_some() || session.settings.model.is_some());
        session.model = state.model;
        session.options.last_mode = state.mode;
        session.options.models = state.models;
        session.options.modes = state.modes;
        session.options.commands = state.commands;
        session.options.can_steer = state.can_steer;
        session.options.machine = state.machine;
        // A conversation that was never prompted cannot be loaded, so its id is not worth keeping.
        if self.order.change.is_none() {
            session.native_id = Some(state.native_id);
        }
        if let Some((row, wanted)) = plan.lineage.row().zip(self.order.request.sandbox) {
            self.services
                .store
                .edit_settings(row, move |settings| settings.sandbox = wanted)
                .await?;
        }
        Ok((self.live.take(), plan))
    }

    async fn move_to_worktree(&mut self, plan: &mut Plan) -> Result<(), Failure> {
        let folders = self.services.folders.clone();
        let continues = plan.lineage.row().is_some();
        if let Some(folder) = folders.own_worktree(&plan.session, continues).await? {
            plan.session.cwd = folder;
            return Ok(());
        }
        let Session { settings, agent, .. } = &plan.session;
        let hint = match &self.order.change {
            Some(Change::Task { title, .. }) => title.clone(),
            _ => settings.label.clone().unwrap_or_else(|| agent.to_string()),
        };
        let (session, base) = (plan.session.clone(), self.order.request.base.clone());
        let hidden = plan.sandbox.as_ref().map(|it| it.hidden.clone()).unwrap_or_default();
        // A task of its own, so that a stop leaves no half of a worktree.
        let making = self
            .lifecycle
            .work
            .spawn(async move { folders.make_worktree(&session, &base, &hint, &hidden).await });
        let (folder, notices) =
            making.await.map_err(|it| FailureKind::Internal.because(it.to_string()))??;
        self.new_worktree = Some(folder.clone());
        plan.session.cwd = folder;
        plan.notices.extend(notices);
        Ok(())
    }

    async fn apply_openings(&mut self, plan: &mut Plan) -> Result<(), Failure> {
        if let Some(policy) = plan.sandbox.as_mut().filter(|_| self.order.request.sender.is_owner) {
            for opening in self.services.folders.openings(&plan.session).await? {
                policy.open(opening);
            }
        }
        Ok(())
    }

    async fn before_turn(&mut self, plan: &Plan, lease: &Lease) -> Result<Option<String>, Failure> {
        let Self { services, order, sink, .. } = self;
        let context = services.step_context(order, &plan.session, lease, sink.progress());
        let Some(context) = context.filter(|_| order.change.is_none() && !order.is_resumed) else {
            return Ok(None);
        };
        let _pause = sink.stop.clock.pause();
        services.steps.before_turn(&context).await
    }

    /// Where a sandbox that only the profile wants cannot be had, the agent starts so that it asks.
    async fn open_or_ask(
        &mut self,
        plan: &mut Plan,
        trust: Trust,
        lease: &Lease,
    ) -> Result<LiveSession, Failure> {
        let why = match self.open(plan, trust, lease).await {
            Err(failure) if failure.kind == FailureKind::NoSandbox => failure,
            opened => return opened,
        };
        let missing_sandbox = plan.go_without_sandbox();
        let live = Box::pin(self.open(plan, trust, lease)).await?;
        let text = format!("{why} Until then the agent asks, as under approve-reads.");
        self.sink.notice(Notice::warning(text)).await;
        Ok(LiveSession { missing_sandbox, ..live })
    }

    async fn open(
        &mut self,
        plan: &Plan,
        trust: Trust,
        lease: &Lease,
    ) -> Result<LiveSession, Failure> {
        let Plan { harness, sandbox, session, options, .. } = plan;
        // Its parent holds a place while it waits, so none might ever come free.
        if matches!(self.order.change, Some(Change::Delegate(_)))
            && self.services.pool.is_exhausted()
        {
            return Err(FailureKind::Busy.because("As many sessions are at work as acp.maxConcurrentSessions allows. Try again later."));
        }
        let slot = self.services.pool.slot().await?;
        if let Some(notice) = harness.announcement() {
            self.sink.notice(notice).await;
        }
        let (teller, mut news) = tokio::sync::mpsc::channel(PROGRESS_NOTICES);
        let progress: Progress = Arc::new(move |notice| drop(teller.try_send(notice)));
        let worktree = self.order.snapshot.workspaces.worktree_at(&session.cwd);
        let spec = WorkerSpec {
            variables: CallerVariables {
                worktree: worktree.map(|it| it.variables()).unwrap_or_default(),
                ..self.order.request.variables.clone()
            },
            agent: session.agent.clone(),
            key: session.key.clone(),
            session: session.id.clone(),
            cwd: session.cwd.clone(),
            resume: session.native_id.clone(),
            permissions: options.permissions,
            trust,
            sandbox: sandbox.clone(),
            process_owner: lease.owner(),
            history: Arc::new(self.services.store.clone()),
            bridges: Vec::new(),
            bridge_port: None,
            detach_limit: (self.services.owner.role == Role::Gateway).then(|| {
                Duration::from_mins(self.order.snapshot.config.gateway.detach_minutes.into())
            }),
            progress: self.order.change.is_none().then_some(progress),
        };
        let worker = match self.sink.during(&mut news, harness.open(spec.clone())).await {
            // Most agents save a conversation only once they have answered in it.
            Err(failure) if failure.kind == FailureKind::SessionLoad && !session.answered => {
                let text = "The agent never answered in this session and has not kept it, so it starts anew.";
                self.sink.notice(Notice::warning(text)).await;
                self.sink.during(&mut news, harness.open(WorkerSpec { resume: None, ..spec })).await
            }
            opened => opened,
        }?;
        Ok(LiveSession {
            variables: self.order.request.variables.clone(),
            worker,
            key: session.key.clone(),
            row: None,
            agent: session.agent.clone(),
            cwd: session.cwd.clone(),
            permissions: options.permissions,
            sandbox: sandbox.clone(),
            missing_sandbox: None,
            runtime: (session.backend, session.harness.clone()),
            config: harness.is_tied_to_config().then(|| Arc::clone(&self.order.snapshot.config)),
            trust,
            options: options.clone(),
            last_request: None,
            slot,
        })
    }
}

async fn plan_with_hooks(services: &Services, order: &Order) -> Result<Plan, Failure> {
    let stored = services.store.session(&order.route.key).await?;
    let usual = plan(order, stored.clone(), None)?;
    let model = usual
        .options
        .model
        .as_ref()
        .filter(|_| usual.session.backend == Backend::Model && order.change.is_none());
    let Some(model) = model else { return Ok(usual) };
    let imposed = order
        .snapshot
        .hooks
        .before_model_resolve(&model.value, || {
            order.event(json!({ "prompt": order.request.message }))
        })
        .await;
    imposed.map_or(Ok(usual), |model| plan(order, stored, Some(&model)))
}
