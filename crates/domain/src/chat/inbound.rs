use serde::{Deserialize, Serialize};

use super::{Address, Conversation};
use crate::{ChatId, MessageId, PersonId, RunId};

/// Something that happened on a platform. Nothing that a bot wrote is among it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Inbound {
    Message(Box<Message>),
    /// Someone closed or deleted a thread or a chat.
    Ended(Address),
    Moved {
        from: Address,
        to: ChatId,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// `None` for a native command, which leaves no message in the chat.
    pub id: Option<MessageId>,
    /// The same each time that the platform delivers it, and unique within its chat.
    pub identity: String,
    /// A second such name, for a platform that may deliver one message under two identities.
    pub alias: Option<String>,
    pub conversation: Conversation,
    pub sender: Person,
    /// Plain text, less any mention of our bot.
    pub text: String,
    /// It names our bot, or answers one of its messages.
    pub mentions_us: bool,
    pub files: Vec<RemoteFile>,
}

impl Message {
    pub fn run_id(&self) -> RunId {
        let Address { account, chat, .. } = &self.conversation.address;
        RunId::derived_from(&format!("{account}:{chat}:{}", self.identity))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Person {
    pub id: PersonId,
    /// Their own choice, so it proves nothing.
    pub name: String,
    pub roles: Vec<String>,
}

/// A file that is still on the platform.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RemoteFile {
    /// What its adapter needs to fetch it.
    pub handle: String,
    pub name: String,
    pub media_type: Option<String>,
    pub bytes: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Press {
    pub conversation: Conversation,
    pub sender: Person,
    /// An [`Action`](super::Action), unless the sender's client made it up.
    pub data: String,
}
