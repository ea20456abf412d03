//! Discord's events, as ours. Whatever is not understood is `None`, and is passed over.

use std::time::Duration;

use drover_domain::chat::{
    Address, ChannelError, ChatKind, Conversation, Inbound, Message, Person, Quote, QuoteKind,
    Recording, RemoteFile,
};
use drover_domain::{MessageId, ThreadId};
use drover_web::Json;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{Discord, snowflake};

const THREADS: [u8; 3] = [10, 11, 12];
const GUILD_TEXT: u8 = 0;
const DIRECT: u8 = 1;
const GROUP: u8 = 3;
/// An ordinary message and a reply. The other types are notices.
const WRITTEN: [u8; 2] = [0, 19];
const VOICE_MESSAGE: u64 = 1 << 13;
const MAX_REMEMBERED: usize = 4096;

impl Discord {
    pub(crate) async fn event(
        &self,
        kind: &str,
        data: &Value,
        me: &str,
    ) -> Result<Option<Inbound>, ChannelError> {
        let ended = || self.conversation(data).map(|it| Inbound::Ended(it.address));
        Ok(match kind {
            "MESSAGE_CREATE" | "MESSAGE_UPDATE" if is_written(data) => {
                let Some(place) = self.place_of(data).await? else { return Ok(None) };
                let message = self.message(data, place, me).await?;
                let message = if kind == "MESSAGE_UPDATE" {
                    message.and_then(|it| as_edit(it, data))
                } else {
                    message
                };
                message.map(|it| Inbound::Message(Box::new(it)))
            }
            "THREAD_UPDATE" if was_closed(data) => ended(),
            "THREAD_DELETE" | "CHANNEL_DELETE" => ended(),
            _ => None,
        })
    }

    pub(crate) async fn message(
        &self,
        data: &Value,
        conversation: Conversation,
        me: &str,
    ) -> Result<Option<Message>, ChannelError> {
        let mut mentions = vec![format!("<@{me}>"), format!("<@!{me}>")];
        // The picker offers the bot's own role under the bot's name.
        if let Some(guild) = &conversation.space
            && data.text("/content").contains("<@&")
        {
            let roles = self.read(&["guilds", guild, "roles"], &[]).await?;
            let own = roles.list("").iter().filter(|role| role.text("/tags/bot_id") == me);
            mentions.extend(own.map(|role| format!("<@&{}>", role.text("/id"))));
        }
        Ok(message(data, conversation, me, &mentions))
    }

    /// A thread has the id of its first message, which is in the channel above, or for a forum's post in
    /// the thread itself. A post also has a title.
    pub(crate) async fn first_in(
        &self,
        at: &Address,
        current: Option<&MessageId>,
    ) -> Result<Option<Quote>, ChannelError> {
        let Some(thread) = at.thread.as_ref().map(ThreadId::as_str) else { return Ok(None) };
        let above = self.read(&["channels", at.chat.as_str(), "messages", thread], &[]).await?;
        if above.has("/id") {
            let me = self.session.lock().as_ref().map(|it| it.ready.at("/user/id").clone());
            return Ok(quote(
                QuoteKind::thread_start(me.as_ref() == above.pointer("/author/id")),
                &above,
            ));
        }
        let post = self.read(&["channels", thread, "messages", thread], &[]).await?;
        if !post.has("/id") {
            return Ok(None);
        }
        let about = self.read(&["channels", thread], &[]).await?;
        let post =
            if current.is_some_and(|it| it.as_str() == thread) { &Value::Null } else { &post };
        let text = format!("{}\n{}", about.text("/name"), all_words(post));
        Ok(Quote::new(QuoteKind::ThreadStart, &text, files(post)))
    }

    /// Where a message or an interaction is.
    pub(crate) async fn place_of(
        &self,
        data: &Value,
    ) -> Result<Option<Conversation>, ChannelError> {
        let id = data.text("/channel_id");
        if let Some(known) = self.conversations.lock().get(id) {
            return Ok(Some(known.clone()));
        }
        let channel = match data.parsed::<String>("/guild_id") {
            None => json!({ "id": id, "type": data.parsed("/channel/type").unwrap_or(DIRECT) }),
            // Without its parent a thread would escape that channel's rules, so a failure is no guess.
            Some(guild) => match self.rest.get(&["channels", id], &[]).await {
                Ok(channel) => channel.with(json!({ "guild_id": guild })),
                Err(error) if error.pause().is_some() => return Err(error),
                Err(error) => {
                    tracing::warn!(channel = id, %error, "passed over an event in a channel that cannot be seen");
                    return Ok(None);
                }
            },
        };
        let found = self.conversation(&channel);
        let mut known = self.conversations.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.extend(found.clone().map(|it| (id.to_owned(), it)));
        Ok(found)
    }

