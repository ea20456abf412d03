use std::process::ExitCode;

use clap::Subcommand;
use drover_domain::{AgentId, Entry, Failure, StoredSession, TranscriptItem};
use drover_protocol::{SessionInfo, history};
use drover_store::{SessionQuery, Store};
use serde_json::json;

use crate::cli::Context;
use crate::output::{self, local};
use crate::terminal::tool_line;

/// List sessions, or print one's transcript
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover sessions --agent claude\n  drover sessions show agent:main:main --json"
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
    /// Also list closed and replaced sessions, and show ids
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
}

pub async fn run(args: Args, context: Context) -> Result<ExitCode, Failure> {
    let store = drover_app::open_store(&context.places).await?;
    if let Some(Action::Show { target }) = &args.action {
        return show(&store, target, args.json).await.map(|()| ExitCode::SUCCESS);
    }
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
            "path": context.places.database().to_string_lossy(),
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
    Ok(ExitCode::SUCCESS)
}

fn table(sessions: &[StoredSession], with_ids: bool) -> String {
    let header =
        ["KEY", "HARNESS", "STATUS", "UPDATED", "TOKENS", "FOLDER", "ID"].map(str::to_owned);
    let row = |StoredSession { session, status, updated_at, tokens, .. }: &StoredSession| {
        let (key, harness, folder) = (&session.key, &session.harness, session.cwd.display());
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

async fn show(store: &Store, target: &str, json: bool) -> Result<(), Failure> {
    let stored = drover_engine::find_session(store, target).await?;
    let (session, items) = (&stored.session, store.transcript(stored.row).await?);
    if json {
        return output::json(&json!({
            "sessionKey": session.key,
            "sessionId": session.id,
            "sessionInfo": SessionInfo::new(&stored),
            "messages": history(&items),
        }));
    }
    let head = format!(
        "{} ({} in {}, id {})\n",
        session.key,
        session.harness,
        session.cwd.display(),
        session.id
    );
    output::text(&[head].into_iter().chain(items.iter().map(paragraph)).collect::<String>())
}

fn paragraph(item: &TranscriptItem) -> String {
    match &item.entry {
        Entry::User { text } => {
            format!("\n[{}]\n> {}\n\n", local(item.at), text.trim_end().replace('\n', "\n> "))
        }
        Entry::Assistant { text } | Entry::Aside { text } => format!("{}\n", text.trim_end()),
        Entry::Plan { steps } => steps.iter().flat_map(|step| ["  - ", &step.text, "\n"]).collect(),
        Entry::Tool(call) => format!("  {}\n", tool_line(call)),
        Entry::Decision { tool, verdict } => format!("  ? {tool}: {verdict}\n"),
        Entry::Problem { text } => format!("  ! {}\n", text.replace('\n', "\n    ")),
    }
}
