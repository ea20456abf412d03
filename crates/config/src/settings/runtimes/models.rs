use std::num::{NonZeroU32, NonZeroU64};

use drover_domain::Price;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::settings::Secret;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Models {
    /// With `merge`, the default, `providers` adds to the built-in providers. With `replace`, only
    /// the listed providers exist.
    pub mode: CatalogueMode,
    /// Providers, by id. A new id adds a provider, and the id of a built-in one changes the keys
    /// that you give.
    pub providers: IndexMap<String, Provider>,
    /// Prices, by a model's id or by a coding agent's. One that is given here counts in place of
    /// Drover's own table, and of what the agent reports.
    pub prices: IndexMap<String, Price>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CatalogueMode {
    #[default]
    Merge,
    Replace,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Provider {
    /// The address of the provider's API.
    pub base_url: Option<String>,
    /// The API that the provider speaks: `openai-completions` (the default), `openai-responses`,
    /// `azure-openai-responses`, `anthropic-messages`, `google-generative-ai` or `ollama`.
    pub api: Option<String>,
    /// The provider's key. It comes before auth profiles and environment variables.
    pub api_key: Option<Secret>,
    /// Set this to `true` to send the key as `Authorization: Bearer`, whatever the API's own way
    /// is.
    pub auth_header: Option<bool>,
    /// Further HTTP headers to send with each request.
    pub headers: IndexMap<String, Secret>,
    /// How many seconds the provider may stay silent before a request fails. The default is 300.
    pub timeout_seconds: Option<NonZeroU64>,
    /// The runtime for this provider's models.
    pub agent_runtime: Option<RuntimeChoice>,
    pub request: RequestRules,
    /// For `github-copilot`, the address of GitHub's API, which Drover asks where the account's
    /// models are served.
    pub api_root: Option<String>,
    /// The provider's models. Once any is listed, a provider that is not built in has no others.
    pub models: Vec<ModelDefinition>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct RequestRules {
    /// Set this to `true` to let the Copilot runtime reach this provider at a private address, and
    /// by plain HTTP.
    pub allow_private_network: bool,
    proxy: Proxy,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
struct Proxy {
    /// With `env-proxy`, Drover heeds `HTTPS_PROXY` and `ALL_PROXY` in place of `url`.
    mode: Option<String>,
    /// The proxy through which Drover reaches this provider, such as `socks5h://127.0.0.1:1080` or
    /// `http://proxy:3128`. Unless this is set, `HTTPS_PROXY` and `ALL_PROXY` count.
    url: Option<Secret>,
}

impl Provider {
    pub fn proxy(&self) -> Option<&str> {
        let Proxy { mode, url } = &self.request.proxy;
        url.as_ref().filter(|_| mode.as_deref() != Some("env-proxy")).map(|it| it.0.as_str())
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct ModelDefinition {
    /// The provider's id for the model.
    pub id: String,
    /// A name to show to people.
    pub name: Option<String>,
    /// The API for this model, in place of the provider's `api`.
    pub api: Option<String>,
    /// Whether the model takes a thinking level.
    pub reasoning: Option<bool>,
    /// What the model can read: `text`, and `image` if it takes images.
    pub input: Option<Vec<String>>,
    /// The size of the model's context window, in tokens.
    pub context_window: Option<NonZeroU32>,
    /// How many tokens of that window Drover may use.
    pub context_tokens: Option<NonZeroU32>,
    /// The most tokens that the model may write in one answer.
    pub max_tokens: Option<NonZeroU32>,
    /// The model's price. One of only zeros counts as none.
    pub cost: Option<Price>,
    /// The runtime for this model, in place of the provider's.
    pub agent_runtime: Option<RuntimeChoice>,
    #[serde(default)]
    pub compat: Compat,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Compat {
    /// Set this to `false` to offer the model no tools.
    pub supports_tools: Option<bool>,
    /// The thinking levels that the model takes. The level `none` stands for Drover's `off`.
    pub supported_reasoning_efforts: Option<Vec<String>>,
    /// JSON Schema keywords that the model refuses. Drover takes them out of every tool's schema.
    pub unsupported_tool_schema_keywords: Vec<String>,
    /// Set this to `preferred` or `true` to turn code mode on for this model where `tools.codeMode`
    /// is `auto`.
    code_mode: Value,
}

impl Compat {
    pub fn prefers_code_mode(&self) -> bool {
        self.code_mode == true || self.code_mode == "preferred"
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(expecting = "an object")]
pub struct RuntimeChoice {
    /// The runtime's id: `openclaw` for the built-in runtime, `codex` for Codex, or `copilot` for
    /// Copilot. With `auto`, Drover chooses.
    pub id: String,
}

/// The settings of one model.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ModelEntry {
    /// A short name that you can write in place of `provider/model`.
    pub alias: Option<String>,
    /// The runtime for this model.
    pub agent_runtime: Option<RuntimeChoice>,
    pub params: ModelParams,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ModelParams {
    /// The model's thinking level.
    pub thinking: Option<String>,
    /// The most tokens that the model may write in one answer.
    pub max_tokens: Option<NonZeroU32>,
    /// The sampling temperature that is sent with each request.
    pub temperature: Option<f64>,
}

/// `provider/model`; for an ACP agent, one of its own ids.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a model id, or an object with `primary` and a list of `fallbacks`"
)]
/// A model as `provider/model`, or for a coding agent as one of its own ids.
pub enum ModelChoice {
    Id(String),
    Primary {
        /// The model to try first.
        primary: Option<String>,
        /// The models to try, in order, when a model fails before it has said anything.
        #[serde(default)]
        fallbacks: Vec<String>,
    },
}

impl ModelChoice {
    pub fn primary(&self) -> Option<&str> {
        match self {
            Self::Id(id) => Some(id),
            Self::Primary { primary, .. } => primary.as_deref(),
        }
    }

    pub fn fallbacks(&self) -> &[String] {
        if let Self::Primary { fallbacks, .. } = self { fallbacks } else { &[] }
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct AuthProfiles {
    /// OpenClaw's notes on its auth profiles, by `provider:name`. Drover accepts them and ignores
    /// them.
    profiles: IndexMap<String, ProfileNote>,
    /// The auth profiles to try for each provider, in order, each written as `provider:name`.
    pub order: IndexMap<String, Vec<String>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
struct ProfileNote {
    /// The provider that the profile is for.
    provider: Option<String>,
    /// The kind of credential that the profile holds.
    mode: Option<String>,
}
