//! Deliveries and pairings as JSON, the same from the gateway as from the command line.

use drover_domain::text::excerpt;
use drover_store::{Content, Delivery, Pairing};
use serde_json::{Value, json};

pub fn pairing_row(
    Pairing { address, sender, name, code, is_owner, created_at }: &Pairing,
) -> Value {
    json!({
        "channel": address.account.channel, "accountId": address.account.id, "id": sender, "name": name, "code": code,
        "owner": is_owner, "createdAt": created_at,
    })
}

pub fn delivery_text(delivery: &Delivery) -> &str {
    match &delivery.content {
        Content::Message(letter) => &letter.text,
        Content::Turn { outcome, .. } => {
            outcome.status.problem().filter(|_| outcome.reply.is_empty()).unwrap_or(&outcome.reply)
        }
    }
}

pub fn delivery_row(delivery: &Delivery) -> Value {
    let Delivery { id, address, content, parts, progress, created_at, .. } = delivery;
    let run =
        if let Content::Turn { outcome, .. } = content { Some(&outcome.run_id) } else { None };
    json!({
        "id": id, "status": progress.state, "channel": address.account.channel, "accountId": address.account.id,
        "to": address.chat, "threadId": address.thread, "runId": run, "text": excerpt(delivery_text(delivery), 200),
        "sent": progress.sent, "parts": parts.as_ref().map(Vec::len), "error": progress.error, "createdAt": created_at,
    })
}
