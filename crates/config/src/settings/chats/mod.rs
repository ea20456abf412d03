//! Settings of chats: the channels' accounts, who may write there, and which agent answers.

pub mod access;
pub mod bindings;
pub mod channels;
pub mod imessage;
