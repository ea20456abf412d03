//! A Copilot subscription: where its API is, and which models it has.

use std::sync::Arc;
use std::time::Duration;

use drover_config::Secret;
use drover_domain::text::{excerpt, list};
use drover_domain::{AgentId, Failure, FailureKind, Wanted};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use crate::catalogue::NO_THINKING;
use crate::{Api, GITHUB_COPILOT, Key, Message, Model, Models, Request};

const API_ROOT: &str = "https://api.github.com";
const AUTO: &str = "auto";
const FRESH_FOR: Duration = Duration::from_hours(1);
const DEADLINE: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 8 << 20;
/// The API takes a plain GitHub token only under the CLI's integration id.
const HEADERS: [(&str, &str); 2] = [
    ("copilot-integration-id", "copilot-developer-cli"),
    ("user-agent", concat!("drover/", env!("CARGO_PKG_VERSION"))),
];
const ENDPOINTS: [(&str, Api); 3] = [
    ("/v1/messages", Api::Anthropic),
    ("/responses", Api::Responses),
    ("/chat/completions", Api::Completions),
];

pub struct Subscription {
    endpoint: Url,
    offers: Offers,
    since: Instant,
}

/// The models of a subscription, as GitHub describes them.
pub struct Offers(Vec<Value>);

impl Offers {
    /// Keeps those that can be talked to.
    pub fn new(listed: Option<&Value>) -> Self {
        let is_usable = |it: &&Value| {
            text(it, "/id").is_some()
                && text(it, "/capabilities/type").is_none_or(|kind| kind == "chat")
                && text(it, "/policy/state") != Some("disabled")
        };
        Self(
            listed
                .and_then(Value::as_array)
                .into_iter()
                .flatten()
                .filter(is_usable)
                .cloned()
                .collect(),
        )
    }

    fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|it| text(it, "/id"))
    }

    /// `model` as the subscription has it. `auto` becomes its default.
    pub fn describe(&self, model: &Model) -> Result<Model, Failure> {
        let default = || {
            self.0
                .iter()
                .find(|it| it.get("is_chat_default") == Some(&true.into()))
                .or(self.0.first())
        };
        let named = self.0.iter().find(|it| text(it, "/id") == Some(&model.id));
        let offer = named.or_else(|| default().filter(|_| model.id == AUTO)).ok_or_else(|| {
            FailureKind::UnsupportedOption.because(format!(
                "This Copilot subscription has no model {:?}. It has: {}.",
                excerpt(&model.id, 100),
                excerpt(&list([AUTO].into_iter().chain(self.ids())), 2000)
            ))
        })?;
        let texts = |place| {
            offer
                .pointer(place)
                .and_then(|it| Vec::<String>::deserialize(it).ok())
                .unwrap_or_default()
        };
        let limit = |name| {
            u32::deserialize(offer.pointer("/capabilities/limits")?.get(name)?)
                .ok()
                .filter(|it| *it > 0)
        };
        let endpoints = texts("/supported_endpoints");
        let efforts = texts("/capabilities/supports/reasoning_effort");
        let spoken = ENDPOINTS.into_iter().find(|(path, _)| endpoints.iter().any(|it| it == path));
        Ok(Model {
            id: text(offer, "/id").unwrap_or_default().to_owned(),
            api: spoken.map_or(model.api, |(_, api)| api),
            window: limit("max_prompt_tokens").unwrap_or(model.window),
            max_tokens: model.max_tokens.or(limit("max_output_tokens")),
            takes_images: offer.pointer("/capabilities/supports/vision") == Some(&true.into()),
            levels: NO_THINKING
                .iter()
                .map(ToString::to_string)
                .chain(efforts.into_iter().filter(|it| it != "none"))
                .collect(),
            ..model.clone()
        })
    }
}

fn text<'a>(value: &'a Value, place: &str) -> Option<&'a str> {
    value.pointer(place)?.as_str()
}

impl Models {
    /// Asks GitHub for the models of the agent's subscription.
    pub async fn offered(&self, agent: &AgentId) -> Result<Vec<Model>, Failure> {
        let resolve =
            |id: &str| self.resolve(agent, &Wanted::preferred(format!("{GITHUB_COPILOT}/{id}")));
        let subscription =
            self.subscription(&resolve(AUTO)?, self.keys(agent, GITHUB_COPILOT)?.first()).await?;
        subscription.offers.ids().map(|id| subscription.offers.describe(&resolve(id)?)).collect()
    }

