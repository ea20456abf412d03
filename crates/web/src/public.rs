//! A client that reaches only the public internet, and that by HTTPS.
//!
//! Names are checked in the resolver, so a connection goes to the very addresses that passed.

use std::error::Error;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, RequestBuilder};
use url::{Host, Url};

/// The ranges of IANA's special-purpose registries that are not globally reachable, with multicast
/// and the tunnels that can lead anywhere.
#[rustfmt::skip]
const RESERVED: [&str; 18] = [
    "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
    "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15",
    "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",
    "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Forbidden {
    #[error("it is not HTTPS")]
    NotHttps,
    #[error("it leads to {0}, which is no public address")]
    Address(IpAddr),
}

impl Forbidden {
    /// The refusal that a request failed of, if it did.
    pub fn behind<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Self> {
        std::iter::successors(Some(error), |error| (*error).source())
            .find_map(|it| it.downcast_ref())
    }
}

pub struct PublicClient(Client);

impl PublicClient {
    pub fn shared() -> Result<&'static Self, &'static str> {
        static SHARED: LazyLock<Result<PublicClient, String>> =
            LazyLock::new(|| PublicClient::new(crate::dns::FewAtOnce));
        SHARED.as_ref().map_err(String::as_str)
    }

    /// It uses no proxy, since that would look the name up anew.
    fn new(resolver: impl Resolve + 'static) -> Result<Self, String> {
        crate::client::build(Client::builder().no_proxy().dns_resolver(Checked(resolver))).map(Self)
    }

    /// All that can be told without a lookup. A `Url` has already read every spelling of an address.
    pub fn check(url: &Url) -> Result<(), Forbidden> {
        match url.host() {
            Some(Host::Ipv4(address)) => check_address(address.into())?,
            Some(Host::Ipv6(address)) => check_address(address.into())?,
            _ => {}
        }
        if url.scheme() == "https" { Ok(()) } else { Err(Forbidden::NotHttps) }
    }

    pub fn post(&self, url: Url) -> Result<RequestBuilder, Forbidden> {
        Self::check(&url).map(|()| self.0.post(url))
    }
}

struct Checked<R>(R);

impl<R: Resolve> Resolve for Checked<R> {
    fn resolve(&self, name: Name) -> Resolving {
        let lookup = self.0.resolve(name);
        Box::pin(async move {
            let addresses: Vec<_> = lookup.await?.collect();
            addresses.iter().try_for_each(|it| check_address(it.ip()))?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

fn check_address(address: IpAddr) -> Result<(), Forbidden> {
    let meant = match address.to_canonical() {
        IpAddr::V6(address) => behind_nat64(address).map_or(address.into(), IpAddr::V4),
        address @ IpAddr::V4(_) => address,
    };
    let is_assigned = match meant {
        IpAddr::V4(_) => true,
        IpAddr::V6(address) => matches!(address.segments(), [0x2000..0x4000, ..]),
    };
    let is_outside = |range: &&str| range.parse::<IpNet>().is_ok_and(|it| !it.contains(&meant));
    if is_assigned && RESERVED.iter().all(is_outside) {
        Ok(())
    } else {
        Err(Forbidden::Address(address))
    }
}

fn behind_nat64(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let [.., a, b, c, d] = address.octets();
    matches!(address.segments(), [0x64, 0xff9b, 0, 0, 0, 0, ..]).then(|| [a, b, c, d].into())
}

#[cfg(test)]
mod tests {
    use std::net::{SocketAddr, TcpListener};

    use parking_lot::Mutex;

    use super::*;

    /// Gives these answers in turn.
    struct Scripted(Mutex<Vec<Vec<&'static str>>>);

    impl Resolve for Scripted {
        fn resolve(&self, _: Name) -> Resolving {
            let answer = self
                .0
                .lock()
                .remove(0)
                .into_iter()
                .map(|it| SocketAddr::new(it.parse().unwrap(), 0));
            Box::pin(std::future::ready(Ok(Box::new(answer) as Addrs)))
        }
    }

    #[test]
    fn no_spelling_of_a_private_address_passes() {
        let check = |host: &str| PublicClient::check(&format!("https://{host}/").parse().unwrap());
        let private = "127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 0 127.0.0.1. ①②⑦.0.0.1 %31%32%37.0.0.1 \
            a.example@10.0.0.1 172.31.255.255 192.168.1.1 169.254.1.1 100.64.0.1 198.19.0.1 224.0.0.1 255.255.255.255 \
            [::] [::1] [::ffff:127.0.0.1] [::ffff:a9fe:101] [::10.0.0.1] [64:ff9b::10.0.0.1] [64:ff9b:1::1] \
            [2002:7f00:1::] [2001::1] [fe80::1] [fec0::1] [fd00::1] [ff02::1]";
        for host in private.split(' ') {
            assert!(matches!(check(host), Err(Forbidden::Address(_))), "{host}");
        }
        for host in
            "a.example 172.32.0.1 100.128.0.1 [2a00::1] [::ffff:172.32.0.1] [64:ff9b::172.32.0.1]"
                .split(' ')
        {
            assert_eq!(check(host), Ok(()), "{host}");
        }
        assert_eq!(
            PublicClient::check(&"http://a.example/".parse().unwrap()),
            Err(Forbidden::NotHttps)
        );
    }

    #[tokio::test]
    async fn the_addresses_that_were_checked_are_the_ones_handed_on() {
        let resolver =
            Checked(Scripted(vec![vec!["172.32.0.1"], vec!["172.32.0.1", "10.0.0.1"]].into()));
        let resolve = || resolver.resolve("a.example".parse().unwrap());
        assert_eq!(
            resolve().await.unwrap().map(|it| it.to_string()).collect::<Vec<_>>(),
            ["172.32.0.1:0"]
        );
        assert_eq!(
            resolve().await.err().unwrap().to_string(),
            "it leads to 10.0.0.1, which is no public address"
        );
    }

    #[tokio::test]
    async fn a_name_that_leads_to_loopback_is_never_connected_to() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        server.set_nonblocking(true).unwrap();
        let client = PublicClient::new(Scripted(vec![vec!["127.0.0.1"]].into())).unwrap();
        let url = format!("https://a.example:{}/", server.local_addr().unwrap().port());
        let error = client.post(url.parse().unwrap()).unwrap().send().await.unwrap_err();
        assert_eq!(
            Forbidden::behind(&error),
            Some(&Forbidden::Address(Ipv4Addr::LOCALHOST.into()))
        );
        assert_eq!(server.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    }
}
