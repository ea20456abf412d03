//! The items of a turn, and those that are Codex's own tools as Drover shows a call.

use drover_domain::text::list;
use drover_domain::{FileDiff, ToolCall, ToolKind, ToolStatus};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub struct Item {
    pub id: String,
    status: Option<String>,
    #[serde(flatten)]
    pub body: Body,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Body {
    UserMessage {
        /// Only a steering message has one.
        client_id: Option<String>,
    },
    AgentMessage {
        text: String,
    },
    ContextCompaction {},
    /// One of ours, which the wrapper shows.
    DynamicToolCall {},
    CommandExecution {
        command: String,
        aggregated_output: Option<String>,
        exit_code: Option<i64>,
    },
    FileChange {
        changes: Vec<Change>,
    },
    McpToolCall {
        server: String,
        tool: String,
        arguments: Value,
    },
    WebSearch {
        #[serde(default)]
        query: String,
    },
    ImageView {
        path: String,
    },
    ImageGeneration {
        saved_path: Option<String>,
    },
    Sleep {},
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Change {
    path: String,
    kind: ChangeKind,
    /// The whole text of a file that is added or deleted, and otherwise unified hunks.
    diff: String,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum ChangeKind {
    Add,
    Delete,
    Update { move_path: Option<String> },
}

impl Item {
    pub fn is_steering(&self) -> bool {
        matches!(self.body, Body::UserMessage { client_id: Some(_) })
    }

    /// `None` unless it is a call of one of Codex's own tools.
    pub fn into_call(self, has_ended: bool) -> Option<ToolCall> {
        let titled = |kind, title: String| ToolCall { title, kind, ..ToolCall::default() };
        let call = match self.body {
            Body::CommandExecution { command, aggregated_output, exit_code } => ToolCall {
                output: aggregated_output.unwrap_or_default(),
                exit_code,
                ..run(&command)
            },
            Body::FileChange { changes } => patch(changes),
            Body::McpToolCall { server, tool, arguments } => ToolCall {
                input: arguments,
                ..titled(ToolKind::Other, format!("{server}: {tool}"))
            },
            Body::WebSearch { query } => ToolCall {
                input: json!({ "query": query }),
                ..titled(ToolKind::Fetch, "Search the web".to_owned())
            },
            Body::ImageView { path } => ToolCall {
                paths: vec![path.clone()],
                ..titled(ToolKind::Read, format!("View {path}"))
            },
            Body::ImageGeneration { saved_path } => ToolCall {
                paths: Vec::from_iter(saved_path),
                ..titled(ToolKind::Other, "Make an image".to_owned())
            },
            Body::Sleep {} => titled(ToolKind::Think, "Wait".to_owned()),
            _ => return None,
        };
        let status = match self.status.as_deref() {
            _ if !has_ended => ToolStatus::Running,
            Some("failed" | "declined") => ToolStatus::Failed,
            _ => ToolStatus::Completed,
        };
        Some(ToolCall { id: self.id, status, ..call })
    }
}

pub fn run(command: &str) -> ToolCall {
    let command = script_in(command).unwrap_or_else(|| command.to_owned());
    let title = command.clone();
    ToolCall { title, kind: ToolKind::Execute, command: Some(command), ..ToolCall::default() }
}

/// What the system's shell is given. The model may name any program as its shell, and that must show.
fn script_in(command: &str) -> Option<String> {
    let [shell, flag, script] = <[String; 3]>::try_from(shlex::split(command)?).ok()?;
    let name = shell.strip_prefix("/usr").unwrap_or(&shell).strip_prefix("/bin/")?;
    (["bash", "sh", "zsh"].contains(&name) && ["-c", "-lc"].contains(&flag.as_str()))
        .then_some(script)
}

fn patch(changes: Vec<Change>) -> ToolCall {
    let mut call = ToolCall { kind: ToolKind::Edit, ..ToolCall::default() };
    for Change { path, kind, diff } in changes {
        call.paths.push(path.clone());
        let (old, new) = match kind {
            ChangeKind::Add => (None, diff),
            ChangeKind::Delete => {
                call.kind = ToolKind::Delete;
                (Some(diff), String::new())
            }
            ChangeKind::Update { move_path } => {
                call.paths.extend(move_path);
                (Some(side(&diff, '-')), side(&diff, '+'))
            }
        };
        call.diffs.push(FileDiff { path, old, new });
    }
    ToolCall { title: format!("Change {}", list(&call.paths)), ..call }
}

/// The lines that hunks show of the file before or after them.
fn side(hunks: &str, mark: char) -> String {
    let body = hunks.split_inclusive('\n').skip_while(|line| !line.starts_with("@@"));
    body.filter_map(|line| line.strip_prefix([' ', mark])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_systems_shell_is_left_out_of_a_command() {
        for (sent, shown) in [
            ("/bin/bash -lc 'touch \"a b\"'", "touch \"a b\""),
            ("/usr/bin/zsh -c ls", "ls"),
            ("./bin/bash -lc ls", "./bin/bash -lc ls"),
            ("/bin/../tmp/sh -c ls", "/bin/../tmp/sh -c ls"),
            ("/bin/sh -c ls extra", "/bin/sh -c ls extra"),
        ] {
            assert_eq!(run(sent).command.unwrap(), shown);
        }
    }

    #[test]
    fn a_patch_names_every_file_and_one_that_deletes_is_no_mere_edit() {
        let hunks = "--- a\n+++ b\n@@ -1,2 +1,2 @@\n same\n--- old\n+new\n";
        let item = json!({ "id": "1", "type": "fileChange", "status": "declined", "changes": [
            { "path": "a", "kind": { "type": "update", "move_path": "../b" }, "diff": hunks },
            { "path": "c", "kind": { "type": "delete" }, "diff": "gone\n" },
        ] });
        let call = Item::deserialize(item).unwrap().into_call(true).unwrap();
        assert_eq!((call.kind, call.status), (ToolKind::Delete, ToolStatus::Failed));
        assert_eq!(call.files(), ["a", "../b", "c"]);
        let FileDiff { old, new, .. } = &call.diffs[0];
        assert_eq!((old.as_deref(), new.as_str()), (Some("same\n-- old\n"), "same\nnew\n"));
    }
}
