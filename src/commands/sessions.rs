use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Subcommand;
use drover_domain::{
    AgentId, Entry, Failure, FailureKind, MessageContent, Note, PageQuery, PageStart, Position,
    RunId, SessionId, SessionKey, SessionRow, StoredSession, TranscriptMessage,
};
use drover_engine::{Diff, Folders, Forgotten, Reach, Span, Undone};
use drover_protocol::{HistoryMessage, SessionInfo};
use drover_store::{SessionQuery, Store};
use serde_json::json;

use crate::cli::Context;
use crate::output::{self, local};
use crate::terminal::tool_line;

/// How much of a transcript is read at a time.
const PAGE: PageQuery = PageQuery {
    start: PageStart::After(Position(0)),
    limit: 1000,
    max_bytes: 4 << 20,
    reply_bytes: usize::MAX,
};

/// List sessions, print one's transcript, or show and undo its changes to files
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover sessions --agent claude\n  drover sessions show agent:main:main --json\n  drover sessions diff\n  drover sessions undo"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// List only this agent's sessions
    #[arg(long, global = true, value_name = "ID")]
    agent: Option<AgentId>,
    /// List at most this many, the most recent first
    #[arg(long, global = true, value_name = "N", default_value_t = 100)]
    limit: u32,
    /// Also list closed and replaced sessions, and show ids. With diff: the whole session's changes
    #[arg(long, global = true)]
    all: bool,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List sessions (the default)
    List,
    /// Print a session's transcript
    Show {
        /// A session key, a session id or a label
        target: String,
    },
    /// Print the last turn's changes to files, as a patch
    Diff(Target),
    /// Take back the last turn's changes to files
    Undo {
        #[command(flatten)]
        target: Target,
        /// Also what another session may have written meanwhile
        #[arg(long)]
        force: bool,
    },
    /// Reverse the last undo
    Redo(Target),
    /// Delete the turns and sessions that session.retention does not keep, as a gateway does by itself
    Cleanup,
}

