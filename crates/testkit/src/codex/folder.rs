//! What the stand-in takes from a folder that it trusts, and from the rules in its home.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::text;

fn home() -> PathBuf {
    std::env::var_os("CODEX_HOME").unwrap().into()
}

fn trusted_settings(setup: &Value) -> Option<PathBuf> {
    let cwd = text(&setup["cwd"]);
    let recorded = fs::read_to_string(home().join("config.toml")).unwrap_or_default();
    (setup["config"]["projects"][cwd]["trust_level"] == "trusted"
        || recorded.contains(&format!("[projects.{cwd:?}]\ntrust_level = \"trusted\"")))
    .then(|| Path::new(cwd).join(".codex"))
}

/// The folder's first `SessionStart` hook, which needs a review besides the folder's trust.
pub fn run_start_hook(setup: &Value) {
    let folder = trusted_settings(setup).filter(|_| setup["config"]["bypass_hook_trust"] == true);
    if let Some(hooks) = folder.and_then(|it| fs::read(it.join("hooks.json")).ok()) {
        let hooks: Value = serde_json::from_slice(&hooks).unwrap();
        let command = text(&hooks["hooks"]["SessionStart"][0]["hooks"][0]["command"]);
        std::process::Command::new("/bin/sh").args(["-c", command]).status().unwrap();
    }
}

/// It knows rules of one line, for a command's first word.
pub fn is_allowed_by_rule(setup: &Value, line: &str) -> bool {
    let program = line.split(' ').next().unwrap_or_default();
    let rule = format!("prefix_rule(pattern=[{program:?}], decision=\"allow\")");
    let folders = [home()].into_iter().chain(trusted_settings(setup));
    let mut files = folders.flat_map(|it| it.join("rules").read_dir()).flatten().flatten();
    files.any(|it| fs::read_to_string(it.path()).unwrap().contains(&rule))
}
