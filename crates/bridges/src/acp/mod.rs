//! `drover acp`. A session's id is its key on the gateway, so the bridge itself keeps nothing.
//!
//! `server` owns stdio and gives each request a task, which speaks through an `editor`. `sessions`
//! finds and lists them. A prompt becomes a `message` and then a `turn`, whose events a `view` shows
//! and whose requests `asking` relays. `history` reads what was said before.

mod asking;
mod commands;
mod editor;
mod history;
mod message;
mod server;
mod sessions;
mod turn;
mod view;

use drover_domain::AgentId;

pub use self::message::Provenance;
pub use self::server::serve;
pub use self::sessions::Target;

pub struct Options {
    /// Whose a key is that names no agent.
    pub agent: Option<AgentId>,
    pub target: Target,
    pub prefix_cwd: bool,
    pub provenance: Provenance,
}