#[derive(clap::Args)]
struct Target {
    /// A session key, a session id or a label [default: the latest session in this folder]
    target: Option<String>,
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let store = drover_app::open_store(&context.paths).await?;
    let folders = context.system().folders(store.clone());
    match &args.action {
        None | Some(Action::List) => list(&store, args, &context).await,
        Some(Action::Show { target }) => show(&store, target, args.json).await,
        Some(Action::Cleanup) => clean_up(&store, &context, args.json).await,
        Some(Action::Diff(target)) => {
            let span = if args.all { Span::Session } else { Span::LastTurn };
            print_diff(
                folders.diff(&target.find(&store, &folders, &args).await?, span).await?,
                args.json,
            )
        }
        Some(Action::Undo { target, force }) => {
            let reach = if *force { Reach::Forced } else { Reach::Certain };
            let stored = target.find(&store, &folders, &args).await?;
            let undone = folders.undo(&stored.session, reach).await?;
            record(&store, &stored, &undone).await;
            print_undone(&undone, args.json)
        }
        Some(Action::Redo(target)) => {
            let stored = target.find(&store, &folders, &args).await?;
            let redone = folders.redo(&stored.session).await?;
            record(&store, &stored, &redone).await;
            print_undone(&redone, args.json)
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

impl Target {
    async fn find(
        &self,
        store: &Store,
        folders: &Folders,
        args: &Args,
    ) -> Result<StoredSession, Failure> {
        if let Some(target) = &self.target {
            return drover_engine::find_session(store, target).await;
        }
        let here = std::env::current_dir().unwrap_or_default();
        folders.latest_session(&here, args.agent.as_ref()).await?.ok_or_else(|| {
            FailureKind::Input.because(format!(
                "No session works in {}. Name one; `drover sessions` lists them.",
                here.display()
            ))
        })
    }
}

/// Adds an undo or a redo to the session's transcript, as `/acp undo` does with its answer.
async fn record(store: &Store, stored: &StoredSession, undone: &Undone) {
    let note = Note::Notice { text: undone.to_string() };
    if stored.current
        && let Err(error) = store.record_note(&stored.session.key, &RunId::random(), note).await
    {
        output::warn(&format!("This is missing from the session's transcript. {error}"));
    }
}

async fn clean_up(store: &Store, context: &Context, json: bool) -> Result<(), Failure> {
    let retention = context.config.load()?.config.session.retention;
    if retention.days.is_none() && retention.max_turns.is_none() {
        return Err(FailureKind::Config.because(
            "Everything is kept. Say how much to keep in session.retention.days or session.retention.maxTurns.",
        ));
    }
    let forgotten @ Forgotten { turns, sessions } =
        drover_engine::forget(store, &context.paths, retention).await?;
    if json {
        output::json(&forgotten)
    } else {
        output::text(&format!("Deleted turns: {turns}; sessions: {sessions}.\n"))
    }
}

fn print_diff(diff: Option<Diff>, json: bool) -> Result<(), Failure> {
    if json {
        return output::json(&json!({ "diff": diff }));
    }
    match &diff {
        Some(diff) if std::io::stdout().is_terminal() => {
            output::text(&String::from_utf8_lossy(&diff.patch))?;
        }
        Some(diff) => output::write(&diff.patch)?,
        None => {}
    }
    output::note(&diff.map_or_else(|| Diff::NONE.to_owned(), |it| it.summary()));
    Ok(())
}

fn print_undone(undone: &Undone, json: bool) -> Result<(), Failure> {
    if json { output::json(undone) } else { output::text(&format!("{undone}\n")) }
}

async fn list(store: &Store, args: Args, context: &Context) -> Result<(), Failure> {
    let query = SessionQuery {
        agent: args.agent.clone(),
        limit: args.limit,
        past: args.all,
        ..<_>::default()
    };
    let (sessions, total) = store.sessions(query).await?;
    let has_more = total > sessions.len() as u64;
    if args.json {
        output::json(&json!({
            "path": context.paths.database().to_string_lossy(),
            "count": sessions.len(),
            "totalCount": total,
            "hasMore": has_more,
            "sessions": sessions.iter().map(SessionInfo::new).collect::<Vec<_>>(),
        }))?;
    } else if let Some(agent) = args.agent.filter(|_| total == 0) {
        output::note(&format!("The agent {agent} has no sessions. Leave out --agent to list all."));
    } else if total == 0 {
        output::note("No sessions yet. Start one with `drover agent --agent demo -m hello`.");
    } else {
        output::text(&table(&sessions, args.all))?;
        if has_more {
            output::note(&format!("{} of {total} sessions; --limit shows more.", sessions.len()));
        }
    }
    Ok(())
}

fn table(sessions: &[StoredSession], with_ids: bool) -> String {
    let header =
        ["KEY", "HARNESS", "STATUS", "UPDATED", "TOKENS", "FOLDER", "ID"].map(str::to_owned);
    let row = |StoredSession { session, status, updated_at, tokens, .. }: &StoredSession| {
        let key = &session.key;
        let harness = &session.harness;
        let folder = session.cwd.display();
        [
            key.to_string(),
            harness.to_string(),
            status.clone(),
            local(*updated_at),
            tokens.to_string(),
            folder.to_string(),
            session.id.to_string(),
        ]
    };
    let shown = |row: [String; 7]| row.into_iter().take(6 + usize::from(with_ids)).collect();
    output::table([header].into_iter().chain(sessions.iter().map(row)).map(shown))
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct TranscriptDocument<'a> {
    session_key: &'a SessionKey,
    session_id: &'a SessionId,
    session_info: SessionInfo,
    messages: Vec<HistoryMessage>,
}

async fn show(store: &Store, target: &str, json: bool) -> Result<(), Failure> {
    let stored = drover_engine::find_session(store, target).await?;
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
        query.start = PageStart::After(position);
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
