//! Who is at the other end of a request, as far as that can be told before any secret is shown.

use std::net::{IpAddr, Ipv4Addr};

use axum::http::{HeaderMap, header};
use drover_web::Transport;
use url::{Host, Url};

/// Proxies and tunnels add one of these.
const FORWARDING: [&str; 6] =
    ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Peer {
    /// All who come through a proxy share one address, since what a proxy says of them may be forged.
    pub address: IpAddr,
    /// Whether others on a network could read what it sends.
    pub is_exposed: bool,
}

impl Peer {
    /// A proxy may add no header at all, so behind a known one nobody counts as local.
    pub fn of(transport: Transport, headers: &HeaderMap, is_behind_proxy: bool) -> Self {
        let host = Url::parse(&format!("http://{}", text(headers, header::HOST.as_str())));
        let is_proxied = is_behind_proxy
            || FORWARDING.iter().any(|name| headers.contains_key(*name))
            || !host.is_ok_and(|it| names_this_machine(&it));
        let hides_address = transport.peer.is_loopback() && is_proxied;
        Self {
            address: if hides_address { Ipv4Addr::UNSPECIFIED.into() } else { transport.peer },
            is_exposed: !(transport.is_encrypted || transport.is_from_here)
                || matches!(text(headers, "x-forwarded-proto"), "http" | "ws"),
        }
    }

    pub fn is_local(self) -> bool {
        self.address.is_loopback()
    }
}

/// Empty if the header is missing, or is no text.
pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default()
}

pub fn names_this_machine(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stranger_is_not_local_and_plain_text_from_afar_is_exposed() {
        let judge =
            |peer: [u8; 4], is_encrypted, lines: &[(&'static str, &str)], is_behind_proxy| {
                let peer = IpAddr::from(peer);
                let transport = Transport { peer, is_from_here: peer.is_loopback(), is_encrypted };
                let mut headers = HeaderMap::new();
                for (name, value) in [("host", "127.0.0.1:1")].iter().chain(lines) {
                    headers.insert(*name, value.parse().unwrap());
                }
                let peer = Peer::of(transport, &headers, is_behind_proxy);
                (peer.is_local(), peer.is_exposed)
            };
        let (here, afar) = ([127, 0, 0, 1], [192, 0, 2, 1]);
        assert_eq!(judge(here, false, &[], false), (true, false));
        assert_eq!(judge(here, false, &[], true), (false, false));
        assert_eq!(judge(here, false, &[("host", "box.example")], false), (false, false));
        assert_eq!(judge(here, false, &[("x-forwarded-for", "127.0.0.1")], false), (false, false));
        assert_eq!(judge(here, false, &[("x-forwarded-proto", "http")], false), (false, true));
        assert_eq!(judge(afar, false, &[("x-forwarded-proto", "https")], false), (false, true));
        assert_eq!(judge(afar, true, &[], false), (false, false));
    }
}
