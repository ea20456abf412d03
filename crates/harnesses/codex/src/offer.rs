//! Our tools as Codex's dynamic ones. A thread keeps those that it began with, so one that a later
//! turn gains is described in words, and reached through a tool that calls any other.

use std::fmt::Write;

use drover_domain::ToolSchema;
use drover_domain::text::list;
use drover_tools::{Group, TurnTools};
use serde_json::{Value, json};

use crate::setup::ToolAccess;

/// It keeps our names apart from Codex's, and begins each as a hook hears it.
pub const NAMESPACE: &str = "drover";
const ANY_OTHER: &str = "call_added_tool";

pub struct Offer<'a>(Vec<&'a ToolSchema>);

impl<'a> Offer<'a> {
    /// For files and commands, Codex has its own where it may use them.
    pub fn of(turn_tools: &'a TurnTools, access: &ToolAccess) -> Self {
        let is_double = |tool: &ToolSchema| {
            turn_tools
                .meant_by(&tool.name)
                .is_some_and(|it| matches!(it.group, Group::Files | Group::Commands))
        };
        Self(
            turn_tools
                .schemas()
                .iter()
                .filter(|it| *access == ToolAccess::Nothing || !is_double(it))
                .collect(),
        )
    }

    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|it| it.name.clone()).collect()
    }

    pub fn dynamic_tools(&self) -> Value {
        let any_other = ToolSchema {
            name: ANY_OTHER.to_owned(),
            description: "Call a tool that you were told has been added since this thread began."
                .to_owned(),
            parameters: json!({
                "type": "object", "required": ["name"],
                "properties": { "name": { "type": "string" }, "arguments": { "type": "object", "additionalProperties": true } },
            }),
        };
        let function = |ToolSchema { name, description, parameters }: &ToolSchema| json!({ "type": "function", "name": name, "description": description, "inputSchema": parameters });
        let tools: Value = self.0.iter().copied().chain([&any_other]).map(function).collect();
        json!([{ "type": "namespace", "name": NAMESPACE, "description": "The tools of Drover, which runs this session.", "tools": tools }])
    }

    /// What a thread that began with `first` must be told. Empty if nothing has changed.
    pub fn changes(&self, first: &[String]) -> String {
        let mut text = String::new();
        let added: Vec<_> = self.0.iter().filter(|it| !first.contains(&it.name)).collect();
        if !added.is_empty() {
            let _ = write!(
                text,
                "\n\nThese tools have been added; call them through {ANY_OTHER}: {}",
                json!(added)
            );
        }
        let gone = list(first.iter().filter(|name| self.0.iter().all(|it| it.name != **name)));
        if !gone.is_empty() {
            let _ = write!(text, "\n\nThese tools are not available for now: {gone}.");
        }
        text
    }
}

/// The tool that a call means, and its arguments.
pub fn meaning(tool: String, mut arguments: Value) -> (String, Value) {
    match arguments.get("name").and_then(Value::as_str).filter(|_| tool == ANY_OTHER) {
        Some(name) => {
            (name.to_owned(), arguments.get_mut("arguments").map(Value::take).unwrap_or_default())
        }
        None => (tool, arguments),
    }
}
