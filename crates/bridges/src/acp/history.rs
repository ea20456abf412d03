//! A session's transcript, read back from the gateway's history messages.

use drover_domain::{Entry, Failure, Note, Position, RunId, SessionKey, ToolCall};
use drover_protocol::methods::{ChatHistory, ChatMessage};
use drover_protocol::{
    ChatHistoryParams, ChatMessageParams, Client, ClientError, ContentBlock, HistoryMessage,
    MessageBody, SystemKind,
};

use crate::Gateway;

/// Each entry with its run, the oldest first.
type Transcript = Vec<(Option<RunId>, Entry)>;

pub async fn whole(gateway: &Gateway, key: &SessionKey) -> Result<Transcript, Failure> {
    read_back(gateway, key, |_| true).await
}

/// The entries of one of the latest runs.
pub async fn of_run(
    gateway: &Gateway,
    key: &SessionKey,
    run: &RunId,
) -> Result<Transcript, Failure> {
    read_back(gateway, key, |message| message.run_id.as_ref() == Some(run)).await
}

/// Reads the wanted messages from the newest on, until a page has none.
async fn read_back(
    gateway: &Gateway,
    key: &SessionKey,
    is_wanted: impl Fn(&HistoryMessage) -> bool,
) -> Result<Transcript, Failure> {
    let mut client = gateway.client().await?;
    let mut params = ChatHistoryParams::newest(key, ChatHistoryParams::MAX_LIMIT);
    let mut pages = Vec::new();
    loop {
        let mut page = client.call::<ChatHistory>(&params).await?;
        page.messages.retain(&is_wanted);
        for message in page.messages.iter_mut().filter(|it| it.truncated) {
            *message = whole_message(&mut client, key, message.position).await?;
        }
        params.cursor = page.next_cursor.filter(|_| !page.messages.is_empty());
        pages.push(page.messages);
        if params.cursor.is_none() {
            return Ok(entries(pages.into_iter().rev().flatten()));
        }
    }
}

async fn whole_message(
    client: &mut Client,
    key: &SessionKey,
    position: Position,
) -> Result<HistoryMessage, ClientError> {
    let mut params = ChatMessageParams {
        session_key: key.to_string(),
        agent_id: None,
        position,
        offset: Some(0),
    };
    let mut json = String::new();
    while params.offset.is_some() {
        let slice = client.call::<ChatMessage>(&params).await?;
        json += &slice.json;
        params.offset = slice.next_offset;
    }
    serde_json::from_str(&json).map_err(ClientError::unreadable)
}

/// Messages that an editor has no place for, such as who allowed what, are left out.
fn entries(messages: impl IntoIterator<Item = HistoryMessage>) -> Transcript {
    let mut transcript = Transcript::new();
    for HistoryMessage { body, run_id, .. } in messages {
        let entry = match body {
            MessageBody::User { content, sender_label } => {
                Entry::User { text: content, by: sender_label }
            }
            MessageBody::Assistant { content } => {
                transcript
                    .extend(content.into_iter().map(|block| (run_id.clone(), entry_of(block))));
                continue;
            }
            MessageBody::ToolResult { content, .. } => {
                if let Some((_, Entry::Tool(call))) = transcript.last_mut() {
                    call.output = content.iter().filter_map(ContentBlock::as_text).collect();
                }
                continue;
            }
            MessageBody::System { content, kind } => match kind {
                SystemKind::Plan { steps } => Entry::Plan { steps },
                SystemKind::Problem => Entry::Problem { text: content },
                SystemKind::Notice => Entry::Note(Note::Notice { text: content }),
                SystemKind::Command { command, sender_label, .. } => Entry::Note(Note::Command {
                    by: sender_label,
                    text: command,
                    answer: content.into(),
                }),
                SystemKind::Decision { .. } | SystemKind::Changes { .. } => continue,
            },
        };
        transcript.push((run_id, entry));
    }
    transcript
}

fn entry_of(block: ContentBlock) -> Entry {
    match block {
        ContentBlock::Text { text } => Entry::Assistant { text },
        ContentBlock::ToolCall {
            id,
            name: title,
            arguments: input,
            kind,
            status,
            diffs,
            command,
            exit_code,
        } => Entry::Tool(Box::new(ToolCall {
            id,
            title,
            kind,
            status,
            command,
            exit_code,
            diffs,
            input,
            ..ToolCall::default()
        })),
    }
}
