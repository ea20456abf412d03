use std::collections::HashMap;
use std::time::Duration;

use drover_domain::chat::{Account, ChannelError, Fault};
use drover_domain::{Failure, FailureKind};
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use crate::root_cause;

const DEADLINE: Duration = Duration::from_secs(30);
const TRANSFER_DEADLINE: Duration = Duration::from_mins(3);
const MAX_ANSWER_BYTES: u64 = 32 << 20;
/// A longer hold is not waited out here; the caller is told to come back.
const SHORT_HOLD: Duration = Duration::from_secs(2);
const MAX_HOLD: Duration = Duration::from_hours(24);

/// What an account needs in order to call its platform.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    pub account: Account,
    pub token: String,
    pub app_token: Option<String>,
    pub api_root: Option<String>,
    pub proxy: Option<String>,
}

/// One account's way to its platform.
pub struct Api {
    name: &'static str,
    root: Url,
    proxy: Option<String>,
    /// Until when nothing may be sent, by bucket. The empty one holds back all.
    holds: Mutex<HashMap<String, Instant>>,
}

pub struct Answer {
    pub status: u16,
    /// `Null` if it is not JSON.
    pub body: Value,
    headers: HeaderMap,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

impl Api {
    pub fn new(
        name: &'static str,
        usual_root: &str,
        credentials: &Credentials,
    ) -> Result<Self, Failure> {
        let root = Url::parse(credentials.api_root.as_deref().unwrap_or(usual_root).trim()).ok();
        let root =
            root.filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| {
                FailureKind::Config.because(format!(
                    "{}.apiRoot is no URL. It looks like {usual_root}.",
                    credentials.account.config_path()
                ))
            })?;
        let proxy = credentials.proxy.clone().filter(|it| !it.trim().is_empty());
        if let Some(Err(problem)) = proxy.as_deref().map(crate::client::read_proxy) {
            let path = credentials.account.config_path();
            return Err(FailureKind::Config
                .because(format!("{name} cannot be reached: {problem}. Correct {path}.proxy.")));
        }
        Ok(Self { name, root, proxy, holds: Mutex::default() })
    }

    /// The path of `apiRoot`, less a last slash.
    pub fn root_path(&self) -> &str {
        self.root.path().trim_end_matches('/')
    }

    /// Each segment is escaped, so that an id cannot lead elsewhere.
    pub fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.root.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    /// A URL that the platform gave, if it is at `apiRoot`'s host or encrypted to one of `domains`.
    pub fn own_url(&self, text: &str, domains: &[&str]) -> Result<Url, ChannelError> {
        let is_own = |url: &Url| {
            let host = url.host_str().unwrap_or_default();
            let is_within = |domain: &&str| {
                host.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
            };
            let is_encrypted = ["https", "wss"].contains(&url.scheme());
            (url.host() == self.root.host() && (is_encrypted || self.root.scheme() == "http"))
                || (is_encrypted && domains.iter().any(is_within))
        };
        Url::parse(text).ok().filter(is_own).ok_or_else(|| {
            Fault::Refused.because(format!("{} named an address that is not its own.", self.name))
        })
    }

    pub fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, ChannelError> {
        let client = crate::client_through(self.proxy.as_deref()).map_err(|cause| {
            Fault::Fatal.because(format!("{} cannot be reached: {cause}.", self.name))
        })?;
        Ok(client.request(method, url).timeout(DEADLINE))
    }

    /// For a request that carries a file.
    pub fn transfer(&self, method: Method, url: Url) -> Result<RequestBuilder, ChannelError> {
        Ok(self.request(method, url)?.timeout(TRANSFER_DEADLINE))
    }

    /// Sends once its `bucket` is free. An answer of 500 or more is an unknown outcome.
    pub async fn call(
        &self,
        bucket: &str,
        request: RequestBuilder,
    ) -> Result<Answer, ChannelError> {
        self.call_unless(bucket, request, |_| false).await
    }

