//! Runs coding agents that speak version 1 of the Agent Client Protocol, one process a session.
//!
//! Whatever is particular to one vendor is a row in `catalogue`, or for a folder's settings a file
//! in `folder`. The protocol's types end here.

mod attachments;
mod catalogue;
mod configure;
mod confine;
mod controls;
pub mod demo;
mod elsewhere;
mod folder;
mod footprint;
mod handover;
mod inbox;
mod launch;
mod link;
mod model_hosts;
mod probe;
mod registry;
mod tools;
mod tray;
mod worker;

pub use registry::AcpHarnesses;
