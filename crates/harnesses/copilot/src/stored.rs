//! What Drover stores of a conversation: which of the CLI's sessions it has, and what the CLI may not know.
//!
//! The CLI saves a turn only at its end. So a turn's message, and each call that may have an effect, is
//! noted here first; notes that outlast their turn go before the next message, lest the work be done twice.

use std::sync::Arc;

use drover_domain::text::abridge;
use drover_domain::{Durability, Failure, History, NativeSessionId, WorkerSpec};
use drover_runtime::{Unloadable, call_note};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const FORMAT: u32 = 1;
const MAX_THREADS: usize = 8;
const MAX_MESSAGE_BYTES: usize = 16 << 10;
const MAX_REMINDER_BYTES: usize = 64 << 10;

pub struct StoredCopilotState {
    pub id: NativeSessionId,
    history: Arc<dyn History>,
    /// The one in use is last.
    threads: Vec<Thread>,
    notes: Vec<String>,
}

/// The first record. The others are notes, as plain text.
#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    copilot: Vec<Thread>,
}

/// One of the CLI's sessions.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    pub id: NativeSessionId,
    fingerprint: String,
    /// The CLI has saved a turn of it, so to find none is a loss.
    pub is_kept: bool,
    /// The CLI remembers a reasoning effort until it is given another.
    pub has_effort: bool,
}

impl StoredCopilotState {
    pub async fn open(spec: &WorkerSpec) -> Result<Self, Failure> {
        let history = Arc::clone(&spec.history);
        let Some(id) = spec.resume.clone() else {
            return Ok(Self {
                id: NativeSessionId::random(),
                history,
                threads: Vec::new(),
                notes: Vec::new(),
            });
        };
        let mut records = history.read(&id).await?.into_iter();
        let first = records.next().ok_or_else(|| Unloadable::Missing.failure(&id))?;
        let header = serde_json::from_str(&first)
            .ok()
            .filter(|it: &Header| it.format == FORMAT)
            .ok_or_else(|| Unloadable::DamagedOrNewer.failure(&id))?;
        Ok(Self { id, history, threads: header.copilot, notes: records.collect() })
    }

    /// The thread for this fingerprint, and what the user should hear if it is not the last one used.
    pub fn select(&self, fingerprint: &str) -> (Thread, Option<&'static str>) {
        let known = self.threads.iter().find(|it| it.fingerprint == fingerprint);
        let left =
            self.threads.iter().rfind(|it| it.is_kept).filter(|it| it.fingerprint != fingerprint);
        let news = left.map(|_| match known {
            Some(Thread { is_kept: true, .. }) => "The model, endpoint, key or headers have changed back, so the Copilot session that had them goes on. It has not seen what was said since.",
            _ => "The model, endpoint, key or headers have changed, so a new Copilot session begins. It has not seen what was said before.",
        });
        let fresh = || Thread {
            id: NativeSessionId::random(),
            fingerprint: fingerprint.to_owned(),
            is_kept: false,
            has_effort: false,
        };
        (known.cloned().unwrap_or_else(fresh), news)
    }

    pub fn has(&self, thread: &Thread) -> bool {
        self.threads.iter().any(|it| it.id == thread.id)
    }

    pub fn note_count(&self) -> usize {
        self.notes.len()
    }

    /// `text`, after what the CLI has missed.
    pub fn with_reminder(&self, text: String) -> String {
        if self.notes.is_empty() {
            return text;
        }
        format!(
            "[An earlier turn was cut off, and you may not have all of it. Each call below may have had its effect: check before you repeat it.\n{}]\n\n{text}",
            abridge(&self.notes.join("\n"), MAX_REMINDER_BYTES)
        )
    }

    pub async fn note_message(&mut self, text: &str) -> Result<(), Failure> {
        self.note(
            format!("You were told: {}", abridge(text, MAX_MESSAGE_BYTES)),
            Durability::WithTheOutcome,
        )
        .await
    }

    pub async fn note_call(&mut self, name: &str, arguments: &Value) -> Result<(), Failure> {
        self.note(call_note(name, arguments), Durability::Now).await
    }

    async fn note(&mut self, note: String, durability: Durability) -> Result<(), Failure> {
        self.history.write(&self.id, self.notes.len() + 1, vec![note.clone()], durability).await?;
        self.notes.push(note);
        Ok(())
    }

    /// Makes `thread` the one in use, and keeps the first so many notes.
    pub async fn save(&mut self, thread: &Thread, notes: usize) -> Result<(), Failure> {
        if self.threads.last() == Some(thread) && notes >= self.notes.len() {
            return Ok(());
        }
        let others = self.threads.iter().filter(|it| it.id != thread.id && it.is_kept);
        let mut threads: Vec<_> = others.chain([thread]).cloned().collect();
        threads.drain(..threads.len().saturating_sub(MAX_THREADS));
        let header = Header { format: FORMAT, copilot: threads };
        let records =
            [json!(header).to_string()].into_iter().chain(self.notes.iter().take(notes).cloned());
        self.history.write(&self.id, 0, records.collect(), Durability::WithTheOutcome).await?;
        self.threads = header.copilot;
        self.notes.truncate(notes);
        Ok(())
    }
}
