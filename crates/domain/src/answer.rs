//! What Drover itself answers to a command.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::escape;

/// Each front end draws the blocks and actions in its own way. One that has only text displays it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CommandAnswer {
    pub blocks: Vec<AnswerBlock>,
    /// The blocks name these commands in words too, so a front end may leave them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<AnswerAction>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum AnswerBlock {
    /// Plain text, which may hold file names and other people's words. It is never markup.
    Text {
        text: String,
    },
    /// Why the command failed.
    Problem {
        text: String,
    },
    /// Text that a model or a plugin wrote.
    Markdown {
        text: String,
    },
    Fields {
        fields: Vec<AnswerField>,
    },
    Diff {
        summary: String,
        patch: String,
    },
    /// What a program has printed.
    Output {
        text: String,
    },
    /// Things to compare. Each row has a cell for each column, and the first names it.
    Table {
        columns: Vec<String>,
        rows: Vec<Vec<String>>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AnswerField {
    pub name: String,
    pub value: String,
}

/// A command that the answer's reader may want to send next.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AnswerAction {
    pub label: String,
    /// The command names its session, so that it means the same wherever it is sent from.
    pub command: String,
    /// A message that the reader may edit first. An edited one follows the command, after `-m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<String>,
}

impl CommandAnswer {
    pub fn with_block(mut self, block: AnswerBlock) -> Self {
        self.blocks.push(block);
        self
    }

    pub fn with_text(self, text: impl Into<String>) -> Self {
        self.with_block(AnswerBlock::Text { text: text.into() })
    }

    /// Gives the last action a message to edit.
    pub fn with_draft(mut self, draft: String) -> Self {
        if let Some(action) = self.actions.last_mut() {
            action.draft = Some(draft);
        }
        self
    }

    pub fn with_action(mut self, label: impl Into<String>, command: String) -> Self {
        self.actions.push(AnswerAction { label: label.into(), command, draft: None });
        self
    }
}

impl From<AnswerBlock> for CommandAnswer {
    fn from(block: AnswerBlock) -> Self {
        Self { blocks: vec![block], actions: Vec::new() }
    }
}

impl From<String> for CommandAnswer {
    fn from(text: String) -> Self {
        AnswerBlock::Text { text }.into()
    }
}

impl AnswerBlock {
    /// Leaves out the fields that have no value.
    pub fn fields<'a>(rows: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Self {
        let field = |(name, value): (&str, Option<String>)| {
            Some(AnswerField { name: name.to_owned(), value: escape::line(&value?).into_owned() })
        };
        Self::Fields { fields: rows.into_iter().filter_map(field).collect() }
    }
}

impl fmt::Display for CommandAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.blocks.iter().flat_map(|block| match block {
            AnswerBlock::Text { text }
            | AnswerBlock::Problem { text }
            | AnswerBlock::Markdown { text }
            | AnswerBlock::Output { text } => vec![text.clone()],
            AnswerBlock::Table { rows, .. } => rows.iter().map(|it| it.join(" · ")).collect(),
            AnswerBlock::Fields { fields } => fields
                .iter()
                .map(|AnswerField { name, value }| format!("{name}: {value}"))
                .collect(),
            AnswerBlock::Diff { summary, patch } => {
                vec![fenced_diff(&format!("{summary}\n\n{patch}"))]
            }
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

/// A Markdown code block, with a fence that nothing in the text can close.
pub fn fenced_diff(text: &str) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}diff\n{}\n{fence}", text.trim_end_matches('\n'))
}
