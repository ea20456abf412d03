//! Deliveries and pairings as the protocol shows them, for the gateway and the command line alike.

use drover_domain::text::excerpt;
use drover_protocol::{DeliveryRow, PairingRow};
use drover_store::{Content, Delivery, Pairing};

pub fn pairing_row(pairing: &Pairing) -> PairingRow {
    let Pairing { address, sender, name, code, is_owner, created_at } = pairing.clone();
    PairingRow {
        channel: address.account.channel,
        account_id: address.account.id,
        id: sender,
        name,
        code,
        owner: is_owner,
        created_at,
    }
}

pub fn delivery_text(delivery: &Delivery) -> &str {
    match &delivery.content {
        Content::Message(message) => &message.text,
        Content::Turn { outcome, .. } => {
            outcome.status.problem().filter(|_| outcome.reply.is_empty()).unwrap_or(&outcome.reply)
        }
    }
}

pub fn delivery_row(delivery: &Delivery) -> DeliveryRow {
    let Delivery { id, address, content, parts, progress, created_at, .. } = delivery;
    DeliveryRow {
        id: id.0,
        status: progress.state.as_str().to_owned(),
        chat: address.clone().into(),
        run_id: match content {
            Content::Turn { outcome, .. } => Some(outcome.run_id.clone()),
            Content::Message(_) => None,
        },
        text: excerpt(delivery_text(delivery), 200).into_owned(),
        sent: progress.sent,
        parts: parts.as_ref().map(Vec::len),
        error: progress.error.clone(),
        created_at: *created_at,
    }
}
