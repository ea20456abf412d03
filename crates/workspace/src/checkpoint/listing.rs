//! What each file and folder looked like at the last snapshot.
//!
//! Comparing with that takes no process and reads no folder, so it costs a fraction of `git status`.
//! Git is then asked only about what has changed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::fs::{AtFlags, Mode, OFlags};

use super::stamp::{Sighting, Stamp};
use crate::git::path_of;
use crate::{Error, in_parts, replace_file};

/// By the folder's path from the top of the checkout.
#[derive(Default)]
pub struct Listing(BTreeMap<PathBuf, Folder>);

/// The files and folders that were written at some time or later, whoever has recorded them since.
#[derive(Default)]
pub struct Recent {
    since: Option<Timestamp>,
    pub paths: Mutex<Vec<PathBuf>>,
}

impl Recent {
    pub fn since(time: Option<Timestamp>) -> Self {
        Self { since: time, ..Self::default() }
    }

    fn see(&self, sighting: Sighting, folder: &Path, name: &OsStr) {
        if self.since.is_some_and(|time| sighting.may_be_after(time)) {
            self.paths.lock().push(within(folder, name));
        }
    }
}

#[derive(Default)]
struct Folder {
    stamp: Stamp,
    files: Vec<(OsString, Stamp)>,
    folders: Vec<OsString>,
}

/// How the disk differs from a listing.
#[derive(Default)]
pub struct Drift {
    /// Listed files that have changed or gone.
    pub files: Vec<PathBuf>,
    /// Folders in which something has come, gone or been renamed.
    pub folders: HashSet<PathBuf>,
    /// What git must be asked about: what is new or ignored in those folders, or has no stamp.
    pub unlisted: Vec<PathBuf>,
    pub latest: Option<Timestamp>,
}

impl Listing {
    /// Returns it with the `header` that it was saved with. `None` unless the file is whole.
    pub fn load(file: &Path) -> Option<(Self, Vec<u8>)> {
        let bytes = std::fs::read(file).ok()?;
        let mut records = bytes.strip_suffix(b"\0end")?.split(|byte| *byte == 0);
        let header = records.next()?.to_vec();
        let mut folders: Vec<(PathBuf, Folder)> = Vec::new();
        for record in records {
            let (kind, rest) = record.split_first()?;
            let (stamp, name) = Stamp::read(rest)?;
            let own = OsStr::from_bytes(name).to_owned();
            match kind {
                b'D' => folders.push((path_of(name), Folder { stamp, ..Folder::default() })),
                b'd' => folders.last_mut()?.1.folders.push(own),
                _ => folders.last_mut()?.1.files.push((own, stamp)),
            }
        }
        Some((Self(folders.into_iter().collect()), header))
    }

    /// The `header` has no NUL.
    pub fn save(&self, file: &Path, header: Vec<u8>) -> Result<(), Error> {
        let mut bytes = header;
        let mut add = |kind: u8, stamp: Stamp, name: &OsStr| {
            bytes.extend([0, kind]);
            stamp.write(&mut bytes);
            bytes.extend(name.as_bytes());
        };
        for (path, Folder { stamp, files, folders }) in &self.0 {
            add(b'D', *stamp, path.as_os_str());
            for name in folders {
                add(b'd', Stamp::UNKNOWN, name);
            }
            for (name, stamp) in files {
                add(b'f', *stamp, name);
            }
        }
        bytes.extend(b"\0end");
        replace_file(file, bytes)
    }

    /// Looks at all that is listed, and takes its new stamps.
    pub fn compare(&mut self, root: &Path, recent: &Recent) -> Drift {
        let files = self.0.values().map(|it| it.files.len()).sum();
        let mut folders: Vec<_> = self.0.iter_mut().collect();
        let mut whole = Drift::default();
        let compare = |part: &mut [(&PathBuf, &mut Folder)]| {
            let mut drift = Drift::default();
            for (path, folder) in part {
                folder.compare(root, path, &mut drift, recent);
            }
            drift
        };
        for drift in in_parts(&mut folders, files, compare) {
            whole.files.extend(drift.files);
            whole.folders.extend(drift.folders);
            whole.unlisted.extend(drift.unlisted);
            whole.latest = whole.latest.max(drift.latest);
        }
        whole
    }

