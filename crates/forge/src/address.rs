//! Which repository the address of a git remote names.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// It holds nothing of a login that the address had.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    /// The scheme, host and port of its web pages.
    origin: String,
    /// What stands between that and the owner, with a slash before each part.
    prefix: String,
    pub owner: String,
    pub name: String,
}

impl Repository {
    /// `None` for a path on this machine.
    pub fn of_remote(address: &str) -> Option<Self> {
        let url = match address.split_once(':')? {
            (_, rest) if rest.starts_with("//") => Url::parse(address),
            (host, path) if !host.contains('/') => Url::parse(&format!("ssh://{host}/{path}")),
            _ => return None,
        };
        let url = url.ok()?;
        let origin = match (url.scheme(), url.host_str()?.to_lowercase()) {
            ("http" | "https", _) => url.origin().ascii_serialization(),
            (_, host) => format!("https://{}", host.strip_prefix("ssh.").unwrap_or(&host)),
        };
        let mut parts: Vec<_> = url.path_segments()?.filter(|it| !it.is_empty()).collect();
        let (name, owner) = (parts.pop()?, parts.pop()?.to_owned());
        let name = name.strip_suffix(".git").unwrap_or(name).to_owned();
        Some(Self { origin, prefix: parts.iter().flat_map(|it| ["/", it]).collect(), owner, name })
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn host(&self) -> &str {
        let authority = self.authority();
        let has_port = |(_, port): &(&str, &str)| port.parse::<u16>().is_ok();
        authority.rsplit_once(':').filter(has_port).map_or(authority, |(host, _)| host)
    }

    /// The page on which a person can open a pull request.
    pub fn page_to_propose(&self, base: &str, head: &str) -> String {
        let home = format!("{}/{self}", self.site());
        let [base, head] = [base, head].map(|it| {
            url::form_urlencoded::byte_serialize(it.as_bytes())
                .collect::<String>()
                .replace("%2F", "/")
        });
        match self.host() {
            host if host.contains("gitlab") => format!(
                "{home}/-/merge_requests/new?merge_request%5Bsource_branch%5D={head}&merge_request%5Btarget_branch%5D={base}"
            ),
            "bitbucket.org" => format!("{home}/pull-requests/new?source={head}&dest={base}"),
            _ => format!("{home}/compare/{base}...{head}"),
        }
    }

    /// Whether a token may be sent to it.
    pub fn is_private_way(&self) -> bool {
        Url::parse(&self.origin).is_ok_and(|it| it.scheme() == "https" || is_loopback(&it))
    }

    pub(crate) fn authority(&self) -> &str {
        self.origin.split_once("://").map_or("", |(_, authority)| authority)
    }

    pub(crate) fn site(&self) -> String {
        format!("{}{}", self.origin, self.prefix)
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_a_remote_names_its_repository() {
        let page = |address| Some(Repository::of_remote(address)?.page_to_propose("main", "a/b#c"));
        for address in [
            "git@github.com:ann/shop.git",
            "github.com:ann/shop",
            "ssh://git@ssh.github.com:443/ann/shop.git",
            "https://ann:secret@GitHub.com/ann/shop/",
        ] {
            assert_eq!(
                page(address).unwrap(),
                "https://github.com/ann/shop/compare/main...a/b%23c"
            );
        }
        assert_eq!(
            page("http://box:3000/git/ann/shop.git").unwrap(),
            "http://box:3000/git/ann/shop/compare/main...a/b%23c"
        );
        assert!(page("git@gitlab.com:a/b/c.git").unwrap().contains("/a/b/c/-/merge_requests/new?"));
        for local in ["/srv/ann/shop.git", "../a:b/shop", "file:///srv/ann/shop", "host:shop"] {
            assert_eq!(page(local), None, "{local}");
        }
    }
}
