//! The port between Drover and a chat platform.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::{
    Account, Address, Conversation, Device, Dialect, Inbound, Post, Press, Quote, RemoteFile,
    Upload,
};
use crate::{ChatId, Failure, MessageId, ThreadId};

/// The accounts that one config enables, each ready or with the reason why it cannot be used.
pub type Channels = BTreeMap<Account, Result<Arc<dyn Channel>, Failure>>;

/// One account on one platform. It translates; it neither retries a send nor decides on access.
#[async_trait]
pub trait Channel: Send + Sync {
    fn traits(&self) -> &'static Traits;

    fn device(&self) -> Option<&dyn Device> {
        None
    }

    fn chat_menus(&self) -> Option<&dyn ChatMenus> {
        None
    }

    /// Checks the tokens, and returns what the bot is called. It takes no message, and disturbs
    /// nobody who listens.
    async fn identify(&self) -> Result<String, ChannelError>;

    /// Connects, and hands over all that arrives until the link fails. The platform is told that
    /// something arrived only after the inbox has taken it.
    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, ChannelError>;

    async fn send(
        &self,
        to: &Address,
        post: &Post,
        attempt: &Attempt,
    ) -> Result<MessageId, ChannelError>;

    async fn upload(
        &self,
        to: &Address,
        file: &Upload,
        attempt: &Attempt,
    ) -> Result<(), ChannelError>;

    /// What became of a send, or with no `post` an upload, whose answer was lost.
    async fn trace(
        &self,
        to: &Address,
        post: Option<&Post>,
        attempt: &Attempt,
    ) -> Result<Trace, ChannelError>;

    /// Replaces the text and the buttons. Safe to repeat. Called only with [`Traits::edit_rate`],
    /// as is the next.
    async fn edit(&self, _: &Address, _: &MessageId, _: &Post) -> Result<(), ChannelError> {
        Err(Fault::Refused.because("This platform cannot edit a message."))
    }

    async fn delete(&self, _: &Address, _: &MessageId) -> Result<(), ChannelError> {
        Err(Fault::Refused.because("This platform cannot delete a message."))
    }

    /// Shows that an answer is coming, to this message if there is one.
    async fn typing(&self, _: &Address, _: Option<&MessageId>) -> Result<(), ChannelError> {
        Ok(())
    }

    /// The id under which this person's direct messages arrive.
    async fn direct_chat(&self, person: &str) -> Result<crate::ChatId, ChannelError> {
        person.parse().map_err(|_| Fault::Refused.because("That is no person's id."))
    }

    async fn open_thread(&self, _: &Address, _title: &str) -> Result<ThreadId, ChannelError> {
        Err(Fault::Refused.because("This platform has no threads."))
    }

    /// Has the platform notify this person of what is written in a thread.
    async fn add_to_thread(&self, _: &Address, _person: &str) -> Result<(), ChannelError> {
        Ok(())
    }

    /// The message under which a thread has grown, unless that is the `current` one.
    async fn thread_start(
        &self,
        _: &Address,
        _current: Option<&MessageId>,
    ) -> Result<Option<Quote>, ChannelError> {
        Ok(None)
    }

    /// Refuses a file of more than `limit` bytes, without reading it all.
    async fn download(&self, file: &RemoteFile, limit: u64) -> Result<Vec<u8>, ChannelError>;
}

/// A platform on which each chat can have its own menu of commands.
#[async_trait]
pub trait ChatMenus: Send + Sync {
    async fn set_menu(&self, chat: &Address, items: &[MenuItem]) -> Result<(), ChannelError>;
}

/// What a platform can do, and within which limits.
#[derive(Debug)]
pub struct Traits {
    pub dialect: Dialect,
    /// Of one message with its markup, in UTF-16 units. No platform counts more than those.
    pub text_limit: usize,
    pub upload_limit: u64,
    /// The largest file that the platform gives to a bot, if that is less than people can send.
    pub download_limit: Option<u64>,
    /// `None` if what was sent cannot be changed, and then there are no previews.
    pub edit_rate: Option<EditRate>,
    /// Whether this post can have its buttons there. If not, people answer in words.
    pub shows_buttons: fn(&Address, &Post) -> bool,
    /// `None` if [`Channel::typing`] need not be repeated.
    pub typing_lasts: Option<Duration>,
    /// `thread` or `topic`.
    pub thread_word: &'static str,
    /// Whether a thread with no binding of its own follows that of its chat.
    pub threads_inherit: bool,
    /// The one spelling of this id of a chat, a person or a thread, if it could be one.
    pub read_id: fn(&str) -> Option<String>,
}

