//! A relative path would count from another folder once the config has moved.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::secrets::{references, variables};
use crate::{KeyPath, expand_home};

/// Makes each absolute. Returns what was done, or why it could not be.
pub fn anchor(value: &mut Value, folder: &Path) -> Vec<(KeyPath, Result<String, &'static str>)> {
    let mut done = Vec::new();
    references::walk(value, &KeyPath::default(), &mut |key, value| {
        let Some(written) = value.as_str().map(str::trim).filter(|it| !it.is_empty()) else {
            return;
        };
        let expanded = variables::expand(written, variables::lookup);
        let path = expand_home(expanded.as_ref());
        let is_script = || key.names().contains(&"hooksConfig") && folder.join(&path).is_file();
        // An unset variable at the start most likely stands for a folder.
        if path.is_absolute() || expanded.starts_with("${") || !(is_path(key) || is_script()) {
            return;
        }
        let (base, other) = choose_base(&path, folder);
        let Some(base) = base.to_str() else {
            return done.push((key.clone(), Err("counts from a folder whose name is not UTF-8")));
        };
        let absolute = format!("{}/{}", variables::escape(base), written.trim_start_matches("./"));
        let doubt =
            other.map(|it| format!(" (there is also {}; check which is meant)", it.display()));
        done.push((key.clone(), Ok(absolute.clone() + &doubt.unwrap_or_default())));
        *value = absolute.into();
    });
    done
}

fn is_path(key: &KeyPath) -> bool {
    matches!(
        key.names()[..],
        ["agents", "defaults", "workspace"]
            | ["agents", _, _, "workspace" | "cwd"]
            | ["agents" | "bindings", .., "acp", "cwd"]
            | ["acp", "cwd"]
            | ["acp" | "plugins", .., "sandbox", "writable", _]
            | ["channels", .., "tokenFile"]
            | ["secrets", "providers", _, "path"]
            | ["plugins", "load", "paths", _]
            | [
                "plugins",
                "entries",
                "acpx" | "copilot",
                "config",
                "cwd" | "cliPath" | "copilotHome"
            ]
    )
}

/// OpenClaw counts from where its gateway runs, which for a service is the config's folder or the home
/// folder. What is there decides. Also returns the other reading, if that exists too.
fn choose_base(path: &Path, folder: &Path) -> (PathBuf, Option<PathBuf>) {
    match std::env::home_dir().filter(|home| home != folder && home.join(path).exists()) {
        Some(home) if !folder.join(path).exists() => (home, None),
        home => (folder.to_owned(), home.map(|home| home.join(path))),
    }
}
