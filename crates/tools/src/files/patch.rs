//! The patch format that OpenAI's models are trained on. A patch applies whole or not at all.

use std::path::Path;
use std::sync::Arc;

use drover_config::expand_home;
use drover_domain::text::excerpt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{Change, plan};
use super::hunks::apply_hunks;
use crate::{Plan, ToolError, TurnTools};

pub const DESCRIPTION: &str = "Change several files at once. Between `*** Begin Patch` and `*** End Patch`: `*** Add File: p` with +lines, \
    `*** Delete File: p`, or `*** Update File: p` (then perhaps `*** Move to: q`) with `@@` hunks of lines that begin with a space, - or +.";

#[derive(Deserialize, JsonSchema)]
pub struct Params {
    input: String,
}

pub async fn apply(
    Params { input }: Params,
    turn_tools: Arc<TurnTools>,
) -> Result<Plan, ToolError> {
    let workspace = &turn_tools.toolbox.workspace;
    let lines = input.trim().lines().collect::<Vec<_>>();
    let ["*** Begin Patch", body @ .., "*** End Patch"] = lines.as_slice() else {
        return Err("A patch begins with `*** Begin Patch` and ends with `*** End Patch`.".into());
    };
    let is_header = |line: &str| line.starts_with("*** ") && line.contains(" File: ");
    let mut changes: Vec<Change> = Vec::new();
    for section in body.chunk_by(|_, next| !is_header(next)) {
        let Some((header, mut rest)) =
            section.split_first().filter(|_| section.iter().any(|line| !line.is_empty()))
        else {
            continue;
        };
        let (action, name) = header
            .split_once(" File: ")
            .ok_or_else(|| format!("{:?} is no file's header.", excerpt(header, 80)))?;
        let mut change = Change::of(&turn_tools, name.trim()).await?;
        match action {
            "*** Add" if change.exists() => {
                return Err(format!("{name} exists already. Update it instead.").into());
            }
            "*** Add" => {
                let lines = rest.iter().map(|line| {
                    line.strip_prefix('+')
                        .or(line.is_empty().then_some(""))
                        .map(|line| format!("{line}\n"))
                });
                change.new = Some(
                    lines.collect::<Option<_>>().ok_or("Each line of a new file begins with +.")?,
                );
            }
            "*** Delete" if change.exists() => {}
            "*** Delete" => return Err(format!("{name} does not exist.").into()),
            "*** Update" => {
                let moved = rest
                    .split_first()
                    .and_then(|(line, others)| Some((line.strip_prefix("*** Move to: ")?, others)));
                rest = moved.map_or(rest, |(_, others)| others);
                change.new = Some(
                    apply_hunks(change.text()?, rest)
                        .map_err(|problem| format!("Nothing was changed. In {name}, {problem}"))?,
                );
                if let Some((target, _)) = moved {
                    let mut copy = Change::of(&turn_tools, target.trim()).await?;
                    if copy.exists() {
                        return Err(format!("{target} exists already. Delete it first.").into());
                    }
                    copy.new = change.new.take();
                    copy.mode.clone_from(&change.mode);
                    changes.push(copy);
                }
            }
            _ => {
                return Err(format!(
                    "{:?} is none of Add, Update and Delete.",
                    excerpt(header, 80)
                )
                .into());
            }
        }
        if change.new.is_none()
            && workspace.root().join(expand_home(Path::new(name.trim()))).is_symlink()
        {
            return Err(format!(
                "{name} is a link, and this would remove the file behind it. Use a command."
            )
            .into());
        }
        changes.push(change);
    }
    let is_twice = |(index, change): (usize, &Change)| {
        changes.iter().take(index).any(|earlier| earlier.path == change.path)
    };
    if changes.is_empty() || changes.iter().enumerate().any(is_twice) {
        return Err("A patch names at least one file, and each only once.".into());
    }
    plan(&turn_tools, "Patch", changes)
}
