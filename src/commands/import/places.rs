//! Where OpenClaw keeps its files, also under the names that it had before.

use std::path::{Path, PathBuf};

use drover_config::expand_home;
use drover_domain::{Failure, FailureKind};

/// The newest first.
pub const NAMES: [&str; 4] = ["openclaw", "clawdbot", "moltbot", "moldbot"];

fn variable(name: &str) -> Option<PathBuf> {
    let value =
        NAMES.iter().find_map(|it| std::env::var(format!("{}_{name}", it.to_uppercase())).ok())?;
    Some(value.trim()).filter(|it| !it.is_empty()).map(|it| expand_home(it.as_ref()))
}

/// The one that OpenClaw would use comes first.
pub fn state_folders() -> Vec<PathBuf> {
    if let Some(named) = variable("STATE_DIR") {
        return vec![named];
    }
    let profile = variable("PROFILE").filter(|it| it != Path::new("default"));
    let suffix = profile.map(|it| format!("-{}", it.display())).unwrap_or_default();
    let home = variable("HOME").unwrap_or_else(|| expand_home("~".as_ref()));
    NAMES.iter().map(|name| home.join(format!(".{name}{suffix}"))).collect()
}

pub fn locate(flag: Option<&Path>) -> Result<PathBuf, Failure> {
    let in_folder = |folder: PathBuf| NAMES.map(|name| folder.join(format!("{name}.json")));
    let files: Vec<_> = match flag.map(expand_home).or_else(|| variable("CONFIG_PATH")) {
        Some(path) if path.is_dir() => in_folder(path).into(),
        Some(file) => vec![file],
        None => state_folders().into_iter().flat_map(in_folder).collect(),
    };
    let found = files.iter().filter_map(|it| std::path::absolute(it).ok()).find(|it| it.exists());
    found.ok_or_else(|| {
        FailureKind::Input.because(format!(
            "There is no {}. Name OpenClaw's config with --from, or start afresh with `drover onboard`.",
            files.first().map_or(Path::new(""), PathBuf::as_path).display()
        ))
    })
}
