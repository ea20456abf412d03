//! `gateway.restart` and `gateway.stop`. Each is answered at once, and the connection closes when it is done.

use drover_engine::ShutdownMode;
use drover_protocol::{NoParams, OkResponse};

use super::{Call, Handled, Reply};

pub async fn restart(call: Call, _: NoParams) -> Handled<OkResponse> {
    call.state.shutdown.order(ShutdownMode::Restart);
    Ok(Reply::Now(OkResponse { ok: true }))
}

pub async fn stop(call: Call, _: NoParams) -> Handled<OkResponse> {
    call.state.shutdown.order(ShutdownMode::EndTurns);
    Ok(Reply::Now(OkResponse { ok: true }))
}
