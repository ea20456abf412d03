//! A user's repository, in whose `.git` an agent may have written.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::error::At;
use crate::git::{Git, path_of};
use crate::{Error, blocking};

/// Git only reads these, or leaves them to programs that we never start. Users do link them.
const NEVER_WRITTEN: [&str; 7] = ["hooks", "config", "info", "modules", "lfs", "annex", "rr-cache"];

/// The filter as `git lfs install` sets it up.
const LFS: [(&str, &str); 3] = [
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
];

#[derive(Clone)]
pub struct Repository {
    pub root: PathBuf,
    /// Has this checkout's `HEAD` and index.
    pub git_dir: PathBuf,
    /// Has what all checkouts share.
    pub common: PathBuf,
}

/// All that git's config files say, the last word last.
pub struct Config(Vec<(Vec<u8>, Vec<u8>)>);

impl Repository {
    pub fn at(root: &Path) -> Result<Self, Error> {
        let dot_git = root.join(".git");
        let git_dir = if dot_git.is_dir() { Ok(dot_git.clone()) } else { follow(&dot_git) };
        let git_dir = git_dir.at(&dot_git)?;
        let pointer = git_dir.join("commondir");
        let common = match follow(&pointer) {
            Err(_) if !pointer.exists() => git_dir.clone(),
            common => common.at(&pointer)?,
        };
        Ok(Self { root: root.to_owned(), git_dir, common })
    }

    /// Only for commands that neither write nor read a file's content.
    pub fn reader(&self, git: &Git) -> Git {
        git.at(&self.git_dir, &self.root).variable("GIT_OPTIONAL_LOCKS", "0")
    }

    /// Git for any command. The repository is checked first, and its drivers are switched off.
    pub async fn writer(&self, git: &Git) -> Result<(Git, Config), Error> {
        let mut git = self.reader(git);
        let config = Config::of(&git).await?;
        let this = self.clone();
        let work_tree = config.get("core.worktree").map(PathBuf::from);
        let is_bare = config.get("core.bare").is_none_or(|it| it != "false");
        blocking(move || this.check(work_tree.as_deref(), is_bare)).await?;
        for (key, _) in &config.0 {
            let is = |section: &str, name: &str| {
                key.starts_with(section.as_bytes()) && key.ends_with(name.as_bytes())
            };
            let harmless = match () {
                () if is("filter.", ".required") => "false",
                () if is("filter.", "") || is("branch.", ".mergeoptions") => "",
                () if is("merge.", ".driver") => "exit 1",
                () if is("hook.", ".command") => "true",
                () => continue,
            };
            git = git.setting(OsStr::from_bytes(key), harmless);
        }
        let identity = [("user.name", "Drover"), ("user.email", "drover@localhost")];
        let missing: Vec<_> =
            identity.into_iter().filter(|it| config.get(it.0).is_none()).collect();
        Ok((git.settings(&missing), config))
    }

    /// The same, but Git LFS runs if the user has it. Its filter then no longer counts as one.
    pub async fn lfs_writer(&self, git: &Git) -> Result<(Git, Config), Error> {
        let (git, mut config) = self.writer(git).await?;
        if !config.has_lfs(&git) {
            return Ok((git, config));
        }
        let is_foreign = |key: &[u8]| key.starts_with(b"lfs.extension.");
        if config.0.iter().any(|(key, _)| is_foreign(key)) {
            return Ok((git, config));
        }
        let store = self.common.join("lfs");
        blocking(move || refuse_links(&store, &[])).await?;
        config.0.retain(|(key, _)| !key.starts_with(b"filter.lfs."));
        let failures = [("filter.lfs.required", "true"), ("lfs.skipDownloadErrors", "true")];
        Ok((git.settings(&LFS).settings(&failures).with_users_programs(), config))
    }

    /// `None` unless this is a linked worktree that the repository names as its own.
    pub fn main_checkout(&self) -> Option<PathBuf> {
        let is_linked = self.common != self.git_dir
            && self.is_named_by_common()
            && self.common.ends_with(".git");
        self.common.parent().filter(|_| is_linked).map(Path::to_owned)
    }

