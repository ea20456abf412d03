use std::sync::Arc;

use drover_config::StatePaths;
use drover_domain::{Backend, Failure, FailureKind, Outcome, Status, TaskStatus};
use drover_host::HostFolder;
use drover_store::{Store, UnfinishedTurn};

use crate::history::path_of;
use crate::locks::Locks;

pub fn interrupted() -> Failure {
    FailureKind::Interrupted.because(
        "Drover was stopped during this turn, which may have changed files. \
         It was not run again. Send /continue to resume it.",
    )
}

/// What a gateway can take up of the turns whose process has ended.
#[derive(Default)]
pub struct LeftTurns {
    /// Those that were accepted and never sent.
    pub waiting: Vec<UnfinishedTurn>,
    /// Those that were running, and can go on.
    pub detached: Vec<UnfinishedTurn>,
    /// The messages that were on their way into a turn which goes on in a host.
    pub offered: Vec<UnfinishedTurn>,
    cut: Vec<UnfinishedTurn>,
}

impl LeftTurns {
    fn sort(turns: Vec<UnfinishedTurn>, paths: &StatePaths) -> Self {
        let mut left = Self::default();
        for turn in turns {
            let has_host = || HostFolder::of(&paths.hosts(), &turn.key).is_attachable();
            let has_journal = || path_of(paths, &turn.run_id).exists();
            match turn.backend {
                _ if turn.can_wait => left.waiting.push(turn),
                Some(Backend::Model) if has_journal() => left.detached.push(turn),
                Some(Backend::Acp) if has_journal() && has_host() => left.detached.push(turn),
                _ => left.cut.push(turn),
            }
        }
        let is_offered = |turn: &mut UnfinishedTurn| {
            turn.backend == Some(Backend::Acp)
                && left.detached.iter().any(|it| it.session == turn.session)
        };
        left.offered = left.cut.extract_if(.., is_offered).collect();
        left
    }
}

/// Gives an outcome to each turn whose process died and that cannot go on. It touches nothing that
/// somebody holds, and replays nothing: a prompt that reached a harness may already have edited files.
/// Several processes may do this at once, since a turn keeps its first outcome.
pub async fn recover(store: &Store, paths: &StatePaths) -> Result<LeftTurns, Failure> {
    let locks = Locks(paths.locks());
    let mut turns = Vec::new();
    for turn in store.unfinished_turns().await? {
        if locks.reap(&turn.owner)? {
            turns.push(turn);
        }
    }
    let mut left = LeftTurns::sort(turns, paths);
    for turn in std::mem::take(&mut left.cut) {
        drop(locks.session(&turn.key).await?);
        let journal = path_of(paths, &turn.run_id);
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
        let _ = std::fs::remove_file(journal);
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
    Ok(left)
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
        let all = turns.len();
        let cut_turns = LeftTurns::sort(turns, paths).cut.len();
        Ok(Self { cut_turns, waiting_turns: all - cut_turns, locks: locks.abandoned() })
    }

    /// Ends the processes, and gives the cut turns their outcome. Those that wait are kept.
    pub async fn clear(store: &Store, paths: &StatePaths) -> Result<(), Failure> {
        Locks(paths.locks()).sweep().await;
        recover(store, paths).await.map(drop)
    }
}
