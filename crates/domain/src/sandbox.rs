//! What a sandbox is to hold a session to.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::text::list;
use crate::{GrantId, PermissionProfile};

/// The folder of the branches of Drover's worktrees. A sandbox in one can change no others.
pub const WORKTREE_BRANCHES: &str = "drover";

/// Nothing in a sandbox has the right to listen on a lower one.
const FIRST_OPEN_PORT: u16 = 1024;

/// Relative paths count from the workspace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxPolicy {
    /// The key or flag that asks for it.
    pub setting: String,
    pub writable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// Readable, although they lie in a hidden folder.
    pub shown: Vec<PathBuf>,
    pub network: Network,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    Open,
    /// Besides the model and Drover's bridge.
    Only(Vec<Endpoint>),
    /// The same, and the package registries. A person is asked about any other host.
    Asking(Vec<Endpoint>),
}

impl SandboxPolicy {
    /// Whether a sandbox that was made so can go on under `wanted`. It asks for a host that it lacks.
    pub fn serves(&self, wanted: &Self) -> bool {
        match (&self.network, &wanted.network) {
            (Network::Asking(own), Network::Asking(more))
                if own.iter().all(|it| more.contains(it)) =>
            {
                *self == Self { network: self.network.clone(), ..wanted.clone() }
            }
            _ => self == wanted,
        }
    }

    pub fn open(&mut self, opening: Opening) {
        match (opening, &mut self.network) {
            (Opening::Path(path), _) => self.writable.push(path),
            (Opening::Host(host), Network::Asking(hosts)) => hosts.push(host),
            (Opening::Host(_), Network::Open | Network::Only(_)) => {}
        }
    }

    /// Whether only the permission profile asks for it, which has a way to do without.
    pub fn is_optional(&self) -> bool {
        self.setting == PermissionProfile::ApproveSandboxed.as_str()
    }
}

/// What an owner has let the sandboxes of a project have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Opening {
    Host(Endpoint),
    /// A canonical path that may be written.
    Path(PathBuf),
}

impl Opening {
    /// Unlike other grants, an opening can be read back from its id.
    pub fn id(&self) -> GrantId {
        GrantId(match self {
            Self::Host(host) => format!("host:{host}"),
            Self::Path(path) => format!("path:{}", path.display()),
        })
    }

    pub fn explain_refusal(&self) -> String {
        let name = match self {
            Self::Host(host) => host.to_string(),
            Self::Path(path) => path.display().to_string(),
        };
        format!(
            "The sandbox blocked {self}. To allow that in this project, send /permissions allow {name}"
        )
    }

    pub fn of(GrantId(id): &GrantId) -> Option<Self> {
        match id.split_once(':')? {
            ("host", host) => host.parse().ok().map(Self::Host),
            ("path", path) => Some(Self::Path(path.into())),
            _ => None,
        }
    }
}

impl fmt::Display for Opening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(host) => write!(f, "reaching {host}"),
            Self::Path(path) => write!(f, "writing {}", path.display()),
        }
    }
}

impl fmt::Display for SandboxPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |paths: &[PathBuf]| list(paths.iter().map(|it| it.display()));
        f.write_str("it writes only in its folder")?;
        if !self.writable.is_empty() {
            write!(f, " and in {}", names(&self.writable))?;
        }
        f.write_str("; it cannot read Drover's files")?;
        match self.hidden.len() {
            0 => {}
            1..=3 => write!(f, " or {}", names(&self.hidden))?,
            count => write!(f, " or the {count} paths of sandbox.hide")?,
        }
        match &self.network {
            Network::Open => f.write_str("; its network is open"),
            Network::Only(hosts) if hosts.is_empty() => f.write_str("; it reaches only its model"),
            Network::Only(hosts) => write!(f, "; it reaches only its model and {}", list(hosts)),
            Network::Asking(hosts) => {
                f.write_str("; it asks for any host but its model's")?;
                hosts.iter().try_for_each(|it| write!(f, ", {it}"))?;
                f.write_str(" and the package registries")
            }
        }
    }
}

