//! Chat platforms: where a message is, what comes in and goes out, and the port to each platform.

mod address;
mod device;
mod inbound;
mod markup;
mod phone;
mod port;
mod post;
mod quote;
mod undeliverable;

pub use address::{Account, Address, Anchor, Asker, ChatKind, Conversation, Peer, ReplyTo};
pub use device::{Device, Logout};
pub use inbound::{Inbound, Message, Person, Piece, Press, Receipt, Recording, RemoteFile};
pub use markup::{Dialect, Style, break_fences, disarm};
pub use phone::{is_same_id, phone_number};
pub use port::{
    Attempt, Channel, ChannelError, Channels, ChatMenus, Downtime, EditRate, Fault, Inbox,
    MenuItem, Trace, Traits,
};
pub use post::{Action, Button, Post, Upload};
pub use quote::{Quote, QuoteKind};
pub use undeliverable::Undeliverable;

/// The channel of messages that come through the gateway or the command line.
pub const INTERNAL_CHANNEL: &str = "webchat";
