//! The sender's key of RFC 8292. A subscription takes messages only from the key that it was made for.

use std::io;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use drover_web::Url;
use jiff::Timestamp;
use ring::error::Unspecified;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::json;

/// Half of the most that services allow, so that a clock may be wrong either way.
const SIGNATURE_SECONDS: i64 = 12 * 3600;

pub struct Identity(EcdsaKeyPair);

impl Identity {
    /// A new private key, as the text that [`read`](Self::read) takes.
    pub fn generate() -> io::Result<String> {
        let key = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new());
        key.map(|it| BASE64.encode(it)).map_err(io::Error::other)
    }

    pub fn read(text: &str) -> io::Result<Self> {
        let bytes = BASE64.decode(text).map_err(io::Error::other)?;
        let pair = EcdsaKeyPair::from_pkcs8(&ES256, &bytes, &SystemRandom::new());
        pair.map(Self).map_err(io::Error::other)
    }

    /// What a browser subscribes with.
    pub fn public_key(&self) -> String {
        BASE64.encode(self.0.public_key())
    }

    pub(crate) fn authorization(&self, to: &Url, contact: &str) -> Result<String, Unspecified> {
        let claims = json!({
            "aud": to.origin().ascii_serialization(),
            "exp": Timestamp::now().as_second() + SIGNATURE_SECONDS,
            "sub": contact,
        });
        let parts = [json!({ "typ": "JWT", "alg": "ES256" }), claims];
        let signed = parts.map(|it| BASE64.encode(it.to_string())).join(".");
        let signature = BASE64.encode(self.0.sign(&SystemRandom::new(), signed.as_bytes())?);
        Ok(format!("vapid t={signed}.{signature}, k={}", self.public_key()))
    }
}
