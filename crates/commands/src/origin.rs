use drover_delivery::ChannelHandle;
use drover_domain::chat::{Conversation, Person};
use jiff::Timestamp;

/// What is known of a message that came from a chat.
pub struct ChatOrigin {
    pub conversation: Conversation,
    pub person: Person,
    pub handle: ChannelHandle,
    pub received_at: Timestamp,
    /// The message of ours that it answers.
    pub answers: Option<drover_domain::MessageId>,
    /// For a command that stops turns, how many earlier messages it has overtaken and handed back.
    pub overtaken: usize,
}
