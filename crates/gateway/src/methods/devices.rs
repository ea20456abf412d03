//! `devices.*` and `push.*`.

use drover_protocol::{
    DevicesLinkResponse, DevicesListResponse, DevicesRevokeParams, NoParams, OkResponse,
    PushKeyResponse, PushSubscribeParams, PushSubscription,
};
use drover_push::Subscription;

use super::{Call, Handled, Reply, invalid, stored};

/// The new device gets the rights of the caller's token, and never the token.
pub async fn link(call: Call, _: NoParams) -> Handled<DevicesLinkResponse> {
    let ticket = call.state.links.lock().issue(&call.client.grant.name, call.client.grant.clone());
    Ok(Reply::later(async move {
        let origin = call.state.reach.origin().await;
        Ok(DevicesLinkResponse { ticket, origin: origin.clone().ok(), problem: origin.err() })
    }))
}

pub async fn list(call: Call, _: NoParams) -> Handled<DevicesListResponse> {
    let devices = call.state.devices.rows(&call.state.engine.snapshot().config)?;
    Ok(Reply::Now(DevicesListResponse { devices }))
}

pub async fn revoke(call: Call, params: DevicesRevokeParams) -> Handled<OkResponse> {
    call.state.devices.revoke(params.name.as_str())?;
    call.state.refresh();
    Ok(Reply::Now(OkResponse { ok: true }))
}

pub async fn push_key(call: Call, _: NoParams) -> Handled<PushKeyResponse> {
    let subscribers = call.state.engine.store().subscribers().await.map_err(stored)?;
    Ok(Reply::Now(PushKeyResponse {
        key: call.state.tokens.push_identity()?.public_key(),
        is_subscribed: subscribers
            .iter()
            .any(|it| Some(&it.device) == call.client.grant.device.as_ref()),
    }))
}

pub async fn subscribe(call: Call, params: PushSubscribeParams) -> Handled<OkResponse> {
    let device = call.client.grant.device.as_ref().ok_or_else(|| {
        invalid("Only a device gets notifications. Log in by a link from `drover dashboard`.")
    })?;
    let read = |PushSubscription { endpoint, keys }| {
        let refused =
            |why| invalid(format!("This browser's subscription is refused, since {why}."));
        let subscription =
            Subscription::new(&endpoint, &keys.p256dh, &keys.auth).map_err(refused)?;
        serde_json::to_string(&subscription).map_err(|error| invalid(error.to_string()))
    };
    let subscription = params.subscription.map(read).transpose()?;
    call.state.engine.store().set_subscription(device, subscription).await.map_err(stored)?;
    call.state.notifier.subscribed();
    Ok(Reply::Now(OkResponse { ok: true }))
}
