use std::sync::LazyLock;
use std::time::Duration;

use reqwest::{Client, ClientBuilder};
use rustls::crypto::CryptoProvider;

use crate::root_cause;

static CLIENT: LazyLock<Result<Client, String>> =
    LazyLock::new(|| build(Client::builder().dns_resolver(crate::dns::FewAtOnce)));

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but its successor needs cmake to build"
)]
pub fn ciphers() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn build(builder: ClientBuilder) -> Result<Client, String> {
    let _ = ciphers().install_default();
    builder
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        // A request on a connection that the server has just closed looks like one that got lost.
        .pool_idle_timeout(Duration::from_secs(20))
        .build()
        .map_err(|error| format!("{}. Install the system's CA certificates", root_cause(&error)))
}

/// The usual client of this process. It follows no redirect, so a key goes nowhere else.
pub fn client() -> Result<&'static Client, &'static str> {
    CLIENT.as_ref().map_err(String::as_str)
}
