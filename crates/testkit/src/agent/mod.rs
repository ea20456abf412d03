//! A scripted ACP agent. It holds its client to the protocol, and misbehaves on request.
//!
//! How it starts is its [`Profile`], from the environment. What it does in a turn is the prompt: a
//! list of [`Step`]s. Any other prompt is echoed.

mod script;
mod server;
mod steps;
mod wire;

pub use script::{Controls, Profile, Step, script};
pub use server::main;
pub use wire::Journal;
