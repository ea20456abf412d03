use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ApprovalId, RunId, SessionKey, ToolCall};

/// How an agent's permission requests are answered. The greater is the stricter.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum PermissionProfile {
    ApproveAll,
    /// The agent runs in a sandbox, and what stays inside passes. With no sandbox it is `approve-reads`.
    ApproveSandboxed,
    /// Reads inside the workspace pass; the rest is asked.
    #[default]
    ApproveReads,
    /// Everything is asked.
    Strict,
    DenyAll,
}

impl PermissionProfile {
    pub const ALL: [Self; 5] =
        [Self::ApproveAll, Self::ApproveSandboxed, Self::ApproveReads, Self::Strict, Self::DenyAll];

    /// Whether an agent that is started under it has to ask before it uses its own tools.
    pub fn needs_asking(self) -> bool {
        self >= Self::ApproveReads
    }

    pub fn is_stricter_than_usual(self) -> bool {
        self > Self::default()
    }

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::ApproveAll => "approve-all",
            Self::ApproveSandboxed => "approve-sandboxed",
            Self::ApproveReads => "approve-reads",
            Self::Strict => "strict",
            Self::DenyAll => "deny-all",
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("use one of {}", crate::text::list(PermissionProfile::ALL))]
pub struct UnknownProfile;

impl FromStr for PermissionProfile {
    type Err = UnknownProfile;

    fn from_str(text: &str) -> Result<Self, UnknownProfile> {
        (Self::ALL.into_iter())
            .find(|profile| profile.as_str().eq_ignore_ascii_case(text))
            .ok_or(UnknownProfile)
    }
}

impl fmt::Display for PermissionProfile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    AllowOnce,
    /// This call and others like it, for the rest of the conversation.
    AllowAlways,
    Deny,
}

/// A digest of the calls that one permission covers, and of the conditions under which it was given.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GrantId(pub String);

/// Who, or what, made a decision.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Decider {
    Profile {
        profile: PermissionProfile,
    },
    Person {
        name: String,
    },
    /// An earlier [`Decision::AllowAlways`].
    Grant,
    NobodyToAsk,
    /// Nobody answered in time.
    Silence,
    /// The turn ended, or the agent took the request back.
    Cancellation,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub decision: Decision,
    pub by: Decider,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extent: Option<Extent>,
    /// What the person has said of a denial, for the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// How far an allowance goes beyond what its decision says.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Extent {
    /// With [`Decision::AllowOnce`]: every further call of this turn too.
    Turn,
    /// With [`Decision::AllowAlways`]: in every owner's session in this folder.
    Project,
}

/// What a person answers to an approval.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choice {
    pub decision: Decision,
    pub extent: Option<Extent>,
    pub reason: Option<String>,
}

impl From<Decision> for Choice {
    fn from(decision: Decision) -> Self {
        Self { decision, extent: None, reason: None }
    }
}

impl From<Extent> for Choice {
    fn from(extent: Extent) -> Self {
        let decision = match extent {
            Extent::Turn => Decision::AllowOnce,
            Extent::Project => Decision::AllowAlways,
        };
        Self { decision, extent: Some(extent), reason: None }
    }
}

impl Choice {
    const MAX_REASON_CHARS: usize = 4000;

    pub fn denial(reason: &str) -> Self {
        Self { reason: Some(reason.to_owned()), ..Decision::Deny.into() }
    }

    pub fn by(self, name: String) -> Verdict {
        let Self { decision, extent, reason } = self;
        let reason =
            reason.map(|it| crate::text::excerpt(it.trim(), Self::MAX_REASON_CHARS).into_owned());
        Verdict {
            decision,
            by: Decider::Person { name },
            extent,
            reason: reason.filter(|it| !it.is_empty()),
        }
    }
}

impl Verdict {
    pub fn new(decision: Decision, by: Decider) -> Self {
        Self { decision, by, extent: None, reason: None }
    }

