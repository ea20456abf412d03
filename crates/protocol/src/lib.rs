//! The JSON that scripts and clients read, in OpenClaw's shapes. Fields may be added; none may go.

mod history;
mod result;

pub use history::{SessionInfo, history};
pub use result::{DeliveryStatus, ErrorEnvelope, RunResult};
