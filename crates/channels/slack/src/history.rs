//! Reading a chat's history: for what was written while we were away, and for a send that was lost.

use drover_domain::ThreadId;
use drover_domain::chat::{
    Address, Attempt, ChannelError, Downtime, Fault, Inbox, Quote, QuoteKind, Trace,
};
use drover_web::{Json, read_with_retries};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::events::Bot;
use crate::{Slack, content, ts_of};

const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(30);
/// Of one chat or thread.
const MAX_PAGES: usize = 5;
const MAX_CHANNEL_PAGES: usize = 10;

impl Slack {
    pub(crate) async fn catch_up(
        &self,
        bot: &Bot<'_>,
        inbox: &dyn Inbox,
    ) -> Result<(), ChannelError> {
        let Some(Downtime { since, conversations, bound_threads }) = inbox.downtime().await? else {
            return Ok(());
        };
        let mut places: Vec<_> = conversations.into_iter().map(|it| it.address).collect();
        for thread in bound_threads {
            add(&mut places, thread);
        }
        let joined = self.chats("im,mpim,public_channel,private_channel").await?;
        for id in joined.iter().filter_map(|it| it.parsed("/id")) {
            add(&mut places, self.account.at(id, None));
        }
        let mut next = 0;
        while let Some(place) = places.get(next).cloned() {
            let (messages, is_whole) = self.messages(&place, since).await?;
            // A chat's history leaves out replies, and only says which messages have some.
            for parent in messages.iter().filter(|it| it.has("/reply_count")) {
                add(&mut places, Address { thread: parent.parsed("/ts"), ..place.clone() });
            }
            // Of a message and its edit, the inbox drops whichever it knows.
            let chat = place.chat.as_str();
            let events = messages.iter().flat_map(|it| [bot.message(chat, it), bot.edit(chat, it)]);
            inbox.accept(events.flatten().collect()).await?;
            if !is_whole {
                inbox.warn(format!(
                    "Not all that was written in {place} during the downtime could be read."
                ));
            }
            next += 1;
        }
        Ok(())
    }

    pub(crate) async fn first_in(&self, at: &Address) -> Result<Option<Quote>, ChannelError> {
        let Some(thread) = &at.thread else { return Ok(None) };
        let fields = [("channel", at.chat.as_str()), ("ts", thread.as_str()), ("limit", "1")];
        let page = self.api.read("conversations.replies", &fields).await?;
        let first = page.at("/messages/0");
        let is_ours =
            first.has("/bot_id") && first.at("/user") == self.api.identify().await?.at("/user_id");
        Ok(content::quote(QuoteKind::thread_start(is_ours), first))
    }

    /// Those of these types that the app is in.
    pub(crate) async fn chats(&self, types: &str) -> Result<Vec<Value>, ChannelError> {
        let fields = [("types", types), ("exclude_archived", "true")];
        let pages = self.pages("users.conversations", &fields, MAX_CHANNEL_PAGES).await?;
        Ok(pages.iter().flat_map(|page| page.list("/channels")).cloned().collect())
    }

    /// A page may be short, and still not be the last.
    async fn pages(
        &self,
        method: &str,
        fields: &[(&str, &str)],
        most: usize,
    ) -> Result<Vec<Value>, ChannelError> {
        let mut pages = Vec::new();
        let mut cursor = String::new();
        while pages.is_empty() || (!cursor.is_empty() && pages.len() < most) {
            let mut fields = [fields, &[("limit", "200"), ("cursor", &cursor)]].concat();
            fields.retain(|(_, value)| !value.is_empty());
            let read = || async { self.api.read(method, &fields).await.map_err(optional) };
            let page = read_with_retries(read).await?;
            page.text("/response_metadata/next_cursor").clone_into(&mut cursor);
            pages.push(page);
        }
        Ok(pages)
    }

    pub(crate) async fn find(
        &self,
        to: &Address,
        attempt: &Attempt,
    ) -> Result<Trace, ChannelError> {
        let to = self
            .account
            .at(self.channel(to).await?.parse().unwrap_or(to.chat.clone()), to.thread.clone());
        let (messages, is_whole) = self.messages(&to, attempt.first_at - CLOCK_SLACK).await?;
        if let Some(found) =
            messages.iter().find(|it| it.text("/metadata/event_payload/key") == attempt.key)
        {
            return ts_of(found).map(Trace::Arrived);
        }
        // Slack drops metadata that it finds invalid, with only a warning.
        let could_be_it =
            |it: &Value| it.has("/bot_id") && !it.has("/metadata") && !it.has("/files");
        Ok(if is_whole && !messages.iter().any(could_be_it) {
            Trace::SafeToResend
        } else {
            Trace::Unknowable
        })
    }

    /// The oldest first, and whether those are all.
    async fn messages(
        &self,
        at: &Address,
        since: Timestamp,
    ) -> Result<(Vec<Value>, bool), ChannelError> {
        let oldest = format!("{}.{:06}", since.as_second(), since.subsec_microsecond());
        let method =
            if at.thread.is_some() { "conversations.replies" } else { "conversations.history" };
        let fields = [
            ("channel", at.chat.as_str()),
            ("ts", at.thread.as_ref().map_or("", ThreadId::as_str)),
            ("oldest", &oldest),
            ("include_all_metadata", "true"),
        ];
        let pages = self.pages(method, &fields, MAX_PAGES).await?;
        let is_whole = pages.last().is_some_and(|it| it.has("/ok") && !it.has("/has_more"));
        // Replies come with their parent, however old it is.
        let mut messages: Vec<_> = (pages.iter().flat_map(|page| page.list("/messages")))
            .filter(|it| it.text("/ts") >= oldest.as_str())
            .cloned()
            .collect();
        messages.sort_by(|a, b| a.text("/ts").cmp(b.text("/ts")));
        Ok((messages, is_whole))
    }
}

fn add(places: &mut Vec<Address>, place: Address) {
    if !places.contains(&place) {
        places.push(place);
    }
}

/// An app that may not read some kind of history can still do all else.
fn optional(error: ChannelError) -> ChannelError {
    if error.fault == Fault::Fatal { Fault::Refused.because(error.message) } else { error }
}