    fn is_named_by_common(&self) -> bool {
        self.git_dir.parent() == Some(&self.common.join("worktrees"))
            && follow(&self.git_dir.join("gitdir")).is_ok_and(|it| it == self.root.join(".git"))
    }

    pub fn is_mid_merge(&self) -> bool {
        ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"]
            .iter()
            .any(|name| self.git_dir.join(name).exists())
    }

    /// A `.git` that leads elsewhere counts only if that place belongs to no other checkout.
    fn check(&self, work_tree: Option<&Path>, is_bare: bool) -> Result<(), Error> {
        let dot_git = self.root.join(".git");
        let is_ours = if self.git_dir == dot_git {
            if self.common != dot_git {
                return Err(Error::Redirected(dot_git.join("commondir")));
            }
            !dot_git.is_symlink()
        } else if self.common == self.git_dir {
            let named = work_tree.and_then(|it| self.git_dir.join(it).canonicalize().ok());
            // `--separate-git-dir` names no checkout, but is neither bare nor another checkout's `.git`.
            let is_separate = work_tree.is_none() && !is_bare && !self.git_dir.ends_with(".git");
            is_separate || named.is_some_and(|it| it == self.root)
        } else {
            self.is_named_by_common()
        };
        if !is_ours {
            return Err(Error::Redirected(dot_git));
        }
        refuse_links(&self.common, &NEVER_WRITTEN)
    }
}

/// Git writes through a link in its folder, be it a reflog, the index or a folder of objects.
fn refuse_links(folder: &Path, but: &[&str]) -> Result<(), Error> {
    let entries = match folder.read_dir() {
        // Another git has tidied up.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries.at(folder)?,
    };
    for entry in entries {
        let entry = entry.at(folder)?;
        match entry.file_type().at(folder)? {
            _ if but.iter().any(|name| entry.file_name() == *name) => {}
            kind if kind.is_symlink() => return Err(Error::Redirected(entry.path())),
            kind if kind.is_dir() => refuse_links(&entry.path(), &[])?,
            _ => {}
        }
    }
    Ok(())
}

/// Where one of git's files that hold a path leads.
fn follow(pointer: &Path) -> io::Result<PathBuf> {
    // A pipe in its place must not hold us.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = rustix::fs::open(pointer, flags, Mode::empty())?;
    let mut text = Vec::new();
    std::fs::File::from(file).take(8192).read_to_end(&mut text)?;
    let named = path_of(text.strip_prefix(b"gitdir: ").unwrap_or(&text).trim_ascii_end());
    pointer.parent().unwrap_or(pointer).join(named).canonicalize()
}

impl Config {
    pub async fn of(git: &Git) -> Result<Self, Error> {
        let pair = |record: &[u8]| {
            let mut parts = record.splitn(2, |byte| *byte == b'\n').map(<[u8]>::to_vec);
            (parts.next().unwrap_or_default(), parts.next().unwrap_or_else(|| b"true".into()))
        };
        Ok(Self(git.run(&["config", "--list", "-z"]).await?.records().map(pair).collect()))
    }

    /// The key's section and name are in lower case.
    pub fn get(&self, key: &str) -> Option<String> {
        let (_, value) = self.0.iter().rfind(|(name, _)| name == key.as_bytes())?;
        Some(String::from_utf8_lossy(value).into_owned())
    }

    pub fn has_lfs(&self, git: &Git) -> bool {
        let [(key, command), ..] = LFS;
        self.get(key).is_some_and(|it| it == command) && git.has_lfs()
    }

    /// The names of the remotes that have an address.
    pub fn remotes(&self) -> Vec<String> {
        let names = self.0.iter().filter_map(|(key, _)| {
            std::str::from_utf8(key).ok()?.strip_prefix("remote.")?.strip_suffix(".url")
        });
        names.map(str::to_owned).collect()
    }

    pub fn has_filter(&self, name: &[u8]) -> bool {
        let section = [b"filter.", name, b"."].concat();
        self.0.iter().any(|(key, _)| key.starts_with(&section))
    }
}
