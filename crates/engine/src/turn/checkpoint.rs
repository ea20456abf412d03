//! When a turn's first snapshot is taken, and who waits for it.
//!
//! It is taken beside the prompt, and no request is allowed until it is there. Only an agent that may write
//! without asking waits with its prompt, if that is short. What still slips in is named, and never undone.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::text::is_slash_command;
use drover_domain::{FileChanges, Notice, SandboxPolicy, Session, Status, ToolUse};
use drover_store::{TurnRow, UndoNotes};
use drover_workspace::WorkStart;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use tokio::time::timeout;

use super::event_sink::EventSink;
use crate::effects::Effects;
use crate::folders::Begun;
use crate::lifecycle::Lifecycle;
use crate::locks::Role;
use crate::order::Order;
use crate::services::Services;

const SLOW: Duration = Duration::from_secs(3);
const MAX_PROMPT_DELAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Checkpoint {
    state: State,
    /// Of undos that the agent has not been told of.
    notes: UndoNotes,
}

#[derive(Default)]
enum State {
    /// Outside git.
    #[default]
    None,
    /// With what the sandbox hides. A turn of our own runtime that only talks or reads ends so.
    Due(Vec<PathBuf>),
    Begun(Box<Begun>),
}

impl Checkpoint {
    pub async fn due(
        services: &Services,
        order: &Order,
        session: &Session,
        sandbox: Option<SandboxPolicy>,
    ) -> Self {
        if !services.folders.is_in_git(session) {
            return Self::default();
        }
        let own_files = &order.snapshot.config.trusted;
        let hidden = sandbox
            .into_iter()
            .flat_map(|it| it.hidden.into_iter().chain(own_files.iter().cloned()));
        let notes = services.store.undo_notes(&session.key).await.unwrap_or_default();
        Self { state: State::Due(hidden.collect()), notes }
    }

    /// Takes up the first snapshot that an earlier gateway has taken, if there is one. `ended_at` is given
    /// if the turn has ended since.
    pub async fn reopen(
        &mut self,
        services: &Services,
        turn: TurnRow,
        ended_at: Option<Timestamp>,
    ) {
        if let Some(mut begun) = services.folders.reopen(turn).await {
            begun.ended_at = ended_at;
            self.state = State::Begun(Box::new(begun));
        }
    }

    pub fn is_in_git(&self) -> bool {
        !matches!(self.state, State::None)
    }

    pub fn is_due(&self) -> bool {
        matches!(self.state, State::Due(_))
    }

    /// The message after the notes, if there are any. An agent's own command must stand first, so
    /// they wait for the message after that.
    pub fn preface(&self, message: &str) -> Option<Arc<str>> {
        let notes = &self.notes.texts;
        (!notes.is_empty() && !is_slash_command(message))
            .then(|| format!("{}\n\n{message}", notes.join("\n")).into())
    }

    /// Starts the first snapshot, if it is due. The agent may have been `at_work_since` some time.
    pub async fn begin(
        &mut self,
        services: &Services,
        turn: TurnRow,
        session: &Session,
        sink: &EventSink,
        at_work_since: Option<Timestamp>,
    ) {
        let State::Due(hidden) = &self.state else { return };
        let start = WorkStart::new(at_work_since);
        let begun =
            services.folders.begin(turn, session, hidden, start, sink.stop.cutoff.clone()).await;
        self.state = begun.map_or(State::None, |it| State::Begun(Box::new(it)));
    }

    /// Returns once the prompt may go to an agent that uses its tools so.
    pub async fn await_if_worthwhile(
        &self,
        tool_use: ToolUse,
        sink: &EventSink,
    ) -> Result<(), Status> {
        if matches!(&self.state, State::Begun(it) if tool_use != ToolUse::AsksFirst && it.is_worth_awaiting)
        {
            return timeout(MAX_PROMPT_DELAY, self.ready(sink)).await.unwrap_or(Ok(()));
        }
        Ok(())
    }

    /// From here on, a file that changes may be the agent's work.
    pub fn prompted(&self) {
        if let State::Begun(begun) = &self.state {
            begun.start.set_to_now();
        }
    }

    /// Waits for the first snapshot. Only a stop fails it.
    pub async fn ready(&self, sink: &EventSink) -> Result<(), Status> {
        let State::Begun(begun) = &self.state else { return Ok(()) };
        let wait = async {
            if timeout(SLOW, begun.ready()).await.is_err() {
                let text = "Recording the files, so that this turn can be undone. Only the first time is slow.";
                sink.notice(Notice::info(text)).await;
                begun.ready().await;
            }
        };
        tokio::select! {
            biased;
            () = wait => Ok(()),
            cause = sink.stop.wait() => Err(cause.status("the files were being recorded")),
        }
    }

    pub fn needs_second_snapshot(&self, effects: &Effects) -> bool {
        matches!(self.state, State::Begun(_)) && effects.are_likely()
    }

    pub async fn mark_told(&self, services: &Services, session: &Session) {
        if let Err(error) = services.store.mark_told(&session.key, &self.notes).await {
            tracing::warn!(%error, "an agent will be told of an undo again");
        }
    }

    /// Returns what is left to do, which counts the changes.
    pub async fn end(
        self,
        services: &Services,
        lifecycle: &Lifecycle,
        order: &Order,
        mut effects: Effects,
    ) -> BoxFuture<'static, Option<FileChanges>> {
        let State::Begun(begun) = self.state else { return Box::pin(async { None }) };
        let (folders, lifecycle, role) =
            (services.folders.clone(), lifecycle.clone(), services.owner.role);
        // A look that is only for safety's sake holds up no reply. A command gives it up if it would take long.
        let is_spare = !effects.are_none() && !effects.are_likely() && !begun.is_worth_awaiting;
        let can_wait = is_spare && role == Role::Gateway;
        if is_spare && !can_wait && timeout(SLOW, begun.ready()).await.is_err() {
            effects = Effects::default();
        }
        let held = if can_wait { None } else { Some(folders.hold_for_end(&begun, &effects).await) };
        let (work, limit) = (lifecycle.work.clone(), order.snapshot.config.checkpoints.max_bytes());
        let counting = Box::pin(async move {
            let held = match held {
                Some(held) => held,
                None => folders.hold_for_end(&begun, &effects).await,
            };
            let changes = folders.end(&begun, &effects, held).await;
            // A command stays for the upkeep, which nobody else would do, but not for a snapshot that nothing needs.
            let is_awaited = role == Role::OneShot && begun.is_ready();
            let upkeep = async move {
                begun.ready().await;
                folders.keep_up(&begun.workspace, limit).await;
            };
            if is_awaited {
                lifecycle.work.spawn(upkeep);
            } else {
                tokio::spawn(lifecycle.cutoff.run_until_cancelled_owned(upkeep));
            }
            changes
        });
        if can_wait {
            work.spawn(counting);
            return Box::pin(async { None });
        }
        counting
    }
}
