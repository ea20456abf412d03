//! Beginning a snapshot repo from what the user's repository already holds.
//!
//! Its index says which files are unchanged, and its packs have them compressed. The objects are copied
//! and not linked, since a sandboxed agent may write in the user's `.git`. For the same reason nothing
//! there is trusted further than `git status` trusts it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use super::intake::{MAX_FILE_BYTES, MAX_NEW_BYTES};
use super::unseen::Unseen;
use super::upkeep::paths_in;
use super::{SnapshotRepo, link};
use crate::error::At;
use crate::git::{Git, Output, alternate, path_of};
use crate::repository::Repository;
use crate::{Error, blocking, create_private, in_parts, is_within, replace_file, status};

const DRAFT: &str = "seed-index";
/// A link to the `.git` that all worktrees of the repository share.
const ORIGIN: &str = "repository";

struct Entry {
    mode: String,
    blob: String,
    path: PathBuf,
    /// Whether its blob can be taken for the content of its file.
    is_usable: bool,
}

impl SnapshotRepo {
    /// If this fails, as in a SHA-256 repository or with a split index, the snapshot reads every file.
    pub(super) async fn seed(&self) {
        let draft = self.path.join(DRAFT);
        let _ = fs::remove_file(draft.with_extension("lock"));
        if self.try_to_seed(&draft).await.is_err() {
            let _ = fs::remove_file(draft);
        }
    }

    async fn try_to_seed(&self, draft: &Path) -> Result<(), Error> {
        let repository = Repository::at(&self.workspace.root)?;
        let (index, copy) = (repository.git_dir.join("index"), draft.to_owned());
        blocking(move || copy_index(&index, &copy).at(&index)).await?;
        let ours = self.git.clone().variable("GIT_INDEX_FILE", draft);
        // Only for commands that copy. Any other would leave objects where it has found them.
        let borrowing = alternate(self.git.clone(), &repository.common.join("objects"));
        create_private(&self.path.join("objects/pack"))?;

        let choose = async {
            let entries = self.entries(&ours, &repository.reader(&self.plain)).await?;
            if !entries.iter().any(|it| is_within(&it.path, &self.workspace.hidden)) {
                self.link_shared_pack(&repository.common);
            }
            self.check_sizes(&borrowing, entries).await
        };
        let (entries, _) = tokio::join!(choose, self.copy_trees(&borrowing));
        let (usable, others): (Vec<_>, Vec<_>) = entries?.into_iter().partition(|it| it.is_usable);
        let commit = async {
            status::remove(&ours, &others.into_iter().map(|it| it.path).collect::<Vec<_>>())
                .await?;
            let tree = ours.run(&["write-tree", "--missing-ok"]).await?.line();
            check_tree(&self.git.run(&["ls-tree", "-r", "-z", &tree]).await?, &usable)?;
            self.commit(&tree, &Unseen::default()).await
        };
        let (snapshot, ()) = tokio::try_join!(commit, self.copy_blobs(&borrowing, &usable))?;
        link(&repository.common, &self.path.join(ORIGIN))?;
        replace_file(&self.path.join("HEAD"), format!("{}\n", snapshot.0))?;
        fs::rename(draft, self.path.join("index")).at(draft)
    }

    async fn entries(&self, ours: &Git, theirs: &Git) -> Result<Vec<Entry>, Error> {
        let (listed, filtered) = tokio::try_join!(
            ours.run(&["ls-files", "-z", "--stage", "-v"]),
            theirs.run(&["ls-files", "-z", "--", ":(exclude,attr:!filter)"]),
        )?;
        let filtered: std::collections::HashSet<_> = filtered.paths().collect();
        let (prefix, left_out) = (self.workspace.prefix(), self.left_out());
        let is_plain = |part: Component<'_>| matches!(part, Component::Normal(it) if !it.eq_ignore_ascii_case(".git"));
        let entry = |record: &[u8]| {
            let (fields, path) = split_entry(record)?;
            let [tag, mode, blob, stage] = fields[..] else { return None };
            // Another tag means that git has been told to overlook the file.
            let is_usable = (tag, stage) == ("H", "0")
                && ["100644", "100755", "120000"].contains(&mode)
                && path.starts_with(prefix)
                && path.components().all(is_plain)
                && !is_within(&path, &left_out)
                && !filtered.contains(&path);
            Some(Entry { mode: mode.to_owned(), blob: blob.to_owned(), path, is_usable })
        };
        listed.records().map(entry).collect::<Option<_>>().ok_or(Error::Unseeded)
    }

