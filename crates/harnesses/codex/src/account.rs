//! On whose account a thread runs: Codex's own login and routing, or a provider of Drover's.

use drover_config::Codex as Settings;
use drover_domain::{AgentId, Failure, FailureKind};
use drover_models::Model;
use futures_util::future::OptionFuture;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Codex;
use crate::server::Server;

/// Before the name of one of Drover's providers, so that it can shadow none of Codex's.
pub const OURS: &str = "drover-";

pub struct Account {
    /// The provider's id in Codex.
    pub provider: String,
    /// For one of Drover's. It holds the key, which so reaches neither a file nor the environment.
    pub definition: Option<Value>,
    /// What to do when the provider turns it away.
    pub advice: String,
}

/// What Codex would do by itself.
#[derive(Clone)]
pub struct CodexDefaults {
    has_login: bool,
    provider: String,
    pub model: Option<String>,
}

impl Server {
    pub async fn defaults(&mut self) -> Result<CodexDefaults, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Login {
            account: Option<Value>,
            requires_openai_auth: bool,
        }
        #[derive(Deserialize)]
        struct Routing {
            model: Option<String>,
            model_provider: Option<String>,
        }
        #[derive(Deserialize)]
        struct Read {
            config: Routing,
        }
        if let Some(defaults) = &self.defaults {
            return Ok(defaults.clone());
        }
        let login: Login = self.call("account/read", json!({})).await?;
        let Read { config } = self.call("config/read", json!({})).await?;
        let defaults = CodexDefaults {
            has_login: login.account.is_some() || !login.requires_openai_auth,
            provider: config.model_provider.unwrap_or_else(|| Settings::PROVIDER.to_owned()),
            model: config.model,
        };
        Ok(self.defaults.insert(defaults).clone())
    }
}

impl Codex {
    /// A key that Drover was given comes first, then Codex's login, then a key in the environment.
    pub(crate) async fn account(
        &self,
        server: &mut Server,
        agent: &AgentId,
        model: &Model,
    ) -> Result<Account, Failure> {
        let keys = self.models.keys_for(agent, model)?;
        let settings = &model.settings;
        let is_stock = model.provider == Settings::PROVIDER
            && settings.base_url.is_none()
            && settings.headers.is_empty();
        let key = keys.first();
        if is_stock && key.is_none_or(drover_models::Key::is_ambient) {
            let CodexDefaults { has_login, provider, .. } = server.defaults().await?;
            if has_login {
                let advice = "Run `codex login` again.".to_owned();
                return Ok(Account { provider, definition: None, advice });
            } else if key.is_none() {
                return Err(FailureKind::Auth.because(
                    "Codex is not logged in, and there is no key for openai. Run `codex login`, or `drover models auth add openai`.",
                ));
            }
        }
        model.check_headers()?;
        let mut url = model.endpoint();
        let query: Map<_, _> =
            url.query_pairs().map(|(name, value)| (name.into_owned(), value.into())).collect();
        url.set_query(None);
        let headers = settings.headers.iter().map(|(name, value)| (name, value.0.as_str()));
        let mut definition = json!({
            "name": model.provider,
            "base_url": url.as_str().trim_end_matches("/responses"),
            "wire_api": "responses",
            "http_headers": headers.collect::<Value>(),
        });
        let token = OptionFuture::from(key.map(|key| self.models.reveal(key))).await.transpose()?;
        let more = [
            token.map(|token| ("experimental_bearer_token", Value::from(token))),
            (!query.is_empty()).then(|| ("query_params", query.into())),
        ];
        definition = drover_hooks::joined(definition, more.into_iter().flatten().collect());
        let advice = match key {
            Some(key) => format!("Check the key in {}.", key.source),
            None => format!("Give it a key with `drover models auth add {}`.", model.provider),
        };
        let provider = format!("{OURS}{}", model.provider);
        Ok(Account { provider, definition: Some(definition), advice })
    }
}
