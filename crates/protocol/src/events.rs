//! Every event: its name on the wire, and the type of its payload.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    ApprovalRow, HealthResponse, QuestionOutcome, QuestionRow, SessionStepEvent,
    SessionsChangedEvent, StaleEvent, TurnUpdate, openclaw,
};

/// The payload of an event.
pub trait Event: Serialize + DeserializeOwned + JsonSchema {
    const NAME: &str;
}

macro_rules! events {
    ($($name:literal => $payload:ty,)*) => {
        $(impl Event for $payload {
            const NAME: &str = $name;
        })*

        pub const NAMES: &[&str] = &[$($name),*];

        pub(crate) fn describe(schema: &mut crate::schema::Builder) {
            $(schema.event::<$payload>();)*
        }
    };
}

events! {
    "connect.challenge" => openclaw::ChallengeEvent,
    "tick" => openclaw::TickEvent,
    "health" => HealthResponse,
    "chat" => openclaw::ChatEvent,
    "agent" => openclaw::AgentEvent,
    "turn" => TurnUpdate,
    "task" => openclaw::TaskEvent,
    "chat.side_result" => openclaw::SideResultEvent,
    "plugin.approval.requested" => ApprovalRow,
    "plugin.approval.resolved" => openclaw::ApprovalResolvedEvent,
    "question.requested" => QuestionRow,
    "question.resolved" => QuestionOutcome,
    "sessions.changed" => SessionsChangedEvent,
    "stale" => StaleEvent,
    "session.step" => SessionStepEvent,
}
