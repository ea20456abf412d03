//! Lets an agent commit, and keeps from it the files by which git would run its code later.
//!
//! An earlier run may have written anything in the workspace. So a pointer to a repository elsewhere
//! counts only if that repository vouches for it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use drover_process::{Environment, Exit, HelperError, Helpers, Program};
use rustix::fs::OFlags;

use crate::{Absent, Error, Mount, Policy};

const MAX_READ_BYTES: u64 = 1 << 20;
const GIT_TIMEOUT: Duration = Duration::from_secs(20);
const HOOKS_PATH: &str = "core.hookspath";

const KEYS: &str = r"^(core\.hookspath|include\.path|includeif\..*\.path)$";

/// What git's config files say about the code that git will run.
#[derive(Default)]
struct GitConfig {
    /// Each file that a config includes, whether or not it exists.
    includes: BTreeSet<PathBuf>,
    /// Each value of `core.hooksPath`, also one that another overrides.
    hook_folders: Vec<PathBuf>,
}

struct Repository {
    top: PathBuf,
    /// The folder of this checkout's index.
    own: PathBuf,
    /// The folder of the objects and the settings.
    common: PathBuf,
}

impl Policy {
    /// Makes the repository of `workspace` writable, but for its config and hooks. The workspace is
    /// canonical and writable already, `env` is the agent's, and `scratch` is a folder of ours.
    pub async fn admit_repository(
        &mut self,
        workspace: &Path,
        scratch: &Path,
        env: &Environment,
        helpers: &Helpers,
    ) -> Result<(), Error> {
        let Some(Repository { top, own, common }) = workspace.ancestors().find_map(repository)
        else {
            return self.guard(&workspace.join(".git"), Absent::Folder);
        };
        if workspace.join(".git") != common {
            self.guard(&workspace.join(".git"), Absent::Folder)?;
        }
        self.reveal(&top);
        let is_apart = own != common && !self.is_writable(&common);
        if is_apart {
            self.give_git_directory(&common, scratch)?;
        } else {
            self.write(&common)?;
        }
        let mut files = BTreeSet::from([
            common.join("config"),
            own.join("config.worktree"),
            "/etc/gitconfig".into(),
        ]);
        files.extend([env, &helpers.env].into_iter().flat_map(users_config_files));
        let config = GitConfig::read(&files, helpers).await?;
        // A mention of the switch is enough, since one too many only guards a file more.
        let has_own_settings =
            read(&common.join("config")).to_lowercase().contains("worktreeconfig");
        let own_settings = if has_own_settings { Absent::File("") } else { Absent::Ignore };
        for (name, absent) in [
            ("config", Absent::File("")),
            ("config.worktree", own_settings),
            // This file names the folder whose settings and hooks count.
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
        for folder in &config.hook_folders {
            let path = top.join(folder);
            let is_direct =
                path.starts_with(&top) && !path.components().any(|it| it == Component::ParentDir);
            // A link in the checkout is refused and not followed, since the agent could replace it.
            let path = if is_direct { path.components().collect() } else { resolve(&path) };
            let has_hooks = path.read_dir().is_ok_and(|mut it| it.next().is_some());
            let was_writable = self.is_writable(&path);
            self.guard(&path, Absent::Folder)?;
            // An install script such as husky's fills it in a new worktree, and must not fail.
            if is_apart && !has_hooks && was_writable && !self.is_writable(&path) {
                self.mount(&path, Mount::Private);
            }
        }
        for file in config.includes.iter().filter(|it| !it.exists()) {
            self.guard(&resolve(file), Absent::File(""))?;
        }
        files.iter().chain(&config.includes).try_for_each(|it| self.guard_target(it))
    }
}

impl GitConfig {
    /// Reads `files` and all that they include. An `includeIf` counts whatever its condition is,
    /// since the agent can make one true, as by changing the branch.
    async fn read(files: &BTreeSet<PathBuf>, helpers: &Helpers) -> Result<Self, Error> {
        let mut config = Self::default();
        let mut unread: Vec<_> = files.iter().cloned().collect();
        while let Some(file) = unread.pop() {
            for (key, value) in entries(&file, helpers).await? {
                if key == HOOKS_PATH {
                    config.hook_folders.push(value);
                    continue;
                }
                // Only the folder is resolved: git counts a file's includes from where its name
                // stands, also when that name is a link.
                let named = file.with_file_name(value);
                let included = named
                    .parent()
                    .zip(named.file_name())
                    .map(|(folder, name)| resolve(folder).join(name));
                unread.extend(included.filter(|it| config.includes.insert(it.clone())));
            }
        }
        Ok(config)
    }
}

fn users_config_files(env: &Environment) -> impl Iterator<Item = PathBuf> {
    [("HOME", ".gitconfig"), ("HOME", ".config/git/config"), ("XDG_CONFIG_HOME", "git/config")]
        .into_iter()
        .filter_map(|(variable, name)| Some(Path::new(env.get(variable)?).join(name)))
}

/// The [`KEYS`] in one config file, as git itself reads them, with `~` expanded in their values.
async fn entries(file: &Path, helpers: &Helpers) -> Result<Vec<(String, PathBuf)>, Error> {
    if !file.is_file() {
        return Ok(Vec::new());
    }
    let failed = |problem| Error::GitConfig { file: file.to_owned(), problem };
    let name = file
        .to_str()
        .ok_or_else(|| failed("cannot be given a name that is not UTF-8".to_owned()))?;
    let args =
        ["config", "--file", name, "--no-includes", "--type=path", "-z", "--get-regexp", KEYS];
    let git = Program {
        command: "git".to_owned(),
        args: args.map(str::to_owned).into(),
        cwd: "/".into(),
        passed: Vec::new(),
        env: Vec::new(),
    };
    let output = match helpers.run(&git, "", GIT_TIMEOUT).await {
        Ok(output) => output,
        // The file has none of the keys.
        Err(HelperError::Failed { exit: Exit::Ended(status), .. }) if status.code() == Some(1) => {
            Vec::new()
        }
        Err(HelperError::Failed { stderr, .. }) => return Err(failed(format!("says {stderr:?}"))),
        Err(error) => return Err(failed(error.to_string())),
    };
    let entry = |record: &[u8]| {
        let mut parts = record.splitn(2, |byte| *byte == b'\n');
        let key = String::from_utf8_lossy(parts.next()?).into_owned();
        let value = parts.next().filter(|it| !it.is_empty())?;
        Some((key, OsStr::from_bytes(value).into()))
    };
    Ok(output.split(|byte| *byte == 0).filter_map(entry).collect())
}

fn repository(top: &Path) -> Option<Repository> {
    let entry = top.join(".git");
    let found = |own: &Path, common: &Path| {
        own.join("HEAD").exists().then(|| Repository {
            top: top.to_owned(),
            own: own.to_owned(),
            common: common.to_owned(),
        })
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

/// The text of a file, or nothing for whatever is no text file.
fn read(path: &Path) -> String {
    let mut text = String::new();
    if let Ok(file) = rustix::fs::open(path, OFlags::NONBLOCK | OFlags::CLOEXEC, 0.into()) {
        let _ = File::from(file).take(MAX_READ_BYTES).read_to_string(&mut text);
    }
    text
}

/// Where an absolute path leads. Links are followed as far as it exists.
fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let mut resolved = path.parent().map(resolve).unwrap_or_default();
        match path.file_name() {
            Some(name) => resolved.push(name),
            None => drop(resolved.pop()),
        }
        resolved
    })
}
