//! The hooks around an item of the outbox.

use drover_hooks::{Hook, Outgoing, joined};
use drover_store::{Content, Delivery, DeliveryState, Part};
use serde_json::{Value, json};

use crate::{ChannelHandle, compose};

/// None if a hook cancels it, which the delivery then gives as its reason.
pub async fn parts(delivery: &mut Delivery, handle: &ChannelHandle) -> Vec<Part> {
    let usual = compose::parts(&delivery.content, &delivery.address, handle, None);
    if usual.is_empty() || !handle.hooks.guard_sending() {
        return usual;
    }
    let is_reply =
        matches!(&delivery.content, Content::Turn { outcome, .. } if outcome.harness.is_some());
    match handle
        .hooks
        .sending(&compose::message(&delivery.content).text, is_reply, || event(delivery))
        .await
    {
        Outgoing::Unchanged => usual,
        Outgoing::Rewritten(text) => {
            compose::parts(&delivery.content, &delivery.address, handle, Some(text))
        }
        Outgoing::Cancelled(reason) => {
            delivery.progress.error = Some(reason);
            Vec::new()
        }
    }
}

pub fn report(delivery: &Delivery, handle: &ChannelHandle) {
    let progress = &delivery.progress;
    if progress.state != DeliveryState::Suppressed {
        let ending = || json!({ "success": progress.state == DeliveryState::Sent, "messageId": progress.message_id, "error": progress.error });
        handle.hooks.observe(Hook::MessageSent, || joined(event(delivery), ending()));
    }
}

fn event(Delivery { address, content, .. }: &Delivery) -> Value {
    let outcome = if let Content::Turn { outcome, .. } = content { Some(outcome) } else { None };
    json!({
        "agentId": outcome.map(|it| &it.agent_id), "sessionKey": outcome.map(|it| &it.session_key), "runId": outcome.map(|it| &it.run_id),
        "channelId": address.account.channel, "accountId": address.account.id, "to": address.chat, "threadId": address.thread,
    })
}
