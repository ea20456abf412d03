//! The only way to start a child, and the guarantee that none outlives Drover.
//!
//! Each child runs under a supervisor: Drover's own executable, started again under another name.
//! The supervisor adopts every orphan of the child's tree, so a descendant cannot escape by leaving
//! its process group. It holds one end of a socket, the lifeline; when the other end closes, for
//! whatever reason, it ends the tree.
//!
//! No pid is ever stored. A process is signalled only through a pidfd, after it was seen to descend
//! from the supervisor or to carry the mark of a session whose lock we hold.
//!
//! macOS has neither adoption nor pidfds; `tree/portable.rs` says what stands in for them.

mod child;
mod environment;
#[cfg(target_os = "linux")]
mod footprint;
mod helpers;
mod lease;
mod lifeline;
pub mod remote;
pub mod sandbox;
mod supervisor;
mod tree;

pub use child::{Child, Command, Exit, Pipes, SpawnError, Spawner, start_over};
pub use environment::Environment;
pub use helpers::{HelperError, Helpers, Program};
pub use lease::Lease;
pub use supervisor::supervise_if_asked;
