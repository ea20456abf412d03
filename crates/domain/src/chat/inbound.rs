use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Address, Conversation, Quote, QuoteKind};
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
    /// The sender's own words, less any mention of our bot.
    pub text: String,
    /// Their words in the pieces that were joined to it, which follow `text` as they are.
    #[serde(default)]
    pub continued: String,
    #[serde(default)]
    pub quotes: Vec<Quote>,
    /// The message that it answers, where the platform gives only that one's id.
    #[serde(default)]
    pub unquoted: Option<MessageId>,
    #[serde(default)]
    pub piece: Option<Piece>,
    /// The identity of the message of which this is a new version.
    #[serde(default)]
    pub edits: Option<String>,
    /// It is an edit that stands for its original, which was never taken.
    #[serde(default)]
    pub is_late_version: bool,
    /// It names our bot, or answers one of its messages.
    pub mentions_us: bool,
    /// The message of our bot that it answers.
    #[serde(default)]
    pub answers: Option<MessageId>,
    pub files: Vec<RemoteFile>,
    /// By the platform's clock, where a message can arrive long after it was written.
    #[serde(default)]
    pub written_at: Option<Timestamp>,
    /// By the platform's clock, which is compared only with itself.
    #[serde(default)]
    pub dated: Option<Timestamp>,
    /// The data of a button, where a press is a message like any other.
    #[serde(default)]
    pub pressed: Option<String>,
}

/// Why a message looks like one of several that were sent as one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Piece {
    OfAlbum,
    /// Its text is about as long as a client lets one be.
    Cut,
    /// Its text is just that long, so the cut was not made at a space.
    CutInWord,
}

impl Piece {
    /// For a platform whose clients cut a text at `limit` UTF-16 units, or at a space before that.
    pub fn of_text(text: &str, limit: usize) -> Option<Self> {
        match text.encode_utf16().count() {
            length if length == limit => Some(Self::CutInWord),
            length => (limit / 8 * 7..limit).contains(&length).then_some(Self::Cut),
        }
    }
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
            dated: None,
            continued: String::new(),
            quotes: Vec::new(),
            unquoted: None,
            piece: None,
            edits: None,
            is_late_version: false,
            pressed: None,
        }
    }

    /// This as a new version of the message that it is now. No other edit of that has this `version`.
    pub fn into_edit(self, version: &str) -> Self {
        let identity = format!("{}:edit:{version}", self.identity);
        Self { identity, edits: Some(self.identity), alias: None, piece: None, ..self }
    }

    pub fn is_forward(&self) -> bool {
        self.quotes.iter().any(|it| it.kind == QuoteKind::Forward)
    }

    /// Whether more of it may follow, or it may be more of the message before.
    pub fn is_piece(&self) -> bool {
        self.edits.is_none() && (self.piece.is_some() || self.is_forward())
    }

    /// Adds the next piece.
    pub fn join(&mut self, next: Self) {
        let has_words = !self.text.is_empty() || !self.continued.is_empty();
        if has_words && !next.text.is_empty() && self.piece != Some(Piece::CutInWord) {
            self.continued.push('\n');
        }
        self.continued.extend([next.text, next.continued]);
        // Each piece of a reply quotes the same message.
        for quote in next.quotes {
            if quote.kind == QuoteKind::Forward || !self.quotes.contains(&quote) {
                self.quotes.push(quote);
            }
        }
        self.files.extend(next.files);
        self.mentions_us |= next.mentions_us;
        self.answers = self.answers.take().or(next.answers);
        self.piece = next.piece;
        self.dated = next.dated;
    }

    /// All the sender's own words.
    pub fn words(&self) -> String {
        format!("{}{}", self.text, self.continued)
    }

    /// Tells one version of its text from another, without holding it.
    pub fn digest(&self) -> String {
        uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, self.text.as_bytes()).simple().to_string()
    }

    pub fn run_id(&self) -> RunId {
        self.run_id_of(&self.identity)
    }

    /// That of the message with this identity in the same chat.
    pub fn run_id_of(&self, identity: &str) -> RunId {
        let Address { account, chat, .. } = &self.conversation.address;
        RunId::derived_from(&format!("{account}:{chat}:{identity}"))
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
    /// It is a voice note, and not just a file of sound.
    #[serde(default)]
    pub voice: Option<Recording>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recording {
    pub seconds: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Press {
    pub conversation: Conversation,
    pub sender: Person,
    /// An [`Action`](super::Action), unless the sender's client made it up.
    pub data: String,
}
