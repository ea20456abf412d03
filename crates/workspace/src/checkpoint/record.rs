//! Taking a snapshot: a commit of the files, whose message lists what it leaves out.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use serde::{Deserialize, Serialize};

use super::rules::stamp;
use super::{Snapshot, SnapshotRepo};
use crate::git::{Git, pathspec, records};
use crate::status::{self, Status, look};
use crate::{Error, blocking, digest, is_within, replace_file};

const MAX_FILE_BYTES: u64 = 128 << 20;
const MAX_NEW_BYTES: (u64, &str) = (2 << 30, "2 GiB");
const MAX_NEW_FILES: (usize, &str) = (500_000, "half a million");
/// Each level of repositories within repositories takes one.
const MAX_ROUNDS: usize = 8;
/// From this many files on, one pack is much cheaper than an object file for each.
const MANY_FILES: usize = 100;
/// A digest of the last snapshot's id and message, which saves making the same one again.
const LABEL: &str = "label";
/// An index entry that matches no file, and so makes git look at its place.
const PROBE: &str = "100644 1111111111111111111111111111111111111111\t";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// Before some work. What the repository ignores and tracks is learnt anew.
    Before,
    /// After it. A file that the work has had git ignore is still recorded.
    After,
}

/// What was there, and is not in the snapshot. Without this list, a file that only came into view
/// would pass for new, and an undo would delete it.
#[derive(Default, Serialize, Deserialize)]
pub struct Unseen {
    ignored: BTreeSet<String>,
    /// Too large or unreadable, each with its stamp.
    pub unrecorded: BTreeMap<String, String>,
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
}

/// What to do about the files that differ from the index.
#[derive(Default)]
struct Survey {
    added: Vec<PathBuf>,
    removed: Vec<PathBuf>,
    /// A file has become a folder, which git does not look into while the index has the file.
    hides_more: bool,
    unseen: Unseen,
}

impl SnapshotRepo {
    pub async fn record(&self, moment: Moment) -> Result<Snapshot, Error> {
        let attempt =
            || async { self.try_to_record(moment).await.inspect_err(|_| self.drop_drafts()) };
        match attempt().await {
            Err(Error::Git { command, problem }) if problem.contains("fatal") => {
                // Either a file changed as git read it, or a power cut has damaged the index.
                if command != "update-index" {
                    self.start_afresh()?;
                }
                attempt().await
            }
            result => result,
        }
    }

    async fn try_to_record(&self, moment: Moment) -> Result<Snapshot, Error> {
        let renewed = if moment == Moment::Before { self.renew_rules().await? } else { None };
        let (rules, tracked) = renewed.unzip();
        let git = rules.as_ref().unwrap_or(&self.rules()).applied_to(&self.git);
        let is_first = !self.path.join("index").exists();
        let mut tracked = tracked.unwrap_or_default();
        let mut is_changed = is_first;
        let mut unseen = Unseen::default();
        let mut has_new_rules = false;
        let mut asked = HashSet::new();
        for rounds_left in (0..MAX_ROUNDS).rev() {
            let mut status = Status::of(&git, &self.scope()).await?;
            is_changed |= !status.is_clean();
            has_new_rules |= status.touched.iter().any(|it| it.ends_with(".gitignore"));
            let root = self.workspace.root.clone();
            let mut nested = std::mem::take(&mut status.nested);
            // One that comes up a second time has no files.
            nested.retain(|it| asked.insert(it.clone()));
            let survey = blocking(move || Survey::of(&root, status)).await?;
            survey.apply(&git).await?;
            unseen = survey.unseen;
            let probes = self.probes(&nested, std::mem::take(&mut tracked), &unseen);
            if rounds_left == 0 || (probes.is_empty() && !survey.hides_more) {
                unseen.ignored.extend(nested.iter().map(|it| it.to_string_lossy().into_owned()));
                break;
            }
            let input = records(probes.iter().map(|it| (PROBE, it.as_path())));
            git.feed(&["update-index", "-z", "--index-info"], &input).await?;
        }
        let snapshot = self.commit(is_changed, &unseen).await?;
        if let Some(mut rules) = rules {
            rules.is_folder_ignored = unseen.covers(self.workspace.prefix());
            self.save(&rules).and(self.check_wanted())?;
        }
        if has_new_rules && !is_first {
            self.outdate_rules()?;
            if moment == Moment::Before {
                return Box::pin(self.try_to_record(moment)).await;
            }
        }
        Ok(snapshot)
    }

