//! What comes with a message, and is not its sender's own word.

use serde::{Deserialize, Serialize};

use super::RemoteFile;
use crate::text::abridge;

const MAX_BYTES: usize = 16 << 10;
/// The agent knows what it has said, and needs only to recognise it.
const MAX_OWN_BYTES: usize = 1 << 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote {
    pub kind: QuoteKind,
    pub text: String,
    pub files: Vec<RemoteFile>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum QuoteKind {
    Forward,
    Reply,
    /// Of a message of our bot's.
    ReplyToUs,
    ThreadStart,
    /// Of a message of our bot's, under which a thread has grown.
    OurThreadStart,
}

impl QuoteKind {
    pub fn reply(is_to_us: bool) -> Self {
        if is_to_us { Self::ReplyToUs } else { Self::Reply }
    }

    pub fn thread_start(is_ours: bool) -> Self {
        if is_ours { Self::OurThreadStart } else { Self::ThreadStart }
    }
}

impl Quote {
    /// `None` if there is nothing in it.
    pub fn new(kind: QuoteKind, text: &str, files: Vec<RemoteFile>) -> Option<Self> {
        let text = match kind {
            QuoteKind::Forward => text.trim().into(),
            QuoteKind::Reply | QuoteKind::ThreadStart => abridge(text.trim(), MAX_BYTES),
            QuoteKind::ReplyToUs | QuoteKind::OurThreadStart => abridge(text.trim(), MAX_OWN_BYTES),
        };
        (!text.is_empty() || !files.is_empty()).then(|| Self { kind, text: text.into(), files })
    }

    /// `text` under this quote's label. Each line is marked, so that none can pass for the sender's.
    pub fn labelled(&self, text: &str) -> String {
        let label = match self.kind {
            QuoteKind::Forward => "[Forwarded]",
            QuoteKind::Reply => "[In reply to]",
            QuoteKind::ReplyToUs => "[In reply to your message]",
            QuoteKind::ThreadStart => "[This thread began with]",
            QuoteKind::OurThreadStart => "[This thread began with your message]",
        };
        let lines = text.lines().flat_map(|line| line.split(['\r', '\u{2028}', '\u{2029}']));
        [label].into_iter().chain(lines.flat_map(|line| ["\n> ", line])).collect()
    }
}
