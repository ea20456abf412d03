//! `messages.*`: what people write in chats. It is read from the store by a cursor, so a client that
//! was away misses nothing.

use std::time::Duration;

use drover_domain::Attachment;
use drover_protocol::{
    AttachmentRow, ChatRoute, IncomingMessage, MessagesAttachmentsParams,
    MessagesAttachmentsResponse, MessagesWaitParams, MessagesWaitResponse, fit_page,
};
use drover_store::Incoming;

use super::sessions::key_of;
use super::{Call, Handled, Reply, invalid, stored};

const WAIT_TIMEOUT: Duration = Duration::from_mins(1);

pub async fn wait(
    call: Call,
    MessagesWaitParams { after }: MessagesWaitParams,
) -> Handled<MessagesWaitResponse> {
    let store = call.state.engine.store().clone();
    let present = store.incoming_cursor().await.map_err(stored)?;
    // A cursor from the future is another database's.
    let Some(after) = after.filter(|it| *it <= present) else {
        return Ok(Reply::Now(MessagesWaitResponse { cursor: present, messages: Vec::new() }));
    };
    Ok(Reply::later(async move {
        let waited = tokio::time::timeout(WAIT_TIMEOUT, store.await_incoming(after)).await;
        let incoming = waited.unwrap_or(Ok(Vec::new())).map_err(stored)?;
        let (mut cursors, mut messages): (Vec<_>, Vec<_>) =
            incoming.into_iter().map(|it| (it.cursor, row(it))).unzip();
        fit_page(&mut messages);
        cursors.truncate(messages.len());
        Ok(MessagesWaitResponse { cursor: cursors.pop().unwrap_or(present), messages })
    }))
}

fn row(Incoming { run_id, key, address, sender, text, at, .. }: Incoming) -> IncomingMessage {
    IncomingMessage {
        run_id,
        route: ChatRoute { session_key: key, chat: address.into() },
        sender_id: sender,
        text,
        timestamp: at.as_millisecond(),
    }
}

pub async fn attachments(
    call: Call,
    MessagesAttachmentsParams { session_key, run_id }: MessagesAttachmentsParams,
) -> Handled<MessagesAttachmentsResponse> {
    let key = key_of(&call.state, &session_key, None)?;
    let files =
        call.state.engine.store().attachments(&key, run_id.clone()).await.map_err(stored)?;
    let files = files.ok_or_else(|| {
        invalid(format!("message not found: {key} has none with the id {run_id}. Read its messages for their ids."))
    })?;
    let row = |Attachment { path, media_type, .. }| AttachmentRow {
        file_name: path.file_name().map(|it| it.to_string_lossy().into_owned()),
        content_type: media_type,
        path: path.to_string_lossy().into_owned(),
        size_bytes: path.metadata().ok().map(|it| it.len()),
    };
    Ok(Reply::Now(MessagesAttachmentsResponse {
        attachments: files.into_iter().map(row).collect(),
    }))
}
