//! Chat platforms: where a message is, what comes in and goes out, and the port to each platform.

mod address;
mod inbound;
mod markup;
mod port;
mod undeliverable;

pub use address::{Account, Address, Anchor, Asker, ChatKind, Conversation, Peer, ReplyTo};
pub use inbound::{Inbound, Message, Person, Press, RemoteFile};
pub use markup::{Action, Button, Dialect, Post, Style, Upload};
pub use port::{
    Attempt, Channel, ChannelError, Channels, Downtime, Fault, Inbox, MenuItem, Trace, Traits,
};
pub use undeliverable::Undeliverable;