/// How often previews may be edited. All previews of a chat share it, whatever their threads.
#[derive(Debug, Clone, Copy)]
pub struct EditRate {
    /// The pause between two edits in a direct chat, and in any other.
    pub direct: Duration,
    pub group: Duration,
    /// The platform counts all chats of an account together.
    pub is_for_account: bool,
}

/// Where a listening channel leaves what arrives.
#[async_trait]
pub trait Inbox: Send + Sync {
    /// The commands that the platform should offer.
    fn menu(&self) -> Vec<MenuItem>;

    /// The ids of the groups that the config names.
    fn groups(&self) -> Vec<String>;

    /// `None` if this account has never been connected.
    async fn downtime(&self) -> Result<Option<Downtime>, ChannelError>;

    /// The last [`Inbound::Bookmark`] that was accepted.
    async fn bookmark(&self) -> Result<Option<String>, ChannelError>;

    /// Says that the link is up under this name, and that all that was missed has been handed over.
    async fn caught_up(&self, name: &str) -> Result<(), ChannelError>;

    /// Returns once they are on the disk. Repeats are dropped.
    async fn accept(&self, events: Vec<Inbound>) -> Result<(), ChannelError>;

    /// Acts on it, and returns what only the one who pressed should be told.
    async fn press(&self, press: Press) -> Option<String>;

    /// Something that the user should fix, and that does not stop the link.
    fn warn(&self, text: String);
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MenuItem {
    /// Without its slash.
    pub name: String,
    pub summary: String,
    pub has_arguments: bool,
}

impl MenuItem {
    /// A command's name for a menu that takes only lower-case letters, digits and underscores.
    pub fn plain_name(name: &str) -> String {
        name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    }
}

#[derive(Debug, Clone)]
pub struct Downtime {
    pub since: Timestamp,
    /// Where people who are let in have written, the most recent first.
    pub conversations: Vec<Conversation>,
    /// The threads that are bound to a session, in which nobody need have written yet.
    pub bound_threads: Vec<Address>,
}

/// What all tries at one message have in common.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attempt {
    /// Up to 25 letters and digits, which no other message has.
    pub key: String,
    pub first_at: Timestamp,
}

impl Attempt {
    pub fn new() -> Self {
        let key = format!("{:024x}", uuid::Uuid::new_v4().as_u128() >> 32);
        Self { key, first_at: Timestamp::now() }
    }
}

impl Default for Attempt {
    fn default() -> Self {
        Self::new()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Trace {
    Arrived(MessageId),
    /// Sending it again cannot make it appear twice.
    SafeToResend,
    Unknowable,
}

/// Its message never holds a token.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ChannelError {
    pub fault: Fault,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    /// It had no effect, and may work after at least this long.
    Later(Duration),
    /// It may or may not have had its effect.
    Unknown,
    /// It had no effect, and never will.
    Refused,
    /// As [`Refused`](Self::Refused), because the chat, thread or message is no more.
    Gone,
    /// The chat now has this id.
    Moved(ChatId),
    /// The account cannot work until its user does what the message says.
    Fatal,
}

impl Fault {
    pub const PASSING: Self = Self::Later(Duration::ZERO);

    pub fn because(self, message: impl Into<String>) -> ChannelError {
        ChannelError { fault: self, message: message.into() }
    }
}

impl ChannelError {
    /// For the failure of a step that leads up to a send, which then has certainly not happened.
    pub fn before_the_send(self) -> Self {
        Self { fault: self.pause().map_or(self.fault, Fault::Later), ..self }
    }

    /// The least wait before another try, if one is worth it.
    pub fn pause(&self) -> Option<Duration> {
        match self.fault {
            Fault::Later(wait) => Some(wait),
            Fault::Unknown => Some(Duration::ZERO),
            _ => None,
        }
    }
}
