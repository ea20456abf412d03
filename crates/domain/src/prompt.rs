//! What a turn begins with.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::chat::Address;
use crate::text::excerpt;
use crate::{RunId, escape};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prompt {
    pub text: Arc<str>,
    pub files: Vec<Attachment>,
    pub turn: TurnContext,
    /// Nobody will send it again if the turn fails, so the model is to keep it all the same.
    pub is_unrepeatable: bool,
}

/// For whom a turn runs, as its tools and hooks need to know.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TurnContext {
    pub run_id: RunId,
    pub sender: Sender,
    /// The chat that it came from, or that its parent's did.
    pub chat: Option<Address>,
    /// Whether a tool must have the engine's leave before it may change files.
    pub announces_effects: bool,
}

/// The default is someone of whom nothing is known, and who is therefore no owner.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sender {
    /// A token's name, or `<channel>:<user id>`.
    pub name: String,
    /// What they call themselves in a chat, which proves nothing.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub display_name: String,
    pub is_owner: bool,
    pub may_command: bool,
}

impl Sender {
    pub const OWNER: &str = "owner";

    pub fn owner() -> Self {
        Self { name: Self::OWNER.to_owned(), is_owner: true, may_command: true, ..Self::default() }
    }

    /// How they are named in a transcript, on a card and in the record of a decision.
    pub fn label(&self) -> String {
        match escape::line(&excerpt(self.display_name.trim(), 40)).as_ref() {
            "" => self.name.clone(),
            shown => format!("{shown} ({})", self.name),
        }
    }
}

/// What kind of front end sent a message, which decides who waits for its turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Caller {
    /// `drover agent`, or another program.
    #[default]
    Script,
    /// A chat, the page or `drover chat`.
    Person,
    /// A client of `drover acp`, which may be set to allow all that it is asked.
    Editor,
}

/// A file on this machine that goes with a message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    pub path: PathBuf,
    pub media_type: Option<String>,
    /// A voice note, whose words are in the message. Only an agent that takes audio gets it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_voice: bool,
}

impl Attachment {
    pub const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
    /// Larger ones would be refused by a model, or fill its context. The agent is told where they are.
    pub const MAX_IMAGE_BYTES: u64 = 5 << 20;
    pub const MAX_TEXT_BYTES: u64 = 256 << 10;

    /// A picture in a format that no model takes, such as HEIC. SVG is text.
    pub fn is_foreign_image(&self) -> bool {
        let kind = self.media_type.as_deref().unwrap_or_default();
        kind.starts_with("image/") && kind != "image/svg+xml" && !Self::IMAGE_TYPES.contains(&kind)
    }
}
