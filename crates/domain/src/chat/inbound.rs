use jiff::Timestamp;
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
    /// How far the adapter has read, in its own words. It is stored after the events before it.
    Bookmark(String),
    Undelivered(Receipt),
}

/// A platform's word that a message which it had accepted did not arrive.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Receipt {
    pub id: MessageId,
    /// That of its [`Attempt`](super::Attempt), if the platform kept it.
    pub key: Option<String>,
    pub cause: String,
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
    /// The message of our bot that it answers.
    #[serde(default)]
    pub answers: Option<MessageId>,
    pub files: Vec<RemoteFile>,
    /// By the platform's clock, where a message can arrive long after it was written.
    #[serde(default)]
    pub written_at: Option<Timestamp>,
    /// The data of a button, where a press is a message like any other.
    #[serde(default)]
    pub pressed: Option<String>,
}

impl Message {
    pub fn new(identity: String, conversation: Conversation, sender: Person, text: String) -> Self {
        Self {
            id: None,
            answers: None,
            identity,
            alias: None,
            conversation,
            sender,
            text,
            mentions_us: false,
            files: Vec::new(),
            written_at: None,
            pressed: None,
        }
    }

    /// Adds what someone else wrote, under a label that keeps it from being a command or an answer.
    pub fn forwarding(self, theirs: impl IntoIterator<Item = String>) -> Self {
        let quotes =
            theirs.into_iter().filter(|it| !it.is_empty()).map(|it| format!("[Forwarded]\n{it}"));
        let own = Some(self.text).filter(|it| !it.is_empty());
        Self { text: own.into_iter().chain(quotes).collect::<Vec<_>>().join("\n\n"), ..self }
    }

    pub fn run_id(&self) -> RunId {
        let Address { account, chat, .. } = &self.conversation.address;
        RunId::derived_from(&format!("{account}:{chat}:{}", self.identity))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Person {
    pub id: PersonId,
    /// A second id, where the platform gives one or the other, or both.
    #[serde(default)]
    pub alias: Option<PersonId>,
    /// Their own choice, so it proves nothing.
    pub name: String,
    pub roles: Vec<String>,
}

impl Person {
    pub fn new(id: PersonId, name: &str) -> Self {
        Self { id, alias: None, name: name.trim().to_owned(), roles: Vec::new() }
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        [&self.id].into_iter().chain(&self.alias).map(PersonId::as_str)
    }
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
