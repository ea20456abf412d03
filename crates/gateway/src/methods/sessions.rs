//! `sessions.*`: finding, changing and watching sessions.

use drover_domain::chat::Anchor;
use drover_domain::{AgentId, Failure, RunId, SessionId, SessionKey, StoredSession};
use drover_engine::{Change, Route, Selector, TurnRequest, find_session, unresolved};
use drover_protocol::methods::SessionsWatch;
use drover_protocol::{
    ErrorShape, OkResponse, SessionChangeResponse, SessionKeyResponse, SessionOption,
    SessionsRenameParams, SessionsResetParams, SessionsResolveParams, SessionsSetOptionParams,
    SessionsWatchParams, SessionsWatchResponse,
};

use super::{Call, Handled, Reply, invalid, stored};
use crate::state::State;

pub fn key_of(state: &State, key: &str, agent: Option<&AgentId>) -> Result<SessionKey, Failure> {
    Ok(SessionKey::resolve(key, agent, &state.engine.snapshot().config.agents.default_id())?)
}

/// The session that takes the messages sent to `key`: its own, or the one that it is bound to.
pub async fn behind(state: &State, key: &SessionKey) -> Result<Option<StoredSession>, ErrorShape> {
    let store = state.engine.store();
    let binding = store.binding(Anchor::Key(key.clone())).await.map_err(stored)?;
    store.session(binding.as_ref().map_or(key, |it| &it.session)).await.map_err(stored)
}

/// The session with this `id`, else the one [`behind`] the key, else the last that had the key.
pub async fn open_or_closed(
    state: &State,
    key: &SessionKey,
    id: Option<&SessionId>,
) -> Result<Option<StoredSession>, ErrorShape> {
    let store = state.engine.store();
    match id {
        Some(id) => store.session_by_id(id).await.map_err(stored),
        None if let Some(open) = behind(state, key).await? => Ok(Some(open)),
        None => store.last_session(key).await.map_err(stored),
    }
}

/// Refuses a message that was written to another session than the one that would take it now.
pub async fn require_session(
    call: &Call,
    key: &SessionKey,
    wanted: &SessionId,
    run: &RunId,
) -> Result<(), ErrorShape> {
    let is_there = behind(&call.state, key).await?.is_some_and(|it| it.session.id == *wanted);
    // The repeat of a message gets its stored result, even if the message itself ended the session.
    if is_there || call.state.engine.store().turn_state(run).await.map_err(stored)?.is_some() {
        return Ok(());
    }
    Err(invalid("The session that it was written to has been closed or replaced.")
        .with("reason", "SESSION_CHANGED"))
}

pub async fn rename(call: Call, params: SessionsRenameParams) -> Handled<OkResponse> {
    let key = key_of(&call.state, &params.session_key, None)?;
    let session =
        behind(&call.state, &key).await?.ok_or_else(|| unresolved(&params.session_key))?;
    drover_commands::sessions::rename(call.state.engine.store(), &session, &params.label).await?;
    call.state.relay.watchers.session_changed(&session.session.key);
    Ok(Reply::Now(OkResponse { ok: true }))
}

pub async fn resolve(call: Call, params: SessionsResolveParams) -> Handled<SessionKeyResponse> {
    let target = match params.key {
        Some(key) => Some(key_of(&call.state, &key, None)?.to_string()),
        None => params.session_id.or(params.label),
    };
    let target = target.ok_or_else(|| invalid("Give a key, a sessionId or a label."))?;
    let found = find_session(call.state.engine.store(), &target).await?;
    Ok(Reply::Now(SessionKeyResponse { ok: true, key: found.session.key }))
}

pub async fn reset(call: Call, params: SessionsResetParams) -> Handled<SessionKeyResponse> {
    let key = key_of(&call.state, &params.key, None)?;
    let session = behind(&call.state, &key).await?;
    Ok(Reply::spawned(async move {
        if let Some(StoredSession { session, .. }) = session {
            call.state.engine.reset(Route::of(&session)).await?;
        }
        Ok(SessionKeyResponse { ok: true, key })
    }))
}

/// Does what `/acp model`, `/acp set-mode` and `/permissions` do, for a value that no parser of commands has to read.
pub async fn set_option(
    call: Call,
    params: SessionsSetOptionParams,
) -> Handled<SessionChangeResponse> {
    let SessionsSetOptionParams { session_key, option, value } = params;
    let key = key_of(&call.state, &session_key, None)?;
    if call.state.engine.store().session(&key).await.map_err(stored)?.is_none() {
        return Err(unresolved(&session_key).into());
    }
    let change = match option {
        SessionOption::Model => Change::Model(Some(value)),
        SessionOption::Mode => Change::Mode(value),
        SessionOption::Permissions => {
            Change::Permissions(value.parse().map_err(|error| invalid(format!("{error}")))?)
        }
    };
    let request = TurnRequest { sender: call.sender(), ..TurnRequest::new(Selector::of(&key), "") };
    Ok(Reply::spawned(async move {
        let notices = call.state.engine.change(request, change).await?;
        call.state.relay.watchers.session_changed(&key);
        Ok(SessionChangeResponse { key, notices })
    }))
}

pub async fn watch(call: Call, params: SessionsWatchParams) -> Handled<SessionsWatchResponse> {
    let key = key_of(&call.state, &params.session_key, None)?;
    call.state.relay.watchers.watch(&call.client, &key, |runs| {
        call.acknowledge::<SessionsWatch>(&SessionsWatchResponse {
            session_key: key.clone(),
            runs,
        });
    });
    Ok(Reply::Sent)
}
