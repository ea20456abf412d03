//! The methods behind a list of sessions: listing, searching, and what has been read.

use drover_commands::sessions::{self, Listed};
use drover_config::abbreviate_home;
use drover_domain::{Backend, StoredSession};
use drover_engine::Engine;
use drover_protocol::{
    ErrorShape, FoundSession, NoParams, OkResponse, Scope, SessionInfo, SessionOverview,
    SessionsListParams, SessionsListResponse, SessionsLookParams, SessionsSearchParams,
    SessionsSearchResponse, StaleEvent, fit_page,
};
use drover_store::{SessionQuery, Standing};

use super::sessions::{behind, key_of};
use super::{Call, Handled, Reply, offset_after, stored};
use crate::now;

const MAX_PAGE: u32 = 1000;
const DEFAULT_PAGE: u32 = 200;
const MAX_FOUND: u32 = 50;

pub async fn list(call: Call, params: SessionsListParams) -> Handled<SessionsListResponse> {
    let store = call.state.engine.store();
    let offset = params.offset.unwrap_or(0);
    let query = SessionQuery {
        agent: params.agent_id,
        search: params.search,
        standing: if params.closed == Some(true) { Standing::Past } else { Standing::Open },
        limit: params.limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE),
        offset,
        ..SessionQuery::default()
    };
    let (found, total_count) = store.sessions(query).await.map_err(stored)?;
    let mut sessions = Vec::new();
    for session in &found {
        let mut info = match params.include_activity {
            Some(true) => with_activity(&call.state.engine, session).await?,
            _ => SessionInfo::new(session),
        };
        if params.include_derived_titles == Some(true) {
            info.derived_title = store.title(session.row).await.map_err(stored)?;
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

pub async fn with_activity(
    engine: &Engine,
    from: &StoredSession,
) -> Result<SessionInfo, ErrorShape> {
    let (store, folders, session) = (engine.store(), engine.folders(), &from.session);
    let title = match session.settings.label.clone().or_else(|| session.options.title.clone()) {
        Some(title) => Some(title),
        None => store.title(from.row).await.map_err(stored)?,
    };
    let overview = SessionOverview {
        title,
        project: abbreviate_home(&folders.project_at(&session.cwd)),
        branch: folders.branch_at(&session.cwd),
        permissions: engine.snapshot().config.permissions_of(session),
        is_coding_agent: session.backend == Backend::Acp,
        is_closed: !from.current,
        is_unread: from.is_unread,
        context: session.options.context,
        cost: session.options.cost.clone(),
    };
    Ok(SessionInfo {
        chat: Some(store.chat_of(&session.key).await.map_err(stored)?.map(|it| it.to_string())),
        active_runs: Some(if from.current { engine.runs_in(Some(&session.key)).len() } else { 0 }),
        overview: Some(Box::new(overview)),
        ..SessionInfo::new(from)
    })
}

pub async fn search(call: Call, params: SessionsSearchParams) -> Handled<SessionsSearchResponse> {
    Ok(Reply::later(async move {
        let engine = &call.state.engine;
        let mut found = Vec::new();
        for Listed { stored, quote, .. } in
            sessions::search(engine.store(), &params.words, MAX_FOUND).await?
        {
            found.push(FoundSession { session: with_activity(engine, &stored).await?, quote });
        }
        Ok(SessionsSearchResponse { found })
    }))
}

/// What is unread is the owner's business, so a guest's look changes nothing about that.
pub async fn look(call: Call, params: SessionsLookParams) -> Handled<OkResponse> {
    let state = &call.state;
    let key = params.session_key.map(|it| key_of(state, &it, None)).transpose()?;
    let session = match &key {
        Some(key) => behind(state, key).await?,
        None => None,
    };
    let key = session.as_ref().map(|it| it.session.key.clone()).or(key);
    call.client.look_at(key.clone());
    if let Some(key) = key.filter(|_| call.client.grant.allows(Scope::Admin))
        && session.is_none_or(|it| it.is_unread)
        && state.engine.store().mark_read(Some(&key)).await.map_err(stored)?
    {
        state.relay.watchers.session_changed(&key);
    }
    state.notifier.wake();
    Ok(Reply::Now(OkResponse { ok: true }))
}

pub async fn mark_read(call: Call, _: NoParams) -> Handled<OkResponse> {
    call.state.engine.store().mark_read(None).await.map_err(stored)?;
    call.state.publish_stale(StaleEvent::Sessions);
    Ok(Reply::Now(OkResponse { ok: true }))
}
