//! Work on a session that is not a turn. It takes the session's lock and its place like one.

use std::sync::Arc;

use drover_domain::{
    Failure, FailureKind, Notice, Session, SessionId, SessionOptions, Shutdown, Status,
};
use drover_hooks::Hook;
use drover_process::Lease;
use serde_json::json;
use tokio::sync::oneshot;

use tokio_util::sync::CancellationToken;

use crate::change::Change;
use crate::clock::Clock;
use crate::lifecycle::Lifecycle;
use crate::live_session::LockedSession;
use crate::order::Order;
use crate::services::Services;
use crate::turn::{EventSink, Preparation, StopSignal, Unprepared};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Try the order's change on the agent, and keep it if that works.
    Change,
    /// End its worker, and nothing else.
    Release,
    /// The same, but only if it has commands running. A notice then says so.
    EndCommands,
    Reset,
    Close,
}

pub struct Control {
    pub order: Order,
    pub action: Action,
    pub done: oneshot::Sender<Result<Vec<Notice>, Failure>>,
}

pub async fn run(
    services: Arc<Services>,
    lifecycle: Lifecycle,
    control: Control,
    locked: Option<LockedSession>,
) -> Option<LockedSession> {
    let Control { order, action, done } = control;
    let stop = StopSignal::new(
        CancellationToken::new(),
        lifecycle.cutoff.clone(),
        Clock::new(order.limit),
    );
    stop.clock.start();
    let sink = EventSink::new(Arc::default(), stop);
    let performed = Box::pin(perform(&services, &lifecycle, &order, action, &sink, locked)).await;
    let (locked, answer) = match performed {
        Ok(locked) => (locked, Ok(sink.notices())),
        Err(Unprepared { status: Status::Failed(failure), kept }) => (kept, Err(failure)),
        Err(Unprepared { status, kept }) => {
            (kept, Err(FailureKind::Busy.because(status.problem().unwrap_or_default())))
        }
    };
    let _ = done.send(answer);
    locked
}

async fn perform(
    services: &Services,
    lifecycle: &Lifecycle,
    order: &Order,
    action: Action,
    sink: &EventSink,
    locked: Option<LockedSession>,
) -> Result<Option<LockedSession>, Unprepared> {
    if action == Action::EndCommands {
        return Ok(end_commands(services, sink, locked).await);
    }
    let store = &services.store;
    let key = &order.route.key;
    let failed = |error: drover_store::Error| Status::Failed(error.into());
    let (preparation, lease) = Preparation::begin(services, lifecycle, order, sink, locked).await?;
    if let Some(change) = order.change.clone() {
        let (live, lease, plan) = Box::pin(preparation.worker_if_due(lease)).await?;
        if plan.lineage.row().is_none() {
            order.observe(Hook::SessionStart, || json!({ "sessionId": plan.session.id }));
        }
        if change == Change::ResetOptions {
            store.revoke_grants_of(&plan.session.id).await.map_err(failed)?;
        }
        let row = store.save_session(plan.lineage.row(), plan.session).await.map_err(failed)?;
        store.edit_settings(row, move |settings| change.apply(settings)).await.map_err(failed)?;
        let Some(mut live) = live else { return Ok(None) };
        live.row = Some(row);
        return Ok(Some(LockedSession { live, lease }));
    }
    if action == Action::Release {
        preparation.retire_worker("its permissions or its folder have changed").await;
        return Ok(None);
    }
    preparation.end_worker(Shutdown::Graceful).await;
    let stored = store.session(key).await.map_err(failed)?;
    if let Some(stored) = &stored {
        order.observe_end_of(&stored.session.id, action == Action::Reset);
    }
    if action == Action::Close {
        store.close_session(key).await.map_err(failed)?;
        if let Some(stored) = stored {
            Box::pin(leave_folder(services, order, &stored.session, &lease, sink)).await;
        }
    } else if let Some(stored) = stored {
        let id = SessionId::random();
        let options = SessionOptions::default();
        order.observe(Hook::SessionStart, || json!({ "sessionId": id }));
        let session = Session {
            id,
            native_id: None,
            answered: false,
            model: None,
            options,
            ..stored.session
        };
        store.save_session(None, session).await.map_err(failed)?;
    }
    Ok(None)
}

async fn leave_folder(
    services: &Services,
    order: &Order,
    session: &Session,
    lease: &Lease,
    sink: &EventSink,
) {
    if let Some(context) = services.step_context(order, session, lease, sink.progress())
        && services.store.sessions_under(&context.worktree.path).await.is_ok_and(|it| it.is_empty())
        && let Err(status) =
            sink.stop.race("the worktree was torn down", services.steps.after_close(&context)).await
    {
        sink.notice(Notice::warning(status.problem().unwrap_or_default())).await;
    }
    if let Some(notice) = services.folders.leave(&session.cwd).await {
        sink.notice(notice).await;
    }
}

async fn end_commands(
    services: &Services,
    sink: &EventSink,
    locked: Option<LockedSession>,
) -> Option<LockedSession> {
    let LockedSession { mut live, lease } = locked?;
    if live.worker.running_commands().await.is_empty() {
        return Some(LockedSession { live, lease });
    }
    live.retire(services, "it was told to stop").await;
    sink.notice(Notice::info("Stopped what was running in the background.")).await;
    None
}
