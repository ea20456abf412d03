//! `drover sessions`.

pub mod changes;
mod show;

use std::process::ExitCode;

use clap::Subcommand;
use drover_commands::sessions::{self, Listed, project_of, short_name};
use drover_domain::clock::age;
use drover_domain::{AgentId, Failure, FailureKind, StoredSession};
use drover_engine::Forgotten;
use drover_protocol::SessionInfo;
use drover_store::{SessionQuery, Store};
use serde_json::json;

use super::agent;
use super::projects::naming;
use crate::cli::Context;
use crate::output;

/// List, search, read, rename and close sessions
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  drover sessions --agent claude\n  drover sessions search login bug\n  drover sessions show 3f2a9c1d --json"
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
    /// Also list closed and replaced sessions, and show keys and ids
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
        /// A session's key, id, label or project
        target: String,
    },
    /// Find sessions, closed ones too, by the words that were said in them
    Search {
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Give a session a label
    Rename {
        /// A session's key, id, label or project
        target: String,
        #[arg(required = true)]
        label: Vec<String>,
    },
    /// End a session and its bindings. Its transcript stays
    Close {
        /// A session's key, id, label or project
        target: String,
    },
    #[command(flatten)]
    Changes(changes::Command),
    /// Delete the turns and sessions that session.retention does not keep, as a gateway does by itself
    Cleanup,
}

pub async fn run(mut args: Args, context: Context) -> Result<ExitCode, Failure> {
    let store = drover_app::open_store(&context.paths).await?;
    match args.action.take() {
        None | Some(Action::List) => list(&store, args, &context).await,
        Some(Action::Show { target }) => show::show(&store, &target, args.json).await,
        Some(Action::Search { words }) => search(&store, &words.join(" "), &args).await,
        Some(Action::Rename { target, label }) => {
            rename(&store, &target, &label.join(" "), args.json).await
        }
        Some(Action::Cleanup) => clean_up(&store, &context, args.json).await,
        Some(Action::Changes(command)) => return changes::run(command, context).await,
        Some(Action::Close { target }) => {
            let stored = sessions::find(&store, &target, naming()).await?;
            return agent::command(&format!("/close {}", stored.session.id), args.json, context)
                .await;
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

async fn rename(store: &Store, target: &str, label: &str, json: bool) -> Result<(), Failure> {
    let stored = sessions::find(store, target, naming()).await?;
    let label = sessions::rename(store, &stored, label).await?;
    if json {
        return output::json(&json!({ "sessionId": stored.session.id, "label": label }));
    }
    output::text(&format!("{} is now called “{label}”.\n", short_name(&stored.session)))
}

async fn search(store: &Store, text: &str, args: &Args) -> Result<(), Failure> {
    let mut found = sessions::search(store, text, args.limit).await?;
    found.retain(|it| args.agent.as_ref().is_none_or(|agent| it.stored.session.agent == *agent));
    if args.json {
        let row = |Listed { stored, title, quote }: &Listed| json!({ "session": SessionInfo::new(stored), "title": title, "quote": quote });
        return output::json(&json!({ "found": found.iter().map(row).collect::<Vec<_>>() }));
    } else if found.is_empty() {
        output::note("No session has those words. Try fewer.");
    }
    let paragraph = |it: &Listed| {
        let quote = it.quote.as_ref().map(|it| format!("  “{it}”\n")).unwrap_or_default();
        format!("{}\n  {}\n{quote}", it.title, it.facts(&it.stored.status))
    };
    output::text(&found.iter().map(paragraph).collect::<String>())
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

async fn list(store: &Store, args: Args, context: &Context) -> Result<(), Failure> {
    let query = SessionQuery {
        agent: args.agent.clone(),
        limit: args.limit,
        standing: if args.all { drover_store::Standing::Any } else { drover_store::Standing::Open },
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
        let count = sessions.len();
        output::text(&table(store, sessions, args.all).await?)?;
        if has_more {
            output::note(&format!("{count} of {total} sessions; --limit shows more."));
        }
    }
    Ok(())
}

async fn table(
    store: &Store,
    sessions: Vec<StoredSession>,
    with_keys: bool,
) -> Result<String, Failure> {
    let mut rows = vec![
        ["NAME", "PROJECT", "HARNESS", "STATUS", "UPDATED", "TOKENS", "TITLE", "KEY", "ID"]
            .map(str::to_owned),
    ];
    for stored in sessions {
        let Listed { stored, title, .. } = Listed::of(store, stored).await?;
        let StoredSession { session, status, updated_at, tokens, .. } = stored;
        rows.push([
            short_name(&session),
            project_of(&session),
            session.harness.to_string(),
            status,
            age(updated_at),
            tokens.to_string(),
            title,
            session.key.to_string(),
            session.id.to_string(),
        ]);
    }
    let columns = if with_keys { 9 } else { 7 };
    Ok(output::table(rows.into_iter().map(|row| row.into_iter().take(columns).collect())))
}
