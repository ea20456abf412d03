//! The words that every runtime uses about the records of a conversation.

use drover_domain::text::abridge;
use drover_domain::{Failure, FailureKind, NativeSessionId};
use serde_json::Value;

const MAX_ARGUMENT_BYTES: usize = 600;

/// Why a stored conversation cannot go on.
#[derive(Debug, Clone, Copy)]
pub enum Unloadable {
    Missing,
    Damaged,
    Newer,
    /// For a format in which the two look alike.
    DamagedOrNewer,
}

impl Unloadable {
    pub fn failure(self, id: &NativeSessionId) -> Failure {
        let why = match self {
            Self::Missing => "it is not in the database",
            Self::Damaged => "it is damaged",
            Self::Newer => "a newer Drover wrote it",
            Self::DamagedOrNewer => "it is damaged, or a newer Drover wrote it",
        };
        FailureKind::SessionLoad.because(format!(
            "The conversation {id} could not be loaded: {why}. Start afresh with /new (--new in a script)."
        ))
    }
}

/// Reminds a model of a call that it made in a turn that was cut off.
pub fn call_note(name: &str, arguments: &Value) -> String {
    format!("You called {name} with {}", abridge(&arguments.to_string(), MAX_ARGUMENT_BYTES))
}
