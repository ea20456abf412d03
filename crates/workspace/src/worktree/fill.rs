//! What a new worktree needs besides its commit: the ignored files that the project names, and the
//! submodules that the user has. No agent has been in it yet.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::submodules::stamp;
use super::{Worktree, kept};
use crate::error::At;
use crate::git::{Git, path_of, records};
use crate::repository::Repository;
use crate::status::look;
use crate::{Error, blocking, is_within, name_files};

const INCLUDE: &str = ".worktreeinclude";
const MAX_COPIED_FILES: usize = 10_000;
const MAX_COPIED_BYTES: u64 = 1 << 30;
const MAX_SCRIPTS_BYTES: u64 = 64 << 10;

/// Returns a warning for each thing that it could not give.
pub async fn fill(
    worktree: &mut Worktree,
    home: &Git,
    own: &Git,
    plain: &Git,
) -> Result<Vec<String>, Error> {
    let mut warnings = Vec::new();
    for (path, commit) in gitlinks(own).await? {
        let [from, to] = [&worktree.home, &worktree.path].map(|it| it.join(&path));
        if !from.join(".git").exists() || is_within(&path, &worktree.hidden) {
            continue;
        }
        if let Err(error) = clone(&from, &to, &commit, plain).await {
            kept::remove(&to).and_then(|()| fs::create_dir(&to).at(&to))?;
            let name = name_files(&[path]);
            warnings.push(format!(
                "The submodule {name} is empty. Update it in your checkout. {error}"
            ));
        } else {
            worktree.submodules.insert(path, blocking(move || stamp(&to)).await?);
        }
    }
    if look(&worktree.home, INCLUDE.as_ref()).is_some_and(|it| it.is_file()) {
        warnings.extend(copy_included(worktree, home, own).await?);
    }
    Ok(warnings)
}

pub fn scripts(worktree: &Worktree) -> Option<String> {
    look(&worktree.path, Worktree::SCRIPTS.as_ref()).filter(fs::Metadata::is_file)?;
    let mut bytes = Vec::new();
    let file = File::open(worktree.path.join(Worktree::SCRIPTS)).ok()?;
    file.take(MAX_SCRIPTS_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Each submodule's path, and its commit.
async fn gitlinks(git: &Git) -> Result<Vec<(PathBuf, String)>, Error> {
    if !git.work_tree().join(".gitmodules").exists() {
        return Ok(Vec::new());
    }
    let gitlink = |record: &[u8]| {
        let mut parts = record.strip_prefix(b"160000 ")?.splitn(2, |it| *it == b'\t');
        let commit = std::str::from_utf8(parts.next()?).ok()?.split(' ').next()?.to_owned();
        Some((path_of(parts.next()?), commit))
    };
    Ok(git.run(&["ls-files", "-z", "--stage"]).await?.records().filter_map(gitlink).collect())
}

/// The new repository borrows the objects of the user's, so nothing is fetched or copied.
async fn clone(from: &Path, to: &Path, commit: &str, plain: &Git) -> Result<(), Error> {
    let source = Repository::at(from)?.common;
    fs::create_dir_all(to).at(to)?;
    let git = plain.at(&to.join(".git"), to);
    git.run(&["init", "-q", "--template="]).await?;
    let alternates = to.join(".git/objects/info/alternates");
    fs::write(&alternates, source.join("objects").as_os_str().as_encoded_bytes())
        .at(&alternates)?;
    let (git, _) = Repository::at(to)?.writer(plain).await?;
    git.run(&["checkout", "-q", "--detach", commit]).await?;
    for (path, commit) in gitlinks(&git).await? {
        if from.join(&path).join(".git").exists() {
            Box::pin(clone(&from.join(&path), &to.join(&path), &commit, plain)).await?;
        }
    }
    Ok(())
}

async fn copy_included(
    worktree: &mut Worktree,
    home: &Git,
    own: &Git,
) -> Result<Option<String>, Error> {
    let list = worktree.home.join(INCLUDE);
    if fs::read(&list).at(&list)?.contains(&0) {
        return Ok(Some(format!(
            "{INCLUDE} is not UTF-8, so nothing was copied. Save it as UTF-8."
        )));
    }
    let from_list = format!("--exclude-from={INCLUDE}");
    let included = home.run(&["ls-files", "-z", "--others", "--ignored", &from_list]).await?;
    let (_, ignored) = home.ask_about(&["check-ignore", "-z", "--stdin"], &included.0).await?;
    let mut bytes = 0;
    let mut files: Vec<_> = ignored.paths().collect();
    files.retain(|path| {
        let about = look(&worktree.home, path).filter(fs::Metadata::is_file);
        let about = about.filter(|_| !is_within(path, &worktree.hidden));
        about.inspect(|it| bytes += it.len()).is_some()
    });
    if files.len() > MAX_COPIED_FILES || bytes > MAX_COPIED_BYTES {
        return Ok(Some(format!(
            "{INCLUDE} names more than {MAX_COPIED_FILES} files or 1 GiB, so nothing was copied. \
             Leave out what the project's set-up can make."
        )));
    }
    let (from, to) = (worktree.home.clone(), worktree.path.clone());
    let files = blocking(move || {
        let copied = files.into_iter().filter_map(|path| {
            copy(&from, &to, &path)
                .at(&from.join(&path))
                .map(|is_new| is_new.then_some(path))
                .transpose()
        });
        copied.collect::<Result<Vec<_>, _>>()
    });
    let mut files = files.await?;
    // Git reads these names from lines.
    files.retain(|it| it.to_str().is_some_and(|name| !name.contains(['\n', '"'])));
    let mut names = records(files.iter().map(|it| ("", it.as_path())));
    names.iter_mut().filter(|it| **it == 0).for_each(|it| *it = b'\n');
    let ids = own.feed(&["hash-object", "--no-filters", "--stdin-paths"], &names).await?.line();
    worktree.copied = files.into_iter().zip(ids.lines().map(str::to_owned)).collect();
    Ok(None)
}

/// Returns whether it copied. It overwrites nothing, and writes through no link.
fn copy(from: &Path, to: &Path, path: &Path) -> io::Result<bool> {
    let target = to.join(path);
    let mut within = target.ancestors().take_while(|it| *it != to);
    if target.symlink_metadata().is_ok() || within.any(|it| it.is_symlink() || it.is_file()) {
        return Ok(false);
    }
    target.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut source = File::open(from.join(path))?;
    let mode = source.metadata()?.mode() & 0o777;
    let mut copy = File::options().write(true).create_new(true).mode(mode).open(target)?;
    io::copy(&mut source, &mut copy).map(|_| true)
}
