//! `diff`, `undo`, `rewind` and `redo`, which stand both by themselves and under `drover sessions`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use drover_commands::rewind;
use drover_domain::{AgentId, Failure, FailureKind, Note, RunId, StoredSession};
use drover_engine::{Diff, Folders, Span, Turns, UndoRequest, Undone};
use drover_store::{Checkpoint, Store};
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
        #[command(flatten)]
        limits: Limits,
    },
    /// Go back to before an earlier turn, or list those turns
    #[command(after_help = "Examples:\n  drover rewind\n  drover rewind --to 3")]
    Rewind {
        #[command(flatten)]
        target: Target,
        /// The turn's number in the list, or its run id
        #[arg(long, value_name = "TURN", value_parser = rewind::turns)]
        to: Option<Turns>,
        #[command(flatten)]
        limits: Limits,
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

#[derive(clap::Args)]
pub struct Limits {
    /// Only this file or folder
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Also what may be someone else's work
    #[arg(long)]
    force: bool,
}

impl Limits {
    fn request(self, turns: Turns, stored: &StoredSession) -> UndoRequest {
        let here = std::env::current_dir().unwrap_or_default();
        let is_inside =
            here.starts_with(&stored.session.cwd) || stored.session.cwd.starts_with(&here);
        // In the session's own folder, a name may also be as a diff has it.
        let is_as_typed = |it: &Path| {
            !is_inside || (here == stored.session.cwd && it.is_relative() && !it.starts_with(".."))
        };
        let file = self.file.map(|it| if is_as_typed(&it) { it } else { resolved(&here, &it) });
        UndoRequest { turns, file, is_forced: self.force }
    }
}

/// The file may be gone, or be a link, so only its folder is resolved.
fn resolved(here: &Path, file: &Path) -> PathBuf {
    let whole = here.join(file);
    let folder = whole.parent().and_then(|it| it.canonicalize().ok());
    folder.zip(whole.file_name()).map_or(whole.clone(), |(folder, name)| folder.join(name))
}

impl Command {
    pub fn target(&self) -> &Target {
        let (Self::Diff { target, .. }
        | Self::Undo { target, .. }
        | Self::Rewind { target, .. }
        | Self::Redo(target)) = self;
        target
    }
}

pub async fn run(mut command: Command, context: Context) -> Result<ExitCode, Failure> {
    // `drover rewind 3` is what people type.
    if let Command::Rewind { target, to: to @ None, .. } = &mut command {
        *to = target.session.as_deref().and_then(rewind::number);
        target.session.take_if(|_| to.is_some());
    }
    let store = drover_app::open_store(&context.paths).await?;
    let folders = context.system().folders(store.clone());
    let (stored, json) = (command.target().find(&store, &folders).await?, command.target().json);
    let undone = match command {
        Command::Diff { all, .. } => {
            let span = if all { Span::Session } else { Span::LastTurn };
            return print_diff(folders.diff(&stored, span).await?, json)
                .map(|()| ExitCode::SUCCESS);
        }
        Command::Undo { limits, .. } => {
            folders.undo(&stored.session, &limits.request(Turns::Last, &stored)).await?
        }
        Command::Rewind { to: Some(turns), limits, .. } => {
            folders.undo(&stored.session, &limits.request(turns, &stored)).await?
        }
        Command::Rewind { to: None, .. } => {
            return print_turns(&folders.standing(&stored.session).await?, json)
                .map(|()| ExitCode::SUCCESS);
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

fn print_turns(turns: &[Checkpoint], json: bool) -> Result<(), Failure> {
    let numbered = (1..).zip(turns);
    if json {
        let row = |(number, it): (usize, &Checkpoint)| json!({ "number": number, "runId": it.run_id, "title": rewind::title(it), "changes": it.changes });
        return output::json(&json!({ "turns": numbered.map(row).collect::<Vec<_>>() }));
    }
    output::text(
        &numbered.map(|(number, it)| rewind::line(number, it) + "\n").collect::<String>(),
    )?;
    output::note(if turns.is_empty() {
        rewind::NONE
    } else {
        "`drover rewind <number>` goes back to before that turn."
    });
    Ok(())
}

fn print_undone(undone: &Undone, json: bool) -> Result<(), Failure> {
    if json { output::json(undone) } else { output::text(&format!("{undone}\n")) }
}
