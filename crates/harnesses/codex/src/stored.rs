//! What Drover stores of a conversation: which thread it is, and what that has been told.
//!
//! A thread begins only with the first turn, so a conversation has an id of its own. One that takes
//! up a thread from elsewhere has that thread's.

use drover_domain::{Durability, Failure, History, NativeSessionId};
use drover_runtime::Unloadable;
use serde::{Deserialize, Serialize};
use serde_json::json;

const FORMAT: u32 = 1;

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredCodexState {
    pub thread: Option<NativeSessionId>,
    /// Whether Codex has stored a message in the thread. If so, a missing thread is a loss.
    pub is_kept: bool,
    /// The tools of ours that the thread began with. `None` if it began outside Drover.
    pub tools: Option<Vec<String>>,
    /// A hash of the instructions that the thread was last given.
    #[serde(rename = "briefing")]
    pub system_prompt: String,
    pub has_effort: bool,
}

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    codex: StoredCodexState,
}

impl StoredCodexState {
    pub async fn read(
        history: &dyn History,
        id: &NativeSessionId,
    ) -> Result<Option<Self>, Failure> {
        let Some(record) = history.read(id).await?.into_iter().next() else { return Ok(None) };
        match serde_json::from_str(&record) {
            Ok(Record { format: FORMAT, codex }) => Ok(Some(codex)),
            _ => Err(Unloadable::DamagedOrNewer.failure(id)),
        }
    }

    pub async fn write(&self, history: &dyn History, id: &NativeSessionId) -> Result<(), Failure> {
        let record = json!(Record { format: FORMAT, codex: self.clone() });
        history.write(id, 0, vec![record.to_string()], Durability::Now).await
    }
}
