//! Settings of providers and their models, and of the runtimes that run a turn on one.

pub mod cli;
pub mod codex;
pub mod copilot;
pub mod models;
pub mod prices;
