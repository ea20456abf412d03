//! The three tools that search, describe and call.

use std::sync::{Arc, LazyLock};

use drover_domain::text::excerpt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Group, Plan, Tool, ToolError, TurnTools};

pub const CALL: &str = "tool_call";
const USUAL_RESULTS: usize = 8;
const MAX_RESULTS: usize = 50;

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    query: Option<String>,
    #[serde(default)]
    queries: Vec<String>,
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    #[serde(alias = "name")]
    pub id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Call {
    #[serde(alias = "name")]
    id: String,
    args: Option<Map<String, Value>>,
}

pub fn tools() -> Vec<Arc<Tool>> {
    static TOOLS: LazyLock<[Arc<Tool>; 3]> =
        LazyLock::new(|| {
            [
                Tool::new(
                    "tool_search",
                    "Find tools by a few words.",
                    Group::Control,
                    |params: Search, turn_tools: Arc<TurnTools>| async move {
                        Ok(Plan::free("Search the tools", async move {
                            Ok(search(&turn_tools, &params))
                        }))
                    },
                ),
                Tool::new(
                    "tool_describe",
                    "Show a tool's parameters.",
                    Group::Control,
                    |Named { id }, turn_tools: Arc<TurnTools>| async move {
                        Ok(Plan::free(format!("Describe {id}"), async move {
                            describe(&turn_tools, &id)
                        }))
                    },
                ),
                // The wrapper unwraps it, and so never runs this.
                Tool::new(
                    CALL,
                    "Call a tool that you have found.",
                    Group::Control,
                    |_: Call, _| async { Err("It cannot call itself.".into()) },
                )
                .alone(),
            ]
            .map(Arc::new)
        });
    TOOLS.to_vec()
}

pub fn unwrap_call(params: Value) -> Result<(String, Value), ToolError> {
    let Call { id, args } =
        serde_json::from_value(params).map_err(|error| format!("Invalid arguments: {error}."))?;
    Ok((id, args.unwrap_or_default().into()))
}

/// A word counts for more the fewer tools have it, and most in a name.
pub fn search(turn_tools: &TurnTools, params: &Search) -> Value {
    let query = params
        .query
        .iter()
        .chain(&params.queries)
        .map(|it| it.to_lowercase())
        .collect::<Vec<_>>()
        .join(" ");
    let texts: Vec<_> = turn_tools
        .catalogue
        .iter()
        .map(|it| (it.name().to_lowercase(), it.schema.description.to_lowercase()))
        .collect();
    let words = query
        .split(|c: char| !c.is_alphanumeric())
        .filter(|it| it.len() > 1)
        .take(MAX_RESULTS)
        .map(|it| it.strip_suffix('s').unwrap_or(it));
    let mut scores = vec![usize::from(query.trim().is_empty()); texts.len()];
    for word in words {
        let hits: Vec<_> = texts
            .iter()
            .map(|(name, about)| {
                3 * usize::from(name.contains(word)) + usize::from(about.contains(word))
            })
            .collect();
        let weight = texts.len() / hits.iter().filter(|hit| **hit > 0).count().max(1);
        scores.iter_mut().zip(hits).for_each(|(score, hit)| *score += hit * weight);
    }
    let mut found: Vec<_> =
        scores.into_iter().zip(&turn_tools.catalogue).filter(|(score, _)| *score > 0).collect();
    found.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    found.truncate(params.limit.unwrap_or(USUAL_RESULTS).min(MAX_RESULTS));
    found
        .into_iter()
        .map(|(_, tool)| json!({ "id": tool.name(), "description": summary(tool) }))
        .collect()
}

pub fn describe(turn_tools: &TurnTools, id: &str) -> Result<Value, ToolError> {
    Ok(json!(
        turn_tools
            .find(id)
            .ok_or_else(|| format!("There is no tool {:?}. Search for one.", excerpt(id, 80)))?
            .schema
    ))
}

pub fn summary(tool: &Tool) -> String {
    excerpt(tool.schema.description.lines().next().unwrap_or_default(), 160).into_owned()
}
