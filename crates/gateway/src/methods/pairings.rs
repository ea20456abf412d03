//! `pairing.*`: what `drover pairing` does.

use drover_domain::chat::Account;
use drover_protocol::{
    NoParams, OkResponse, PairingApproveParams, PairingApproveResponse, PairingListResponse,
    PairingRemoveParams,
};
use drover_store::{OutgoingMessage, Pairing};

use super::{Call, Handled, Reply, invalid, stored};
use crate::pairing_row;

const UNKNOWN_CODE: &str = "No pairing request has that code. A code lasts an hour; writing to the bot again gets a new one.";

pub async fn list(call: Call, _: NoParams) -> Handled<PairingListResponse> {
    let all = call.state.engine.store().pairings().await.map_err(stored)?;
    let named = &call.state.engine.snapshot().config.commands.owner_allow_from;
    let needs_owner = named.is_empty() && Pairing::is_next_the_first(&all);
    Ok(Reply::Now(PairingListResponse { needs_owner, ..all.iter().map(pairing_row).collect() }))
}

/// Rejects a request, or shuts a person out again.
pub async fn remove(call: Call, params: PairingRemoveParams) -> Handled<OkResponse> {
    let account = Account { channel: params.channel, id: params.account_id };
    call.state.engine.store().remove_pairing(account, params.id).await.map_err(stored)?;
    Ok(Reply::Now(OkResponse { ok: true }))
}

pub async fn approve(
    call: Call,
    PairingApproveParams { code }: PairingApproveParams,
) -> Handled<PairingApproveResponse> {
    let store = call.state.engine.store();
    let all = store.pairings().await.map_err(stored)?;
    let pairing = all
        .iter()
        .find(|it| it.code.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(code.trim())))
        .ok_or_else(|| invalid(UNKNOWN_CODE))?;
    let may_own = call.state.engine.snapshot().config.commands.owner_allow_from.is_empty();
    let owner = store.approve_pairing(pairing, may_own).await.map_err(stored)?;
    let welcome = OutgoingMessage::plain(drover_access::WELCOME);
    store.post(pairing.address.clone(), welcome, false).await.map_err(stored)?;
    Ok(Reply::Now(PairingApproveResponse { ok: true, owner }))
}