    /// The model as it is to be called for this request, which loses a thinking level that it lacks.
    pub(crate) async fn subscribed(
        &self,
        model: &Model,
        key: Option<&Key>,
        request: &mut Request<'_>,
    ) -> Result<Model, Failure> {
        let subscription = self.subscription(model, key).await?;
        let mut model = Model {
            base_url: subscription.endpoint.clone(),
            ..subscription.offers.describe(model)?
        };
        request
            .thinking
            .take_if(|level| *level == "off" || !model.levels.iter().any(|it| it == level));
        // Only what a person asked for counts against the quota.
        let initiator = if matches!(request.messages.last(), Some(Message::User { .. })) {
            "user"
        } else {
            "agent"
        };
        let has_images = |it: &Message| matches!(it, Message::User { images, .. } | Message::Tool { images, .. } if !images.is_empty());
        let vision = (model.takes_images && request.messages.iter().any(has_images))
            .then_some(("copilot-vision-request", "true"));
        for (name, value) in HEADERS.into_iter().chain([("x-initiator", initiator)]).chain(vision) {
            model.settings.headers.shift_insert(0, name.to_owned(), Secret(value.to_owned()));
        }
        model.settings.auth_header = Some(true);
        Ok(model)
    }

    async fn subscription(
        &self,
        model: &Model,
        key: Option<&Key>,
    ) -> Result<Arc<Subscription>, Failure> {
        let key = key.ok_or_else(|| {
            FailureKind::Auth.because(format!(
                "This goes straight to {GITHUB_COPILOT}, and so needs a token. Set COPILOT_GITHUB_TOKEN, or run `drover models auth add {GITHUB_COPILOT}`."
            ))
        })?;
        let token = self.reveal(key).await?;
        if let Some(known) =
            self.subscriptions.lock().get(&token).filter(|it| it.since.elapsed() < FRESH_FOR)
        {
            return Ok(Arc::clone(known));
        }
        let get = async |root: &str, path: &str| {
            let url = format!("{}{path}", root.trim().trim_end_matches('/'));
            fetch(&url, model.settings.proxy(), &token, &key.source).await
        };
        let endpoint = if model.settings.base_url.is_some() {
            model.base_url.clone()
        } else {
            let root = model.settings.api_root.as_deref().unwrap_or(API_ROOT);
            let user = get(root, "/copilot_internal/user").await?;
            text(&user, "/endpoints/api")
                .map_or(Ok(model.base_url.clone()), |named| trusted(named, root))?
        };
        let offers = Offers::new(get(endpoint.as_str(), "/models").await?.get("data"));
        let subscription = Arc::new(Subscription { endpoint, offers, since: Instant::now() });
        self.subscriptions.lock().insert(token, Arc::clone(&subscription));
        Ok(subscription)
    }
}

/// The token goes there, so it must be GitHub's, or the very server that has just been sent it.
fn trusted(named: &str, root: &str) -> Result<Url, Failure> {
    let is_trusted = |url: &Url| {
        let is_githubs = url.domain().is_some_and(|host| {
            [".githubcopilot.com", ".ghe.com"].iter().any(|it| host.ends_with(it))
        });
        (is_githubs && url.scheme() == "https")
            || Url::parse(root).is_ok_and(|root| root.origin() == url.origin())
    };
    Url::parse(named).ok().filter(is_trusted).ok_or_else(|| {
        FailureKind::Config.because(format!(
            "The account's endpoint is given as {:?}, which is not GitHub's. If it is right, set it as models.providers.{GITHUB_COPILOT}.baseUrl.",
            excerpt(named, 200)
        ))
    })
}

async fn fetch(
    url: &str,
    proxy: Option<&str>,
    token: &str,
    source: &str,
) -> Result<Value, Failure> {
    let failed = |what: &str| {
        FailureKind::Agent.because(format!(
            "{url} {what}. Check the network and models.providers.{GITHUB_COPILOT}, then try again."
        ))
    };
    let broke = |error: reqwest::Error| {
        failed(&format!("could not be reached: {}", drover_web::root_cause(&error)))
    };
    let client = drover_web::client_through(proxy)
        .map_err(|cause| failed(&format!("could not be reached: {cause}")))?;
    let request = client.get(url).bearer_auth(token).timeout(DEADLINE);
    let mut response = HEADERS
        .into_iter()
        .fold(request, |it, (name, value)| it.header(name, value))
        .send()
        .await
        .map_err(broke)?;
    match response.status() {
        StatusCode::OK => {}
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => {
            return Err(FailureKind::Auth.because(format!(
                "GitHub rejected the token in {source} ({status}). Give it one of an account that has Copilot."
            )));
        }
        status => return Err(failed(&format!("answered {status}"))),
    }
    let mut body = Vec::new();
    while let Some(chunk) =
        response.chunk().await.map_err(broke)?.filter(|_| body.len() <= MAX_ANSWER_BYTES)
    {
        body.extend(chunk);
    }
    drover_domain::json::from_slice(&body).map_err(|_| failed("did not answer with JSON"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_follows_only_an_endpoint_of_githubs() {
        for (named, expected) in [
            ("https://api.business.githubcopilot.com", true),
            ("https://copilot-api.tenant.ghe.com", true),
            ("http://api.business.githubcopilot.com", false),
            ("https://githubcopilot.com.example", false),
            ("https://notgithubcopilot.com", false),
            ("https://api.githubcopilot.com@a.example", false),
        ] {
            assert_eq!(trusted(named, API_ROOT).is_ok(), expected, "{named}");
        }
    }
}
