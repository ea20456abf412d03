//! The gateway's slash commands, which an editor may refuse to send unless it is told of them.

use drover_domain::Failure;
use drover_protocol::methods::CommandsList;
use drover_protocol::{CommandRow, CommandsListParams};
use serde_json::{Value, json};

use crate::Gateway;

/// A command's first word, and any second.
fn words(command: &CommandRow) -> (&str, &str) {
    let name = command.name.trim_start_matches('/');
    name.split_once(' ').unwrap_or((name, ""))
}

/// In ACP a command is one word, so those that share their first become one.
pub async fn available(gateway: &Gateway) -> Result<Value, Failure> {
    let commands = gateway.call::<CommandsList>(&CommandsListParams::default()).await?.commands;
    let entry = |family: &[CommandRow]| {
        let (name, _) = words(family.first()?);
        let (description, hint) = if let [only] = family {
            (only.summary.clone(), only.arguments.clone())
        } else {
            let verbs: Vec<_> = family.iter().map(|it| words(it).1).collect();
            (format!("See /{name} help"), verbs.join("|"))
        };
        let input = (!hint.is_empty()).then(|| json!({ "hint": hint }));
        Some(json!({ "name": name, "description": description, "input": input }))
    };
    let entries: Value =
        commands.chunk_by(|a, b| words(a).0 == words(b).0).filter_map(entry).collect();
    Ok(json!({ "sessionUpdate": "available_commands_update", "availableCommands": entries }))
}