    /// As [`call`](Self::call), but gives an answer of 500 or more if its body `explains` it.
    pub async fn call_unless(
        &self,
        bucket: &str,
        request: RequestBuilder,
        explains: fn(&Value) -> bool,
    ) -> Result<Answer, ChannelError> {
        let until = [bucket, ""]
            .into_iter()
            .filter_map(|bucket| self.holds.lock().get(bucket).copied())
            .max();
        match until.map(|until| until.duration_since(Instant::now())) {
            Some(wait) if wait > SHORT_HOLD => return Err(self.too_fast(wait)),
            Some(wait) if !wait.is_zero() => tokio::time::sleep(wait).await,
            _ => {}
        }
        let response = self.send(request).await?;
        let status = response.status();
        let headers = response.headers().clone();
        let body = self.read(response, MAX_ANSWER_BYTES).await?;
        let body = drover_domain::json::from_slice(&body).unwrap_or_default();
        if status.is_server_error() && !explains(&body) {
            return Err(Fault::Unknown.because(format!("{} answered {status}.", self.name)));
        }
        Ok(Answer { status: status.as_u16(), body, headers })
    }

    /// Keeps a bucket shut for as long as the platform asked, or a second if it did not say.
    pub fn hold(&self, bucket: &str, seconds: Option<f64>) -> ChannelError {
        let wait = seconds
            .and_then(|it| Duration::try_from_secs_f64(it).ok())
            .unwrap_or(Duration::from_secs(1))
            .min(MAX_HOLD);
        let mut holds = self.holds.lock();
        let now = Instant::now();
        holds.retain(|_, until| *until > now);
        let until = holds.entry(bucket.to_owned()).or_insert(now);
        *until = (now + wait).max(*until);
        self.too_fast(wait)
    }

    fn too_fast(&self, wait: Duration) -> ChannelError {
        Fault::Later(wait).because(format!(
            "{} asks for a pause of {:.0} s.",
            self.name,
            wait.as_secs_f32().ceil()
        ))
    }

    /// Also returns the media type that the server gave.
    pub async fn download(
        &self,
        request: RequestBuilder,
        limit: u64,
    ) -> Result<(Vec<u8>, String), ChannelError> {
        let response = self.send(request).await?;
        let status = response.status();
        if !status.is_success() {
            let fault = if status.is_server_error() || status == 429 {
                Fault::PASSING
            } else {
                Fault::Refused
            };
            return Err(fault.because(format!("{} answered {status}.", self.name)));
        }
        let kind = response
            .headers()
            .get("content-type")
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default()
            .to_owned();
        Ok((self.read(response, limit).await?, kind))
    }

    /// The status, whatever it is, and the body.
    pub async fn fetch(
        &self,
        request: RequestBuilder,
        limit: u64,
    ) -> Result<(u16, Vec<u8>), ChannelError> {
        let response = self.send(request).await?;
        Ok((response.status().as_u16(), self.read(response, limit).await?))
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, ChannelError> {
        request.send().await.map_err(|error| self.failure(error))
    }

    async fn read(&self, mut response: Response, limit: u64) -> Result<Vec<u8>, ChannelError> {
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failure(error))? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() as u64 > limit {
                return Err(
                    Fault::Refused.because(format!("It is larger than {} MiB.", limit >> 20))
                );
            }
        }
        Ok(bytes)
    }

    pub(crate) fn failure(&self, error: reqwest::Error) -> ChannelError {
        let fault = match &error {
            error if error.is_builder() => Fault::Refused,
            error if error.is_connect() => Fault::PASSING,
            _ => Fault::Unknown,
        };
        // A URL may hold the token.
        let cause = root_cause(&error.without_url());
        let host = self.root.host_str().unwrap_or_default();
        let way = if self.proxy.is_some() { " through the proxy" } else { "" };
        fault.because(format!("{} ({host}) did not answer{way}: {cause}.", self.name))
    }
}

/// For catching up: `Null` for what the bot may not see, and a rate limit is waited out a few times,
/// since starting over would only meet it again.
pub async fn read_with_retries<F: Future<Output = Result<Value, ChannelError>>>(
    read: impl Fn() -> F,
) -> Result<Value, ChannelError> {
    let mut waits = 0..5;
    loop {
        match read().await {
            Err(ChannelError { fault: Fault::Refused | Fault::Gone, .. }) => {
                return Ok(Value::Null);
            }
            Err(ChannelError { fault: Fault::Later(wait), .. })
                if !wait.is_zero() && waits.next().is_some() =>
            {
                tokio::time::sleep(wait).await;
            }
            result => return result,
        }
    }
}
