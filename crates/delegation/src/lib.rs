//! Work that agents give each other. It stands above the engine, and uses only its public methods.
//!
//! The tools `spawn` and `send` start such work on behalf of a `caller`. `tasks` records a task,
//! `sweep` ends it and wakes its parent, and `stops` cancels those whose parent was stopped.

mod caller;
mod delegator;
mod exchange;
pub mod send;
pub mod spawn;
mod stops;
mod stream_log;
mod sweep;
mod tasks;

pub use caller::{ToolCaller, ToolMaker};
pub use delegator::Delegator;
pub use stops::Stopped;
