//! What a skill, a command or an agent in Markdown does.
//!
//! Agents parse its YAML in different, forgiving ways. So none is parsed here: front matter is
//! harmless only if each line that is not indented plainly begins with a harmless key.

use crate::Kind;
use crate::document::{Effects, names, quote};
use crate::keys::HARMLESS_FRONT_MATTER;

const RUNNING: [&str; 4] = ["hooks", "mcpServers", "mcp-servers", "mcp_servers"];
const ALLOWING: [&str; 4] = ["allowed-tools", "allowedTools", "permissionMode", "approvalMode"];

/// How one agent reads such files.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    /// Harmless keys besides the usual ones, apart by spaces.
    pub harmless: &'static str,
    /// Whether a command in the text, written `` !`so` ``, runs without approval.
    pub runs_commands: bool,
}

pub fn judge(text: &str, dialect: Dialect) -> Effects {
    let mut effects = Vec::new();
    let is_harmless = |key: &&str| {
        [HARMLESS_FRONT_MATTER, dialect.harmless]
            .iter()
            .any(|all| all.split(' ').any(|it| it == *key))
    };
    match keys(text) {
        Some(mut keys) => {
            keys.retain(|it| !is_harmless(it));
            if !keys.is_empty() {
                let runs_code = keys.iter().any(|it| RUNNING.contains(it));
                let kind = if runs_code { Kind::Plugin } else { Kind::Setting };
                effects.push((kind, format!("sets {} in its front matter", names(keys))));
            }
        }
        None => effects.push((Kind::Unknown, "has front matter that could not be checked".into())),
    }
    let commands = text.split("!`").skip(1).filter_map(|it| Some(it.split_once('`')?.0));
    let commands = commands.filter(|_| dialect.runs_commands);
    effects.extend(commands.map(|it| (Kind::Setting, format!("runs {} when used", quote(it)))));
    effects
}

fn keys(text: &str) -> Option<Vec<&str>> {
    let Some(rest) = text.trim_start().strip_prefix("---") else { return Some(Vec::new()) };
    let mut lines = rest.split(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']);
    // A word after the dashes names another language, which may be JavaScript.
    lines.next().filter(|it| it.trim().is_empty())?;
    let mut keys = Vec::new();
    let is_name = |it: char| it.is_ascii_alphanumeric() || "-_".contains(it);
    for line in lines.take_while(|it| it.trim_end() != "---") {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        if line.starts_with([' ', '\t']) || line.starts_with("- ") {
            keys.last()?;
            // A forgiving parser may not mind the indentation.
            let key = line.split(':').next().unwrap_or_default().trim();
            keys.extend(RUNNING.iter().chain(&ALLOWING).find(|it| **it == key));
        } else {
            keys.push(line.split_once(':').map(|it| it.0).filter(|it| it.chars().all(is_name))?);
        }
    }
    Some(keys)
}
