use std::sync::Arc;

use drover_config::Places;
use drover_domain::{Failure, FailureKind, Outcome, Status};
use drover_store::Store;

use crate::locks::Locks;

/// Gives an outcome to each turn whose process died. It touches nothing that somebody holds, and
/// replays nothing: a prompt that reached a harness may already have edited files.
pub async fn recover(store: &Store, places: &Places) -> Result<(), Failure> {
    let locks = Locks(places.locks());
    for turn in store.unfinished_turns().await? {
        let Some(_dead) = locks.owner(&turn.owner)? else { continue };
        drop(locks.session(&turn.key).await?);
        let status = Status::Failed(FailureKind::Interrupted.because(match turn.session {
            Some(_) => {
                "Drover was stopped during this turn, which may have changed files. \
                 It was not run again. Send a message to continue."
            }
            None => "Drover was stopped before this message reached the agent. Send it again.",
        }));
        let outcome = Outcome::bare(turn.run_id, turn.key, turn.agent, status);
        store
            .finish(turn.row, Arc::new(Outcome { session_id: turn.session, ..outcome }), None)
            .await?;
    }
    Ok(())
}
