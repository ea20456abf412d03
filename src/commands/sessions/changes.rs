//! `diff`, `undo` and `redo`, which stand both by themselves and under `drover sessions`.

use std::io::IsTerminal;
use std::process::ExitCode;

use drover_domain::{AgentId, Failure, FailureKind, Note, RunId, StoredSession};
use drover_engine::{Diff, Folders, Reach, Span, Undone};
use drover_store::Store;
use serde_json::json;

use crate::cli::Context;
use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the last turn's changes to files, as a patch
    Diff {
        #[command(flatten)]
        target: Target,
        /// Those of the whole session
        #[arg(long)]
        all: bool,
    },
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
}

#[derive(clap::Args)]
pub struct Target {
    /// A session's key, id, label or project [default: the latest session in this folder]
    session: Option<String>,
    /// Take the latest session of this agent
    #[arg(long, value_name = "ID")]
    agent: Option<AgentId>,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
}

impl Command {
    pub fn target(&self) -> &Target {
        let (Self::Diff { target, .. } | Self::Undo { target, .. } | Self::Redo(target)) = self;
        target
    }
}

pub async fn run(command: Command, context: Context) -> Result<ExitCode, Failure> {
    let store = drover_app::open_store(&context.paths).await?;
    let folders = context.system().folders(store.clone());
    let (stored, json) = (command.target().find(&store, &folders).await?, command.target().json);
    let undone = match command {
        Command::Diff { all, .. } => {
            let span = if all { Span::Session } else { Span::LastTurn };
            return print_diff(folders.diff(&stored, span).await?, json)
                .map(|()| ExitCode::SUCCESS);
        }
        Command::Undo { force, .. } => {
            let reach = if force { Reach::Forced } else { Reach::Certain };
            folders.undo(&stored.session, reach, None).await?
        }
        Command::Redo(_) => folders.redo(&stored.session, None).await?,
    };
    record(&store, &stored, &undone).await;
    print_undone(&undone, json).map(|()| ExitCode::SUCCESS)
}

impl Target {
    pub async fn find(&self, store: &Store, folders: &Folders) -> Result<StoredSession, Failure> {
        if let Some(target) = &self.session {
            return drover_commands::sessions::find(
                store,
                target,
                crate::commands::projects::naming(),
            )
            .await;
        }
        let here = std::env::current_dir().unwrap_or_default();
        folders.latest_session(&here, self.agent.as_ref()).await?.ok_or_else(|| {
            FailureKind::Input.because(format!(
                "No session works in {}. Name one; `drover sessions` lists them.",
                here.display()
            ))
        })
    }
}

/// Adds an undo or a redo to the session's transcript, as `/undo` does with its answer.
async fn record(store: &Store, stored: &StoredSession, undone: &Undone) {
    let note = Note::Notice { text: undone.to_string() };
    if stored.current
        && let Err(error) = store.record_note(&stored.session.key, &RunId::random(), note).await
    {
        output::warn(&format!("This is missing from the session's transcript. {error}"));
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
