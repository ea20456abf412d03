use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Approval, ApprovalId, Endpoint, Questions, Verdict};

/// An event's number in its run's log. The first event has 1.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct EventSeq(pub u64);

impl EventSeq {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// Something that happens while a turn runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum TurnEvent {
    /// The next piece of the reply. Pieces join with nothing between them.
    Text {
        text: String,
    },
    Thought {
        text: String,
    },
    /// The whole plan as it now stands.
    Plan {
        steps: Vec<PlanStep>,
    },
    /// All that is known of a tool call so far; it replaces earlier events with its id.
    Tool(Box<ToolCall>),
    /// How full the model's context is, in tokens.
    Usage {
        used: u64,
        size: u64,
    },
    Notice(Notice),
    /// A message has joined the turn.
    #[serde(rename = "user")]
    Joined {
        text: String,
        sender_label: Option<String>,
    },
    ApprovalRequested(Box<Approval>),
    ApprovalSettled {
        id: ApprovalId,
        verdict: Verdict,
    },
    QuestionAsked(Box<Questions>),
    QuestionSettled {
        id: ApprovalId,
    },
}

/// A word to the user that is not part of the reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    pub severity: Severity,
    pub text: String,
    /// Whether a front end should put a Stop button beside it.
    #[serde(default, rename = "offersStop", skip_serializing_if = "std::ops::Not::not")]
    pub offers_stop: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Shown only to someone who is watching progress.
    Detail,
    Info,
    Warning,
}

impl Notice {
    pub fn detail(text: impl Into<String>) -> Self {
        Self { severity: Severity::Detail, ..Self::info(text) }
    }

    pub fn info(text: impl Into<String>) -> Self {
        Self { severity: Severity::Info, text: text.into(), offers_stop: false }
    }

    pub fn warning(text: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::info(text) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PlanStep {
    pub text: String,
    pub status: StepStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Pending,
    InProgress,
    Completed,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ToolCall {
    pub id: String,
    pub title: String,
    pub kind: ToolKind,
    pub status: ToolStatus,
    /// The files that the agent says the call touches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diffs: Vec<FileDiff>,
    /// The arguments, in the agent's own shape.
    #[serde(skip_serializing_if = "serde_json::Value::is_null")]
    pub input: serde_json::Value,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub output: String,
    /// That of its command, if the agent has said it.
    #[serde(rename = "exitCode", skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
    /// Some of what it does was too large to keep, so nothing can be concluded from the rest.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_incomplete: bool,
}

impl ToolCall {
    /// The arguments in which agents give a command line.
    pub const COMMAND_KEYS: [&str; 2] = ["command", "cmd"];

    /// Every file that the call names, once each.
    pub fn files(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        let in_diffs = self.diffs.iter().map(|diff| &diff.path);
        self.paths
            .iter()
            .chain(in_diffs)
            .map(String::as_str)
            .filter(|it| seen.insert(*it))
            .collect()
    }

    /// The arguments besides the command itself.
    pub fn other_arguments(&self) -> impl Iterator<Item = (&String, &serde_json::Value)> {
        let arguments = self.input.as_object().into_iter().flatten();
        arguments.filter(|(name, _)| !Self::COMMAND_KEYS.contains(&name.as_str()))
    }

    /// The same, without those that a model words anew each time and that change nothing.
    pub fn effective_arguments(&self) -> impl Iterator<Item = (&String, &serde_json::Value)> {
        const PROSE: [&str; 4] = ["description", "justification", "call_id", "turn_id"];
        self.other_arguments().filter(|(name, _)| !PROSE.contains(&name.as_str()))
    }

    /// The Markdown of a plan that the agent asks to carry out.
    pub fn plan(&self) -> Option<&str> {
        let is_bare =
            self.kind == ToolKind::SwitchMode && self.command.is_none() && self.diffs.is_empty();
        self.input.get("plan")?.as_str().filter(|it| is_bare && !it.is_empty())
    }

    pub fn for_host(id: String, host: &Endpoint) -> Self {
        let (title, input) = (format!("Reach {host}"), serde_json::json!({ "host": host }));
        Self { id, title, input, kind: ToolKind::Host, ..Self::default() }
    }

    /// The host that a sandbox asks about.
    pub fn host(&self) -> Option<Endpoint> {
        self.input.get("host")?.as_str().filter(|_| self.kind == ToolKind::Host)?.parse().ok()
    }

    /// The words that best tell a person what the call does.
    pub fn label(&self) -> &str {
        match &self.command {
            Some(command) => command,
            None if self.title.is_empty() => "a tool call",
            None => &self.title,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    Read,
    Search,
    Edit,
    Delete,
    Move,
    Execute,
    Fetch,
    Think,
    /// As when an agent asks to leave its mode for planning.
    SwitchMode,
    /// Drover's own question whether a folder's settings may take effect. No agent's call has this kind.
    Trust,
    /// Drover's own question whether work may go past a budget. No agent's call has this kind.
    Budget,
    /// A sandbox's question whether a host may be reached, which is the `host` of the input. No
    /// agent's call has this kind.
    Host,
    #[default]
    Other,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolStatus {
    #[default]
    Pending,
    Running,
    Completed,
    Failed,
    /// The turn ended and the agent never said how the call did.
    Abandoned,
}

impl ToolKind {
    /// Whether Drover asks this before a turn. Its title and description then say all.
    pub fn precedes_turn(self) -> bool {
        matches!(self, Self::Trust | Self::Budget)
    }
}

impl ToolStatus {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileDiff {
    pub path: String,
    /// `None` for a new file.
    pub old: Option<String>,
    pub new: String,
}
