//! All that goes out to a chat. It knows no harness, and no platform by name.
//!
//! What must arrive goes through the outbox: `compose` cuts it into parts, and `outbox` sends those
//! in order and at least once. What is only true for now, such as a `preview` or a card, is
//! `ephemeral`. Text becomes a [`Document`] first, which `text` splits and spells in a platform's
//! dialect.

mod budget;
mod compose;
mod destination;
mod ephemeral;
mod files;
mod handle;
mod lanes;
pub mod media;
mod outbox;
mod preview;
mod retry;
mod screening;
mod sender;
mod status;
mod text;
mod threads;

pub use destination::Destination;
pub use ephemeral::{Card, CardContent};
pub use files::Sendable;
pub use handle::ChannelHandle;
pub use lanes::run_lanes;
pub use preview::Preview;
pub use retry::{backoff, persist, with_jitter};
pub use sender::OutboxSender;
pub use status::{AccountStatus, AccountStatuses, ConnectionState};
pub use text::Document;
pub use threads::check_thread_spawns;
