//! Asking git which files differ from an index, and bringing the index up to date.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;

use crate::git::{Git, path_of, records};
use crate::{Error, blocking};

/// It marks the files and folders that a sandbox puts in the place of missing ones.
pub const STAND_IN: Mode = Mode::SVTX;
const MAX_STAND_IN_BYTES: i64 = 256;

#[derive(Default)]
pub struct Status {
    /// Changed, new or gone.
    pub touched: Vec<PathBuf>,
    /// The index differs from `HEAD` in these.
    pub staged: Vec<PathBuf>,
    /// Those of `staged` that the index no longer has.
    pub dropped: Vec<PathBuf>,
    /// Repositories of their own, into which git has not looked.
    pub nested: Vec<PathBuf>,
    /// A folder among them stands for all that is in it.
    pub ignored: Vec<PathBuf>,
}

impl Status {
    /// It never looks into a submodule, for which git would run under that one's own config.
    pub async fn of(git: &Git, more: &[OsString]) -> Result<Self, Error> {
        let usual =
            ["status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty"];
        let args: Vec<_> = usual.iter().map(OsString::from).chain(more.iter().cloned()).collect();
        let mut status = Self::default();
        let mut untracked = Vec::new();
        for record in git.run(&args).await?.records() {
            let [index, file, b' ', name @ ..] = record else { continue };
            let folder = name.strip_suffix(b"/");
            let path = path_of;
            match (index, folder) {
                (b'!', _) => status.ignored.push(path(folder.unwrap_or(name))),
                (b'?', Some(folder)) => status.nested.push(path(folder)),
                (b'?', None) => untracked.push(path(name)),
                (b' ', _) => status.touched.push(path(name)),
                _ => {
                    status.staged.push(path(name));
                    status.dropped.extend((*index == b'D').then(|| path(name)));
                    status.touched.extend((*file != b' ').then(|| path(name)));
                }
            }
        }
        let root = git.work_tree().to_owned();
        let sort = move || untracked.into_iter().partition(|it| is_stand_in(&root.join(it)));
        let (stand_ins, new): (Vec<_>, Vec<_>) = blocking(sort).await;
        status.ignored.extend(stand_ins);
        status.touched.extend(new);
        Ok(status)
    }

    pub fn is_clean(&self) -> bool {
        self.touched.is_empty() && self.staged.is_empty() && self.nested.is_empty()
    }
}

/// The sandbox has git ignore them too, but a `.gitignore` can overrule that.
pub fn is_stand_in(file: &Path) -> bool {
    rustix::fs::lstat(file).is_ok_and(|it| {
        Mode::from_raw_mode(it.st_mode).contains(STAND_IN) && it.st_size <= MAX_STAND_IN_BYTES
    })
}

/// What is at `path`, unless a link is on the way there from the canonical `root`.
pub fn look(root: &Path, path: &Path) -> Option<std::fs::Metadata> {
    let path = root.join(path);
    let about = path.symlink_metadata().ok()?;
    path.parent().is_some_and(|it| it.canonicalize().is_ok_and(|real| real == it)).then_some(about)
}

pub async fn add(git: &Git, paths: &[PathBuf]) -> Result<(), Error> {
    update(git, &["--add", "--remove", "--replace"], paths).await
}

pub async fn remove(git: &Git, paths: &[PathBuf]) -> Result<(), Error> {
    update(git, &["--force-remove"], paths).await
}

async fn update(git: &Git, how: &[&str], paths: &[PathBuf]) -> Result<(), Error> {
    if !paths.is_empty() {
        let input = records(paths.iter().map(|it| ("", it.as_path())));
        git.feed(&[&["update-index"], how, &["-z", "--stdin"]].concat(), &input).await?;
    }
    Ok(())
}
