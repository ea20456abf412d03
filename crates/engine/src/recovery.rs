use std::sync::Arc;

use drover_config::StatePaths;
use drover_domain::{Failure, FailureKind, Outcome, Status, TaskStatus};
use drover_store::{Store, UnfinishedTurn};

use crate::locks::Locks;

pub fn interrupted() -> Failure {
    FailureKind::Interrupted.because(
        "Drover was stopped during this turn, which may have changed files. \
         It was not run again. Send /continue to resume it.",
    )
}

/// Gives an outcome to each turn whose process died. It touches nothing that somebody holds, and
/// replays nothing: a prompt that reached a harness may already have edited files. Several
/// processes may do this at once, since a turn keeps its first outcome.
///
/// Returns the turns that a gateway accepted and never sent. They wait for the next one.
pub async fn recover(store: &Store, paths: &StatePaths) -> Result<Vec<UnfinishedTurn>, Failure> {
    let locks = Locks(paths.locks());
    let mut waiting = Vec::new();
    for turn in store.unfinished_turns().await? {
        if !locks.reap(&turn.owner)? {
            continue;
        }
        if turn.can_wait {
            waiting.push(turn);
            continue;
        }
        drop(locks.session(&turn.key).await?);
        let failure = match turn.session {
            Some(_) => interrupted(),
            None => FailureKind::Interrupted.because(
                "Drover was stopped before this message reached the agent. Send it again, as a new run.",
            ),
        };
        let outcome = Outcome::bare(turn.run_id, turn.key, turn.agent, Status::Failed(failure));
        let returned = store.joined_messages(turn.row).await.unwrap_or_default();
        store
            .finish(
                turn.row,
                Arc::new(Outcome { session_id: turn.session, returned, ..outcome }),
                None,
            )
            .await?;
    }
    for (task, owner) in store.mortal_tasks().await? {
        if locks.reap(&owner)? {
            store
                .give_up_task(
                    &task,
                    TaskStatus::Lost,
                    "The command that ran it was stopped.".to_owned(),
                )
                .await?;
        }
    }
    Ok(waiting)
}

/// Whether any engine is running on this state folder.
pub fn is_in_use(paths: &StatePaths) -> bool {
    Locks(paths.locks()).has_live_owner()
}

/// What processes that died have left behind.
#[derive(Debug, Clone, Copy, Default)]
pub struct Leftovers {
    /// Turns that have no outcome, and never will by themselves.
    pub cut_turns: usize,
    /// Turns that wait for the next gateway.
    pub waiting_turns: usize,
    pub locks: usize,
}

impl Leftovers {
    /// Only reads.
    pub async fn find(store: &Store, paths: &StatePaths) -> Result<Self, Failure> {
        let locks = Locks(paths.locks());
        let mut turns = store.unfinished_turns().await?;
        turns.retain(|turn| !locks.is_alive(&turn.owner));
        let waiting_turns = turns.iter().filter(|turn| turn.can_wait).count();
        Ok(Self { cut_turns: turns.len() - waiting_turns, waiting_turns, locks: locks.abandoned() })
    }

    /// Ends the processes, and gives the cut turns their outcome. Those that wait are kept.
    pub async fn clear(store: &Store, paths: &StatePaths) -> Result<(), Failure> {
        Locks(paths.locks()).sweep().await;
        recover(store, paths).await.map(drop)
    }
}
