//! Calls, and what their errors mean.

use std::time::Duration;

use drover_domain::Failure;
use drover_domain::chat::{Address, ChannelError, Fault};
use drover_web::multipart::Form;
use drover_web::{Answer, Api, Credentials, Json, Method, RequestBuilder, Url};
use serde_json::Value;

const CONFLICT_PAUSE: Duration = Duration::from_secs(1);
const GONE: [&str; 5] = [
    "chat not found",
    "thread not found",
    "TOPIC_DELETED",
    "bot was kicked",
    "user is deactivated",
];

pub struct BotApi {
    api: Api,
    /// `bot<token>`.
    segment: String,
    config_path: String,
}

impl BotApi {
    pub fn new(credentials: &Credentials) -> Result<Self, Failure> {
        let api = Api::new("Telegram", "https://api.telegram.org", credentials)?;
        let Credentials { account, token, .. } = credentials;
        Ok(Self { api, segment: format!("bot{token}"), config_path: account.config_path() })
    }

    pub async fn call(&self, method: &str, body: &Value) -> Result<Value, ChannelError> {
        self.finish(method, self.json(method, body)?).await
    }

    pub async fn call_within(
        &self,
        deadline: Duration,
        method: &str,
        body: &Value,
    ) -> Result<Value, ChannelError> {
        self.finish(method, self.json(method, body)?.timeout(deadline)).await
    }

    /// A call that counts toward a chat's rate.
    pub async fn call_in(
        &self,
        chat: &Address,
        method: &str,
        body: &Value,
    ) -> Result<Value, ChannelError> {
        self.finish(chat.chat.as_str(), self.json(method, body)?).await
    }

    pub async fn upload(
        &self,
        chat: &Address,
        method: &str,
        form: Form,
    ) -> Result<Value, ChannelError> {
        self.finish(
            chat.chat.as_str(),
            self.api.transfer(Method::POST, self.url(method))?.multipart(form),
        )
        .await
    }

    pub async fn download(&self, path: &str, limit: u64) -> Result<Vec<u8>, ChannelError> {
        let url = self.api.url(["file", &self.segment].into_iter().chain(path.split('/')));
        Ok(self.api.download(self.api.transfer(Method::GET, url)?, limit).await?.0)
    }

    fn url(&self, method: &str) -> Url {
        self.api.url([&self.segment, method])
    }

    fn json(&self, method: &str, body: &Value) -> Result<RequestBuilder, ChannelError> {
        Ok(self.api.request(Method::POST, self.url(method))?.json(body))
    }

    async fn finish(&self, bucket: &str, request: RequestBuilder) -> Result<Value, ChannelError> {
        let Answer { status, body, .. } = self.api.call(bucket, request).await?;
        if body.has("/ok") {
            return Ok(body.at("/result").clone());
        }
        let words = body.text("/description");
        let path = &self.config_path;
        let said = |fault: Fault| fault.because(format!("Telegram answered {status}: {words}."));
        Err(match body.parsed("/error_code").unwrap_or(status) {
            200 => Fault::Unknown.because(format!("Telegram's answer cannot be read. Check {path}.apiRoot.")),
            429 => self.api.hold(bucket, body.parsed("/parameters/retry_after")),
            401 | 404 => Fault::Fatal.because(format!(
                "Telegram does not accept the bot token ({status}). Get it from @BotFather with /token, and set {path}.botToken."
            )),
            409 if words.to_lowercase().contains("webhook") => Fault::Fatal.because(
                "This Telegram bot has a webhook, so it cannot be polled. Remove that with the Bot API's deleteWebhook, or use another bot.",
            ),
            // Also the answer to a poll that overlaps the last one of a gateway that has just ended.
            409 => Fault::Later(CONFLICT_PAUSE).because(
                "Another instance is polling this Telegram bot (409 Conflict). If this goes on, stop it, or give each its own bot.",
            ),
            _ => match body.parsed("/parameters/migrate_to_chat_id") {
                Some(chat) => said(Fault::Moved(chat)),
                None if GONE.iter().any(|sign| words.contains(sign)) => said(Fault::Gone),
                None => said(Fault::Refused),
            },
        })
    }
}
