//! JSON-RPC 2.0 over a pair of pipes, with every buffer bounded.
//!
//! The owner of a [`Connection`] pulls messages from it, so there is no inbound queue: a peer that
//! talks faster than we listen is slowed by its own pipe. Each message is pruned before it is
//! parsed, so that no part of it can become a tree of many times its size.

mod connection;
mod frames;
mod message;

pub use connection::{Connection, Error, MAX_LINE_BYTES};
pub use frames::Framing;
pub use message::{CallId, ErrorObject, Message, PeerId};