    pub fn deny(by: Decider) -> Self {
        Self::new(Decision::Deny, by)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.decision == Decision::Deny { "denied" } else { "allowed" };
        match &self.by {
            Decider::Profile { profile } => write!(f, "{verb} by the {profile} profile"),
            Decider::Person { name } => write!(f, "{verb} by {name}"),
            Decider::Grant => write!(f, "{verb} by an earlier \"always\""),
            Decider::NobodyToAsk => write!(f, "{verb}: nobody could be asked"),
            Decider::Silence => write!(f, "{verb}: nobody answered in time"),
            Decider::Cancellation => f.write_str("cancelled"),
        }
    }
}

/// A permission request that waits for a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub id: ApprovalId,
    /// `None` for a request that a client of the gateway made.
    pub run_id: Option<RunId>,
    pub session_key: Option<SessionKey>,
    /// Who wrote the message of the turn that asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_by: Option<String>,
    pub description: String,
    pub choices: Vec<Decision>,
    pub tool: ToolCall,
    /// Those of its files that are not inside the workspace.
    pub outside: Vec<String>,
    /// What [`Decision::AllowAlways`] would cover, in words.
    pub always: String,
    /// Whether it may be allowed with an [`Extent`].
    #[serde(default)]
    pub extendable: bool,
    /// Whether `approve-sandboxed` would have spared its owner this request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offers_sandbox: bool,
    /// The workspace of its session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// What else a client said of its own request, for those who show it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

impl Approval {
    /// A turn's request waits until it is answered. Clients need a time for its end, so it has this one.
    pub const TIMEOUT: Duration = Duration::from_hours(365 * 24);

    pub const SANDBOX_OFFER: &str = "To be asked less, send /permissions approve-sandboxed.";

    pub fn takes(&self, Choice { decision, extent, reason }: &Choice) -> bool {
        self.choices.contains(decision)
            && extent.is_none_or(|it| self.extendable && Choice::from(it).decision == *decision)
            && (reason.is_none() || *decision == Decision::Deny)
    }

    pub fn timeout(&self) -> Duration {
        self.expires_at.duration_since(self.created_at).unsigned_abs()
    }
}

impl Decision {
    pub const ALL: [Self; 3] = [Self::AllowOnce, Self::AllowAlways, Self::Deny];
}

/// Something to ask a person, with answers to choose from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub question_id: String,
    pub header: String,
    pub question: String,
    /// Each has a `label`.
    #[serde(default)]
    pub options: Vec<serde_json::Map<String, serde_json::Value>>,
}

impl Question {
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.options.iter().filter_map(|option| option.get("label")?.as_str())
    }

    /// A typed answer. An option's label or number stands for that option.
    pub fn read(&self, typed: &str) -> String {
        let typed = typed.trim();
        let by_label = self.labels().find(|label| label.to_lowercase() == typed.to_lowercase());
        let by_number = || self.labels().nth(typed.parse::<usize>().ok()?.checked_sub(1)?);
        by_label.or_else(by_number).unwrap_or(typed).to_owned()
    }

    /// `1. label: description`, for each option.
    pub fn numbered(&self) -> impl Iterator<Item = String> {
        self.options.iter().zip(1..).map(|(option, number)| {
            let words: Vec<_> = ["label", "description"]
                .into_iter()
                .filter_map(|key| option.get(key)?.as_str())
                .collect();
            format!("{number}. {}", crate::escape::line(&words.join(": ")))
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Questions {
    pub id: ApprovalId,
    pub session_key: Option<SessionKey>,
    pub run_id: Option<RunId>,
    pub questions: Vec<Question>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

/// The answers to some questions, by question id.
pub type Chosen = BTreeMap<String, Vec<String>>;

#[derive(Debug, Clone, Serialize)]
pub struct Answers {
    /// Empty unless a person answered.
    pub chosen: Chosen,
    pub by: Decider,
}

impl Answers {
    pub fn none(by: Decider) -> Self {
        Self { chosen: BTreeMap::new(), by }
    }
}
