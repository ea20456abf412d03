//! What begins work with nobody there: schedules, labels on issues, and webhooks.

use drover_domain::AgentId;
use jiff::civil::Time;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Secret;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Cron {
    /// Set this to `false` to keep every job from running on its schedule.
    enabled: Option<bool>,
    /// The time of day, such as `07:30`, at which an owner gets a digest of what has run, what waits
    /// and what it has cost. There is none unless this is set.
    #[schemars(with = "Option<String>")]
    pub digest: Option<TimeOfDay>,
}

impl Cron {
    pub fn is_on(&self) -> bool {
        self.enabled != Some(false)
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct TimeOfDay(pub Time);

impl TryFrom<String> for TimeOfDay {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Time::strptime("%H:%M", text.trim()).map(Self).or(Err("expected a time such as \"07:30\""))
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct IssueTrigger {
    /// The label that hands an issue to the project's agent.
    pub label: String,
    /// The logins on the forge whose labels count. Nobody else's do.
    pub allow_from: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Webhooks {
    /// Set this to `true` to have the gateway take `POST /hooks/agent`.
    pub enabled: bool,
    /// The token that a caller must give. It needs 16 characters or more, and must be none of the
    /// gateway's own.
    pub token: Option<Secret>,
    /// What stands before `/agent` in the address. The default is `/hooks`.
    path: Option<String>,
    /// The agents that a caller may use, or `*` for all. The default is only the default agent.
    pub allowed_agent_ids: Option<Vec<String>>,
    /// The projects that a caller may name. The default is none.
    pub allowed_projects: Vec<String>,
}

impl Webhooks {
    pub const MIN_TOKEN_CHARS: usize = 16;

    /// `None` while they are off.
    pub fn address(&self) -> Option<String> {
        let path = self.path.as_deref().map(|it| it.trim().trim_matches('/'));
        let path = path.filter(|it| !it.is_empty()).unwrap_or("hooks");
        self.enabled.then(|| format!("/{path}/agent"))
    }

    pub fn allow(&self, agent: &AgentId, default: &AgentId) -> bool {
        let names_it = |name: &String| name == "*" || name.eq_ignore_ascii_case(agent.as_str());
        self.allowed_agent_ids.as_ref().map_or(agent == default, |it| it.iter().any(names_it))
    }
}
