//! What was there and is not in a snapshot. It is the message of the snapshot's commit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Snapshot, SnapshotRepo};
use crate::Error;

/// Without this list, a file that only came into view would pass for new, and an undo would delete it.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unseen {
    pub ignored: BTreeSet<String>,
    /// Too large, unreadable or always changing, each with its stamp.
    pub unrecorded: BTreeMap<String, String>,
    /// Those of `unrecorded` that were always changing.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub restless: BTreeSet<String>,
    /// Written after the agent had its prompt, and before they were recorded.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub early: BTreeSet<String>,
}

impl Unseen {
    /// Whether there may have been a file at `path`.
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|it| self.names(it))
    }

    /// Whether there certainly was something.
    pub fn names(&self, path: &Path) -> bool {
        let name = path.to_string_lossy();
        self.ignored.contains(&*name) || self.unrecorded.contains_key(&*name)
    }

    /// Leaves out what is gone, and what lies within the paths that are about to be looked at again.
    pub fn without(mut self, root: &Path, paths: &[PathBuf]) -> Self {
        let paths: BTreeSet<_> = paths.iter().map(|it| it.to_string_lossy()).collect();
        let stays = |name: &String| {
            let is_there = name.contains(char::REPLACEMENT_CHARACTER)
                || root.join(name).symlink_metadata().is_ok();
            is_there && !Path::new(name).ancestors().any(|it| paths.contains(&it.to_string_lossy()))
        };
        self.ignored.retain(stays);
        self.unrecorded.retain(|name, _| stays(name));
        self.restless.retain(stays);
        self
    }
}

impl SnapshotRepo {
    pub(super) async fn unseen(&self, Snapshot(id): &Snapshot) -> Result<Unseen, Error> {
        let commit = self.git.run(&["cat-file", "commit", id]).await?.line();
        serde_json::from_str(commit.split_once("\n\n").unwrap_or_default().1).map_err(|error| {
            Error::Git { command: "cat-file".into(), problem: format!("{id} is damaged: {error}.") }
        })
    }

    /// `tree` is anything that git resolves to one.
    pub(super) async fn commit(&self, tree: &str, unseen: &Unseen) -> Result<Snapshot, Error> {
        let message = serde_json::json!(unseen).to_string();
        Ok(Snapshot(self.git.feed(&["commit-tree", tree], message.as_bytes()).await?.line()))
    }
}
