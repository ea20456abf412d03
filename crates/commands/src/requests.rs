//! Where a pending request is shown, and how a person names it.

use drover_domain::chat::Address;
use drover_domain::{ApprovalId, RunId, SessionKey};
use drover_engine::{Engine, TurnRequest};

/// The chat in which to ask: the one that the run came from, or for a request of no run, that of its
/// session.
pub async fn chat_for(
    engine: &Engine,
    request: &ApprovalId,
    run: Option<&RunId>,
    session: Option<&SessionKey>,
) -> Option<Address> {
    match run {
        Some(_) => Some(turn_of(engine, request, run)?.audience()?.0.clone()),
        None => engine.store().chat_of(session?).await.ok()?,
    }
}

/// The message of the turn that asks, which may have ended since.
pub fn turn_of(engine: &Engine, request: &ApprovalId, run: Option<&RunId>) -> Option<TurnRequest> {
    let running = engine.run(run?).map(|it| it.request().clone());
    running.or_else(|| engine.decisions().asked_by(request))
}

/// The chat that waits for a run.
pub fn audience_of(engine: &Engine, run: &RunId) -> Option<Address> {
    Some(engine.run(run)?.request().audience()?.0.clone())
}

/// Enough of an id to type on a phone.
pub fn short_id(id: &ApprovalId) -> String {
    id.as_str().trim_start_matches("plugin:").chars().take(8).collect()
}
