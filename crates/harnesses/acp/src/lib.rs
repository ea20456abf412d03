//! Runs coding agents that speak version 1 of the Agent Client Protocol, one process a session.
//!
//! Whatever is particular to one vendor is a row in `catalogue`, or for a folder's settings a file
//! in `folder`. The protocol's types end here.

mod attachment_dir;
mod attachments;
mod catalogue;
mod clouds;
mod configure;
mod confinement;
mod controls;
pub mod demo;
mod folder;
mod handover;
mod hosted;
mod images;
mod launch;
mod link;
mod login;
mod login_watch;
mod model_hosts;
mod probe;
mod registry;
mod remote;
mod sandbox;
mod sandbox_needs;
mod state;
mod tools;
mod worker;

pub use hosted::host_if_asked;
pub use registry::AcpHarnesses;
