//! The tools that any runtime may be given, and the one wrapper that each call passes.
//!
//! A [`ToolContext`] belongs to a config, a [`Toolbox`] to a worker, and [`TurnTools`] to a turn.
//! `policy` says which tools a turn has, `surface` how a model is shown them, and `wrapper` runs a
//! call. `foreign` is for the calls that an agent runs itself.

mod commands;
mod events;
mod files;
mod foreign;
mod policy;
mod sandbox;
mod surface;
mod tool;
mod toolbox;
mod turn_tools;
mod workspace;
mod wrapper;

pub use self::events::ToolEvents;
pub use self::files::{apply_hunks, image_at};
pub use self::policy::PolicyScope;
pub use self::tool::{Group, Output, Plan, Tool, ToolError};
pub use self::toolbox::{Offer, ToolContext, ToolProvider, Toolbox};
pub use self::turn_tools::{ModelFacts, RuntimeLimits, TurnTools};
pub use self::workspace::Workspace;
