//! Chats: what has arrived from them, what is owed to them, and who writes there.

mod aliases;
mod conversations;
pub mod ephemeral;
pub mod inbox;
pub mod messages;
pub mod outbox;
pub mod pairings;
