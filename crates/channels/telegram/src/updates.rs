//! Telegram's updates, as ours. Whatever is not understood is `None`, and is passed over.

use drover_domain::chat::{
    Account, ChatKind, Conversation, Inbound, Message, Person, Piece, Press, Quote, QuoteKind,
    Recording, RemoteFile,
};
use drover_web::Json;
use jiff::Timestamp;
use serde_json::Value;

use crate::{TRAITS, words};

/// The fields that hold a file, and a name for one that has none.
const FILES: [(&str, &str); 6] = [
    ("/document", "file"),
    ("/audio", "audio"),
    ("/voice", "voice.ogg"),
    ("/video", "video.mp4"),
    ("/video_note", "video.mp4"),
    ("/animation", "animation.mp4"),
];
/// What people can send that an agent cannot be given. They are told so.
const UNFIT: [&str; 10] = [
    "/checklist",
    "/game",
    "/paid_media",
    "/sticker",
    "/location",
    "/venue",
    "/contact",
    "/poll",
    "/dice",
    "/story",
];

pub struct Bot<'a> {
    pub account: &'a Account,
    /// The answer to `getMe`.
    pub me: &'a Value,
}

impl Bot<'_> {
    pub fn event(&self, update: &Value) -> Option<Inbound> {
        if let Some(change) = update.get("my_chat_member") {
            // One who blocks the bot can unblock it, and then expects the same session.
            let is_out = ["left", "kicked"].contains(&change.text("/new_chat_member/status"))
                && change.text("/chat/type") != "private";
            return Some(Inbound::Ended(self.conversation(change).filter(|_| is_out)?.address));
        }
        if let Some(edit) = update.get("edited_message") {
            let message = self.message(edit, self.conversation(edit)?)?;
            // Dates count whole seconds.
            let version = format!("{}:{}", edit.at("/edit_date"), message.digest());
            return Some(Inbound::Message(Box::new(message.into_edit(&version))));
        }
        let message = update.get("message")?;
        let conversation = self.conversation(message)?;
        let address = conversation.address.clone();
        if let Some(to) = message.parsed("/migrate_to_chat_id") {
            Some(Inbound::Moved { from: address, to })
        } else if let Some(old) = message.parsed("/migrate_from_chat_id") {
            Some(Inbound::Moved { from: self.account.at(old, None), to: address.chat })
        } else if message.get("forum_topic_closed").is_some() {
            Some(Inbound::Ended(
                self.account.at(address.chat, Some(message.parsed("/message_thread_id")?)),
            ))
        } else {
            self.message(message, conversation).map(|message| Inbound::Message(Box::new(message)))
        }
    }

    pub fn press(&self, query: &Value) -> Option<Press> {
        Some(Press {
            conversation: self.conversation(query.get("message")?)?,
            sender: person(query)?,
            data: query.text("/data").to_owned(),
        })
    }

    fn conversation(&self, message: &Value) -> Option<Conversation> {
        let is_direct = message.text("/chat/type") == "private";
        // Outside a forum a chain of replies has such an id too, and is no conversation of its own.
        let topic =
            message.parsed("/message_thread_id").filter(|_| message.has("/is_topic_message"));
        let address = self.account.at(message.parsed("/chat/id")?, topic);
        Some(Conversation {
            has_threads: if is_direct {
                self.me.has("/has_topics_enabled")
            } else {
                message.has("/chat/is_forum")
            },
            ..Conversation::new(address, if is_direct { ChatKind::Direct } else { ChatKind::Group })
        })
    }

    fn message(&self, message: &Value, conversation: Conversation) -> Option<Message> {
        let written = words::written(message);
        let files = files(message);
        if written.is_none() && files.is_empty() && !UNFIT.iter().any(|field| message.has(field)) {
            return None;
        }
        let written = written.unwrap_or_default();
        let links = words::links(message);
        let (text, names_us, files, forward) = if message.has("/forward_origin") {
            (
                String::new(),
                false,
                Vec::new(),
                Quote::new(QuoteKind::Forward, &(written + &links), files),
            )
        } else {
            let (text, names_us) = self.addressed(&written)?;
            (text + &links, names_us, files, None)
        };
        // In a topic, a message that answers nothing answers the one that opened the topic.
        let answers_us = message.at("/reply_to_message/from/id") == self.me.at("/id")
            && !message.has("/reply_to_message/forum_topic_created");
        // A channel's or an anonymous admin's message has a placeholder as its sender.
        let sender = person(message).filter(|_| !message.has("/sender_chat"))?;
        Some(Message {
            id: Some(message.parsed("/message_id")?),
            mentions_us: names_us || answers_us,
            answers: message.parsed("/reply_to_message/message_id").filter(|_| answers_us),
            files,
            quotes: forward.into_iter().chain(replied(message, answers_us)).collect(),
            piece: (message.has("/media_group_id").then_some(Piece::OfAlbum))
                .or_else(|| Piece::of_text(message.text("/text"), TRAITS.text_limit)),
            dated: message.parsed("/date").and_then(|it| Timestamp::from_second(it).ok()),
            ..Message::new(message.parsed("/message_id")?, conversation, sender, text)
        })
    }

    /// The text without our name, and whether it had that. `None` for another bot's command.
    fn addressed(&self, text: &str) -> Option<(String, bool)> {
        let name = self.me.text("/username");
        let first = text.split_whitespace().next().unwrap_or_default();
        if let Some((command, bot)) =
            first.split_once('@').filter(|(command, _)| is_command(command))
            && bot.to_lowercase().ends_with("bot")
            && !bot.eq_ignore_ascii_case(name)
        {
            tracing::debug!(command, "a command for another bot");
            return None;
        }
        let mention = format!("@{name}").to_ascii_lowercase();
        let lower = text.to_ascii_lowercase();
        let found = lower.match_indices(&mention).find_map(|(at, _)| {
            let before = text.get(..at)?;
            let after = text.get(at + mention.len()..)?;
            let is_whole = !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
            is_whole.then(|| {
                if before.trim().is_empty() {
                    after.trim_start_matches([',', ':']).to_owned()
                } else {
                    format!("{before}{after}")
                }
            })
        });
        let names_us = found.is_some();
        let text = found.as_deref().map_or(text, str::trim);
        Some((text.to_owned(), names_us))
    }
}

