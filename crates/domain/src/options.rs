use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Backend, NativeSessionId, PermissionProfile, Usd};

/// What a session remembers between turns, to be applied again after every load.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SessionOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub verbose: bool,
    /// Whether the agent, when last seen, could take input in mid-turn.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub can_steer: bool,
    /// Whether its agent has been seen to report a tool call.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reports_tools: bool,
    /// The models that it offered then.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub modes: Vec<String>,
    /// For each agent that the session has left for another, the last run that it took part in.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub heard: BTreeMap<String, crate::RunId>,
    /// What the agent has missed, which goes before its next prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handover: Option<String>,
    /// Its own commands and skills.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<crate::AgentCommand>,
    /// What it has called the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<ContextUse>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// `None` while it is not known how much of that cost earlier turns have had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counted: Option<CountedCost>,
    /// Where a launcher had put it then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// The mode that the agent was last in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_mode: Option<String>,
    /// The model that a one-run override displaced. Some agents would keep the override.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub displaced_model: Option<String>,
    /// Its conversations with other runtimes than the present one, by `<backend>:<harness>`, and
    /// those that stayed behind in other folders, by `<harness>:<folder>`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parked: BTreeMap<String, Parked>,
}

/// How full the model's context was when the agent last said so, in tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ContextUse {
    pub used: u64,
    pub size: u64,
}

/// What the agent last said that its conversation has cost.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    pub amount: serde_json::Number,
    /// A code such as `USD`, or another unit such as `credits`.
    pub currency: String,
}

impl Cost {
    pub fn in_usd(&self) -> Option<Usd> {
        self.amount.as_f64().filter(|_| self.currency == "USD")?.try_into().ok()
    }
}

/// The part of a conversation's cost that has been put down to turns.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CountedCost {
    pub conversation: NativeSessionId,
    pub reported: Usd,
    /// What has been counted since, for turns that were cut short before the agent could report.
    pub estimated: Usd,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Parked {
    pub native_id: Option<NativeSessionId>,
    pub answered: bool,
    /// The session's own model at the time, and what that had been chosen for.
    pub model: Option<(Backend, String)>,
}

/// What a harness is to apply before a prompt.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnOptions {
    pub model: Option<Wanted>,
    /// Models to try in turn if that one fails before it has said anything.
    pub fallbacks: Vec<String>,
    pub thinking: Option<Wanted>,
    pub mode: Option<Wanted>,
    /// The agent's other options, by their own ids.
    pub others: Vec<(String, String)>,
    /// The engine enforces these two itself; a harness only passes them on.
    pub permissions: PermissionProfile,
    pub timeout: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    pub value: String,
    pub origin: Origin,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// Asked for by this flag or setting. Not getting it is an error.
    Explicit(String),
    /// A default or something remembered, applied only where the agent offers it.
    Preference,
}

impl Wanted {
    pub fn explicit(value: impl Into<String>, named_by: impl Into<String>) -> Self {
        Self { value: value.into(), origin: Origin::Explicit(named_by.into()) }
    }

    /// The flag or setting that asked for it.
    pub fn source(&self) -> &str {
        if let Origin::Explicit(source) = &self.origin { source } else { "this session" }
    }

    pub fn preferred(value: impl Into<String>) -> Self {
        Self { value: value.into(), origin: Origin::Preference }
    }
}
