//! MCP in both directions: `plugins` turns the tools of plugins' servers into ours, and `bridge` serves
//! ours to ACP agents and CLI backends.

mod bridge;
mod plugins;

pub use self::bridge::{Bridged, BridgedCall, RuntimeBridge};
pub use self::plugins::PluginTools;
