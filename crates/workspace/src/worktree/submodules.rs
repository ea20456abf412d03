//! What has become of a worktree's submodules. Git never runs in one, since it would obey that one's config.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Worktree, kept};
use crate::git::{Git, alternate};
use crate::repository::Repository;
use crate::{Error, digest};

/// A digest that changes when any file in a submodule does.
pub fn stamp(submodule: &Path) -> Result<String, Error> {
    // Merely looking at a repository rewrites its index.
    let is_index = |path: &Path| path.ends_with(".git/index");
    let files = kept::files_in(submodule, vec![PathBuf::new()], is_index)?;
    let stamps = files.iter().map(|path| {
        let about = submodule.join(path).symlink_metadata().ok();
        format!(
            "{} {:?}\n",
            path.display(),
            about.map(|it| (it.len(), it.ctime(), it.ctime_nsec()))
        )
    });
    Ok(digest(&stamps.collect::<String>()))
}

impl Worktree {
    /// Whether `path` is a submodule that it was given, and that nobody has touched since. It blocks.
    pub(super) fn has_untouched_submodule(&self, path: &Path) -> bool {
        let given = self.submodules.get(path);
        given.is_some_and(|it| stamp(&self.path.join(path)).is_ok_and(|now| now == *it))
    }

    /// A commit that was made in a submodule exists only in the worktree, and would end with it.
    pub(super) async fn refuse_unknown_commits(
        &self,
        git: &Git,
        tree: &str,
        changed: &[PathBuf],
    ) -> Result<(), Error> {
        for path in changed.iter().filter(|it| self.path.join(it).join(".git").exists()) {
            let [home, own] = [&self.home, &self.path].map(|it| it.join(path));
            let Ok(Repository { common, .. }) = Repository::at(&home) else { continue };
            let entry = format!("{tree}:{}", path.display());
            let (is_kept, commit) = git.ask(&["rev-parse", "-q", "--verify", &entry]).await?;
            let git = alternate(git.clone(), &common.join("objects"));
            if is_kept && !git.ask(&["cat-file", "-e", &commit.line()]).await?.0 {
                return Err(Error::SubmoduleCommit { home, own });
            }
        }
        Ok(())
    }
}
