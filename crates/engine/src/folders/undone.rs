//! What an undo or a redo did, as JSON and in words, for the user and for the agent.

use std::fmt;
use std::path::{Path, PathBuf};

use drover_domain::text::count;
use drover_domain::{Failure, RunId};
use drover_workspace::{Changes, Restoration, name_files};
use serde::Serialize;

use super::refusal;
use super::work::Doubt;

pub const EARLY: &str = "Changed before the checkpoint was ready";
pub const UNRECORDED: &str = "Too large, unreadable or always changing";

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Undone {
    /// Of the latest turn.
    pub run_id: RunId,
    #[serde(skip)]
    pub(super) is_redo: bool,
    pub(super) turns: usize,
    pub(super) restored: Vec<String>,
    /// They were as wanted already.
    pub(super) unchanged: Vec<String>,
    pub(super) changed_since: Vec<String>,
    /// Changed while another session was at work in the same folder.
    shared: Vec<String>,
    deleted: Vec<String>,
    written_by_git: Vec<String>,
    unreported: Vec<String>,
    unrecorded: Vec<String>,
    early: Vec<String>,
    /// How many have been taken off their branch, or put back on it.
    pub(super) commits: usize,
    /// Why the others have not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) commits_left: Option<String>,
}

impl Undone {
    pub(super) fn new(run_id: RunId, turns: usize, plan: &Restoration) -> Self {
        Self {
            run_id,
            is_redo: false,
            turns,
            restored: Vec::new(),
            unchanged: names(&plan.unchanged),
            changed_since: names(&plan.left_alone),
            shared: Vec::new(),
            deleted: Vec::new(),
            written_by_git: Vec::new(),
            unreported: Vec::new(),
            unrecorded: Vec::new(),
            early: Vec::new(),
            commits: 0,
            commits_left: None,
        }
    }

    pub(super) fn leave(&mut self, file: &Path, doubt: Doubt) {
        let list = match doubt {
            Doubt::Later => &mut self.changed_since,
            Doubt::Deleted => &mut self.deleted,
            Doubt::Git => &mut self.written_by_git,
            Doubt::Unreported => &mut self.unreported,
            Doubt::Shared => &mut self.shared,
        };
        add(list, [file]);
    }

    pub(super) fn leave_unrecorded(&mut self, changes: &Changes) {
        add(&mut self.unrecorded, changes.unrecorded.iter().chain(&changes.restless));
        add(&mut self.early, &changes.early);
    }

    /// For an undo or a redo that has found nothing to do.
    pub(super) fn into_refusal(self) -> Failure {
        let (verb, advice) = match (self.is_redo, self.is_forceable()) {
            (true, _) => ("redone", ""),
            (false, true) => (
                "undone",
                "\nIf that was the agent's work, --force takes it back. To go past this turn, send /rewind, or run `drover rewind`.",
            ),
            (false, false) => {
                ("undone", "\nTo go further back, send /rewind, or run `drover rewind`.")
            }
        };
        refusal(format!("Nothing was {verb}.{}{advice}", Remarks(&self)))
    }

    pub(super) fn note(&self) -> String {
        let turns = match (self.is_redo, self.turns) {
            (true, _) => "put back file changes of yours that had been undone".to_owned(),
            (false, turns) => format!("undone file changes of {} of yours", count(turns, "turn")),
        };
        let files =
            if self.restored.is_empty() { "none".into() } else { name_files(&self.restored) };
        let commits = match (self.commits, self.is_redo) {
            (0, _) => String::new(),
            (commits, true) => {
                format!(" The branch has {} of yours again.", count(commits, "commit"))
            }
            (commits, false) => {
                format!(" The branch has lost {} of yours.", count(commits, "commit"))
            }
        };
        format!(
            "[The user has {turns}. Files affected: {files}. Read them again before you rely on them.{commits}]"
        )
    }

    fn is_forceable(&self) -> bool {
        [&self.shared, &self.deleted, &self.written_by_git, &self.unreported]
            .iter()
            .any(|it| !it.is_empty())
    }
}

impl fmt::Display for Undone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.is_redo { "Redid" } else { "Undid" };
        let whose = if self.turns == 1 {
            "the turn's".to_owned()
        } else {
            format!("{} turns'", self.turns)
        };
        match &*self.restored {
            [] => write!(f, "No file has changed.")?,
            files => write!(
                f,
                "{verb} {whose} changes to {}: {}",
                count(files.len(), "file"),
                name_files(files)
            )?,
        }
        match (self.commits, self.is_redo) {
            (0, _) => {}
            (commits, true) => write!(f, "\nPut {} back on the branch.", count(commits, "commit"))?,
            (commits, false) => write!(f, "\nTook {} off the branch.", count(commits, "commit"))?,
        }
        Remarks(self).fmt(f)?;
        if self.is_forceable() {
            f.write_str("\nTo take that back too, redo, and then repeat this with --force.")?;
        }
        Ok(())
    }
}

/// A line for each kind of thing that has been left as it is.
struct Remarks<'a>(&'a Undone);

impl fmt::Display for Remarks<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(it) = self;
        if !it.unchanged.is_empty() {
            let when = if it.is_redo { "after" } else { "before" };
            write!(f, "\nAlready as {when} the turn: {}", name_files(&it.unchanged))?;
        }
        if let Some(why) = &it.commits_left {
            write!(f, "\nCommits and branches stay as they are, because {why}.")?;
        }
        for (files, why) in [
            (&it.changed_since, "Changed again since"),
            (&it.unrecorded, UNRECORDED),
            (&it.early, EARLY),
            (&it.deleted, "Deleted, perhaps only after the turn was cut off"),
            (&it.written_by_git, "Written by a checkout, a merge or a stash during the turn"),
            (&it.unreported, "Not among the edits that the agent reported"),
            (&it.shared, "Perhaps another session's work"),
        ] {
            if !files.is_empty() {
                write!(f, "\n{why}, and so left alone: {}", name_files(files))?;
            }
        }
        Ok(())
    }
}

pub fn names(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|it| it.to_string_lossy().into_owned()).collect()
}

/// The list stays sorted, with each name once.
pub fn add(list: &mut Vec<String>, files: impl IntoIterator<Item = impl AsRef<Path>>) {
    for name in files.into_iter().map(|it| it.as_ref().to_string_lossy().into_owned()) {
        if let Err(place) = list.binary_search(&name) {
            list.insert(place, name);
        }
    }
}
