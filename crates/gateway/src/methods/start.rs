//! `sessions.create`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use drover_commands::sessions;
use drover_domain::chat::INTERNAL_CHANNEL;
use drover_domain::{Caller, RunId, SessionKey};
use drover_engine::{Arrival, Change, Selector, Submission, TurnRequest};
use drover_projects::Naming;
use drover_protocol::{ErrorShape, SessionChangeResponse, SessionsCreateParams};
use tokio::sync::OwnedMutexGuard;

use super::folders::known_projects;
use super::turns::{check_message, stopping, submit};
use super::{Call, Handled, Reply, invalid, stored};

/// Makes a session and starts its agent, so that a fault shows before anything has been written to it.
pub async fn create(call: Call, params: SessionsCreateParams) -> Handled<SessionChangeResponse> {
    let SessionsCreateParams {
        agent_id,
        cwd,
        label,
        permissions,
        worktree,
        message,
        idempotency_key,
    } = params;
    let engine = call.state.engine.clone();
    let run_id = idempotency_key.unwrap_or_else(RunId::random);
    message.as_deref().map_or(Ok(()), check_message).map_err(invalid)?;
    let label = label.map(|it| sessions::label(&it)).transpose().map_err(invalid)?;
    let label = label.filter(|it| !it.is_empty());
    let key = Some(SessionKey::page_name(&run_id));
    let selector = Selector { agent: Some(agent_id), key, ..Selector::default() };
    Ok(Reply::spawned(async move {
        let _alone = call.state.starts.wait_for_turn(&run_id).await;
        if let Some(known) = engine.store().turn_state(&run_id).await.map_err(stored)? {
            return Ok(SessionChangeResponse { key: key_of(&known.into()), notices: Vec::new() });
        }
        let request = TurnRequest { sender: call.sender(), ..TurnRequest::new(selector, "") };
        let key = engine.route(&request).await?.key;
        let mut notices = Vec::new();
        // An earlier try may have come this far before its gateway ended.
        if engine.store().session(&key).await.map_err(stored)?.is_none() {
            if let Some(label) = &label {
                sessions::check_label(engine.store(), label, None).await?;
            }
            let first = TurnRequest {
                cwd: folder(&call, cwd.as_deref().unwrap_or_default()).await?,
                worktree: worktree.unwrap_or_default(),
                ..request.clone()
            };
            let by = request.sender.name.clone();
            let spawn = Change::Spawn { label, by, oneshot: false, forgetful: None, resume: None };
            let spawned = engine.change(first, spawn).await;
            notices =
                spawned.map_err(|it| if engine.is_draining() { stopping() } else { it.into() })?;
        }
        if let Some(profile) = permissions {
            notices.extend(engine.change(request.clone(), Change::Permissions(profile)).await?);
        }
        call.state.relay.watchers.session_changed(&key);
        if let Some(message) = message {
            let arrival = Arrival::Chat { channel: INTERNAL_CHANNEL.to_owned(), mode: None };
            let (message, caller) = (message.into(), Caller::Person);
            submit(&call, TurnRequest { run_id, message, arrival, caller, ..request }).await?;
        }
        Ok(SessionChangeResponse { key, notices })
    }))
}

fn key_of(submission: &Submission) -> SessionKey {
    match submission {
        Submission::Accepted(events) => events.run().key().clone(),
        Submission::InFlight(route) => route.key.clone(),
        Submission::Finished(outcome) => outcome.session_key.clone(),
    }
}

async fn folder(call: &Call, typed: &str) -> Result<Option<PathBuf>, ErrorShape> {
    let name = typed.trim().trim_matches(['"', '\'']);
    let folder = match drover_projects::path_of(None, name) {
        _ if name.is_empty() => return Ok(None),
        Some(path) if path.is_dir() => path,
        _ => known_projects(&call.state.engine).await?.locate(None, name, Naming::Whole)?,
    };
    if !folder.is_dir() {
        return Err(invalid(format!(
            "{} is no folder on the gateway's machine. Give one that exists, beginning with / or ~.",
            folder.display()
        )));
    }
    Ok(Some(folder))
}

/// The starts under way. The repeat of one waits for it, and then finds its prompt stored.
#[derive(Default)]
pub struct Starts(parking_lot::Mutex<HashMap<RunId, Weak<tokio::sync::Mutex<()>>>>);

impl Starts {
    fn wait_for_turn(&self, run: &RunId) -> impl Future<Output = OwnedMutexGuard<()>> + use<> {
        let mut starts = self.0.lock();
        starts.retain(|_, it| it.strong_count() > 0);
        let lock = starts.get(run).and_then(Weak::upgrade).unwrap_or_default();
        starts.insert(run.clone(), Arc::downgrade(&lock));
        lock.lock_owned()
    }
}
