//! Having the snapshot repo ignore the same files as the user's repository.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::stamp::stamp_of;
use super::{SnapshotRepo, link};
use crate::git::Git;
use crate::repository::{Config, Repository};
use crate::{Error, digest, replace_file, status};

pub const FILE: &str = "rules.json";

/// What was learnt from the repository, kept until one of the files that it came from changes.
#[derive(Default, Serialize, Deserialize)]
pub struct Rules {
    excludes_file: Option<String>,
    is_off: bool,
    pub is_folder_ignored: bool,
    /// The files that the repository tracks in spite of what it ignores.
    #[serde(default)]
    pub tracked: Vec<String>,
    /// Of the files that say what is ignored. Empty once a `.gitignore` has changed.
    sources: String,
    index: String,
}

/// What a new look at the repository has found.
#[derive(Default)]
pub struct Renewal {
    pub rules: Rules,
    /// Whether they are to be saved with the snapshot.
    pub is_new: bool,
    /// Whether other files may be ignored than at the last snapshot.
    pub has_changed: bool,
}

impl Rules {
    pub fn applied_to(&self, git: &Git) -> Git {
        self.excludes_file.iter().fold(git.clone(), |git, it| git.setting("core.excludesFile", it))
    }
}

impl SnapshotRepo {
    pub(super) fn rules(&self) -> Rules {
        let text = std::fs::read(self.path.join(FILE)).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    /// As it was when a snapshot was last asked for.
    pub fn check_wanted(&self) -> Result<(), Error> {
        match self.rules() {
            Rules { is_off: true, .. } => {
                Err(Error::Unwanted("git's config sets drover.checkpoints to false"))
            }
            Rules { is_folder_ignored: true, .. } => {
                Err(Error::Unwanted("git ignores this folder"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn save(&self, rules: &Rules) -> Result<(), Error> {
        replace_file(&self.path.join(FILE), serde_json::json!(rules).to_string())
    }

    pub(super) fn outdate_rules(&self) -> Result<(), Error> {
        self.save(&Rules { sources: String::new(), ..self.rules() })
    }

    /// It also lets go of files that are ignored by now. `meanwhile` runs once checkpoints are known to be wanted.
    pub(super) async fn renew_rules(
        &self,
        meanwhile: impl Future<Output = ()>,
    ) -> Result<Renewal, Error> {
        let repository = Repository::at(&self.workspace.root)?;
        let mut rules = self.rules();
        let theirs = repository.reader(&self.plain);
        let index = stamp_of([repository.git_dir.join("index")]);
        let have_changed = rules.sources != self.sources(&repository, &rules);
        if have_changed {
            let config = Config::of(&theirs).await?;
            let switch = config.get("drover.checkpoints").map(|it| it.to_lowercase());
            rules.is_off = matches!(switch.as_deref(), Some("false" | "no" | "off" | "0"));
            rules.excludes_file = config.get("core.excludesfile");
            rules.sources = self.sources(&repository, &rules);
            link(&repository.common.join("info/exclude"), &self.path.join("info/exclude"))?;
        }
        if rules.is_off {
            self.save(&rules)?;
        }
        if rules.is_off || (!have_changed && rules.index == index) {
            return self.check_wanted().map(|()| Renewal { rules, ..Renewal::default() });
        }
        let ours = rules.applied_to(&self.git);
        let list = ["ls-files", "-z", "-ci", "--exclude-standard"];
        let (tracked, held, ()) = tokio::join!(theirs.run(&list), ours.run(&list), meanwhile);
        let tracked: BTreeSet<_> = tracked?.paths().collect();
        let unwanted: Vec<_> = held?.paths().filter(|it| !tracked.contains(it)).collect();
        status::remove(&ours, &unwanted).await?;
        let tracked = tracked.iter().map(|it| it.to_string_lossy().into_owned()).collect();
        let has_changed = have_changed || !unwanted.is_empty();
        Ok(Renewal { rules: Rules { tracked, index, ..rules }, is_new: true, has_changed })
    }

    fn sources(&self, repository: &Repository, rules: &Rules) -> String {
        let home = self.home.as_deref().unwrap_or(Path::new("/"));
        let named = rules.excludes_file.as_deref().unwrap_or("~/.config/git/ignore");
        // A sandbox adds lines to this one at each start, and takes them out again.
        let excludes = std::fs::read(repository.common.join("info/exclude")).unwrap_or_default();
        let own = [repository.common.join("config")];
        let users = [".gitconfig", ".config/git/config", named.trim_start_matches("~/")];
        let above = self.workspace.prefix().ancestors().skip(1);
        let above = above.map(|folder| self.workspace.root.join(folder).join(".gitignore"));
        stamp_of(own.into_iter().chain(users.map(|name| home.join(name))).chain(above))
            + &digest(&String::from_utf8_lossy(&excludes))
    }
}
