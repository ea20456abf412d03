//! `deliveries.*`: what `drover deliveries` does.

use drover_protocol::{
    DeliveriesListResponse, DeliveriesRetryParams, DeliveryParams, DeliveryRow, ErrorShape,
    OkResponse, PageParams,
};
use drover_store::{Delivery, DeliveryId, DeliveryState};

use super::{Call, Handled, Reply, invalid, read_page, stored};
use crate::delivery_row;

pub async fn list(call: Call, params: PageParams) -> Handled<DeliveriesListResponse> {
    let store = call.state.engine.store().clone();
    let read = async move |offset, limit| {
        Ok::<_, drover_store::Error>(
            store.undelivered_page(offset, limit).await?.iter().map(delivery_row).collect(),
        )
    };
    let (deliveries, next_offset) = read_page(params, read).await?;
    Ok(Reply::Now(DeliveriesListResponse { deliveries, next_offset }))
}

pub async fn retry(call: Call, params: DeliveriesRetryParams) -> Handled<DeliveryRow> {
    let delivery = undelivered(&call, params.id).await?;
    let services = call.state.services().clone();
    services.outbox.handle(&delivery.address.account)?;
    services.engine.store().retry(delivery.id).await.map_err(stored)?;
    if params.wait == Some(false) {
        let row = delivery_row(&delivery);
        return Ok(Reply::Now(DeliveryRow {
            status: DeliveryState::Pending.as_str().into(),
            ..row
        }));
    }
    Ok(Reply::spawned(
        async move { Ok(delivery_row(&services.outbox.deliver(delivery.id).await?)) },
    ))
}

pub async fn discard(call: Call, DeliveryParams { id }: DeliveryParams) -> Handled<OkResponse> {
    call.state.engine.store().discard(undelivered(&call, id).await?.id).await.map_err(stored)?;
    Ok(Reply::Now(OkResponse { ok: true }))
}

async fn undelivered(call: &Call, id: i64) -> Result<Delivery, ErrorShape> {
    let found = call.state.engine.store().delivery(DeliveryId(id)).await.map_err(stored)?;
    found.filter(|it| it.progress.state.is_undelivered()).ok_or_else(|| {
        invalid(format!(
            "No delivery {id} is pending or failed. deliveries.list shows those that are."
        ))
    })
}
