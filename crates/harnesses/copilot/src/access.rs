//! On whose account a turn runs: a Copilot subscription, or the user's own provider.

use std::path::Path;

use drover_config::Copilot as Settings;
use drover_domain::{AgentId, Failure, FailureKind};
use drover_models::{Api, GITHUB_COPILOT, Key, Model};
use drover_web::{PublicClient, Url};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::Copilot;
use crate::proxy::forbidden;

pub enum Access {
    /// Whoever is logged in to the CLI in its home.
    LoggedIn,
    Token(Credential),
    Own(Box<OwnProvider>),
}

pub struct Credential {
    pub value: String,
    /// Errors name this, never the value.
    pub source: String,
}

pub struct OwnProvider {
    pub model: Model,
    key: Option<Credential>,
}

impl Copilot {
    /// `None` stands for the logged-in user.
    pub(crate) fn token(&self, agent: &AgentId) -> Result<Option<Key>, Failure> {
        let wants_login = self.settings().use_logged_in_user;
        if wants_login == Some(true) {
            return Ok(None);
        }
        match self.models.keys(agent, GITHUB_COPILOT)?.into_iter().next() {
            None if wants_login == Some(false) => Err(FailureKind::Auth.because(format!(
                "There is no GitHub token, and {}.useLoggedInUser is false. Set COPILOT_GITHUB_TOKEN, or run `drover models auth add {GITHUB_COPILOT}`.",
                Settings::KEY
            ))),
            key => Ok(key),
        }
    }

    /// Only the first key is ever used: one that is rejected must not give way to another identity.
    pub(crate) async fn access(&self, agent: &AgentId, model: &Model) -> Result<Access, Failure> {
        let is_subscription = model.provider == GITHUB_COPILOT;
        let key = if is_subscription {
            self.token(agent)?
        } else {
            self.models.keys_for(agent, model)?.into_iter().next()
        };
        let key = match key {
            Some(key) => {
                Some(Credential { value: self.models.reveal(&key).await?, source: key.source })
            }
            None => None,
        };
        Ok(if is_subscription {
            key.map_or(Access::LoggedIn, Access::Token)
        } else {
            Access::Own(Box::new(OwnProvider { model: model.clone(), key }))
        })
    }
}

impl Access {
    /// The same for all that may share one of the CLI's sessions. A subscription's stays with its
    /// conversation when the token or the model changes.
    pub fn fingerprint(&self, salt: &str) -> String {
        let Self::Own(own) = self else { return GITHUB_COPILOT.to_owned() };
        let mut provider = own.setting(own.endpoint().as_str());
        provider.retain(|key, _| !key.starts_with("max"));
        let mut all = json!([salt, own.model.id, provider]);
        all.sort_all_objects();
        sha256(&all.to_string())
    }

    /// What to do when it has been refused.
    pub fn advice(&self, home: &Path) -> String {
        match self {
            Self::LoggedIn => format!(
                "Log in with `COPILOT_HOME={} copilot login`, or set COPILOT_GITHUB_TOKEN.",
                home.display()
            ),
            Self::Token(token) => {
                format!("Check the token in {}; no other was tried.", token.source)
            }
            Self::Own(own) => match &own.key {
                Some(key) => format!("Check the key in {}.", key.source),
                None => {
                    format!("Give it a key with `drover models auth add {}`.", own.model.provider)
                }
            },
        }
    }
}

pub fn sha256(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

impl OwnProvider {
    /// All that can be told before anything starts.
    pub fn check(model: &Model) -> Result<(), Failure> {
        if model.api == Api::Gemini {
            let others = Api::ALL.into_iter().filter(|it| *it != Api::Gemini).map(Api::name);
            return Err(FailureKind::Config.because(format!(
                "The Copilot runtime does not speak {}, the api of {}. Use one of {}, or remove its agentRuntime.",
                model.api.name(),
                model.name(),
                drover_domain::text::list(others)
            )));
        } else if !model.settings.request.allow_private_network {
            PublicClient::check(&model.base_url).map_err(|why| forbidden(&model.provider, &why))?;
        }
        model.check_headers()
    }

    pub fn endpoint(&self) -> Url {
        let mut model = self.model.clone();
        // The CLI reaches Ollama by its OpenAI-compatible API.
        if model.api == Api::Ollama {
            let path = format!(
                "{}/v1",
                model.base_url.path().trim_end_matches('/').trim_end_matches("/v1")
            );
            model.base_url.set_path(&path);
            model.api = Api::Completions;
        }
        model.endpoint()
    }

    /// The SDK's `provider`.
    pub fn setting(&self, base_url: &str) -> Map<String, Value> {
        let Model { api, window, max_tokens, settings, .. } = &self.model;
        let (kind, wire_api) = match api {
            Api::Anthropic => ("anthropic", None),
            Api::AzureResponses => ("azure", Some("responses")),
            Api::Responses => ("openai", Some("responses")),
            Api::Completions | Api::Ollama | Api::Gemini => ("openai", Some("completions")),
        };
        let headers: Map<_, _> =
            settings.headers.iter().map(|(name, value)| (name.clone(), json!(value.0))).collect();
        let fields = [
            ("type", json!(kind)),
            ("wireApi", json!(wire_api)),
            ("baseUrl", json!(base_url)),
            (
                if settings.auth_header == Some(true) { "bearerToken" } else { "apiKey" },
                json!(self.key.as_ref().map(|it| &it.value)),
            ),
            ("headers", headers.into()),
            ("maxPromptTokens", json!(window - max_tokens.unwrap_or_default().min(window / 2))),
            ("maxOutputTokens", json!(max_tokens)),
        ];
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }
}
