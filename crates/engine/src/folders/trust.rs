//! Which folders are trusted. A decision covers the folders below it, but no other repository, and
//! every worktree that is made from it.

use std::path::{Path, PathBuf};

use drover_config::expand_home;
use drover_domain::{Failure, Trust};
use drover_store::TrustDecision;

use super::Folders;

/// A worktree can be made from a worktree.
const MAX_ORIGINS: usize = 8;

impl Folders {
    pub async fn trust_in(&self, folder: &Path) -> Result<Option<TrustDecision>, Failure> {
        Ok(self.store.trust_in(self.covering(folder)).await?)
    }

    pub async fn trust_decisions(&self) -> Result<Vec<TrustDecision>, Failure> {
        Ok(self.store.trust_decisions().await?)
    }

    /// It takes the place of every earlier decision within the folder.
    pub async fn decide_trust(&self, folder: &Path, trust: Trust, by: &str) -> Result<(), Failure> {
        let earlier = self.trust_decisions().await?.into_iter().map(|it| it.folder);
        let covered = earlier.filter(|it| self.covering(it).iter().any(|above| above == folder));
        Ok(self.store.decide_trust(folder, covered.collect(), trust, by.to_owned()).await?)
    }

    /// The folder to decide on for work in this one: the top of its repository, or of the one that
    /// its worktree was made from.
    pub fn trust_scope(&self, folder: &Path) -> PathBuf {
        let origin = self.origins(folder).pop().unwrap_or_default();
        // A repository of dotfiles would otherwise stand for all that is in the home folder.
        let top = self.workspaces.find(&origin).map(|it| it.root);
        top.filter(|it| *it != expand_home(Path::new("~"))).unwrap_or(origin)
    }

    /// The folder, then the same one in each checkout that it descends from.
    pub(crate) fn origins(&self, folder: &Path) -> Vec<PathBuf> {
        std::iter::successors(Some(folder.to_owned()), |it| self.workspaces.origin_of(it))
            .take(MAX_ORIGINS)
            .collect()
    }

    /// The folders whose decision holds for this one, the nearest first.
    fn covering(&self, folder: &Path) -> Vec<PathBuf> {
        let mut covering = Vec::new();
        for origin in self.origins(folder) {
            let top = self.workspaces.find(&origin).map(|it| it.root).unwrap_or_default();
            covering
                .extend(origin.ancestors().filter(|it| it.starts_with(&top)).map(Path::to_owned));
        }
        covering
    }
}
