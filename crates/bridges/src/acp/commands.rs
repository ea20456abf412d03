//! The gateway's slash commands, which an editor may refuse to send unless it is told of them.

use drover_domain::Failure;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Gateway;

#[derive(Deserialize)]
struct List {
    commands: Vec<Command>,
}

#[derive(Deserialize)]
struct Command {
    name: String,
    arguments: String,
    summary: String,
}

impl Command {
    /// Its first word, and any second.
    fn words(&self) -> (&str, &str) {
        let name = self.name.trim_start_matches('/');
        name.split_once(' ').unwrap_or((name, ""))
    }
}

/// In ACP a command is one word, so those that share their first become one.
pub async fn available(gateway: &Gateway) -> Result<Value, Failure> {
    let List { commands } = gateway.call("commands.list", Value::Null).await?;
    let entry = |family: &[Command]| {
        let (name, _) = family.first()?.words();
        let (description, hint) = if let [only] = family {
            (only.summary.clone(), only.arguments.clone())
        } else {
            let verbs: Vec<_> = family.iter().map(|it| it.words().1).collect();
            (format!("See /{name} help"), verbs.join("|"))
        };
        let input = (!hint.is_empty()).then(|| json!({ "hint": hint }));
        Some(json!({ "name": name, "description": description, "input": input }))
    };
    let entries: Value =
        commands.chunk_by(|a, b| a.words().0 == b.words().0).filter_map(entry).collect();
    Ok(json!({ "sessionUpdate": "available_commands_update", "availableCommands": entries }))
}