/// A host, or with `*.` all below one. Without a port it stands for those of HTTP and HTTPS.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Endpoint {
    host: Host,
    port: Option<u16>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidEndpoint {
    #[error("expected a host, such as example.com, *.example.com or example.com:8443")]
    Malformed,
    #[error("a server on this machine needs its port, from {FIRST_OPEN_PORT} up")]
    LowPort,
}

impl Endpoint {
    /// The one host that a program has tried to reach. `None` for a pattern, and for this machine.
    pub fn tried(host: &str, port: u16) -> Option<Self> {
        let port = Some(port).filter(|it| !matches!(it, 80 | 443));
        let this = Self { port, ..host.parse().ok()? };
        (!this.host().contains('*') && this.local().is_none()).then_some(this)
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.admits(&other.host(), other.port.unwrap_or(443))
    }

    pub fn admits(&self, host: &str, port: u16) -> bool {
        let has_port = self.port.map_or(matches!(port, 80 | 443), |own| own == port);
        has_port
            && match (&self.host, Host::parse(host.trim_end_matches('.'))) {
                (Host::Domain(own), Ok(Host::Domain(name))) => {
                    own.strip_prefix('*').map_or(*own == name, |ending| name.ends_with(ending))
                }
                (own, other) => other.is_ok_and(|it| it == *own),
            }
    }

    /// Its address, if it is on this machine's loopback.
    pub fn local(&self) -> Option<SocketAddr> {
        let address: IpAddr = match &self.host {
            Host::Domain(name) => (name == "localhost").then_some(Ipv4Addr::LOCALHOST)?.into(),
            Host::Ipv4(address) => (*address).into(),
            Host::Ipv6(address) => (*address).into(),
        };
        address.is_loopback().then(|| SocketAddr::new(address, self.port.unwrap_or(80)))
    }

    pub fn host(&self) -> String {
        self.host.to_string()
    }
}

impl FromStr for Endpoint {
    type Err = InvalidEndpoint;

    /// People paste whole addresses, so those count as their host.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
        let url = Url::parse(&format!("http://{rest}")).map_err(|_| InvalidEndpoint::Malformed)?;
        let name = url.host_str().unwrap_or_default().trim_end_matches('.');
        if name.strip_prefix("*.").unwrap_or(name).contains(['*', ',', '$', '{']) {
            return Err(InvalidEndpoint::Malformed);
        }
        let host = Host::parse(name).map_err(|_| InvalidEndpoint::Malformed)?;
        let this = Self { host, port: url.port() };
        match this.local() {
            Some(address) if address.port() < FIRST_OPEN_PORT => Err(InvalidEndpoint::LowPort),
            _ => Ok(this),
        }
    }
}

impl TryFrom<String> for Endpoint {
    type Error = InvalidEndpoint;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> Self {
        endpoint.to_string()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.host.fmt(f)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_admits_only_what_it_names() {
        for (rule, host, port, expected) in [
            ("example.com", "EXAMPLE.com.", 443, true),
            (" https://Example.com/v1 ", "example.com", 80, true),
            ("example.com", "example.com", 22, false),
            ("example.com", "a.example.com", 443, false),
            ("example.com:8443", "example.com", 443, false),
            ("*.example.com", "a.b.example.com", 443, true),
            ("*.example.com", "example.com", 443, false),
            ("*.example.com", "badexample.com", 443, false),
            ("*.example.com", "a.example.com.test", 443, false),
            ("[::1]:8080", "[::1]", 8080, true),
            ("127.0.0.1:8080", "127.0.0.2", 8080, false),
        ] {
            let endpoint: Endpoint = rule.parse().unwrap();
            assert_eq!(endpoint.admits(host, port), expected, "{rule} {host}:{port}");
        }
        for rule in ["", "*", "*example.com", "a.com,b.com", "a b", "a.com:x"] {
            assert_eq!(rule.parse::<Endpoint>(), Err(InvalidEndpoint::Malformed), "{rule}");
        }
        assert_eq!("localhost".parse::<Endpoint>(), Err(InvalidEndpoint::LowPort));
    }
}
