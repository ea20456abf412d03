//! Work on a session that is not a turn. It takes the session's lock and its place like one.

use std::sync::Arc;

use drover_domain::{
    Failure, FailureKind, Notice, Session, SessionId, SessionOptions, Shutdown, Status, TurnEvent,
};
use drover_hooks::Hook;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use tokio_util::sync::CancellationToken;

use crate::clock::Clock;
use crate::engine::Shared;
use crate::live::Held;
use crate::run::Job;
use crate::turn::{Feed, Halt, Preparation, Unprepared};

/// More than a start can give, so that sending one never waits.
const NOTICES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Try the job's change on the agent, and keep it if that works.
    Change,
    /// End its worker, and nothing else.
    Release,
    Reset,
    Close,
}

pub struct Control {
    pub job: Job,
    pub action: Action,
    pub done: oneshot::Sender<Result<Vec<Notice>, Failure>>,
}

pub async fn run(shared: Arc<Shared>, control: Control, held: Option<Held>) -> Option<Held> {
    let Control { job, action, done } = control;
    let (sender, mut events) = mpsc::channel(NOTICES);
    let halt = Halt::new(CancellationToken::new(), shared.cutoff.clone(), Clock::new(job.limit));
    halt.clock.start();
    let result = perform(&shared, &job, action, &mut Feed::new(sender, halt), held).await;
    let notices = std::iter::from_fn(|| events.try_recv().ok()).filter_map(|event| {
        if let TurnEvent::Notice(notice) = event { Some(notice) } else { None }
    });
    let (held, answer) = match result {
        Ok(held) => (held, Ok(notices.collect())),
        Err(Unprepared { status: Status::Failed(failure), kept }) => (kept, Err(failure)),
        Err(Unprepared { status, kept }) => {
            (kept, Err(FailureKind::Busy.because(status.problem().unwrap_or_default())))
        }
    };
    let _ = done.send(answer);
    held
}

async fn perform(
    shared: &Shared,
    job: &Job,
    action: Action,
    feed: &mut Feed,
    held: Option<Held>,
) -> Result<Option<Held>, Unprepared> {
    let (store, key) = (&shared.store, &job.route.key);
    let failed = |error: drover_store::Error| Status::Failed(error.into());
    let (preparation, lease) = Preparation::begin(shared, job, feed, held).await?;
    if let Some(change) = job.change.clone() {
        let (live, lease, plan) = preparation.worker_if_due(lease).await?;
        if plan.lineage.row().is_none() {
            job.observe(Hook::SessionStart, || json!({ "sessionId": plan.session.id }));
        }
        let row = store.save_session(plan.lineage.row(), plan.session).await.map_err(failed)?;
        store.edit_settings(row, move |settings| change.apply(settings)).await.map_err(failed)?;
        let Some(mut live) = live else { return Ok(None) };
        live.row = Some(row);
        return Ok(Some(Held { live, lease }));
    }
    preparation.end_worker(Shutdown::Graceful).await;
    if action == Action::Release {
        return Ok(None);
    }
    let stored = store.session(key).await.map_err(failed)?;
    if let Some(stored) = &stored {
        job.observe_end_of(&stored.session.id, action == Action::Reset);
    }
    if action == Action::Close {
        store.close_session(key).await.map_err(failed)?;
        if let Some(stored) = stored
            && let Some(notice) = shared.folders.leave(&stored.session.cwd).await
        {
            feed.notice(notice).await;
        }
    } else if let Some(stored) = stored {
        let (id, options) = (SessionId::random(), SessionOptions::default());
        job.observe(Hook::SessionStart, || json!({ "sessionId": id }));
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