    async fn commit(&self, is_changed: bool, unseen: &Unseen) -> Result<Snapshot, Error> {
        let head = self.path.join("HEAD");
        let label = self.path.join(LABEL);
        let last = std::fs::read_to_string(&head).ok().filter(|it| !it.starts_with("ref:"));
        let message = serde_json::json!(unseen).to_string();
        let label_of = |id: &str| digest(&format!("{id}{message}"));
        let tree = match last.as_deref().map(str::trim_end).filter(|_| !is_changed) {
            Some(id) if std::fs::read_to_string(&label).is_ok_and(|it| it == label_of(id)) => {
                // Its time says that the snapshot repo is in use.
                return replace_file(&head, format!("{id}\n")).map(|()| Snapshot(id.to_owned()));
            }
            Some(_) => "HEAD^{tree}".to_owned(),
            None => self.git.run(&["write-tree", "--missing-ok"]).await?.line(),
        };
        let id = self.git.feed(&["commit-tree", &tree], message.as_bytes()).await?.line();
        replace_file(&label, label_of(&id))?;
        replace_file(&head, format!("{id}\n")).map(|()| Snapshot(id))
    }

    pub(super) async fn unseen(&self, Snapshot(id): &Snapshot) -> Result<Unseen, Error> {
        let commit = self.git.run(&["cat-file", "commit", id]).await?.line();
        serde_json::from_str(commit.split_once("\n\n").unwrap_or_default().1).map_err(|error| {
            Error::Git { command: "cat-file".into(), problem: format!("{id} is damaged: {error}.") }
        })
    }

    /// What is hidden, and our own state if that is in the checkout.
    fn left_out(&self) -> Vec<PathBuf> {
        let state = self.state.strip_prefix(&self.workspace.root).map(Path::to_owned);
        self.workspace.hidden.iter().cloned().chain(state).collect()
    }

    fn scope(&self) -> Vec<OsString> {
        let folder = Some(self.workspace.prefix()).filter(|it| !it.as_os_str().is_empty());
        (["--ignored=matching".into(), "--".into()].into_iter())
            .chain(folder.map(|it| pathspec("literal", it)))
            .chain(self.left_out().iter().map(|it| pathspec("literal,exclude", it)))
            .collect()
    }

    /// With an entry in it, git takes a nested repository for a plain folder, and reads none of its
    /// config. With one in its place, it sees a file that is `tracked` though ignored.
    fn probes(
        &self,
        nested: &[PathBuf],
        tracked: HashSet<PathBuf>,
        unseen: &Unseen,
    ) -> Vec<PathBuf> {
        let prefix = self.workspace.prefix();
        let left_out = self.left_out();
        let missed =
            |it: &PathBuf| it.starts_with(prefix) && !is_within(it, &left_out) && unseen.covers(it);
        let inside = nested.iter().map(|folder| folder.join(".drover-probe"));
        inside.chain(tracked.into_iter().filter(missed)).collect()
    }
}

impl Survey {
    fn of(root: &Path, status: Status) -> Result<Self, Error> {
        if status.touched.len() > MAX_NEW_FILES.0 {
            return Err(Error::TooMuch(MAX_NEW_FILES.1));
        }
        let mut this = Self::default();
        let mut bytes = 0;
        let name = |path: &PathBuf| path.to_string_lossy().into_owned();
        this.unseen.ignored = status.ignored.iter().map(name).collect();
        let is_readable = |path| rustix::fs::access(path, Access::READ_OK).is_ok();
        for path in status.touched {
            match look(root, &path) {
                Some(it) if it.is_symlink() => this.added.push(path),
                Some(it)
                    if it.is_file()
                        && it.len() <= MAX_FILE_BYTES
                        && is_readable(root.join(&path)) =>
                {
                    bytes += it.len();
                    this.added.push(path);
                }
                Some(it) if it.is_file() => {
                    this.unseen.unrecorded.insert(name(&path), stamp([root.join(&path)]));
                    this.removed.push(path);
                }
                other => {
                    this.hides_more |= other.is_some_and(|it| it.is_dir());
                    this.removed.push(path);
                }
            }
        }
        if bytes > MAX_NEW_BYTES.0 { Err(Error::TooMuch(MAX_NEW_BYTES.1)) } else { Ok(this) }
    }

    async fn apply(&self, git: &Git) -> Result<(), Error> {
        status::remove(git, &self.removed).await?;
        if self.added.len() < MANY_FILES {
            status::add(git, &self.added).await
        } else {
            status::add(&git.clone().setting("core.bigFileThreshold", "1"), &self.added).await
        }
    }
}