    pub(crate) fn conversation(&self, channel: &Value) -> Option<Conversation> {
        let kind = channel.parsed("/type")?;
        let is_thread = THREADS.contains(&kind);
        let address = if is_thread {
            self.account.at(channel.parsed("/parent_id")?, Some(channel.parsed("/id")?))
        } else {
            self.account.at(channel.parsed("/id")?, None)
        };
        let chat_kind = match kind {
            DIRECT => ChatKind::Direct,
            GROUP => ChatKind::Group,
            _ => ChatKind::Channel,
        };
        Some(Conversation {
            space: channel.parsed("/guild_id"),
            has_threads: is_thread || kind == GUILD_TEXT,
            ..Conversation::new(address, chat_kind)
        })
    }
}

/// Discord also archives a thread by itself when it has been idle, and a reply opens it again.
fn was_closed(thread: &Value) -> bool {
    let about = thread.at("/thread_metadata");
    let last_word =
        snowflake::time(thread.at("/last_message_id").as_str().unwrap_or(thread.text("/id")));
    let idle =
        about.parsed("/archive_timestamp").unwrap_or_else(Timestamp::now).duration_since(last_word);
    let archive_after = SignedDuration::from_mins(
        about.parsed::<i32>("/auto_archive_duration").unwrap_or(60).into(),
    );
    about.has("/locked")
        || (about.has("/archived") && idle + SignedDuration::from_mins(1) < archive_after)
}

pub fn is_written(message: &Value) -> bool {
    WRITTEN.contains(&message.parsed("/type").unwrap_or_default())
        && !["/author/bot", "/author/system", "/webhook_id"].iter().any(|field| message.has(field))
}

fn message(
    data: &Value,
    conversation: Conversation,
    me: &str,
    mentions: &[String],
) -> Option<Message> {
    let content = data.text("/content");
    let text = mentions.iter().fold(content.to_owned(), |text, mention| text.replace(mention, ""));
    let replied = data.at("/referenced_message");
    let answers_us = replied.text("/author/id") == me;
    let forward = quote(QuoteKind::Forward, data.at("/message_snapshots/0/message"));
    let sender =
        person(data.at("/author"), data.at("/member")).filter(|it| it.id.as_str() != me)?;
    Some(Message {
        id: Some(data.parsed("/id")?),
        mentions_us: text != content || answers_us,
        answers: replied.parsed("/id").filter(|_| answers_us),
        files: files(data),
        quotes: forward.into_iter().chain(quote(QuoteKind::reply(answers_us), replied)).collect(),
        dated: Some(snowflake::time(data.text("/id"))),
        ..Message::new(data.parsed("/id")?, conversation, sender, text.trim().to_owned())
    })
}

/// `None` unless its sender has edited it. Discord also updates a message when it adds a link's preview.
pub fn as_edit(message: Message, data: &Value) -> Option<Message> {
    Some(message.into_edit(data.at("/edited_timestamp").as_str()?))
}

fn quote(kind: QuoteKind, message: &Value) -> Option<Quote> {
    Quote::new(kind, &all_words(message), files(message))
}

/// What a bot posts, such as an alert, is often all in embeds.
fn all_words(message: &Value) -> String {
    let forwarded = message.text("/message_snapshots/0/message/content");
    let mut lines = vec![message.text("/content"), forwarded];
    for embed in message.list("/embeds") {
        lines.extend(["/title", "/url", "/description"].map(|it| embed.text(it)));
        lines.extend(
            embed.list("/fields").iter().flat_map(|it| [it.text("/name"), it.text("/value")]),
        );
    }
    lines.retain(|it| !it.is_empty());
    lines.join("\n")
}

fn files(message: &Value) -> Vec<RemoteFile> {
    let is_voice = message.parsed::<u64>("/flags").is_some_and(|it| it & VOICE_MESSAGE != 0);
    let file = |file: &Value| {
        let length =
            file.parsed("/duration_secs").and_then(|it| Duration::try_from_secs_f64(it).ok());
        RemoteFile {
            handle: file.text("/url").to_owned(),
            name: file.text("/filename").to_owned(),
            media_type: file.parsed("/content_type"),
            bytes: file.parsed("/size"),
            voice: is_voice.then_some(Recording { seconds: length.map(|it| it.as_secs()) }),
        }
    };
    message.list("/attachments").iter().map(file).collect()
}

pub fn person(user: &Value, member: &Value) -> Option<Person> {
    let name = user.at("/global_name").as_str().unwrap_or(user.text("/username"));
    Some(Person {
        roles: member.list("/roles").iter().filter_map(|role| role.parsed("")).collect(),
        ..Person::new(user.parsed("/id")?, name)
    })
}
