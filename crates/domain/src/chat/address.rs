//! The database finds rows by the JSON of an [`Account`] or an [`Address`], so theirs may not change
//! at all.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::is_same_id;
use crate::{AccountId, ChannelId, ChatId, PersonId, SessionKey, ThreadId};

/// One bot on one platform.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub channel: ChannelId,
    pub id: AccountId,
}

/// Where a message is, or is to go.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub account: Account,
    pub chat: ChatId,
    pub thread: Option<ThreadId>,
}

impl Account {
    /// Where its settings stand in the config.
    pub fn config_path(&self) -> String {
        if self.id == AccountId::default() {
            format!("channels.{}", self.channel)
        } else {
            format!("channels.{}.accounts.{}", self.channel, self.id)
        }
    }

    pub fn at(&self, chat: ChatId, thread: Option<ThreadId>) -> Address {
        Address { account: self.clone(), chat, thread }
    }
}

impl Address {
    /// A chat id that begins so stands for the direct chat with a person.
    pub const PERSON: &str = "user:";

    /// The chat that this thread is in.
    pub fn parent(&self) -> Option<Self> {
        self.thread.as_ref().map(|_| Self { thread: None, ..self.clone() })
    }

    pub fn person(&self) -> Option<&str> {
        self.chat.as_str().strip_prefix(Self::PERSON)
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.channel, self.id)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.account, self.chat)?;
        self.thread.iter().try_for_each(|thread| write!(f, ":thread:{thread}"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChatKind {
    #[serde(alias = "dm")]
    Direct,
    Group,
    Channel,
}

/// An address, with what access and routing need to know of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Conversation {
    pub address: Address,
    pub kind: ChatKind,
    /// The guild or team.
    pub space: Option<String>,
    /// Whether a thread can be opened in it.
    pub has_threads: bool,
    /// The id that the chat had before its platform gave it a new one.
    pub former: Option<ChatId>,
    /// Further ids by which a config may name its chat.
    #[serde(default)]
    pub names: Vec<String>,
}

impl Conversation {
    pub fn new(address: Address, kind: ChatKind) -> Self {
        Self { address, kind, space: None, has_threads: false, former: None, names: Vec::new() }
    }

    /// The ids by which a config may name its chat.
    pub fn chat_ids(&self) -> impl Iterator<Item = &str> {
        let own = [&self.address.chat].into_iter().chain(&self.former).map(ChatId::as_str);
        own.chain(self.names.iter().map(String::as_str))
    }
}

/// What can be bound to a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Anchor {
    /// A conversation of the gateway's clients.
    Key(SessionKey),
    Chat(Address),
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => key.fmt(f),
            Self::Chat(address) => address.fmt(f),
        }
    }
}

/// The chat that gets a turn's outcome.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplyTo {
    pub address: Address,
    /// `None` when the message came from elsewhere, and only the outcome is to be sent.
    pub asker: Option<Asker>,
}

impl ReplyTo {
    pub fn origin(&self) -> Option<(&Address, &Asker)> {
        Some((&self.address, self.asker.as_ref()?))
    }
}

/// Who wrote a turn's message in a chat.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Asker {
    pub id: PersonId,
    pub kind: ChatKind,
    /// Whether anyone on this platform may answer a permission request.
    pub has_owner: bool,
}

/// A chat or a person as people write one in a config or a flag, less its prefixes and brackets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Peer<'a> {
    pub id: &'a str,
    pub thread: Option<&'a str>,
    /// It was written as a person. A bare id may be one too.
    pub is_person: bool,
    names_channel: bool,
}

impl<'a> Peer<'a> {
    pub fn read(text: &'a str, channel: &ChannelId) -> Self {
        let mut id = text.trim();
        let mut is_person = false;
        let mut names_channel = false;
        while let Some((prefix, rest)) = id.split_once(':') {
            match prefix.to_ascii_lowercase().as_str() {
                "user" | "direct" | "dm" => is_person = true,
                "channel" | "group" | "chat" => {}
                "tg" if channel.as_str() == "telegram" => {}
                own if own == channel.as_str() => names_channel = true,
                _ => break,
            }
            id = rest.trim_start();
        }
        let (id, thread) = (id.split_once(":topic:").or(id.split_once(":thread:")))
            .map_or((id, None), |(id, thread)| (id, Some(thread)));
        let bracketed = |open| id.strip_prefix(open)?.split(['|', '>']).next();
        match bracketed("<@") {
            Some(id) => {
                Self { id: id.trim_start_matches('!'), thread, is_person: true, names_channel }
            }
            None => Self {
                id: bracketed("<#").unwrap_or(id.trim_start_matches('#')),
                thread,
                is_person,
                names_channel,
            },
        }
    }

    pub fn is(&self, id: &str) -> bool {
        is_same_id(self.id, id)
    }

    /// For an entry of a list that all channels share. There, bare digits are some platform's user
    /// id, and must not let in whoever has them as a phone number.
    pub fn is_across_channels(&self, id: &str) -> bool {
        self.is(id) && (self.names_channel || !id.starts_with('+') || self.id.contains('+'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_peer_gives_its_bare_id() {
        for (text, id, thread, is_person) in [
            ("C1", "C1", None, false),
            (" Slack:channel:C1 ", "C1", None, false),
            ("#C1", "C1", None, false),
            ("<#C1|general>", "C1", None, false),
            ("user:U1", "U1", None, true),
            ("<@U1>", "U1", None, true),
            ("-100:topic:42", "-100", Some("42"), false),
            ("discord:1", "discord:1", None, false),
        ] {
            let read = Peer::read(text, &"slack".parse().unwrap());
            assert_eq!((read.id, read.thread, read.is_person), (id, thread, is_person), "{text}");
        }
    }

    #[test]
    fn the_stored_form_of_an_address_is_fixed() {
        let account = Account { channel: "slack".parse().unwrap(), id: AccountId::default() };
        assert_eq!(
            serde_json::to_string(&account.at("C1".parse().unwrap(), None)).unwrap(),
            r#"{"account":{"channel":"slack","id":"default"},"chat":"C1","thread":null}"#
        );
    }
}
