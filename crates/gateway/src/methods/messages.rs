//! `messages.*`: what people write in chats. It is read from the store by a cursor, so a client that
//! was away misses nothing.

use std::time::Duration;

use drover_domain::{Attachment, RunId};
use drover_store::Incoming;
use serde::Deserialize;
use serde_json::{Value, json};

use super::routes::route;
use super::sessions::key_of;
use super::{Call, Handled, Reply, invalid, stored};

const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WaitParams {
    /// An earlier answer's `cursor`. Without one, the answer is at once the present one.
    after: Option<i64>,
}

pub async fn wait(call: Call, WaitParams { after }: WaitParams) -> Handled {
    let store = call.state.engine.store().clone();
    let present = store.incoming_cursor().await.map_err(stored)?;
    // A cursor from the future is another database's.
    let Some(after) = after.filter(|it| *it <= present) else {
        return Ok(Reply::Now(json!({ "cursor": present, "messages": [] })));
    };
    Ok(Reply::later(async move {
        let waited = tokio::time::timeout(PATIENCE, store.await_incoming(after)).await;
        let messages = waited.unwrap_or(Ok(Vec::new())).map_err(stored)?;
        Ok(json!({
            "cursor": messages.last().map_or(present, |it| it.cursor),
            "messages": messages.iter().map(row).collect::<Value>(),
        }))
    }))
}

fn row(Incoming { run_id, key, address, sender, text, at, .. }: &Incoming) -> Value {
    json!({
        "runId": run_id, "route": route(key, address), "senderId": sender, "text": text,
        "timestamp": at.as_millisecond(),
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AttachmentsParams {
    session_key: String,
    run_id: RunId,
}

pub async fn attachments(
    call: Call,
    AttachmentsParams { session_key, run_id }: AttachmentsParams,
) -> Handled {
    let key = key_of(&call.state, &session_key, None)?;
    let files =
        call.state.engine.store().attachments(&key, run_id.clone()).await.map_err(stored)?;
    let files = files.ok_or_else(|| {
        invalid(format!("message not found: {key} has none with the id {run_id}. Read its messages for their ids."))
    })?;
    let row = |Attachment { path, media_type }: &Attachment| {
        json!({
            "fileName": path.file_name().map(|it| it.to_string_lossy()), "contentType": media_type,
            "path": path.to_string_lossy(), "sizeBytes": path.metadata().ok().map(|it| it.len()),
        })
    };
    Ok(Reply::Now(json!({ "attachments": files.iter().map(row).collect::<Value>() })))
}
