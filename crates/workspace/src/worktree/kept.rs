//! The files that git ignores in a worktree. When that is removed they stay for a while, at their
//! own paths, so that an answer which names one still leads to it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_domain::clock::is_older;
use jiff::Timestamp;

use super::Worktree;
use crate::error::At;
use crate::git::Git;
use crate::status::{Status, is_stand_in, look};
use crate::{Error, Workspaces, blocking};

/// A copy of the worktree's record has this ending, and its age is that of the removal.
const ENDING: &str = "kept";
pub(super) const KEPT_FOR: Duration = Duration::from_hours(14 * 24);

/// Folders that a package manager or a compiler makes again.
#[rustfmt::skip]
const REMADE: &[&str] = &[
    "node_modules", "bower_components", ".pnpm-store", ".next", ".nuxt", ".svelte-kit", ".turbo",
    ".parcel-cache", "__pycache__", ".venv", ".tox", ".nox", ".mypy_cache", ".pytest_cache",
    ".ruff_cache", ".gradle", ".dart_tool", ".zig-cache", ".cache",
];
/// These names are ordinary words, so they count only beside their tool's file.
#[rustfmt::skip]
const REMADE_BESIDE: &[(&str, &str)] = &[
    ("target", "Cargo.toml"), ("target", "pom.xml"), ("target", "build.sbt"), ("vendor", "go.mod"),
    ("vendor", "composer.json"), ("vendor", "Gemfile"), ("deps", "mix.exs"), ("_build", "mix.exs"),
    ("Pods", "Podfile"),
];
/// A cache or a Python environment of any name holds one of these.
const REMADE_WITH: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// What is left of a removed worktree.
#[derive(Debug, Clone)]
pub struct Kept {
    pub worktree: Worktree,
    /// Named from the worktree's path.
    pub files: Vec<PathBuf>,
    pub until: Timestamp,
}

impl Workspaces {
    /// The removed worktrees that have left files.
    pub fn removed_worktrees(&self) -> Vec<Worktree> {
        let mut all: Vec<Worktree> = self.records(ENDING);
        // One that still has its own record is not yet removed.
        all.retain(|it| !it.record().exists());
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }
}

impl Worktree {
    pub(super) fn kept_record(&self) -> PathBuf {
        self.path.with_extension(ENDING)
    }

    /// A removal that was cut short can leave the folder without its `.git`.
    pub(super) fn is_checked_out(&self) -> bool {
        self.path.exists() && (!self.kept_record().exists() || self.path.join(".git").exists())
    }

    /// What its removal has left, and nobody has taken away since.
    pub async fn kept(&self) -> Option<Kept> {
        let worktree = self.clone();
        blocking(move || {
            let since = worktree.kept_record().metadata().and_then(|it| it.modified()).ok()?;
            let until = Timestamp::try_from(since).ok()?.checked_add(KEPT_FOR).ok()?;
            let files = files_in(&worktree.path, vec![PathBuf::new()], |_| false).ok()?;
            (!files.is_empty()).then_some(Kept { worktree, files, until })
        })
        .await
    }

    pub fn has_been_kept_long_enough(&self) -> bool {
        let since = self.kept_record().metadata().and_then(|it| it.modified());
        since.is_ok_and(|it| is_older(it, KEPT_FOR))
    }

    /// Deletes what its removal has left.
    pub async fn drop_kept(&self) -> Result<(), Error> {
        let folder = self.path.clone();
        let record = self.kept_record();
        blocking(move || remove(&folder).and_then(|()| remove(&record))).await
    }

    /// Deletes its folder, but for the ignored files that may be somebody's work, and all in `spared`.
    pub(super) async fn clear(&self, own: &Git, spared: Vec<PathBuf>) -> Result<(), Error> {
        let mut ignored = Status::of(own, &["--ignored=matching".into()]).await?.ignored;
        ignored.retain(|it| !crate::is_within(it, &spared));
        let this = self.clone();
        blocking(move || {
            let Self { path: root, home, .. } = &this;
            let is_in_remade = |path: &PathBuf| path.ancestors().any(|it| is_remade(root, it));
            let starts = ignored.into_iter().filter(|it| !is_in_remade(it)).collect();
            let mut files = files_in(root, starts, |it| is_remade(root, it))?;
            files.retain(|it| !is_stand_in(&root.join(it)) && !is_copy(root, home, it));
            files.extend(files_in(root, spared, |_| false)?);
            // From here on it is no checkout, so a second try does not take what is left for its work.
            this.save_as(&this.kept_record())?;
            remove(&root.join(".git"))?;
            if files.is_empty() {
                return remove(root).and_then(|()| remove(&this.kept_record()));
            }
            remove_all_but(root, &files)
        })
        .await
    }
}

fn is_remade(root: &Path, path: &Path) -> bool {
    let folder = root.join(path);
    let Some(name) = path.file_name() else { return false };
    let is_named =
        |(own, file): &(&str, &str)| name == *own && folder.with_file_name(file).exists();
    folder.is_dir()
        && (REMADE.iter().any(|it| name == *it)
            || REMADE_BESIDE.iter().any(is_named)
            || REMADE_WITH.iter().any(|it| folder.join(it).exists()))
}

/// The files and links at or below `paths`, in order. No link is followed.
pub(super) fn files_in(
    root: &Path,
    mut paths: Vec<PathBuf>,
    is_skipped: impl Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    while let Some(path) = paths.pop() {
        let place = root.join(&path);
        let kind = place.symlink_metadata().at(&place)?.file_type();
        if is_skipped(&path) {
            continue;
        }
        if kind.is_dir() {
            for entry in place.read_dir().at(&place)? {
                paths.push(path.join(entry.at(&place)?.file_name()));
            }
        } else if kind.is_file() || kind.is_symlink() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// Whether the user's checkout has the same at that path, or is where a link there leads.
fn is_copy(root: &Path, home: &Path, path: &Path) -> bool {
    let (Some(own), Some(users)) = (look(root, path), look(home, path)) else { return false };
    let here = root.join(path);
    let there = home.join(path);
    if let Ok(target) = here.read_link() {
        return target == there || there.read_link().is_ok_and(|it| it == target);
    }
    users.is_file() && own.len() == users.len() && have_same_bytes(&here, &there).unwrap_or(false)
}

fn have_same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    let mut one = BufReader::new(File::open(one)?);
    let mut other = BufReader::new(File::open(other)?);
    loop {
        let left = one.fill_buf()?;
        let right = other.fill_buf()?;
        let length = left.len().min(right.len());
        if length == 0 || left.get(..length) != right.get(..length) {
            return Ok(left.is_empty() && right.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}

fn remove_all_but(root: &Path, files: &[PathBuf]) -> Result<(), Error> {
    let staying: HashSet<_> = files.iter().flat_map(|it| it.ancestors()).collect();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let place = root.join(&folder);
        for entry in place.read_dir().at(&place)? {
            let entry = entry.at(&place)?;
            let path = folder.join(entry.file_name());
            if !staying.contains(path.as_path()) {
                remove(&entry.path())?;
            } else if entry.file_type().at(&place)?.is_dir() {
                folders.push(path);
            }
        }
    }
    Ok(())
}

/// Whatever is there, if anything is.
pub(super) fn remove(path: &Path) -> Result<(), Error> {
    let removed = path.symlink_metadata().and_then(|about| {
        if about.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    });
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other.at(path),
    }
}
