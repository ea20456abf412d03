use std::net::{IpAddr, Ipv4Addr};

use drover_domain::{DropPolicy, QueueMode, QueueSettings};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Secret;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Gateway {
    /// 18770 unless set; 0 takes any free port.
    pub port: Option<u16>,
    /// `loopback`, `lan` (every interface), or an IP address.
    #[schemars(with = "String")]
    pub bind: Bind,
    pub auth: Auth,
    pub control_ui: ControlUi,
    /// How long running turns get to finish when the gateway is told to stop.
    pub drain_seconds: u32,
}

impl Gateway {
    pub const DEFAULT_PORT: u16 = 18770;
}

impl Default for Gateway {
    fn default() -> Self {
        Self {
            port: None,
            bind: Bind::default(),
            auth: Auth::default(),
            control_ui: ControlUi::default(),
            drain_seconds: 10,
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

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Auth {
    /// `none` lets in any local program, and is refused on other addresses.
    pub mode: Option<AuthMode>,
    /// Replaces the token that the gateway would make.
    token: Option<Secret>,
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
    /// Web origins that may connect, besides the gateway's own.
    pub allowed_origins: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Messages {
    /// What happens to chat messages that arrive during a turn.
    pub queue: Queue,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Queue {
    /// `steer` (the default), `followup`, `collect` or `interrupt`.
    #[schemars(with = "Option<String>")]
    mode: Option<QueueMode>,
    /// The mode for one channel; gateway clients are `webchat`.
    #[schemars(with = "IndexMap<String, String>")]
    by_channel: IndexMap<String, QueueMode>,
    /// How long to wait for more after a message that came during a turn; 500 unless set.
    debounce_ms: Option<u32>,
    /// How many may wait; 20 unless set.
    cap: Option<std::num::NonZeroU32>,
    /// `summarize` (the default), `old` or `new`.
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
