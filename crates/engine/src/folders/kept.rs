//! The ignored files that removed worktrees have left: naming them, and clearing them away in time.

use std::fmt;
use std::path::PathBuf;

use drover_workspace::{Kept, name_files};
use jiff::Timestamp;
use serde::Serialize;

use drover_domain::text::count;

use super::Folders;

const MAX_LISTED: usize = 100;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptReport {
    pub name: String,
    path: PathBuf,
    repository: PathBuf,
    session_key: String,
    /// The first of them.
    files: Vec<String>,
    file_count: usize,
    until: Timestamp,
    #[serde(skip)]
    named: String,
}

impl From<Kept> for KeptReport {
    fn from(Kept { worktree, files, until }: Kept) -> Self {
        Self {
            name: worktree.name,
            path: worktree.path,
            repository: worktree.home,
            session_key: worktree.owner,
            files: files.iter().take(MAX_LISTED).map(|it| it.display().to_string()).collect(),
            file_count: files.len(),
            until,
            named: name_files(&files),
        }
    }
}

impl fmt::Display for KeptReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "It left {} that git ignores, kept until {} in {}: {}",
            count(self.file_count, "file"),
            self.until.strftime("%Y-%m-%d"),
            self.path.display(),
            self.named
        )
    }
}

impl Folders {
    pub async fn kept_files(&self) -> Vec<KeptReport> {
        let mut reports = Vec::new();
        for worktree in self.workspaces.removed_worktrees() {
            reports.extend(worktree.kept().await.map(KeptReport::from));
        }
        reports
    }

    /// Those that have had their time, unless a session works among them.
    pub(crate) async fn drop_kept_files(&self) {
        if let Err(error) = self.workspaces.drop_discarded().await {
            tracing::warn!("a discarded worktree's work was not deleted: {error}");
        }
        for worktree in self.workspaces.removed_worktrees() {
            if worktree.has_been_kept_long_enough()
                && self.store.sessions_under(&worktree.path).await.is_ok_and(|it| it.is_empty())
                && let Err(error) = worktree.drop_kept().await
            {
                tracing::warn!("a removed worktree's ignored files were not deleted: {error}");
            }
        }
    }
}
