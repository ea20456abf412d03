//! Calls, their rate limits, and what their errors mean.

use drover_domain::Failure;
use drover_domain::chat::{ChannelError, Fault};
use drover_web::multipart::Form;
use drover_web::{Api, Credentials, Json, Method, RequestBuilder, Socket, Url};
use serde_json::Value;

const USER_AGENT: &str = concat!("DiscordBot (drover, ", env!("CARGO_PKG_VERSION"), ")");
const UNKNOWN_CHANNEL: u32 = 10003;
const UNKNOWN_INTERACTION: u32 = 10062;
const NO_ACCESS: [u32; 2] = [50001, 50013];

pub struct Rest {
    api: Api,
    pub token: String,
    pub config_path: String,
}

impl Rest {
    pub fn new(credentials: &Credentials) -> Result<Self, Failure> {
        Ok(Self {
            api: Api::new("Discord", "https://discord.com/api", credentials)?,
            token: credentials.token.trim_start_matches("Bot ").to_owned(),
            config_path: credentials.account.config_path(),
        })
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, ChannelError> {
        self.finish(&Method::GET, path, self.api.request(Method::GET, self.url(path))?.query(query))
            .await
    }

    pub async fn call(
        &self,
        method: Method,
        path: &[&str],
        body: Option<&Value>,
    ) -> Result<Value, ChannelError> {
        let request = self.api.request(method.clone(), self.url(path))?;
        self.finish(&method, path, body.into_iter().fold(request, RequestBuilder::json)).await
    }

    pub async fn upload(&self, path: &[&str], form: Form) -> Result<Value, ChannelError> {
        self.finish(
            &Method::POST,
            path,
            self.api.transfer(Method::POST, self.url(path))?.multipart(form),
        )
        .await
    }

    pub async fn download(&self, url: &str, limit: u64) -> Result<Vec<u8>, ChannelError> {
        let url = self.api.own_url(url, &["discordapp.com", "discordapp.net", "discord.com"])?;
        Ok(self.api.download(self.api.transfer(Method::GET, url)?, limit).await?.0)
    }

    pub async fn connect(&self, url: &str) -> Result<Socket, ChannelError> {
        let mut url = self.api.own_url(url, &["discord.gg"])?;
        url.set_query(Some("v=10&encoding=json"));
        self.api.connect(url).await
    }

    pub fn wrong_token(&self) -> ChannelError {
        Fault::Fatal.because(format!(
            "Discord does not accept the bot token. Reset it under Bot in the Developer Portal, and set {}.token.",
            self.config_path
        ))
    }

    /// `apiRoot` may be given with or without `/api` and `/v10`.
    fn url(&self, path: &[&str]) -> Url {
        let missing: &[&str] = match self.api.root_path() {
            "" => &["api", "v10"],
            root if root.ends_with("/v10") => &[],
            _ => &["v10"],
        };
        self.api.url(missing.iter().chain(path).copied())
    }

    async fn finish(
        &self,
        method: &Method,
        path: &[&str],
        request: RequestBuilder,
    ) -> Result<Value, ChannelError> {
        // A limit is for one route in one channel.
        let bucket =
            format!("{method} {}", path.iter().take(3).copied().collect::<Vec<_>>().join("/"));
        let request = request
            .header("authorization", format!("Bot {}", self.token))
            .header("user-agent", USER_AGENT);
        let answer = self.api.call(&bucket, request).await?;
        let seconds = |name| answer.header(name)?.parse().ok();
        if answer.header("x-ratelimit-remaining") == Some("0") {
            self.api.hold(&bucket, seconds("x-ratelimit-reset-after"));
        }
        let status = answer.status;
        let body = &answer.body;
        let code = body.parsed("/code").unwrap_or_default();
        let said = format!("Discord answered {status}: {} ({code}).", body.text("/message"));
        Err(match status {
            200..300 => return Ok(answer.body),
            429 => self.api.hold(
                if body.has("/global") { "" } else { &bucket },
                body.parsed("/retry_after").or(seconds("retry-after")),
            ),
            401 => self.wrong_token(),
            _ if [UNKNOWN_CHANNEL, UNKNOWN_INTERACTION].contains(&code) => {
                Fault::Gone.because(said)
            }
            _ if NO_ACCESS.contains(&code) => Fault::Refused
                .because(format!("{said} Give the bot that permission in this channel.")),
            _ => Fault::Refused.because(said),
        })
    }
}
