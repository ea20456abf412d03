use drover_web::Certificate;
use url::{Host, Url};

/// Whether a web page from `origin` may connect. It may if it is listed, or is the gateway's own.
///
/// Anybody can point a name of theirs at this machine. So matching the `Host` header proves the second only
/// for an address, for `localhost`, or for a name in the `certificate` with which the request has come.
pub fn is_trusted_origin<'a>(
    origin: &str,
    host: &str,
    certificate: Option<&Certificate>,
    mut listed: impl Iterator<Item = &'a String>,
) -> bool {
    let Ok(page) = Url::parse(origin) else { return false };
    let is_page = |url: &str| Url::parse(url).is_ok_and(|url| url.origin() == page.origin());
    let is_ours = match page.host() {
        Some(Host::Ipv4(_) | Host::Ipv6(_) | Host::Domain("localhost")) => true,
        Some(Host::Domain(name)) => certificate.is_some_and(|it| it.is_for(name)),
        None => false,
    };
    let scheme = if certificate.is_some() { "https" } else { "http" };
    listed.any(|it| is_page(it)) || (is_ours && is_page(&format!("{scheme}://{host}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_page_and_listed_ones_are_trusted() {
        for (origin, host, expected) in [
            ("http://127.0.0.1:18770", "127.0.0.1:18770", true),
            ("http://localhost:18770", "localhost:18770", true),
            ("https://ui.example", "127.0.0.1:18770", true),
            ("http://localhost:3000", "localhost:18770", false),
            ("http://rebound.example:18770", "rebound.example:18770", false),
            ("https://ui.example.net", "127.0.0.1:18770", false),
            ("null", "127.0.0.1:18770", false),
        ] {
            let listed = ["https://UI.example/".to_owned()];
            assert_eq!(is_trusted_origin(origin, host, None, listed.iter()), expected, "{origin}");
        }
    }
}
