//! Making a worktree.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::{Path, PathBuf};

use drover_domain::WORKTREE_BRANCHES;
use drover_domain::text::{excerpt, slug};
use serde::{Deserialize, Serialize};

use super::{FOLDER, Worktree, branch_of, commit_of, fill, forget, is_ancestor, kept};
use crate::git::{Git, pathspec};
use crate::repository::{Config, Repository};
use crate::{Error, Workspaces, blocking, create_private};

const MAX_HINT_CHARS: usize = 32;
/// Below those that the system gives to connections, and above the usual ones of servers.
const PORTS: Range<u16> = 21000..29000;

/// The commit from which a worktree begins.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Base {
    /// The last one of the user's checkout.
    #[default]
    Checkout,
    /// The same, or the last one fetched if the checkout's branch is only behind that.
    Newest,
    /// The last one of this branch, here or else on a remote.
    Branch(String),
}

pub struct NewWorktree<'a> {
    /// A folder in the checkout that it is made from.
    pub folder: &'a Path,
    pub base: &'a Base,
    pub hidden: &'a [PathBuf],
    /// It goes into the name.
    pub hint: &'a str,
    pub owner: String,
}

pub struct Made {
    pub worktree: Worktree,
    /// The place that the folder has there.
    pub folder: PathBuf,
    /// Each says what the worktree lacks.
    pub warnings: Vec<String>,
}

impl Workspaces {
    pub async fn add_worktree(&self, new: NewWorktree<'_>) -> Result<Made, Error> {
        let NewWorktree { folder, base, hidden, hint, owner } = new;
        let workspace = self.find(folder).ok_or_else(|| Error::OutsideGit(folder.to_owned()))?;
        let workspace = workspace.hiding(hidden);
        let home = Repository::at(&workspace.root)?;
        let plain = self.git_for(&home.common).await?;
        let (git, config) = home.writer(&plain).await?;
        let (start, base) = resolve(base, &git, &config).await?;
        let name = new_name(hint);
        let all = self.state().join(FOLDER);
        let mut worktree = Worktree {
            path: all.join(&name),
            branch: format!("{WORKTREE_BRANCHES}/{name}"),
            name,
            home: home.root,
            base,
            owner,
            port: self.free_port(),
            scripts: None,
            start,
            git_dir: home.common,
            hidden: workspace.hidden.iter().cloned().collect(),
            copied: <_>::default(),
            submodules: <_>::default(),
            landed: None,
        };
        // Recorded first, so that whatever a crash leaves can be pruned.
        create_private(&all)?;
        worktree.save()?;
        let inside: PathBuf = worktree.path.iter().chain(workspace.prefix()).collect();
        let made = async {
            let own = check_out(&worktree, &worktree.start, &git, &plain).await?;
            if !inside.canonicalize().is_ok_and(|it| it == inside && it.is_dir()) {
                return Err(Error::Uncommitted(folder.to_owned()));
            }
            let unfilled = worktree.clone();
            worktree.scripts = fill::scripts(&worktree);
            let warnings = fill::fill(&mut worktree, &git, &own, &plain).await?;
            if worktree != unfilled {
                worktree.save()?;
            }
            Ok(warnings)
        };
        match made.await {
            Ok(warnings) => Ok(Made { worktree, folder: inside, warnings }),
            Err(error) => {
                let folder = worktree.path.clone();
                blocking(move || kept::remove(&folder)).await?;
                forget(&worktree, &git).await.and(Err(error))
            }
        }
    }

    pub(super) fn free_port(&self) -> Option<u16> {
        let taken: Vec<_> = self.worktrees().into_iter().filter_map(|it| it.port).collect();
        // Another state folder's worktrees are unknown, so the search begins anywhere.
        let first = usize::from(uuid::Uuid::new_v4().as_fields().1) % PORTS.len();
        let mut ports = PORTS.cycle().skip(first).take(PORTS.len());
        ports
            .find(|it| !taken.contains(it) && TcpListener::bind((Ipv4Addr::LOCALHOST, *it)).is_ok())
    }
}

/// The commit, and the branch that the work is for.
async fn resolve(
    base: &Base,
    git: &Git,
    config: &Config,
) -> Result<(String, Option<String>), Error> {
    if let Base::Branch(name) = base {
        let remotes = config.remotes();
        let short = remotes.iter().find_map(|it| name.strip_prefix(it)?.strip_prefix('/'));
        let local = (format!("refs/heads/{name}"), name.as_str());
        let named = short.map(|short| (format!("refs/remotes/{name}"), short));
        let fetched = remotes.iter().map(|it| (format!("refs/remotes/{it}/{name}"), name.as_str()));
        for (reference, branch) in [local].into_iter().chain(named).chain(fetched) {
            if git.ask(&["show-ref", "--verify", "-q", &reference]).await?.0
                && let Some(commit) = commit_of(git, &reference).await?
            {
                return Ok((commit, Some(branch.to_owned())));
            }
        }
        return Err(Error::UnknownBase(excerpt(name, 100).into_owned()));
    }
    let (head, branch) = tokio::try_join!(commit_of(git, "HEAD"), branch_of(git))?;
    let head = head.ok_or_else(|| Error::NoCommit(git.work_tree().to_owned()))?;
    let tracks =
        branch.as_ref().is_some_and(|it| config.get(&format!("branch.{it}.merge")).is_some());
    if *base == Base::Newest
        && tracks
        && let Ok(Some(fetched)) = commit_of(git, "@{upstream}").await
        && fetched != head
        && is_ancestor(git, &head, &fetched).await?
    {
        return Ok((fetched, branch));
    }
    Ok((head, branch))
}

/// Makes the worktree's folder and its branch at `commit`. Returns git in there.
pub(super) async fn check_out(
    worktree: &Worktree,
    commit: &str,
    home: &Git,
    plain: &Git,
) -> Result<Git, Error> {
    let Worktree { branch, path, hidden, .. } = worktree;
    let add = ["worktree", "add", "-q", "--no-checkout", "--no-track", "-b", branch];
    home.run(&[&add[..], &[&path.to_string_lossy(), commit]].concat()).await?;
    let (git, _) = worktree.checkout(path)?.lfs_writer(plain).await?;
    if !hidden.is_empty() {
        git.run(&["read-tree", "HEAD"]).await?;
        let list = ["ls-files", "-z", "--"].map(OsString::from).into_iter();
        let list: Vec<_> = list.chain(hidden.iter().map(|it| pathspec("literal", it))).collect();
        let files = git.run(&list).await?.0;
        git.feed(&["update-index", "--skip-worktree", "-z", "--stdin"], &files).await?;
    }
    git.run(&["read-tree", "--reset", "-u", "HEAD"]).await?;
    Ok(git)
}

/// Fit for a folder, a branch and a command line.
fn new_name(hint: &str) -> String {
    let unique: String = uuid::Uuid::new_v4().to_string().chars().take(8).collect();
    format!("{}-{unique}", slug(hint, MAX_HINT_CHARS)).trim_start_matches('-').to_owned()
}
