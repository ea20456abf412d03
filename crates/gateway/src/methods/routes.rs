//! `routes.*`: the sessions that have a chat, and a message to that chat with no agent involved.

use drover_domain::chat::Address;
use drover_domain::text::{excerpt, without_folder_note};
use drover_domain::{ChannelId, Entry, SessionKey, StoredSession};
use drover_protocol::ErrorShape;
use drover_store::{SessionQuery, Store};
use serde::Deserialize;
use serde_json::{Value, json};

use super::sessions::key_of;
use super::turns::check_message;
use super::{Call, Handled, Reply, invalid, stored};
use crate::state::State;
use crate::{delivery_status, merged};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 500;
const PREVIEW_CHARS: usize = 200;
/// How far back from a transcript's end its last words are looked for.
const PREVIEW_ROWS: u32 = 20;

pub fn route(key: &SessionKey, Address { account, chat, thread }: &Address) -> Value {
    json!({
        "sessionKey": key, "channel": account.channel, "accountId": account.id, "to": chat, "threadId": thread,
    })
}

async fn routed(state: &State, key: &str) -> Result<(StoredSession, Address), ErrorShape> {
    let (store, key) = (state.engine.store(), key_of(state, key, None)?);
    let (session, chat) = (store.session(&key).await, store.chat_of(&key).await);
    session.map_err(stored)?.zip(chat.map_err(stored)?).ok_or_else(|| {
        invalid(format!(
            "conversation not found: {key} has no chat. Choose one of those that are listed."
        ))
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListParams {
    /// Only this one, which must have a chat.
    session_key: Option<String>,
    search: Option<String>,
    channel: Option<ChannelId>,
    limit: Option<usize>,
}

pub async fn list(call: Call, params: ListParams) -> Handled {
    let (store, limit) = (call.state.engine.store(), params.limit.unwrap_or(DEFAULT_LIMIT));
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(invalid(format!("limit must be from 1 to {MAX_LIMIT}")));
    }
    let sessions = if let Some(key) = params.session_key {
        vec![routed(&call.state, &key).await?.0]
    } else {
        let query = SessionQuery { search: params.search, limit: u32::MAX, ..<_>::default() };
        store.sessions(query).await.map_err(stored)?.0
    };
    let is_wanted =
        |chat: &Address| params.channel.as_ref().is_none_or(|it| *it == chat.account.channel);
    let mut routes = Vec::new();
    for session in &sessions {
        if routes.len() == limit {
            break;
        }
        if let Some(chat) =
            store.chat_of(&session.session.key).await.map_err(stored)?.filter(is_wanted)
        {
            routes.push(row(store, session, &chat).await.map_err(stored)?);
        }
    }
    Ok(Reply::Now(json!({ "routes": routes })))
}

async fn row(
    store: &Store,
    stored: &StoredSession,
    chat: &Address,
) -> Result<Value, drover_store::Error> {
    let tail = store.transcript_tail(stored.row, PREVIEW_ROWS).await?;
    let last = tail.iter().rev().find_map(|item| match &item.entry {
        Entry::User { text, .. } | Entry::Assistant { text } | Entry::Aside { text } => {
            Some(excerpt(without_folder_note(text), PREVIEW_CHARS))
        }
        _ => None,
    });
    let about = json!({
        "label": stored.session.settings.label, "derivedTitle": store.title(stored.row).await?,
        "lastMessagePreview": last, "updatedAt": stored.updated_at.as_millisecond(),
    });
    Ok(merged(route(&stored.session.key, chat), about))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SendParams {
    session_key: String,
    message: String,
}

pub async fn send(call: Call, SendParams { session_key, message }: SendParams) -> Handled {
    check_message(&message).map_err(|problem| invalid(format!("Nothing was sent: {problem}")))?;
    let (StoredSession { row, session, .. }, chat) = routed(&call.state, &session_key).await?;
    let (courier, route) = (call.state.chat.courier().clone(), route(&session.key, &chat));
    courier.line(&chat.account)?;
    let id = call.state.engine.store().post_for(row, chat, message).await.map_err(stored)?;
    Ok(Reply::spawned(async move {
        let delivery = courier.deliver(id).await?;
        let result = json!({
            "messageId": delivery.progress.message_id, "deliveryStatus": delivery_status(&delivery),
        });
        Ok(merged(route, result))
    }))
}
