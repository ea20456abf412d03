//! The repositories below a root.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

const MAX_DEPTH: u8 = 3;
/// A root may be a whole home. The nearest entries are looked at first.
const MAX_ENTRIES: usize = 10_000;

/// A link may be a repository, but is never searched, so no loop matters. Nor does a folder that cannot be read.
pub fn repositories(root: &Path) -> Vec<PathBuf> {
    let is_repository = |folder: &Path| folder.join(".git").exists();
    let mut found = Vec::from_iter(is_repository(root).then(|| root.to_owned()));
    let mut folders = VecDeque::from([(root.to_owned(), 1)]);
    let mut left = MAX_ENTRIES;
    while left > 0
        && let Some((folder, depth)) = folders.pop_front()
    {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(left) {
            left -= 1;
            let name = entry.file_name();
            let Ok(kind) = entry.file_type() else { continue };
            if kind.is_file() || name.as_encoded_bytes().starts_with(b".") || name == "node_modules"
            {
                continue;
            }
            if is_repository(&entry.path()) {
                found.push(entry.path());
            } else if kind.is_dir() && depth < MAX_DEPTH {
                folders.push_back((entry.path(), depth + 1));
            }
        }
    }
    found
}
