//! `chat.history` and `chat.message`: a session's transcript.

use drover_domain::{PageQuery, TranscriptPage};
use drover_engine::unresolved;
use drover_protocol::{
    ChatHistoryParams, ChatHistoryResponse, ChatMessageParams, ChatMessageResponse,
};

use super::sessions::{behind, key_of, open_or_closed};
use super::{Call, Handled, Reply, invalid, stored};

pub async fn page(call: Call, params: ChatHistoryParams) -> Handled<ChatHistoryResponse> {
    let query = params.query()?;
    let key = key_of(&call.state, &params.session_key, params.agent_id.as_ref())?;
    let session = if params.include_closed == Some(true) || params.session_id.is_some() {
        open_or_closed(&call.state, &key, params.session_id.as_ref()).await?
    } else {
        behind(&call.state, &key).await?
    };
    let engine = &call.state.engine;
    let (info, page) = match &session {
        Some(it) => {
            // The state is read first, so that a turn which it shows as ended is whole in the page.
            let info = super::lists::with_activity(engine, it).await?;
            (Some(info), engine.store().transcript_page(it.row, query).await.map_err(stored)?)
        }
        None => (None, TranscriptPage::default()),
    };
    Ok(Reply::Now(ChatHistoryResponse::new(&params, key, info, page)))
}

pub async fn message(call: Call, params: ChatMessageParams) -> Handled<ChatMessageResponse> {
    let ChatMessageParams { session_key, agent_id, position, offset } = params;
    let key = key_of(&call.state, &session_key, agent_id.as_ref())?;
    let session = behind(&call.state, &key).await?.ok_or_else(|| unresolved(&session_key))?;
    let page = call.state.engine.store().transcript_page(session.row, PageQuery::only(position));
    let found = page.await.map_err(stored)?.messages.pop_if(|it| it.position == position);
    let message = found.ok_or_else(|| {
        invalid(format!("{key} has no message at that position. chat.history shows the positions."))
    })?;
    let slice = ChatMessageResponse::new(&message.into(), offset.unwrap_or(0));
    slice.map(Reply::Now).ok_or_else(|| {
        invalid("No slice of the message begins at that offset. Begin again without one.")
    })
}
