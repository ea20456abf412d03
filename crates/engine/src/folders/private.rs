//! The files whose content must not reach a card, which others than their owner may read.

use std::path::{Path, PathBuf};

use drover_config::Config;
use drover_domain::Session;
use drover_workspace::Listing;

use super::Folders;
use crate::workspace::locate;

impl Folders {
    /// Where a file that an agent names is, if what it holds may be shown. That rules out a file
    /// outside the workspace, one that a sandbox would hide or git ignores, and a dotfile that git
    /// does not track.
    pub(crate) async fn showable(
        &self,
        config: &Config,
        session: &Session,
        name: &str,
    ) -> Option<PathBuf> {
        let folder = &session.cwd;
        let inside = locate(&session.cwd, name)?;
        let file = folder.join(&inside);
        let own = config.trusted.iter().filter(|it| it.is_file()).cloned();
        let hidden = config.hidden_paths().chain(own).chain([self.paths.state().to_owned()]);
        let mut hidden = hidden.filter_map(|it| folder.join(it).canonicalize().ok());
        let has_part =
            |start: &str| inside.iter().any(|it| it.to_string_lossy().starts_with(start));
        // A worktree lies in the state folder.
        if has_part(".env") || hidden.any(|it| file.starts_with(&it) && !folder.starts_with(&it)) {
            return None;
        }
        let is_dotfile = has_part(".");
        let is_shown = match self.workspaces.find(folder) {
            None => !is_dotfile,
            Some(workspace) => {
                let listing = if is_dotfile { Listing::Tracked } else { Listing::NotIgnored };
                self.workspaces
                    .lists(&workspace, Path::new(&inside), listing)
                    .await
                    .unwrap_or(false)
            }
        };
        is_shown.then_some(file)
    }
}
