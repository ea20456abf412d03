//! The Messages database as imsg shows it, and the message in a row.

use std::path::Path;

use drover_domain::chat::{
    ChatKind, Conversation, Message, Person, Piece, Quote, QuoteKind, Recording, RemoteFile,
};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::Settings;
use crate::files::converted;
use crate::target::Target;

/// Stands in a text where a file was attached.
const FILE_MARK: char = '\u{fffc}';

/// Reads the entries of a list that can be read. One odd row must not cost the others.
pub fn each<'de, D: Deserializer<'de>, T: DeserializeOwned>(list: D) -> Result<Vec<T>, D::Error> {
    let read = |entry| {
        serde_json::from_value(entry)
            .inspect_err(|error| tracing::warn!(%error, "skipped a row that cannot be read"))
            .ok()
    };
    Ok(Vec::<Value>::deserialize(list)?.into_iter().filter_map(read).collect())
}

#[derive(Debug, Deserialize)]
pub struct Chat {
    pub id: i64,
    pub guid: String,
    pub identifier: String,
    pub last_message_at: Timestamp,
}

impl Chat {
    pub fn is(&self, target: &Target) -> bool {
        match target {
            Target::Handle(handle) | Target::Sms(handle) => {
                self.identifier.eq_ignore_ascii_case(handle)
            }
            Target::Id(id) => self.id == *id,
            Target::Guid(guid) => self.guid == *guid,
            Target::Identifier(name) => self.identifier == *name || self.guid == *name,
        }
    }
}

#[derive(Debug, Deserialize)]
pub struct Row {
    pub id: i64,
    pub guid: String,
    pub created_at: Timestamp,
    pub is_from_me: bool,
    /// 0 until Messages has put the row in a chat.
    pub chat_id: i64,
    #[serde(flatten)]
    details: Details,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Details {
    text: String,
    sender: String,
    sender_name: Option<String>,
    destination_caller_id: Option<String>,
    chat_guid: String,
    chat_identifier: String,
    is_group: bool,
    participants: Vec<String>,
    is_reaction: bool,
    thread_originator_guid: Option<String>,
    reply_to_sender: Option<String>,
    reply_to_text: Option<String>,
    #[serde(deserialize_with = "each")]
    attachments: Vec<Attachment>,
}

/// imsg's code and its docs differ on two names.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Attachment {
    original_path: Option<String>,
    path: Option<String>,
    total_bytes: Option<u64>,
    byte_size: Option<u64>,
    transfer_name: String,
    mime_type: String,
}

impl Row {
    /// As opposed to a tapback, or the record of someone joining a group.
    pub fn says_something(&self) -> bool {
        let Details { text, attachments, is_reaction, .. } = &self.details;
        self.chat_id > 0 && !is_reaction && !(text.trim().is_empty() && attachments.is_empty())
    }

    pub fn text(&self) -> String {
        self.details.text.replace(FILE_MARK, "").trim().to_owned()
    }

    /// The other party, unless this is a group. Messages does not flag every group as one.
    pub fn peer(&self) -> Option<String> {
        let Details { is_group, participants, chat_identifier, .. } = &self.details;
        (!is_group && participants.len() < 2).then(|| chat_identifier.to_lowercase())
    }

    /// Which of the Mac's own handles it went from or to.
    pub fn own_handle(&self) -> Option<String> {
        let handle = self.details.destination_caller_id.as_deref().filter(|it| !it.is_empty())?;
        Some(handle.rsplit(':').next()?.to_lowercase())
    }

    /// `iMessage`, `SMS` or `RCS`. Since macOS 26 one chat holds all three, and then it is `None`.
    pub fn service(&self) -> Option<&str> {
        self.details.chat_guid.split(';').next().filter(|service| *service != "any")
    }

    fn answers_us(&self) -> bool {
        let Details { thread_originator_guid, reply_to_sender, .. } = &self.details;
        let author = thread_originator_guid.as_ref().and(reply_to_sender.as_ref());
        author.zip(self.own_handle()).is_some_and(|(author, own)| author.eq_ignore_ascii_case(&own))
    }

