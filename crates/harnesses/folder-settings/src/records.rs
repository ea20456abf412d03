//! The lists in which agents keep the folders that their user has trusted.

use std::path::{Path, PathBuf};

use drover_domain::Trust;
use drover_process::Environment;
use serde_json::Value;

use crate::{Agent, files, repository, up_to_repository};

/// Claude keeps much else in the same file.
const MAX_BYTES: u64 = 32 << 20;

#[derive(Debug, Clone, Copy)]
pub enum Records {
    None,
    Claude,
    Codex,
    Gemini,
    Qwen,
    Copilot,
}

impl Agent {
    /// The folder of the user's own settings for it, where we know that.
    pub fn home(&self, env: &Environment) -> Option<PathBuf> {
        let (variable, below, usual) = match self.records {
            Records::None => return None,
            Records::Claude => ("CLAUDE_CONFIG_DIR", "", ""),
            Records::Codex => ("CODEX_HOME", "", ".codex"),
            Records::Gemini => ("GEMINI_CLI_HOME", ".gemini", ".gemini"),
            Records::Qwen => ("QWEN_HOME", "", ".qwen"),
            Records::Copilot => ("COPILOT_HOME", "", ".copilot"),
        };
        let moved = env.get(variable).map(|it| Path::new(it).join(below));
        moved
            .or_else(|| Some(Path::new(env.get("HOME")?).join(usual)))
            .filter(|it| it.is_absolute())
    }

    /// What the user said of this very folder, or of one that covers it. A switch that turns the
    /// agent's question off says nothing of any folder.
    pub fn recorded(&self, folder: &Path, env: &Environment) -> Option<Trust> {
        let folder = folder.canonicalize().ok()?;
        let home = self.home(env)?;
        let text = |name: &Path| files::text_up_to(&home.join(name), MAX_BYTES).ok();
        let json = |name: &str| files::parse_json(&text(name.as_ref())?);
        let rules = |variable| {
            let name = env.get(variable).unwrap_or("trustedFolders.json".as_ref());
            longest_rule(&files::parse_json(&text(name.as_ref())?)?, &folder)
        };
        match self.records {
            Records::None => None,
            Records::Claude => {
                let all = json(".claude.json")?;
                let is_trusted =
                    |it| project(&all, it, "hasTrustDialogAccepted") == Some(&true.into());
                up_to_repository(&folder).any(is_trusted).then_some(Trust::Trusted)
            }
            Records::Codex => {
                let all = files::parse_toml(&text("config.toml".as_ref())?)?;
                let mut places = [&*folder].into_iter().chain(repository(&folder));
                let level = places.find_map(|it| project(&all, it, "trust_level"))?;
                Some(if level == "trusted" { Trust::Trusted } else { Trust::Untrusted })
            }
            Records::Gemini => rules("GEMINI_CLI_TRUSTED_FOLDERS_PATH"),
            Records::Qwen => rules("QWEN_CODE_TRUSTED_FOLDERS_PATH"),
            Records::Copilot => {
                let all = json("config.json")?;
                let lists =
                    ["/trustedFolders", "/trusted_folders"].map(|it| files::texts_at(&all, it));
                let covers =
                    |it: &String| real(it.as_ref()).is_some_and(|it| folder.starts_with(it));
                lists.iter().flatten().any(covers).then_some(Trust::Trusted)
            }
        }
    }

    pub fn trusts(&self, folder: &Path, env: &Environment) -> bool {
        self.recorded(folder, env) == Some(Trust::Trusted)
    }
}

fn project<'a>(all: &'a Value, folder: &Path, key: &str) -> Option<&'a Value> {
    all.get("projects")?.get(folder.to_str()?)?.get(key)
}

fn longest_rule(rules: &Value, folder: &Path) -> Option<Trust> {
    let covering = rules.as_object()?.iter().filter_map(|(path, level)| {
        let length = path.len();
        let path = Path::new(path);
        let (covered, trust) = match level.as_str()? {
            "TRUST_FOLDER" => (path, Trust::Trusted),
            "TRUST_PARENT" => (path.parent()?, Trust::Trusted),
            _ => (path, Trust::Untrusted),
        };
        let covered = real(covered).filter(|it| folder.starts_with(it))?;
        Some(((covered.components().count(), trust == Trust::Untrusted, length), trust))
    });
    covering.max_by_key(|it| it.0).map(|it| it.1)
}

fn real(path: &Path) -> Option<PathBuf> {
    path.is_absolute().then(|| path.canonicalize().ok())?
}
