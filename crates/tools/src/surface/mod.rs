//! What a model is shown of the catalogue: all of it, or some and the means to reach the rest.
//! Whatever is hidden can still be called by its name, and passes the same wrapper.

mod code;
mod interpreter;
mod search;

use std::fmt::Write;
use std::sync::Arc;

use drover_config::{CodeMode, SearchMode};
use drover_domain::text::{excerpt, list};
use drover_domain::{ToolSchema, json};
use serde_json::{Value, json};

pub use self::code::Scripts;
pub use self::search::{CALL, unwrap_call};
use crate::{Group, ModelFacts, Tool, Toolbox};

/// Past either of these, search turns on by itself.
const MANY_TOOLS: usize = 40;
const MANY_BYTES: usize = 32 << 10;
const LEAN: [&str; 5] = ["read", "ls", "write", "edit", "exec"];
const ALWAYS_NEEDED: [&str; 2] = ["ask_user", "sessions_yield"];
const MAX_DIRECTORY_CHARS: usize = 16_000;
/// Several APIs refuse a schema that has one of these at its top.
const NOT_AT_THE_TOP: [&str; 6] = ["$schema", "anyOf", "oneOf", "allOf", "not", "enum"];

#[derive(Default)]
pub struct Surface {
    pub shown: Vec<ToolSchema>,
    pub guide: String,
    controls: Vec<Arc<Tool>>,
}

impl Surface {
    pub fn of(
        toolbox: &Toolbox,
        catalogue: &[Arc<Tool>],
        model: &ModelFacts,
        is_lean: bool,
    ) -> Self {
        if catalogue.is_empty() || model.compat.supports_tools == Some(false) {
            return Self::default();
        }
        let settings = || toolbox.config().tool_settings(&toolbox.agent);
        let code_mode =
            settings().find_map(|it| it.code_mode).and_then(|it| it.mode_or(CodeMode::Always));
        let is_large = || {
            catalogue.len() > MANY_TOOLS
                || catalogue
                    .iter()
                    .filter(|it| matches!(it.group, Group::Plugin(_)))
                    .map(|it| json::size(&it.schema))
                    .sum::<usize>()
                    > MANY_BYTES
        };
        let search = match settings().find_map(|it| it.tool_search) {
            Some(chosen) => chosen.mode_or(SearchMode::Code),
            None => (is_lean || is_large()).then_some(SearchMode::Tools),
        };
        let is_core = |tool: &Tool| {
            if is_lean {
                LEAN.contains(&tool.name())
            } else {
                matches!(tool.group, Group::Files | Group::Commands)
                    || ALWAYS_NEEDED.contains(&tool.name())
            }
        };
        let (direct, hidden): (Vec<_>, Vec<_>) =
            catalogue.iter().cloned().partition(|tool| search.is_none() || is_core(tool));
        let (direct, controls, guide) = match (code_mode, search) {
            (Some(mode), _) if mode == CodeMode::Always || model.compat.prefers_code_mode() => {
                let names = list(catalogue.iter().map(|tool| tool.name()));
                (
                    Vec::new(),
                    code::code_mode(),
                    format!(
                        "You reach tools from JavaScript, through exec. They are: {}",
                        excerpt(&names, MAX_DIRECTORY_CHARS)
                    ),
                )
            }
            _ if hidden.is_empty() => (direct, Vec::new(), String::new()),
            (_, Some(SearchMode::Code)) => (
                direct,
                code::search_tool(),
                "More tools are found and called with tool_search_code.".to_owned(),
            ),
            (_, Some(SearchMode::Directory)) => (direct, search::tools(), directory(&hidden)),
            _ => (
                direct,
                search::tools(),
                "More tools are found with tool_search, and called with tool_call.".to_owned(),
            ),
        };
        let unsupported = &model.compat.unsupported_tool_schema_keywords;
        let shown = direct.iter().chain(&controls).map(|tool| {
            let mut schema = tool.schema.clone();
            schema.parameters = acceptable(schema.parameters, unsupported);
            schema
        });
        Self { shown: shown.collect(), guide, controls }
    }

    pub fn control(&self, name: &str) -> Option<&Arc<Tool>> {
        self.controls.iter().find(|tool| tool.name() == name)
    }
}

fn directory(hidden: &[Arc<Tool>]) -> String {
    let mut text =
        "These tools are described by tool_describe, and called with tool_call:".to_owned();
    for tool in hidden {
        let _ = write!(text, "\n- {}: {}", tool.name(), search::summary(tool));
    }
    excerpt(&text, MAX_DIRECTORY_CHARS).into_owned()
}

/// One schema that a provider refuses would cost the whole request.
fn acceptable(mut schema: Value, unsupported: &[String]) -> Value {
    strip(&mut schema, unsupported);
    let Value::Object(mut top) = schema else {
        return json!({ "type": "object", "properties": {} });
    };
    let variants: Vec<_> = NOT_AT_THE_TOP.iter().filter_map(|key| top.shift_remove(*key)).collect();
    top.insert("type".to_owned(), json!("object"));
    if let Value::Object(properties) = top.entry("properties").or_insert(json!({})) {
        let theirs = variants
            .iter()
            .filter_map(Value::as_array)
            .flatten()
            .filter_map(|it| it.get("properties")?.as_object());
        for (name, property) in theirs.flatten() {
            properties.entry(name).or_insert_with(|| property.clone());
        }
    }
    top.into()
}

fn strip(schema: &mut Value, keywords: &[String]) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|it| strip(it, keywords)),
        Value::Object(map) => {
            map.retain(|key, _| !keywords.contains(key));
            for (key, value) in map {
                match (key.as_str(), value) {
                    // The keys of these are names, not keywords.
                    ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                        named.values_mut().for_each(|it| strip(it, keywords));
                    }
                    (_, value) => strip(value, keywords),
                }
            }
        }
        _ => {}
    }
}
