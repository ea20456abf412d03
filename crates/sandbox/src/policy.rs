//! What a sandbox may read, write and reach. For a path, the deepest mount that holds it decides.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use drover_domain::Endpoint;
use drover_process::Environment;

use crate::Error;
use crate::git_directory::GitDirectory;
use crate::placeholder::{Absent, Placeholder};
use crate::proxy::{OtherHosts, Proxy};

/// Each entry of a folder that is rebuilt costs a mount.
const MAX_REBUILT_ENTRIES: usize = 500;

/// Folders that hold the sockets of the user's session, and in which programs expect to write.
const PRIVATE: [&str; 3] = ["/run", "/tmp", "/var/tmp"];
/// All that [`Policy::system_only`] shows by itself.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
    "/etc/alternatives", "/etc/group", "/etc/ld.so.cache", "/etc/localtime", "/etc/passwd",
];

/// What a path, and all below it, is inside a sandbox.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mount {
    Writable,
    ReadOnly,
    /// Empty at first. What is written to such a folder is gone with the sandbox.
    Private,
    /// Empty, and read-only.
    Hidden,
    /// A symbolic link to this target.
    Link(PathBuf),
    /// This other file, read-only.
    Copy(PathBuf),
}

/// What a sandbox shows of the paths that no mount holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Base {
    WholeMachine,
    SystemOnly,
}

#[derive(Debug)]
pub(crate) enum Network {
    Shared,
    /// A network of its own, from which only the proxy leads out.
    Proxied(Proxy),
    None,
}

/// What becomes of one entry in a [shadowed](Layout::shadow) folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Writable,
    ReadOnly,
    Missing,
}

/// The rules of one sandbox. Build it in this order: what is writable, hidden, visible, and last
/// what is guarded.
#[derive(Debug)]
pub struct Policy {
    pub(crate) base: Base,
    pub(crate) network: Network,
    /// A parent sorts before its children, which is the order to mount them in.
    mounts: BTreeMap<PathBuf, Mount>,
    /// The mounts that must not end unnoticed, as they do when their file is replaced from outside.
    watched: Vec<PathBuf>,
    /// The paths that stay writable whatever guards them.
    exempt: Vec<PathBuf>,
    placeholders: Vec<Placeholder>,
    /// The `info/exclude` of the workspace's repository, once that is guarded.
    pub(crate) excludes: Option<PathBuf>,
    pub(crate) git_directory: Option<GitDirectory>,
}

impl Policy {
    fn new(base: Base, network: Network) -> Self {
        Self {
            base,
            network,
            mounts: BTreeMap::new(),
            watched: Vec::new(),
            exempt: Vec::new(),
            placeholders: Vec::new(),
            excludes: None,
            git_directory: None,
        }
    }

    /// Everything is readable and nothing writable, and the machine's network is shared. The
    /// temporary folders are private, as is `runtime`, the user's own folder for sockets.
    pub fn whole_machine(runtime: Option<&Path>) -> Self {
        let private = PRIVATE.iter().map(Path::new).chain(runtime);
        let mounts = private.filter_map(|it| Some((it.canonicalize().ok()?, Mount::Private)));
        let mut this = Self::new(Base::WholeMachine, Network::Shared);
        this.mounts.extend(mounts);
        this.keep_visible(Path::new("/etc/resolv.conf"));
        this
    }

    /// There are only the system's programs and a private `/tmp`, and there is no network. Nothing
    /// watches such a sandbox, so it suits commands and not a long-lived agent.
    pub fn system_only() -> Self {
        Self::new(Base::SystemOnly, Network::None)
    }

    /// Cuts the network down to `hosts`. They are reached through the proxies that `env` names.
    pub fn allow_only(&mut self, hosts: Vec<Endpoint>, env: &Environment) {
        self.network = Network::Proxied(Proxy::new(hosts, OtherHosts::Refused, env));
    }

    /// The same, but any other host waits at the sandbox's [gate](crate::Sandbox::gate).
    pub fn ask_beyond(&mut self, hosts: Vec<Endpoint>, env: &Environment) {
        self.network = Network::Proxied(Proxy::new(hosts, OtherHosts::Asked(<_>::default()), env));
    }

