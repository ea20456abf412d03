//! What Drover stores of a conversation: the CLI's session, and what that may not have.
//!
//! A turn is taken for missed from before it is sent until the CLI is known to have kept it, and each
//! call is noted before it runs. So after a crash the model hears of both, and does nothing twice.

use std::sync::Arc;

use drover_domain::text::abridge;
use drover_domain::{Durability, Failure, History, NativeSessionId, WorkerSpec};
use drover_runtime::{Attempt, Missed, Unloadable, call_note};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MAX_REMINDER_BYTES: usize = 32 << 10;

pub struct StoredCliState {
    pub id: NativeSessionId,
    pub state: State,
    /// The records after the first.
    calls: Vec<String>,
    history: Arc<dyn History>,
}

/// The first record.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// `None` until the CLI has kept a turn, and for one that keeps none.
    pub session: Option<String>,
    /// The CLI's name for the end of the last turn that it kept, if it can go back to that.
    pub bookmark: Option<String>,
    /// Whether it may have more than that: a turn that failed or was cut off.
    pub has_stray: bool,
    missed: Missed,
}

/// What was missed before a turn began.
pub struct Before(Missed);

impl StoredCliState {
    pub async fn open(spec: &WorkerSpec) -> Result<Self, Failure> {
        let history = Arc::clone(&spec.history);
        let Some(id) = spec.resume.clone() else {
            let id = NativeSessionId::random();
            return Ok(Self { id, state: State::default(), calls: Vec::new(), history });
        };
        let mut records = history.read(&id).await?.into_iter();
        let first = records.next().ok_or_else(|| Unloadable::Missing.failure(&id))?;
        let state =
            serde_json::from_str(&first).map_err(|_| Unloadable::DamagedOrNewer.failure(&id))?;
        Ok(Self { id, state, calls: records.collect(), history })
    }

    /// Has the model's input retell what the CLI lacks.
    pub fn catch_up(&self, attempt: &mut Attempt<'_>) {
        if self.state.missed != Missed::Nothing {
            attempt.missed = self.state.missed.clone();
        }
    }

    /// `text`, after the calls of turns that were cut off.
    pub fn with_reminder(&self, text: String) -> String {
        if self.calls.is_empty() {
            return text;
        }
        format!(
            "[An earlier turn was cut off. Each call below may have had its effect: check before you repeat it.\n{}]\n\n{text}",
            abridge(&self.calls.join("\n"), MAX_REMINDER_BYTES)
        )
    }

    pub async fn begin(&mut self, attempt: &Attempt<'_>) -> Result<Before, Failure> {
        let missed = match &attempt.missed {
            Missed::Nothing => Missed::Since(attempt.prompt.turn.run_id.clone()),
            more => more.clone(),
        };
        let before = Before(std::mem::replace(&mut self.state.missed, missed));
        self.state.has_stray = true;
        self.save().await.map(|()| before)
    }

    pub async fn note_call(&mut self, name: &str, arguments: &Value) -> Result<(), Failure> {
        let note = call_note(name, arguments);
        self.history
            .write(&self.id, self.calls.len() + 1, vec![note.clone()], Durability::Now)
            .await?;
        self.calls.push(note);
        Ok(())
    }

    /// The CLI has all of the conversation, in this session.
    pub fn kept(&mut self, session: String, bookmark: Option<String>) {
        self.state = State { session: Some(session), bookmark, ..State::default() };
    }

    /// The CLI has the results of all its calls.
    pub fn forget_calls(&mut self) {
        self.calls.clear();
    }

    /// Ends a turn that has failed. One that has had no effect is as if it had not begun.
    pub fn failed(&mut self, attempt: &Attempt<'_>, Before(missed): Before) {
        if !attempt.has_output && !attempt.keeps_message {
            self.state.missed = missed;
        }
    }

    /// If this fails, the next message is only longer than it need be.
    pub async fn end(&mut self) {
        if let Err(failure) = self.save().await {
            tracing::warn!("the end of a CLI backend's turn was not noted: {failure}");
        }
    }

    async fn save(&self) -> Result<(), Failure> {
        let records = [json!(self.state).to_string()].into_iter().chain(self.calls.clone());
        self.history.write(&self.id, 0, records.collect(), Durability::WithTheOutcome).await
    }
}
