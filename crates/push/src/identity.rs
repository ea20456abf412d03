//! The sender's key of RFC 8292. A subscription takes messages only from the key that it was made for.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use drover_web::Url;
use jiff::Timestamp;
use parking_lot::Mutex;
use ring::error::Unspecified;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::json;

/// Half of the most that services allow, so that a clock may be wrong either way.
const SIGNATURE_SECONDS: i64 = 12 * 3600;
/// Apple asks for a new signature at most once an hour.
const REUSE_SECONDS: i64 = 3600;

pub struct Identity {
    key: EcdsaKeyPair,
    /// By the origin of the push service, and the contact.
    signatures: Mutex<HashMap<(String, String), Signature>>,
}

struct Signature {
    made_at: i64,
    header: String,
}

impl Identity {
    /// A new private key, as the text that [`read`](Self::read) takes.
    pub fn generate() -> io::Result<String> {
        let key = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new());
        key.map(|it| BASE64.encode(it)).map_err(io::Error::other)
    }

    pub fn read(text: &str) -> io::Result<Self> {
        let bytes = BASE64.decode(text).map_err(io::Error::other)?;
        let pair = EcdsaKeyPair::from_pkcs8(&ES256, &bytes, &SystemRandom::new());
        pair.map(|key| Self { key, signatures: Mutex::default() }).map_err(io::Error::other)
    }

    /// What a browser subscribes with.
    pub fn public_key(&self) -> String {
        BASE64.encode(self.key.public_key())
    }

    pub(crate) fn authorization(
        &self,
        to: &Url,
        contact: &str,
        now: Timestamp,
    ) -> Result<String, Unspecified> {
        let (origin, now) = (to.origin().ascii_serialization(), now.as_second());
        let mut signatures = self.signatures.lock();
        signatures.retain(|_, it| (0..=REUSE_SECONDS).contains(&(now - it.made_at)));
        let signature = match signatures.entry((origin.clone(), contact.to_owned())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Signature { made_at: now, header: self.sign(&origin, contact, now)? })
            }
        };
        Ok(signature.header.clone())
    }

    fn sign(&self, origin: &str, contact: &str, now: i64) -> Result<String, Unspecified> {
        let claims = json!({ "aud": origin, "exp": now + SIGNATURE_SECONDS, "sub": contact });
        let parts = [json!({ "typ": "JWT", "alg": "ES256" }), claims];
        let signed = parts.map(|it| BASE64.encode(it.to_string())).join(".");
        let signature = BASE64.encode(self.key.sign(&SystemRandom::new(), signed.as_bytes())?);
        Ok(format!("vapid t={signed}.{signature}, k={}", self.public_key()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_serves_one_service_for_an_hour() {
        let identity = Identity::read(&Identity::generate().unwrap()).unwrap();
        let header = |to: &str, second| {
            let now = Timestamp::from_second(second).unwrap();
            identity.authorization(&to.parse().unwrap(), "mailto:a@example.com", now).unwrap()
        };
        let first = header("https://one.example/a", 10_000);
        assert_eq!(header("https://one.example/b", 13_600), first);
        assert_ne!(header("https://two.example/a", 13_600), first);
        let second = header("https://one.example/a", 13_601);
        assert_ne!(second, first);
        assert_ne!(header("https://one.example/a", 500), second, "the clock was set back");
    }
}
