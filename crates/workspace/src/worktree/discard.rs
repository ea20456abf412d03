//! Removing a worktree whatever it holds, and bringing it back.
//!
//! Its commits and its uncommitted files stay under a ref that no branch list shows. What git cannot
//! hold stays in its folder, as the ignored files of any removed worktree do.

use std::fs;
use std::path::PathBuf;

use drover_domain::clock::is_older;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::kept::{self, KEPT_FOR};
use super::uncommitted::Uncommitted;
use super::{Made, Worktree, add, commit_of, fill, forget, merge, standing};
use crate::error::At;
use crate::{Error, Workspaces, blocking, replace_file};

const ENDING: &str = "discarded";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Discarded {
    pub worktree: Worktree,
    at: Timestamp,
    head: String,
    /// Where its branch was, if `head` had left that.
    #[serde(default)]
    left: Option<String>,
}

impl Discarded {
    /// It can be restored until then.
    pub fn until(&self) -> Timestamp {
        self.at + KEPT_FOR
    }

    fn record(&self) -> PathBuf {
        self.worktree.path.with_extension(ENDING)
    }

    fn reference(&self) -> String {
        format!("refs/drover/discarded/{}", self.worktree.name)
    }
}

impl Workspaces {
    pub fn discarded(&self) -> Vec<Discarded> {
        let mut all: Vec<Discarded> = self.records(ENDING);
        all.retain(|it| !it.worktree.record().exists());
        all.sort_by_key(|it| it.at);
        all
    }

    /// Whether the worktree of this name neither exists nor can be restored.
    pub fn is_gone(&self, name: &str) -> bool {
        let path = self.state.join(super::FOLDER).join(name);
        ["json", ENDING].iter().all(|it| matches!(path.with_extension(it).try_exists(), Ok(false)))
    }

    pub async fn discard(&self, worktree: &Worktree) -> Result<Discarded, Error> {
        let plain = self.git_for(&worktree.git_dir).await?;
        let (home, _) = worktree.checkout(&worktree.home)?.writer(&plain).await?;
        let branch = commit_of(&home, &format!("refs/heads/{}", worktree.branch)).await?;
        let head = branch.clone().unwrap_or_else(|| worktree.start.clone());
        let mut discarded =
            Discarded { worktree: worktree.clone(), at: Timestamp::now(), head, left: None };
        let save = async |discarded: &Discarded, commit: &str| {
            home.run(&["update-ref", "--no-deref", &discarded.reference(), commit]).await?;
            let record = discarded.record();
            replace_file(&record, serde_json::to_vec(discarded).at(&record)?)?;
            fs::File::open(&record).and_then(|it| it.sync_all()).at(&record)
        };
        if worktree.is_checked_out() {
            let (own, _) = worktree.checkout(&worktree.path)?.lfs_writer(&plain).await?;
            discarded.head = commit_of(&own, "HEAD").await?.unwrap_or(discarded.head);
            let rest = Uncommitted::of(worktree, &own).await?;
            let tree = rest.tree(worktree, &own, &discarded.head).await?;
            // The agent may have left its own branch for another commit.
            discarded.left = branch.filter(|it| *it != discarded.head);
            let parents: Vec<_> =
                [&discarded.head].into_iter().chain(&discarded.left).map(String::as_str).collect();
            save(&discarded, &merge::commit(&own, &tree, &parents, "Discarded work").await?)
                .await?;
            let spared =
                [rest.nested, rest.left_out, standing::unwatched(worktree, &own).await?].concat();
            worktree.clear(&own, spared).await?;
        } else if let Some(earlier) = super::read(&discarded.record()) {
            discarded = earlier;
        } else {
            save(&discarded, &discarded.head).await?;
        }
        forget(worktree, &home).await.map(|()| discarded)
    }

    /// Makes the worktree again at its own path, with what was uncommitted still so.
    pub async fn restore(&self, discarded: &Discarded) -> Result<Made, Error> {
        let mut worktree = Worktree { port: self.free_port(), ..discarded.worktree.clone() };
        let plain = self.git_for(&worktree.git_dir).await?;
        let (home, _) = worktree.checkout(&worktree.home)?.writer(&plain).await?;
        let (path, aside) = (worktree.path.clone(), worktree.path.with_extension("aside"));
        // Once that exists, all at `path` is what an earlier try has made.
        if !aside.exists() {
            if path.exists() { fs::rename(&path, &aside) } else { fs::create_dir(&aside) }
                .at(&path)?;
        }
        // An earlier try may have ended halfway.
        worktree.save()?;
        kept::remove(&path).and(forget(&worktree, &home).await)?;

        // Its own files are an agent's, so it is filled from the commit that it began with.
        let own = add::check_out(&worktree, &worktree.start, &home, &plain).await?;
        let warnings = fill::fill(&mut worktree, &home, &own, &plain).await?;
        let no_download = own.clone().variable("GIT_LFS_SKIP_SMUDGE", "1");
        let is_lfs_moved = !home
            .run(&["diff-tree", &worktree.start, &discarded.reference(), "--", ".lfsconfig"])
            .await?
            .0
            .is_empty();
        let git = if is_lfs_moved { &no_download } else { &own };
        git.run(&["read-tree", "--reset", "-u", &discarded.reference()]).await?;
        own.run(&["update-ref", "HEAD", discarded.left.as_ref().unwrap_or(&discarded.head)])
            .await?;
        if discarded.left.is_some() {
            own.run(&["update-ref", "--no-deref", "HEAD", &discarded.head]).await?;
        }
        own.run(&["read-tree", "--reset", "HEAD"]).await?;
        let (from, to) = (aside.clone(), path.clone());
        blocking(move || link_back(&from, &to)).await?;
        worktree.save()?;
        kept::remove(&worktree.kept_record())?;
        kept::remove(&discarded.record())?;
        home.run(&["update-ref", "--no-deref", "-d", &discarded.reference()]).await?;
        blocking(move || kept::remove(&aside)).await?;
        Ok(Made { worktree, folder: path, warnings })
    }

    /// Forgets the discarded worktrees whose time is up.
    pub async fn drop_discarded(&self) -> Result<(), Error> {
        for old in self.discarded().iter().filter(|it| is_older(it.at, KEPT_FOR)) {
            if let Ok(home) = old.worktree.checkout(&old.worktree.home) {
                let (git, _) = home.writer(&self.git_for(&home.common).await?).await?;
                git.run(&["update-ref", "--no-deref", "-d", &old.reference()]).await?;
            }
            kept::remove(&old.record())?;
        }
        Ok(())
    }
}

/// Gives each file of `aside` its place in `root` too, and follows no link there.
fn link_back(aside: &std::path::Path, root: &std::path::Path) -> Result<(), Error> {
    for path in kept::files_in(aside, vec![PathBuf::new()], |_| false)? {
        let target = root.join(&path);
        let folder = target.with_file_name("");
        if let Some(link) =
            folder.ancestors().take_while(|it| *it != root).find(|it| it.is_symlink())
        {
            return Err(Error::Redirected(link.to_owned()));
        }
        kept::remove(&target)?;
        fs::create_dir_all(&folder)
            .and_then(|()| fs::hard_link(aside.join(&path), &target))
            .at(&target)?;
    }
    Ok(())
}
