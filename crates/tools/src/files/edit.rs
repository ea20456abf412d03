use std::sync::Arc;

use drover_domain::text::excerpt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{Change, plan};
use crate::{Plan, ToolError, TurnTools};

const BOM: char = '\u{feff}';

#[derive(Deserialize, JsonSchema)]
pub struct WriteParams {
    path: String,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct EditParams {
    path: String,
    edits: Vec<Edit>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Edit {
    old_text: String,
    new_text: String,
}

pub async fn write(
    WriteParams { path, content }: WriteParams,
    turn_tools: Arc<TurnTools>,
) -> Result<Plan, ToolError> {
    let mut change = Change::of(&turn_tools, &path).await?;
    let old = change.text().unwrap_or_default();
    let content = if has_crlf(old) { with_crlf(&content) } else { content };
    change.new = Some(if old.starts_with(BOM) && !content.starts_with(BOM) {
        format!("{BOM}{content}")
    } else {
        content
    });
    plan(&turn_tools, "Write", vec![change])
}

pub async fn edit(
    EditParams { path, edits }: EditParams,
    turn_tools: Arc<TurnTools>,
) -> Result<Plan, ToolError> {
    let mut change = Change::of(&turn_tools, &path).await?;
    change.new = Some(
        edited(change.text()?, &edits)
            .map_err(|problem| format!("{path} was not changed: {problem}"))?,
    );
    plan(&turn_tools, "Edit", vec![change])
}

fn has_crlf(text: &str) -> bool {
    text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'))
}

/// Models write bare line feeds, whatever the file has.
fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

fn edited(text: &str, edits: &[Edit]) -> Result<String, String> {
    let mut places = Vec::new();
    for Edit { old_text, new_text } in edits {
        let is_converted = has_crlf(text) && text.contains(&with_crlf(old_text));
        let (old, new) = if is_converted {
            (with_crlf(old_text), with_crlf(new_text))
        } else {
            (old_text.clone(), new_text.clone())
        };
        match (text.find(&old), text.rfind(&old)) {
            (Some(start), Some(last)) if start == last => {
                places.push((start..start + old.len(), new));
            }
            (None, _) => {
                return Err(format!(
                    "it does not hold {:?}. Read it again, and copy the text exactly.",
                    excerpt(old_text, 80)
                ));
            }
            _ => {
                return Err(format!(
                    "it holds {:?} more than once. Add the lines around it.",
                    excerpt(old_text, 80)
                ));
            }
        }
    }
    places.sort_by_key(|(range, _)| range.start);
    if places.is_empty()
        || places.array_windows().any(|[(first, _), (second, _)]| first.end > second.start)
    {
        return Err("give at least one edit, and none that overlaps another.".to_owned());
    }
    let mut text = text.to_owned();
    for (range, new) in places.into_iter().rev() {
        text.replace_range(range, &new);
    }
    Ok(text)
}
