//! The library's messages, as ours. Whatever is not understood is `None`, and is passed over.

use drover_domain::chat::{
    Account, ChatKind, Conversation, Inbound, Message, Person, Piece, Quote, QuoteKind,
};
use jiff::Timestamp;
use whatsapp_rust::prelude::{MessageExt, MessageInfo, wa};
use whatsapp_rust::{Client, Jid, Server};

use super::connection::Arrival;
use super::content::{context, copies, is_unfit, unwrapped};
use super::{media, outgoing};

pub struct Reader<'a> {
    account: &'a Account,
    client: &'a Client,
    reads_own_chat: bool,
}

impl<'a> Reader<'a> {
    pub fn new(account: &'a Account, client: &'a Client, reads_own_chat: bool) -> Self {
        Self { account, client, reads_own_chat }
    }

    pub async fn read(&self, arrivals: &[Arrival]) -> Vec<Inbound> {
        let mut messages = Vec::new();
        for Arrival { content, info } in arrivals {
            let Some(content) = content else {
                messages.extend(self.envelope(info).await);
                continue;
            };
            messages.extend(self.message(content, info).await);
            for (content, info) in copies(content, &info.source) {
                messages.extend(self.message(&content, &info).await);
            }
        }
        messages.into_iter().map(|it| Inbound::Message(Box::new(it))).collect()
    }

    async fn message(&self, content: &wa::Message, info: &MessageInfo) -> Option<Message> {
        let content = unwrapped(content);
        let change = &content.protocol_message;
        let Some(edited) = change.edited_message.as_option() else {
            return self.read_one(content, info).await;
        };
        // An identity holds its sender, so nobody can edit another's message.
        let original = MessageInfo { id: change.key.id.clone()?, ..info.clone() };
        Some(self.read_one(unwrapped(edited), &original).await?.into_edit(&info.id))
    }

    async fn read_one(&self, content: &wa::Message, info: &MessageInfo) -> Option<Message> {
        let (written, files) = (words(content), Vec::from_iter(media::file(content)));
        if written.is_empty() && files.is_empty() && !is_unfit(content) {
            return None;
        }
        // Not every client marks a picture as one of an album.
        let is_visual = content.image_message.is_set() || content.video_message.is_set();
        let message =
            Message { piece: is_visual.then_some(Piece::OfAlbum), ..self.envelope(info).await? };
        let Some(about) = context(content) else {
            return Some(Message { text: written.to_owned(), files, ..message });
        };
        if about.is_forwarded == Some(true) {
            let quotes = Vec::from_iter(Quote::new(QuoteKind::Forward, written, files));
            return Some(Message { quotes, ..message });
        }
        let ours = |jid: &String| jid.parse().ok().filter(|jid| self.is_us(jid));
        let is_from_us = about.participant.as_ref().and_then(ours).is_some();
        let answered = about.stanza_id.as_deref().filter(|id| is_from_us && outgoing::is_ours(id));
        let quote = about.quoted_message.as_option().map(unwrapped).and_then(|it| {
            Quote::new(
                QuoteKind::reply(answered.is_some()),
                words(it),
                Vec::from_iter(media::file(it)),
            )
        });
        let mention = about.mentioned_jid.iter().find_map(ours);
        Some(Message {
            mentions_us: mention.is_some() || answered.is_some(),
            answers: answered.and_then(|it| it.parse().ok()),
            text: mention.map_or_else(
                || written.to_owned(),
                |it| without(written, &format!("@{}", it.user)),
            ),
            files,
            quotes: Vec::from_iter(quote),
            ..message
        })
    }

    /// With nothing in it.
    async fn envelope(&self, info: &MessageInfo) -> Option<Message> {
        let kind = self.kind(info)?;
        let sender = self.sender(info).await?;
        let chat = match kind {
            ChatKind::Direct => sender.id.as_str().to_owned(),
            _ => info.source.chat.to_string(),
        };
        let conversation = Conversation::new(self.account.at(chat.parse().ok()?, None), kind);
        let written_at = Timestamp::from_second(info.timestamp.timestamp()).ok();
        // Senders choose their ids, so one is unique only among its sender's.
        let identity = format!("{}:{}", sender.ids().last()?, info.id);
        Some(Message {
            id: info.id.parse().ok(),
            alias: Some(format!("{}:{}", sender.id, info.id)),
            written_at,
            dated: written_at,
            ..Message::new(identity, conversation, sender, String::new())
        })
    }

    /// `None` for statuses, broadcasts and channels, for what a Drover on this account wrote, and
    /// for what the account's owner writes to other people.
    fn kind(&self, info: &MessageInfo) -> Option<ChatKind> {
        let source = &info.source;
        if source.is_from_me && outgoing::is_ours(&info.id) {
            None
        } else if source.chat.server == Server::Group {
            Some(ChatKind::Group)
        } else {
            let is_for_us = !source.is_from_me || (self.reads_own_chat && self.is_us(&source.chat));
            (is_for_us && id_of(&source.chat).is_some()).then_some(ChatKind::Direct)
        }
    }

    async fn sender(&self, info: &MessageInfo) -> Option<Person> {
        let source = &info.source;
        let mut ids = vec![id_of(&source.sender)?];
        ids.extend(source.sender_alt.as_ref().and_then(id_of));
        if let Ok(Some(known)) = self.client.get_lid_pn_entry(&source.sender).await {
            let known = [Jid::pn(&*known.phone_number), Jid::lid(&*known.lid)];
            ids.extend(known.iter().filter_map(id_of));
        }
        let find = |is_number| ids.iter().find(|id| id.starts_with('+') == is_number)?.parse().ok();
        let mut ids = [find(true), find(false)].into_iter().flatten();
        let person = Person::new(ids.next()?, &info.push_name);
        Some(Person { alias: ids.next(), ..person })
    }

    fn is_us(&self, jid: &Jid) -> bool {
        let ours = [self.client.pn(), self.client.lid()];
        ours.iter().flatten().any(|ours| id_of(ours) == id_of(jid))
    }
}

fn words(content: &wa::Message) -> &str {
    content.text_content().or(content.get_caption()).unwrap_or_default()
}

/// `None` for all but a person.
pub fn id_of(jid: &Jid) -> Option<String> {
    match jid.server {
        Server::Pn | Server::Hosted => Some(format!("+{}", jid.user)),
        Server::Lid | Server::HostedLid => Some(format!("{}@lid", jid.user)),
        _ => None,
    }
}

fn without(text: &str, mention: &str) -> String {
    let around = text.match_indices(mention).find_map(|(at, _)| {
        let before = text.get(..at)?;
        let after = text.get(at + mention.len()..)?;
        (!after.starts_with(|c: char| c.is_ascii_digit())).then_some((before, after))
    });
    match around {
        Some((before, after)) if before.trim().is_empty() => {
            after.trim_start_matches([',', ':']).trim().to_owned()
        }
        Some((before, after)) => format!("{}{after}", before.trim_end()),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_whole_mention_is_taken_out() {
        for (text, left) in [
            ("@15 /status", "/status"),
            ("@15, look", "look"),
            ("ask @15 now", "ask now"),
            ("@155 or @15", "@155 or"),
            ("nobody", "nobody"),
        ] {
            assert_eq!(without(text, "@15"), left);
        }
    }
}