    /// Leaves the network open. Where sharing it would expose the desktop, the sandbox gets its own,
    /// with a proxy that reaches every other machine. Of this one it then reaches only `hosts`.
    pub fn allow_any(&mut self, hosts: Vec<Endpoint>, env: &Environment) {
        #[cfg(target_os = "linux")]
        if crate::init::exposed_socket().is_some() {
            self.network = Network::Proxied(Proxy::new(hosts, OtherHosts::Allowed, env));
        }
    }

    pub(crate) fn proxy(&self) -> Option<&Proxy> {
        if let Network::Proxied(proxy) = &self.network { Some(proxy) } else { None }
    }

    /// What a canonical path is inside. The programs that [`system_only`](Self::system_only) shows
    /// are there to be run, and count as hidden.
    pub fn at(&self, path: &Path) -> &Mount {
        path.ancestors().find_map(|it| self.mounts.get(it)).unwrap_or(match self.base {
            Base::WholeMachine => &Mount::ReadOnly,
            Base::SystemOnly => &Mount::Hidden,
        })
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        *self.at(path) == Mount::Writable
    }

    /// The paths that are mounted read-only by name.
    pub fn read_only_paths(&self) -> impl Iterator<Item = &Path> {
        self.mounts.iter().filter(|(_, it)| **it == Mount::ReadOnly).map(|(path, _)| path.as_path())
    }

    /// Mounts a canonical path, over whatever was mounted within it.
    pub fn mount(&mut self, path: &Path, mount: Mount) {
        self.mounts.retain(|it, _| !it.starts_with(path));
        self.mounts.insert(path.to_owned(), mount);
    }

    /// Makes all that is writable within a canonical folder read-only.
    pub fn freeze(&mut self, folder: &Path) {
        for (_, mount) in self.mounts.iter_mut().filter(|(path, _)| path.starts_with(folder)) {
            if *mount == Mount::Writable {
                *mount = Mount::ReadOnly;
            }
        }
    }

    /// Covers a canonical path with an empty [private](Mount::Private) one. Unlike
    /// [`hide`](Self::hide), this touches nothing on the disk and asks for no watch.
    pub fn cover(&mut self, path: &Path) {
        for folder in self.movable_ancestors(path) {
            self.mounts.insert(folder.to_owned(), Mount::Writable);
        }
        self.mounts.insert(path.to_owned(), Mount::Private);
    }

    /// Makes what `path` leads to writable. A path that is writable already is not followed, since
    /// a link there may be the agent's.
    pub fn write(&mut self, path: &Path) -> Result<(), Error> {
        if !self.is_writable(path) {
            self.mounts.insert(path.canonicalize().map_err(Error::at(path))?, Mount::Writable);
        }
        Ok(())
    }

    /// As [`write`](Self::write), and no guard will take it back.
    pub fn exempt(&mut self, path: &Path) -> Result<(), Error> {
        self.exempt.push(path.to_owned());
        self.write(path)
    }

    /// Makes a canonical path readable if it lies within a hidden or private folder.
    pub fn reveal(&mut self, path: &Path) {
        if matches!(self.at(path), Mount::Hidden | Mount::Private) {
            self.mounts.entry(path.to_owned()).or_insert(Mount::ReadOnly);
        }
    }

    /// Hides what `path` leads to, if that exists.
    pub fn hide(&mut self, path: &Path) -> Result<(), Error> {
        let Ok(path) = path.canonicalize() else { return Ok(()) };
        self.pin_ancestors(&path)?;
        self.mounts.insert(path.clone(), Mount::Hidden);
        self.watched.push(path);
        Ok(())
    }

    /// Keeps a path that a program needs readable if it lies in a private folder. Give a parent first.
    pub fn keep_visible(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else { return };
        for (path, mount) in [(real.clone(), Mount::ReadOnly), (path.to_owned(), Mount::Link(real))]
        {
            if *self.at(&path) == Mount::Private {
                self.mounts.entry(path).or_insert(mount);
            }
        }
    }

