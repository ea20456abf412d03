use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use drover_web::{Forbidden, PublicClient, Url};
use serde::{Deserialize, Serialize};

const MAX_ENDPOINT_BYTES: usize = 2048;
const SECRET_BYTES: usize = 16;

/// Where a browser takes messages, and the keys for which they are encrypted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Subscription {
    endpoint: Url,
    key: Vec<u8>,
    secret: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidSubscription {
    #[error("its endpoint is no URL of at most {MAX_ENDPOINT_BYTES} bytes")]
    Endpoint,
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
    #[error("its keys are not those of Web Push")]
    Keys,
}

impl Subscription {
    /// Takes the texts that a browser gives.
    pub fn new(endpoint: &str, p256dh: &str, auth: &str) -> Result<Self, InvalidSubscription> {
        let url = endpoint.parse().ok().filter(|_| endpoint.len() <= MAX_ENDPOINT_BYTES);
        let endpoint = url.ok_or(InvalidSubscription::Endpoint)?;
        PublicClient::check(&endpoint)?;
        let decode = |text: &str| BASE64.decode(text.trim_end_matches('=')).unwrap_or_default();
        let this = Self { endpoint, key: decode(p256dh), secret: decode(auth) };
        let works =
            this.secret.len() == SECRET_BYTES && crate::encryption::encrypt(&this, b"").is_ok();
        works.then_some(this).ok_or(InvalidSubscription::Keys)
    }

    pub(crate) fn endpoint(&self) -> &Url {
        &self.endpoint
    }

    pub(crate) fn key(&self) -> &[u8] {
        &self.key
    }

    pub(crate) fn secret(&self) -> &[u8] {
        &self.secret
    }
}
