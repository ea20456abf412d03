//! `routes.*`: the sessions that have a chat, and a message to that chat with no agent involved.

use drover_domain::chat::Address;
use drover_domain::text::{excerpt, without_folder_note};
use drover_domain::{Entry, StoredSession};
use drover_protocol::{
    ChatRoute, ErrorShape, RouteRow, RoutesListParams, RoutesListResponse, RoutesSendParams,
    RoutesSendResponse,
};
use drover_store::{SessionQuery, Store};

use super::sessions::key_of;
use super::turns::check_message;
use super::{Call, Handled, Reply, invalid, offset_after, stored};
use crate::delivery_status;
use crate::state::State;

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 500;
/// How many sessions are read at a time, in search of those on a channel.
const BATCH: u32 = 100;
const PREVIEW_CHARS: usize = 200;
/// How far back from a transcript's end its last message is looked for.
const PREVIEW_ENTRIES: u32 = 20;

pub async fn list(call: Call, params: RoutesListParams) -> Handled<RoutesListResponse> {
    let store = call.state.engine.store();
    let limit = params.limit.unwrap_or(DEFAULT_LIMIT);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(invalid(format!("limit must be from 1 to {MAX_LIMIT}")));
    }
    let is_wanted =
        |chat: &Address| params.channel.as_ref().is_none_or(|it| *it == chat.account.channel);
    let found = match &params.session_key {
        Some(key) => {
            Vec::from_iter(Some(with_chat(&call.state, key).await?).filter(|it| is_wanted(&it.1)))
        }
        None => search(store, params.search.clone(), limit, is_wanted).await.map_err(stored)?,
    };
    let mut routes = Vec::new();
    for (session, chat) in found {
        routes.push(row(store, session, chat).await.map_err(stored)?);
    }
    Ok(Reply::Now(RoutesListResponse { routes }))
}

pub async fn send(call: Call, params: RoutesSendParams) -> Handled<RoutesSendResponse> {
    let RoutesSendParams { session_key, message } = params;
    check_message(&message).map_err(|problem| invalid(format!("Nothing was sent: {problem}")))?;
    let (StoredSession { row, session, .. }, chat) = with_chat(&call.state, &session_key).await?;
    let outbox = call.state.services().outbox.clone();
    outbox.handle(&chat.account)?;
    let id =
        call.state.engine.store().post_for(row, chat.clone(), message).await.map_err(stored)?;
    Ok(Reply::spawned(async move {
        let delivery = outbox.deliver(id).await?;
        Ok(RoutesSendResponse {
            route: ChatRoute { session_key: session.key, chat: chat.into() },
            delivery_status: delivery_status(&delivery),
            message_id: delivery.progress.message_id,
        })
    }))
}

async fn with_chat(state: &State, key: &str) -> Result<(StoredSession, Address), ErrorShape> {
    let store = state.engine.store();
    let key = key_of(state, key, None)?;
    let session = store.session(&key).await.map_err(stored)?;
    session.zip(store.chat_of(&key).await.map_err(stored)?).ok_or_else(|| {
        invalid(format!(
            "conversation not found: {key} has no chat. Choose one of those that are listed."
        ))
    })
}

/// The most recently used sessions whose chat is wanted.
async fn search(
    store: &Store,
    search: Option<String>,
    limit: usize,
    is_wanted: impl Fn(&Address) -> bool,
) -> Result<Vec<(StoredSession, Address)>, drover_store::Error> {
    let mut query =
        SessionQuery { search, with_chat: true, limit: BATCH, ..SessionQuery::default() };
    let mut found: Vec<(StoredSession, Address)> = Vec::new();
    loop {
        let (sessions, total) = store.sessions(query.clone()).await?;
        query.offset = offset_after(query.offset, &sessions);
        for session in sessions {
            // A session that is used meanwhile moves others into the next batch again.
            let is_new = found.iter().all(|(other, _)| other.row != session.row);
            if is_new
                && let Some(chat) = store.chat_of(&session.session.key).await?.filter(&is_wanted)
            {
                found.push((session, chat));
            }
            if found.len() == limit {
                return Ok(found);
            }
        }
        if u64::from(query.offset) >= total {
            return Ok(found);
        }
    }
}

async fn row(
    store: &Store,
    stored: StoredSession,
    chat: Address,
) -> Result<RouteRow, drover_store::Error> {
    let tail = store.transcript_tail(stored.row, PREVIEW_ENTRIES).await?;
    let last_message_preview = tail.iter().rev().find_map(|item| match &item.entry {
        Entry::User { text, .. } | Entry::Assistant { text } | Entry::IdleOutput { text } => {
            Some(excerpt(without_folder_note(text), PREVIEW_CHARS).into_owned())
        }
        _ => None,
    });
    Ok(RouteRow {
        route: ChatRoute { session_key: stored.session.key, chat: chat.into() },
        label: stored.session.settings.label,
        derived_title: store.title(stored.row).await?,
        last_message_preview,
        updated_at: stored.updated_at.as_millisecond(),
    })
}
