//! Delivery to a chat. No channel can be set up yet, so each fails before it is tried.

use drover_domain::text::{excerpt, list};
use drover_domain::{Failure, FailureKind};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::AgentParams;

const CHANNELS: [&str; 5] = ["telegram", "discord", "slack", "whatsapp", "imessage"];
/// Names that stand for no outside channel.
const INTERNAL: [&str; 2] = ["last", "webchat"];

/// How a requested delivery went.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DeliveryStatus {
    requested: bool,
    attempted: bool,
    status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl DeliveryStatus {
    /// `None` if no delivery was asked for. A channel that does not exist is refused outright.
    pub fn preflight(params: &AgentParams) -> Result<Option<Self>, Failure> {
        let named: Vec<_> = ([&params.reply_channel, &params.channel].into_iter().flatten())
            .map(|name| name.to_lowercase())
            .filter(|name| !INTERNAL.contains(&name.as_str()))
            .collect();
        if let Some(name) = named.iter().find(|name| !CHANNELS.contains(&name.as_str())) {
            let (name, known) = (excerpt(name, 80), list(CHANNELS));
            return Err(
                FailureKind::Input.because(format!("unknown channel: {name}. Use one of {known}."))
            );
        }
        let reason =
            if named.is_empty() { "channel_resolved_to_internal" } else { "unknown_channel" };
        Ok((params.deliver == Some(true)).then(|| Self {
            requested: true,
            attempted: false,
            status: "failed".to_owned(),
            reason: Some(reason.to_owned()),
            rest: Map::from_iter([
                ("succeeded".to_owned(), false.into()),
                ("error".to_owned(), true.into()),
            ]),
        }))
    }

    pub fn is_failure(&self) -> bool {
        !matches!(self.status.as_str(), "sent" | "suppressed")
    }
}
