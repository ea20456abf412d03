//! The folders that a half-typed path may mean.

use std::path::Path;

use drover_config::expand_home;

const MAX_READ: usize = 10_000;
const MAX_OFFERED: usize = 50;

/// Each is spelled as `typed` begins. Case is ignored, and a hidden folder needs its dot.
pub fn complete(typed: &str) -> Vec<String> {
    let (parent, start) = typed.rsplit_once('/').unwrap_or((typed, ""));
    let folder = expand_home(Path::new(&format!("{parent}/")));
    let entries = folder.read_dir().ok().filter(|_| typed.starts_with(['/', '~']));
    let start = start.to_lowercase();
    let mut paths: Vec<_> = (entries.into_iter().flatten().take(MAX_READ))
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .filter(|name| name.to_lowercase().starts_with(&start))
        .filter(|name| !(start.is_empty() && name.starts_with('.')) && folder.join(name).is_dir())
        .map(|name| format!("{parent}/{name}"))
        .collect();
    paths.sort();
    paths.truncate(MAX_OFFERED);
    paths
}
