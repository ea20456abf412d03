//! What a webhook's body says.

use drover_domain::PersonId;
use drover_domain::chat::{
    ChatKind, Conversation, Inbound, Message, Person, Piece, Quote, QuoteKind, Recording,
    RemoteFile, phone_number,
};
use drover_web::Json;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::CloudSettings;
use super::statuses::Status;
use crate::ids;

/// Meta gives a webhook up after seven days, so an earlier time is not that of the message.
const MAX_DELAY: SignedDuration = SignedDuration::from_hours(8 * 24);

pub struct Business<'a> {
    pub settings: &'a CloudSettings,
    pub number: &'a str,
}

impl Business<'_> {
    /// The oldest first.
    pub fn messages(&self, body: &Value) -> Vec<Inbound> {
        let of_change = |change| {
            Json::list(change, "/messages").iter().filter_map(move |it| self.message(change, it))
        };
        let mut messages: Vec<_> = self.changes(body).flat_map(of_change).collect();
        messages.sort_by_key(|it| it.written_at);
        messages.into_iter().map(|it| Inbound::Message(Box::new(it))).collect()
    }

    pub fn statuses(&self, body: &Value) -> Vec<Status> {
        let status = |it: &Value| {
            let error = (it.text("/status") == "failed").then(|| it.at("/errors/0").clone());
            Some(Status {
                id: it.parsed("/id")?,
                key: it.parsed("/biz_opaque_callback_data"),
                error,
            })
        };
        self.changes(body).flat_map(|it| it.list("/statuses")).filter_map(status).collect()
    }

    /// An app has one webhook for all of its numbers.
    fn changes<'a>(&self, body: &'a Value) -> impl Iterator<Item = &'a Value> {
        let changes = body.list("/entry").iter().flat_map(|entry| entry.list("/changes"));
        changes.filter(|it| it.text("/field") == "messages").map(|it| it.at("/value")).filter(
            |it| {
                it.parsed("/metadata/phone_number_id").as_ref()
                    == Some(&self.settings.phone_number_id)
            },
        )
    }

    fn message(&self, change: &Value, message: &Value) -> Option<Message> {
        let kind = message.text("/type");
        if kind == "edit" {
            let original =
                json!({ "id": message.at("/edit/original_message_id"), "type": "unsupported" });
            let edited = message.clone().with(original).with(message.at("/edit/message").clone());
            let edited = Some(edited).filter(|it| it.text("/type") != "edit")?;
            return Some(self.message(change, &edited)?.into_edit(message.text("/id")));
        } else if ["reaction", "system", "request_welcome", "revoke"].contains(&kind) {
            return None;
        }
        let sender = sender(change, message).filter(|it| it.id.as_str() != self.number)?;
        let (chat, chat_kind) = match message.text("/group_id") {
            "" => (sender.id.to_string(), ChatKind::Direct),
            group => (format!("{group}{}", ids::GROUP), ChatKind::Group),
        };
        let address = self.settings.credentials.account.at(chat.parse().ok()?, None);
        let content = message.get(kind).unwrap_or(&Value::Null);
        let written = words(kind, content);
        let us = self.number.trim_start_matches('+');
        let text = if chat_kind == ChatKind::Group {
            written.replace(&format!("@{us}"), "")
        } else {
            written.clone()
        };
        let written_at =
            message.parsed("/timestamp").and_then(|it| Timestamp::from_second(it).ok());
        let conversation = Conversation::new(address, chat_kind);
        let wordless = Message {
            id: Some(message.parsed("/id")?),
            // Nothing says whether a picture is one of an album.
            piece: ["image", "video"].contains(&kind).then_some(Piece::OfAlbum),
            dated: written_at,
            written_at: written_at.filter(|it| Timestamp::now().duration_since(*it) < MAX_DELAY),
            ..Message::new(message.parsed("/id")?, conversation, sender, String::new())
        };
        let files = Vec::from_iter(file(kind, content));
        if message.has("/context/forwarded") || message.has("/context/frequently_forwarded") {
            let quotes = Vec::from_iter(Quote::new(QuoteKind::Forward, &written, files));
            return Some(Message { quotes, ..wordless });
        }
        let (answers_us, replied) =
            (message.text("/context/from") == us, message.parsed("/context/id"));
        Some(Message {
            mentions_us: text != written || answers_us,
            answers: replied.clone().filter(|_| answers_us),
            unquoted: replied,
            files,
            pressed: content.parsed("/button_reply/id"),
            text: text.trim().to_owned(),
            ..wordless
        })
    }
}

/// One who has a username may come with no number.
fn sender(change: &Value, message: &Value) -> Option<Person> {
    let is_theirs = |contact: &&Value| {
        [("/wa_id", "/from"), ("/user_id", "/from_user_id")]
            .into_iter()
            .any(|(theirs, ours)| contact.has(theirs) && contact.at(theirs) == message.at(ours))
    };
    let contact = change.list("/contacts").iter().find(is_theirs).unwrap_or(&Value::Null);
    let number = phone_number(message.text("/from")).and_then(|it| it.parse().ok());
    let opaque: Option<PersonId> =
        message.parsed("/from_user_id").or_else(|| contact.parsed("/user_id"));
    let mut ids = number.into_iter().chain(opaque);
    let person = Person::new(ids.next()?, contact.text("/profile/name"));
    Some(Person { alias: ids.next(), ..person })
}

fn words(kind: &str, content: &Value) -> String {
    if kind == "location" {
        let place = [content.text("/name"), content.text("/address")].join(" ");
        return format!(
            "[Location: {}, {}] {}",
            content.at("/latitude"),
            content.at("/longitude"),
            place.trim()
        );
    }
    let places = ["/body", "/caption", "/text", "/button_reply/title", "/list_reply/title"];
    places.into_iter().find_map(|it| content.at(it).as_str()).unwrap_or_default().to_owned()
}

fn file(kind: &str, content: &Value) -> Option<RemoteFile> {
    let media_type = content.text("/mime_type").split(';').next()?.trim();
    let unnamed = || format!("{kind}.{}", media_type.rsplit('/').next().unwrap_or_default());
    Some(RemoteFile {
        handle: content
            .parsed("/id")
            .filter(|_| ["image", "document", "audio", "video"].contains(&kind))?,
        name: content.parsed("/filename").unwrap_or_else(unnamed),
        media_type: Some(media_type.to_owned()).filter(|it| !it.is_empty()),
        bytes: None,
        voice: content.has("/voice").then(Recording::default),
    })
}
