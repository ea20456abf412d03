//! The JSON that scripts and gateway clients read, in OpenClaw's shapes, and a client that speaks
//! it. Fields may be added; none may go.

mod agent;
mod approval;
mod client;
mod delivery;
mod frame;
mod history;
mod result;
mod scope;

pub use agent::{Acceptance, AgentParams, MAX_MESSAGE_BYTES, OWN_RUNS, TurnUpdate, Upload};
pub use approval::{ApprovalRequest, ApprovalRow};
pub use client::{Client, ClientError, Endpoint};
pub use delivery::DeliveryStatus;
pub use frame::{ErrorCode, ErrorShape, Frame, Response, TICK, VERSION};
pub use history::{HistoryPage, PageEnd, SessionInfo, history};
pub use result::{
    ErrorEnvelope, Fallback, GatewayResult, Meta, Payload, RunResult, Transport, stop_reason,
};
pub use scope::{Scope, UnknownScope};
