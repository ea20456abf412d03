//! The delivery flags. No channel can be set up yet, so every delivery fails before it is tried.

use drover_domain::text::list;
use drover_domain::{Failure, FailureKind};
use drover_protocol::DeliveryStatus;

use super::Args;

const CHANNELS: [&str; 5] = ["telegram", "discord", "slack", "whatsapp", "imessage"];

/// A channel that does not exist is refused before the turn runs.
pub fn preflight(args: &Args) -> Result<Option<DeliveryStatus>, Failure> {
    let mut named = [&args.reply_channel, &args.channel]
        .into_iter()
        .flatten()
        .filter(|name| *name != "last")
        .peekable();
    let reason =
        if named.peek().is_some() { "unknown_channel" } else { "channel_resolved_to_internal" };
    match named.find(|name| !CHANNELS.contains(&name.to_lowercase().as_str())) {
        Some(name) => Err(FailureKind::Input
            .because(format!("unknown channel: {name}. Use one of {}.", list(CHANNELS)))),
        None => Ok(args.deliver.then(|| DeliveryStatus::failed_preflight(reason))),
    }
}