    /// Reads anew the folders below `top` that are unknown or `is_stale`, once git has said what
    /// `is_left_out`. Git began to look at `asked_at`, and may have missed what was written since.
    pub fn renewed(
        mut self,
        root: &Path,
        top: &Path,
        asked_at: Timestamp,
        recent: &Recent,
        is_stale: impl Fn(&Path) -> bool + Sync,
        is_left_out: impl Fn(&Path) -> bool + Sync,
    ) -> Self {
        let mut renewed = BTreeMap::new();
        let mut level = vec![top.to_owned()];
        while !level.is_empty() {
            let mut folders: Vec<_> = level.drain(..).map(|it| (self.0.remove(&it), it)).collect();
            let renew = |(known, path): &mut (Option<Folder>, PathBuf)| {
                if known.is_none() || is_stale(path) {
                    *known = Some(Folder::read(
                        root,
                        path,
                        known.take(),
                        asked_at,
                        recent,
                        &is_left_out,
                    ));
                }
            };
            // Reading a folder costs about as much as looking at this many files.
            let effort = 20 * folders.iter().filter(|(known, _)| known.is_none()).count();
            in_parts(&mut folders, effort, |part| part.iter_mut().for_each(renew));
            for (folder, path) in folders.into_iter().filter_map(|(it, path)| Some((it?, path))) {
                level.extend(folder.folders.iter().map(|name| path.join(name)));
                renewed.insert(path, folder);
            }
        }
        Self(renewed)
    }

    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().flat_map(|(path, it)| it.files.iter().map(|(name, _)| path.join(name)))
    }
}

impl Folder {
    fn compare(&mut self, root: &Path, path: &Path, drift: &mut Drift, recent: &Recent) {
        let now = Timestamp::now();
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let open = rustix::fs::open(root.join(path), flags, Mode::empty()).ok();
        let mut has_changed = |stamp: &mut Stamp, name: &OsStr| {
            let look = |it| rustix::fs::statat(it, name, AtFlags::SYMLINK_NOFOLLOW).ok();
            let sighting = open.as_ref().and_then(look).map(|it| Sighting::of(&it));
            if let Some(sighting) = sighting {
                recent.see(sighting, path, name);
            }
            // It came while git was looking, so git may not have said yet whether it is ignored.
            if *stamp == Stamp::UNKNOWN {
                let whole = within(path, name);
                drift.folders.extend(whole.parent().map(Path::to_owned));
                drift.unlisted.push(whole);
            }
            let new = sighting.map_or(Stamp::UNKNOWN, |it| it.stamp_at(now));
            let has_changed = std::mem::replace(stamp, new) != new || new == Stamp::UNKNOWN;
            drift.latest =
                drift.latest.max(sighting.filter(|_| has_changed).map(|it| it.changed_at));
            has_changed
        };
        let is_stale = has_changed(&mut self.stamp, ".".as_ref());
        for (name, stamp) in &mut self.files {
            if has_changed(stamp, name) {
                drift.files.push(path.join(name));
            }
        }
        if is_stale {
            let files: HashSet<_> = self.files.iter().map(|(name, _)| name).collect();
            let folders: HashSet<_> = self.folders.iter().collect();
            let known = |is_folder| if is_folder { &folders } else { &files };
            let entries = open.iter().flat_map(|_| entries(&root.join(path)));
            let new = entries.filter(|(name, about)| !known(about.is_dir()).contains(name));
            drift.unlisted.extend(new.map(|(name, _)| path.join(name)));
            drift.folders.insert(path.to_owned());
        }
    }

    /// What is `known` keeps its stamp, since that was taken before git looked.
    fn read(
        root: &Path,
        path: &Path,
        known: Option<Self>,
        asked_at: Timestamp,
        recent: &Recent,
        is_left_out: impl Fn(&Path) -> bool,
    ) -> Self {
        let whole = root.join(path);
        let stamp_of = |about: &Metadata, name: &OsStr| {
            let sighting = Sighting::from(about);
            recent.see(sighting, path, name);
            sighting.stamp_if_before(asked_at)
        };
        let own =
            || whole.symlink_metadata().map_or(Stamp::UNKNOWN, |it| stamp_of(&it, ".".as_ref()));
        let mut this =
            Self { stamp: known.as_ref().map_or_else(own, |it| it.stamp), ..<_>::default() };
        let stamps: HashMap<_, _> = known.into_iter().flat_map(|it| it.files).collect();
        for (name, about) in entries(&whole) {
            // A `.gitignore` counts even if it ignores itself.
            if name != ".gitignore" && is_left_out(&path.join(&name)) {
            } else if about.is_dir() {
                this.folders.push(name);
            } else {
                let stamp = stamps.get(&name).copied().unwrap_or_else(|| stamp_of(&about, &name));
                this.files.push((name, stamp));
            }
        }
        this
    }
}

/// `.` is the folder itself.
fn within(folder: &Path, name: &OsStr) -> PathBuf {
    if name == "." { folder.to_owned() } else { folder.join(name) }
}

/// The files, links and folders in a folder, but for a repository's own.
fn entries(folder: &Path) -> impl Iterator<Item = (OsString, Metadata)> + use<> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    all.filter_map(|it| Some((it.file_name(), it.metadata().ok()?)))
        .filter(|(name, it)| name != ".git" && (it.is_file() || it.is_dir() || it.is_symlink()))
}
