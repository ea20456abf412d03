//! Calls to Meta's Graph API, and what its errors mean.

use drover_domain::Failure;
use drover_domain::chat::{ChannelError, Fault, Upload, phone_number};
use drover_domain::text::excerpt;
use drover_web::multipart::{Form, Part};
use drover_web::{Api, Json, Method, RequestBuilder};
use serde_json::Value;

use super::CloudSettings;

const ROOT: &str = "https://graph.facebook.com/v23.0";
const MEDIA_DOMAINS: [&str; 4] = ["fbsbx.com", "facebook.com", "fbcdn.net", "whatsapp.net"];

const PASSING: [u32; 5] = [1, 2, 131_000, 131_016, 131_057];

pub struct Graph {
    api: Api,
    token: String,
    phone_number_id: String,
    config_path: String,
}

impl Graph {
    pub fn new(
        CloudSettings { credentials, phone_number_id, .. }: &CloudSettings,
    ) -> Result<Self, Failure> {
        Ok(Self {
            api: Api::new("WhatsApp", ROOT, credentials)?,
            token: credentials.token.clone(),
            phone_number_id: phone_number_id.clone(),
            config_path: credentials.account.config_path(),
        })
    }

    pub async fn own_number(&self) -> Result<String, ChannelError> {
        let request = self.api.request(Method::GET, self.api.url([&*self.phone_number_id]))?;
        let me = self.call("me", request).await.map_err(|error| match error.fault {
            Fault::Refused => Fault::Fatal.because(format!(
                "{error} Check {}.phoneNumberId, which is an id and not the number itself.",
                self.config_path
            )),
            _ => error,
        })?;
        let shown = me.text("/display_phone_number");
        Ok(phone_number(shown).unwrap_or_else(|| shown.to_owned()))
    }

    /// A rate limit for one recipient holds back only its `bucket`.
    pub async fn message(&self, bucket: &str, body: &Value) -> Result<Value, ChannelError> {
        let url = self.api.url([&self.phone_number_id, "messages"]);
        self.call(bucket, self.api.request(Method::POST, url)?.json(body)).await
    }

    /// Returns the id under which a message can carry it.
    pub async fn upload(
        &self,
        file: &Upload,
        media_type: &'static str,
    ) -> Result<String, ChannelError> {
        let part =
            Part::bytes(file.bytes.clone()).file_name(file.name.clone()).mime_str(media_type);
        let part = part.map_err(|error| Fault::Refused.because(error.to_string()))?;
        let form = Form::new()
            .text("messaging_product", "whatsapp")
            .text("type", media_type)
            .part("file", part);
        let url = self.api.url([&self.phone_number_id, "media"]);
        let stored =
            self.call("media", self.api.transfer(Method::POST, url)?.multipart(form)).await?;
        stored.parsed("/id").ok_or_else(|| Fault::PASSING.because("WhatsApp gave the file no id."))
    }

    pub async fn download(&self, id: &str, limit: u64) -> Result<Vec<u8>, ChannelError> {
        let found = self.call("media", self.api.request(Method::GET, self.api.url([id]))?).await?;
        let url = self.api.own_url(found.text("/url"), &MEDIA_DOMAINS)?;
        let request = self.api.transfer(Method::GET, url)?.bearer_auth(&self.token);
        let (bytes, kind) = self.api.download(request, limit).await?;
        if kind.starts_with("text/html") && !found.text("/mime_type").starts_with("text/html") {
            return Err(
                Fault::Refused.because("WhatsApp sent a web page in its place. Send it again.")
            );
        }
        Ok(bytes)
    }

    async fn call(&self, bucket: &str, request: RequestBuilder) -> Result<Value, ChannelError> {
        // These say that it had no effect, though they may come with the status 500.
        let is_passing =
            |body: &Value| body.parsed("/error/code").is_some_and(|it| PASSING.contains(&it));
        let answer =
            self.api.call_unless(bucket, request.bearer_auth(&self.token), is_passing).await?;
        match answer.status {
            _ if answer.body.has("/error/code") => {
                Err(self.error(bucket, answer.body.at("/error")))
            }
            200..300 => Ok(answer.body),
            429 => Err(self
                .api
                .hold(bucket, answer.header("retry-after").and_then(|it| it.parse().ok()))),
            status => Err(Fault::Refused.because(format!("WhatsApp answered {status}."))),
        }
    }

    /// It goes by the code, since even a rate limit may come with the status 400.
    pub fn error(&self, bucket: &str, error: &Value) -> ChannelError {
        match error.parsed::<u32>("/code") {
            Some(131_056) => self.api.hold(bucket, None),
            Some(4 | 80_007 | 130_429) => self.api.hold("", None),
            Some(code) if PASSING.contains(&code) => Fault::PASSING.because(self.cause(error)),
            Some(0 | 3 | 10 | 190 | 200..300 | 368 | 131_031) => {
                Fault::Fatal.because(self.cause(error))
            }
            _ => Fault::Refused.because(self.cause(error)),
        }
    }

    pub fn cause(&self, error: &Value) -> String {
        let code = error.parsed::<u32>("/code");
        let words = ["/error_data/details", "/message", "/title"].map(|it| error.text(it));
        let words = words.into_iter().find(|it| !it.is_empty()).unwrap_or("no reason given");
        let words = words.replace(&self.token, "[token]");
        let said = format!(
            "WhatsApp says: {} (code {}).",
            excerpt(words.trim_end_matches('.'), 300),
            error.at("/code")
        );
        match code {
            Some(131_047) => "WhatsApp's 24-hour window is closed: a business may write only within a day of \
                the person's last message (code 131047). Have them write, then use `drover deliveries retry`."
                .to_owned(),
            Some(0 | 3 | 10 | 190 | 200..300) => format!(
                "{said} Set {}.accessToken to a token that has whatsapp_business_messaging.",
                self.config_path
            ),
            Some(368 | 131_031 | 131_042) => format!("{said} See the account in WhatsApp Manager."),
            _ => said,
        }
    }
}
