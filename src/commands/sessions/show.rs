//! `drover sessions show`.

use drover_domain::{
    Entry, Failure, MessageContent, Note, PageQuery, PageStart, Position, SessionId, SessionKey,
    SessionRow, TranscriptMessage,
};
use drover_protocol::{HistoryMessage, SessionInfo};
use drover_store::Store;

use crate::output::{self, local};
use crate::terminal::tool_line;

/// How much of a transcript is read at a time.
const PAGE: PageQuery = PageQuery {
    start: PageStart::Oldest,
    from: Position::START,
    limit: 1000,
    max_bytes: 4 << 20,
    reply_bytes: usize::MAX,
};

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct TranscriptDocument<'a> {
    session_key: &'a SessionKey,
    session_id: &'a SessionId,
    session_info: SessionInfo,
    messages: Vec<HistoryMessage>,
}

pub async fn show(store: &Store, target: &str, json: bool) -> Result<(), Failure> {
    let stored =
        drover_commands::sessions::find(store, target, drover_projects::Naming::Part).await?;
    let session = &stored.session;
    if json {
        let mut messages = Vec::new();
        for_each_page(store, stored.row, |page| {
            messages.extend(page.into_iter().map(HistoryMessage::from));
            Ok(())
        })
        .await?;
        return output::json(&TranscriptDocument {
            session_key: &session.key,
            session_id: &session.id,
            session_info: SessionInfo::new(&stored),
            messages,
        });
    }
    let head = format!(
        "{} ({} in {}, id {})\n",
        session.key,
        session.harness,
        session.cwd.display(),
        session.id
    );
    output::text(&head)?;
    let print = |page: Vec<_>| output::text(&page.iter().map(paragraph).collect::<String>());
    for_each_page(store, stored.row, print).await
}

/// Reads a whole transcript, the oldest page first.
async fn for_each_page(
    store: &Store,
    session: SessionRow,
    mut take: impl FnMut(Vec<TranscriptMessage>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut query = PAGE;
    loop {
        let page = store.transcript_page(session, query).await?;
        let next = page.messages.last().filter(|_| page.has_more).map(|it| it.position);
        take(page.messages)?;
        let Some(position) = next else { return Ok(()) };
        query.from = position.next();
    }
}

fn paragraph(message: &TranscriptMessage) -> String {
    let entry = match &message.content {
        MessageContent::Entry(entry) => entry,
        MessageContent::ToolResult(_) => return String::new(),
        MessageContent::Changes(changes) => return format!("  {changes}\n"),
    };
    let quote = |text: &str, by: &Option<String>| {
        let by = by.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
        format!("\n[{}]{by}\n> {}\n\n", local(message.at), text.trim_end().replace('\n', "\n> "))
    };
    match entry {
        Entry::User { text, by } => quote(text, by),
        Entry::Note(Note::Command { by, text, answer }) => {
            format!("{}{}\n", quote(text, by), answer.to_string().trim_end())
        }
        Entry::Note(Note::Notice { text }) => format!("  * {}\n", text.replace('\n', "\n    ")),
        Entry::Assistant { text } | Entry::IdleOutput { text } => format!("{}\n", text.trim_end()),
        Entry::Plan { steps } => steps.iter().flat_map(|step| ["  - ", &step.text, "\n"]).collect(),
        Entry::Tool(call) => format!("  {}\n", tool_line(call)),
        Entry::Decision { tool, verdict } => {
            format!("  ? {}: {verdict}\n", drover_domain::escape::line(tool))
        }
        Entry::Problem { text } => format!("  ! {}\n", text.replace('\n', "\n    ")),
    }
}
