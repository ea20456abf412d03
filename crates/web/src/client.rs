use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Client, ClientBuilder, Proxy};
use rustls::crypto::CryptoProvider;

use crate::root_cause;

/// Meta gives no file to a client that has no name.
const USER_AGENT: &str = concat!("drover/", env!("CARGO_PKG_VERSION"));
const PROXY_SCHEMES: [&str; 4] = ["http", "https", "socks5", "socks5h"];

/// By the proxy's address.
static PROXIED: Mutex<BTreeMap<String, Client>> = Mutex::new(BTreeMap::new());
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
        .user_agent(USER_AGENT)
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

/// The usual client, or one like it that goes through `proxy` whatever the environment says.
pub fn client_through(proxy: Option<&str>) -> Result<Client, String> {
    let Some(address) = proxy else { return Ok(client()?.clone()) };
    if let Some(known) = PROXIED.lock().get(address) {
        return Ok(known.clone());
    }
    let made =
        build(Client::builder().dns_resolver(crate::dns::FewAtOnce).proxy(read_proxy(address)?))?;
    PROXIED.lock().insert(address.to_owned(), made.clone());
    Ok(made)
}

/// The error leaves the address out, since it may hold a password.
pub(crate) fn read_proxy(address: &str) -> Result<Proxy, &'static str> {
    let url = url::Url::parse(address.trim()).ok();
    url.filter(|it| it.has_host() && PROXY_SCHEMES.contains(&it.scheme()))
        .and_then(|url| Proxy::all(url).ok())
        .ok_or("its proxy is no address like http://host:3128 or socks5h://host:1080")
}