fn is_command(word: &str) -> bool {
    word.strip_prefix('/')
        .is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// `None` for a bot.
fn person(update: &Value) -> Option<Person> {
    let from = update.get("from").filter(|from| !from.has("/is_bot"))?;
    let name = format!("{} {}", from.text("/first_name"), from.text("/last_name"));
    Some(Person::new(from.parsed("/id")?, &name))
}

/// What a message answers, or the part of it that its sender has selected.
fn replied(message: &Value, is_ours: bool) -> Option<Quote> {
    let original = message.get("external_reply").or(message.get("reply_to_message"))?;
    let whole = || Some(words::written(original)? + &words::links(original));
    let text = message.parsed("/quote/text").or_else(whole).unwrap_or_default();
    Quote::new(QuoteKind::reply(is_ours), &text, files(original))
}

/// Only a rich message has more than one. Of a photo's sizes, the last is the largest.
fn files(message: &Value) -> Vec<RemoteFile> {
    let remote = |file: &Value, name: &str| RemoteFile {
        handle: file.text("/file_id").to_owned(),
        name: file.parsed("/file_name").unwrap_or_else(|| name.to_owned()),
        media_type: file.parsed("/mime_type"),
        bytes: file.parsed("/file_size"),
        voice: message.has("/voice").then(|| Recording { seconds: file.parsed("/duration") }),
    };
    let photo = message.list("/photo").last().map(|size| RemoteFile {
        media_type: Some("image/jpeg".to_owned()),
        ..remote(size, "photo.jpg")
    });
    let other =
        || FILES.iter().find_map(|(field, name)| Some(remote(message.pointer(field)?, name)));
    let blocks =
        ["/rich_message/blocks", "/blocks", "/items"].into_iter().flat_map(|it| message.list(it));
    photo.or_else(other).into_iter().chain(blocks.flat_map(files)).collect()
}