    /// Puts a private folder in the place of this one, and shows the real entries in it. So nothing
    /// new that is written there outlasts the sandbox.
    pub fn shadow(&mut self, folder: &Path, choose: impl Fn(&str) -> Entry) -> Result<(), Error> {
        let folder = folder.canonicalize().map_err(Error::at(folder))?;
        if self.exempt.contains(&folder) {
            return Ok(());
        }
        self.pin_ancestors(&folder)?;
        self.mounts.insert(folder.clone(), Mount::Private);
        for entry in folder.read_dir().map_err(Error::at(&folder))?.flatten() {
            let path = entry.path();
            let choice = choose(&entry.file_name().to_string_lossy());
            let mount = match (choice, path.read_link()) {
                (Entry::Missing, _) => continue,
                (Entry::Writable, Ok(target)) if path.exists() => {
                    self.write(&path).map(|()| Mount::Link(target))?
                }
                (_, Ok(target)) => Mount::Link(target),
                (Entry::Writable, Err(_)) => Mount::Writable,
                (Entry::ReadOnly, Err(_)) => Mount::ReadOnly,
            };
            self.mounts.entry(path).or_insert(mount);
        }
        Ok(())
    }

    /// Makes a path read-only that would be writable, so that it cannot be made or replaced either.
    pub fn guard(&mut self, path: &Path, absent: Absent) -> Result<(), Error> {
        let is_exempt = self.exempt.iter().any(|it| it == path);
        let is_ignored = absent == Absent::Ignore && path.symlink_metadata().is_err();
        if !self.is_writable(path) || is_exempt || is_ignored {
            return Ok(());
        }
        self.pin_ancestors(path)?;
        self.mount_over(path, absent, Mount::ReadOnly)
    }

    /// Makes a folder within a guarded one writable again.
    pub(crate) fn write_within_guard(&mut self, path: &Path) -> Result<(), Error> {
        self.mount_over(path, Absent::Ignore, Mount::Writable)
    }

    /// Makes a folder within a writable one private.
    pub fn make_private(&mut self, path: &Path) -> Result<(), Error> {
        self.mount_over(path, Absent::Folder, Mount::Private)
    }

    /// Guards whatever `path` leads to.
    pub fn guard_target(&mut self, path: &Path) -> Result<(), Error> {
        let Ok(real) = path.canonicalize() else { return Ok(()) };
        // A folder that was made writable by name stays so.
        if self.mounts.contains_key(&real) { Ok(()) } else { self.guard(&real, Absent::Ignore) }
    }

