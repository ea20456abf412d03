//! The last few messages of a session, so that one knows where it stands.

use drover_domain::text::excerpt;
use drover_domain::{Failure, SessionKey};
use drover_protocol::{ChatHistoryParams, HistoryMessage, MessageBody, SystemKind};

use crate::client::Client;

const MESSAGES: usize = 4;
/// Enough rows to find those messages among tool calls.
const ROWS: u32 = 100;
const MAX_CHARS: usize = 600;

/// `opening` is the command with which every `drover chat` begins, and so is no news.
pub async fn recap(client: &Client, key: &SessionKey, opening: &str) -> Result<String, Failure> {
    // Trimming comes before the cut to `MAX_CHARS`, so somewhat more is asked for.
    let params = ChatHistoryParams {
        max_chars: Some(2 * MAX_CHARS),
        ..ChatHistoryParams::newest(key, ROWS)
    };
    let messages = client.history(key, &params).await?;
    let lines = |lead: &str, text: &str| {
        format!("{lead}{}\n", excerpt(text.trim(), MAX_CHARS).replace('\n', &format!("\n{lead}")))
    };
    let paragraph = |message: &HistoryMessage| match &message.body {
        MessageBody::User { content, .. } => Some(format!("\n{}", lines("| > ", content))),
        MessageBody::Assistant { content } => Some(lines("| ", content.first()?.as_text()?)),
        MessageBody::System { content, kind: SystemKind::Command { command, .. } }
            if command != opening =>
        {
            Some(format!("\n{}{}", lines("| > ", command), lines("| ", content)))
        }
        MessageBody::System { content, kind: SystemKind::Notice } => Some(lines("| * ", content)),
        _ => None,
    };
    let last: Vec<_> = messages.iter().rev().filter_map(paragraph).take(MESSAGES).collect();
    Ok(last.into_iter().rev().collect::<String>() + "\n")
}
