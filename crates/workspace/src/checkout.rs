//! Questions about a user's checkout that change nothing.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::git::pathspec;
use crate::repository::Repository;
use crate::{Error, Workspace, Workspaces};

/// Which files git lists for a checkout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    Tracked,
    /// Also those that are neither tracked nor ignored.
    NotIgnored,
}

impl Workspaces {
    /// Whether git lists this file, which is named from the workspace's folder.
    pub async fn lists(
        &self,
        workspace: &Workspace,
        file: &Path,
        listing: Listing,
    ) -> Result<bool, Error> {
        let git = Repository::at(&workspace.root)?.reader(&self.unlocked_git()?);
        let mut args = ["ls-files", "-z", "--cached"].map(OsString::from).to_vec();
        if listing == Listing::NotIgnored {
            args.extend(["--others".into(), "--exclude-standard".into()]);
        }
        args.extend(["--".into(), pathspec("top,literal", &workspace.prefix().join(file))]);
        Ok(git.run(&args).await?.records().next().is_some())
    }

    /// If `folder` is in a git worktree, the same folder in the checkout that it was made from.
    pub fn origin_of(&self, folder: &Path) -> Option<PathBuf> {
        let root = self.find(folder)?.root;
        let home = match self.worktree_at(folder).filter(|it| it.path == root) {
            Some(ours) => ours.home,
            None => Repository::at(&root).ok()?.main_checkout()?,
        };
        Some(home.iter().chain(folder.strip_prefix(root).ok()?).collect())
    }
}
