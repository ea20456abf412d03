use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use drover_domain::{DropPolicy, QueueMode, QueueSettings};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Secret;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Gateway {
    /// The port on which the gateway listens. The default is 18770, and 0 takes any free port.
    pub port: Option<u16>,
    /// The address on which the gateway listens: `loopback` (the default), `lan` for every
    /// interface, or an IP address.
    #[schemars(with = "String")]
    pub bind: Bind,
    pub auth: Auth,
    pub tls: Tls,
    /// The address at which a reverse proxy or a tunnel offers the gateway, such as
    /// `https://box.example.com`.
    #[schemars(with = "Option<String>")]
    pub public_origin: Option<PublicOrigin>,
    pub tailscale: Tailscale,
    /// Whether tokens may cross a network without TLS, both to this gateway and from this machine's
    /// commands to another. The default is `false`. It is for a network that is private already, such as
    /// a VPN or that between containers.
    pub allow_plaintext: bool,
    pub control_ui: ControlUi,
    /// How many seconds running turns get to finish when the gateway is told to stop. The default
    /// is 10.
    pub drain_seconds: u32,
    /// For how many minutes a coding agent goes on working while no gateway runs, as during a restart or
    /// after a crash. The default is 10. A change applies to agents that start after it.
    pub detach_minutes: u32,
    /// Whether the gateway keeps the machine from sleeping while a turn runs. The default is `true`.
    pub keep_awake: bool,
}

impl Gateway {
    pub const DEFAULT_PORT: u16 = 18770;

    /// Whether other machines come in through a program on this one.
    pub fn is_behind_proxy(&self) -> bool {
        self.public_origin.is_some() || self.tailscale.mode != TailscaleMode::Off
    }
}

impl Default for Gateway {
    fn default() -> Self {
        Self {
            port: None,
            bind: Bind::default(),
            auth: Auth::default(),
            tls: Tls::default(),
            public_origin: None,
            tailscale: Tailscale::default(),
            allow_plaintext: false,
            control_ui: ControlUi::default(),
            drain_seconds: 10,
            detach_minutes: 10,
            keep_awake: true,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Bind(pub IpAddr);

impl Default for Bind {
    fn default() -> Self {
        Self(Ipv4Addr::LOCALHOST.into())
    }
}

impl std::str::FromStr for Bind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "loopback" | "localhost" | "auto" => Ok(Self::default()),
            "lan" => Ok(Self(Ipv4Addr::UNSPECIFIED.into())),
            address => {
                address.parse().map(Self).map_err(|_| "expected `loopback`, `lan` or an IP address")
            }
        }
    }
}

impl TryFrom<String> for Bind {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Tls {
    /// Whether the gateway also speaks HTTPS and `wss` on its port. The default is `false`.
    pub enabled: bool,
    /// The PEM file with the certificate and its chain. It is read again when it changes.
    pub cert_path: Option<PathBuf>,
    /// The PEM file with the certificate's private key.
    pub key_path: Option<PathBuf>,
}

/// `https://` and a host, with any port.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct PublicOrigin(pub String);

impl TryFrom<String> for PublicOrigin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = url::Url::parse(text.trim()).ok().filter(|it| it.scheme() == "https");
        let url = url.ok_or("expected an address that begins with `https://`")?;
        let origin = url.origin().ascii_serialization();
        (url.as_str().strip_suffix('/') == Some(&origin))
            .then_some(Self(origin))
            .ok_or("expected only a host and any port, as the gateway needs a host name of its own")
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Tailscale {
    /// `serve` has Tailscale offer the gateway by HTTPS to your tailnet. The default is `off`. Drover
    /// does not run `funnel`, which is open to the whole internet.
    pub mode: TailscaleMode,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TailscaleMode {
    #[default]
    Off,
    Serve,
    Funnel,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Auth {
    /// How clients prove who they are. The default is `token`. `none` lets in any program on this
    /// machine. It is refused unless the gateway listens on loopback, and has no effect behind a proxy.
    pub mode: Option<AuthMode>,
    /// The owner's token, in place of the one that the gateway would make.
    token: Option<Secret>,
    /// The owner's password. It is used if `mode` is `password`, or if `token` is not set.
    password: Option<Secret>,
}

impl Auth {
    /// The owner's secret, if the config gives one.
    pub fn secret(&self) -> Option<&str> {
        let (first, second) = match self.mode {
            Some(AuthMode::Password) => (&self.password, &self.token),
            _ => (&self.token, &self.password),
        };
        first.as_ref().or(second.as_ref()).map(|secret| secret.0.as_str())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AuthMode {
    Token,
    Password,
    None,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct ControlUi {
    /// The origins of other web pages that may connect to the gateway, such as
    /// `https://example.com`.
    pub allowed_origins: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Messages {
    /// What happens to a message that arrives during a turn.
    pub queue: Queue,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Queue {
    /// `steer`, the default, adds the message to the running turn if the agent can take it.
    /// `followup` gives it a later turn. `collect` merges all waiting messages into one later turn.
    /// `interrupt` stops the turn and runs the message.
    #[schemars(with = "Option<String>")]
    mode: Option<QueueMode>,
    /// The `mode` for single channels, by channel. The page and other clients count as the channel
    /// `webchat`.
    #[schemars(with = "IndexMap<String, String>")]
    by_channel: IndexMap<String, QueueMode>,
    /// How many milliseconds must pass without a new message before the waiting ones start. The
    /// default is 500.
    debounce_ms: Option<u32>,
    /// How many messages may wait in one session. The default is 100, or 20 if `drop` is set.
    cap: Option<std::num::NonZeroU32>,
    /// What happens when the queue is full. `new`, the default, refuses the newest message. `old`
    /// refuses the oldest, and `summarize` keeps only the beginning of the oldest.
    #[schemars(with = "Option<String>")]
    drop: Option<DropPolicy>,
}

impl Queue {
    pub fn on(&self, channel: &str) -> QueueSettings {
        let mode = self.by_channel.get(channel).copied().or(self.mode);
        QueueSettings {
            mode,
            debounce_ms: self.debounce_ms,
            cap: self.cap.map(Into::into),
            drop: self.drop,
        }
    }
}
