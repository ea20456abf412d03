//! A session's transcript: the entries that are stored, and the pages in which people read them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::excerpt;
use crate::{CommandAnswer, FileChanges, PlanStep, RunId, ToolCall, Verdict};

/// What a transcript is made of.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    User {
        text: String,
        /// Who wrote the prompt.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    Assistant {
        text: String,
    },
    /// What the agent said outside any turn.
    #[serde(rename = "aside")]
    IdleOutput {
        text: String,
    },
    Plan {
        steps: Vec<PlanStep>,
    },
    Tool(Box<ToolCall>),
    Decision {
        tool: String,
        verdict: Verdict,
    },
    /// Why a turn did not complete.
    Problem {
        text: String,
    },
    Note(Note),
}

impl Entry {
    /// The entry as a line of a record that a model reads.
    pub fn retold(&self) -> Option<String> {
        Some(match self {
            Self::User { text, .. } => format!("User: {text}"),
            Self::Assistant { text } | Self::IdleOutput { text } => format!("Agent: {text}"),
            Self::Tool(call) => format!(
                "Tool ({:?}): {}\n{}",
                call.status,
                excerpt(call.label(), 200),
                excerpt(&call.output, 500)
            )
            .trim_end()
            .to_owned(),
            Self::Problem { text } => format!("Problem: {text}"),
            Self::Plan { .. } | Self::Decision { .. } | Self::Note(_) => return None,
        })
    }
}

/// What passes between people and Drover itself, during a turn or between turns. No model is shown it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Note {
    Command {
        /// Who sent the command.
        by: Option<String>,
        text: String,
        answer: CommandAnswer,
    },
    /// A line from Drover itself, such as the record of an undo.
    Notice { text: String },
}

/// An entry of a turn, or something that the agent said between turns.
#[derive(Debug, Clone, PartialEq)]
pub struct TranscriptItem {
    pub run_id: Option<RunId>,
    pub entry: Entry,
}

/// A message's place in its transcript. It never changes, and later messages have greater ones.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Position(pub i64);

impl Position {
    /// No message lies before it.
    pub const START: Self = Self(0);

    /// The first position at which a later message can lie.
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// The unit in which a transcript is counted and paged.
#[derive(Debug, Clone, PartialEq)]
pub struct TranscriptMessage {
    pub position: Position,
    /// The run of the message's turn, or that of its command.
    pub run_id: Option<RunId>,
    pub at: Timestamp,
    pub content: MessageContent,
}

#[derive(Debug, Clone, PartialEq)]
pub enum MessageContent {
    /// A reply that was saved in several entries comes as one.
    Entry(Entry),
    /// It follows the entry of a tool call that has ended.
    ToolResult(Box<ToolCall>),
    /// It follows the last entry of a turn that changed files.
    Changes(FileChanges),
}

/// Where a page begins, and so in which direction it is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PageStart {
    Newest { skipped: u64 },
    Before(Position),
    Oldest,
}

#[derive(Debug, Clone, Copy)]
pub struct PageQuery {
    pub start: PageStart,
    /// The messages before this position are left out.
    pub from: Position,
    pub limit: u32,
    /// The page ends before it would hold more stored bytes than this, but has at least one message.
    pub max_bytes: usize,
    /// A reply is read only until it is longer than this, so a longer one may lack its end.
    pub reply_bytes: usize,
}

impl PageQuery {
    /// Asks for one message in full. Another comes in its place if there is none at `position`.
    pub fn only(position: Position) -> Self {
        let start = PageStart::Oldest;
        Self { start, from: position, limit: 1, max_bytes: usize::MAX, reply_bytes: usize::MAX }
    }
}

#[derive(Debug, Clone, Default)]
pub struct TranscriptPage {
    /// The oldest first.
    pub messages: Vec<TranscriptMessage>,
    /// Whether more messages lie in the direction in which the page was read.
    pub has_more: bool,
    /// How many messages the whole transcript has.
    pub total: u64,
}
