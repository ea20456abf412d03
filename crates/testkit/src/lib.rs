//! What the tests, the interop run and the benchmark share. A broken expectation panics.

#![allow(
    clippy::disallowed_methods,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::missing_panics_doc,
    clippy::panic,
    clippy::unwrap_used,
    reason = "this is test code, and it starts the programs under test"
)]

pub mod agent;
pub mod chat;
pub mod claude;
pub mod codex;
pub mod contract;
pub mod copilot;
mod false_clock;
pub mod forge;
mod gateway_client;
mod hosts;
#[cfg(feature = "linked")]
pub mod linked;
pub mod model;
mod programs;
mod saved;
mod served;
mod sshd;
mod watched;

pub use false_clock::FalseClock;
pub use gateway_client::GatewayClient;
pub use hosts::{hosts_of, kill_hosts, signal};
pub use programs::{cargo, program};
pub use served::{Served, http_get, http_post, http_whole};
pub use sshd::Sshd;
pub use watched::{Finished, TIMEOUT, Watched, await_exit, is_alive};
