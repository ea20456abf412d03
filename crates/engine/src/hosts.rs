//! Taking over the worker that a session has in a host.

use std::sync::Arc;

use drover_domain::{
    Backend, Failure, FailureKind, RunId, SessionKey, SignalSeq, StoredSession, TurnOptions,
    WorkerSpec,
};
use drover_host::{Attached, HostFolder, Terms};
use drover_process::Lease;
use jiff::Timestamp;

use crate::lifecycle::Lifecycle;
use crate::live_session::{LiveSession, LockedSession};
use crate::services::Services;

pub struct Rejoined {
    pub locked: LockedSession,
    /// The turn that the agent is in, unless the signal that began it is still to come.
    running: Option<RunId>,
    session: drover_domain::SessionId,
    /// When the agent's last turn ended, unless it is in one.
    pub idle_since: Option<Timestamp>,
}

/// The worker goes on after the signal `after`. If that fails, nothing of it is left running.
pub async fn rejoin(
    services: &Services,
    lifecycle: &Lifecycle,
    key: &SessionKey,
    after: SignalSeq,
) -> Result<Rejoined, Failure> {
    let folder = HostFolder::of(&services.paths.hosts(), key);
    let lock_path = services.locks.session_path(key);
    let mut attached = drover_host::attach(folder, &lock_path, after, &lifecycle.work).await;
    let lease = match attached.as_mut().ok().and_then(|it| it.lock.take()) {
        Some(lock) => Some(Lease::take_back(&lock_path, lock)),
        None => services.locks.session_soon(key).await?,
    };
    let Attached { worker, terms, bridge_port, running, idle_since, .. } = attached?;
    let taken = || {
        FailureKind::Busy.because(format!(
            "Another process has taken {key}, so the end of this turn is not known."
        ))
    };
    let lease = services.locks.sign(lease.ok_or_else(taken)?, services.owner.role)?;
    let Terms {
        harness,
        agent,
        key,
        session,
        cwd,
        resume,
        permissions,
        trust,
        sandbox,
        bridges,
        variables,
    } = terms;
    let snapshot = services.snapshot();
    let config = (!bridges.is_empty()).then(|| Arc::clone(&snapshot.config));
    let spec = WorkerSpec {
        variables: variables.clone(),
        agent: agent.clone(),
        key: key.clone(),
        session: session.clone(),
        cwd: cwd.clone(),
        resume,
        permissions,
        trust,
        sandbox: sandbox.clone(),
        process_owner: lease.owner(),
        history: Arc::new(services.store.clone()),
        bridges,
        bridge_port: bridge_port.map(Arc::new),
        detach_limit: None,
        progress: None,
    };
    // A turn finishes under the config that it began with, even if its harness has been turned off since.
    let worker = match snapshot.harnesses.get(&harness) {
        Ok(harness) => harness.rejoin(spec, worker).await,
        Err(_) => worker,
    };
    let live = LiveSession {
        variables,
        worker,
        key,
        agent,
        row: None,
        cwd,
        permissions,
        trust,
        sandbox,
        missing_sandbox: None,
        runtime: (Backend::Acp, harness),
        config,
        options: TurnOptions { permissions, ..TurnOptions::default() },
        last_request: None,
        slot: services.pool.slot().await?,
    };
    Ok(Rejoined {
        locked: LockedSession { live: Box::new(live), lease },
        running,
        session,
        idle_since,
    })
}

/// For a session that has no turn to go on with. Its worker is ended unless it fits the stored session.
pub async fn rejoin_idle(
    services: &Services,
    lifecycle: &Lifecycle,
    key: &SessionKey,
) -> Option<LockedSession> {
    let rejoined = rejoin(services, lifecycle, key, SignalSeq::default()).await;
    let Rejoined { mut locked, running, session, .. } = rejoined
        .inspect_err(|failure| tracing::warn!(%key, "an idle agent was not taken over: {failure}"))
        .ok()?;
    let stored = services.store.session(key).await.ok().flatten();
    let Some(StoredSession { row, .. }) =
        stored.filter(|it| it.session.id == session && running.is_none())
    else {
        // What it still says belongs to a turn that has had its outcome.
        locked.live.worker.close(drover_domain::Shutdown::Fast).await;
        return None;
    };
    let last = services.store.last_turn(row).await.ok().flatten();
    locked.live.row = Some(row);
    locked.live.last_request = last.and_then(|it| serde_json::from_str(&it.request?).ok());
    Some(locked)
}