    /// A file whose size is not that of its blob has been converted, whatever the settings say today.
    async fn check_sizes(&self, borrowing: &Git, entries: Vec<Entry>) -> Result<Vec<Entry>, Error> {
        let input: String = entries.iter().flat_map(|it| [&it.blob, "\n"]).collect();
        let args = ["cat-file", "--buffer", "--batch-check=%(objecttype) %(objectsize)"];
        let root = self.workspace.root.clone();
        let measure = blocking(move || {
            let size = |it: &Entry| root.join(&it.path).symlink_metadata().ok().map(|it| it.len());
            let (count, mut entries) = (entries.len(), entries);
            let sizes =
                in_parts(&mut entries, count, |part| part.iter().map(size).collect::<Vec<_>>());
            (entries, sizes)
        });
        let (objects, (mut entries, sizes)) =
            tokio::join!(borrowing.feed(&args, input.as_bytes()), measure);
        let objects = objects?.line();
        let mut blobs = objects.lines().map(|it| it.strip_prefix("blob ")?.parse::<u64>().ok());
        let mut total = 0;
        for (entry, file) in entries.iter_mut().zip(sizes.into_iter().flatten()) {
            // An empty blob may stand for a file that is only meant to be added.
            let blob = blobs.next().flatten().filter(|it| (1..=MAX_FILE_BYTES).contains(it));
            entry.is_usable &= blob.is_some() && (file.is_none() || file == blob);
            total += blob.filter(|_| entry.is_usable).unwrap_or_default();
        }
        if total > MAX_NEW_BYTES { Err(Error::Unseeded) } else { Ok(entries) }
    }

    /// Their content is checked against their ids only when it is restored, which saves reading it all.
    async fn copy_blobs(&self, borrowing: &Git, entries: &[Entry]) -> Result<(), Error> {
        let input: String = entries.iter().flat_map(|it| [&it.blob, "\n"]).collect();
        let base = self.path.join("objects/pack/pack");
        let how = [
            "pack-objects",
            "-q",
            "--non-empty",
            "--honor-pack-keep",
            "--window=0",
            "--delta-base-offset",
        ];
        let args: Vec<_> = how.iter().map(Path::new).chain([base.as_path()]).collect();
        let names = borrowing.feed(&args, input.as_bytes()).await?.line();
        names.lines().try_for_each(|name| {
            replace_file(&base.with_file_name(format!("pack-{name}.keep")), "")
        })
    }

    /// Writing each tree anew would cost more than all the rest. `index-pack` gives each its true id.
    async fn copy_trees(&self, borrowing: &Git) -> Result<(), Error> {
        let head = self.refs().await.and_then(|it| it.head).ok_or(Error::Unseeded)?;
        let args = ["pack-objects", "-q", "--revs", "--stdout", "--filter=blob:none", "--window=0"];
        let pack = borrowing.feed(&args, format!("{head}^{{tree}}\n").as_bytes()).await?;
        self.git.feed(&["index-pack", "--stdin"], &pack.0).await.map(drop)
    }

    /// Takes a hard link to the largest pack that another checkout of the repository was seeded with.
    fn link_shared_pack(&self, common: &Path) {
        let repos = self.path.parent().into_iter().flat_map(paths_in);
        let related = repos.filter(|it| it.join(ORIGIN).read_link().is_ok_and(|it| it == common));
        let seeds =
            related.flat_map(|it| paths_in(&it.join("objects/pack"))).filter(|it| is_seed(it));
        let size = |keep: &PathBuf| keep.with_extension("pack").metadata().map(|it| it.len()).ok();
        if let Some(keep) = seeds.max_by_key(size) {
            let _ = link_pack(&keep, &self.path.join("objects/pack"));
        }
    }
}

/// Whether this is the file that marks a pack as a seed.
pub fn is_seed(file: &Path) -> bool {
    file.extension().is_some_and(|it| it == "keep")
}

/// Git sees a pack once it has an index.
pub fn link_pack(keep: &Path, folder: &Path) -> io::Result<()> {
    ["pack", "idx", "keep"].into_iter().try_for_each(|kind| {
        let file = keep.with_extension(kind);
        fs::hard_link(&file, folder.join(file.file_name().unwrap_or_default()))
    })
}

/// The copy keeps the time, by which git knows the entries that it must not rely on.
fn copy_index(index: &Path, copy: &Path) -> io::Result<()> {
    // A pipe in its place must not hold us.
    let flags = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    let mut source = File::options().read(true).custom_flags(flags).open(index)?;
    let about = source.metadata()?;
    let mut copy = File::create(copy)?;
    io::copy(&mut io::Read::take(&mut source, about.len().min(MAX_FILE_BYTES)), &mut copy)?;
    copy.set_modified(about.modified()?)
}

/// An index also caches trees, and those must say the same as its entries.
fn check_tree(listed: &Output, entries: &[Entry]) -> Result<(), Error> {
    let fits = |(record, entry): (&[u8], &Entry)| {
        split_entry(record).is_some_and(|(fields, path)| {
            fields == [&entry.mode, "blob", &entry.blob]
                && path.as_os_str() == entry.path.as_os_str()
        })
    };
    let is_same =
        listed.records().count() == entries.len() && listed.records().zip(entries).all(fits);
    if is_same { Ok(()) } else { Err(Error::Unseeded) }
}

/// The fields before the tab, and the path after it.
pub fn split_entry(record: &[u8]) -> Option<(Vec<&str>, PathBuf)> {
    let mut parts = record.splitn(2, |byte| *byte == b'\t');
    Some((str::from_utf8(parts.next()?).ok()?.split(' ').collect(), path_of(parts.next()?)))
}
