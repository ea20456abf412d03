//! Lets an agent commit, and keeps from it the files by which git would run its code later.
//!
//! An earlier run may have written anything in the workspace. So a pointer to a repository elsewhere
//! counts only if that repository vouches for it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::{Absent, Error, Layout};

const MAX_READ_BYTES: u64 = 1 << 20;

struct Repository {
    top: PathBuf,
    /// The folder of this checkout's index.
    own: PathBuf,
    /// The folder of the objects and the settings.
    common: PathBuf,
}

impl Layout {
    /// `workspace` is canonical, and writable already.
    pub fn admit_repository(&mut self, workspace: &Path, home: Option<&Path>) -> Result<(), Error> {
        let Some(Repository { top, own, common }) = workspace.ancestors().find_map(repository)
        else {
            return self.guard(&workspace.join(".git"), Absent::Folder);
        };
        if workspace.join(".git") != common {
            self.guard(&workspace.join(".git"), Absent::Folder)?;
        }
        self.reveal(&top);
        self.write(&common)?;
        let settings = read(&common.join("config"));
        let has_own_settings = settings.to_lowercase().contains("worktreeconfig");
        let own_settings = if has_own_settings { Absent::File("") } else { Absent::Ignore };
        for (name, absent) in [
            ("config", Absent::File("")),
            ("config.worktree", own_settings),
            // It names the folder whose settings and hooks count.
            ("commondir", Absent::File(".\n")),
            ("hooks", Absent::Folder),
            ("info/exclude", Absent::File("")),
            ("modules", Absent::Ignore),
            ("worktrees", Absent::Folder),
        ] {
            self.guard(&common.join(name), absent)?;
        }
        if own != common {
            self.write(&own)?;
            self.guard(&own.join("commondir"), Absent::File("../..\n"))?;
            self.guard(&own.join("gitdir"), Absent::Ignore)?;
            self.guard(&own.join("config.worktree"), own_settings)?;
        }

        self.excludes = Some(common.join("info/exclude"));

        for hook in common.join("hooks").read_dir().into_iter().flatten().flatten() {
            self.guard_target(&hook.path())?;
        }
        let users =
            home.into_iter().flat_map(|it| [it.join(".gitconfig"), it.join(".config/git/config")]);
        let users: Vec<_> = users.map(|it| read(&it)).collect();
        for folder in users.iter().chain([&settings]).flat_map(|it| values(it, "hookspath")) {
            self.guard(&within(&top, folder), Absent::Folder)?;
        }
        values(&settings, "path").try_for_each(|it| self.guard_target(&common.join(it)))
    }
}

fn repository(top: &Path) -> Option<Repository> {
    let entry = top.join(".git");
    let found = |own: &Path, common: &Path| {
        let (top, own, common) = (top.to_owned(), own.to_owned(), common.to_owned());
        own.join("HEAD").exists().then_some(Repository { top, own, common })
    };
    if entry.symlink_metadata().ok()?.is_dir() {
        return found(&entry, &entry);
    }
    let own = top.join(read(&entry).strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    let points_back =
        own.join(read(&own.join("gitdir")).trim()).canonicalize().is_ok_and(|it| it == entry);
    if points_back && own.parent()?.ends_with("worktrees") && !own.starts_with(top) {
        return found(&own, own.parent()?.parent()?);
    }
    let is_submodule = top.ancestors().skip(1).any(|it| own.starts_with(it.join(".git/modules")));
    found(&own, &own).filter(|_| is_submodule)
}

/// Empty for whatever is no text file.
fn read(path: &Path) -> String {
    let mut text = String::new();
    if let Ok(file) = rustix::fs::open(path, OFlags::NONBLOCK | OFlags::CLOEXEC, 0.into()) {
        let _ = File::from(file).take(MAX_READ_BYTES).read_to_string(&mut text);
    }
    text
}

/// Of this key in any section. One too many only guards a path more.
fn values<'a>(settings: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    settings.lines().filter_map(move |line| {
        let (name, value) = line.split_once('=')?;
        let value = value.split([';', '#']).next()?.trim().trim_matches('"');
        (name.trim().eq_ignore_ascii_case(key) && !value.is_empty()).then_some(value)
    })
}

fn within(top: &Path, name: &str) -> PathBuf {
    let path = top.join(name);
    let is_indirect = name.starts_with('~') || name.contains("..");
    if is_indirect { path.canonicalize().unwrap_or_default() } else { path.components().collect() }
}
