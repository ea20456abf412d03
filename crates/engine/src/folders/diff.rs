//! Showing what turns have changed.

use std::fmt::Write;
use std::path::PathBuf;

use drover_domain::{Failure, FileChanges, RunId, StoredSession};
use drover_workspace::{Changes, Lines, Patch, name_files};
use serde::Serialize;

use super::undone::{EARLY, UNRECORDED, names};
use super::work::tally;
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
    /// These changed too, but were too large, unreadable or always changing.
    pub unrecorded: Vec<String>,
    /// These changed before the first snapshot had them.
    pub early: Vec<String>,
    /// These changed meanwhile, and may be someone else's work.
    pub doubtful: Vec<String>,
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
        self.diff_of(stored, span, None).await
    }

    /// With `files`, it has only those, but each with all its lines.
    pub async fn diff_of(
        &self,
        stored: &StoredSession,
        span: Span,
        files: Option<&[PathBuf]>,
    ) -> Result<Option<Diff>, Failure> {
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
        let workspace = workspace_of(&last);
        let repo = self.snapshot_repo(&workspace).await?;
        let (mut changes, mut doubtful) = (Changes::default(), Vec::new());
        turns.retain(|it| span == Span::Session && workspace_of(it) == workspace);
        for turn in turns.iter().chain([&last]) {
            let work = self.work_of(&repo, turn).await?;
            let work = if matches!(span, Span::Turn(_)) { work } else { work.that_stands(turn) };
            changes = changes.followed_by(work.certain());
            super::undone::add(&mut doubtful, work.doubts.keys());
        }
        changes.retain(|path| files.is_none_or(|wanted| wanted.iter().any(|it| it == path)));
        let lines = if files.is_some() { Lines::All } else { Lines::NearChanges };
        let Patch { changes, text, is_cut } = repo.patch(changes, lines).await?;
        let files = changes.files.iter().map(|(path, it)| FileCount {
            path: path.to_string_lossy().into_owned(),
            insertions: it.insertions,
            deletions: it.deletions,
        });
        Ok((!changes.is_empty() || !doubtful.is_empty()).then(|| Diff {
            total: tally(&changes),
            files: files.collect(),
            unrecorded: names(&[&changes.unrecorded[..], &changes.restless].concat()),
            early: names(&changes.early),
            doubtful,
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
        for (files, why) in [
            (&self.unrecorded, format!("{UNRECORDED}, and so not recorded")),
            (&self.early, format!("{EARLY}, and so not recorded")),
            (&self.doubtful, "Perhaps not the agent's work, and so not shown".to_owned()),
        ] {
            if !files.is_empty() {
                let _ = write!(text, "\n{why}: {}", name_files(files));
            }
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
