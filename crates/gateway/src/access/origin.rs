use url::{Host, Url};

/// Whether a web page from `origin` may connect. It may if it is listed, or is the gateway's own.
///
/// Matching the `Host` header proves that only for an address or `localhost`: anybody can point a
/// name of theirs at this machine.
pub fn is_trusted_origin(origin: &str, host: &str, allowed: &[String]) -> bool {
    let Ok(page) = Url::parse(origin) else { return false };
    let is_page = |url: &str| Url::parse(url).is_ok_and(|url| url.origin() == page.origin());
    let is_address =
        matches!(page.host(), Some(Host::Ipv4(_) | Host::Ipv6(_) | Host::Domain("localhost")));
    allowed.iter().any(|it| is_page(it)) || (is_address && is_page(&format!("http://{host}")))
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
            let trusted = is_trusted_origin(origin, host, &["https://UI.example/".to_owned()]);
            assert_eq!(trusted, expected, "{origin}");
        }
    }
}
