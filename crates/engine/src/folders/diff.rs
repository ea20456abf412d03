//! Showing what turns have changed.

use std::fmt::Write;

use drover_domain::{Failure, FileChanges, RunId, StoredSession};
use drover_workspace::{Changes, Patch, name_files};
use serde::Serialize;

use super::checkpoints::tally;
use super::{Folders, refusal, workspace_of};

const LISTED_FILES: usize = 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Span {
    /// The last that changed files and has not been undone.
    LastTurn,
    /// All such turns, in the folder of the last.
    Session,
    Turn(RunId),
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    #[serde(rename = "changes")]
    pub total: FileChanges,
    pub files: Vec<FileCount>,
    /// These changed too, but were too large or unreadable.
    pub unrecorded: Vec<String>,
    /// As `git diff` has it, from the top of the repository. It need not be UTF-8.
    #[serde(serialize_with = "lossy")]
    pub patch: Vec<u8>,
    pub is_cut: bool,
}

#[derive(Debug, Serialize)]
pub struct FileCount {
    pub path: String,
    pub insertions: u64,
    pub deletions: u64,
}

impl Folders {
    /// `None` if no file has changed.
    pub async fn diff(&self, stored: &StoredSession, span: Span) -> Result<Option<Diff>, Failure> {
        let mut turns = self.history(&stored.session).await?;
        turns.retain(|it| match &span {
            Span::LastTurn => !it.is_undone,
            Span::Session => !it.is_undone && it.before.is_some() && it.session == Some(stored.row),
            Span::Turn(run) => it.run_id == *run,
        });
        let Some(last) = turns.pop() else {
            let pruned = || refusal("That turn's checkpoint is no longer kept.");
            return if matches!(span, Span::Turn(_)) { Err(pruned()) } else { Ok(None) };
        };
        let mut changes = Changes::default();
        for turn in turns
            .iter()
            .filter(|it| span == Span::Session && workspace_of(it) == workspace_of(&last))
        {
            changes = changes.followed_by(self.work_of(turn).await?.1.changes);
        }
        let (repo, work) = self.work_of(&last).await?;
        let Patch { changes, text, is_cut } = repo.patch(changes.followed_by(work.changes)).await?;
        let files = changes.files.iter().map(|(path, it)| FileCount {
            path: path.to_string_lossy().into_owned(),
            insertions: it.insertions,
            deletions: it.deletions,
        });
        Ok((!changes.is_empty()).then(|| Diff {
            total: tally(&changes),
            files: files.collect(),
            unrecorded: changes
                .unrecorded
                .iter()
                .map(|it| it.to_string_lossy().into_owned())
                .collect(),
            patch: text,
            is_cut,
        }))
    }
}

impl Diff {
    pub const NONE: &str = "No turn has changed a file, or all that did have been undone.";

    /// At the end of a line.
    pub fn cut_to(&mut self, bytes: usize) {
        if self.patch.len() > bytes {
            let end = self.patch.iter().take(bytes).rposition(|byte| *byte == b'\n');
            self.patch.truncate(end.map_or(0, |it| it + 1));
            self.is_cut = true;
        }
    }

    /// The count, a line for each of the first files, and what the patch lacks.
    pub fn summary(&self) -> String {
        let mut text = self.total.to_string();
        for FileCount { path, insertions, deletions } in self.files.iter().take(LISTED_FILES) {
            let _ = write!(text, "\n{} +{insertions} -{deletions}", name_files(&[path]));
        }
        if self.files.len() > LISTED_FILES {
            let _ = write!(text, "\nand {} more", self.files.len() - LISTED_FILES);
        }
        if !self.unrecorded.is_empty() {
            let _ = write!(
                text,
                "\nToo large or unreadable, and so not recorded: {}",
                name_files(&self.unrecorded)
            );
        }
        if self.is_cut {
            text += "\nThe patch is too long, and ends early.";
        }
        text
    }
}

fn lossy<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(bytes))
}
