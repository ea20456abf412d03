//! What goes out to a chat: messages, files and buttons.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{ApprovalId, Decision, Extent, RunId};

/// One message, within its platform's limit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Post {
    pub markup: String,
    /// The same without formatting, for a platform that rejects the markup.
    pub plain: String,
    pub buttons: Vec<Button>,
    /// It should ring no phone.
    pub silent: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Upload {
    pub name: String,
    pub bytes: Vec<u8>,
    /// Plain words that need no escaping, or none.
    pub caption: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Button {
    /// At most [`Button::MAX_LABEL_CHARS`] long.
    pub label: String,
    pub data: String,
}

impl Button {
    pub const MAX_LABEL_CHARS: usize = 36;

    pub fn new(label: &str, action: &Action) -> Self {
        let label = crate::text::excerpt(&crate::escape::line(label), Self::MAX_LABEL_CHARS - 1)
            .into_owned();
        Self { label, data: action.to_string() }
    }
}

/// What a button does. Buttons outlive releases, and their data has 64 bytes at most.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Decide(ApprovalId, Decision),
    Extend(ApprovalId, Extent),
    /// The positions of a question and of one of its options.
    Choose(ApprovalId, usize, usize),
    /// A run that began in a chat, whose id is a UUID. So are those below.
    Stop(RunId),
    Continue(RunId),
    /// Resumes a run when the usage limit that it met resets.
    ContinueAtReset(RunId),
    /// Gives up a run that met a usage limit, and all that waits behind it.
    GiveUp(RunId),
    /// Sends a message that was handed back.
    Resend(RunId),
    /// Sends the command that the answer of this run offers in this position.
    Command(RunId, usize),
    /// Lists the agents that could take over after a usage limit.
    SwitchAgent(RunId),
    Diff(RunId),
    Undo(RunId),
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decide(id, Decision::AllowOnce) => write!(f, "once {id}"),
            Self::Decide(id, Decision::AllowAlways) => write!(f, "always {id}"),
            Self::Decide(id, Decision::Deny) => write!(f, "deny {id}"),
            Self::Extend(id, Extent::Turn) => write!(f, "turn {id}"),
            Self::Extend(id, Extent::Project) => write!(f, "project {id}"),
            Self::Choose(id, question, option) => write!(f, "choose {id} {question} {option}"),
            Self::Stop(run) => write!(f, "stop {run}"),
            Self::Continue(run) => write!(f, "continue {run}"),
            Self::ContinueAtReset(run) => write!(f, "later {run}"),
            Self::GiveUp(run) => write!(f, "give-up {run}"),
            Self::Resend(run) => write!(f, "resend {run}"),
            Self::Command(run, position) => write!(f, "command {run} {position}"),
            Self::SwitchAgent(run) => write!(f, "switch {run}"),
            Self::Diff(run) => write!(f, "diff {run}"),
            Self::Undo(run) => write!(f, "undo {run}"),
        }
    }
}

impl FromStr for Action {
    type Err = ();

    fn from_str(data: &str) -> Result<Self, ()> {
        fn read<T: FromStr>(word: &str) -> Result<T, ()> {
            word.parse().map_err(drop)
        }
        Ok(match data.split(' ').collect::<Vec<_>>()[..] {
            ["once", id] => Self::Decide(read(id)?, Decision::AllowOnce),
            ["always", id] => Self::Decide(read(id)?, Decision::AllowAlways),
            ["deny", id] => Self::Decide(read(id)?, Decision::Deny),
            ["turn", id] => Self::Extend(read(id)?, Extent::Turn),
            ["project", id] => Self::Extend(read(id)?, Extent::Project),
            ["choose", id, question, option] => {
                Self::Choose(read(id)?, read(question)?, read(option)?)
            }
            ["stop", run] => Self::Stop(read(run)?),
            ["continue", run] => Self::Continue(read(run)?),
            ["later", run] => Self::ContinueAtReset(read(run)?),
            ["give-up", run] => Self::GiveUp(read(run)?),
            ["resend", run] => Self::Resend(read(run)?),
            ["command", run, position] => Self::Command(read(run)?, read(position)?),
            ["switch", run] => Self::SwitchAgent(read(run)?),
            ["diff", run] => Self::Diff(read(run)?),
            ["undo", run] => Self::Undo(read(run)?),
            _ => return Err(()),
        })
    }
}