    /// The writable folders above `path` that are no mount points, from the top down. Renaming one
    /// would take the mount on `path` along, and free its name. A mount point cannot be renamed.
    fn movable_ancestors<'a>(&self, path: &'a Path) -> Vec<&'a Path> {
        let is_movable = |it: &&Path| self.is_writable(it) && !self.mounts.contains_key(*it);
        let mut folders: Vec<_> = path.ancestors().skip(1).filter(is_movable).collect();
        folders.reverse();
        folders
    }

    fn pin_ancestors(&mut self, path: &Path) -> Result<(), Error> {
        let mut folders = self.movable_ancestors(path).into_iter();
        folders.try_for_each(|it| self.mount_over(it, Absent::Folder, Mount::Writable))
    }

    fn mount_over(&mut self, path: &Path, absent: Absent, mount: Mount) -> Result<(), Error> {
        match path.symlink_metadata() {
            Ok(it) if it.is_symlink() => return Err(Error::Link(path.to_owned())),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(Error::at(path)(error));
            }
            _ => {}
        }
        if let Some(mut placeholder) = Placeholder::hold(path, absent).map_err(Error::at(path))? {
            self.excludes
                .iter()
                .try_for_each(|it| placeholder.exclude(it).map_err(Error::at(it)))?;
            self.placeholders.push(placeholder);
        }
        self.mounts.insert(path.to_owned(), mount);
        self.watched.push(path.to_owned());
        Ok(())
    }

    /// Programs replace a file such as `.git-credentials` whenever they use it, which would end the
    /// mount that hides it. So a read-only folder is rebuilt without such files, and needs no watch.
    pub(crate) fn leave_out_hidden_files(&mut self) {
        let hidden =
            self.mounts.iter().filter(|(path, it)| **it == Mount::Hidden && !path.is_dir());
        let files: Vec<_> = hidden.map(|(path, _)| path.clone()).collect();
        for folder in files.iter().filter_map(|it| it.parent()) {
            let entries = folder.read_dir().map(|it| it.flatten().map(|entry| entry.path()));
            let entries = entries.map(Vec::from_iter).ok();
            if *self.at(folder) == Mount::ReadOnly
                && folder.parent().is_some()
                && let Some(entries) = entries.filter(|it| it.len() <= MAX_REBUILT_ENTRIES)
            {
                self.mounts.insert(folder.to_owned(), Mount::Hidden);
                for path in entries {
                    let mount = path.read_link().map_or(Mount::ReadOnly, Mount::Link);
                    self.mounts.entry(path).or_insert(mount);
                }
            }
        }
        for file in files {
            if file.parent().is_some_and(|it| matches!(self.at(it), Mount::Hidden | Mount::Private))
            {
                self.mounts.remove(&file);
                self.watched.retain(|it| *it != file);
            }
        }
    }

    /// Hides the machine's sockets, since a read-only mount keeps nobody from connecting to one.
    #[cfg(target_os = "linux")]
    pub(crate) fn hide_sockets(&mut self) {
        let named = procfs::net::unix().into_iter().flatten().filter_map(|it| it.path);
        for path in named.filter(|it| it.is_absolute()).filter_map(|it| it.canonicalize().ok()) {
            if matches!(self.at(&path), Mount::ReadOnly | Mount::Writable)
                && !self.exempt.contains(&path)
                && fs::metadata(&path).is_ok_and(|it| it.file_type().is_socket())
            {
                self.mounts.insert(path, Mount::Hidden);
            }
        }
    }

    pub(crate) fn watched(&self) -> &[PathBuf] {
        &self.watched
    }

    pub(crate) fn mount_arguments(&self) -> Vec<OsString> {
        let mut words: Vec<OsString> = match self.base {
            Base::WholeMachine => ["--ro-bind", "/", "/"].map(Into::into).into(),
            Base::SystemOnly => {
                let system = SYSTEM.iter().flat_map(|path| ["--ro-bind-try", path, path]);
                ["--tmpfs", "/tmp"].into_iter().chain(system).map(Into::into).collect()
            }
        };
        words.extend(["--dev", "/dev", "--proc", "/proc"].map(Into::into));
        // A hidden folder becomes read-only only after the mounts within it have been made.
        let mut last = Vec::new();
        for (path, mount) in &self.mounts {
            let (option, source) = match mount {
                Mount::Writable => ("--bind", Some(path.as_path())),
                // An entry of a rebuilt folder may be gone by now. A guard must not be.
                Mount::ReadOnly if !self.watched.contains(path) => {
                    ("--ro-bind-try", Some(path.as_path()))
                }
                Mount::ReadOnly => ("--ro-bind", Some(path.as_path())),
                Mount::Copy(source) => ("--ro-bind", Some(source.as_path())),
                Mount::Link(target) => ("--symlink", Some(target.as_path())),
                Mount::Private if !path.is_file() => ("--tmpfs", None),
                Mount::Hidden if path.is_dir() => {
                    last.extend(["--remount-ro".into(), path.into()]);
                    ("--tmpfs", None)
                }
                Mount::Private | Mount::Hidden => ("--ro-bind", Some(Path::new("/dev/null"))),
            };
            words.push(option.into());
            words.extend(source.into_iter().chain([path.as_path()]).map(OsString::from));
        }
        words.append(&mut last);
        words
    }
}

impl Drop for Policy {
    fn drop(&mut self) {
        // A folder can go only after what is in it.
        while self.placeholders.pop().is_some() {}
    }
}
