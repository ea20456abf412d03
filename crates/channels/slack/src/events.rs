//! Slack's events, as ours. Whatever is not understood is `None`, and is passed over.

use drover_domain::ThreadId;
use drover_domain::chat::{
    Account, ChatKind, Conversation, Inbound, MenuItem, Message, Person, Piece, Press, QuoteKind,
};
use drover_web::Json;
use jiff::Timestamp;
use serde_json::Value;

use crate::{content, mrkdwn};

/// Where Slack's client cuts a long text.
const TYPED_LIMIT: usize = 4000;

/// The subtypes of a message that a person wrote.
const WRITTEN: [&str; 3] = ["", "file_share", "thread_broadcast"];
const ENDINGS: [&str; 6] = [
    "channel_archive",
    "channel_deleted",
    "channel_left",
    "group_archive",
    "group_deleted",
    "group_left",
];
/// The slash command that stands in front of those whose names Slack keeps for itself.
const UMBRELLA: &str = "/drover";

pub struct Bot<'a> {
    pub account: &'a Account,
    /// The answer to `auth.test`.
    pub me: Value,
    pub menu: Vec<MenuItem>,
}

impl Bot<'_> {
    pub fn event(&self, event: &Value) -> Option<Inbound> {
        let channel = event.text("/channel");
        let ended = |thread| Some(Inbound::Ended(self.conversation(channel, thread)?.address));
        match (event.text("/type"), event.text("/subtype")) {
            (kind, _) if ENDINGS.contains(&kind) => ended(None),
            ("message", "message_deleted")
                if event.at("/previous_message/thread_ts") == event.at("/deleted_ts") =>
            {
                ended(Some(event.parsed("/deleted_ts")?))
            }
            // A deleted message that has replies leaves this in its place.
            ("message", "message_changed") if event.text("/message/subtype") == "tombstone" => {
                ended(Some(event.parsed("/message/ts")?))
            }
            ("message", "message_changed") => self.edit(channel, event.at("/message")),
            // The mention in an edit comes again under the original's `ts`, ahead of the edit or behind it.
            ("app_mention", _) if event.has("/edited") => self.edit(channel, event),
            ("message" | "app_mention", _) => self.message(channel, event),
            _ => None,
        }
    }

    pub fn message(&self, channel: &str, event: &Value) -> Option<Inbound> {
        Some(Inbound::Message(Box::new(self.read(channel, event)?)))
    }

    /// `None` unless its sender has edited it. Slack also changes a message when it gains a reply.
    pub fn edit(&self, channel: &str, event: &Value) -> Option<Inbound> {
        let version = event.at("/edited/ts").as_str()?;
        Some(Inbound::Message(Box::new(self.read(channel, event)?.into_edit(version))))
    }

    fn read(&self, channel: &str, event: &Value) -> Option<Message> {
        let me = self.me.text("/user_id");
        if !WRITTEN.contains(&event.text("/subtype"))
            || event.has("/bot_id")
            || event.text("/user") == me
        {
            return None;
        }
        let written = event.text("/text");
        let thread =
            event.parsed("/thread_ts").filter(|_| event.at("/thread_ts") != event.at("/ts"));
        let text = written.replace(&format!("<@{me}>"), "");
        let shared = event.list("/attachments").iter().filter(|it| it.has("/is_share"));
        let answers_us = event.text("/parent_user_id") == me;
        let typed = mrkdwn::as_typed(text.trim());
        let piece = Piece::of_text(&mrkdwn::as_typed(written), TYPED_LIMIT);
        let words: Vec<_> =
            [self.with_slash(typed)].into_iter().chain(content::pasted(event)).collect();
        let second = event.text("/ts").split('.').next().and_then(|it| it.parse().ok());
        Some(Message {
            id: Some(event.parsed("/ts")?),
            alias: event.parsed("/client_msg_id"),
            mentions_us: text != written || answers_us || event.text("/type") == "app_mention",
            answers: event.parsed("/thread_ts").filter(|_| answers_us),
            files: content::files(event),
            quotes: shared.filter_map(|it| content::quote(QuoteKind::Forward, it)).collect(),
            piece,
            dated: second.and_then(|it| Timestamp::from_second(it).ok()),
            ..Message::new(
                event.parsed("/ts")?,
                self.conversation(channel, thread)?,
                person(event, "/user", "/user_profile/display_name")?,
                words.join("\n\n").trim().to_owned(),
            )
        })
    }

    /// Slack keeps a message that begins with `/` to itself, and runs no app's command in a thread.
    /// So `!acp` stands for `/acp`.
    fn with_slash(&self, text: String) -> String {
        let is_command = |rest: &&str| {
            let name = rest.split([' ', '\n', '.', ':']).next().unwrap_or_default();
            self.menu.iter().any(|item| item.name.eq_ignore_ascii_case(name))
        };
        text.strip_prefix('!').filter(is_command).map(|rest| format!("/{rest}")).unwrap_or(text)
    }

    pub fn command(&self, envelope: &Value) -> Option<Inbound> {
        let payload = envelope.at("/payload");
        let text = match (payload.text("/command"), mrkdwn::as_typed(payload.text("/text").trim()))
        {
            (UMBRELLA, rest) if rest.is_empty() => "/help".to_owned(),
            (UMBRELLA, rest) => format!("/{}", rest.trim_start_matches('/')),
            (command, rest) => format!("{command} {rest}"),
        };
        Some(Inbound::Message(Box::new(Message {
            alias: payload.parsed("/trigger_id"),
            mentions_us: true,
            ..Message::new(
                envelope.parsed("/envelope_id")?,
                self.conversation(payload.text("/channel_id"), None)?,
                person(payload, "/user_id", "/user_name")?,
                text,
            )
        })))
    }

    pub fn press(&self, payload: &Value) -> Option<Press> {
        let thread =
            payload.parsed("/container/thread_ts").or(payload.parsed("/message/thread_ts"));
        Some(Press {
            conversation: self.conversation(
                payload.text("/channel/id"),
                thread.filter(|it: &ThreadId| it.as_str() != payload.text("/message/ts")),
            )?,
            sender: person(payload, "/user/id", "/user/username")?,
            data: payload.parsed("/actions/0/value")?,
        })
    }

    /// Only the id says what kind it is in every form of event.
    pub fn conversation(&self, channel: &str, thread: Option<ThreadId>) -> Option<Conversation> {
        let kind = if channel.starts_with('D') { ChatKind::Direct } else { ChatKind::Channel };
        Some(Conversation {
            space: self.me.parsed("/team_id"),
            has_threads: true,
            ..Conversation::new(self.account.at(channel.parse().ok()?, thread), kind)
        })
    }
}

fn person(data: &Value, id: &str, name: &str) -> Option<Person> {
    Some(Person::new(data.parsed(id)?, data.text(name)))
}
