//! The patch format that OpenAI's models are trained on. A patch applies whole or not at all.

use std::path::Path;
use std::sync::Arc;

use drover_config::expand_home;
use drover_domain::text::excerpt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{Change, plan};
use crate::{Kit, Plan, ToolError};

pub const DESCRIPTION: &str = "Change several files at once. Between `*** Begin Patch` and `*** End Patch`: `*** Add File: p` with +lines, \
    `*** Delete File: p`, or `*** Update File: p` (then perhaps `*** Move to: q`) with `@@` hunks of lines that begin with a space, - or +.";

#[derive(Deserialize, JsonSchema)]
pub struct Params {
    input: String,
}

pub async fn apply(Params { input }: Params, kit: Arc<Kit>) -> Result<Plan, ToolError> {
    let (workspace, lines) = (&kit.toolbox.workspace, input.trim().lines().collect::<Vec<_>>());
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
        let mut change = Change::of(&kit, name.trim()).await?;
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
                    updated(change.text()?, rest)
                        .map_err(|problem| format!("Nothing was changed. In {name}, {problem}"))?,
                );
                if let Some((target, _)) = moved {
                    let mut copy = Change::of(&kit, target.trim()).await?;
                    if copy.exists() {
                        return Err(format!("{target} exists already. Delete it first.").into());
                    }
                    (copy.new, copy.mode) = (change.new.take(), change.mode.clone());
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
    plan(&kit, "Patch", changes)
}

/// Lines that the patch only quotes keep their own bytes.
fn updated(text: &str, patch: &[&str]) -> Result<String, String> {
    let (mark, text) = text.strip_prefix('\u{feff}').map_or(("", text), |rest| ("\u{feff}", rest));
    let ending = if text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) {
        "\r\n"
    } else {
        "\n"
    };
    let is_open = !text.is_empty() && !text.ends_with('\n');
    let closed = format!("{text}{}", if is_open { ending } else { "" });
    let lines: Vec<_> = closed.split_inclusive('\n').collect();
    let (mut result, mut done, mut from) = (mark.to_owned(), 0, 0);
    for hunk in patch.chunk_by(|_, next| !next.starts_with("@@")) {
        let anchor = hunk.first().and_then(|line| line.strip_prefix("@@"));
        let body = hunk.get(usize::from(anchor.is_some())..).unwrap_or_default();
        let anchor = anchor.map(str::trim).filter(|it| !it.is_empty() && !it.ends_with("@@"));
        let (body, at_end) =
            body.strip_suffix(&["*** End of File"]).map_or((body, false), |body| (body, true));
        let body: Vec<_> =
            body.iter().map(|line| line.split_at_checked(1).unwrap_or((" ", line))).collect();
        if let Some((sign, line)) = body.iter().find(|(sign, _)| ![" ", "-", "+"].contains(sign)) {
            return Err(format!(
                "the line {:?} begins with no space, - or +.",
                excerpt(&format!("{sign}{line}"), 80)
            ));
        }
        let missing = |line: &str| {
            format!(
                "there is no {:?}, or not in this order. Read the file again.",
                excerpt(line, 80)
            )
        };
        if let Some(anchor) = anchor {
            from = find(&lines, &[anchor], from, false).ok_or_else(|| missing(anchor))?;
        }
        let old: Vec<_> =
            body.iter().filter(|(sign, _)| *sign != "+").map(|(_, line)| *line).collect();
        let start = match old.first() {
            _ if body.is_empty() => continue,
            None => anchor.map_or(lines.len(), |_| from + 1),
            Some(first) => find(&lines, &old, from, at_end).ok_or_else(|| missing(first))?,
        };
        result.extend(lines.get(done..start).unwrap_or_default().iter().copied());
        done = start;
        for (sign, line) in body {
            match sign {
                "+" => result.extend([line, ending]),
                " " => result.extend(lines.get(done).copied()),
                _ => {}
            }
            done += usize::from(sign != "+");
        }
        from = done;
    }
    result.extend(lines.get(done..).unwrap_or_default().iter().copied());
    Ok(result.strip_suffix(ending).filter(|_| is_open).unwrap_or(&result).to_owned())
}

/// An exact match comes before one that differs in its spaces.
fn find(lines: &[&str], wanted: &[&str], from: usize, at_end: bool) -> Option<usize> {
    let first = if at_end { lines.len().checked_sub(wanted.len())?.max(from) } else { from };
    let trims: [fn(&str) -> &str; 3] =
        [|line| line.trim_end_matches(['\r', '\n']), str::trim_end, str::trim];
    trims.into_iter().find_map(|trim| {
        let mut windows = lines.get(first..)?.windows(wanted.len());
        Some(
            first
                + windows.position(|window| {
                    window.iter().zip(wanted).all(|(own, other)| trim(own) == trim(other))
                })?,
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hunks_apply_in_order_and_the_rest_keeps_its_bytes() {
        for (text, patch, expected) in [
            ("a\nb\nc\n", "@@\n a\n-b\n+B", "a\nB\nc\n"),
            ("\u{feff}a\r\nb  \r\nc", "-a\n+A\n b\n+x", "\u{feff}A\r\nb  \r\nx\r\nc"),
            ("f\nx\ng\nx\n", "@@ g\n-x\n+y", "f\nx\ng\ny\n"),
            ("x\ny\nx\n", "@@\n-x\n+z\n*** End of File", "x\ny\nz\n"),
            ("x\n\nx\n", "@@\n-x\n+1\n\n@@\n-x\n+2", "1\n\n2\n"),
            ("a\nb\n", "@@ a\n+日本\n@@\n+end", "a\n日本\nb\nend\n"),
        ] {
            assert_eq!(
                updated(text, &patch.lines().collect::<Vec<_>>()).as_deref(),
                Ok(expected),
                "{patch}"
            );
        }
        for patch in ["-z", "@@\n-b\n@@\n-a", "日本", "?a"] {
            assert!(updated("a\nb\n", &patch.lines().collect::<Vec<_>>()).is_err(), "{patch}");
        }
    }
}