    pub fn message(&self, settings: &Settings, is_sms: bool) -> Option<Message> {
        let Details { sender, sender_name, chat_guid, chat_identifier, attachments, .. } =
            &self.details;
        let mut names = vec![
            Target::Id(self.chat_id).to_string(),
            Target::Guid(chat_guid.clone()).to_string(),
            Target::Identifier(chat_identifier.clone()).to_string(),
        ];
        let (chat, kind) = match self.peer() {
            Some(peer) if is_sms => (Target::Sms(peer), ChatKind::Direct),
            Some(peer) => (Target::Handle(peer), ChatKind::Direct),
            None => {
                // The keys of `groups` are bare numbers.
                names.push(self.chat_id.to_string());
                (Target::Guid(chat_guid.clone()), ChatKind::Group)
            }
        };
        let address = settings.account.at(chat.to_string().parse().ok()?, None);
        let sender = if self.is_from_me { self.own_handle()? } else { sender.to_lowercase() };
        let sender = Person::new(sender.parse().ok()?, sender_name.as_ref().unwrap_or(&sender));
        let (text, is_named) = less_mention(&self.text(), &settings.name);
        let conversation = Conversation { names, ..Conversation::new(address, kind) };
        let Details { thread_originator_guid: replied, reply_to_text, .. } = &self.details;
        // Messages also names the row before as one that is answered, though nobody has chosen it.
        let quoted =
            replied.as_ref().and(reply_to_text.as_ref()).map(|it| it.replace(FILE_MARK, ""));
        let quote =
            quoted.and_then(|it| Quote::new(QuoteKind::reply(self.answers_us()), &it, Vec::new()));
        let files: Vec<_> = attachments.iter().filter_map(Attachment::file).collect();
        // A picture or a link, and the words that were typed with it, may be two rows.
        let is_link = ["http://", "https://"].iter().any(|it| text.starts_with(it))
            && !text.contains(char::is_whitespace);
        let is_bare = is_link || (text.is_empty() && files.iter().any(|it| it.voice.is_none()));
        Some(Message {
            id: self.guid.parse().ok(),
            answers: replied.as_ref().filter(|_| self.answers_us()).and_then(|it| it.parse().ok()),
            quotes: Vec::from_iter(quote),
            piece: is_bare.then_some(Piece::OfAlbum),
            dated: Some(self.created_at),
            mentions_us: is_named || self.answers_us(),
            files,
            written_at: Some(self.created_at),
            ..Message::new(self.guid.clone(), conversation, sender, text)
        })
    }
}

impl Attachment {
    /// `None` for the picture in a link's preview.
    fn file(&self) -> Option<RemoteFile> {
        let path = self.original_path.as_ref().or(self.path.as_ref())?;
        let name = Some(&*self.transfer_name).filter(|it| !it.is_empty());
        let name = name.or(path.rsplit('/').next()).unwrap_or_default();
        let (name, media_type) = match converted(path) {
            Some((ending, kind)) => {
                (Path::new(name).with_extension(ending).display().to_string(), kind)
            }
            None => (name.to_owned(), &*self.mime_type),
        };
        (!path.ends_with(".pluginPayloadAttachment")).then(|| RemoteFile {
            handle: path.clone(),
            name,
            media_type: Some(media_type.to_owned()).filter(|it| !it.is_empty()),
            bytes: self.total_bytes.or(self.byte_size),
            voice: Path::new(path)
                .extension()
                .is_some_and(|it| it == "caf")
                .then(Recording::default),
        })
    }
}

/// imsg reports no mentions, so the name counts: with an `@` anywhere, or at the start and followed by
/// a comma or colon. Returns the text without it at the start, and whether it was there.
fn less_mention(text: &str, name: &str) -> (String, bool) {
    let after_name = |text: &'_ str| {
        let (start, rest) = text.split_at_checked(name.len())?;
        let is_name = start.to_lowercase() == name.to_lowercase()
            && !rest.starts_with(|c: char| c.is_alphanumeric() || "-_/".contains(c));
        is_name.then(|| rest.to_owned())
    };
    let opening = match text.strip_prefix('@') {
        Some(text) => after_name(text),
        None => after_name(text).filter(|rest| rest.starts_with([',', ':'])),
    };
    if let Some(rest) = opening {
        return (rest.trim_start_matches([',', ':']).trim_start().to_owned(), true);
    }
    let is_named = text.match_indices('@').filter_map(|(at, _)| text.split_at_checked(at)).any(
        |(before, after)| {
            before.ends_with(char::is_whitespace) && after.get(1..).and_then(after_name).is_some()
        },
    );
    (text.to_owned(), is_named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_counts_only_where_it_addresses_the_bot() {
        for (text, rest) in [
            ("@drover hi", "hi"),
            ("Drover, /status", "/status"),
            ("@DROVER: hi", "hi"),
            ("ask @drover.", "ask @drover."),
        ] {
            assert_eq!(less_mention(text, "drover"), (rest.to_owned(), true));
        }
        for text in ["drover doctor fails", "@drovers", "me@drover.dev", "@drover/cli", "日本語だ"]
        {
            assert_eq!(less_mention(text, "drover"), (text.to_owned(), false));
        }
    }
}
