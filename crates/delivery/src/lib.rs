//! All that goes out to a chat. It knows no harness, and no platform by name.
//!
//! What must arrive goes through the outbox: `compose` cuts it into parts, and `outbox` sends those
//! in order and at least once. What is only true for now is a `placard`, such as a `preview`. Text
//! becomes a [`Document`] first, which `text` splits and spells in a platform's dialect.

mod compose;
mod courier;
mod files;
mod lanes;
mod line;
mod outbox;
mod placard;
mod preview;
mod retry;
mod screening;
mod text;

pub use courier::Courier;
pub use files::Sendable;
pub use lanes::run_lanes;
pub use line::Line;
pub use placard::Card;
pub use preview::Watch;
pub use retry::{backoff, persist};
pub use text::Document;
