//! `sessions.*`: listing, finding, starting, changing and watching sessions.

use std::path::Path;

use drover_config::expand_home;
use drover_domain::chat::Anchor;
use drover_domain::{AgentId, Failure, RunId, SessionId, SessionKey, StoredSession};
use drover_engine::{Change, Route, Selector, TurnRequest, find_session, unresolved};
use drover_protocol::methods::SessionsWatch;
use drover_protocol::{
    ErrorShape, SessionChangeResponse, SessionInfo, SessionKeyResponse, SessionOption,
    SessionsCreateParams, SessionsListParams, SessionsListResponse, SessionsResetParams,
    SessionsResolveParams, SessionsSetOptionParams, SessionsWatchParams, SessionsWatchResponse,
    fit_page,
};
use drover_store::SessionQuery;

use super::{Call, Handled, Reply, invalid, offset_after, stored};
use crate::now;
use crate::state::State;

const MAX_PAGE: u32 = 1000;
const DEFAULT_PAGE: u32 = 200;

pub fn key_of(state: &State, key: &str, agent: Option<&AgentId>) -> Result<SessionKey, Failure> {
    Ok(SessionKey::resolve(key, agent, &state.engine.snapshot().config.agents.default_id())?)
}

/// The session that takes the messages sent to `key`: its own, or the one that it is bound to.
pub async fn behind(state: &State, key: &SessionKey) -> Result<Option<StoredSession>, ErrorShape> {
    let store = state.engine.store();
    let binding = store.binding(Anchor::Key(key.clone())).await.map_err(stored)?;
    store.session(binding.as_ref().map_or(key, |it| &it.session)).await.map_err(stored)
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

pub async fn list(call: Call, params: SessionsListParams) -> Handled<SessionsListResponse> {
    let store = call.state.engine.store();
    let offset = params.offset.unwrap_or(0);
    let query = SessionQuery {
        agent: params.agent_id,
        search: params.search,
        limit: params.limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE),
        offset,
        ..SessionQuery::default()
    };
    let (found, total_count) = store.sessions(query).await.map_err(stored)?;
    let mut sessions = Vec::new();
    for session in &found {
        let mut info = SessionInfo::new(session);
        if params.include_derived_titles == Some(true) {
            info.derived_title = store.title(session.row).await.map_err(stored)?;
        }
        if params.include_activity == Some(true) {
            let chat = store.chat_of(&info.key).await.map_err(stored)?;
            info.chat = Some(chat.map(|it| it.to_string()));
            info.active_runs = Some(call.state.engine.runs_in(Some(&info.key)).len());
        }
        sessions.push(info);
    }
    fit_page(&mut sessions);
    let next_offset =
        Some(offset_after(offset, &sessions)).filter(|it| u64::from(*it) < total_count);
    Ok(Reply::Now(SessionsListResponse {
        ts: now(),
        path: store.path().to_string_lossy().into_owned(),
        count: sessions.len(),
        total_count,
        has_more: next_offset.is_some(),
        next_offset,
        defaults: serde_json::Map::new(),
        sessions,
    }))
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

/// Makes a session and starts its agent, so that a fault shows before anything has been written to it.
pub async fn create(
    call: Call,
    SessionsCreateParams { agent_id, cwd }: SessionsCreateParams,
) -> Handled<SessionChangeResponse> {
    let cwd =
        cwd.as_deref().map(|it| it.trim().trim_matches(['"', '\''])).filter(|it| !it.is_empty());
    let cwd = cwd.map(|it| expand_home(Path::new(it)));
    if let Some(folder) = cwd.as_ref().filter(|it| !it.is_absolute() || !it.is_dir()) {
        return Err(invalid(format!(
            "{} is no folder on the gateway's machine. Give one that exists, beginning with / or ~.",
            folder.display()
        )));
    }
    let selector = Selector {
        agent: Some(agent_id),
        key: Some(SessionKey::page_name()),
        ..Selector::default()
    };
    let request = TurnRequest { cwd, sender: call.sender(), ..TurnRequest::new(selector, "") };
    Ok(Reply::spawned(async move {
        let key = call.state.engine.route(&request).await?.key;
        let by = request.sender.name.clone();
        let spawn =
            Change::Spawn { label: None, by, oneshot: false, forgetful: None, resume: None };
        apply(&call.state, key, request, spawn).await
    }))
}

/// Does what `/acp model` and `/acp set-mode` do, for a value that no parser of commands has to read.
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
    };
    let request = TurnRequest { sender: call.sender(), ..TurnRequest::new(Selector::of(&key), "") };
    Ok(Reply::spawned(async move { apply(&call.state, key, request, change).await }))
}

async fn apply(
    state: &State,
    key: SessionKey,
    request: TurnRequest,
    change: Change,
) -> Result<SessionChangeResponse, ErrorShape> {
    let notices = state.engine.change(request, change).await?;
    state.relay.watchers.session_changed(&key);
    Ok(SessionChangeResponse { key, notices })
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
