//! `pairing.*`: what `drover pairing` does.

use drover_protocol::{
    NoParams, PairingApproveParams, PairingApproveResponse, PairingListResponse,
};
use drover_store::OutgoingMessage;

use super::{Call, Handled, Reply, invalid, stored};
use crate::pairing_row;

const UNKNOWN_CODE: &str = "No pairing request has that code. A code lasts an hour; writing to the bot again gets a new one.";

pub async fn list(call: Call, _: NoParams) -> Handled<PairingListResponse> {
    let all = call.state.engine.store().pairings().await.map_err(stored)?;
    Ok(Reply::Now(all.iter().map(pairing_row).collect()))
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
