//! Calls, and what their errors mean. Apart from a rate limit, an error has the status 200.

use drover_domain::Failure;
use drover_domain::chat::{ChannelError, Fault, RemoteFile, Upload};
use drover_web::{Answer, Api, Credentials, Json, Method, RequestBuilder, Socket};
use serde_json::Value;

const DOMAINS: [&str; 3] = ["slack.com", "slack-files.com", "slack-gov.com"];
const BAD_TOKEN: [&str; 7] = [
    "invalid_auth",
    "not_authed",
    "account_inactive",
    "token_revoked",
    "token_expired",
    "team_disabled",
    "not_allowed_token_type",
];
const NO_FIELDS: [(&str, &str); 0] = [];
const OPEN_SOCKET: &str = "apps.connections.open";

pub struct WebApi {
    api: Api,
    bot_token: String,
    app_token: Option<String>,
    config_path: String,
}

impl WebApi {
    pub fn new(credentials: &Credentials) -> Result<Self, Failure> {
        Ok(Self {
            api: Api::new("Slack", "https://slack.com/api", credentials)?,
            bot_token: credentials.token.clone(),
            app_token: credentials.app_token.clone(),
            config_path: credentials.account.config_path(),
        })
    }

    pub async fn write(&self, method: &str, body: &Value) -> Result<Value, ChannelError> {
        let request = self
            .request(method, &self.bot_token)?
            .header("content-type", "application/json; charset=utf-8");
        // Only posts are limited for each channel; other methods are for the whole workspace.
        let bucket = if method == "chat.postMessage" { body.text("/channel") } else { method };
        Ok(self.finish(method, bucket, request.body(body.to_string())).await?.body)
    }

    /// The methods that read take no JSON.
    pub async fn read(&self, method: &str, fields: &[(&str, &str)]) -> Result<Value, ChannelError> {
        Ok(self
            .finish(method, method, self.request(method, &self.bot_token)?.form(fields))
            .await?
            .body)
    }

    /// Who the bot is. Fails for one that could never answer.
    pub async fn identify(&self) -> Result<Value, ChannelError> {
        let answer = self
            .finish(
                "auth.test",
                "auth.test",
                self.request("auth.test", &self.bot_token)?.form(&NO_FIELDS),
            )
            .await?;
        if answer
            .header("x-oauth-scopes")
            .is_some_and(|scopes| !scopes.split(',').any(|it| it.trim() == "chat:write"))
        {
            return Err(missing_scope("chat:write"));
        }
        Ok(answer.body)
    }

    pub async fn open_socket(&self) -> Result<Socket, ChannelError> {
        self.api
            .connect(self.api.own_url(self.socket_ticket().await?.text("/url"), &DOMAINS)?)
            .await
    }

    pub async fn socket_ticket(&self) -> Result<Value, ChannelError> {
        let token = self.app_token.as_ref().ok_or_else(|| {
            Fault::Fatal.because(format!(
                "Slack needs an app-level token with connections:write. Make one under Basic Information, and set {}.appToken.",
                self.config_path
            ))
        })?;
        let request = self.request(OPEN_SOCKET, token)?.form(&NO_FIELDS);
        Ok(self.finish(OPEN_SOCKET, OPEN_SOCKET, request).await?.body)
    }

    /// Uploads a file that no one can see yet, and returns its id.
    pub async fn stage(&self, file: &Upload) -> Result<String, ChannelError> {
        let slot = self
            .read(
                "files.getUploadURLExternal",
                &[("filename", &file.name), ("length", &file.bytes.len().to_string())],
            )
            .await?;
        let request = self
            .api
            .transfer(Method::POST, self.api.own_url(slot.text("/upload_url"), &DOMAINS)?)?;
        match self
            .api
            .call(
                "upload",
                request.header("content-type", "application/octet-stream").body(file.bytes.clone()),
            )
            .await?
            .status
        {
            200 => Ok(slot.text("/file_id").to_owned()),
            status => {
                Err(Fault::Refused.because(format!("Slack answered {status} to the upload.")))
            }
        }
    }

    pub async fn download(&self, file: &RemoteFile, limit: u64) -> Result<Vec<u8>, ChannelError> {
        let (url, size) = if file.handle.contains("://") {
            (file.handle.clone(), file.bytes)
        } else {
            let about = self.read("files.info", &[("file", &file.handle)]).await?;
            (
                crate::content::address(about.at("/file")).unwrap_or_default(),
                about.parsed("/file/size"),
            )
        };
        let request = self.api.transfer(Method::GET, self.api.own_url(&url, &DOMAINS)?)?;
        let (bytes, kind) = self.api.download(request.bearer_auth(&self.bot_token), limit).await?;
        if kind.starts_with("text/html") && size != Some(bytes.len() as u64) {
            return Err(Fault::Refused.because(
                "Slack sent its sign-in page. Add the scope files:read, and reinstall the app.",
            ));
        }
        Ok(bytes)
    }

    /// `apiRoot` may be given with or without `/api`.
    fn request(&self, method: &str, token: &str) -> Result<RequestBuilder, ChannelError> {
        let url = self
            .api
            .url(self.api.root_path().is_empty().then_some("api").into_iter().chain([method]));
        Ok(self.api.request(Method::POST, url)?.bearer_auth(token))
    }

    async fn finish(
        &self,
        method: &str,
        bucket: &str,
        request: RequestBuilder,
    ) -> Result<Answer, ChannelError> {
        let answer = self.api.call(bucket, request).await?;
        let code = answer.body.text("/error");
        let path = &self.config_path;
        let said = format!("Slack answered {method} with {code}.");
        Err(match code {
            _ if answer.body.has("/ok") => return Ok(answer),
            _ if answer.status == 429 || ["ratelimited", "rate_limited"].contains(&code) => {
                self.api.hold(bucket, answer.header("retry-after").and_then(|it| it.parse().ok()))
            }
            _ if BAD_TOKEN.contains(&code) && method == OPEN_SOCKET => {
                Fault::Fatal.because(format!("{said} Set {path}.appToken to an app-level token (xapp-…) with connections:write."))
            }
            _ if BAD_TOKEN.contains(&code) => Fault::Fatal.because(format!("{said} Set {path}.botToken to the Bot User OAuth Token (xoxb-…).")),
            "missing_scope" => missing_scope(answer.body.text("/needed")),
            "not_in_channel" => Fault::Refused.because(format!("{said} Invite the app to that channel.")),
            "channel_not_found" | "is_archived" => Fault::Gone.because(said),
            "service_unavailable" | "org_login_required" | "team_added_to_org" => Fault::PASSING.because(said),
            "fatal_error" | "internal_error" | "request_timeout" => Fault::Unknown.because(said),
            "" => {
                let fault = if answer.status == 200 { Fault::Unknown } else { Fault::Refused };
                fault.because(format!("Slack's answer to {method} ({}) cannot be read. Check {path}.apiRoot.", answer.status))
            }
            _ => Fault::Refused.because(said),
        })
    }
}

fn missing_scope(scope: &str) -> ChannelError {
    Fault::Fatal.because(format!("The Slack app lacks the scope {scope} (missing_scope). Add it under OAuth & Permissions, and reinstall the app."))
}
