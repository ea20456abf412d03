//! Tasks, pairing requests and deliveries: what `drover tasks`, `pairing` and `deliveries` do.

use drover_store::{Delivery, OutgoingMessage, TaskQuery};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Handled, NoParams, Reply, invalid, stored};
use crate::{delivery_row, pairing_row};

pub async fn tasks(call: Call, _: NoParams) -> Handled {
    let tasks = call.state.engine.store().tasks(TaskQuery::default()).await.map_err(stored)?;
    Ok(Reply::Now(json!({ "count": tasks.len(), "tasks": tasks })))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TaskParams {
    task_id: String,
}

pub async fn cancel_task(call: Call, params: TaskParams) -> Handled {
    let engine = call.state.engine.clone();
    let task = engine.store().task(&params.task_id).await.map_err(stored)?;
    let task = task.ok_or_else(|| invalid("There is no such task. tasks.list shows them."))?;
    Ok(Reply::spawned(async move { Ok(json!({ "cancelled": engine.cancel_task(&task).await? })) }))
}

pub async fn pairings(call: Call, _: NoParams) -> Handled {
    let all = call.state.engine.store().pairings().await.map_err(stored)?;
    let rows = |waiting| {
        all.iter().filter(|it| it.code.is_some() == waiting).map(pairing_row).collect::<Value>()
    };
    Ok(Reply::Now(json!({ "requests": rows(true), "approved": rows(false) })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PairingParams {
    code: String,
}

pub async fn approve_pairing(call: Call, PairingParams { code }: PairingParams) -> Handled {
    let (store, setup) = (call.state.engine.store(), call.state.engine.setup());
    let all = store.pairings().await.map_err(stored)?;
    let pairing = all
        .iter()
        .find(|it| it.code.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(code.trim())));
    let pairing = pairing.ok_or_else(|| invalid("No pairing request has that code. A code lasts an hour; writing to the bot again gets a new one."))?;
    let is_owner = store
        .approve_pairing(pairing, setup.config.commands.owner_allow_from.is_empty())
        .await
        .map_err(stored)?;
    store
        .post(pairing.address.clone(), OutgoingMessage::plain(drover_chat::WELCOME), false)
        .await
        .map_err(stored)?;
    Ok(Reply::Now(json!({ "ok": true, "owner": is_owner })))
}

pub async fn deliveries(call: Call, _: NoParams) -> Handled {
    let open = call.state.engine.store().undelivered().await.map_err(stored)?;
    Ok(Reply::Now(json!({ "deliveries": open.iter().map(delivery_row).collect::<Value>() })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeliveryParams {
    id: i64,
}

impl DeliveryParams {
    async fn find(&self, call: &Call) -> Result<Delivery, drover_protocol::ErrorShape> {
        let open = call.state.engine.store().undelivered().await.map_err(stored)?;
        open.into_iter().find(|it| it.id.0 == self.id).ok_or_else(|| {
            invalid(format!(
                "No delivery {} is pending or failed. deliveries.list shows those that are.",
                self.id
            ))
        })
    }
}

pub async fn retry(call: Call, params: DeliveryParams) -> Handled {
    let (delivery, chat) = (params.find(&call).await?, call.state.chat.clone());
    chat.courier().line(&delivery.address.account)?;
    Ok(Reply::spawned(async move {
        chat.engine().store().retry(delivery.id).await.map_err(stored)?;
        Ok(delivery_row(&chat.courier().deliver(delivery.id).await?))
    }))
}

pub async fn discard(call: Call, params: DeliveryParams) -> Handled {
    call.state.engine.store().discard(params.find(&call).await?.id).await.map_err(stored)?;
    Ok(Reply::Now(json!({ "ok": true })))
}
