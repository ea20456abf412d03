//! A session's transcript, read back from the gateway's history messages.

use drover_domain::{
    Entry, Failure, FileDiff, PlanStep, RunId, SessionKey, ToolCall, ToolKind, ToolStatus,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Gateway;

const PAGE: u32 = 1000;

/// Each entry with its run.
type Transcript = Vec<(Option<RunId>, Entry)>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    messages: Vec<Value>,
    next_cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "camelCase")]
enum Message {
    User { content: String },
    Assistant { content: [Block; 1] },
    ToolResult { content: [Block; 1] },
    System(Remark),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Block {
    Text {
        text: String,
    },
    ToolCall {
        id: String,
        name: String,
        arguments: Value,
        kind: ToolKind,
        status: ToolStatus,
        diffs: Vec<FileDiff>,
        command: Option<String>,
    },
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
enum Remark {
    Plan { steps: Vec<PlanStep> },
    Problem { content: String },
}

pub async fn whole(gateway: &Gateway, key: &SessionKey) -> Result<Transcript, Failure> {
    let (mut pages, mut cursor) = (Vec::new(), None);
    while pages.is_empty() || cursor.is_some() {
        let Page { messages, next_cursor } = page(gateway, key, cursor).await?;
        pages.push(messages);
        cursor = next_cursor;
    }
    Ok(entries(pages.into_iter().rev().flatten()))
}

pub async fn recent(gateway: &Gateway, key: &SessionKey) -> Result<Transcript, Failure> {
    Ok(entries(page(gateway, key, None).await?.messages))
}

async fn page(
    gateway: &Gateway,
    key: &SessionKey,
    cursor: Option<String>,
) -> Result<Page, Failure> {
    gateway
        .call("chat.history", json!({ "sessionKey": key, "limit": PAGE, "cursor": cursor }))
        .await
}

/// Messages that an editor has no place for, such as who allowed what, are left out.
fn entries(messages: impl IntoIterator<Item = Value>) -> Transcript {
    let mut transcript = Transcript::new();
    for message in messages {
        let run = message.get("runId").and_then(|id| RunId::deserialize(id).ok());
        let entry = match serde_json::from_value(message) {
            Ok(Message::User { content }) => Entry::User { text: content, by: None },
            Ok(Message::Assistant { content: [Block::Text { text }] }) => Entry::Assistant { text },
            Ok(Message::Assistant {
                content: [Block::ToolCall { id, name, arguments, kind, status, diffs, command }],
            }) => Entry::Tool(Box::new(ToolCall {
                id,
                title: name,
                input: arguments,
                kind,
                status,
                diffs,
                command,
                ..<_>::default()
            })),
            Ok(Message::ToolResult { content: [result] }) => {
                if let (Some((_, Entry::Tool(call))), Block::Text { text }) =
                    (transcript.last_mut(), result)
                {
                    call.output = text;
                }
                continue;
            }
            Ok(Message::System(Remark::Plan { steps })) => Entry::Plan { steps },
            Ok(Message::System(Remark::Problem { content })) => Entry::Problem { text: content },
            Err(_) => continue,
        };
        transcript.push((run, entry));
    }
    transcript
}
